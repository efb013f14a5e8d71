"""What the other projections hold, and how it is derived from the super projection."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from stylobate.catalog.definitions import (
    ColumnDef,
    Key,
    ProjectionDef,
    TableDef,
)
from stylobate.catalog.state import ContainerRef
from stylobate.projections.gathering import gather, overlapped
from stylobate.projections.key_columns import input_columns
from stylobate.projections.rows import read_live
from stylobate.projections.summary_rows import open_summariser, write_summarised
from stylobate.projections.workspace import Workspace
from stylobate.projections.writer import ProjectionWriter


def by_partition(refs: Iterable[ContainerRef]) -> dict[str | None, list[ContainerRef]]:
    groups = defaultdict(list)
    for ref in refs:
        groups[ref.partition].append(ref)
    return groups


def derive(
    workspace: Workspace, table: TableDef, layout: ProjectionDef, refs: Iterable[ContainerRef]
) -> list[ContainerRef]:
    """Write the live rows of super containers in another projection's layout."""
    if layout.summary is not None:
        return _summarise(workspace, table, layout, refs)
    writer = ProjectionWriter(workspace, table, layout)
    columns = input_columns(layout.keys, table.columns_by_id)
    for partition, group in by_partition(refs).items():
        runs = gather(read_live(group, columns), workspace.storage.options.memory.run_bytes)
        overlapped(partial(writer.write_partition, partition=partition), runs)
    return writer.refs


def _summarise(
    workspace: Workspace, table: TableDef, layout: ProjectionDef, refs: Iterable[ContainerRef]
) -> list[ContainerRef]:
    assert layout.summary is not None
    groups = by_partition(ref for ref in refs if ref.live_count)
    if not groups or (summariser := open_summariser(workspace, table, layout.summary)) is None:
        return []
    write = partial(write_summarised, workspace, table, layout, summariser)
    return [ref for group in groups.values() for ref in write(group)]


def stored_columns(table: TableDef, layout: ProjectionDef) -> list[ColumnDef]:
    """What a projection other than the super one holds, its sort keys first."""
    return [stored_column(table, key) for key in sort_keys_first(layout)]


def sort_keys_first(layout: ProjectionDef) -> list[Key]:
    return list(dict.fromkeys((*(entry.key for entry in layout.sort_order), *layout.keys)))


def stored_column(table: TableDef, key: Key) -> ColumnDef:
    if isinstance(key, int):
        return table.columns_by_id[key]
    return ColumnDef(key.id, key.label, key.type)
