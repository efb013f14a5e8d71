"""The data directory: its lock, its creation, and the mark that tells when commits were lost.

SQLite takes a damaged or missing WAL for a shorter history. So the store's id and last epoch are
also kept in `high-water`, which is written after each commit and synced now and then. It may lag
after a power cut but is never ahead, so a catalog behind it has lost acknowledged commits.
"""

import fcntl
import os
import secrets
import sqlite3
from contextlib import ExitStack
from pathlib import Path

from stylobate.catalog import database
from stylobate.catalog.files import FOLDER_NAME, SUFFIX
from stylobate.catalog.keys import unlock
from stylobate.catalog.options import StoreOptions
from stylobate.errors import CorruptionError, StorageError
from stylobate.runtime.disk import Disk

LOCK_NAME = "store.lock"
MARK_NAME = "high-water"
BACKUP_MARK_NAME = "backup.json"


class DataDirectory:
    """An open, locked data directory whose catalog is known to be up to date."""

    def __init__(self, disk: Disk, path: Path, options: StoreOptions) -> None:
        self.disk = disk
        self.path = path
        self.catalog_path = path / database.FILE_NAME
        self._mark_path = path / MARK_NAME
        if (path / BACKUP_MARK_NAME).exists():
            raise StorageError(f"{path} is a backup; run `stylobate restore` to make a store of it")
        with ExitStack() as opened:
            disk.make_folder(path)
            opened.callback(os.close, lock_directory(path))
            if not self.catalog_path.exists():
                self._create(options)
            try:
                self.store_id, epoch = self._check_mark()
                self.database = database.connect(self.catalog_path)
                opened.callback(self.database.close)
                disk.cipher = unlock(self.database, options, path, disk)
            except sqlite3.Error as error:
                raise damaged_catalog(self.catalog_path, error) from error
            if self._read_mark() is None:
                disk.replace_file(self._mark_path, [self._format_mark(epoch)])
            self._mark = os.open(self._mark_path, os.O_WRONLY)
            opened.callback(os.close, self._mark)
            self.close = opened.pop_all().close

    def raise_mark(self, epoch: int) -> None:
        self.disk.overwrite(self._mark, self._mark_path, self._format_mark(epoch))

    def sync_mark(self) -> None:
        self.disk.sync(self._mark_path)

    def _format_mark(self, epoch: int) -> bytes:
        return f"{self.store_id} {epoch:020}\n".encode()

    def _read_mark(self) -> tuple[str, int] | None:
        try:
            store_id, epoch = self._mark_path.read_text().split()
            return store_id, int(epoch)
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise CorruptionError(
                f"{self._mark_path} is damaged; remove it to skip the check for lost commits"
            ) from error

    def _create(self, options: StoreOptions) -> None:
        if self._mark_path.exists() or any((self.path / FOLDER_NAME).glob(f"*{SUFFIX}")):
            raise CorruptionError(
                f"{self.catalog_path} is missing from a directory that holds data; "
                "put it back or restore a backup"
            )
        draft = self.path / "catalog.draft"
        for leftover in self.path.glob("catalog.draft*"):
            self.disk.remove(leftover)
        try:
            database.create(draft, secrets.token_hex(8), options)
        except sqlite3.Error as error:
            raise StorageError(f"cannot create a catalog in {self.path}: {error}") from error
        draft.chmod(0o600)
        self.disk.rename(draft, self.catalog_path)
        self.disk.sync(self.path)

    def _check_mark(self) -> tuple[str, int]:
        # Read-only, since closing a writable connection would delete a damaged WAL.
        reader = sqlite3.connect(f"{self.catalog_path.absolute().as_uri()}?mode=ro", uri=True)
        try:
            database.check_version(reader, self.catalog_path)
            store_id, epoch = reader.execute("SELECT id, epoch FROM store").fetchone()
        finally:
            reader.close()
        marked_id, marked_epoch = self._read_mark() or (store_id, epoch)
        if marked_id != store_id:
            raise CorruptionError(
                f"{self.catalog_path} belongs to store {store_id}, but {self.path} is {marked_id}"
            )
        if marked_epoch > epoch:
            raise CorruptionError(
                f"the catalog ends at epoch {epoch} but epoch {marked_epoch} was committed: "
                f"{self.catalog_path}-wal is lost or damaged. Put it back or restore a backup; "
                f"to go on without those commits, remove {self._mark_path}"
            )
        return store_id, epoch


def lock_directory(path: Path) -> int:
    """Keep other processes out until the returned descriptor is closed."""
    try:
        descriptor = os.open(path / LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise StorageError(f"cannot write to {path}: {error.strerror}") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        raise StorageError(f"{path} is in use by another daemon", "55006") from error
    return descriptor


def damaged_catalog(path: Path, error: sqlite3.Error) -> CorruptionError:
    return CorruptionError(f"the catalog {path} cannot be read: {error}; restore a backup")
