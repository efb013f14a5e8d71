"""A container's outer bytes: the header, checksummed extents, and the trailer."""

import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, TypeAlias

from stylobate.errors import CorruptionError, UnsupportedError
from stylobate.format.encodings.stream import compress, decompress

MAGIC = b"STYLROS\n"
VERSION = 1
ROW_COUNT_MAX = 1 << 24

_HEADER = struct.Struct("<8sHHI")  # Magic, version, required features, checksum of those.
_TRAILER = struct.Struct("<II8s")  # The footer's size and checksum, magic.
_METADATA_BYTES_MAX = 1 << 30

Extent: TypeAlias = list[int]  # Offset, size in bytes, CRC-32.


class ByteSource(Protocol):
    """A file's bytes, readable from any thread."""

    @property
    def size_bytes(self) -> int: ...

    def read(self, offset: int, size_bytes: int) -> bytes: ...


class Output:
    """A file in the making. Each column's pages are added, and then its metadata."""

    def __init__(self) -> None:
        start = _HEADER.pack(MAGIC, VERSION, 0, 0)[:-4]
        self.entries: list[dict[str, Any]] = []
        self._parts = [start + struct.pack("<I", zlib.crc32(start))]
        self._size_bytes = self._column_start = _HEADER.size

    def append(self, data: bytes, checksum: int) -> Extent:
        self._parts.append(data)
        self._size_bytes += len(data)
        return [self._size_bytes - len(data), len(data), checksum]

    def end_column(self, entry: dict[str, Any], metadata: Any) -> None:
        dumped = _dump_metadata(metadata)
        extent = self.append(dumped, zlib.crc32(dumped))
        size_bytes, self._column_start = self._size_bytes - self._column_start, self._size_bytes
        self.entries.append(entry | {"metadata": extent, "bytes": size_bytes})

    def finish(self, row_count: int, properties: Mapping[str, Any]) -> list[bytes]:
        """The file's parts, in order."""
        footer = _dump_metadata(
            {"rows": row_count, "properties": dict(properties), "columns": self.entries}
        )
        return [*self._parts, footer, _TRAILER.pack(len(footer), zlib.crc32(footer), MAGIC)]


@contextmanager
def naming_damage(place: str) -> Iterator[None]:
    """Say where the damage is. Metadata of the wrong shape counts as damage too."""
    try:
        yield
    except (CorruptionError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise CorruptionError(f"{place} is damaged: {error}; run `stylobate check`") from error


def _dump_metadata(value: Any) -> bytes:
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
