"""JSON values read from shredded leaves, touching only those that the question needs."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.steps import Mark, Path
from stylobate.format.types import VARCHAR
from stylobate.format.variant.assembly import Parts, write_json
from stylobate.format.variant.buffers import (
    Integers,
    from_buffers,
    lists_from,
    spread,
    valid_mask,
)
from stylobate.format.variant.entries import Coded, Entries, LeafReader
from stylobate.format.variant.parsed import select_text
from stylobate.format.variant.tape import element_positions
from stylobate.format.variant.tokeniser import ARRAY, DOUBLE, OBJECT
from stylobate.format.variant.values import KIND_NAMES, Convert, Profile, Values, as_json
from stylobate.format.variant.writer import print_doubles, quote, text_scalar

_KIND_OF_LEAF = {name: kind for kind, name in KIND_NAMES.items()}
_KIND_OF_LEAF |= {"shape": OBJECT, "length": ARRAY}
_NOWHERE: dict[str, Any] = {"leaves": {}}


class Stored(Values):
    """Entries `start` to `stop` of one node of a layout, or some of them: see `shredder`."""

    def __init__(
        self,
        node: dict[str, Any],
        reader: LeafReader,
        start: int,
        stop: int,
        picks: Integers | None = None,
    ) -> None:
        self.node, self._reader, self._entries = node, reader, Entries(start, stop, picks)
        self.leaves: dict[str, int] = node["leaves"]
        self.count = self._entries.size
        self.kinds = self.kinds_of(node)

    @staticmethod
    def kinds_of(node: dict[str, Any]) -> frozenset[int]:
        return frozenset(_KIND_OF_LEAF[name] for name in node["leaves"] if name in _KIND_OF_LEAF)

    def leaf_kinds(self) -> dict[str, int]:
        """The leaves that hold one kind each."""
        return {name: _KIND_OF_LEAF[name] for name in self.leaves if name in _KIND_OF_LEAF}

    def leaf(self, name: str, entries: Entries | None = None) -> pa.Array:
        return self._reader.read(self.leaves[name], entries or self._entries)

    def part(self, kind: int) -> pa.Array:
        if kind == DOUBLE:
            printed = print_doubles(self.doubles())
            spelt = "spelling" in self.leaves
            return pc.coalesce(self.leaf("spelling"), printed) if spelt else printed
        if KIND_NAMES[kind] in self.leaves:
            return self.leaf(KIND_NAMES[kind])
        return write_json(self._parts(frozenset([kind])))

    def json(self) -> pa.Array:
        return write_json(self._parts(self.kinds))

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
        rare = (
            self.leaf("rest_key", self._counted("rest_count")[2])
            if "rest_key" in self.leaves
            else None
        )
        fields = [key for key, _ in self.node.get("fields", ())]
        return fields + ([] if rare is None else pc.unique(rare).to_pylist())

    def fields(self) -> dict[str, Stored]:
        return {key: self._sibling(node) for key, node in self.node.get("fields", ())}

    def elements(self) -> tuple[Integers, pa.Array, Stored]:
        """Of shredded arrays: their offsets, their lengths and their elements."""
        offsets, lengths, entries = self._counted("length")
        return offsets, lengths, Stored(self.node["element"], self._reader, *entries)

    def remainder(self) -> tuple[pa.Array, pa.Array]:
        """The keys and values of all unshredded members."""
        entries = self._counted("rest_count")[2]
        return self.leaf("rest_key", entries), self.leaf("rest_value", entries)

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
            offsets, _, entries = self._counted("rest_count")
            keys, codes = self._coded("rest_key", entries)
            found = np.flatnonzero(pc.equal(keys, text_scalar(key)).fill_null(False))
            found = np.flatnonzero(
                codes == int(found[0]) if len(found) == 1 else np.isin(codes, found)
            )
            if len(found):
                texts = self.leaf("rest_value", entries.among(found))
                owners = np.searchsorted(offsets, found, "right") - 1
                return spread(select_text(texts, [(path, convert)])[0], owners, self.count)
        return self._select_nothing(path, convert)

    def _select_nothing(self, path: Path, convert: Convert) -> pa.Array:
        type_ = pa.int64() if Mark.LENGTH in path else convert(self._nowhere()).type
        for _ in range(path.count(Mark.EACH)):
            type_ = pa.list_(type_)
        return pa.nulls(self.count, type_)

    def _nowhere(self) -> Stored:
        return Stored(_NOWHERE, self._reader, 0, 0)

    def _sibling(self, node: dict[str, Any]) -> Stored:
        return Stored(node, self._reader, *self._entries)

    def _coded(self, name: str, entries: Entries | None = None) -> Coded:
        return self._reader.coded(self.leaves[name], entries or self._entries)

    def _counted(self, name: str) -> tuple[Integers, pa.Array, Entries]:
        return self._reader.counted(self.leaves[name], self.node[f"{name}_extent"], self._entries)

    def _parts(self, kinds: frozenset[int]) -> Parts:
        parts = Parts(self.count)
        for name, kind in self.leaf_kinds().items():
            if kind not in kinds:
                continue
            if name == "length":
                offsets, lengths, elements = self.elements()
                parts.arrays = valid_mask(lengths), offsets, elements._parts(elements.kinds)
            elif name == "shape":
                self._add_members(parts)
            else:
                values, codes = self._coded(name)
                texts = print_doubles(values) if kind == DOUBLE else as_json(values, kind)
                parts.texts.append(Coded(texts, codes))
        if DOUBLE in kinds and "spelling" in self.leaves:
            parts.texts.append(self._coded("spelling"))
        return parts

    def _add_members(self, parts: Parts) -> None:
        parts.shapes = self._coded("shape")
        parts.fields = {key: member._parts(member.kinds) for key, member in self.fields().items()}
        if "rest_key" in self.leaves:
            offsets, _, entries = self._counted("rest_count")
            keys, codes = self._coded("rest_key", entries)
            texts = Coded(quote(keys), codes), self._coded("rest_value", entries)
            parts.remainder = (
                offsets,
                Parts(entries.size, [texts[0]]),
                Parts(entries.size, [texts[1]]),
            )
