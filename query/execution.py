"""One run of one statement: all that its code may reach."""

from __future__ import annotations

import copy
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import DEFAULT_SCHEMA, TableDef
from stylobate.errors import DeniedError, InputError, LimitError, UnsupportedError
from stylobate.query.access.rights import SCHEMA, Guarded, Privilege, UserView
from stylobate.query.access.roles import is_superuser_role
from stylobate.query.block import Status
from stylobate.query.history import Usage
from stylobate.query.result import CopyChannel
from stylobate.query.settings import Settings
from stylobate.query.tokens import TableName
from stylobate.runtime.cancel import CancelToken
from stylobate.runtime.lazy import lazy
from stylobate.runtime.turns import Turn
from stylobate.scan.context import ScanContext

if TYPE_CHECKING:
    from stylobate.projections.transaction import Transaction
    from stylobate.projections.view import View
    from stylobate.query.engine import Engine
    from stylobate.query.relations import Relation, ViewText
    from stylobate.query.select.tables import ScanRecord
    from stylobate.query.session import Session

VIEW_KIND = "view"  # The catalog's kind of object under which views are kept.
VIEW_DEPTH_MAX = 32
HEAVY_SCAN_ROWS = 1 << 20  # Left after pruning.


def check_view_depth(depth: int) -> None:
    if depth > VIEW_DEPTH_MAX:
        raise LimitError(f"views nest more than {VIEW_DEPTH_MAX} deep, or in a circle")


