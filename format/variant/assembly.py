"""Writes shredded values as JSON text, in one pass over their shapes.

Every piece of text is an *item* in one pool: a scalar, a field's key, or an object's shape. A leaf
with a dictionary adds each of its values to the pool only once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.format.intrinsics import LANES, append_bytes, natural
from stylobate.format.types import VARCHAR
from stylobate.format.variant.buffers import (
    Bytes,
    Integers,
    Mask,
    offsets_of,
    strings_from,
    text_buffers,
)
from stylobate.format.variant.entries import Coded
from stylobate.format.variant.tokeniser import COLON, COMMA, OPEN_BRACE, OPEN_BRACKET
from stylobate.format.variant.writer import quote
from stylobate.runtime.kernels import inlined, kernel

# The columns of `nodes`: where its entries' items start; the first of its items that is a shape;
# where its offsets to elements and to the remainder start; its elements' node; its first field's
# node, which the remainder's keys and values precede, and their count. Its key is item `node`.
_ITEMS, _SHAPES, _ELEMENT_BOUNDS, _REST_BOUNDS, _ELEMENT, _FIELDS, _FIELD_COUNT = range(7)
_NONE, _IS_ARRAY = -1, -2
_DAMAGED = -1
_TRIAL_BYTES = 1 << 16  # The first rows tell about how much room the others need.
_GUESS_BYTES_MAX = 1 << 27


@dataclass(slots=True)
class Parts:
    """What `count` entries of one node are made of."""

    count: int
    texts: list[Coded] = field(default_factory=list)  # JSON. A later one overrides an earlier.
    arrays: tuple[Mask, Integers, "Parts"] | None = None  # Which they are, offsets, elements.
    shapes: Coded | None = None
    fields: dict[str, "Parts"] = field(default_factory=dict)
    remainder: tuple[Integers, "Parts", "Parts"] | None = None  # Offsets, keys, values.


def write_json(root: Parts) -> pa.Array:
    tables = _Tables(root)
    pool, bounds = np.concatenate(tables.texts), offsets_of(np.concatenate(tables.sizes))
    arguments = tables.nodes, tables.items, np.concatenate(tables.offsets), pool, bounds
    stack = np.empty(5 * len(tables.nodes), np.int64)
    offsets, out = np.zeros(root.count + 1, np.int64), np.empty(_TRIAL_BYTES, np.uint8)
    done = 0
    while (done := _write(*arguments, stack, done, out, offsets)) < root.count:
        if done == _DAMAGED:
            raise ValueError("an object or array lacks a value that it lists")
        written = out[: offsets[done]]
        expected = len(written) * root.count // max(done, 1) * 9 // 8
        out = np.empty(max(2 * len(out), min(expected, _GUESS_BYTES_MAX)), np.uint8)
        out[: len(written)] = written
    return strings_from(out, offsets, tables.items[: root.count] != _NONE)


class _Tables:
    def __init__(self, root: Parts) -> None:
        self.texts: list[Bytes] = []
        self.sizes: list[Integers] = []
        self.offsets: list[Integers] = [np.empty(0, np.int64)]
        self._item_count = self._offset_count = 0
        parts, keys, rows = [root], [""], []
        for part in parts:  # It grows, so that siblings are neighbours.
            row = [0, 0, _NONE, _NONE, _NONE, 0, len(part.fields)]
            if part.arrays is not None:
                row[_ELEMENT_BOUNDS], row[_ELEMENT] = self._add_offsets(part.arrays[1]), len(parts)
                parts.append(part.arrays[2])
            if part.remainder is not None:
                row[_REST_BOUNDS] = self._add_offsets(part.remainder[0])
                parts += part.remainder[1:]
            row[_FIELDS] = len(parts)
            keys += [""] * (len(parts) - len(keys)) + list(part.fields)
            parts += part.fields.values()
            rows.append(row)
        self._add_texts(quote(pa.array(keys, VARCHAR)))
        self.nodes = np.array(rows, np.int64)
        self.items = np.full(sum(part.count for part in parts), _NONE, np.int32)
        self._place_items(parts)

    def _place_items(self, parts: Sequence[Parts]) -> None:
        start = 0
        for node, part in zip(self.nodes, parts, strict=True):
            items = self.items[start : start + part.count]
            for values, codes in part.texts:
                _place(codes, len(values), self._add_texts(values), items)
            node[_ITEMS], node[_SHAPES] = start, self._item_count
            if part.shapes is not None:
                values, codes = part.shapes
                _place(codes, len(values), self._add_texts(values), items)
            if part.arrays is not None:
                items[part.arrays[0]] = _IS_ARRAY
            start += part.count

    def _add_texts(self, texts: pa.Array) -> int:
        text, offsets = text_buffers(texts)
        self.texts.append(text)
        self.sizes.append(offsets[1:] - offsets[:-1])
        self._item_count += len(texts)
        return self._item_count - len(texts)

    def _add_offsets(self, offsets: Integers) -> int:
        self.offsets.append(offsets)
        self._offset_count += len(offsets)
        return self._offset_count - len(offsets)


@kernel(*(f"void(ro(uint{bits}), int64, int64, int32[::1])" for bits in (8, 16, 32)))
def _place(codes: Any, null_code: int, first_item: int, items: Any) -> None:
    for entry in range(len(items)):
        items[entry] = first_item + codes[entry] if codes[entry] < null_code else items[entry]


@inlined
def _put(pool: Any, bounds: Any, item: int, after: int, out: Any, at: int) -> int:
    """An item and one more byte. Past the end of `out`, it only counts."""
    start = bounds[natural(item)]
    size = bounds[natural(item + 1)] - start
    if at + size + LANES < len(out):
        append_bytes(out, at, pool, start, size)
        out[natural(at + size)] = after
    return int(at + size + 1)


@inlined
def _push(stack: Any, top: int, frame: Any) -> None:
    for index in range(len(frame)):
        stack[natural(top + index)] = frame[index]


@inlined
def _pop(stack: Any, top: int) -> Any:
    top = natural(top)
    return stack[top], stack[top + 1], stack[top + 2], stack[top + 3], stack[top + 4]


@kernel(
    "int64(int64[:, ::1], ro(int32), ro(int64), ro(uint8), ro(int64), int64[::1], int64,"
    " uint8[::1], int64[::1])"
)
def _write(
    nodes: Any,
    items: Any,
    offsets: Any,
    pool: Any,
    bounds: Any,
    stack: Any,
    first_row: int,
    out: Any,
    ends: Any,
) -> int:
    """Go on from `first_row` until `out` is full, and give the row reached.

    The innermost open container is `parent`'s entry `owner`. `position` runs to `end` over its
    elements, or over its shape's bytes. Each value is followed by a comma, or else overwrites it.
    """
    at, room = ends[first_row], len(out) - LANES
    for row in range(first_row, len(ends) - 1):
        node, entry, depth = 0, row, 0
        parent = owner = position = end = rest = 0
        while items[row] != _NONE:
            item = items[natural(nodes[natural(node), _ITEMS] + entry)]
            if item == _NONE:
                return _DAMAGED
            if 0 <= item < nodes[node, _SHAPES]:
                at = _put(pool, bounds, item, COMMA, out, at)
            else:
                _push(stack, 5 * depth, (parent, owner, position, end, rest))
                parent, owner, rest, depth = node, entry, 0, depth + 1
                if item == _IS_ARRAY:
                    place, owner = nodes[node, _ELEMENT_BOUNDS] + entry, _IS_ARRAY
                    position, end = offsets[natural(place)], offsets[natural(place + 1)]
                else:
                    position, end = bounds[item], bounds[item + 1]
                out[natural(at)] = OPEN_BRACKET if item == _IS_ARRAY else OPEN_BRACE
                at += 1 + (position == end)
            while depth and position >= end and at < room:
                out[natural(at - 1)] = (OPEN_BRACKET if owner == _IS_ARRAY else OPEN_BRACE) + 2
                out[natural(at)] = COMMA
                at, depth = at + 1, depth - 1
                parent, owner, position, end, rest = _pop(stack, 5 * depth)
            if at >= room:
                return row
            if not depth:
                at -= 1
                break
            if owner == _IS_ARRAY:
                node, entry, position = nodes[natural(parent), _ELEMENT], position, position + 1
                continue
            if position + 2 > end:
                return _DAMAGED
            slot = pool[natural(position)] + 256 * pool[natural(position + 1)]
            node, entry, position = nodes[natural(parent), _FIELDS] + slot - 1, owner, position + 2
            if 0 < slot <= nodes[parent, _FIELD_COUNT]:
                key = node
            else:
                place = nodes[parent, _REST_BOUNDS]
                if (
                    slot
                    or place == _NONE
                    or offsets[place + owner] + rest >= offsets[place + owner + 1]
                ):
                    return _DAMAGED
                entry, rest = offsets[place + owner] + rest, rest + 1
                key = items[nodes[node - 1, _ITEMS] + entry]
                if key == _NONE:
                    return _DAMAGED
            at = _put(pool, bounds, key, COLON, out, at)
            if at >= room:
                return row
        ends[row + 1] = at
    return len(ends) - 1
