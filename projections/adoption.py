"""Adds containers that were sorted and encoded on other machines to a transaction.

Checksums, types, row counts and unique keys are checked here. Order and contents are taken on
trust, since checking them would cost as much as writing them.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from stylobate.catalog import records
from stylobate.catalog.definitions import SortKey, TableDef
from stylobate.catalog.deletes import NO_DELETES
from stylobate.catalog.state import ContainerRef
from stylobate.errors import ConflictError, InputError
from stylobate.projections.constraints import KeyCheck
from stylobate.projections.pending import Derived, PendingTable, TableSnapshot
from stylobate.projections.rows import read_live
from stylobate.projections.workspace import Workspace


class Shipped(NamedTuple):
    """The containers of one run arrive in order."""

    writer: int  # Run numbers count within one writer.
    version_epoch: int  # Of the table's definition that it was written for.
    projection_id: int
    record: dict[str, Any]  # As `records.ref_record` gives it.
    data: bytes


def add_containers(
    workspace: Workspace, pending: PendingTable, seen: TableSnapshot, containers: Iterable[Shipped]
) -> tuple[PendingTable, int]:
    """Gives the new state and the number of rows added."""
    table, layout = pending.definition, seen.state.super.definition
    runs: dict[tuple[int, int], int] = defaultdict(workspace.storage.log.new_id)
    added: dict[int, list[ContainerRef]] = defaultdict(list)
    for shipped in containers:
        workspace.cancel.check()
        if shipped.version_epoch != seen.state.versions[-1].epoch:
            raise ConflictError(f'table "{table.name}" was altered while it was written; retry')
        ref = _store(workspace, table, shipped, runs[shipped.writer, shipped.record["run"]])
        if shipped.projection_id == layout.id:
            _check_keys(workspace, seen, ref, added[layout.id])
        added[shipped.projection_id].append(ref)
    own = added.pop(layout.id, [])
    row_count = _row_count(own)
    if any(_row_count(refs) != row_count for refs in added.values()):
        raise InputError(f'the containers for the projections of "{table.name}" differ in rows')
    refs = (*pending.refs, *own)
    pending = replace(pending, refs=refs, derived=None if pending.refs else Derived(refs, added))
    if own and layout.is_order_automatic and not layout.sort_order:
        # Each writer picked an order. The mover sorts the containers of those that disagree.
        order = max(own, key=lambda ref: ref.row_count).order
        pending = replace(pending, picked_order=tuple(SortKey(*entry) for entry in order))
    return pending, row_count


def _row_count(refs: list[ContainerRef]) -> int:
    return sum(ref.row_count for ref in refs)


def _store(workspace: Workspace, table: TableDef, shipped: Shipped, run: int) -> ContainerRef:
    storage = workspace.storage
    file = storage.files.write([shipped.data], has_buddy=table.ksafe > 0)
    workspace.written.append(file)
    file.container.verify()
    ref_id = storage.log.new_id()
    ref = records.parse_ref(ref_id, shipped.record, file, NO_DELETES)
    stored = file.container.column_types
    is_typed = all(stored.get(column.id, column.type) == column.type for column in table.columns)
    if not is_typed or file.container.row_count != ref.row_count:
        raise InputError(f'a container was not written for table "{table.name}"')
    return replace(ref, run=run, place=ref_id)


def _check_keys(
    workspace: Workspace, seen: TableSnapshot, ref: ContainerRef, earlier: list[ContainerRef]
) -> None:
    for key in seen.definition.unique_keys:
        check = KeyCheck(workspace, seen.definition, key)
        for rows in read_live([ref], check.columns):
            check.against(rows, [*seen.state.super.live_refs, *earlier], seen.woses)
