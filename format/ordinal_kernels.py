"""Numbering ordinals, several times quicker than Arrow's dictionary encoding."""

from typing import Any

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from stylobate.format.ordinals import Mask, Ordinals
from stylobate.runtime.kernels import inlined, kernel

_FIRST_CAPACITY = 8192
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def number_ordinals(ordinals: Ordinals, valid: Mask | None) -> Ordinals:
    """Give the distinct values, and overwrite each row with its place among them, or -1."""
    valid = np.empty(0, np.bool_) if valid is None else valid
    distinct, row, count = np.empty(0, np.int64), 0, 0
    while row < len(ordinals):
        capacity = min(len(ordinals), max(_FIRST_CAPACITY, 8 * count))
        distinct = np.concatenate([distinct, np.empty(capacity - count, np.int64)])
        index = np.zeros(2 << (capacity - 1).bit_length(), np.uint32)
        row, count = _number(ordinals, valid, row, distinct, count, index)
    return distinct[:count]


@inlined
def _slot(value: int, distinct: Ordinals, index: NDArray[np.uint32]) -> Any:
    """Where the index has the value's number plus 1, or else has room for it."""
    last, mixed = uint64(len(index) - 1), uint64(value) * _GOLDEN
    slot = (mixed ^ mixed >> uint64(32)) * _GOLDEN >> uint64(32) & last
    while index[slot] and distinct[uint64(index[slot]) - uint64(1)] != value:
        slot = slot + uint64(1) & last
    return slot


@kernel("UniTuple(int64, 2)(int64[::1], ro(boolean), int64, int64[::1], int64, uint32[::1])")
def _number(
    values: Ordinals,
    valid: Mask,
    first_row: int,
    distinct: Ordinals,
    count: int,
    index: NDArray[np.uint32],
) -> tuple[int, int]:
    """Go on from `first_row` until `distinct` is full; give the row reached and its count."""
    for entry in range(count):
        index[_slot(distinct[entry], distinct, index)] = entry + 1
    for row in range(uint64(first_row), uint64(len(values))):
        if len(valid) and not valid[row]:
            values[row] = -1
            continue
        slot = _slot(values[row], distinct, index)
        if not index[slot]:
            if count == len(distinct):
                return int64(row), count
            distinct[count] = values[row]
            index[slot] = count = count + 1
        values[row] = int64(index[slot]) - 1
    return len(values), count
