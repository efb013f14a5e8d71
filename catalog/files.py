"""Container files: where they live, their buddy copies, and when they may be removed."""

from __future__ import annotations

import logging
import os
import secrets
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from stylobate.catalog.options import StoreOptions
from stylobate.errors import CorruptionError, InputError, StorageError
from stylobate.format.cache import PageCache
from stylobate.format.container import ByteSource, Container
from stylobate.runtime.cipher import Bytes
from stylobate.runtime.disk import Disk
from stylobate.runtime.lazy import lazy

SUFFIX = ".ros"
FOLDER_NAME = "containers"
_STRIPE_BYTES = 1 << 16
_COPY_BYTES = 4 << 20

_log = logging.getLogger(__name__)


class FileCopy:
    """One copy of a container, as the format reads it."""

    def __init__(self, disk: Disk, path: Path, size_bytes: int) -> None:
        self._disk = disk
        self.path = path
        self.size_bytes = size_bytes

    def read(self, offset: int, size_bytes: int) -> bytes:
        try:
            data = self._disk.read_container(self.path, offset, size_bytes)
        except OSError as error:
            raise self.damage(error.strerror) from error
        except CorruptionError as error:
            raise self.damage(str(error)) from error
        if len(data) != size_bytes:
            raise self.damage("it is cut short")
        return data

    @property
    def stored_bytes(self) -> int:
        return self._disk.cipher.stored_size(self.size_bytes)

    def chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.size_bytes, _COPY_BYTES):
            yield self.read(offset, min(_COPY_BYTES, self.size_bytes - offset))

    def verify(self) -> None:
        Container.open(self, str(self.path), PageCache(0)).verify()

    def damage(self, reason: str | None) -> CorruptionError:
        return CorruptionError(
            f"container {self.path} cannot be read: {reason}; "
            "run `stylobate check --repair` or restore a backup"
        )


