"""Turns rows into one projection's containers: partition, sort, segment, encode, write."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import (
    EPOCH_COLUMN_ID,
    ORIGIN_COLUMN_ID,
    ColumnDef,
    ProjectionDef,
    SortKey,
    TableDef,
    field_id,
    field_name,
    key_id,
)
from stylobate.catalog.deletes import Positions
from stylobate.catalog.options import StoreOptions
from stylobate.catalog.relocation import Relocation
from stylobate.catalog.state import ContainerRef, Segment
from stylobate.format.ordering import sort_indices
from stylobate.format.segment_hash import HASH_NAME, segment_hash
from stylobate.format.types import VARIANT
from stylobate.format.variant.reordering import Documents
from stylobate.format.writer import encode_container
from stylobate.projections.key_columns import key_values, with_keys
from stylobate.projections.partitions import split_by_partition
from stylobate.projections.rows import is_flat, take_rows
from stylobate.projections.sort_order import choose_sort_order
from stylobate.projections.workspace import Workspace

EPOCHS = field_name(EPOCH_COLUMN_ID)
ORIGINS = field_name(ORIGIN_COLUMN_ID)


def segment_bits(layout: ProjectionDef, row_count: int, bits: int, options: StoreOptions) -> int:
    """How many hash bits should divide this many rows, which now share `bits`."""
    while layout.segment_by and bits < options.segment_bits_max:
        row_count //= 2
        if row_count < options.segment_rows_min:
            break
        bits += 1
    return bits


def needs_order(layout: ProjectionDef, row_count: int, options: StoreOptions) -> bool:
    is_open = layout.is_order_automatic and not layout.sort_order
    return is_open and row_count >= options.automatic_order_rows


def sortable_columns(table: TableDef) -> list[ColumnDef]:
    return [column for column in table.columns if is_flat(column.type)]


def pick_order(table: TableDef, sample: pa.Table) -> tuple[SortKey, ...]:
    """`sample` has at least the table's `sortable_columns`."""
    if not (columns := sortable_columns(table)):
        return ()
    named = pa.table({column.name: key_values(sample, column.id) for column in columns})
    return tuple(SortKey(columns[position].id) for position in choose_sort_order(named))


