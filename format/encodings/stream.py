"""What every codec reads from and writes to."""

import struct
import threading
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from stylobate.errors import CorruptionError

# On byte planes, short matches cost more than Huffman codes do, so only long ones are taken.
_PLANE_PARAMETERS = zstandard.ZstdCompressionParameters.from_level(1, min_match=7)
_TEXT_LEVEL = 1
_SAVING_MIN = 0.03  # Below this share, decompressing is not worth its time.


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.planes = zstandard.ZstdCompressor(compression_params=_PLANE_PARAMETERS)
        self.text = zstandard.ZstdCompressor(level=_TEXT_LEVEL)
        self.inflate = zstandard.ZstdDecompressor()


_codecs = _Codecs()


def compress(data: Any, *, text: bool) -> bytes:
    return (_codecs.text if text else _codecs.planes).compress(data)


def decompress(data: Any, size_bytes_max: int) -> bytes:
    try:
        if not 0 <= zstandard.frame_content_size(data) <= size_bytes_max:
            raise CorruptionError("a zstd frame states an impossible size")
        return _codecs.inflate.decompress(data)
    except zstandard.ZstdError as error:
        raise CorruptionError(f"zstd: {error}") from error


@dataclass(slots=True)
class PageWriter:
    parts: list[Any] = field(default_factory=list)
    used: set[str] = field(default_factory=set)  # Names of encodings, for `sys.column_storage`.

    def pack(self, layout: str, *values: int) -> None:
        self.parts.append(struct.pack("<" + layout, *values))

    def put(self, raw: NDArray[np.uint8], compressed: bytes | None) -> None:
        """Write a run of bytes in whichever form is worth having."""
        if compressed is not None and len(compressed) < len(raw) * (1 - _SAVING_MIN):
            self.used.add("zstd")
            self.pack("BQ", 1, len(compressed))
            self.parts.append(compressed)
        else:
            self.pack("B", 0)
            self.parts.append(raw)


@cache
def _fields(layout: str) -> struct.Struct:
    return struct.Struct("<" + layout)


class PageReader:
    """A cursor that never reads past its page."""

    def __init__(self, page: Any) -> None:
        self._page = np.frombuffer(page, np.uint8)
        self._position = 0

    def unpack(self, layout: str) -> tuple[int, ...]:
        fields = _fields(layout)
        return fields.unpack(self.take(fields.size).data)

    def take(self, size_bytes: int) -> NDArray[np.uint8]:
        start, self._position = self._position, self._position + size_bytes
        if self._position > len(self._page):
            raise CorruptionError("a page ends before its values do")
        return self._page[start : self._position]

    def inflate(self, size_bytes: int) -> NDArray[np.uint8] | None:
        """Read what `put` wrote if it is compressed; otherwise None, and the bytes follow."""
        if not self.unpack("B")[0]:
            return None
        data = decompress(self.take(self.unpack("Q")[0]), size_bytes)
        if len(data) != size_bytes:
            raise CorruptionError(f"a page holds {len(data)} bytes where {size_bytes} belong")
        return np.frombuffer(data, np.uint8)
