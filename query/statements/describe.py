"""DESCRIBE. DuckDB describes queries, but it does not know a table's constraints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.format.types import VARCHAR
from stylobate.query.result import Description, Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.queries import Select
from stylobate.query.system_tables import column_facts
from stylobate.query.tokens import QUERY_STARTS, TableName, Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_NAMES = ("column_name", "column_type", "null", "key", "default", "extra")
_SCHEMA = pa.schema([(name, VARCHAR) for name in _NAMES])


@dataclass(frozen=True)
class Describe(Statement):
    name: TableName
    spelling: str
    kind = "select"

    def run(self, execution: Execution) -> Result:
        table = execution.find_table(self.name)
        if table is None or table.options:  # A flex table's columns come from its documents.
            return Select(f"DESCRIBE SELECT * FROM {self.spelling}").run(execution)
        execution.require("ANY", table)
        rows = [
            (name, type_name, "YES" if is_nullable else "NO", key, default_sql, None)
            for name, _, type_name, is_nullable, key, default_sql in column_facts(table)
        ]
        columns = list(zip(*rows, strict=True))
        return Result.of_table("SELECT", pa.table(columns, schema=_SCHEMA))

    def describe(self, execution: Execution) -> Description:
        return Description(schema=_SCHEMA)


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