class ProjectionWriter:
    """Rows may carry `EPOCHS`, and `ORIGINS` for the relocation.

    Rows that continue in order where the last call stopped extend the same run, so sorted input
    of any size leaves nothing for the mover to do.
    """

    def __init__(
        self,
        workspace: Workspace,
        table: TableDef,
        layout: ProjectionDef,
        relocation: Relocation | None = None,
        saver: Executor | None = None,
    ) -> None:
        """With a `saver`, one container goes to disk while the next is encoded."""
        self._refs: list[ContainerRef] = []
        self._saver = saver
        self._saving: Future[None] | None = None
        self.layout = layout
        self._workspace = workspace
        self._storage = workspace.storage
        self._table = table
        self._relocation = relocation
        self._run_ends: dict[tuple[str | None, Segment], tuple[int, pa.Table]] = {}

    @property
    def refs(self) -> list[ContainerRef]:
        """The containers so far, once they are all on disk."""
        self._finish_saving()
        return self._refs

    def _finish_saving(self) -> None:
        if self._saving is not None:
            self._saving.result()

    def write(self, rows: pa.Table) -> None:
        for partition, some in self.partitions(rows):
            self.write_partition(some, partition)

    def partitions(self, rows: pa.Table) -> list[tuple[str | None, pa.Table]]:
        key = self._table.partition_by
        return [(None, rows)] if key is None or not len(rows) else split_by_partition(rows, key)

    def write_partition(
        self, rows: pa.Table, partition: str | None, bits: int | None = None
    ) -> None:
        if not rows.num_rows:
            return
        options = self._storage.options
        if bits is None:
            bits = segment_bits(self.layout, rows.num_rows, 0, options)
        rows = with_keys(rows, self.layout.keys)
        for segment, order in self._sort_segments(rows, bits):
            run = self._run_of(rows, order, (partition, segment))
            columns = self._stored_columns(rows, order)
            row_count = len(rows if order is None else order)
            container_count = -(-2 * row_count // (3 * options.container_rows))
            step = -(-row_count // container_count)
            for start in range(0, row_count, step):
                cut = {id_: column[start : start + step] for id_, column in columns.items()}
                self._write_container(cut, partition, segment, run)

    def sort(self, rows: pa.Table) -> Any:
        """The indices that put rows in the projection's order, or None if they are in it."""
        order = self.layout.sort_order
        keys = [key_values(rows, entry.key) for entry in order]
        return sort_indices(keys, [entry.descending for entry in order])

    def _sort_segments(
        self, rows: pa.Table, bits: int
    ) -> Iterator[tuple[Segment, Positions | None]]:
        """Each segment's rows in order; None stands for all, as they are."""
        order = self.sort(rows)
        if not bits or not self.layout.segment_by:
            yield Segment(), order
            return
        hashes = segment_hash([key_values(rows, key) for key in self.layout.segment_by])
        order = np.arange(rows.num_rows) if order is None else order
        prefixes = (hashes >> np.uint64(64 - bits)).astype(np.uint16)[order]
        for prefix in np.flatnonzero(np.bincount(prefixes)).tolist():
            yield Segment(bits, prefix), order[prefixes == prefix]

    def _stored_columns(self, rows: pa.Table, order: Positions | None) -> dict[int, Any]:
        """By id, and in order. Documents stay where they are until they are shredded."""
        leaf_ids = {key.id for key in self.layout.leaf_keys}
        ids = [id_ for id_ in map(field_id, rows.column_names) if id_ not in leaf_ids]
        if self.layout.kind != "super":
            kept = {*map(key_id, self.layout.keys), ORIGIN_COLUMN_ID}
            ids = [id_ for id_ in ids if id_ in kept]
        columns = {id_: rows[field_name(id_)] for id_ in ids}
        if order is None:
            return columns
        moved = [id_ for id_, column in columns.items() if column.type != VARIANT]
        taken = take_rows(rows.select(list(map(field_name, moved))), order)
        for id_ in columns.keys() - moved:
            columns[id_] = Documents.of(columns[id_])[order]
        return columns | dict(zip(moved, taken.columns, strict=True))

    def _run_of(
        self, rows: pa.Table, order: Positions | None, group: tuple[str | None, Segment]
    ) -> int:
        names = dict.fromkeys(field_name(column_id) for column_id, _ in self.layout.order)
        keys = rows.select(list(names))
        first, last = (0, len(rows) - 1) if order is None else (order[0], order[-1])
        run, end = self._run_ends.get(group, (None, None))
        if run is None or self.sort(pa.concat_tables([end, keys.slice(first, 1)])) is not None:
            run = self._storage.log.new_id()
        # A copy, since a slice would keep the whole run in memory.
        self._run_ends[group] = run, keys.slice(last, 1).take([0]) if names else keys
        return run

    def _write_container(
        self, columns: dict[int, Any], partition: str | None, segment: Segment, run: int
    ) -> None:
        self._workspace.cancel.check()
        (row_count,) = set(map(len, columns.values()))
        raw_bytes = sum(column.nbytes for column in columns.values())
        origins = columns.pop(ORIGIN_COLUMN_ID, None)
        epoch_min = epoch_max = 0
        if EPOCH_COLUMN_ID in columns:
            epochs = np.asarray(columns[EPOCH_COLUMN_ID])
            epoch_min, epoch_max = int(epochs.min()), int(epochs.max())
            if epoch_min == epoch_max:
                del columns[EPOCH_COLUMN_ID]
        properties = self._properties(columns, partition, segment)
        chunks = encode_container(columns, properties=properties, encodings=self.layout.encodings)
        ref_id = self._storage.log.new_id()
        if self._relocation is not None:
            self._relocation.place(np.asarray(origins), ref_id)
        make_ref = partial(
            ContainerRef,
            id=ref_id,
            row_count=row_count,
            raw_bytes=raw_bytes,
            partition=partition,
            segment=segment,
            order=self.layout.order,
            run=run,
            place=ref_id,
            epoch_min=epoch_min,
            epoch_max=epoch_max,
        )

        def save() -> None:
            file = self._storage.files.write(chunks, has_buddy=self._table.ksafe > 0)
            self._workspace.written.append(file)
            self._refs.append(make_ref(file=file))

        self._finish_saving()
        if self._saver is None:
            save()
        else:
            self._saving = self._saver.submit(save)

    def _properties(
        self, column_ids: Iterable[int], partition: str | None, segment: Segment
    ) -> dict[str, Any]:
        known = self._table.columns_by_id
        return {
            "store": self._storage.id,
            "table": self._table.name,
            "projection": self._table.name_of(self.layout),
            "names": {str(id_): known[id_].name for id_ in column_ids if id_ in known},
            "sort_order": self.layout.order,
            "partition": partition,
            "segment": [HASH_NAME, *segment],
        }
