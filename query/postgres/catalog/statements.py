"""Statements that connection pools send to reset a session."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stylobate.query.result import Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class Unlisten(Statement):
    """LISTEN is refused, so there is never anything to stop."""

    def run(self, execution: Execution) -> Result:
        return Result("UNLISTEN")


def _parse_unlisten(tokens: Tokens) -> Unlisten:
    tokens.expect("UNLISTEN")
    if not tokens.accept("*"):
        tokens.name()
    return Unlisten()


STATEMENTS: dict[tuple[str, ...], StatementParser] = {("UNLISTEN",): _parse_unlisten}
