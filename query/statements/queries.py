"""Statements that only read: SELECT and its other spellings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stylobate.query.result import Description, Result
from stylobate.query.select.binding import bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import select
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

QUERY_STARTS = ("SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "(")


@dataclass(frozen=True)
class Select(Statement):
    sql: str
    kind = "select"

    def run(self, execution: Execution) -> Result:
        rows = select(execution, self.sql)
        return Result("SELECT", schema=rows.schema, batches=rows.batches)

    def describe(self, execution: Execution) -> Description:
        return describe_query(execution, bind(execution, self.sql))


def parse_select(tokens: Tokens) -> Select:
    return Select(tokens.rest())


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    (start,): parse_select for start in QUERY_STARTS
}
