"""Column definitions and constraints. A constraint is enforced or refused, never ignored."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef, UniqueKey
from stylobate.errors import InputError
from stylobate.format.types import conform
from stylobate.format.writer import ENCODING_HINTS
from stylobate.query.select.run import select
from stylobate.query.statements.column_types import parse_column_type
from stylobate.query.statements.keys import check_self_contained
from stylobate.query.tokens import Tokens
from stylobate.query.writing import cast_sql, target_columns

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_REFUSED = {
    "CHECK": "CHECK constraints are",
    "REFERENCES": "foreign keys are",
    "FOREIGN": "foreign keys are",
    "GENERATED": "generated columns are",
    "AS": "generated columns are",
    "COLLATE": "collations on columns are",
    "DEFERRABLE": "deferred constraints are",
}
_DEFAULT_ENDS = {*_REFUSED, ",", "NOT NULL", "PRIMARY", "UNIQUE", "CONSTRAINT", "ENCODING"}


@dataclass(frozen=True, slots=True)
class KeyClause:
    name: str | None
    column_names: tuple[str, ...]
    is_primary: bool

    def added_to(self, table: TableDef) -> TableDef:
        if self.is_primary and any(key.is_primary for key in table.unique_keys):
            raise InputError(f'table "{table.name}" can have only one primary key', "42P16")
        taken = {key.name.lower() for key in table.unique_keys}
        if self.name is not None and self.name.lower() in taken:
            raise InputError(f'constraint "{self.name}" already exists', "42710")
        columns = target_columns(table, self.column_names)
        suffix = "pkey" if self.is_primary else "_".join([*(c.name for c in columns), "key"])
        names = (f"{table.name}_{suffix}{number or ''}" for number in count())
        name = self.name or next(name for name in names if name.lower() not in taken)
        key = UniqueKey(name, tuple(column.id for column in columns), self.is_primary)
        return replace(table, unique_keys=(*table.unique_keys, key))


@dataclass(slots=True)
class Elements:
    """What stands in the brackets of CREATE TABLE. Columns are numbered from 1."""

    columns: list[ColumnDef] = field(default_factory=list)
    keys: list[KeyClause] = field(default_factory=list)
    encodings: dict[int, str] = field(default_factory=dict)

    def parse_element(self, tokens: Tokens) -> None:
        if tokens.at("LIKE"):
            raise tokens.error("LIKE is not supported; CLONE the table and TRUNCATE it", "0A000")
        if not at_constraint(tokens):
            self.parse_column(tokens)
            return
        name = tokens.name() if tokens.accept("CONSTRAINT") else None
        is_primary = _parse_key_kind(tokens)
        names = tokens.parenthesized(tokens.name)
        if not names:
            raise tokens.error("a key needs at least one column")
        self.keys.append(KeyClause(name, names, is_primary))

    def parse_column(self, tokens: Tokens) -> None:
        name = tokens.name()
        _refuse_unenforced(tokens)
        type_, max_length, is_set = parse_column_type(tokens)
        options = {"set": True} if is_set else {}
        column = ColumnDef(len(self.columns) + 1, name, type_, False, max_length, options=options)
        while not (tokens.at_end or tokens.next.key in (",", ")")):
            constraint = tokens.name() if tokens.accept("CONSTRAINT") else None
            if tokens.accept("NOT", "NULL"):
                column = replace(column, not_null=True)
            elif tokens.accept("DEFAULT"):
                default_sql = tokens.text_until(_DEFAULT_ENDS)
                column = replace(column, default_sql=default_sql)
            elif tokens.accept("ENCODING"):
                if encoding := parse_encoding(tokens):
                    self.encodings[column.id] = encoding
            elif not tokens.accept("NULL"):
                self.keys.append(KeyClause(constraint, (name,), _parse_key_kind(tokens)))
        self.columns.append(column)


def at_constraint(tokens: Tokens) -> bool:
    return tokens.next.key in ("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN")


def _refuse_unenforced(tokens: Tokens) -> None:
    if tokens.next.key in _REFUSED:
        raise tokens.error(f"{_REFUSED[tokens.next.key]} not supported", "0A000")


def _parse_key_kind(tokens: Tokens) -> bool:
    """Whether PRIMARY KEY comes next, and not UNIQUE."""
    _refuse_unenforced(tokens)
    if tokens.accept("PRIMARY", "KEY"):
        return True
    if not tokens.accept("UNIQUE"):
        raise tokens.unexpected("NOT NULL, DEFAULT, PRIMARY KEY, UNIQUE or a comma")
    return False


def parse_encoding(tokens: Tokens) -> str | None:
    """Starts after ENCODING. AUTO gives None."""
    hints = {name.upper(): name for name in ENCODING_HINTS if name.upper() != "AUTO"}
    return hints.get(tokens.choose("AUTO", *hints))


def default_value(execution: Execution, column: ColumnDef) -> pa.Scalar | None:
    """The column's default as of now. Working it out also shows that it is valid."""
    if column.default_sql is None:
        return None
    check_self_contained(execution, column.default_sql, "a default")
    sql = cast_sql(column.default_sql, column.type)
    # WHERE refuses aggregates, windows and UNNEST.
    row = select(execution, f"SELECT {sql} WHERE ({sql}) IS NULL OR true").read_all()
    value = conform(row.column(0), column.type)[0]
    if column.max_length is not None and len(value.as_py() or "") > column.max_length:
        message = f'the default of "{column.name}" is too long for VARCHAR({column.max_length})'
        raise InputError(message, "22001")
    return value if value.is_valid else None
