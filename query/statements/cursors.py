"""DECLARE, FETCH, MOVE and CLOSE. A cursor is a query left running, which only goes forward."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.query.block import Status
from stylobate.query.execution import Execution
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import select
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import Tokens

_CURSORS_MAX = 64


class Cursor:
    def __init__(self, declaring: Execution, sql: str, is_held: bool) -> None:
        self.is_held = is_held  # Whether it outlives the commit of its transaction.
        self.is_committed = False
        # It has no time limit of its own: each statement that drives it passes on its cancel.
        untimed = replace(declaring.settings, statement_timeout=0)
        self._execution = Execution(declaring.session, declaring.parameters, settings=untimed)
        try:
            with declaring.cancel.interrupting(self._execution.cancel.cancel):
                rows = select(self._execution, sql)
        except BaseException:
            self.close()
            raise
        self._execution.engine.store.turns.waive(self._execution.turn)
        self.schema = rows.schema
        self._batches = rows.batches
        self._left_over: pa.RecordBatch | None = None

    def fetch(self, fetching: Execution, row_count: int) -> Iterator[pa.RecordBatch]:
        while row_count:
            with fetching.cancel.interrupting(self._execution.cancel.cancel):
                batch = self._left_over or self._next_batch()
            if batch is None:
                return
            taken = min(row_count, batch.num_rows)
            self._left_over = batch.slice(taken)
            row_count -= taken
            yield batch.slice(0, taken)

    def _next_batch(self) -> pa.RecordBatch | None:
        self._execution.cancel.check()
        try:
            return next(self._batches, None)
        except Exception as error:
            # Or the next FETCH would take the broken stream for a finished one.
            self._execution.cancel.cancel(f"the cursor's query has failed: {error}")
            raise

    def close(self) -> None:
        self._execution.close()


def _cursor(execution: Execution, name: str) -> Cursor:
    if (cursor := execution.session.block.cursors.get(name)) is None:
        raise InputError(f'cursor "{name}" does not exist', "34000")
    return cursor


@dataclass(frozen=True)
class Declare(Statement):
    name: str
    is_held: bool
    sql: str
    kind = "select"

    def run(self, execution: Execution) -> Result:
        block = execution.session.block
        if block.status is Status.IDLE and not (self.is_held or block.is_implicit):
            raise InputError("DECLARE CURSOR needs a transaction block, or WITH HOLD", "25P01")
        if self.name in block.cursors:
            raise InputError(f'cursor "{self.name}" already exists', "42P03")
        if len(block.cursors) >= _CURSORS_MAX:
            raise InputError(f"a session may have at most {_CURSORS_MAX} open cursors", "54000")
        block.cursors[self.name] = Cursor(execution, self.sql, self.is_held)
        return Result("DECLARE CURSOR")

    def describe(self, execution: Execution) -> Description:
        return Description(describe_query(execution, bind(execution, self.sql)).parameter_types)


@dataclass(frozen=True)
class Fetch(Statement):
    name: str
    row_count: int

    def run(self, execution: Execution) -> Result:
        cursor = _cursor(execution, self.name)
        return Result("FETCH", 0, cursor.schema, cursor.fetch(execution, self.row_count))

    def describe(self, execution: Execution) -> Description:
        return Description(schema=_cursor(execution, self.name).schema)


@dataclass(frozen=True)
class Move(Statement):
    name: str
    row_count: int

    def run(self, execution: Execution) -> Result:
        batches = _cursor(execution, self.name).fetch(execution, self.row_count)
        return Result("MOVE", sum(batch.num_rows for batch in batches))


@dataclass(frozen=True)
class Close(Statement):
    name: str | None

    def run(self, execution: Execution) -> Result:
        block = execution.session.block
        closing = None if self.name is None else _cursor(execution, self.name)
        block.close_cursors(lambda cursor: closing in (None, cursor))
        return Result("CLOSE CURSOR" if self.name else "CLOSE CURSOR ALL")


def _parse_declare(tokens: Tokens) -> Declare:
    tokens.expect("DECLARE")
    name = tokens.folded_name()
    tokens.accept("INSENSITIVE")
    tokens.accept("NO", "SCROLL")
    if tokens.next.key in ("SCROLL", "BINARY"):
        raise tokens.error(f"{tokens.next.key} cursors are not supported", "0A000")
    tokens.expect("CURSOR")
    is_held = not tokens.accept("WITHOUT", "HOLD") and tokens.accept("WITH", "HOLD")
    tokens.expect("FOR")
    return Declare(name, is_held, tokens.rest())


def _parse_fetch(tokens: Tokens) -> Statement:
    make = Fetch if tokens.take().key == "FETCH" else Move
    if tokens.next.key in ("BACKWARD", "PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "-"):
        raise tokens.error("a cursor only goes forward", "0A000")
    row_count = 1
    if not tokens.accept("NEXT"):
        tokens.accept("FORWARD")
        if tokens.accept("ALL"):
            row_count = sys.maxsize
        elif tokens.next.kind == "number":
            row_count = tokens.integer()
    if not tokens.accept("FROM"):
        tokens.accept("IN")
    return make(tokens.folded_name(), row_count)


def _parse_close(tokens: Tokens) -> Close:
    tokens.expect("CLOSE")
    return Close(None if tokens.accept("ALL") else tokens.folded_name())


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("DECLARE",): _parse_declare,
    ("FETCH",): _parse_fetch,
    ("MOVE",): _parse_fetch,
    ("CLOSE",): _parse_close,
}