class Execution:
    def __init__(
        self,
        session: Session,
        parameters: Sequence[object],
        channel: CopyChannel | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.session = session
        self.engine: Engine = session.engine
        # Whose privileges count: the session's, or inside a view its owner's.
        self.user = session.user
        self.is_superuser: bool = session.is_superuser
        self.view_depth = 0
        self.opened_views: dict[tuple[str, str, int], Relation | ViewText] = {}
        self.settings = settings or session.settings
        self.parameters = parameters
        self.channel = channel
        self.cancel = CancelToken()
        self.turn = Turn(self.user, self.cancel)
        self.cached_from = ""  # The projections behind a result that came from the cache.
        self.scans: list[ScanRecord] = []  # For EXPLAIN and sys.queries.
        self.is_describing = False  # If so, the parameters are stand-ins.
        self._is_writing = False
        self.declines: list[str] = []  # Why scans did not answer a query, for EXPLAIN.
        self.declined_texts: list[str] = []  # So that no query is tried twice.
        self.is_recorded = False  # In the designer's workload.
        self.passed_over: list[tuple[str, str]] = []  # Summaries not used, and why.
        self._view: View | None = None
        self._taken_views: list[weakref.ref[View]] = []
        self._closers: list[Callable[[], object]] = []
        if timeout_ms := self.settings.statement_timeout:
            reason = "canceling statement due to statement timeout"
            timer = threading.Timer(timeout_ms / 1000, self.cancel.cancel, [reason])
            timer.daemon = True
            timer.start()
            self.on_close(timer.cancel)

    @property
    def view(self) -> View:
        """The statement's snapshot, taken on first use and closed when the statement ends."""
        if self._view is None:
            self._view = self._take_view(None)
        return self._view

    @property
    def sees_committed_catalog(self) -> bool:
        """Whether `view` shows all of its catalog, and no writes of the session's own."""
        return self.view.epoch == self.view.catalog.epoch and not self.session.block.is_writing

    def _take_view(self, epoch: int | None) -> View:
        view = self.session.block.view(epoch)
        self._taken_views.append(weakref.ref(view))
        return self._as_seen(view)

    def _as_seen(self, view: View) -> View:
        if self.is_superuser:
            return view
        return UserView(view, self.user, self.engine.extensions.relation_kinds)

    def frozen(self) -> Execution:
        """The same run, whose `view` stays the present one."""
        frozen = copy.copy(self)
        frozen._view = self.view
        return frozen

    def inside_view(self, owner: str | None) -> Execution:
        """The same run and snapshot with a role's privileges; None is the daemon's own user."""
        view, inner = self.view, copy.copy(self)
        inner.user, inner.view_depth = owner or "", self.view_depth + 1
        inner.is_superuser = owner is None or is_superuser_role(self.engine.store, owner)
        inner._view = inner._as_seen(view.unfiltered if isinstance(view, UserView) else view)
        check_view_depth(inner.view_depth)
        return inner

    @lazy
    def scan_context(self) -> ScanContext:
        memory_bytes = self.engine.options.memory.query_bytes
        return ScanContext(self.cancel, self.settings.time_zone, memory_bytes)

    def admit_scan(self, row_count: int) -> int:
        """Wait for a turn if the scan is heavy, and give the bytes that it may hold."""
        turns = self.engine.store.turns
        if row_count >= HEAVY_SCAN_ROWS:
            turns.take(self.turn)
        return self.engine.options.memory.query_bytes // turns.sharers()

    def admit_write(self, size_bytes: int) -> None:
        """Wait for a turn if writing this much is heavy."""
        if size_bytes >= self.engine.options.memory.run_bytes // 4:
            self.engine.store.turns.take(self.turn)

    def stand_aside(self) -> None:
        """Call it before waiting for a lock, whose holder may be waiting for a turn."""
        self.engine.store.turns.leave(self.turn)

    @property
    def transaction(self) -> Transaction:
        """The transaction to write in. The session commits it or rolls it back."""
        transaction = self.session.block.for_writing()
        transaction.cancel = self.cancel
        self._is_writing = True
        return transaction

    def commit_earlier_statements(self) -> None:
        """Let the tuple mover see what this message's statements wrote outside a block."""
        if self.session.status is Status.IDLE and not self._is_writing:
            self.session.block.commit()

    @contextmanager
    def reading_at(self, epoch: int | None) -> Iterator[None]:
        """Within the block, `view` shows this epoch."""
        present, self._view = self._view, self._take_view(epoch)
        try:
            yield
        finally:
            self._view = present

    def in_zone(self, time_zone: str) -> Execution:
        """This statement with its snapshot and records, as if the session had another time zone."""
        other = copy.copy(self)
        other.settings, other._view = replace(self.settings, time_zone=time_zone), self.view
        other.scan_context = replace(self.scan_context, time_zone=time_zone, tables={})
        return other

    def refresh_view(self) -> None:
        """Let `view` show what was written or committed since it was taken."""
        self._view = None
        self.opened_views.clear()

    def find_table(self, name: TableName) -> TableDef | None:
        return self.view.find_table(name.name, name.schema or DEFAULT_SCHEMA)

    def table(self, name: TableName, privilege: Privilege = "OWN") -> TableDef:
        """A stored table on which the user has the privilege, or an error."""
        if found := self.find_table(name):
            self.require(privilege, found)
            return found
        if kind := self.object_kind(name):
            raise InputError(f'"{name}" is no stored table; its kind is {kind}', "42809")
        if f"{name.schema}.{name.name.lower()}" in self.engine.extensions.system_tables:
            raise DeniedError(f'"{name}" is a system table, which cannot be changed')
        return self.view.table(name.name, name.schema or DEFAULT_SCHEMA)

    def locked_table(self, name: TableName, privilege: Privilege = "OWN") -> TableDef:
        """A table from which no one else can delete, with `view` taken after the lock."""
        locked = None
        while (table := self.table(name, privilege)).id != locked:
            self.stand_aside()
            self.transaction.lock(table)
            self.refresh_view()
            locked = table.id
        return table

    def check_new_name(self, name: TableName) -> None:
        """Refuse a name that no new table or view can have, and a user who may create none."""
        self.require("CREATE", SCHEMA)
        if name.schema not in ("", DEFAULT_SCHEMA):
            raise UnsupportedError(f'cannot create "{name}": tables live in the schema public')
        if self.is_name_taken(name):
            raise InputError(f'relation "{name.name}" already exists', "42P07")

    def is_name_taken(self, name: TableName) -> bool:
        return self.find_table(name) is not None or self.object_kind(name) is not None

    def object_kind(self, name: TableName) -> str | None:
        """What kind of relation has this name, if it is one that stores no rows."""
        if name.schema in ("", DEFAULT_SCHEMA):
            for kind in self.engine.extensions.relation_kinds:
                if self.view.get_object(kind, name.name.lower()) is not None:
                    return kind
            if self.view.find_summary(name.name):
                return "materialized view"
        return None

    def relation_names(self) -> Iterator[str]:
        """Names to suggest for a typo."""
        yield from (table.name for table in self.view.tables())
        for kind in self.engine.extensions.relation_kinds:
            yield from self.view.objects(kind)
        yield from (layout.name for _, layout in self.view.summaries())
        yield from self.engine.extensions.system_tables

    def allows(self, privilege: Privilege, target: TableDef | Guarded) -> bool:
        if self.is_superuser:
            return True
        assert isinstance(self.view, UserView)
        return self.view.allows(privilege, Guarded.of(target))

    def require(self, privilege: Privilege, target: TableDef | Guarded) -> None:
        """The one check of a privilege. Make it on every run, and cache nothing of it."""
        if not self.is_superuser and not self.allows(privilege, target):
            lack = {"OWN": "is not its owner", "ANY": "has no privilege on it"}.get(
                privilege, f"lacks {privilege} on it"
            )
            raise DeniedError(f'permission denied for {Guarded.of(target)}: "{self.user}" {lack}')

    def require_superuser(self, action: str) -> None:
        if not self.is_superuser:
            raise DeniedError(f"only the superuser may {action}")

    def notice(self, message: str) -> None:
        """Tell the client now, while the statement runs."""
        self.session.on_notice(message)

    def projections_read(self) -> str:
        return ",".join(dict.fromkeys(scan.projection for scan in self.scans))

    def usage(self) -> Usage:
        if not self.scans:
            return Usage(self.cached_from)
        return Usage(
            self.projections_read(),
            sum(scan.stats.rows_scanned for scan in self.scans),
            sum(scan.stats.bytes_read for scan in self.scans),
        )

    def on_close(self, closer: Callable[[], object]) -> None:
        """Call `closer` when the statement ends, however it ends; the last added runs first."""
        self._closers.append(closer)

    def close(self) -> None:
        if self.turn in self.engine.store.turns.waiting:  # A closer would wait for that scan.
            self.cancel.cancel()
        while self._closers:
            self._closers.pop()()
        self.engine.store.turns.waive(self.turn)
        self.refresh_view()
        for taken in self._taken_views:  # Reference cycles would keep their files on disk.
            if (view := taken()) is not None:
                view.close()
