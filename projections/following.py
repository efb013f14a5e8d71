"""Makes the other projections follow a delete from the super projection, partition by partition."""

from stylobate.catalog.definitions import TableDef
from stylobate.catalog.deletes import Positions
from stylobate.catalog.state import ContainerRef, Projection, Removals
from stylobate.errors import InputError
from stylobate.projections.key_columns import input_columns
from stylobate.projections.matching import find_identical
from stylobate.projections.rows import read_positions
from stylobate.projections.secondary import by_partition, derive
from stylobate.projections.summary_deletes import replace_groups
from stylobate.projections.summary_rows import (
    failure_of,
    open_summariser,
    write_failure,
    write_groups,
)
from stylobate.projections.workspace import Workspace

# Taking a row out costs about as much as deriving this many of those that stay.
_DERIVED_PER_REMOVED = 16
_REMOVED_FREELY = 256


def follow_deletes(
    workspace: Workspace, table: TableDef, before: Projection, removals: Removals, other: Projection
) -> tuple[Removals, list[ContainerRef]]:
    """What `other` loses and gains when `removals` are applied to the super projection."""
    if not (hit := {ref.partition for ref in before.live_refs if ref.id in removals}):
        return {}, []
    layout = other.definition
    summariser = open_summariser(workspace, table, layout.summary) if layout.summary else None
    if layout.summary and summariser is None:
        return {}, []
    lost: dict[int, Positions | None] = {}
    gained: list[ContainerRef] = []
    renewed: list[ContainerRef] = []
    targets, sources = by_partition(other.live_refs), by_partition(before.live_refs)
    for partition in hit:
        old = Projection(before.definition, tuple(sources[partition]))
        new, target = old.deleting(removals, 0), Projection(layout, tuple(targets[partition]))
        removed_count = old.live_count - new.live_count
        found: Removals = {}
        if new.live_count <= _DERIVED_PER_REMOVED * max(0, removed_count - _REMOVED_FREELY):
            found = dict.fromkeys(ref.id for ref in target.refs)
            renewed += new.live_refs
        elif summariser is None:
            columns = input_columns(layout.keys, table.columns_by_id)
            dying = ((r, r.live_among(removals[r.id])) for r in old.refs if r.id in removals)
            pieces = (read_positions(ref, columns, at) for ref, at in dying if len(at))
            found = find_identical(workspace, table, target, pieces)
        elif failure_of(target) is None:
            try:
                found, rows = replace_groups(workspace, table, summariser, old, new, target)
                gained += write_groups(workspace, table, layout, rows, partition)
            except InputError as error:
                gained += write_failure(workspace, table, layout, error, partition)
        lost.update(found)
    return lost, gained + derive(workspace, table, layout, renewed)
