"""Keeps the other projections in step with the super projection's containers.

No row id is stored, so a delete is matched by value: the rows that left the super projection
take as many identical live rows of the same partition out of each other projection.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeGuard

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import (
    ColumnDef,
    Key,
    KeyExpression,
    ProjectionDef,
    TableDef,
    field_name,
    key_id,
)
from stylobate.catalog.deletes import Mask, Positions
from stylobate.catalog.relocation import merge_removals
from stylobate.catalog.state import ContainerRef, Projection, Removals
from stylobate.errors import CorruptionError
from stylobate.projections.identity import among, row_codes
from stylobate.projections.rows import (
    gather,
    input_columns,
    read_live,
    read_positions,
    split_row_ids,
    with_keys,
)
from stylobate.projections.summary_rows import open_summariser, write_folded
from stylobate.projections.workspace import Workspace
from stylobate.projections.writer import ProjectionWriter
from stylobate.scan.request import ROW_ID, Column, ScanRequest
from stylobate.scan.run import ScanContext, scan

_FILTER_COLUMNS_MAX = 4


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
        for rows in gather(read_live(group, columns), workspace.storage.options.memory.run_bytes):
            writer.write_partition(rows, partition)
    return writer.refs


def _summarise(
    workspace: Workspace, table: TableDef, layout: ProjectionDef, refs: Iterable[ContainerRef]
) -> list[ContainerRef]:
    assert layout.summary is not None
    groups = by_partition(ref for ref in refs if ref.live_count)
    if not groups or (summariser := open_summariser(workspace, table, layout.summary)) is None:
        return []
    written = []
    for partition, group in groups.items():
        pieces = summariser.each([ref.source for ref in group])
        written += write_folded(workspace, table, layout, pieces, partition)
    return written


def mirror_deletes(
    workspace: Workspace, table: TableDef, before: Projection, removals: Removals, other: Projection
) -> Removals:
    """What to remove from `other` when `removals` are applied to the super projection."""
    columns = input_columns(other.definition.keys, table.columns_by_id)
    run_bytes = workspace.storage.options.memory.run_bytes
    mirrored: Removals = {}
    targets = by_partition(other.live_refs)
    for partition, group in by_partition(before.live_refs).items():
        hit = [ref for ref in group if ref.id in removals and ref.live_count]
        after = Projection(before.definition, tuple(group)).deleting(removals, 0)
        if hit and not after.live_count:
            mirrored = merge_removals(mirrored, {ref.id: None for ref in targets[partition]})
            continue
        remaining = Projection(other.definition, tuple(targets[partition]))
        dying = ((ref, ref.live_among(removals[ref.id])) for ref in hit)
        pieces = (read_positions(ref, columns, at) for ref, at in dying if len(at))
        for victims in gather(pieces, run_bytes // 2):
            found = find_identical(workspace, table, remaining, victims)
            remaining = remaining.deleting(found, 0)
            mirrored = merge_removals(mirrored, found)
    return mirrored


def stored_columns(table: TableDef, layout: ProjectionDef) -> list[ColumnDef]:
    """What a projection other than the super one holds, its sort keys first."""
    return [_column(table, key) for key in _sort_keys_first(layout)]


def _sort_keys_first(layout: ProjectionDef) -> list[Key]:
    return list(dict.fromkeys((*(entry.key for entry in layout.sort_order), *layout.keys)))


def _column(table: TableDef, key: Key) -> ColumnDef:
    if isinstance(key, int):
        return table.columns_by_id[key]
    return ColumnDef(key.id, key.label, key.type)


def is_leaf(layout: ProjectionDef, key: Key) -> TypeGuard[KeyExpression]:
    """Whether it is a path into a column that the layout holds, and so is not stored by itself."""
    return isinstance(key, KeyExpression) and bool(key.path) and key.inputs[0] in layout.keys


def _scan_column(table: TableDef, layout: ProjectionDef, key: Key) -> Column:
    if is_leaf(layout, key):
        return replace(table.columns_by_id[key.inputs[0]].scan_column, type=key.type, path=key.path)
    return _column(table, key).scan_column


def find_identical(
    workspace: Workspace, table: TableDef, other: Projection, victims: pa.Table
) -> Removals:
    layout = other.definition
    keys = _sort_keys_first(layout)
    columns = [_scan_column(table, layout, key) for key in keys]
    victims = with_keys(victims, keys).select([field_name(key_id(key)) for key in keys])
    row_ids = []
    for candidates in _candidates(workspace, other, columns, victims):
        rows = pa.concat_tables([victims, candidates.drop_columns("row_id")])
        codes = row_codes(rows.columns)
        wanted, offered = codes[: len(victims)], codes[len(victims) :]
        row_ids.append(np.asarray(candidates["row_id"])[_paired(offered, wanted)])
        victims = victims.filter(~_paired(wanted, offered))
        if not len(victims):
            found = split_row_ids(np.concatenate(row_ids))
            return {other.live_refs[index].id: positions for index, positions in found}
    raise CorruptionError(
        f'projection "{other.definition.name}" lacks {len(victims)} rows of table "{table.name}"; '
        "nothing was deleted. Run `stylobate check --repair`"
    )


def _candidates(
    workspace: Workspace, other: Projection, columns: list[Column], victims: pa.Table
) -> Iterator[pa.Table]:
    filtered = range(min(len(columns), _FILTER_COLUMNS_MAX))
    predicate = among(columns[:_FILTER_COLUMNS_MAX], victims.select(filtered))
    request = ScanRequest((*columns, ROW_ID), predicate)
    names = [*victims.column_names, "row_id"]
    batches = scan(request, other.sources, ScanContext(cancel=workspace.cancel))
    pieces = (pa.table(batch.columns, names) for batch in batches)
    run_bytes = workspace.storage.options.memory.run_bytes
    return gather(pieces, run_bytes // 2, max(len(victims), 1 << 16))


def _paired(codes: Positions, others: Positions) -> Mask:
    """Which of `codes` find a partner in `others`, when each partner is used once."""
    supply = np.bincount(others, minlength=int(codes.max()) + 1)
    order = np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    ranks = np.empty(len(codes), np.int64)
    ranks[order] = np.arange(len(codes)) - (np.cumsum(counts) - counts)[codes[order]]
    return np.asarray(ranks < supply[codes])
