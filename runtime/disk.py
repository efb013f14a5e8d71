"""The one seam to the disk. Tests put a double here that loses what was not synced.

After a failed fsync the kernel may have dropped the dirty pages and will report the next fsync
as a success, so the first failure stops all writes until the daemon restarts.
"""

import errno
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from stylobate.errors import StorageError
from stylobate.runtime.cipher import PLAIN, Bytes

DISK_FULL = "53100"


def _identity(path: Path) -> str:
    """The same for a container's draft and all its copies."""
    return path.name.partition(".")[0]


class Disk:
    """Public methods raise `StorageError`; the underscored ones are the system calls."""

    def __init__(self) -> None:
        self.failure: str | None = None
        self.cipher = PLAIN  # The store sets it, once it has its key.

    def check_writable(self) -> None:
        if self.failure is not None:
            raise StorageError(
                f"writes are stopped because {self.failure}; check the disk and restart the daemon"
            )

    def read(self, path: Path, offset: int, size_bytes: int) -> bytes:
        """Raises `OSError`, since only the caller knows what a missing file means.

        No descriptor is kept, so the number of files is not bounded by the process's limit.
        """
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.pread(descriptor, size_bytes, offset)
        finally:
            os.close(descriptor)

    def read_container(self, path: Path, offset: int, size_bytes: int) -> bytes:
        """Like `read`, through the cipher."""
        return self.cipher.read_file(_identity(path), partial(self.read, path), offset, size_bytes)

    def sealed(self, path: Path, chunks: Iterable[Bytes]) -> Iterable[Bytes]:
        """What to write, so that `read_container` gives these bytes."""
        return self.cipher.seal_file(_identity(path), chunks)

    def write_file(self, path: Path, chunks: Iterable[Bytes]) -> None:
        """Create a file with durable contents. Its name is durable once its folder is synced."""
        try:
            with self._writing(path):
                self._write(path, chunks)
            self.sync(path)
        except Exception:
            with suppress(StorageError):
                self.remove(path)
            raise

    def replace_file(self, path: Path, chunks: Iterable[Bytes]) -> None:
        """Durably give `path` these contents, or leave it as it was."""
        draft = path.with_name(path.name + ".draft")
        self.write_file(draft, chunks)
        self.rename(draft, path)
        self.sync(path.parent)

    def overwrite(self, descriptor: int, path: Path, data: bytes) -> None:
        """Replace the first bytes of an open file, without syncing."""
        with self._writing(path):
            self._overwrite(descriptor, path, data)

    def sync(self, path: Path) -> None:
        """Make a file's contents, or a folder's entries, durable."""
        with self._writing(path):
            descriptor = os.open(path, os.O_RDONLY)
        try:
            self._sync(descriptor, path)
        except OSError as error:
            self.failure = f"fsync of {path} failed: {error.strerror}"
            self.check_writable()
        finally:
            os.close(descriptor)

    def make_folder(self, path: Path) -> None:
        if not path.is_dir():
            with self._writing(path):
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.sync(path.parent)

    def rename(self, source: Path, target: Path) -> None:
        with self._writing(target):
            self._rename(source, target)

    def remove(self, path: Path) -> None:
        with self._writing(path):
            self._remove(path)

    @contextmanager
    def transaction(self, database: sqlite3.Connection) -> Iterator[None]:
        """One SQLite transaction, durable on return. Only a full disk is known to undo it."""
        self.check_writable()
        try:
            database.execute("BEGIN IMMEDIATE")
            yield
            self._commit(database)
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise StorageError(
                    "the disk that holds the catalog is full; nothing was changed", DISK_FULL
                ) from error
            self.failure = f"a write to the catalog failed: {error}"
            self.check_writable()
        finally:
            if database.in_transaction:
                database.rollback()

    @contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        self.check_writable()
        try:
            yield
        except OSError as error:
            sqlstate = DISK_FULL if error.errno in (errno.ENOSPC, errno.EDQUOT) else None
            raise StorageError(f"cannot write {path}: {error.strerror}", sqlstate) from error

    def _write(self, path: Path, chunks: Iterable[Bytes]) -> None:
        with open(path, "wb", 1 << 20, opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
            file.writelines(chunks)

    def _overwrite(self, descriptor: int, path: Path, data: bytes) -> None:
        os.pwrite(descriptor, data, 0)

    def _sync(self, descriptor: int, path: Path) -> None:
        os.fsync(descriptor)

    def _rename(self, source: Path, target: Path) -> None:
        os.replace(source, target)

    def _remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def _commit(self, database: sqlite3.Connection) -> None:
        database.execute("COMMIT")
