"""Reads the few bytes by which a watched file is known again, whatever it is called by then."""

import hashlib

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.ingest.reader import Position
from stylobate.ingest.source import Source

DAMAGE = (InputError, OSError, UnicodeError, pa.ArrowException)  # What a bad file raises.
_HEAD_BYTES = 1 << 16
_MAGIC_BYTES = 4
_TAIL_BYTES = 1 << 12
_STEP_BYTES = 1 << 20


class Content:
    """A file's text, in the bytes that a `Position` counts."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source = source
        self._encoding = source.text_encoding(encoding)
        self._is_plain = self._encoding is None and not source.is_compressed()

    def read(self, offset: int, size_bytes: int) -> bytes:
        with self.source.open(offset, self._encoding) as stream:
            return bytes(stream.read(size_bytes))

    def length(self) -> int:
        if self._is_plain:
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