class ContainerFile:
    """A container's bytes. With `stripe_sums`, a bad stripe is read from the buddy instead.

    The format's own checksums would find the damage too, but in the middle of a scan.
    """

    def __init__(
        self, files: ContainerFiles, name: str, size_bytes: int, stripe_sums: Sequence[int] | None
    ) -> None:
        self.name = name
        self.size_bytes = size_bytes
        self.stripe_sums = stripe_sums
        folders = files.folders if stripe_sums is not None else files.folders[:1]
        self.copies = [FileCopy(files.disk, folder / name, size_bytes) for folder in folders]
        self.path = self.copies[0].path
        self._damaged = files.damaged
        self._cache = files.cache

    @property
    def source(self) -> ByteSource:
        return self.copies[0] if self.stripe_sums is None else self

    @lazy
    def container(self) -> Container:
        """Opened on first use, so that a damaged file troubles only its own readers."""
        return Container.open(self.source, str(self.path), self._cache)

    def read(self, offset: int, size_bytes: int) -> bytes:
        start = offset - offset % _STRIPE_BYTES
        stop = min(self.size_bytes, -(-(offset + size_bytes) // _STRIPE_BYTES) * _STRIPE_BYTES)
        stripes = b"".join(map(self._read_stripe, range(start, stop, _STRIPE_BYTES)))
        return stripes[offset - start : offset - start + size_bytes]

    def chunks(self) -> Iterator[bytes]:
        """The whole file, from whichever copy is sound where there is a choice."""
        if self.stripe_sums is None:
            return self.copies[0].chunks()
        return map(self._read_stripe, range(0, self.size_bytes, _STRIPE_BYTES))

    def _read_stripe(self, offset: int) -> bytes:
        assert self.stripe_sums is not None
        failures: list[CorruptionError] = []
        for copy in self.copies:
            try:
                stripe = copy.read(offset, min(_STRIPE_BYTES, self.size_bytes - offset))
                if zlib.crc32(stripe) == self.stripe_sums[offset // _STRIPE_BYTES]:
                    if failures:
                        self._damaged[self.name] = self
                    return stripe
                failures.append(copy.damage(f"the checksum at byte {offset} is wrong"))
            except CorruptionError as failure:
                failures.append(failure)
        raise failures[0]


class ContainerFiles:
    """A file is removed once no reference names it and no reader can still need it."""

    def __init__(self, disk: Disk, directory: Path, store_id: str, options: StoreOptions) -> None:
        self.disk = disk
        self.cache = PageCache(options.memory.cache_bytes)
        self.folders = [directory / FOLDER_NAME]
        if options.buddy_dir is not None:
            # Under the store's id, so that stores which share a disk leave each other alone.
            self.folders.append(options.buddy_dir / store_id / FOLDER_NAME)
        self.damaged: dict[str, ContainerFile] = {}  # Served from the buddy; the mover mends them.
        self._uses: Counter[str] = Counter()
        self._unused_since: dict[str, int] = {}
        self._lock = threading.Lock()
        for folder in self.folders:
            disk.make_folder(folder.parent)
            disk.make_folder(folder)

    def require_buddy(self) -> None:
        if len(self.folders) < 2:
            raise InputError(
                "KSAFE 1 needs a second storage directory; set buddy_dir and restart the daemon",
                "55000",
            )

    def write(self, chunks: Sequence[Bytes], has_buddy: bool) -> ContainerFile:
        """The caller must call `sync_folders` before a commit names the file, or `discard` it."""
        stripe_sums = None
        if has_buddy:
            self.require_buddy()
            data = memoryview(b"".join(chunks))
            offsets = range(0, len(data), _STRIPE_BYTES)
            stripe_sums = [zlib.crc32(data[offset : offset + _STRIPE_BYTES]) for offset in offsets]
        size_bytes = sum(memoryview(chunk).nbytes for chunk in chunks)
        file = ContainerFile(self, secrets.token_hex(10) + SUFFIX, size_bytes, stripe_sums)
        try:
            for copy in file.copies:
                self.disk.write_file(copy.path, self.disk.sealed(copy.path, chunks))
        except Exception:
            self.discard([file])
            raise
        return file

    def mend(self, file: ContainerFile, copy: FileCopy) -> None:
        """Write one copy of a KSAFE file anew, from the sound stripes of both."""
        self.disk.make_folder(copy.path.parent)
        self.disk.replace_file(copy.path, self.disk.sealed(copy.path, file.chunks()))
        self.damaged.pop(file.name, None)

    def sync_folders(self, written: Iterable[ContainerFile]) -> None:
        for folder in {copy.path.parent for file in written for copy in file.copies}:
            self.disk.sync(folder)

    def is_used(self, file: ContainerFile) -> bool:
        return file.name in self._uses

    def count_uses(self, added: Iterable[str], removed: Iterable[str], epoch: int) -> None:
        """Note the references that the commit at `epoch` made and dropped."""
        with self._lock:
            for name in added:
                self._uses[name] += 1
                self._unused_since.pop(name, None)
            for name in removed:
                self._uses[name] -= 1
                if not self._uses[name]:
                    del self._uses[name]
                    self._unused_since[name] = epoch

    def discard(self, written: Iterable[ContainerFile]) -> None:
        """Remove those of the written files that no commit has named.

        Once writes have stopped they stay: a commit that seemed to fail may be on disk.
        """
        for file in written:
            with self._lock:
                is_named = file.name in self._uses or file.name in self._unused_since
            for copy in () if is_named else file.copies:
                with suppress(StorageError):
                    self.disk.remove(copy.path)

    def collect(self, oldest_pinned_epoch: int, checkpoint: Callable[[], bool]) -> None:
        """Remove unused files, once the commits that dropped them no longer rest on the WAL."""
        with self._lock:
            names = [name for name, at in self._unused_since.items() if at <= oldest_pinned_epoch]
        if not names or self.disk.failure is not None or not checkpoint():
            return
        for name in names:
            for folder in self.folders:
                self.disk.remove(folder / name)
            with self._lock:
                self._unused_since.pop(name, None)
                self.damaged.pop(name, None)

    def quarantine_strays(self) -> None:
        """At start-up, set aside files that no commit names, and take back those that one does."""
        for folder in self.folders:
            quarantine = folder.with_name("quarantine")
            for path in quarantine.glob(f"*{SUFFIX}"):
                if path.name in self._uses and not (folder / path.name).exists():
                    self.disk.rename(path, folder / path.name)
            for path in sorted(folder.iterdir()):
                if path.name not in self._uses:
                    _log.warning("no commit names %s; moving it to %s", path, quarantine)
                    self.disk.make_folder(quarantine)
                    os.utime(path)
                    self.disk.rename(path, quarantine / path.name)

    def expire_quarantine(self, age_seconds: float) -> None:
        for folder in self.folders:
            for path in folder.with_name("quarantine").glob("*"):
                if path.stat().st_mtime < time.time() - age_seconds:
                    self.disk.remove(path)
