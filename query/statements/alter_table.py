"""ALTER TABLE, and CREATE INDEX, which is another way to add a unique key."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from stylobate.catalog.definitions import Retention, TableDef
from stylobate.errors import InputError, suggest_nearest
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.access.ownership import change_owner
from stylobate.query.access.rights import Guarded
from stylobate.query.result import Result
from stylobate.query.semistructured.facts import is_flex
from stylobate.query.semistructured.flex import fill_new_columns
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.column_types import parse_column_type
from stylobate.query.statements.columns import Elements, KeyClause, at_constraint, default_value
from stylobate.query.statements.delete_update import Matching, Update
from stylobate.query.statements.drop import skip_missing
from stylobate.query.statements.keys import RANDOM_FUNCTIONS, check_self_contained
from stylobate.query.statements.retype import change_type
from stylobate.query.statements.targets import Target
from stylobate.query.tokens import TableName, Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

# Gives the table as it is afterwards.
Action: TypeAlias = Callable[["Execution", TableDef], TableDef]

# A number with no unit, or with "m": either would delete far more than its writer may mean.
_UNCLEAR_UNIT = re.compile(r"(?<![\d:.])[\d.]+\s*(m\b|$)", re.IGNORECASE)


@dataclass(frozen=True)
class AlterTable(Statement):
    name: TableName
    actions: tuple[Action, ...]
    if_exists: bool = False
    command: str = "ALTER TABLE"
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        if self.if_exists and execution.find_table(self.name) is None:
            skip_missing(execution, "table", self.name)
        else:
            table = execution.table(self.name)
            for action in self.actions:
                table = action(execution, table)
        return Result(self.command)


def _altering(change: Callable[[TableDef], TableDef]) -> Action:
    def action(execution: Execution, table: TableDef) -> TableDef:
        altered = execution.transaction.alter_table(table, change)
        if is_flex(altered) and not altered.find_column(DOCUMENT_COLUMN):
            raise InputError(f"a flex table must keep its column {DOCUMENT_COLUMN}", "42P16")
        execution.refresh_view()
        return altered

    return action


def _changing_column(name: str, /, **changes: Any) -> Action:
    return _altering(lambda table: table.with_column_changed(name, **changes))


def _parse_alter(tokens: Tokens) -> AlterTable:
    def action() -> Action:
        return _ACTIONS[tokens.choose(*_ACTIONS)](tokens)

    tokens.expect("ALTER", "TABLE")
    if_exists = tokens.accept("IF", "EXISTS")
    return AlterTable(tokens.table_name(), tokens.separated(action), if_exists)


def _parse_add(tokens: Tokens) -> Action:
    elements = Elements()
    if at_constraint(tokens):
        elements.parse_element(tokens)
        return _altering(elements.keys[0].added_to)
    tokens.accept("COLUMN")
    if_not_exists = tokens.accept("IF", "NOT", "EXISTS")
    elements.parse_column(tokens)
    if elements.encodings:
        raise tokens.error("an added column cannot have an ENCODING", "0A000")
    return lambda execution, table: _add_column(execution, table, elements, if_not_exists)


def _add_column(
    execution: Execution, table: TableDef, elements: Elements, if_not_exists: bool
) -> TableDef:
    [column] = elements.columns
    if table.find_column(column.name):
        message = f'column "{column.name}" of table "{table.name}" already exists'
        if not if_not_exists:
            raise InputError(message, "42701")
        execution.notice(f"{message}, skipping")
        return table
    filled = replace(column, fill=default_value(execution, column))
    table = _altering(lambda old: old.with_column(filled))(execution, table)
    sql = column.default_sql
    if sql and check_self_contained(execution, sql, "a default") & RANDOM_FUNCTIONS:
        # Each row needs a value of its own, so this one case rewrites the table.
        rows = Matching(Target(TableName(table.schema, table.name), table.name))
        Update(rows, ((column.name, "DEFAULT"),)).run(execution)
    if is_flex(table):
        fill_new_columns(execution, table)
    for key in elements.keys:
        table = _altering(key.added_to)(execution, table)
    return table


def _parse_drop(tokens: Tokens) -> Action:
    if tokens.accept("RETENTION"):
        return _altering(lambda table: replace(table, retention=None))
    is_constraint = tokens.accept("CONSTRAINT")
    tokens.accept("COLUMN")
    if_exists = tokens.accept("IF", "EXISTS")
    name = tokens.name()
    tokens.accept("RESTRICT")

    def change(table: TableDef) -> TableDef:
        if is_constraint:
            return _without_key(table, name, if_exists)
        return table if if_exists and not table.find_column(name) else table.without_column(name)

    return _altering(change)


def _without_key(table: TableDef, name: str, if_exists: bool) -> TableDef:
    kept = tuple(key for key in table.unique_keys if key.name.lower() != name.lower())
    if kept == table.unique_keys and not if_exists:
        hint = suggest_nearest(name, (key.name for key in kept))
        raise InputError(f'table "{table.name}" has no constraint "{name}"{hint}', "42704")
    return replace(table, unique_keys=kept)


def _parse_rename(tokens: Tokens) -> Action:
    if not tokens.accept("TO"):
        tokens.accept("COLUMN")
        old_name = tokens.name()
        tokens.expect("TO")
        return _changing_column(old_name, name=tokens.name())
    name = tokens.name()

    def rename(execution: Execution, table: TableDef) -> TableDef:
        if name.lower() != table.name.lower():
            execution.check_new_name(TableName("", name))
        return _altering(lambda old: replace(old, name=name))(execution, table)

    return rename


def _parse_alter_column(tokens: Tokens) -> Action:
    tokens.accept("COLUMN")
    name = tokens.name()
    if tokens.accept("TYPE") or tokens.accept("SET", "DATA", "TYPE"):
        return _parse_new_type(tokens, name)
    is_set = tokens.choose("SET", "DROP") == "SET"
    if tokens.accept("NOT", "NULL"):
        return _changing_column(name, not_null=is_set)
    tokens.expect("DEFAULT")
    default_sql = tokens.text_until({","}) if is_set else None

    def set_default(execution: Execution, table: TableDef) -> TableDef:
        default_value(execution, replace(table.column(name), default_sql=default_sql))
        return _changing_column(name, default_sql=default_sql)(execution, table)

    return set_default


def _parse_new_type(tokens: Tokens, name: str) -> Action:
    type_, max_length, is_set = parse_column_type(tokens)
    using_sql = tokens.text_until({","}) if tokens.accept("USING") else None
    options = {"set": True} if is_set else {}

    def set_type(execution: Execution, table: TableDef) -> TableDef:
        table = execution.locked_table(TableName(table.schema, table.name))
        column = replace(table.column(name), type=type_, max_length=max_length, options=options)
        return change_type(execution, table, column, using_sql)

    return set_type


def _parse_retention(tokens: Tokens) -> Action:
    tokens.expect("RETENTION")
    interval = tokens.string()
    if _UNCLEAR_UNIT.search(interval):
        message = f"'{interval}' would be seconds or minutes; spell the unit out, as in '90 days'"
        raise tokens.error(message, "22023")
    tokens.expect("ON")
    name = tokens.name()

    def set_retention(execution: Execution, table: TableDef) -> TableDef:
        retention = Retention(table.column(name).id, interval)
        return _altering(lambda old: replace(old, retention=retention))(execution, table)

    return set_retention


def _parse_owner(tokens: Tokens) -> Action:
    tokens.expect("TO")
    owner = tokens.folded_name()

    def give(execution: Execution, table: TableDef) -> TableDef:
        change_owner(execution, Guarded.of(table), owner)
        return table

    return give


_ACTIONS = {
    "OWNER": _parse_owner,
    "ADD": _parse_add,
    "DROP": _parse_drop,
    "RENAME": _parse_rename,
    "ALTER": _parse_alter_column,
    "SET": _parse_retention,
}


def _parse_create_index(tokens: Tokens) -> AlterTable:
    tokens.expect("CREATE")
    is_unique = tokens.accept("UNIQUE")
    tokens.expect("INDEX")
    if_not_exists = tokens.accept("IF", "NOT", "EXISTS")
    name = None if tokens.at("ON") else tokens.name()
    tokens.expect("ON")
    table_name = tokens.table_name()
    if not is_unique:
        tokens.rest()
        return AlterTable(table_name, (_skip_index,), command="CREATE INDEX")
    key = KeyClause(name, tokens.parenthesized(tokens.name), is_primary=False)

    def change(table: TableDef) -> TableDef:
        exists = any(old.name.lower() == (name or "").lower() for old in table.unique_keys)
        return table if exists and if_not_exists else key.added_to(table)

    return AlterTable(table_name, (_altering(change),), command="CREATE INDEX")


def _skip_index(execution: Execution, table: TableDef) -> TableDef:
    execution.notice("no index was made; CREATE PROJECTION gives a table another sort order")
    return table


@dataclass(frozen=True)
class DropIndex(Statement):
    name: str
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        for table in execution.view.tables():
            if any(key.name.lower() == self.name.lower() for key in table.unique_keys):
                execution.require("OWN", table)
                _altering(lambda old: _without_key(old, self.name, False))(execution, table)
                break
        else:
            execution.notice(f'no unique index is named "{self.name}", and no others are kept')
        return Result("DROP INDEX")


def _parse_drop_index(tokens: Tokens) -> DropIndex:
    tokens.expect("DROP", "INDEX")
    tokens.accept("IF", "EXISTS")
    return DropIndex(tokens.table_name().name)


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("ALTER", "TABLE"): _parse_alter,
    ("CREATE", "INDEX"): _parse_create_index,
    ("CREATE", "UNIQUE", "INDEX"): _parse_create_index,
    ("DROP", "INDEX"): _parse_drop_index,
}
