"""The parts that the writing statements share: their target, SET lists, and RETURNING."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.client.quoting import quote_name
from stylobate.projections.validation import ROW_ID_NAME
from stylobate.query.select.tables import TARGET_SCHEMA
from stylobate.query.tokens import TableName, Tokens
from stylobate.query.writing import cast_sql, target_columns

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
