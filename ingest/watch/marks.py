"""How far a watched file is loaded, and how to know it again whatever it is called by then."""

import hashlib
import os
from dataclasses import dataclass
from typing import Literal, NamedTuple

from stylobate.ingest.reader import Position
from stylobate.ingest.source import Source

_HEAD_BYTES = 1 << 16
_MAGIC_BYTES = 4
_TAIL_BYTES = 1 << 12
_STEP_BYTES = 1 << 20


class Stamp(NamedTuple):
    """A file with the same stamp need not be looked at again."""

    inode: int
    size_bytes: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True, slots=True)
class Mark:
    """One file's progress. It commits with the rows, and is a row of sys.loads."""

    id: str
    path: str  # Where it was last seen.
    first_path: str
    stamp: Stamp
    is_finished: bool = False  # Whether the file with this stamp has nothing more to give.
    offset: int = 0
    line: int = 0
    by_lines: bool = True  # If not, the file is read from its start and `read_rows` are skipped.
    read_rows: int = 0
    head: str = ""  # Digests of the first record, and of the bytes just before `offset`.
    tail: str = ""
    row_count: int = 0
    state: Literal["loaded", "failed"] = "loaded"
    error: str | None = None
    has_failed: bool = False  # Now or earlier.
    seen_at: float = 0.0

    @property
    def is_worth_keeping(self) -> bool:
        """Not until there is something to say about the file."""
        return bool(self.offset or self.has_failed)


class Content:
    """A file's text, in the bytes that a `Position` counts."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source = source
        self._encoding = source.text_encoding(encoding)
        self.is_plain = self._encoding is None and not source.is_compressed()

    def read(self, offset: int, size_bytes: int) -> bytes:
        with self.source.open(offset, self._encoding) as stream:
            return bytes(stream.read(size_bytes))

    def length(self) -> int:
        if self.is_plain:
            return self.source.size_bytes
        with self.source.open(0, self._encoding) as stream:
            return sum(map(len, iter(lambda: stream.read(_STEP_BYTES), b"")))

    def heads(self, offset: int = _HEAD_BYTES) -> list[str]:
        """What a mark's `head` may be: the first two lines, the first, or a format's magic."""
        start = self.read(0, min(offset, _HEAD_BYTES))
        lines = [line.rstrip(b"\r\n") for line in start.splitlines()[:2]]
        return [
            _digest(b"\n".join(lines)),
            _digest(b"".join(lines[:1])),
            _digest(start[:_MAGIC_BYTES]),
        ]

    def tail(self, offset: int) -> str | None:
        """None if the file is shorter than that."""
        size_bytes = min(offset, _TAIL_BYTES)
        text = self.read(offset - size_bytes, size_bytes)
        return _digest(text) if len(text) == size_bytes else None

    def edges(self) -> tuple[bytes, bytes]:
        """Stored bytes that an append leaves alone and a rewrite is all but sure to change."""
        size_bytes = min(self.source.size_bytes, _TAIL_BYTES)
        with self.source.stored() as file:
            ending = self.source.size_bytes - size_bytes
            return file.read_at(size_bytes, 0), file.read_at(size_bytes, ending)

    def rest_of_line(self, position: Position) -> bytes:
        """Where a last line was loaded without its line end: what has been added to that line."""
        if not position.offset:
            return b""
        text = self.read(position.offset - 1, _STEP_BYTES)
        if text[:1] in (b"\n", b"\r"):
            return b""
        return b"".join(text[1:].splitlines(keepends=True)[:1])


def _digest(text: bytes) -> str:
    return hashlib.blake2b(text, digest_size=12).hexdigest()
