"""One statement's writes to its target.

A writing statement is a query for row ids and new values, followed by a delete and an insert:

    UPDATE t SET b = b + 1 WHERE a < 5
    SELECT t.__row_id__, b + 1 FROM __target__.t AS t WHERE a < 5
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.projections.removals import RowSet
from stylobate.projections.view import Route
from stylobate.query.statements.new_values import NewValues, row_id_route, stored_rows
from stylobate.query.statements.returning import Returning
from stylobate.query.statements.spool import Spool
from stylobate.query.statements.targets import Target
from stylobate.query.writing import table_rows
from stylobate.runtime.lazy import lazy

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class Changes:
    """Nothing is written until `apply`. Row ids are those of the view that it was made in."""

    def __init__(
        self, execution: Execution, table: TableDef, target: Target, returning: str | None
    ) -> None:
        self.execution = execution
        self.table = table
        self.target = target
        self.returning = Returning(execution, table, target, returning)
        self.has_repeats = False
        self._view = execution.view
        self._updates: dict[tuple[int, ...], NewValues] = {}  # By the columns' ids.
        self._inserted: Spool | None = None

    @lazy
    def _route(self) -> Route:
        return row_id_route(self._view, self.table)

    @lazy
    def _old_rows(self) -> RowSet:
        return RowSet(self._route.snapshot)

    def _first_changes(self, columns: list[pa.Array]) -> list[pa.Array]:
        """Of the changes to one row, whose id is in the first column, only the first counts."""
        if (firsts := self._old_rows.add(np.asarray(columns[0]))) is None:
            return columns
        self.has_repeats = True
        return [column.take(firsts) for column in columns]

    def delete(self, row_ids: pa.Array) -> None:
        (row_ids,) = self._first_changes([row_ids])
        if self.returning.is_wanted:
            rows = stored_rows(self.execution, self._route, self.table, np.sort(row_ids), {})
            self.returning.note("DELETE", rows)

    def update(
        self,
        row_ids: pa.Array,
        columns: Sequence[ColumnDef],
        values: Sequence[pa.Array],
        constants: Mapping[int, pa.Array] | None = None,
    ) -> None:
        """`constants` hold one value each, by column id, and are the same in every call."""
        row_ids, *values = self._first_changes([row_ids, *values])
        if (key := tuple(column.id for column in columns)) not in self._updates:
            self._updates[key] = NewValues(self.execution, self._route, columns, constants)
        self._updates[key].add(row_ids, values)

    def insert(self, rows: pa.RecordBatch) -> None:
        self._inserted = self._inserted or Spool(self.execution, self.table.arrow_schema)
        for batch in table_rows(self.execution, self.table, [rows], self.table.columns):
            self._inserted.add(batch)

    def apply(self, operation: str) -> int:
        """Gives the number of old rows. They go first, or they would hold the new ones' keys."""
        transaction, table = self.execution.transaction, self.table
        for values in () if self.returning.is_wanted else self._updates.values():
            self._old_rows.cover(values.choose_patches(table, self._old_rows))
        row_count = transaction.delete(self._old_rows, operation)
        # Keys are checked against the rows that are there, so those without a check go first.
        for values in sorted(self._updates.values(), key=lambda each: not each.keeps_keys(table)):
            values.write(table, operation, self.returning if self.returning.is_wanted else None)
        if self._inserted is not None:
            transaction.insert(table, self.returning.watch("INSERT", self._inserted), operation)
        return row_count
