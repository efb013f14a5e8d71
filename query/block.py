"""A session's transaction state, by PostgreSQL's rules.

Outside a block each statement commits itself. An implicit block groups the statements of one
message, and BEGIN makes it explicit. After an error in an explicit block, only ROLLBACK works.
Settings roll back with the data.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

from stylobate.errors import InputError
from stylobate.query.settings import Settings

if TYPE_CHECKING:
    from stylobate.projections.store import Store
    from stylobate.projections.transaction import Isolation, Transaction
    from stylobate.projections.view import View
    from stylobate.query.statements.cursors import Cursor


class Status(Enum):
    """The values are the wire protocol's."""

    IDLE = "I"
    IN_BLOCK = "T"
    FAILED = "E"


class _Savepoint(NamedTuple):
    name: str
    mark: Any
    settings: Settings
    settings_after_commit: Settings


class Block:
    def __init__(self, store: Store, user: str, settings: Settings) -> None:
        self.status = Status.IDLE
        self.is_implicit = False
        self.settings = settings
        self.cursors: dict[str, Cursor] = {}
        self._store = store
        self._user = user
        self._transaction: Transaction | None = None
        self._savepoints: list[_Savepoint] = []
        self._settings_after_commit = self._settings_after_rollback = settings
        self._isolation: Isolation | None = None
        self._is_read_only: bool | None = None
        self._has_read = False

    @property
    def isolation(self) -> Isolation:
        return self._isolation or self.settings.default_transaction_isolation

    @property
    def is_read_only(self) -> bool:
        chosen = self._is_read_only
        return self.settings.default_transaction_read_only if chosen is None else chosen

    @property
    def is_writing(self) -> bool:
        """Whether it may hold locks."""
        return self._transaction is not None

    def set_modes(self, isolation: Isolation | None, is_read_only: bool | None) -> None:
        if isolation is not None and isolation != self.isolation:
            if self._has_read:
                raise InputError("the isolation level must be set before any query", "25001")
            self._isolation = isolation
            if self._transaction is not None:
                self._transaction.isolation = isolation
        if is_read_only is not None:
            self._is_read_only = is_read_only

    def change_setting(self, name: str, text: str, is_local: bool = False) -> None:
        self.settings = self.settings.changed(name, text)
        if not is_local:
            self._settings_after_commit = self._settings_after_commit.changed(name, text)

    def show_setting(self, name: str) -> str:
        if name.lower() == "transaction_isolation":
            return self.isolation
        if name.lower() == "transaction_read_only":
            return "on" if self.is_read_only else "off"
        return self.settings.show(name)

    def reset_settings(self, settings: Settings) -> None:
        self.settings = self._settings_after_commit = settings

    def view(self, epoch: int | None) -> View:
        self._has_read = True
        if self._transaction is None and self.isolation == "read committed":
            return self._store.view(epoch)
        return self._begun().view(epoch)

    def fix_snapshot(self) -> None:
        """REPEATABLE READ counts from its first query, even one that reads no table."""
        if not self._has_read and self.isolation != "read committed":
            self.view(None)

    def for_writing(self) -> Transaction:
        self._check_writable()
        return self._begun()

    def _check_writable(self) -> None:
        if self.is_read_only:
            raise InputError("cannot write in a read-only transaction", "25006")

    def _begun(self) -> Transaction:
        if self._transaction is None:
            self._transaction = self._store.begin(self._user, self.isolation)
        return self._transaction

    def step_outside(self, action: str) -> None:
        """For work that commits by itself. An implicit block's writes so far are committed."""
        self._check_writable()
        if self.status is not Status.IDLE:
            raise InputError(f"{action} cannot run inside a transaction block", "25001")
        self.commit()

    def statement_succeeded(self) -> None:
        if self.status is Status.IDLE and not self.is_implicit:
            self.commit()

    def statement_failed(self) -> None:
        if self.status is Status.IDLE:
            self.rollback()
            return
        if not self._savepoints:
            self.rollback()  # Nothing can bring it back, so its locks go now.
        self.status = Status.FAILED

    def commit(self) -> None:
        if self._transaction is not None:
            try:
                self._transaction.commit()
            except BaseException:
                self.rollback()
                raise
        for cursor in self.cursors.values():
            cursor.is_committed = cursor.is_held
        self._end(self._settings_after_commit)

    def rollback(self) -> None:
        if self._transaction is not None:
            self._transaction.rollback()
        self._end(self._settings_after_rollback)

    def _end(self, settings: Settings) -> None:
        self.status = Status.IDLE
        self.settings = self._settings_after_commit = self._settings_after_rollback = settings
        self._transaction = self._isolation = self._is_read_only = None
        self._has_read = False
        self._savepoints.clear()
        if self.cursors:
            self.close_cursors(lambda cursor: not cursor.is_committed)

    def close_cursors(self, is_chosen: Callable[[Cursor], bool]) -> None:
        for name, cursor in list(self.cursors.items()):
            if is_chosen(cursor):
                self.cursors.pop(name).close()

    def savepoint(self, name: str) -> None:
        self._require_block("SAVEPOINT")
        mark = self._begun().savepoint()
        self._savepoints.append(_Savepoint(name, mark, self.settings, self._settings_after_commit))

    def release(self, name: str) -> None:
        del self._savepoints[self._find(name, "RELEASE SAVEPOINT") :]

    def rollback_to(self, name: str) -> None:
        del self._savepoints[self._find(name, "ROLLBACK TO SAVEPOINT") + 1 :]
        _, mark, self.settings, self._settings_after_commit = self._savepoints[-1]
        self._begun().rollback_to(mark)
        self.status = Status.IN_BLOCK

    def _find(self, name: str, action: str) -> int:
        self._require_block(action)
        for index in reversed(range(len(self._savepoints))):
            if self._savepoints[index].name.lower() == name.lower():
                return index
        raise InputError(f'savepoint "{name}" does not exist', "3B001")

    def _require_block(self, action: str) -> None:
        if self.status is Status.IDLE:
            raise InputError(f"{action} can only be used in transaction blocks", "25P01")
