"""SET, RESET and SHOW."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.format.types import VARCHAR
from stylobate.query.result import Description, Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.queries import Select
from stylobate.query.statements.transactions import Modes, parse_modes
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(frozen=True)
class Set(Statement):
    """A value of None is the one that the session began with."""

    values: tuple[tuple[str, str | None], ...]
    is_local: bool = False
    command: str = "SET"

    def run(self, execution: Execution) -> Result:
        session = execution.session
        for name, text in self.values:
            text = session.initial_settings.show(name) if text is None else text
            session.block.change_setting(name, text, self.is_local)
        return Result(self.command)


@dataclass(frozen=True)
class SetTransaction(Statement):
    modes: Modes

    def run(self, execution: Execution) -> Result:
        execution.session.block.set_modes(self.modes.isolation, self.modes.is_read_only)
        return Result("SET")


class ResetAll(Statement):
    def run(self, execution: Execution) -> Result:
        execution.session.block.reset_settings(execution.session.initial_settings)
        return Result("RESET")


@dataclass(frozen=True)
class Show(Statement):
    name: str

    def run(self, execution: Execution) -> Result:
        value = execution.session.block.show_setting(self.name)
        return Result.of_table("SHOW", pa.table([[value]], schema=self.describe(execution).schema))

    def describe(self, execution: Execution) -> Description:
        return Description(schema=pa.schema([(self.name, VARCHAR)]))


def _parse_name(tokens: Tokens) -> str:
    if tokens.accept("TIME", "ZONE") or tokens.accept("TIMEZONE"):
        return "TimeZone"
    if tokens.accept("TRANSACTION", "ISOLATION", "LEVEL"):
        return "transaction_isolation"
    return str(tokens.table_name()).lower()


def _parse_set(tokens: Tokens) -> Statement:
    def value() -> str:
        sign = "-" if tokens.accept("-") else ""
        if tokens.next.kind not in ("word", "quoted", "string", "number"):
            raise tokens.unexpected("a value")
        return sign + tokens.take().value

    tokens.expect("SET")
    if tokens.accept("SESSION", "CHARACTERISTICS", "AS", "TRANSACTION"):
        modes = parse_modes(tokens)
        defaults = {"isolation": modes.isolation, "read_only": modes.is_read_only}
        chosen = {name: mode for name, mode in defaults.items() if mode is not None}
        return Set(tuple((f"default_transaction_{n}", str(mode)) for n, mode in chosen.items()))
    is_local = not tokens.accept("SESSION") and tokens.accept("LOCAL")
    if tokens.accept("TRANSACTION"):
        return SetTransaction(parse_modes(tokens))
    needs_sign = not tokens.at("TIME", "ZONE")
    name = _parse_name(tokens)
    if needs_sign:
        tokens.choose("=", "TO")
    is_default = tokens.accept("DEFAULT") or (not needs_sign and tokens.accept("LOCAL"))
    return Set(((name, None if is_default else ", ".join(tokens.separated(value))),), is_local)


def _parse_reset(tokens: Tokens) -> Statement:
    tokens.expect("RESET")
    return (
        ResetAll() if tokens.accept("ALL") else Set(((_parse_name(tokens), None),), False, "RESET")
    )


def _parse_show(tokens: Tokens) -> Statement:
    tokens.expect("SHOW")
    if tokens.accept("TABLES") or tokens.accept("ALL", "TABLES"):
        return Select("SELECT name FROM sys.tables UNION ALL SELECT name FROM sys.views ORDER BY 1")
    if tokens.accept("ALL"):
        return Select("SELECT * FROM sys.settings")
    return Show(_parse_name(tokens))


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("SET",): _parse_set,
    ("RESET",): _parse_reset,
    ("SHOW",): _parse_show,
}
