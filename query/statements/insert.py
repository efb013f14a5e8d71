"""INSERT."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.query.bridge.types import conform_batch
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import select
from stylobate.query.semistructured.lowering import with_variants
from stylobate.query.statement import Statement
from stylobate.query.statements.changes import Changes
from stylobate.query.statements.targets import Target, parse_returning
from stylobate.query.statements.upsert import OnConflict, Upsert, parse_on_conflict
from stylobate.query.statements.values import (
    DEFAULT,
    Cell,
    Computed,
    cells_by_column,
    parse_rows,
    values_batch,
)
from stylobate.query.tokens import QUERY_STARTS, Tokens, token_at
from stylobate.query.writing import cast_sql, check_width, table_rows, target_columns

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(frozen=True)
class Insert(Statement):
    target: Target
    column_names: tuple[str, ...] | None
    by_name: bool
    source: str | list[list[Cell]]  # A query, or the rows of VALUES.
    on_conflict: OnConflict | None
    returning: str | None
    ctes: str
    kind = "insert"

    def run(self, execution: Execution) -> Result:
        find = execution.locked_table if self.on_conflict else execution.table
        table = find(self.target.name, "INSERT")
        if self.on_conflict and self.on_conflict.assignments != ():
            execution.require("UPDATE", table)
        columns, rows = self._rows(execution, table)
        changes = Changes(execution, table, self.target, self.returning)
        if self.on_conflict:
            row_count = Upsert(changes, self.on_conflict, columns, self.ctes).run(rows)
        else:
            row_count = execution.transaction.insert(table, changes.returning.watch("INSERT", rows))
        return changes.returning.result("INSERT", row_count)

    def _rows(
        self, execution: Execution, table: TableDef
    ) -> tuple[Sequence[ColumnDef], Iterable[pa.RecordBatch]]:
        """The columns that the statement gives, and whole rows."""
        if not isinstance(self.source, str):
            columns = target_columns(table, self.column_names)
            batch = values_batch(execution, table, columns, self.source, self.ctes)
            return columns, table_rows(execution, table, [batch], table.columns)
        rows = select(execution, self.source)
        columns = target_columns(table, rows.schema.names if self.by_name else self.column_names)
        check_width(table, columns, len(rows.schema))
        schema = with_variants(execution, self.source, rows.schema)
        batches = (conform_batch(batch, schema) for batch in rows.batches)
        return columns, table_rows(execution, table, batches, columns)

    def describe(self, execution: Execution) -> Description:
        table = execution.table(self.target.name, "INSERT")
        columns = target_columns(table, self.column_names)
        changes = Changes(execution, table, self.target, self.returning)
        known: dict[int, pa.DataType] = {}
        sql = self.source if isinstance(self.source, str) else self._values_sql(table, known)
        query = bind(execution, sql) if sql else None
        if self.on_conflict:
            upsert = Upsert(changes, self.on_conflict, columns, self.ctes)
            update = describe_query(
                execution, upsert.update_query(table.arrow_schema.empty_table())
            )
            inferred = enumerate(update.parameter_types, start=1)
            known = {number: type_ for number, type_ in inferred if type_} | known
        return changes.returning.describe(query, known)

    def _values_sql(self, table: TableDef, known: dict[int, pa.DataType]) -> str:
        """A query with the expressions in VALUES. Bare parameters' types go into `known`."""
        assert not isinstance(self.source, str)
        given = cells_by_column(table, target_columns(table, self.column_names), self.source)
        expressions = []
        for column_id, cells in given.items():
            type_ = table.columns_by_id[column_id].type
            for cell in cells:
                if isinstance(cell, Computed) and cell.parameter is not None:
                    known.setdefault(cell.parameter, cell.type or type_)
                elif isinstance(cell, Computed) and cell is not DEFAULT and "$" in cell.sql:
                    expressions.append(cast_sql(cell.sql, type_))
        return f"{self.ctes}SELECT {', '.join(expressions)}" if expressions else ""


def parse_insert(tokens: Tokens, ctes: str = "") -> Insert:
    tokens.expect("INSERT")
    on_conflict = None
    if tokens.accept("OR"):
        is_replace = tokens.choose("REPLACE", "IGNORE") == "REPLACE"
        on_conflict = OnConflict(assignments=None if is_replace else ())
    tokens.expect("INTO")
    name = tokens.table_name()
    target = Target(name, tokens.name() if tokens.accept("AS") else name.name)
    by_name = tokens.accept("BY") and tokens.choose("NAME", "POSITION") == "NAME"
    column_names = None
    if tokens.at("(") and not _starts_query(tokens):
        column_names = tokens.parenthesized(tokens.name)
    source: str | list[list[Cell]]
    if tokens.accept("DEFAULT", "VALUES"):
        column_names, source = (), [[]]
    else:
        source = _parse_source(tokens, ctes)
    if on_conflict is None and tokens.accept("ON", "CONFLICT"):
        on_conflict = parse_on_conflict(tokens)
    return Insert(target, column_names, by_name, source, on_conflict, parse_returning(tokens), ctes)


def _starts_query(tokens: Tokens) -> bool:
    """At a bracket, which may also open a list of columns named `at` or `values`."""
    first = token_at(tokens.sql, tokens.next.end)
    return first.key in QUERY_STARTS and token_at(tokens.sql, first.end).key not in (",", ")")


def _parse_source(tokens: Tokens, ctes: str) -> str | list[list[Cell]]:
    start = tokens.next.start
    if tokens.next.key not in QUERY_STARTS:
        raise tokens.unexpected("VALUES or a query")
    if tokens.accept("VALUES"):
        rows = parse_rows(tokens)
        if tokens.at_end or tokens.next.key in ("ON", "RETURNING"):
            return rows
        tokens.move_to(start)
    sql = tokens.text_until({"ON CONFLICT", "RETURNING"})
    return f"{ctes}SELECT * FROM ({sql})" if ctes else sql
