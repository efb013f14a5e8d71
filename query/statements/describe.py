"""DESCRIBE. DuckDB describes queries, but it does not know a table's constraints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stylobate.query.result import Description, Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.queries import Select
from stylobate.query.tokens import QUERY_STARTS, TableName, Tokens, quote_text

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_OF_TABLE = """
    SELECT name AS column_name, type AS column_type, if(is_nullable, 'YES', 'NO') AS "null", key,
        default_sql AS "default", NULL::VARCHAR AS extra
    FROM sys.columns WHERE table_name = {} ORDER BY position"""


@dataclass(frozen=True)
class Describe(Statement):
    name: TableName
    spelling: str
    kind = "select"

    def run(self, execution: Execution) -> Result:
        return self._select(execution).run(execution)

    def describe(self, execution: Execution) -> Description:
        return self._select(execution).describe(execution)

    def _select(self, execution: Execution) -> Select:
        table = execution.find_table(self.name)
        if table is None or table.options:  # A flex table's columns come from its documents.
            return Select(f"DESCRIBE SELECT * FROM {self.spelling}")
        return Select(_OF_TABLE.format(quote_text(table.name)))


def _parse_describe(tokens: Tokens) -> Statement:
    tokens.take()
    tokens.accept("TABLE")
    if tokens.next.key in QUERY_STARTS or tokens.next.kind == "string":
        return Select(f"DESCRIBE {tokens.rest()}")
    start = tokens.next.start
    return Describe(tokens.table_name(), tokens.sql[start : tokens.previous_end])


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("DESCRIBE",): _parse_describe,
    ("DESC",): _parse_describe,
}
