"""The one commit path: apply an edit, make it durable, then publish it.

An edit is applied to the *tip* at once and queued. One waiting thread writes the whole queue in
a single SQLite transaction, so concurrent commits share an fsync, and then makes the last of
them *current* for readers. If that write fails, so does every edit built on it.
"""

import json
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from stylobate.catalog import database, metrics
from stylobate.catalog.deletes import LATEST
from stylobate.catalog.directory import DataDirectory, damaged_catalog
from stylobate.catalog.files import ContainerFiles
from stylobate.catalog.recording import Recording
from stylobate.catalog.state import Catalog, Edit
from stylobate.errors import StorageError
from stylobate.runtime import baton

_PAGE_ROWS = 8192


class CommitRecord(NamedTuple):
    epoch: int
    committed_at: float  # Unix time.
    user_name: str
    table_name: str
    operation: str
    row_count: int


@dataclass(slots=True)
class Ticket:
    before: Catalog
    after: Catalog
    edit: Edit
    committed_at: float
    is_done: bool = False
    failure: BaseException | None = None


class Pin:
    """While it is referenced, every file of `catalog` stays on disk."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog


class HistoryHold:
    """While it is referenced, the AHM does not pass `epoch`."""

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch


class CommitLog:
    def __init__(self, directory: DataDirectory, files: ContainerFiles) -> None:
        self._directory = directory
        self._database = directory.database
        self._disk = directory.disk
        self._files = files
        try:
            self.current = self.tip = database.load(self._database, files)
            (self._last_id,) = self._database.execute("SELECT last_id FROM store").fetchone()
            last = self._database.execute("SELECT committed_at FROM commits ORDER BY epoch DESC")
            self._clock: float = (last.fetchone() or [0.0])[0]
            last.close()
        except sqlite3.Error as error:
            raise damaged_catalog(directory.catalog_path, error) from error
        names = (file.name for ref in self.current.refs() for file in ref.files)
        files.count_uses(names, (), self.current.epoch)
        self.wos_bytes = sum(table.wos.size_bytes for table in self.current.tables.values())
        self._queue: list[Ticket] = []
        self._is_flushing = self._is_closed = False
        self._changed = threading.Condition(threading.Lock())  # Guards the tip and the queue.
        self._writing = threading.Lock()  # Guards the connection.
        self._pinning = threading.Lock()
        self._pins: weakref.WeakSet[Pin] = weakref.WeakSet()
        self._holds: weakref.WeakSet[HistoryHold] = weakref.WeakSet()

    def new_id(self) -> int:
        with self._pinning:
            self._last_id += 1
            return int(self._last_id)

    def pin(self, catalog: Catalog | None = None) -> Pin:
        """Pin the current catalog, or an older one that is still pinned."""
        with self._pinning:
            pin = Pin(catalog or self.current)
            self._pins.add(pin)
        return pin

    def unpin(self, pin: Pin) -> None:
        with self._pinning:
            self._pins.discard(pin)

    def hold_history(self) -> HistoryHold:
        with self._pinning:
            hold = HistoryHold(self.current.epoch)
            self._holds.add(hold)
        return hold

    def oldest_held_epoch(self) -> int:
        with self._pinning:
            return min((hold.epoch for hold in self._holds), default=self.current.epoch)

    def commit(self, edit: Edit) -> int:
        """Durable and visible on return. Gives the edit's epoch."""
        return self.wait(self.submit(edit))

    def submit(self, edit: Edit) -> Ticket:
        """Give the edit its place in the order of commits. The caller must then `wait`."""
        self._disk.check_writable()
        with self._changed:
            if self._is_closed:
                raise StorageError("the store is shutting down", "57P01")
            self._clock = max(self._clock, time.time())  # AT TIME needs times in epoch order.
            ticket = Ticket(self.tip, self.tip.apply(edit), edit, self._clock)
            self.tip = ticket.after
            self._queue.append(ticket)
        return ticket

    def wait(self, ticket: Ticket) -> int:
        baton.put_down()
        with self._changed:
            while self._is_flushing and not ticket.is_done:
                self._changed.wait()
            leads = not ticket.is_done
            self._is_flushing |= leads
        if leads:
            baton.take()  # Statements that are ahead in line join this group and its fsync.
            with self._changed:
                group, self._queue = self._queue, []
            self._lead(group)
        if ticket.failure is not None:
            raise ticket.failure
        return ticket.after.epoch

    def _lead(self, group: list[Ticket]) -> None:
        failure = None
        try:
            self._flush(group)
        except BaseException as error:
            failure = error
            baton.put_down()
        with self._changed:
            if failure is not None:
                group, self._queue, self.tip = group + self._queue, [], self.current
            for ticket in group:
                ticket.is_done, ticket.failure = True, failure
            self._is_flushing = False
            self._changed.notify_all()

    def _flush(self, group: list[Ticket]) -> None:
        first, last = group[0].before, group[-1].after
        changes = Recording(self._database, self._disk.cipher)
        with self._writing:
            with self._disk.transaction(self._database):
                for ticket in group:
                    changes.write(ticket.before, ticket.after, ticket.edit, ticket.committed_at)
                changes.finish(last, self._last_id)
                baton.put_down()
            for table_id in {table_id for ticket in group for table_id in ticket.edit.tables}:
                self.wos_bytes += _wos_bytes(last, table_id) - _wos_bytes(first, table_id)
            with self._pinning:
                self._files.count_uses(changes.files_added, changes.files_removed, last.epoch)
                self.current = last
            with suppress(StorageError):  # The commit stands, and a lagging mark is safe.
                self._directory.raise_mark(last.epoch)
        metrics.COMMITS.inc(len(group))
        metrics.LOG_SYNCS.inc()

    @contextmanager
    def reading(self) -> Iterator[tuple[sqlite3.Connection, Pin]]:
        """A connection that sees exactly the pinned catalog, and blocks no commit."""
        with closing(database.connect(self._directory.catalog_path)) as reader:
            with self._writing:
                reader.execute("BEGIN")
                reader.execute("SELECT epoch FROM store").fetchall()
                pin = self.pin()
            try:
                yield reader, pin
            finally:
                self.unpin(pin)

    def commits(self, last_epoch: int = LATEST) -> Iterator[CommitRecord]:
        """A page at a time, so that a slow reader holds neither memory nor the WAL."""
        query = (
            "SELECT epoch, line, committed_at, record FROM commits "
            "WHERE (epoch, line) > (?, ?) AND epoch <= ? ORDER BY epoch, line LIMIT ?"
        )
        after = (0, 0)
        while True:
            with self.reading() as (reader, _):
                rows = reader.execute(query, (*after, last_epoch, _PAGE_ROWS)).fetchall()
            for epoch, _, at, blob in rows:
                yield CommitRecord(epoch, at, *json.loads(self._disk.cipher.unseal(blob)))
            if len(rows) < _PAGE_ROWS:
                return
            after = rows[-1][:2]

    def last_epoch_by(self, unix_seconds: float) -> int | None:
        """The last logged commit at or before that time, found by bisecting the epochs."""
        query = "SELECT epoch, committed_at FROM commits WHERE epoch >= ? ORDER BY epoch LIMIT 1"
        with self._writing:
            found, low, high = None, 0, self.current.epoch
            while low <= high:
                middle = (low + high) // 2
                rows = self._database.execute(query, (middle,)).fetchall()
                if rows and rows[0][1] <= unix_seconds:
                    found, low = int(rows[0][0]), rows[0][0] + 1
                else:
                    high = middle - 1
        return found

    def first_epoch_after(self, epoch: int) -> int | None:
        """The next logged commit."""
        with self._writing:
            query = "SELECT min(epoch) FROM commits WHERE epoch > ?"
            following: int | None = self._database.execute(query, (epoch,)).fetchall()[0][0]
        return following

    def forget_commits_before(self, epoch: int) -> None:
        with self._writing, self._disk.transaction(self._database):
            self._database.execute("DELETE FROM commits WHERE epoch < ?", (epoch,))

    def collect_files(self) -> None:
        with self._pinning:
            oldest = min((pin.catalog.epoch for pin in self._pins), default=self.current.epoch)
        self._files.collect(oldest, self._checkpoint)

    def _checkpoint(self) -> bool:
        with self._writing:
            try:
                outcome = self._database.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            except sqlite3.Error as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                    self._disk.failure = f"a checkpoint of the catalog failed: {error}"
                return False
        self._directory.sync_mark()
        is_busy, frame_count, copied_count = outcome
        return bool(not is_busy and frame_count == copied_count)

    def close(self) -> None:
        """Leave the directory small: no unused file and no free page. SQLite drops the WAL."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._queue and not self._is_flushing)
        with suppress(StorageError, sqlite3.Error):
            self._files.collect(LATEST, self._checkpoint)
            self._directory.sync_mark()
            with self._writing:
                self._database.executescript("PRAGMA incremental_vacuum")


def _wos_bytes(catalog: Catalog, table_id: int) -> int:
    table = catalog.tables.get(table_id)
    return table.wos.size_bytes if table else 0
