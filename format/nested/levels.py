"""Splits a list, struct or map column into Dremel columns.

A leaf has a *slot* for each of its values, and one for each NULL or empty ancestor that stands in
the way. The repetition level says which list goes on at the slot (0: a new row), and the definition
level how far down it gets: 1 for each struct or list that is not NULL, 1 more for each list that
is not empty. For `[[1, NULL], [], NULL]` as three rows of INTEGER[]:

    values      1  NULL  NULL  NULL
    repetition  0  1     0     0
    definition  2  2     1     0

A leaf keeps its own NULLs, so siblings share their parent's levels, and a leaf outside all lists is
an ordinary column. Levels that are the same in every slot are left out. A map is a list with two
children.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.extents import checkpoints
from stylobate.format.variant.buffers import from_buffers, offsets_of, valid_mask

Node: TypeAlias = dict[str, Any]
# Appends the leaves of a column that is not nested, and gives its layout.
AddLeaves: TypeAlias = Callable[[pa.Array, list[Any]], Node]


@dataclass(frozen=True, slots=True)
class _Slots:
    positions: NDArray[np.int64]  # In the array being split; -1 where an ancestor is in the way.
    definition: NDArray[np.int16]
    repetition: NDArray[np.int16]
    list_depth: int = 0
    definition_max: int = 0
    repetition_layout: Node | None = None


def shred_nested(array: pa.Array, leaves: list[Any], add_leaves: AddLeaves) -> Node:
    """Append the column's leaves and levels to `leaves`, and give its layout."""
    zeros = np.zeros(len(array), np.int16)
    return _split(array, _Slots(np.arange(len(array)), zeros, zeros), leaves, add_leaves)


def _split(array: pa.Array, slots: _Slots, leaves: list[Any], add_leaves: AddLeaves) -> Node:
    if not pa.types.is_nested(array.type):
        alive = slots.positions >= 0
        return add_leaves(array.take(from_buffers(pa.int64(), alive, slots.positions)), leaves)
    slots = _enter_valid(array, slots)
    if pa.types.is_struct(array.type):
        children = [array.field(index) for index in range(array.type.num_fields)]
    else:
        slots = _enter_elements(array, slots, leaves)
        is_map = pa.types.is_map(array.type)
        children = [array.values.field(0), array.values.field(1)] if is_map else [array.values]
    node: Node = {"children": [_split(child, slots, leaves, add_leaves) for child in children]}
    if not children or not all(pa.types.is_nested(child.type) for child in children):
        node["levels"] = dict(slots.repetition_layout or {})
        if (slots.definition != slots.definition_max).any():
            node["levels"]["definition"] = len(leaves)
            leaves.append(pa.array(slots.definition))
    return node


def _enter_valid(array: pa.Array, slots: _Slots) -> _Slots:
    valid = np.append(valid_mask(array), False)[slots.positions]
    return replace(
        slots,
        positions=np.where(valid, slots.positions, -1),
        definition=slots.definition + valid,
        definition_max=slots.definition_max + 1,
    )


def _enter_elements(array: pa.Array, slots: _Slots, leaves: list[Any]) -> _Slots:
    offsets = array.offsets.to_numpy() if len(array) else np.zeros(1, np.int64)
    lengths = np.append(np.diff(offsets), 0)[slots.positions]
    counts = np.maximum(lengths, 1)
    firsts = offsets_of(counts)
    filled = np.repeat(lengths > 0, counts)
    positions = np.repeat(offsets[slots.positions] - firsts[:-1], counts) + np.arange(firsts[-1])
    repetition = np.full(firsts[-1], slots.list_depth + 1, np.int16)
    repetition[firsts[:-1]] = slots.repetition
    layout = None
    if repetition.any():
        row_starts = np.append(np.flatnonzero(repetition == 0), len(repetition))
        layout = {"repetition": len(leaves), "extent": checkpoints(row_starts)}
        leaves.append(pa.array(repetition))
    return _Slots(
        np.where(filled, positions, -1),
        np.repeat(slots.definition, counts) + filled,
        repetition,
        slots.list_depth + 1,
        slots.definition_max + 1,
        layout,
    )
