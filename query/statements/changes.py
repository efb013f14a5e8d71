"""What the writing statements share: their target, SET lists, and RETURNING.

Each of them is a query that DuckDB runs, followed by a delete and an insert. For example,

    UPDATE t SET b = b + 1 WHERE a < 5
    SELECT t.__row_id__, t.a, b + 1 FROM __target__.t AS t WHERE a < 5
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.format.types import quote_name
from stylobate.query.bridge.types import conform_batch
from stylobate.query.relations import ArrowRelation, Relation
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import output_schema, run
from stylobate.query.select.tables import ROW_ID_NAME, TARGET_SCHEMA, TableRelation
from stylobate.query.tokens import TableName, Tokens, quote_text
from stylobate.query.writing import cast_sql, table_rows, target_columns
from stylobate.runtime.scratch import ScratchFile

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

Assignments = tuple[tuple[str, str], ...]  # A column's name, and SQL for its value.


@dataclass(frozen=True, slots=True)
class Target:
    name: TableName
    alias: str

    @property
    def from_sql(self) -> str:
        return f"{TARGET_SCHEMA}.{quote_name(self.name.name)} AS {quote_name(self.alias)}"

    @property
    def row_id_sql(self) -> str:
        return self.column_sql(ROW_ID_NAME)

    def column_sql(self, name: str) -> str:
        return f"{quote_name(self.alias)}.{quote_name(name)}"

    def updated_row_sql(self, table: TableDef, assignments: Assignments) -> str:
        """A select list for a whole row, in which what is not assigned keeps its value."""
        values = assigned_values(table, assignments)
        return ", ".join(values.get(c.id) or self.column_sql(c.name) for c in table.columns)


def parse_target(tokens: Tokens, next_keywords: Collection[str]) -> Target:
    name = tokens.table_name()
    is_bare_alias = tokens.next.kind in ("word", "quoted") and tokens.next.key not in next_keywords
    return Target(name, tokens.name() if tokens.accept("AS") or is_bare_alias else name.name)


def parse_assignments(tokens: Tokens, stops: Collection[str]) -> Assignments:
    """`a = 1, (b, c) = (2, 3)`, after SET."""

    def assignment() -> Assignments:
        if not tokens.at("("):
            name = tokens.name()
            tokens.expect("=")
            return ((name, tokens.text_until({",", *stops})),)
        names = tokens.parenthesized(tokens.name)
        tokens.expect("=")
        tokens.accept("ROW")
        values = tokens.parenthesized(lambda: tokens.text_until({","}))
        if len(values) != len(names):
            raise tokens.error(f"{len(values)} values were given for {len(names)} columns")
        return tuple(zip(names, values, strict=True))

    return tuple(pair for group in tokens.separated(assignment) for pair in group)


def parse_returning(tokens: Tokens) -> str | None:
    return tokens.text_until({"FROM"}) if tokens.accept("RETURNING") else None


def value_sql(column: ColumnDef, sql: str = "DEFAULT") -> str:
    return cast_sql(
        (column.default_sql or "NULL") if sql.upper() == "DEFAULT" else sql, column.type
    )


def assigned_values(table: TableDef, assignments: Assignments) -> dict[int, str]:
    """SQL in the column's type, by column id."""
    columns = target_columns(table, [name for name, _ in assignments])
    pairs = zip(columns, assignments, strict=True)
    return {column.id: value_sql(column, sql) for column, (_, sql) in pairs}


class Spool:
    """Batches set aside, in a temporary file once they outgrow their share of memory."""

    def __init__(self, execution: Execution, schema: pa.Schema) -> None:
        engine = execution.engine
        self._file = ScratchFile(engine.scratch, engine.options.memory.run_bytes // 4)
        execution.on_close(self._file.close)
        self._writer = pa.ipc.new_stream(pa.PythonFile(self._file, mode="w"), schema)

    def add(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self._writer.close()
        with self._file.open() as stored:
            yield from pa.ipc.open_stream(stored)


class Changes:
    """One statement's writes to its target, and the rows that RETURNING will see."""

    def __init__(
        self, execution: Execution, table: TableDef, target: Target, returning: str | None
    ) -> None:
        self.execution = execution
        self.table = table
        self.target = target
        if returning is not None:
            execution.require("SELECT", table)
        self._returning = returning
        self._affected: dict[str, list[pa.RecordBatch]] = {}

    def watch(self, action: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if self._returning is not None:
                self._affected.setdefault(action, []).append(batch)
            yield batch

    def new_rows(self, action: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Whole rows as DuckDB gave them, made ready to store."""
        rows = table_rows(self.execution, self.table, batches, self.table.columns)
        return self.watch(action, rows)

    def note_deleted(self, rows: pa.RecordBatch) -> None:
        if self._returning is not None:
            batch = conform_batch(rows, self.table.arrow_schema)
            self._affected.setdefault("DELETE", []).append(batch)

    def delete(self, query: Query, row_ids: list[pa.Array], operation: str) -> int:
        """`row_ids` are those that `query` read from the target. The list is emptied."""
        if not any(map(len, row_ids)):
            return 0
        relation = query.relations[f"{TARGET_SCHEMA}.{self.target.name.name.lower()}"]
        assert isinstance(relation, TableRelation)
        ids = pa.concat_arrays(row_ids)
        row_ids.clear()
        return self.execution.transaction.delete(relation.row_id_route, ids, operation)

    def update(self, query: Query, operation: str) -> int:
        """Replace rows. The query gives each one's id, then its new values."""
        row_ids = []
        spool = Spool(self.execution, self.table.arrow_schema)
        for batch in run(self.execution, query).batches:
            row_ids.append(batch.column(0))
            for rows in self.new_rows("UPDATE", [batch.remove_column(0)]):
                spool.add(rows)
        # The old rows go first, or they would hold the new ones' unique keys.
        if row_count := self.delete(query, row_ids, operation):
            self.execution.transaction.insert(self.table, spool, operation)
        return row_count

    def result(self, command: str, row_count: int) -> Result:
        """RETURNING runs now, so that its failure undoes the writes."""
        if self._returning is None:
            return Result(command, row_count)
        parts = [
            run(self.execution, self._returning_query(action, batches)).read_all().remove_column(0)
            for action, batches in (self._affected or {command: []}).items()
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
