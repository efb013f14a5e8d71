"""PREPARE, EXECUTE and DEALLOCATE; and DISCARD, with which pools clean a session."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.ordinals import contiguous
from stylobate.query.parsing import Prepared, prepare
from stylobate.query.postgres.binary_values import to_binary
from stylobate.query.postgres.parse_values import parse_binary
from stylobate.query.postgres.types import pg_type_of
from stylobate.query.result import Description, Result
from stylobate.query.select.run import select
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(frozen=True, slots=True)
class _Named:
    prepared: Prepared
    type_names: tuple[str, ...]


@dataclass(frozen=True)
class Prepare(Statement):
    name: str
    type_names: tuple[str, ...]
    sql: str

    def run(self, execution: Execution) -> Result:
        named = execution.session.named_statements
        if self.name in named:
            raise InputError(f'prepared statement "{self.name}" already exists', "42P05")
        prepared = prepare(self.sql, execution.engine.extensions.statements)
        if isinstance(prepared.statement, Execute):
            raise InputError("EXECUTE cannot be prepared", "42601")
        named[self.name] = _Named(prepared, self.type_names)
        return Result("PREPARE")


@dataclass(frozen=True)
class Execute(Statement):
    name: str
    arguments: tuple[str, ...]

    def run(self, execution: Execution) -> Result:
        return self._bind(execution).run(execution)

    def describe(self, execution: Execution) -> Description:
        return Description(schema=self._bind(execution).describe(execution).schema)

    def _bind(self, execution: Execution) -> Statement:
        """The statement, with the arguments in place as the execution's parameters."""
        named = execution.session.named_statements.get(self.name)
        if not isinstance(named, _Named):
            raise _missing(self.name)
        if len(self.arguments) != (wanted := named.prepared.parameter_count):
            raise InputError(f'"{self.name}" takes {wanted} arguments', "42601")
        values = list(self.arguments)
        for index, type_name in enumerate(named.type_names[: len(values)]):
            values[index] = f"CAST(({values[index]}) AS {type_name})"
        if values:
            row = select(execution, f"SELECT {', '.join(values)}").read_all()
            execution.parameters = [_parameter(contiguous(column)) for column in row.columns]
        return named.prepared.statement


def _parameter(array: pa.Array) -> object:
    """As if a driver had sent it. Arrow's own Python value for a HUGEINT is its bytes."""
    if not array[0].is_valid:
        return None
    if pa.types.is_struct(array.type):
        return dict(zip(array.type.names, map(_parameter, array.flatten()), strict=True))
    if pa.types.is_list(array.type) and pa.types.is_nested(array.type.value_type):
        items = array.flatten()  # A driver would send these as JSON.
        return [_parameter(items[at : at + 1]) for at in range(len(items))]
    if array.type == pa.timestamp("ns") and array[0].value % 1000:
        return array.cast(pa.string())[0].as_py()  # Python's datetime ends at microseconds.
    return parse_binary(to_binary(array, "UTC")[0].as_py(), pg_type_of(array.type))


def _missing(name: str) -> InputError:
    return InputError(f'prepared statement "{name}" does not exist', "26000")


@dataclass(frozen=True)
class Deallocate(Statement):
    name: str | None

    def run(self, execution: Execution) -> Result:
        named = execution.session.named_statements
        if self.name is None:
            named.clear()
        elif named.pop(self.name, None) is None:
            raise _missing(self.name)
        return Result("DEALLOCATE" if self.name else "DEALLOCATE ALL")


@dataclass(frozen=True)
class Discard(Statement):
    """A session has no plans, sequences, temporary tables or channels: only ALL has work."""

    command: str

    def run(self, execution: Execution) -> Result:
        session = execution.session
        if self.command == "DISCARD ALL":
            session.named_statements.clear()
            session.block.close_cursors(lambda cursor: True)
            session.block.reset_settings(session.initial_settings)
        return Result(self.command)


def _parse_list(tokens: Tokens) -> tuple[str, ...]:
    return tokens.parenthesized(lambda: tokens.text_until({","})) if tokens.at("(") else ()


def _parse_prepare(tokens: Tokens) -> Prepare:
    tokens.expect("PREPARE")
    name, type_names = tokens.folded_name(), _parse_list(tokens)
    tokens.expect("AS")
    return Prepare(name, type_names, tokens.rest())


def _parse_execute(tokens: Tokens) -> Execute:
    tokens.expect("EXECUTE")
    return Execute(tokens.folded_name(), _parse_list(tokens))


def _parse_deallocate(tokens: Tokens) -> Deallocate:
    tokens.expect("DEALLOCATE")
    tokens.accept("PREPARE")
    return Deallocate(None if tokens.accept("ALL") else tokens.folded_name())


def _parse_unlisten(tokens: Tokens) -> Discard:
    tokens.expect("UNLISTEN", "*")
    return Discard("UNLISTEN")


def _parse_discard(tokens: Tokens) -> Discard:
    tokens.expect("DISCARD")
    return Discard("DISCARD " + tokens.choose("ALL", "PLANS", "SEQUENCES", "TEMP"))


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("PREPARE",): _parse_prepare,
    ("EXECUTE",): _parse_execute,
    ("DEALLOCATE",): _parse_deallocate,
    ("DISCARD",): _parse_discard,
    ("UNLISTEN",): _parse_unlisten,
}
