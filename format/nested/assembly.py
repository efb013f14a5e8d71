"""Reads lists, structs and maps, or paths into them, from the columns that `levels` writes.

Each read gives one *entry* for each row, or for each element of the nearest list above.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.format.extents import STRIDE, ReadLeaf
from stylobate.format.intrinsics import natural
from stylobate.format.nested.levels import Node
from stylobate.format.steps import Contains, Mark, Path
from stylobate.format.variant.buffers import (
    Integers,
    Mask,
    from_buffers,
    lists_from,
    spread,
)
from stylobate.format.variant.tape import element_positions
from stylobate.runtime.kernels import kernel

# Gives a path in a range of slots of a column that is not nested: type, layout, path, start, stop.
SelectLeaves: TypeAlias = Callable[[pa.DataType, Node, Path, int, int], pa.Array]


class _Place(NamedTuple):
    """A node, and the levels at which a slot reaches it."""

    type: pa.DataType
    node: Node
    list_depth: int = 0
    definition: int = 0  # With all its ancestors present.
    entry_definition: int = 0  # With an element in the nearest list above.

    @property
    def children(self) -> list["_Place"]:
        nodes, type_ = self.node["children"], self.type
        if pa.types.is_struct(type_):
            types = [field.type for field in type_]
            levels = self.list_depth, self.definition + 1, self.entry_definition
        else:
            is_map = pa.types.is_map(type_)
            types = [type_.key_type, type_.item_type] if is_map else [type_.value_type]
            levels = self.list_depth + 1, self.definition + 2, self.definition + 2
        return [_Place(*child, *levels) for child in zip(types, nodes, strict=True)]


class _Levels(NamedTuple):
    first_slot: int
    repetition: NDArray[Any]
    definition: NDArray[Any]


class Assembler:
    """Rows `start` to `stop` of one column."""

    def __init__(self, read_leaf: ReadLeaf, select: SelectLeaves, start: int, stop: int) -> None:
        self._read_leaf, self._select_leaves = read_leaf, select
        self._start, self._stop = start, stop
        self._levels_read: dict[int, _Levels] = {}

    def select(self, type_: pa.DataType, layout: Node, path: Path) -> pa.Array:
        return self._select(_Place(type_, layout), path)

    def _select(self, place: _Place, path: Path) -> pa.Array:
        if not path:
            return self._whole(place)
        step, rest = path[0], path[1:]
        if pa.types.is_struct(place.type):
            return self._child(place, place.type.get_field_index(step), rest)
        valid, offsets = self._entries(place)
        if step is Mark.LENGTH:
            return from_buffers(pa.int64(), valid, np.diff(offsets))
        if step is Mark.EACH:
            return lists_from(offsets, self._child(place, -1, rest), valid)
        if isinstance(step, int) and not pa.types.is_map(place.type):
            positions, exists = element_positions(offsets, step - (step > 0))
            indices = from_buffers(pa.int64(), exists & (step != 0), positions)
            return self._child(place, 0, rest).take(indices)
        keys = self._child(place, 0, ())
        wanted = pa.scalar(step.value if isinstance(step, Contains) else step, keys.type)
        found = np.flatnonzero(pc.equal(keys, wanted).fill_null(False))
        owners = np.searchsorted(offsets, found, "right") - 1
        if isinstance(step, Contains):
            return pa.array(np.bincount(owners, minlength=len(valid)) > 0, mask=~valid)
        return spread(self._child(place, 1, rest).take(found), owners, len(valid))

    def _whole(self, place: _Place) -> pa.Array:
        children = [self._child(place, index, ()) for index in range(len(place.node["children"]))]
        valid, offsets = self._entries(place)
        nulls = None if valid.all() else pa.array(~valid)
        if pa.types.is_struct(place.type):
            return pa.StructArray.from_arrays(children, fields=list(place.type), mask=nulls)
        if pa.types.is_map(place.type):
            bounds = pa.array(offsets, pa.int32())
            return pa.MapArray.from_arrays(bounds, *children, place.type, mask=nulls)
        return lists_from(offsets, children[0], valid)

    def _child(self, parent: _Place, index: int, path: Path) -> pa.Array:
        child = parent.children[index]
        if pa.types.is_nested(child.type):
            return self._select(child, path)
        if child.list_depth == 0:
            return self._select_leaves(child.type, child.node, path, self._start, self._stop)
        levels = self._levels(parent)
        first, stop = levels.first_slot, levels.first_slot + len(levels.definition)
        slots = self._select_leaves(child.type, child.node, path, first, stop)
        entries = levels.definition >= child.entry_definition
        return slots if entries.all() else slots.filter(entries)

    def _entries(self, place: _Place) -> tuple[Mask, Integers]:
        """Which entries are not NULL and, if they are lists, the offsets of their elements."""
        _, repetition, definition = self._levels(place)
        valid, offsets = (
            np.empty(len(definition) + 1, np.bool_),
            np.empty(len(definition) + 1, np.int64),
        )
        levels = place.list_depth, place.entry_definition, place.definition
        count = _find_entries(repetition, definition, *levels, valid, offsets)
        return valid[:count], offsets[: count + 1]

    def _levels(self, place: _Place) -> _Levels:
        """The node's own levels, or a descendant's, which describe it just as well."""
        while "levels" not in place.node:
            place = place.children[0]
        if id(place.node) not in self._levels_read:
            stored = place.node["levels"]
            first, repetition = self._read_repetition(stored)
            if "definition" in stored:
                leaf = self._read_leaf(stored["definition"], first, first + len(repetition))
                definition = leaf.to_numpy()
            else:
                deepest = place.definition + (1 if pa.types.is_struct(place.type) else 2)
                definition = np.full(len(repetition), deepest, np.int16)
            self._levels_read[id(place.node)] = _Levels(first, repetition, definition)
        return self._levels_read[id(place.node)]

    def _read_repetition(self, stored: Node) -> tuple[int, NDArray[Any]]:
        """The range's first slot, and its repetition levels."""
        if "repetition" not in stored:
            return self._start, np.zeros(self._stop - self._start, np.int16)
        before, after = self._start // STRIDE, -(-self._stop // STRIDE)
        first = stored["extent"][before]
        levels = self._read_leaf(stored["repetition"], first, stored["extent"][after]).to_numpy()
        row_starts = np.append(np.flatnonzero(levels == 0), len(levels))
        low, high = (int(row_starts[row - before * STRIDE]) for row in (self._start, self._stop))
        return first + low, levels[low:high]


@kernel("int64(ro(int16), ro(int16), int64, int64, int64, boolean[::1], int64[::1])")
def _find_entries(
    repetition: Any,
    definition: Any,
    list_depth: int,
    entry_definition: int,
    own_definition: int,
    valid: Any,
    offsets: Any,
) -> int:
    """Every slot is written as the next entry, and is kept if it begins one. Gives their count."""
    count = elements = 0
    for slot in range(len(definition)):
        valid[natural(count)], offsets[count] = definition[slot] > own_definition, elements
        count += (repetition[slot] <= list_depth) & (definition[slot] >= entry_definition)
        elements += (repetition[slot] <= list_depth + 1) & (definition[slot] >= own_definition + 2)
    offsets[count] = elements
    return count
