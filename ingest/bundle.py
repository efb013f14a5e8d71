"""Several named files in one COPY stream, as `stylobate load` sends them.

A frame is a 4-byte big-endian length and that many bytes. Each file is a frame of JSON, frames
of content, and an empty frame. A file sent by reference has no content: its JSON has the `path`
and the `identity` of what the sender opened, and the daemon must find the same there.
"""

import json
import os
import struct
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from stylobate.errors import InputError

_LENGTH = struct.Struct(">I")
_FRAME_BYTES = 1 << 20


def identity(status: os.stat_result) -> list[int]:
    return [status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns]


def by_reference(name: str, path: str, file: BinaryIO) -> Iterator[bytes]:
    entry = {"name": name, "path": path, "identity": identity(os.fstat(file.fileno()))}
    yield _frame(json.dumps(entry).encode()) + _frame(b"")


def by_value(name: str, file: BinaryIO) -> Iterator[bytes]:
    yield _frame(json.dumps({"name": name}).encode())
    while content := file.read(_FRAME_BYTES):
        yield _frame(content)
    yield _frame(b"")


def unpack(chunks: Iterable[bytes]) -> Iterator[tuple[dict[str, Any], Iterator[bytes]]]:
    """Each file's JSON and content. Read the content to its end before asking for the next."""
    frames = _frames(chunks)
    for frame in frames:
        try:
            entry = json.loads(frame)
        except (ValueError, RecursionError) as error:
            raise _damaged() from error
        if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
            raise _damaged()
        yield entry, _content(frames)


def _content(frames: Iterator[bytes]) -> Iterator[bytes]:
    for frame in frames:
        if not frame:
            return
        yield frame
    raise _damaged()


def _frame(content: bytes) -> bytes:
    return _LENGTH.pack(len(content)) + content


def _frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(pending)[0]
            if end > _LENGTH.size + _FRAME_BYTES:
                raise _damaged()
            if end > len(pending):
                break
            yield bytes(memoryview(pending)[_LENGTH.size : end])
            del pending[:end]
    if pending:
        raise _damaged()


def _damaged() -> InputError:
    return InputError("the COPY data is not a bundle of files", "22P04")
