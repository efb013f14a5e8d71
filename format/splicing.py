"""Makes a container from others' columns, as they are encoded, and some new ones."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pyarrow as pa

from stylobate.format import framing
from stylobate.format.container import ByteSource, Container
from stylobate.format.types import type_to_json
from stylobate.format.writer import encode_container

_ORDINAL_DIGITS = 18


def widening_factor(old: pa.DataType, new: pa.DataType) -> int | None:
    """What the ordinals are multiplied by, if that alone makes every `old` value a `new` one."""
    before, after = _ordinal_range(old), _ordinal_range(new)
    if before is None or after is None:
        return None
    (low, high, scale), (new_low, new_high, new_scale) = before, after
    if new_scale < scale or high >= 1 << 63:
        return None
    factor: int = 10 ** (new_scale - scale)
    fits = new_low <= low * factor and high * factor <= new_high
    return factor if fits and (factor == 1 or high * factor < 10**_ORDINAL_DIGITS) else None


def _ordinal_range(type_: pa.DataType) -> tuple[int, int, int] | None:
    """The least, the greatest and the scale, for types whose ordinals are their digits."""
    if pa.types.is_decimal(type_):
        return 1 - 10**type_.precision, 10**type_.precision - 1, type_.scale
    if pa.types.is_signed_integer(type_):
        return -(1 << type_.bit_width - 1), (1 << type_.bit_width - 1) - 1, 0
    if pa.types.is_unsigned_integer(type_) and type_.bit_width < 64:
        return 0, (1 << type_.bit_width) - 1, 0
    return None


class Splice:
    """A `source` is the bytes of its `old` container. They are checked on the way."""

    def __init__(self, row_count: int, columns: Mapping[int, pa.Array]) -> None:
        self._row_count = row_count
        self._to_encode = dict(columns)
        self._output = framing.Output()

    def copy(self, old: Container, source: ByteSource, column_ids: Collection[int]) -> None:
        with framing.naming_damage(f"container {old.name}"):
            for entry, metadata in _columns(source, column_ids):
                anchors = (leaf.get("anchor", entry["id"]) for leaf in metadata["leaves"])
                if all(anchor in column_ids for anchor in anchors):
                    self._copy_column(source, entry, metadata)
                else:  # Its pages hold differences from a column that is gone.
                    self._to_encode[entry["id"]] = old.read(entry["id"])

    def widen(
        self, old: Container, source: ByteSource, old_id: int, new_id: int, type_: pa.DataType
    ) -> None:
        """Copy a column under a type for which it has a `widening_factor`. Its codes stay."""
        factor = widening_factor(old.column_types[old_id], type_)
        assert factor is not None
        with framing.naming_damage(f"container {old.name}"):
            ((entry, metadata),) = _columns(source, [old_id])
            (leaf,), stored_type = metadata["leaves"], type_to_json(type_)
            if "anchor" in leaf:
                values = old.read(old_id)
                if pa.types.is_integer(values.type):  # Arrow casts none to a narrow DECIMAL.
                    values = values.cast(pa.decimal128(19, 0))
                self._to_encode[new_id] = values.cast(type_)
                return
            metadata["leaves"] = [_scaled(leaf, factor) | {"type": stored_type}]
            self._copy_column(source, entry | {"id": new_id, "type": stored_type}, metadata)

    def finish(self, properties: Mapping[str, Any], encodings: Mapping[int, str]) -> list[bytes]:
        """The file's parts, in order."""
        if not self._output.entries:
            return encode_container(self._to_encode, properties=properties, encodings=encodings)
        if self._to_encode:
            fresh = _Bytes(b"".join(encode_container(self._to_encode, encodings=encodings)))
            for entry, metadata in _columns(fresh, self._to_encode):
                self._copy_column(fresh, entry, metadata)
        return self._output.finish(self._row_count, properties)

    def _copy_column(self, source: ByteSource, entry: dict[str, Any], metadata: Any) -> None:
        leaves = [self._copy_leaf(source, leaf) for leaf in metadata["leaves"]]
        self._output.end_column(entry, metadata | {"leaves": leaves})

    def _copy_leaf(self, source: ByteSource, leaf: dict[str, Any]) -> dict[str, Any]:
        append = self._output.append
        pages = [append(framing.read_extent(source, at), at[2]) for at in leaf["pages"]]
        if "dictionary" in leaf:
            leaf = leaf | {"dictionary": self._copy_leaf(source, leaf["dictionary"])}
        return leaf | {"pages": pages}


def _columns(source: ByteSource, column_ids: Collection[int]) -> Iterator[tuple[Any, Any]]:
    """Each one's entry in the footer, and its metadata."""
    for entry in framing.read_footer(source)["columns"]:
        if entry["id"] in column_ids:
            yield entry, framing.read_metadata(source, entry["metadata"])


def _scaled(leaf: dict[str, Any], factor: int) -> dict[str, Any]:
    if "dictionary" in leaf:
        return leaf | {"dictionary": _scaled(leaf["dictionary"], factor)}
    return leaf | {"linear": [number * factor for number in leaf["linear"]]}


class _Bytes:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.size_bytes = len(data)

    def read(self, offset: int, size_bytes: int) -> bytes:
        return self._data[offset : offset + size_bytes]
