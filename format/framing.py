"""A container's outer bytes: the header, checksummed extents, and the trailer."""

import json
import struct
import zlib
from typing import Any, Protocol, TypeAlias

from stylobate.errors import CorruptionError, UnsupportedError
from stylobate.format.encodings.stream import compress, decompress

MAGIC = b"STYLROS\n"
VERSION = 1
ROW_COUNT_MAX = 1 << 24

_HEADER = struct.Struct("<8sHHI")  # Magic, version, required features, checksum of those.
_TRAILER = struct.Struct("<II8s")  # The footer's size and checksum, magic.
_METADATA_BYTES_MAX = 1 << 30

HEADER_BYTES = _HEADER.size
Extent: TypeAlias = list[int]  # Offset, size in bytes, CRC-32.


class ByteSource(Protocol):
    """A file's bytes, readable from any thread."""

    @property
    def size_bytes(self) -> int: ...

    def read(self, offset: int, size_bytes: int) -> bytes: ...


def header() -> bytes:
    start = _HEADER.pack(MAGIC, VERSION, 0, 0)[:-4]
    return start + struct.pack("<I", zlib.crc32(start))


def trailer(footer: bytes) -> bytes:
    return _TRAILER.pack(len(footer), zlib.crc32(footer), MAGIC)


def dump_metadata(value: Any) -> bytes:
    return compress(json.dumps(value, separators=(",", ":")).encode(), text=True)


def read_extent(source: ByteSource, extent: Extent) -> bytes:
    offset, size_bytes, expected = extent
    if not 0 <= offset <= offset + size_bytes <= source.size_bytes:
        raise CorruptionError(f"bytes {offset} to {offset + size_bytes} lie outside the file")
    data = source.read(offset, size_bytes)
    if (found := zlib.crc32(data)) != expected:
        raise CorruptionError(f"checksum at byte {offset} is {found:#010x}, not {expected:#010x}")
    return data


def read_metadata(source: ByteSource, extent: Extent) -> Any:
    return json.loads(decompress(read_extent(source, extent), _METADATA_BYTES_MAX))


def read_footer(source: ByteSource) -> Any:
    """Check the header and trailer, and parse the footer between them."""
    if source.size_bytes < _HEADER.size + _TRAILER.size:
        raise CorruptionError("the file is too short")
    start = source.read(0, _HEADER.size)
    magic, version, features, checksum = _HEADER.unpack(start)
    if magic != MAGIC or checksum != zlib.crc32(start[:-4]):
        raise CorruptionError("the header is damaged")
    if version > VERSION or features:
        raise UnsupportedError(f"container format {version}.{features} needs a newer Stylobate")
    footer_end = source.size_bytes - _TRAILER.size
    size_bytes, checksum, magic = _TRAILER.unpack(source.read(footer_end, _TRAILER.size))
    if magic != MAGIC:
        raise CorruptionError("the file's end is damaged or cut off")
    return read_metadata(source, [footer_end - size_bytes, size_bytes, checksum])
