"""JSON values read from shredded leaves, touching only those that the question needs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.extents import ReadLeaf, counted_offsets
from stylobate.format.steps import Mark, Path
from stylobate.format.types import VARCHAR
from stylobate.format.variant.buffers import (
    Integers,
    from_buffers,
    lists_from,
    spread,
    text_buffers,
    valid_mask,
)
from stylobate.format.variant.parsed import select_text
from stylobate.format.variant.tape import element_positions
from stylobate.format.variant.tokeniser import ARRAY, DOUBLE, OBJECT
from stylobate.format.variant.values import KIND_NAMES, Convert, Profile, Values
from stylobate.format.variant.writer import enclose, print_doubles, quote, text_scalar

_KIND_OF_LEAF = {name: kind for kind, name in KIND_NAMES.items()}
_KIND_OF_LEAF |= {"shape": OBJECT, "length": ARRAY}
_NOWHERE: dict[str, Any] = {"leaves": {}}


class Remainder(NamedTuple):
    """The unshredded members of object `i` are those from `offsets[i]` to `offsets[i + 1]`."""

    offsets: Integers
    keys: pa.Array
    first: int


class Stored(Values):
    """Entries `start` to `stop` of one node of a layout: see `shredder`."""

    def __init__(self, node: dict[str, Any], read_leaf: ReadLeaf, start: int, stop: int) -> None:
        self.node, self._read_leaf, self._start, self._stop = node, read_leaf, start, stop
        self.leaves: dict[str, int] = node["leaves"]
        self.count = stop - start
        self.kinds = self.kinds_of(node)

    @staticmethod
    def kinds_of(node: dict[str, Any]) -> frozenset[int]:
        return frozenset(_KIND_OF_LEAF[name] for name in node["leaves"] if name in _KIND_OF_LEAF)

    def leaf_kinds(self) -> dict[str, int]:
        """The leaves that hold one kind each."""
        return {name: _KIND_OF_LEAF[name] for name in self.leaves if name in _KIND_OF_LEAF}

    def leaf(self, name: str) -> pa.Array:
        return self._read_leaf(self.leaves[name], self._start, self._stop)

    def part(self, kind: int) -> pa.Array:
        if kind == DOUBLE:
            printed = print_doubles(self.doubles())
            spelt = "spelling" in self.leaves
            return pc.coalesce(self.leaf("spelling"), printed) if spelt else printed
        if KIND_NAMES[kind] in self.leaves:
            return self.leaf(KIND_NAMES[kind])
        return self._assemble_objects() if kind == OBJECT else self._assemble_arrays()

    def doubles(self) -> pa.Array:
        return self.leaf("double")

    def profile(self) -> Profile:
        return Profile(self.kinds, "past" in self.node, self.node.get("past") == "hugeint")

    def lengths(self) -> pa.Array:
        if "array" in self.leaves:
            return select_text(self.leaf("array"), [((), lambda values: values.lengths())])[0]
        return self.leaf("length") if "length" in self.leaves else pa.nulls(self.count, pa.int64())

    def keys(self) -> list[str]:
        if "object" in self.leaves:
            listed = select_text(self.leaf("object"), [((), lambda v: pa.array(v.keys(), VARCHAR))])
            return list(dict.fromkeys(listed[0].to_pylist()))
        rare = pc.unique(self.remainder().keys).to_pylist() if "rest_key" in self.leaves else []
        return [key for key, _ in self.node.get("fields", ())] + rare

    def fields(self) -> dict[str, Stored]:
        return {key: self._sibling(node) for key, node in self.node.get("fields", ())}

    def elements(self) -> tuple[Integers, pa.Array, Stored]:
        """Of shredded arrays: their offsets, their lengths and their elements."""
        first, offsets, lengths = self._counted("length")
        stop = first + int(offsets[-1])
        return offsets, lengths, Stored(self.node["element"], self._read_leaf, first, stop)

    def remainder(self) -> Remainder:
        first, offsets, _ = self._counted("rest_count")
        keys = self._read_leaf(self.leaves["rest_key"], first, first + int(offsets[-1]))
        return Remainder(offsets, keys, first)

    def remainder_values(self, remainder: Remainder) -> pa.Array:
        stop = remainder.first + len(remainder.keys)
        return self._read_leaf(self.leaves["rest_value"], remainder.first, stop)

    def select(self, path: Path, convert: Convert) -> pa.Array:
        if not path:
            return convert(self)
        step = path[0]
        if step is Mark.LENGTH:
            return self.lengths()
        unshredded = "object" if isinstance(step, str) else "array"
        if unshredded in self.leaves:
            return select_text(self.leaf(unshredded), [(path, convert)])[0]
        if isinstance(step, str):
            return self._select_member(step, path[1:], convert)
        if "length" not in self.leaves:
            return self._select_nothing(path, convert)
        offsets, lengths, elements = self.elements()
        selected = elements.select(path[1:], convert)
        if isinstance(step, int):
            positions, exists = element_positions(offsets, step)
            return selected.take(from_buffers(pa.int64(), exists, positions))
        return lists_from(offsets, selected, valid_mask(lengths))

    def _select_member(self, key: str, path: Path, convert: Convert) -> pa.Array:
        for name, node in self.node.get("fields", ()):
            if name == key:
                return self._sibling(node).select(path, convert)
        if "rest_key" in self.leaves:
            remainder = self.remainder()
            found = pc.indices_nonzero(pc.equal(remainder.keys, text_scalar(key))).to_numpy()
            if len(found):
                texts = self.remainder_values(remainder).take(found)
                owners = np.searchsorted(remainder.offsets, found.astype(np.int64), "right") - 1
                return spread(select_text(texts, [(path, convert)])[0], owners, self.count)
        return self._select_nothing(path, convert)

    def _select_nothing(self, path: Path, convert: Convert) -> pa.Array:
        type_ = pa.int64() if Mark.LENGTH in path else convert(self._nowhere()).type
        for _ in range(path.count(Mark.EACH)):
            type_ = pa.list_(type_)
        return pa.nulls(self.count, type_)

    def _nowhere(self) -> Stored:
        return Stored(_NOWHERE, self._read_leaf, 0, 0)

    def _sibling(self, node: dict[str, Any]) -> Stored:
        return Stored(node, self._read_leaf, self._start, self._stop)

    def _counted(self, name: str) -> tuple[int, Integers, pa.Array]:
        extent = self.node[f"{name}_extent"]
        return counted_offsets(self._read_leaf, self.leaves[name], extent, self._start, self._stop)

    def _assemble_arrays(self) -> pa.Array:
        offsets, lengths, elements = self.elements()
        items = np.arange(elements.count)
        return enclose(b"[]", offsets, valid_mask(lengths), elements.json(), items)

    def _assemble_objects(self) -> pa.Array:
        shapes = self.leaf("shape")
        shape_bytes, byte_offsets = text_buffers(shapes)
        if (byte_offsets & 1).any():
            raise ValueError("a shredded object's list of members is cut short")
        slots, offsets = shape_bytes.copy().view(np.uint16), byte_offsets // 2
        fields = self.fields()
        texts = [values.json() for values in fields.values()]
        owners = np.repeat(np.arange(self.count), np.diff(offsets))
        items = (slots.astype(np.int64) - 1) * self.count + owners
        if "rest_key" in self.leaves:
            remainder = self.remainder()
            keys, values = quote(remainder.keys), self.remainder_values(remainder)
            texts.append(pc.binary_join_element_wise(keys, values, text_scalar(":")))
            items[slots == 0] = len(fields) * self.count + np.arange(len(keys))
        prefixes = ["", *(f"{key}:" for key in quote(pa.array(list(fields), VARCHAR)).to_pylist())]
        pooled = pa.concat_arrays(texts or [pa.array([], VARCHAR)])
        return enclose(b"{}", offsets, valid_mask(shapes), pooled, items, prefixes, slots)
