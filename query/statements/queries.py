"""SELECT and its other spellings."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stylobate.query.result import Description, Result
from stylobate.query.select.binding import bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import select
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements import delete_update, insert, merge
from stylobate.query.tokens import QUERY_STARTS, Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_WRITERS = {
    "INSERT": insert.parse_insert,
    "UPDATE": delete_update.parse_update,
    "DELETE": delete_update.parse_delete,
    "MERGE": merge.parse_merge,
}
_MAY_WRITE = re.compile(rf"\b({'|'.join(_WRITERS)})\b", re.IGNORECASE)


@dataclass(frozen=True)
class Select(Statement):
    sql: str
    kind = "select"

    def run(self, execution: Execution) -> Result:
        execution.session.block.fix_snapshot()
        rows = select(execution, self.sql)
        return Result("SELECT", schema=rows.schema, batches=rows.batches)

    def describe(self, execution: Execution) -> Description:
        return describe_query(execution, bind(execution, self.sql))


def parse_select(tokens: Tokens) -> Select:
    return Select(tokens.rest())


def _parse_with(tokens: Tokens) -> Statement:
    """Common table expressions may lead to a writing statement."""
    if _MAY_WRITE.search(tokens.sql):
        ahead = Tokens(tokens.sql, tokens.next.start)
        ahead.text_until({*_WRITERS, "SELECT", "FROM"})
        if ahead.next.key in _WRITERS:
            ctes = tokens.text_until(_WRITERS)
            return _WRITERS[tokens.next.key](tokens, ctes + "\n")
    return parse_select(tokens)


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    **{(start,): parse_select for start in QUERY_STARTS},
    **{(verb,): parser for verb, parser in _WRITERS.items()},
    ("SUMMARIZE",): parse_select,
    ("WITH",): _parse_with,
}
