"""DELETE and UPDATE."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import TableDef
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import bind
from stylobate.query.select.run import run
from stylobate.query.statement import Statement
from stylobate.query.statements.changes import (
    Assignments,
    Changes,
    Target,
    parse_assignments,
    parse_returning,
    parse_target,
)
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(frozen=True, slots=True)
class Matching:
    """The rows of the target that a statement changes."""

    target: Target
    joined: str | None = None
    where: str | None = None
    ctes: str = ""

    def sql(self, values: str = "") -> str:
        """Each row once, however many joined rows it matches: its id, then `values`."""
        row_id = self.target.row_id_sql
        distinct = f"DISTINCT ON ({row_id}) " if self.joined else ""
        columns = f"{row_id}, {values}" if values else row_id
        tables = self.target.from_sql + (f", {self.joined}" if self.joined else "")
        where = f" WHERE ({self.where})" if self.where else ""
        return f"{self.ctes}SELECT {distinct}{columns} FROM {tables}{where}"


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
        query = bind(execution, self._sql(table))
        row_ids = []
        for batch in run(execution, query).batches:
            row_ids.append(batch.column(0))
            if self.returning:
                changes.note_deleted(batch.remove_column(0))
        return changes.result("DELETE", changes.delete(query, row_ids, "DELETE"))

    def describe(self, execution: Execution) -> Description:
        table = execution.table(self.rows.target.name, "DELETE")
        changes = Changes(execution, table, self.rows.target, self.returning)
        return changes.describe(bind(execution, self._sql(table)))

    def _sql(self, table: TableDef) -> str:
        return self.rows.sql(self.rows.target.updated_row_sql(table, ()) if self.returning else "")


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
        return changes.result("UPDATE", changes.update(bind(execution, self.sql(table)), "UPDATE"))

    def describe(self, execution: Execution) -> Description:
        table = execution.table(self.rows.target.name, "UPDATE")
        changes = Changes(execution, table, self.rows.target, self.returning)
        return changes.describe(bind(execution, self.sql(table)))

    def sql(self, table: TableDef) -> str:
        return self.rows.sql(self.rows.target.updated_row_sql(table, self.assignments))


def parse_update(tokens: Tokens, ctes: str = "") -> Update:
    tokens.expect("UPDATE")
    target = parse_target(tokens, {"SET"})
    tokens.expect("SET")
    assignments = parse_assignments(tokens, {"FROM", "WHERE", "RETURNING"})
    rows = _parse_matching(tokens, target, "FROM", ctes)
    return Update(rows, assignments, parse_returning(tokens))
