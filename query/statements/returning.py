"""RETURNING: the rows that a statement wrote, and the query over them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import TableDef
from stylobate.client.quoting import quote_name, quote_text
from stylobate.projections.rows import is_flat
from stylobate.query.bridge.types import batch_in
from stylobate.query.relations import ArrowRelation, Relation
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import output_schema, run
from stylobate.query.statements.keys import bare_name
from stylobate.query.statements.targets import Target
from stylobate.query.tokens import TableName

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class Returning:
    """Without `sql`, the statement has no such clause."""

    def __init__(
        self, execution: Execution, table: TableDef, target: Target, sql: str | None
    ) -> None:
        if sql is not None:
            execution.require("SELECT", table)
        self.is_wanted = sql is not None
        self._execution = execution
        self._table = table
        self._target = target
        self._sql = sql or ""
        self._affected: dict[str, list[pa.RecordBatch]] = {}

    def note(self, action: str, rows: pa.RecordBatch) -> None:
        if self.is_wanted:
            self._affected.setdefault(action, []).append(rows)

    def watch(self, action: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self.note(action, batch)
            yield batch

    def result(self, command: str, row_count: int) -> Result:
        """It runs now, so that its failure undoes the writes."""
        if not self.is_wanted:
            return Result(command, row_count)
        parts = [self._returned(*pair) for pair in (self._affected or {command: []}).items()]
        return Result.of_table(command, pa.concat_tables(parts))

    def _returned(self, action: str, batches: list[pa.RecordBatch]) -> pa.Table:
        query = self._query(action, batches)
        if (names := self._plain_names()) is None:
            return run(self._execution, query).read_all().remove_column(0)
        schema = output_schema(self._execution, query).remove(0)
        plain = (batch_in(schema, batch.select(names).columns) for batch in batches)
        return pa.Table.from_batches(plain, schema)

    def _plain_names(self) -> list[str] | None:
        """The columns, if RETURNING only lists some whose values need no query."""
        parts = [part.strip() for part in self._sql.split(",")]
        found = (self._table.find_column(bare_name(part) or "") for part in parts)
        columns = self._table.columns if parts == ["*"] else list(found)
        names = [column.name for column in columns if column and is_flat(column.type)]
        return names if len(names) == len(columns) and "merge_action" not in names else None

    def describe(
        self, query: Query | None, known: Mapping[int, pa.DataType] | None = None
    ) -> Description:
        """`query` holds the statement's expressions, and `known` the types that they leave out."""
        parameter_types = tuple(
            map((known or {}).get, range(1, len(self._execution.parameters) + 1))
        )
        if query is not None:
            parameter_types = describe_query(self._execution, query, known).parameter_types
        if not self.is_wanted:
            return Description(parameter_types)
        schema = output_schema(self._execution, self._query("", []))
        return Description(parameter_types, schema.remove(0))

    def _query(self, action: str, batches: list[pa.RecordBatch]) -> Query:
        rows = pa.Table.from_batches(batches, self._table.arrow_schema)
        given: dict[TableName, Relation] = {TableName("", "__affected__"): ArrowRelation(rows)}
        sql = (
            f"SELECT {quote_text(action)} AS merge_action, {self._sql} "
            f"FROM __affected__ AS {quote_name(self._target.alias)}"
        )
        return bind(self._execution, sql, given)
