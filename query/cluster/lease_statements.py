"""CREATE LEASE, RENEW LEASE, READ LEASE, DROP LEASE and sys.leases."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from stylobate.catalog.definitions import TableDef
from stylobate.catalog.excerpt import excerpt, readable_refs
from stylobate.catalog.state import files_of
from stylobate.errors import DeniedError, InputError, UnsupportedError
from stylobate.format.types import BLOB, TIMESTAMPTZ, VARCHAR
from stylobate.query.access.views import SealedView
from stylobate.query.cluster.leases import Lease, Leases
from stylobate.query.execution import VIEW_KIND
from stylobate.query.relations import SystemTable
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import bind
from stylobate.query.select.tables import TableRelation
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

SECONDS_DEFAULT = 3600
_SECONDS_MAX = 24 * 3600
_GRANTED = pa.schema(
    {"lease_id": VARCHAR, "epoch": pa.int64(), "directory": VARCHAR, "catalog": BLOB}
)
_BYTES = pa.schema({"data": BLOB})


def _leases(execution: Execution) -> Leases:
    return cast(Leases, execution.engine.services["leases"])


def _holder(execution: Execution) -> str | None:
    return None if execution.session.is_superuser else execution.session.user


def _own_lease(execution: Execution, lease_id: str) -> Lease:
    return _leases(execution).find(lease_id, _holder(execution))


def _usable_lease(execution: Execution, lease_id: str) -> Lease:
    lease = _own_lease(execution, lease_id)
    for table in lease.tables:
        execution.require("SELECT", table)
    return lease


@dataclass(frozen=True)
class CreateLease(Statement):
    """On the tables that a query reads, or on all that the user may read."""

    seconds: int
    query: str | None

    def run(self, execution: Execution) -> Result:
        store, covered = execution.engine.store, self._tables(execution)
        table_ids = {table.id for table in covered}
        views = {(VIEW_KIND, name) for name in execution.view.objects(VIEW_KIND)}
        with store.log.reading() as (reader, pin):
            tables = [table for id_, table in pin.catalog.tables.items() if id_ in table_ids]
            catalog = excerpt(reader, store.disk.cipher, tables, views)
            files = files_of(ref for table in tables for ref in readable_refs(table))
            lease = _leases(execution).grant(
                execution.session.user, pin, covered, files, self.seconds
            )
        # Only the daemon has the key to encrypted files.
        directory = None if store.disk.cipher.is_on else str(store.directory)
        row = [[lease.id], [pin.catalog.epoch], [directory], [catalog]]
        return Result.of_table("SELECT", pa.table(row, schema=_GRANTED))

    def describe(self, execution: Execution) -> Description:
        return Description(schema=_GRANTED)

    def _tables(self, execution: Execution) -> list[TableDef]:
        if self.query is None:
            tables = execution.view.tables()
            return [table for table in tables if execution.allows("SELECT", table)]
        tables = []
        for name, relation in bind(execution, self.query).relations.items():
            if isinstance(relation, SealedView):
                raise DeniedError(f'a lease on view "{name}" needs SELECT on its tables')
            if not isinstance(relation, TableRelation):
                raise UnsupportedError(f'"{name}" is not a stored table, so no snapshot holds it')
            execution.require("SELECT", relation.table)
            tables.append(relation.table)
        return tables


@dataclass(frozen=True)
class RenewLease(Statement):
    lease_id: str
    seconds: int

    def run(self, execution: Execution) -> Result:
        _leases(execution).renew(_usable_lease(execution, self.lease_id), self.seconds)
        return Result("RENEW LEASE")


@dataclass(frozen=True)
class DropLease(Statement):
    lease_id: str

    def run(self, execution: Execution) -> Result:
        _leases(execution).end(_own_lease(execution, self.lease_id))
        return Result("DROP LEASE")


@dataclass(frozen=True)
class ReadLease(Statement):
    """Part of a leased container, for a holder who cannot open the daemon's files."""

    lease_id: str
    file_name: str
    offset: int
    size_bytes: int

    def run(self, execution: Execution) -> Result:
        file = _usable_lease(execution, self.lease_id).files.get(self.file_name)
        if file is None or self.offset + self.size_bytes > file.size_bytes:
            raise InputError(f"the lease covers no such part of {self.file_name}", "22023")
        data = file.source.read(self.offset, self.size_bytes)
        return Result.of_table("SELECT", pa.table([[data]], schema=_BYTES))

    def describe(self, execution: Execution) -> Description:
        return Description(schema=_BYTES)


def _parse_seconds(tokens: Tokens) -> int:
    if not tokens.accept("FOR"):
        return SECONDS_DEFAULT
    seconds = tokens.integer()
    if not 0 < seconds <= _SECONDS_MAX:
        raise tokens.error(f"a lease lasts from 1 to {_SECONDS_MAX} seconds", "22023")
    tokens.choose("SECONDS", "SECOND")
    return seconds


def _parse_create(tokens: Tokens) -> Statement:
    tokens.expect("CREATE", "LEASE")
    return CreateLease(_parse_seconds(tokens), tokens.rest() if tokens.accept("AS") else None)


def _parse_renew(tokens: Tokens) -> Statement:
    tokens.expect("RENEW", "LEASE")
    return RenewLease(tokens.string(), _parse_seconds(tokens))


def _parse_drop(tokens: Tokens) -> Statement:
    tokens.expect("DROP", "LEASE")
    return DropLease(tokens.string())


def _parse_read(tokens: Tokens) -> Statement:
    tokens.expect("READ", "LEASE")
    lease_id = tokens.string()
    tokens.expect("FILE")
    file_name = tokens.string()
    tokens.expect("OFFSET")
    offset = tokens.integer()
    tokens.expect("LIMIT")
    return ReadLease(lease_id, file_name, offset, tokens.integer())


def _lease_rows(execution: Execution) -> Iterator[tuple[object, ...]]:
    for lease in _leases(execution).held_by(_holder(execution)):
        expires_at = int(lease.expires_at * 1e6)
        yield lease.id, lease.user, lease.pin.catalog.epoch, len(lease.files), expires_at


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("CREATE", "LEASE"): _parse_create,
    ("RENEW", "LEASE"): _parse_renew,
    ("DROP", "LEASE"): _parse_drop,
    ("READ", "LEASE"): _parse_read,
}
SYS_LEASES = SystemTable(
    {
        "lease_id": VARCHAR,
        "user_name": VARCHAR,
        "epoch": pa.int64(),
        "container_count": pa.int64(),
        "expires_at": TIMESTAMPTZ,
    },
    _lease_rows,
)
