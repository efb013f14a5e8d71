"""One statement's writes to its target, and the rows that RETURNING sees.

A writing statement is a query for row ids and new values, followed by a delete and an insert:

    UPDATE t SET b = b + 1 WHERE a < 5
    SELECT t.__row_id__, b + 1 FROM __target__.t AS t WHERE a < 5
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.format.types import quote_name
from stylobate.projections.removals import RowSet
from stylobate.projections.view import Route
from stylobate.query.relations import ArrowRelation, Relation
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import output_schema, run
from stylobate.query.statements.new_values import NewValues, row_id_route, stored_rows
from stylobate.query.statements.spool import Spool
from stylobate.query.statements.targets import Target
from stylobate.query.tokens import TableName, quote_text
from stylobate.query.writing import table_rows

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
        if returning is not None:
            execution.require("SELECT", table)
        self.has_repeats = False
        self._view = execution.view
        self._returning = returning
        self._affected: dict[str, list[pa.RecordBatch]] = {}
        self._updates: dict[tuple[int, ...], NewValues] = {}  # By the columns' ids.
        self._inserted: Spool | None = None

    @cached_property
    def _route(self) -> Route:
        return row_id_route(self._view, self.table)

    @cached_property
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
        if self._returning is not None:
            rows = stored_rows(self.execution, self._route, self.table, np.sort(row_ids), {})
            self._affected.setdefault("DELETE", []).append(rows)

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
        row_count = transaction.delete(self._old_rows, operation)
        returned = None if self._returning is None else self._affected.setdefault("UPDATE", [])
        # Keys are checked against the rows that are there, so those without a check go first.
        for values in sorted(self._updates.values(), key=lambda each: not each.keeps_keys(table)):
            values.write(table, operation, returned)
        if self._inserted is not None:
            transaction.insert(table, self.watch("INSERT", self._inserted), operation)
        return row_count

    def watch(self, action: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self._returning is not None:
                self._affected.setdefault(action, []).append(batch)
            yield batch

    def result(self, command: str, row_count: int) -> Result:
        """RETURNING runs now, so that its failure undoes the writes."""
        if self._returning is None:
            return Result(command, row_count)
        affected = {action: batches for action, batches in self._affected.items() if batches}
        parts = [
            run(self.execution, self._returning_query(action, batches)).read_all().remove_column(0)
            for action, batches in (affected or {command: []}).items()
        ]
        return Result.of_table(command, pa.concat_tables(parts))

    def describe(
        self, query: Query | None, known: Mapping[int, pa.DataType] | None = None
    ) -> Description:
        """`query` holds the statement's expressions, and `known` the types that they leave out."""
        parameter_types = tuple(
            map((known or {}).get, range(1, len(self.execution.parameters) + 1))
        )
        if query is not None:
            parameter_types = describe_query(self.execution, query, known).parameter_types
        if self._returning is None:
            return Description(parameter_types)
        schema = output_schema(self.execution, self._returning_query("", []))
        return Description(parameter_types, schema.remove(0))

    def _returning_query(self, action: str, batches: list[pa.RecordBatch]) -> Query:
        rows = pa.Table.from_batches(batches, self.table.arrow_schema)
        given: dict[TableName, Relation] = {TableName("", "__affected__"): ArrowRelation(rows)}
        sql = (
            f"SELECT {quote_text(action)} AS merge_action, {self._returning} "
            f"FROM __affected__ AS {quote_name(self.target.alias)}"
        )
        return bind(self.execution, sql, given)
