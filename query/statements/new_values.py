"""An update's new values, kept until the old rows are deleted and then made into whole rows.

The columns that it does not assign never pass through a query: they are fetched by row id, or
stay encoded where a container is patched.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.catalog.deletes import LATEST, Positions
from stylobate.format.ordinals import contiguous
from stylobate.projections.gathering import gather
from stylobate.projections.patching import Patch, can_patch, is_patch_cheaper
from stylobate.projections.removals import RowSet
from stylobate.projections.row_ids import split_row_ids
from stylobate.projections.rows import take_rows
from stylobate.projections.view import Route, View
from stylobate.query.semistructured.facts import is_flex
from stylobate.query.statements.returning import Returning
from stylobate.query.statements.spool import Spool
from stylobate.query.writing import cast_column, table_rows
from stylobate.scan.fetching import fetch_sorted
from stylobate.scan.request import ROW_ID, ScanRequest

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class NewValues:
    """For rows of `route`. Each row has its own `columns`, and all get the one-row `constants`."""

    def __init__(
        self,
        execution: Execution,
        route: Route,
        columns: Sequence[ColumnDef],
        constants: Mapping[int, pa.Array] | None = None,
    ) -> None:
        self._execution = execution
        self._route = route
        self._refs = route.snapshot.refs(route.snapshot.state.super)  # The first sources.
        self._columns = columns
        self._constants = constants or {}
        self._column_ids = {*self._constants, *(column.id for column in columns)}
        self._constant_bytes = sum(array.nbytes for array in self._constants.values())
        self._run_bytes = execution.engine.options.memory.run_bytes
        self._schema = pa.schema(
            [(ROW_ID.name, pa.int64()), *((str(c.id), c.type) for c in columns)]
        )
        self._spool = Spool(execution, self._schema)
        self._patched: list[int] = []
        # By the index of the rows' source.
        self._pieces: dict[int, list[int]] = defaultdict(list)
        self._row_counts: Counter[int] = Counter()
        self._sizes_bytes: Counter[int] = Counter()

    def add(self, row_ids: pa.Array, values: Sequence[pa.Array]) -> None:
        """No row may come twice."""
        if not len(row_ids):
            return
        pairs = zip(values, self._columns, strict=True)
        arrays = [row_ids, *(cast_column(self._execution, *pair) for pair in pairs)]
        rows = _by_row_id(pa.Table.from_arrays(arrays, schema=self._schema))
        start = 0
        for source, positions in split_row_ids(np.asarray(rows[ROW_ID.name])):
            for piece in rows.slice(start, len(positions)).to_batches():
                self._pieces[source].append(self._spool.add(piece))
                self._row_counts[source] += len(piece)
                self._sizes_bytes[source] += piece.nbytes + len(piece) * self._constant_bytes
            start += len(positions)

    def keeps_keys(self, table: TableDef) -> bool:
        # A flex table's columns are filled from one another.
        return table.key_column_ids.isdisjoint(self._column_ids) and not is_flex(table)

    def choose_patches(self, table: TableDef, old_rows: RowSet | None = None) -> list[int]:
        """The sources that `write` will patch, all of whose rows the caller must delete.

        `old_rows` are all that the statement changes.
        """
        if self.keeps_keys(table) and self._route.snapshot.epoch == LATEST:
            self._patched = [at for at in sorted(self._pieces) if self._suits(table, at, old_rows)]
        return self._patched

    def write(self, table: TableDef, operation: str, returning: Returning | None = None) -> None:
        """Add the new rows, once the old ones are deleted."""
        transaction = self._execution.transaction
        if self._patched:
            patches = (self._patch(table, source) for source in self._patched)
            transaction.patch(self._route.view, table, patches, operation)
        if self._pieces:
            rows = table_rows(self._execution, table, self._whole_rows(table), table.columns)
            rows = returning.watch("UPDATE", rows) if returning else rows
            add = transaction.reinsert if self.keeps_keys(table) else transaction.insert
            add(table, rows, operation)

    def _suits(self, table: TableDef, source: int, old_rows: RowSet | None) -> bool:
        if source >= len(self._refs) or self._sizes_bytes[source] > self._run_bytes:
            return False
        snapshot, ref = self._route.snapshot, self._refs[source]
        row_count = self._row_counts[source]
        is_worthwhile = row_count == ref.live_count or (
            row_count >= self._execution.engine.options.direct_rows // 8
            and old_rows is not None
            and old_rows.count_in(source) == row_count
            and is_patch_cheaper(snapshot, ref, self._column_ids, row_count)
        )
        return is_worthwhile and can_patch(
            table, snapshot.state.super.definition.narrowed_to(table), ref, self._column_ids
        )

    def _patch(self, table: TableDef, source: int) -> Patch:
        rows = _by_row_id(pa.concat_tables(self._take_pieces(source)))
        values = self._values(rows)
        assigned = replace(table, columns=tuple(table.columns_by_id[id_] for id_ in values))
        batch = pa.RecordBatch.from_arrays([*values.values()], schema=assigned.arrow_schema)
        (batch,) = table_rows(self._execution, assigned, [batch], assigned.columns)
        ref, positions = self._refs[source], None
        if len(rows) < ref.live_count:
            positions = np.asarray(rows[ROW_ID.name]) - (source << 32)
        return Patch(ref, positions, dict(zip(values, batch.columns, strict=True)))

    def _whole_rows(self, table: TableDef) -> Iterator[pa.RecordBatch]:
        for source in sorted(self._pieces):
            row_bytes = 1 + self._constant_bytes
            if source < len(self._refs):
                row_bytes += self._refs[source].raw_bytes // self._refs[source].row_count
            step = 1 + self._run_bytes // 8 // row_bytes
            for rows in map(_by_row_id, gather(self._take_pieces(source), self._run_bytes // 4)):
                for start in range(0, len(rows), step):
                    some = rows[start : start + step]
                    row_ids = np.asarray(some[ROW_ID.name])
                    yield stored_rows(
                        self._execution, self._route, table, row_ids, self._values(some)
                    )

    def _take_pieces(self, source: int) -> Iterator[pa.Table]:
        return (pa.Table.from_batches([self._spool[at]]) for at in self._pieces.pop(source))

    def _values(self, rows: pa.Table) -> dict[int, pa.Array]:
        values = {column.id: contiguous(rows[str(column.id)]) for column in self._columns}
        for column_id, constant in self._constants.items():
            values[column_id] = constant.take(np.zeros(len(rows), np.int8))
        return values


def row_id_route(view: View, table: TableDef) -> Route:
    """The sources that row ids count, in any query of that view."""
    return view.route(table, ScanRequest((ROW_ID,)))


def stored_rows(
    execution: Execution,
    route: Route,
    table: TableDef,
    row_ids: Positions,
    values: Mapping[int, pa.Array],
) -> pa.RecordBatch:
    """The rows at ascending ids, with `values` in place of those columns."""
    kept = [column for column in table.scan_columns if column.id not in values]
    fetched = fetch_sorted(kept, route.sources, row_ids, execution.scan_context)
    arrays = {**values, **{column.id: array for column, array in zip(kept, fetched, strict=True)}}
    ordered = [arrays[column.id] for column in table.columns]
    return pa.RecordBatch.from_arrays(ordered, schema=table.arrow_schema)


def _by_row_id(rows: pa.Table) -> pa.Table:
    chunks = [np.asarray(chunk) for chunk in rows[ROW_ID.name].chunks]
    ascend = all((ids[1:] > ids[:-1]).all() for ids in chunks)
    if ascend and all(first[-1] < second[0] for first, second in pairwise(chunks)):
        return rows
    return take_rows(rows, np.argsort(np.concatenate(chunks)))
