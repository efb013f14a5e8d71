"""One client's conversation with the engine.

One thread uses a session at a time; `cancel` may come from any. Failures are `StylobateError`s,
and a `SqlError` can tell its place with `position_in(text)`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.query import metrics
from stylobate.query.access.roles import is_superuser_role
from stylobate.query.block import Block, Status
from stylobate.query.execution import Execution
from stylobate.query.history import Usage
from stylobate.query.parsing import Prepared, prepare
from stylobate.query.result import CopyChannel, Description, Result
from stylobate.query.select.parameters import stand_in
from stylobate.query.settings import Settings
from stylobate.query.tokens import split_statements

if TYPE_CHECKING:
    from stylobate.query.engine import Engine

Output = TypeVar("Output")


class Session:
    def __init__(
        self,
        engine: Engine,
        id_: int,
        user: str,
        is_superuser: bool,
        settings: Settings,
        on_notice: Callable[[str], None],
    ) -> None:
        self.engine = engine
        self.id = id_
        self.user = user
        self.is_daemon_user = is_superuser  # Such a session needs no role.
        self.initial_settings = settings  # What RESET goes back to.
        self.on_notice = on_notice  # May be called from another thread while a statement runs.
        self.block = Block(engine.store, user, settings)
        # One namespace for PREPARE and for the protocol's Parse, each with its own kind of value.
        self.named_statements: dict[str, object] = {}
        self._running: dict[Execution, tuple[Prepared, float]] = {}
        self._latest: Execution | None = None

    @property
    def is_superuser(self) -> bool:
        return self.is_daemon_user or is_superuser_role(self.engine.store, self.user)

    @property
    def status(self) -> Status:
        return self.block.status

    @property
    def settings(self) -> Settings:
        return self.block.settings

    def split(self, sql: str) -> list[str]:
        return split_statements(sql)

    def prepare(self, sql: str) -> Prepared:
        """Parse one statement, as `split` gives it. Repeated text costs a look-up."""
        parsers = self.engine.extensions.statements
        try:
            return self.engine.statements.get(sql, lambda: prepare(sql, parsers))
        except Exception as error:
            self.engine.history.add(sql, "other", self.user, 0.0, error, Usage(), 0)
            self.fail()
            raise

    def describe(
        self, prepared: Prepared, parameter_types: Sequence[pa.DataType | None] = ()
    ) -> Description:
        """Types without running anything. Parameter types that are not given are inferred."""
        count = max(prepared.parameter_count, len(parameter_types))
        types = [*parameter_types, *[None] * (count - len(parameter_types))]
        try:
            self._check_usable(prepared)
            with closing(Execution(self, [stand_in(type_) for type_ in types])) as execution:
                execution.is_describing = True
                description = prepared.statement.describe(execution)
        except BaseException:
            self.fail()
            raise
        self.block.statement_succeeded()
        for index, inferred in enumerate(description.parameter_types):
            types[index] = types[index] or inferred
        return Description(tuple(types), description.schema)

    def execute(
        self,
        statement: Prepared | str,
        parameters: Sequence[object] = (),
        channel: CopyChannel | None = None,
    ) -> Result:
        """Run one statement. Outside a block, its writes are durable on return.

        Parameters are Python values; a `str` takes the type that its place implies, as a quoted
        literal does. Several results may be open at once.
        """
        prepared = self.prepare(statement) if isinstance(statement, str) else statement
        execution = self._latest = Execution(self, parameters, channel)
        self._running[execution] = (prepared, time.perf_counter())
        try:
            self._check_usable(prepared)
            if len(parameters) < prepared.parameter_count:
                raise InputError(f"there is no value for parameter ${len(parameters) + 1}", "42P02")
            result = prepared.statement.run(execution)
            self.block.statement_succeeded()
        except BaseException as error:
            self._finish(execution, 0, error)
            raise
        result.close = lambda: self._finish(execution, result.row_count, None)
        if result.copy_out is not None:
            chunks = self._watched(execution, result, result.copy_out.chunks)
            result.copy_out = replace(result.copy_out, chunks=chunks)
        elif result.schema is not None:
            result.batches = self._watched(execution, result, result.batches)
        else:
            result.close()
        return result

    def run(self, sql: str, parameters: Sequence[object] = ()) -> pa.Table:
        """Run each statement of a text in turn, and give the last one's rows."""
        rows = pa.table({})
        for statement in self.split(sql):
            with closing(self.execute(statement, parameters)) as result:
                rows = result.read_all()
        return rows

    def begin_implicit(self) -> None:
        """Keep statements from committing until `end_implicit`. It is free to call again."""
        self.block.is_implicit = True

    def end_implicit(self) -> None:
        """Commit, unless BEGIN has opened a block. A failure has already rolled back."""
        self.block.is_implicit = False
        self.block.statement_succeeded()

    def fail(self) -> None:
        """Treat an error from outside, such as a bad parameter, as a statement's failure."""
        self.block.statement_failed()

    def running(self) -> list[tuple[float, Execution]]:
        """Each open statement and when it began. Any thread may ask."""
        return [(started, execution) for execution, (_, started) in self._running.copy().items()]

    def cancel(self, reason: str = "canceling statement due to user request") -> None:
        if (execution := self._latest) is not None:
            execution.cancel.cancel(reason)

    def close(self) -> None:
        """Stop open results and roll back."""
        for execution in list(self._running):
            self._finish(execution, 0, None)
        self.block.close_cursors(lambda cursor: True)
        self.block.rollback()
        self.engine.forget(self)

    def _check_usable(self, prepared: Prepared) -> None:
        if self.status is Status.FAILED and not prepared.statement.ends_failure:
            raise InputError(
                "current transaction is aborted, commands ignored until end of transaction block",
                "25P02",
            )

    def _watched(
        self, execution: Execution, result: Result, output: Iterator[Output]
    ) -> Iterator[Output]:
        try:
            for part in output:
                execution.cancel.check()
                if isinstance(part, pa.RecordBatch):
                    result.row_count += part.num_rows
                self.engine.store.turns.waive(execution.turn)
                yield part
                self._latest = execution
        except Exception as error:
            self._finish(execution, result.row_count, error)
            raise
        self._finish(execution, result.row_count, None)

    def _finish(self, execution: Execution, row_count: int, error: BaseException | None) -> None:
        if (running := self._running.pop(execution, None)) is None:
            return
        prepared, started = running
        execution.close()
        if self._latest is execution:
            self._latest = None
        if error is not None:
            self.fail()
        seconds = time.perf_counter() - started
        kind = prepared.statement.kind
        for scan in execution.scans:
            metrics.BLOCKS.inc(scan.stats.blocks_total)
            metrics.BLOCKS_PRUNED.inc(scan.stats.blocks_pruned)
        usage = execution.usage()
        execution.scans.clear()  # Their lookups are large, and a cycle may keep the execution.
        self.engine.history.add(prepared.sql, kind, self.user, seconds, error, usage, row_count)
