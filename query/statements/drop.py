"""DROP and TRUNCATE, and RESTORE TABLE, which undoes them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import DEFAULT_SCHEMA
from stylobate.errors import InputError, suggest_nearest
from stylobate.query.access.rights import ACCESS_KIND, Guarded
from stylobate.query.execution import VIEW_KIND
from stylobate.query.result import Result
from stylobate.query.select.epochs import Moment, parse_moment
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import TableName, Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


def skip_missing(execution: Execution, kind: str, name: object) -> None:
    execution.notice(f'{kind} "{name}" does not exist, skipping')


@dataclass(frozen=True)
class Drop(Statement):
    is_view: bool
    names: tuple[TableName, ...]
    if_exists: bool
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        noun = "view" if self.is_view else "table"
        for name in self.names:
            object_kind = execution.object_kind(name)
            if self.if_exists and not execution.is_name_taken(name):
                skip_missing(execution, noun, name)
            elif object_kind == "materialized view":
                raise InputError(f'"{name}" is a summary; use DROP MATERIALIZED VIEW', "42809")
            elif object_kind is not None and self.is_view == (object_kind == VIEW_KIND):
                dropped = Guarded(object_kind, name.name)
                execution.require("OWN", dropped)
                execution.transaction.remove_object(object_kind, name.name.lower())
                execution.transaction.remove_object(ACCESS_KIND, dropped.key)
            elif not self.is_view:
                execution.transaction.drop_table(execution.table(name))
            elif execution.is_name_taken(name):
                raise InputError(f'"{name}" is not a view; use DROP TABLE', "42809")
            else:
                hint = suggest_nearest(name.name, execution.view.objects(VIEW_KIND))
                raise InputError(f'view "{name}" does not exist{hint}', "42P01")
            execution.refresh_view()
        return Result(f"DROP {noun.upper()}")


def _parse_names(tokens: Tokens) -> tuple[TableName, ...]:
    """Nothing depends on a table in a way that CASCADE would have to follow."""
    names = tokens.separated(tokens.table_name)
    if tokens.next.key in ("CASCADE", "RESTRICT"):
        tokens.take()
    return names


def _parse_drop(tokens: Tokens) -> Drop:
    tokens.expect("DROP")
    tokens.accept("EXTERNAL")
    is_view = tokens.choose("TABLE", "VIEW") == "VIEW"
    if_exists = tokens.accept("IF", "EXISTS")
    return Drop(is_view, _parse_names(tokens), if_exists)


@dataclass(frozen=True)
class Truncate(Statement):
    names: tuple[TableName, ...]
    kind = "delete"

    def run(self, execution: Execution) -> Result:
        for name in self.names:
            execution.transaction.truncate(execution.locked_table(name, "TRUNCATE"))
        return Result("TRUNCATE TABLE")


def _parse_truncate(tokens: Tokens) -> Truncate:
    tokens.expect("TRUNCATE")
    tokens.accept("TABLE")
    return Truncate(_parse_names(tokens))


@dataclass(frozen=True)
class Restore(Statement):
    name: TableName
    moment: Moment
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        if (holder := execution.find_table(self.name)) is None:
            execution.check_new_name(self.name)
        epoch = self.moment.epoch(execution)
        epoch = execution.view.epoch if epoch is None else epoch
        with execution.reading_at(epoch):
            if holder is None or execution.view.find_by_id(holder.id) is None:
                execution.table(self.name)  # Its error suggests only tables that the user may see.
        execution.transaction.restore_table(
            self.name.name,
            epoch,
            self.name.schema or DEFAULT_SCHEMA,
            partial(execution.require, "OWN"),
        )
        return Result("RESTORE TABLE")


def _parse_restore(tokens: Tokens) -> Restore:
    tokens.expect("RESTORE", "TABLE")
    name = tokens.table_name()
    tokens.expect("TO")
    return Restore(name, parse_moment(tokens))


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("DROP", "TABLE"): _parse_drop,
    ("DROP", "EXTERNAL", "TABLE"): _parse_drop,
    ("DROP", "VIEW"): _parse_drop,
    ("TRUNCATE",): _parse_truncate,
    ("RESTORE", "TABLE"): _parse_restore,
}
