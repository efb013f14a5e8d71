"""BEGIN, COMMIT, ROLLBACK and savepoints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stylobate.projections.transaction import Isolation
from stylobate.query.block import Status
from stylobate.query.result import Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(frozen=True, slots=True)
class Modes:
    isolation: Isolation | None = None
    is_read_only: bool | None = None


def parse_modes(tokens: Tokens) -> Modes:
    isolation = is_read_only = None
    while not tokens.at_end:
        if tokens.accept("ISOLATION", "LEVEL"):
            isolation = _parse_isolation(tokens)
        elif tokens.accept("READ"):
            is_read_only = tokens.choose("ONLY", "WRITE") == "ONLY"
        elif not (tokens.accept("DEFERRABLE") or tokens.accept("NOT", "DEFERRABLE")):
            raise tokens.unexpected("ISOLATION LEVEL, READ ONLY or READ WRITE")
        tokens.accept(",")
    return Modes(isolation, is_read_only)


def _parse_isolation(tokens: Tokens) -> Isolation:
    if tokens.at("SERIALIZABLE"):
        raise tokens.error("SERIALIZABLE is not supported; use REPEATABLE READ", "0A000")
    if tokens.accept("REPEATABLE", "READ"):
        return "repeatable read"
    tokens.expect("READ")
    tokens.choose("COMMITTED", "UNCOMMITTED")
    return "read committed"


@dataclass(frozen=True)
class Begin(Statement):
    modes: Modes
    kind = "transaction"

    def run(self, execution: Execution) -> Result:
        block = execution.session.block
        if block.status is not Status.IDLE:
            execution.notice("there is already a transaction in progress")
        block.set_modes(self.modes.isolation, self.modes.is_read_only)
        block.status = Status.IN_BLOCK
        return Result("BEGIN")


@dataclass(frozen=True)
class End(Statement):
    commits: bool
    kind = "transaction"
    ends_failure = True

    def run(self, execution: Execution) -> Result:
        block = execution.session.block
        if block.status is Status.IDLE:
            execution.notice("there is no transaction in progress")
        if self.commits and block.status is not Status.FAILED:
            block.commit()
            return Result("COMMIT")
        block.rollback()
        return Result("ROLLBACK")


@dataclass(frozen=True)
class Savepoint(Statement):
    name: str
    kind = "transaction"

    def run(self, execution: Execution) -> Result:
        execution.session.block.savepoint(self.name)
        return Result("SAVEPOINT")


class Release(Savepoint):
    def run(self, execution: Execution) -> Result:
        execution.session.block.release(self.name)
        return Result("RELEASE")


class RollbackTo(Savepoint):
    ends_failure = True

    def run(self, execution: Execution) -> Result:
        execution.session.block.rollback_to(self.name)
        return Result("ROLLBACK")


def _take_verb(tokens: Tokens) -> str:
    verb = tokens.take().key
    if tokens.next.key in ("WORK", "TRANSACTION"):
        tokens.take()
    return verb


def _parse_begin(tokens: Tokens) -> Begin:
    _take_verb(tokens)
    return Begin(parse_modes(tokens))


def _parse_end(tokens: Tokens) -> Statement:
    verb = _take_verb(tokens)
    if verb == "ROLLBACK" and tokens.accept("TO"):
        tokens.accept("SAVEPOINT")
        return RollbackTo(tokens.name())
    return End(commits=verb in ("COMMIT", "END"))


def _parse_savepoint(tokens: Tokens) -> Savepoint:
    make = Release if tokens.accept("RELEASE") else Savepoint
    tokens.accept("SAVEPOINT")
    return make(tokens.name())


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("BEGIN",): _parse_begin,
    ("START", "TRANSACTION"): _parse_begin,
    **{(verb,): _parse_end for verb in ("COMMIT", "END", "ROLLBACK", "ABORT")},
    ("SAVEPOINT",): _parse_savepoint,
    ("RELEASE",): _parse_savepoint,
}
