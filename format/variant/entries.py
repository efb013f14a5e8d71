"""Reads some of a leaf's entries. A reader of cached leaves can do so without decoding the rest."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.extents import ReadLeaf, counted_offsets
from stylobate.format.variant.buffers import Integers, offsets_of, valid_mask


class Entries(NamedTuple):
    """Those from `start` to `stop`, or only the ascending `picks` among them."""

    start: int
    stop: int
    picks: Integers | None = None

    @staticmethod
    def at(picks: Integers) -> "Entries":
        return Entries(int(picks[0]), int(picks[-1]) + 1, picks) if len(picks) else Entries(0, 0)

    @property
    def size(self) -> int:
        return self.stop - self.start if self.picks is None else len(self.picks)

    def among(self, places: Integers) -> "Entries":
        return Entries.at(self.start + places if self.picks is None else self.picks[places])

    def pick(self, whole_range: pa.Array) -> pa.Array:
        return whole_range if self.picks is None else whole_range.take(self.picks - self.start)


class Coded(NamedTuple):
    """Entry `i` is `values[codes[i]]`, or NULL if its code is `len(values)`."""

    values: pa.Array
    codes: NDArray[np.unsignedinteger[Any]]

    @staticmethod
    def of(values: pa.Array) -> "Coded":
        codes = np.arange(len(values), dtype=np.uint32)
        if values.null_count:
            codes = np.where(valid_mask(values), codes, np.uint32(len(values)))
        return Coded(values, codes)


class LeafReader:
    """One column's leaves, by index. Asking for entries that a leaf lacks is a ValueError."""

    def __init__(self, read_leaf: ReadLeaf) -> None:
        self._read_leaf = read_leaf

    def __call__(self, index: int, start: int, stop: int) -> pa.Array:
        return self.read(index, Entries(start, stop))

    def read(self, index: int, entries: Entries) -> pa.Array:
        start, stop, _ = entries
        if (
            not 0 <= start <= stop
            or len(values := self._read_leaf(index, start, stop)) != stop - start
        ):
            raise lacking(index, entries)
        return entries.pick(values)

    def coded(self, index: int, entries: Entries) -> Coded:
        return Coded.of(self.read(index, entries))

    def counted(
        self, index: int, extent: list[int], entries: Entries
    ) -> tuple[Integers, pa.Array, Entries]:
        """From a leaf of counts: their sums from 0, the counts, and the entries that they count."""
        first, offsets, counts = counted_offsets(self, index, extent, entries.start, entries.stop)
        if entries.picks is None:
            return offsets, counts, Entries(first, first + int(offsets[-1]))
        places = entries.picks - entries.start
        lengths = offsets[places + 1] - offsets[places]
        sums = offsets_of(lengths)
        below = np.repeat(first + offsets[places] - sums[:-1], lengths) + np.arange(sums[-1])
        return sums, entries.pick(counts), Entries.at(below)


def lacking(index: int, entries: Entries) -> ValueError:
    return ValueError(f"leaf {index} does not have entries {entries.start} to {entries.stop}")
