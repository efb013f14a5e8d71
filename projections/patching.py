"""Adds rows again that an update has deleted and whose unique keys it leaves as they were.

A *patch* gives a container new values in some columns, and borrows the others from its files.
To readers and to history it is a delete of all its rows and an insert.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stylobate.catalog.borrowing import Borrowing, Loan
from stylobate.catalog.definitions import ColumnDef, ProjectionDef, TableDef, key_id, key_inputs
from stylobate.catalog.deletes import NO_DELETES, DeleteVector, Positions
from stylobate.catalog.state import ContainerRef
from stylobate.format.splicing import Splice
from stylobate.projections.constraints import checked_values
from stylobate.projections.loading import add_rows
from stylobate.projections.pending import UNCOMMITTED, PendingTable, Replaced, TableSnapshot
from stylobate.projections.workspace import Workspace
from stylobate.runtime.pool import WORKER_COUNT, parallel_map
from stylobate.scan.fetching import fetch_from
from stylobate.scan.run import ScanContext

# Rewriting a row costs about as much as patching this many.
_PATCHED_PER_REWRITTEN = 32


class Patch(NamedTuple):
    ref: ContainerRef
    positions: Positions | None  # Ascending. None is every live row.
    values: dict[int, pa.Array]  # By column id, one for each position.

    @property
    def column_ids(self) -> frozenset[int]:
        return frozenset(self.values)

    @property
    def row_count(self) -> int:
        return self.ref.live_count if self.positions is None else len(self.positions)

    @property
    def size_bytes(self) -> int:
        """Of the whole columns."""
        given_bytes: int = sum(array.nbytes for array in self.values.values())
        return given_bytes * self.ref.row_count // self.row_count


class Widening(NamedTuple):
    """A patch in which a new column has the values of an old one, in a wider type."""

    ref: ContainerRef
    old_id: int
    new_id: int

    @property
    def column_ids(self) -> frozenset[int]:
        return frozenset([self.new_id])

    @property
    def row_count(self) -> int:
        return self.ref.live_count

    @property
    def size_bytes(self) -> int:
        return self.ref.container.describe(self.old_id)[1]


def can_patch(
    table: TableDef, layout: ProjectionDef, ref: ContainerRef, column_ids: Collection[int]
) -> bool:
    """Whether the rows keep their places and keys, and few dead rows would be kept along."""
    keys = (*layout.keys, *(() if table.partition_by is None else (table.partition_by,)))
    fixed = table.key_column_ids.union(*map(key_inputs, keys))
    return fixed.isdisjoint(column_ids) and ref.is_in(layout) and 2 * ref.live_count > ref.row_count


def is_patch_cheaper(
    snapshot: TableSnapshot, ref: ContainerRef, column_ids: Collection[int], row_count: int
) -> bool:
    """Whether to write these columns for all rows, and not all columns for `row_count` rows."""
    share, container = row_count / ref.live_count, ref.container
    if any(other.definition.reads_any(column_ids) for other in snapshot.state.projections[1:]):
        return share >= 0.5  # Such a projection loses and gains every row of a patch.
    sizes = {id_: container.describe(id_)[1] for id_ in container.column_types}
    assigned_bytes = sum(sizes.get(id_, 0) for id_ in column_ids)
    return share * _PATCHED_PER_REWRITTEN >= 1 and assigned_bytes <= share * sum(sizes.values())


def add_again(
    workspace: Workspace,
    pending: PendingTable,
    seen: TableSnapshot,
    batches: Iterable[pa.RecordBatch],
) -> tuple[PendingTable, int]:
    """Their keys need no check: until the commit, the old rows keep others from taking them."""
    unchecked = replace(pending, definition=pending.definition.without_keys)
    added, row_count = add_rows(workspace, unchecked, seen, batches)
    return replace(added, definition=pending.definition), row_count


def add_patched(
    workspace: Workspace,
    pending: PendingTable,
    seen: TableSnapshot,
    patches: Iterable[Patch | Widening],
) -> tuple[PendingTable, int]:
    """Gives the new state and the number of rows changed."""
    write = partial(_write, workspace, pending.definition, seen.state.super.definition)
    runs: dict[int, int] = defaultdict(workspace.storage.log.new_id)
    refs, replaced, row_count = list(pending.refs), dict(pending.patches), 0
    for some in _side_by_side(patches, workspace.storage.options.memory.run_bytes // 2):
        for patch, ref in zip(some, parallel_map(write, some), strict=True):
            refs.append(replace(ref, run=runs[ref.run]))
            replaced[ref.id] = Replaced(patch.ref.id, patch.column_ids)
            row_count += patch.row_count
    return replace(pending, refs=tuple(refs), patches=replaced), row_count


def _side_by_side(
    patches: Iterable[Patch | Widening], bytes_max: int
) -> Iterator[list[Patch | Widening]]:
    some: list[Patch | Widening] = []
    for patch in patches:
        some.append(patch)
        if len(some) == 2 * WORKER_COUNT or sum(each.size_bytes for each in some) >= bytes_max:
            yield some
            some = []
    yield some


def _write(
    workspace: Workspace, table: TableDef, layout: ProjectionDef, patch: Patch | Widening
) -> ContainerRef:
    workspace.cancel.check()
    storage, ref = workspace.storage, patch.ref
    holders = [Loan(ref.file, tuple(ref.file.container.column_types)), *ref.loans]
    if isinstance(patch, Patch):
        columns = [table.columns_by_id[id_] for id_ in patch.values]
        values = {column.id: _whole_column(workspace, table, column, patch) for column in columns}
        splice = Splice(ref.row_count, values)
    else:
        splice = Splice(ref.row_count, {})
        (held,) = (file for file, column_ids in holders if patch.old_id in column_ids)
        type_ = table.columns_by_id[patch.new_id].type
        splice.widen(held.container, held.source, patch.old_id, patch.new_id, type_)
    wanted_ids = {*table.columns_by_id, *map(key_id, layout.keys)}
    kept_ids = (wanted_ids & ref.container.column_types.keys()) - patch.column_ids
    loans = tuple(_borrow_or_copy(splice, holders, kept_ids))
    own_ids = (kept_ids | patch.column_ids).difference(*(loan.column_ids for loan in loans))
    properties = {
        **ref.container.properties,
        "names": {str(column.id): column.name for column in table.columns if column.id in own_ids},
        "sort_order": layout.order,
        "loans": {loan.file.name: loan.column_ids for loan in loans},
    }
    file = storage.files.write(splice.finish(properties, layout.encodings), table.ksafe > 0)
    workspace.written.append(file)
    dead = ref.hidden
    return replace(
        ref,
        id=storage.log.new_id(),
        file=file,
        borrowing=Borrowing(file, loans) if loans else None,
        raw_bytes=max(ref.raw_bytes, patch.size_bytes),
        order=layout.order,
        epoch_min=UNCOMMITTED,
        epoch_max=UNCOMMITTED,
        deletes=NO_DELETES if dead is None else DeleteVector.at(np.flatnonzero(dead), UNCOMMITTED),
    )


def _borrow_or_copy(splice: Splice, holders: list[Loan], kept_ids: set[int]) -> Iterator[Loan]:
    """A file is borrowed from only while half of it is in use, which bounds the waste."""
    for file, held_ids in holders:
        column_ids = tuple(id_ for id_ in held_ids if id_ in kept_ids)
        if 2 * sum(file.container.describe(id_)[1] for id_ in column_ids) >= file.size_bytes:
            yield Loan(file, column_ids)
        elif column_ids:
            splice.copy(file.container, file.source, frozenset(column_ids))


def _whole_column(
    workspace: Workspace, table: TableDef, column: ColumnDef, patch: Patch
) -> pa.Array:
    ref, values = patch.ref, checked_values(table, column, patch.values[column.id])
    if patch.row_count == ref.row_count:
        return values
    if patch.positions is None:  # A dead row repeats a neighbour, which costs least.
        assert ref.hidden is not None
        return values.take(np.maximum(np.cumsum(~ref.hidden) - 1, 0))
    everything, context = (0, slice(0, ref.row_count)), ScanContext(cancel=workspace.cancel)
    (old,) = fetch_from([column.scan_column], [column.type], [ref.source], everything, context)
    picks = np.arange(ref.row_count, dtype=np.int32)
    picks[patch.positions] = np.arange(len(old), len(old) + len(values), dtype=np.int32)
    return pa.concat_arrays([old, values]).take(picks)
