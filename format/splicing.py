"""Makes a container from another's columns, as they are encoded, and some new ones."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from stylobate.errors import CorruptionError
from stylobate.format import framing
from stylobate.format.container import ByteSource, Container
from stylobate.format.writer import encode_container


def splice_container(
    old: Container,
    source: ByteSource,
    kept_ids: Collection[int],
    columns: Mapping[int, pa.Array],
    *,
    properties: Mapping[str, Any],
    encodings: Mapping[int, str],
) -> list[bytes]:
    """The file's parts, in order. `source` is the bytes of `old`, which are checked on the way."""
    output, columns = _Output(), dict(columns)
    try:
        for entry in framing.read_footer(source)["columns"]:
            if entry["id"] in kept_ids:
                metadata = framing.read_metadata(source, entry["metadata"])
                if all(leaf.get("anchor", entry["id"]) in kept_ids for leaf in metadata["leaves"]):
                    output.copy_column(source, entry, metadata)
                else:  # Its pages hold differences from a column that is gone.
                    columns[entry["id"]] = old.read(entry["id"])
    except CorruptionError as error:
        raise CorruptionError(
            f"container {old.name} is damaged: {error}; run `stylobate check`"
        ) from error
    fresh = _Bytes(b"".join(encode_container(columns, encodings=encodings)))
    for entry in framing.read_footer(fresh)["columns"]:
        output.copy_column(fresh, entry, framing.read_metadata(fresh, entry["metadata"]))
    footer = framing.dump_metadata(
        {"rows": old.row_count, "properties": dict(properties), "columns": output.entries}
    )
    return [*output.parts, footer, framing.trailer(footer)]


class _Bytes:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size_bytes = len(data)

    def read(self, offset: int, size_bytes: int) -> bytes:
        return self._data[offset : offset + size_bytes]


class _Output:
    def __init__(self) -> None:
        self.parts = [framing.header()]
        self.entries: list[dict[str, Any]] = []
        self._size_bytes = framing.HEADER_BYTES

    def copy_column(self, source: ByteSource, entry: dict[str, Any], metadata: Any) -> None:
        start = self._size_bytes
        leaves = [self._copy_leaf(source, leaf) for leaf in metadata["leaves"]]
        moved = framing.dump_metadata(metadata | {"leaves": leaves})
        extent = self._append(moved, zlib.crc32(moved))
        self.entries.append(entry | {"metadata": extent, "bytes": self._size_bytes - start})

    def _copy_leaf(self, source: ByteSource, leaf: dict[str, Any]) -> dict[str, Any]:
        pages = [self._append(framing.read_extent(source, at), at[2]) for at in leaf["pages"]]
        if "dictionary" in leaf:
            leaf = leaf | {"dictionary": self._copy_leaf(source, leaf["dictionary"])}
        return leaf | {"pages": pages}

    def _append(self, data: bytes, checksum: int) -> framing.Extent:
        self.parts.append(data)
        self._size_bytes += len(data)
        return [self._size_bytes - len(data), len(data), checksum]
