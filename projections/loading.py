"""Adds rows to a transaction: a few to its memory, many straight to containers."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import KeyExpression, ProjectionDef, TableDef
from stylobate.catalog.deletes import LATEST
from stylobate.catalog.options import StoreOptions
from stylobate.catalog.relocation import Relocation
from stylobate.catalog.state import ContainerRef
from stylobate.catalog.wos import Wos
from stylobate.errors import LimitError
from stylobate.format.shredding import check_storable
from stylobate.format.types import VARIANT
from stylobate.projections.constraints import KeyCheck, checked_rows
from stylobate.projections.gathering import gather, overlapped
from stylobate.projections.key_columns import with_keys
from stylobate.projections.pending import OWN_WOS_ID, UNCOMMITTED, PendingTable, TableSnapshot
from stylobate.projections.rows import is_flat, read_rows
from stylobate.projections.workspace import Workspace
from stylobate.projections.writer import (
    ORIGINS,
    ProjectionWriter,
    needs_order,
    pick_order,
)
from stylobate.runtime import baton
from stylobate.runtime.pool import background_threads

PARTITIONS_PER_LOAD_MAX = 4096
_CONTAINERS_PER_RUN = 2
_DOCUMENT_RUN_BYTES_MIN = 64 << 20
_USUAL_COLUMNS_MAX = 256
_SMALL_BYTES = 1 << 16


def add_rows(
    workspace: Workspace,
    pending: PendingTable,
    seen: TableSnapshot,
    batches: Iterable[pa.RecordBatch],
) -> tuple[PendingTable, int]:
    """`seen` is the table at the last epoch. Gives the new state and the number of rows added."""
    table, options = pending.definition, workspace.storage.options
    if table.ksafe:  # Or the WOS would take rows that can never move out.
        workspace.storage.files.require_buddy()
    checked = (checked_rows(table, batch) for batch in batches if batch.num_rows)
    direct_rows, direct_bytes = options.direct_rows, direct_bytes_of(table, options)
    if table.partition_by is not None:  # Only a load counts its partitions.
        direct_rows = min(direct_rows, PARTITIONS_PER_LOAD_MAX)
    head: list[pa.RecordBatch] = []
    row_count = size_bytes = 0
    for rows in checked:
        head.append(rows)
        row_count += rows.num_rows
        size_bytes += _size_of(rows)
        if row_count >= direct_rows or size_bytes >= direct_bytes:
            return _load(workspace, pending, seen, chain(_drain(head), checked))
    if not head:
        return pending, 0
    rows = head[0] if len(head) == 1 else pa.concat_batches(head)
    for index, column in enumerate(table.columns):
        if not is_flat(column.type):
            check_storable(rows[index])
    if table.unique_keys:
        _check_keys(workspace, pending.definition, seen, pa.Table.from_batches([rows]), [])
    pending = replace(pending, wos=pending.wos.appended(rows, UNCOMMITTED, size_bytes))
    if pending.wos.size_bytes >= options.memory.run_bytes // 2:
        pending = spill(workspace, pending, seen.state.super.definition)
    return pending, row_count


def direct_bytes_of(table: TableDef, options: StoreOptions) -> int:
    """A container has a cost for each column, so a wide table needs more bytes to be worth one."""
    widened = options.direct_bytes * len(table.columns) // _USUAL_COLUMNS_MAX
    return max(options.direct_bytes, min(widened, options.memory.run_bytes // 4))


def _size_of(rows: pa.RecordBatch) -> int:
    """The buffers' size is far quicker to get than the rows', but overstates a slice."""
    size_bytes: int = rows.get_total_buffer_size()
    return size_bytes if size_bytes < _SMALL_BYTES else rows.nbytes


def _drain(batches: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    while batches:
        yield batches.pop(0)


def _check_keys(
    workspace: Workspace,
    table: TableDef,
    seen: TableSnapshot,
    rows: pa.Table,
    loaded: list[ContainerRef],
) -> None:
    refs = [*seen.state.super.live_refs, *loaded]
    for key in table.unique_keys:
        KeyCheck(workspace, table, key).against(rows, refs, seen.woses)


class _Load:
    """Writes runs for the super projection, picking its order from the first if it has none."""

    def __init__(
        self,
        workspace: Workspace,
        table: TableDef,
        layout: ProjectionDef,
        spill: Relocation | None = None,
        saver: Executor | None = None,
    ) -> None:
        self.writer = ProjectionWriter(workspace, table, layout, spill, saver)
        self._table = table
        self._options = workspace.storage.options
        self._partitions: set[str | None] = set()

    def write(self, rows: pa.Table) -> None:
        writer = self.writer
        if needs_order(writer.layout, rows.num_rows, self._options) and not writer.refs:
            order = pick_order(self._table, rows)
            writer.layout = replace(writer.layout, sort_order=order)
        pieces = writer.partitions(rows)
        self._partitions.update(partition for partition, _ in pieces)
        if len(self._partitions) > PARTITIONS_PER_LOAD_MAX:
            raise LimitError(
                f"one load can fill at most {PARTITIONS_PER_LOAD_MAX} partitions of "
                f'"{self._table.name}"; '
                "partition by something coarser, such as the month"
            )
        for partition, piece in pieces:
            writer.write_partition(piece, partition)

    def added_to(self, pending: PendingTable, layout: ProjectionDef) -> PendingTable:
        picked = (
            pending.picked_order if self.writer.layout is layout else self.writer.layout.sort_order
        )
        return replace(pending, refs=(*pending.refs, *self.writer.refs), picked_order=picked)


def _load(
    workspace: Workspace,
    pending: PendingTable,
    seen: TableSnapshot,
    batches: Iterator[pa.RecordBatch],
) -> tuple[PendingTable, int]:
    """This thread reads the next run while another checks, sorts and encodes the last one."""
    options, layout = workspace.storage.options, seen.state.super.definition
    saver = background_threads(1, "save")
    load = _Load(workspace, pending.definition, layout, saver=saver)

    def store(rows: pa.Table) -> None:
        if pending.definition.unique_keys:
            _check_keys(workspace, pending.definition, seen, rows, load.writer.refs)
        load.write(rows)

    def pieces() -> Iterator[pa.Table]:
        """Paths are read now, while a file's reader still holds the batch's tokens."""
        paths = [key for key in layout.keys if isinstance(key, KeyExpression) and key.path]
        for batch in batches:
            workspace.cancel.check()
            yield with_keys(pa.Table.from_batches([batch]), paths)

    rows_max = _CONTAINERS_PER_RUN * options.container_rows
    run_bytes = options.memory.run_bytes
    if any(column.type == VARIANT for column in pending.definition.columns):
        # Leaves can be far larger than their text, and fresh memory is slow.
        run_bytes = max(run_bytes // 2, min(run_bytes, _DOCUMENT_RUN_BYTES_MIN))
    baton.leave()
    with saver:
        overlapped(store, gather(pieces(), run_bytes, rows_max, workspace.storage.turns.sharers))
    return load.added_to(pending, layout), sum(ref.row_count for ref in load.writer.refs)


def spill(workspace: Workspace, pending: PendingTable, layout: ProjectionDef) -> PendingTable:
    """Move the transaction's rows from memory to containers."""
    wos, table = pending.wos, pending.definition
    relocation = Relocation({OWN_WOS_ID: range(wos.start, wos.stop)})
    load = _Load(workspace, table, layout, relocation)
    rows = pa.concat_tables(read_rows(chunk.container, table.columns) for chunk in wos.chunks)
    rows = rows.append_column(ORIGINS, pa.array(np.arange(wos.row_count)))
    deleted = wos.deletes.mask(wos.start, wos.stop, LATEST)
    load.write(rows if deleted is None else rows.filter(~deleted))
    pending = replace(pending, wos=Wos(wos.stop, wos.stop), spills=(*pending.spills, relocation))
    return load.added_to(pending, layout)
