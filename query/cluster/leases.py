"""Leases: each keeps one snapshot's files on disk until it is ended or expires."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import TableDef
from stylobate.catalog.files import ContainerFile
from stylobate.catalog.log import Pin
from stylobate.errors import InputError, LimitError
from stylobate.query import metrics

if TYPE_CHECKING:
    from stylobate.query.engine import Engine

LEASES_PER_USER_MAX = 10_000


@dataclass(slots=True)
class Lease:
    id: str
    user: str
    pin: Pin
    tables: Sequence[TableDef]
    files: Mapping[str, ContainerFile]
    expires_at: float  # Unix time.


class Leases:
    """The engine's service. Leases live in memory, so a restart ends them."""

    def __init__(self, engine: Engine) -> None:
        self._store = engine.store
        self._leases: dict[str, Lease] = {}
        self._changed = threading.Condition()
        self._is_closed = False
        self._expiry = threading.Thread(target=self._expire, name="stylobate-leases", daemon=True)

    def grant(
        self,
        user: str,
        held: Pin,
        tables: Sequence[TableDef],
        files: Mapping[str, ContainerFile],
        seconds: int,
    ) -> Lease:
        """`held` is the caller's pin, which must last until this returns."""
        with self._changed:
            if sum(lease.user == user for lease in self._leases.values()) >= LEASES_PER_USER_MAX:
                raise LimitError(f'user "{user}" holds {LEASES_PER_USER_MAX} leases; end some')
            pin = self._store.log.pin()
            # Only the epoch keeps files; the tables would keep their WOS in memory too.
            pin.catalog = replace(held.catalog, tables={}, objects={})
            lease = Lease(secrets.token_hex(16), user, pin, tables, files, time.time() + seconds)
            self._leases[lease.id] = lease
            metrics.LEASES.inc()
            if self._expiry.ident is None:
                self._expiry.start()
            self._changed.notify()
        return lease

    def held_by(self, user: str | None) -> list[Lease]:
        """None stands for every user, here and in `find`."""
        with self._changed:
            return [lease for lease in self._leases.values() if user in (None, lease.user)]

    def find(self, lease_id: str, user: str | None) -> Lease:
        lease = self._leases.get(lease_id)
        if lease is None or user not in (None, lease.user):
            raise InputError(f"lease {lease_id} has ended or expired; take a new snapshot", "42704")
        return lease

    def renew(self, lease: Lease, seconds: int) -> None:
        with self._changed:
            self.find(lease.id, None).expires_at = time.time() + seconds
            self._changed.notify()

    def end(self, lease: Lease) -> None:
        with self._changed:
            if self._leases.pop(lease.id, None) is not None:
                self._store.log.unpin(lease.pin)
                metrics.LEASES.dec()
        self._store.mover_wanted.set()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        if self._expiry.ident is not None:
            self._expiry.join()
        for lease in self.held_by(None):
            self.end(lease)

    def _expire(self) -> None:
        with self._changed:
            while not self._is_closed:
                now = time.time()
                for lease in self.held_by(None):
                    if lease.expires_at <= now:
                        self.end(lease)
                waits = (lease.expires_at - now for lease in self._leases.values())
                self._changed.wait(min(waits, default=None))
