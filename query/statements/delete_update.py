"""DELETE and UPDATE."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stylobate.query.result import Description, Result
from stylobate.query.select.binding import bind
from stylobate.query.select.run import select
from stylobate.query.statement import Statement
from stylobate.query.statements.changes import Changes
from stylobate.query.statements.returning import Returning
from stylobate.query.statements.targets import (
    Assignments,
    Target,
    assigned_values,
    parse_assignments,
    parse_returning,
    parse_target,
    value_sql,
)
from stylobate.query.statements.values import constant_value, is_constant
from stylobate.query.tokens import Tokens
from stylobate.query.writing import target_columns

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(frozen=True, slots=True)
class Matching:
    """The rows of the target that a statement changes."""

    target: Target
    joined: str | None = None
    where: str | None = None
    ctes: str = ""

    def sql(self, values: Iterable[str] = ()) -> str:
        """A row's id, then `values`, for each joined row that it matches."""
        named = (f"{sql} AS __{at}__" for at, sql in enumerate(values))
        columns = ", ".join([self.target.row_id_sql, *named])
        tables = self.target.from_sql + (f", {self.joined}" if self.joined else "")
        where = f" WHERE ({self.where})" if self.where else ""
        return f"{self.ctes}SELECT {columns} FROM {tables}{where}"


def _parse_matching(tokens: Tokens, target: Target, join_keyword: str, ctes: str) -> Matching:
    joined = tokens.text_until({"WHERE", "RETURNING"}) if tokens.accept(join_keyword) else None
    where = tokens.text_until({"RETURNING"}) if tokens.accept("WHERE") else None
    return Matching(target, joined, where, ctes)


@dataclass(frozen=True)
class Delete(Statement):
    rows: Matching
    returning: str | None
    kind = "delete"

    def run(self, execution: Execution) -> Result:
        table = execution.locked_table(self.rows.target.name, "DELETE")
        changes = Changes(execution, table, self.rows.target, self.returning)
        for batch in select(execution, self.rows.sql()).batches:
            changes.delete(batch.column(0))
        return changes.returning.result("DELETE", changes.apply("DELETE"))

    def describe(self, execution: Execution) -> Description:
        table = execution.table(self.rows.target.name, "DELETE")
        returning = Returning(execution, table, self.rows.target, self.returning)
        return returning.describe(bind(execution, self.rows.sql()))


def parse_delete(tokens: Tokens, ctes: str = "") -> Delete:
    tokens.expect("DELETE", "FROM")
    target = parse_target(tokens, {"USING", "WHERE", "RETURNING"})
    return Delete(_parse_matching(tokens, target, "USING", ctes), parse_returning(tokens))


@dataclass(frozen=True)
class Update(Statement):
    rows: Matching
    assignments: Assignments
    returning: str | None = None
    kind = "update"

    def run(self, execution: Execution) -> Result:
        table = execution.locked_table(self.rows.target.name, "UPDATE")
        changes = Changes(execution, table, self.rows.target, self.returning)
        columns = target_columns(table, [name for name, _ in self.assignments])
        given = {c: sql for c, (_, sql) in zip(columns, self.assignments, strict=True)}
        # Constants stay out of the query, so that one plan serves whatever they are.
        computed = {c: value_sql(c, sql) for c, sql in given.items() if not is_constant(sql)}
        constants = None
        for batch in filter(len, select(execution, self.rows.sql(computed.values())).batches):
            constants = constants or {
                column.id: constant_value(execution, column, sql)
                for column, sql in given.items()
                if column not in computed
            }
            changes.update(batch.column(0), list(computed), batch.columns[1:], constants)
        return changes.returning.result("UPDATE", changes.apply("UPDATE"))

    def describe(self, execution: Execution) -> Description:
        table = execution.table(self.rows.target.name, "UPDATE")
        returning = Returning(execution, table, self.rows.target, self.returning)
        values = assigned_values(table, self.assignments).values()
        return returning.describe(bind(execution, self.rows.sql(values)))


def parse_update(tokens: Tokens, ctes: str = "") -> Update:
    tokens.expect("UPDATE")
    target = parse_target(tokens, {"SET"})
    tokens.expect("SET")
    assignments = parse_assignments(tokens, {"FROM", "WHERE", "RETURNING"})
    rows = _parse_matching(tokens, target, "FROM", ctes)
    return Update(rows, assignments, parse_returning(tokens))
