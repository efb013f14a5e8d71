"""CREATE VIEW. A view keeps its text, and its names are looked up whenever it is read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.query.access.ownership import take_ownership
from stylobate.query.access.rights import Guarded
from stylobate.query.execution import VIEW_KIND
from stylobate.query.result import Result
from stylobate.query.select.binding import bind
from stylobate.query.select.run import output_schema
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.create_table import NewName, parse_new_name
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(frozen=True)
class CreateView(Statement):
    new: NewName
    column_names: tuple[str, ...]
    sql: str
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        name = self.new.name
        if self.new.is_skipped(execution):
            return Result("CREATE VIEW")
        if self.new.or_replace and execution.object_kind(name) == VIEW_KIND:
            execution.require("OWN", Guarded(VIEW_KIND, name.name))
        else:
            execution.check_new_name(name)
            take_ownership(execution, Guarded(VIEW_KIND, name.name))
        query = bind(execution, self.sql)
        if query.parameters:
            raise InputError("a view cannot have parameters", "42P02")
        output_schema(execution, query)
        view = {"name": name.name, "sql": self.sql, "column_names": list(self.column_names)}
        execution.transaction.put_object(VIEW_KIND, name.name.lower(), view)
        execution.refresh_view()
        # Only now can a circle of views, or too many column names, show.
        output_schema(execution, bind(execution, f"FROM {quote_name(name.name)}"))
        return Result("CREATE VIEW")


def _parse_create(tokens: Tokens) -> CreateView:
    new = parse_new_name(tokens, "VIEW")
    column_names = tokens.parenthesized(tokens.name) if tokens.at("(") else ()
    tokens.expect("AS")
    if tokens.at("AT"):
        raise tokens.error("a view cannot read a past epoch; CLONE the table instead", "0A000")
    return CreateView(new, column_names, tokens.rest())


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("CREATE", "VIEW"): _parse_create,
    ("CREATE", "OR", "REPLACE", "VIEW"): _parse_create,
}
