"""Temporary files. In an encrypted store each has a key that exists only in memory."""

import io
import os
import secrets
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from stylobate.errors import StorageError
from stylobate.runtime.cipher import KEY_BYTES, PLAIN, STRIPE_BYTES, AesCipher, Bytes, Read

_STEP_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class ScratchSpace:
    folder: Path | None = None
    is_encrypted: bool = False


class ScratchFile:
    """Written once, then read any number of times. Up to `room_bytes` it stays in memory."""

    closed = False  # Arrow asks.

    def __init__(self, space: ScratchSpace, room_bytes: int = _STEP_BYTES) -> None:
        self.size_bytes = 0
        self._folder = space.folder
        self._cipher = AesCipher(secrets.token_bytes(KEY_BYTES)) if space.is_encrypted else PLAIN
        self._room_bytes = room_bytes
        self._held = bytearray()
        self._file: IO[bytes] | None = None

    @property
    def held_bytes(self) -> int:
        return len(self._held)

    def write(self, data: Bytes) -> None:
        view = memoryview(data)
        self._held += view
        self.size_bytes += view.nbytes
        if len(self._held) > self._room_bytes:
            self._room_bytes = _STEP_BYTES
            self._write_out(len(self._held) - len(self._held) % STRIPE_BYTES)

    def _write_out(self, size_bytes: int) -> None:
        whole, self._held = memoryview(self._held), self._held[size_bytes:]
        offset = self.size_bytes - len(whole)
        try:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._file.writelines(self._cipher.seal_file("", [whole[:size_bytes]], offset))
            self._file.flush()
        except OSError as error:
            raise StorageError(f"cannot write a temporary file: {error.strerror}") from error

    def open(self) -> pa.NativeFile:
        """A reader, which stays usable after `close`."""
        if self._file is None:
            return pa.BufferReader(pa.py_buffer(self._held))
        if self._held:
            self._write_out(len(self._held))
        stored = pa.OSFile(f"/proc/self/fd/{self._file.fileno()}")  # The file has no other name.
        if not self._cipher.is_on:
            return stored
        read = partial(self._cipher.read_file, "", lambda at, size: stored.read_at(size, at))
        return pa.PythonFile(_Reader(read, self.size_bytes), mode="r")

    def close(self) -> None:
        self._held = bytearray()
        if self._file is not None:
            self._file.close()


class _Reader(io.RawIOBase):
    def __init__(self, read: Read, size_bytes: int) -> None:
        self._read = read
        self._size_bytes = size_bytes
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, self._size_bytes)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
