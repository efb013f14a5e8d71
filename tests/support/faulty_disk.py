"""A disk that fails on request, and that knows what a power cut would leave."""

import errno
import os
import shutil
import sqlite3
from contextlib import contextmanager

from stylobate.runtime.disk import Disk


class PowerLoss(BaseException):
    pass


class FaultyDisk(Disk):
    """Every write, sync, rename, removal and catalog commit is one step.

    SQLite's commits are taken to be atomic and durable, so a commit is two steps: before it and
    after it.
    """

    def __init__(self):
        super().__init__()
        self.step_count = 0
        self._fault = None
        self._is_dead = False
        self._unsynced_contents = {}  # What each file held when it was last synced.
        self._unsynced_names = set()
        self._unsynced_removals = {}

    @contextmanager
    def failing(self, step, fault):
        """From that step on, `fault` is "power", "full" (writes fail) or "fsync" (one fails)."""
        self._fault = (self.step_count + step, fault)
        try:
            yield
        finally:
            self._fault = None

    def survivors(self, directory, target):
        """Copy to `target` only what would be left of `directory` after a power cut."""
        shutil.copytree(directory, target, ignore=shutil.ignore_patterns("*-shm"))
        for path, contents in (self._unsynced_contents | self._unsynced_removals).items():
            (target / path.relative_to(directory)).write_bytes(contents)
        for path in self._unsynced_names:
            (target / path.relative_to(directory)).unlink(missing_ok=True)
        return target

    def _step(self, kind):
        step, fault = self._fault or (0, None)
        is_due = fault is not None and self.step_count >= step
        self.step_count += 1
        if self._is_dead or (is_due and fault == "power"):
            self._is_dead = True
            raise PowerLoss
        if is_due and (fault, kind) == ("full", "write"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if is_due and (fault, kind) == ("fsync", "sync"):
            self._fault = None
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        if is_due and (fault, kind) in (("full", "commit"), ("fsync", "committed")):
            error = sqlite3.OperationalError(fault)
            error.sqlite_errorcode = (
                sqlite3.SQLITE_FULL if fault == "full" else sqlite3.SQLITE_IOERR
            )
            raise error

    def _write(self, path, chunks):
        if not self._is_dead:
            path.write_bytes(b"the start of a file")
            self._unsynced_names.add(path)
            self._unsynced_contents[path] = b""
        self._step("write")
        super()._write(path, chunks)

    def _overwrite(self, descriptor, path, data):
        self._step("overwrite")
        self._unsynced_contents.setdefault(path, path.read_bytes())
        super()._overwrite(descriptor, path, data)

    def _sync(self, descriptor, path):
        self._step("sync")
        self._unsynced_contents.pop(path, None)
        self._unsynced_names = {name for name in self._unsynced_names if name.parent != path}
        removals = self._unsynced_removals.items()
        self._unsynced_removals = {name: held for name, held in removals if name.parent != path}

    def _rename(self, source, target):
        self._step("rename")
        super()._rename(source, target)
        self._unsynced_names.discard(source)
        self._unsynced_names.add(target)

    def _remove(self, path):
        self._step("remove")
        self._unsynced_contents.pop(path, None)
        # A removal may reach the disk at once; every other one is kept back, to try both.
        if path.exists() and path not in self._unsynced_names and self.step_count % 2:
            self._unsynced_removals[path] = path.read_bytes()
        super()._remove(path)

    def _commit(self, database):
        self._step("commit")
        super()._commit(database)
        self._step("committed")
