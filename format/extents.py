"""Finds a row range in leaves that hold several entries for each row.

An extent is a list of checkpoints: how many entries precede every `STRIDE`-th row, then the total.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

STRIDE = 16_384

# Gives entries `start` to `stop` of the leaf with that index.
ReadLeaf: TypeAlias = Callable[[int, int, int], pa.Array]


def checkpoints(offsets: NDArray[Any]) -> list[int]:
    """The extent of rows that start at `offsets`, whose last entry is the total."""
    return [*offsets[:-1:STRIDE].tolist(), int(offsets[-1])]


def counted_offsets(
    read_leaf: ReadLeaf, leaf: int, extent: list[int], start: int, stop: int
) -> tuple[int, NDArray[np.int64], pa.Array]:
    """From a leaf of counts: the range's first entry, offsets from there, and the counts."""
    skipped = start % STRIDE
    counts = read_leaf(leaf, start - skipped, stop)
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts.fill_null(0).to_numpy(), out=offsets[1:])
    if (offsets[1:] < offsets[:-1]).any():
        raise ValueError("a count is negative")
    first = extent[start // STRIDE] + int(offsets[skipped])
    return first, offsets[skipped:] - offsets[skipped], counts[skipped:]
