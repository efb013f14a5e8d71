"""Shows a container with a row for each element of an array, so FLATTEN and UNNEST are scans.

A column whose path goes through EACH has that element's value, and any other column repeats its
row's. The scan filters and aggregates these rows like any others.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stylobate.format.cache import Shelf, Value
from stylobate.format.container import Container
from stylobate.format.leaves import Leaf
from stylobate.format.steps import Mark
from stylobate.format.variant.buffers import Integers, from_buffers, offsets_of
from stylobate.scan.context import ScanStats, Source
from stylobate.scan.paths import ComputedContainer, computed_leaf, leaf_at, read_column
from stylobate.scan.prepared import can_filter
from stylobate.scan.request import Column


class Level(NamedTuple):
    """Arrays to unnest. The path of each level after the first goes through the one before."""

    arrays: Column
    keeps_empty: bool = False  # One row of NULLs stands for a missing or empty array.


def unnest(source: Source, levels: tuple[Level, ...]) -> Source:
    container = _Unnested(source.container, levels)
    hidden = None if source.hidden is None else source.hidden[container.expansion.entries[0]]
    return Source(container, hidden)


@dataclass(frozen=True, slots=True)
class _Expansion:
    """By depth, where 0 is the stored rows and each level's elements follow."""

    entries: list[Integers]  # Each new row's entry at that depth, or -1.
    firsts: list[Integers]  # Each stored row's first entry at that depth.
    offsets: list[Integers]  # Each entry's first element at the next depth.

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.entries, *self.firsts, *self.offsets))


class _Corner(Shelf):
    """The part of a container's shelf that one way of unnesting it uses."""

    def __init__(self, shelf: Shelf, name: Hashable) -> None:
        self.cache, self._shelf, self._name = shelf.cache, shelf, name

    def get(self, key: Hashable, build: Callable[[], Value]) -> Value:
        return self._shelf.get((self._name, key), build)


class _Unnested(ComputedContainer):
    def __init__(self, stored: Container, levels: tuple[Level, ...]) -> None:
        self._stored, self._levels = stored, levels
        self.name, self.properties, self.column_types = stored.name, {}, stored.column_types
        self.shelf = _Corner(stored.shelf, levels)
        self.expansion = self.shelf.get("expansion", self._expand)
        self.row_count = len(self.expansion.entries[0])

    def stored_leaf(self, column: Column) -> Leaf | None:
        is_innermost = column.path.count(Mark.EACH) == len(self._levels)
        is_aligned = is_innermost and not any(level.keeps_empty for level in self._levels)
        if is_aligned and column.id in self.column_types:
            return leaf_at(self._stored, column) or self._narrow_leaf(column)
        return self._narrow_leaf(column)

    def _narrow_leaf(self, column: Column) -> Leaf | None:
        """Worth caching like a stored leaf, which whole documents and lists are not."""
        return computed_leaf(self, column) if column.id >= 0 and can_filter(column.type) else None

    def read_column(
        self, column: Column, start: int, stop: int, stats: ScanStats | None
    ) -> pa.Array:
        if start == stop:
            return pa.nulls(0, column.type)
        depth, expansion = column.path.count(Mark.EACH), self.expansion
        entries = expansion.entries[depth][start:stop]
        if column.path[-1:] == (Mark.INDEX,):
            firsts = expansion.offsets[depth - 1][expansion.entries[depth - 1][start:stop]]
            return from_buffers(pa.int64(), entries >= 0, entries - firsts)
        first_row, last_row = expansion.entries[0][[start, stop - 1]].tolist()
        values = self._read_entries(column, first_row, last_row + 1, stats)
        positions = entries - expansion.firsts[depth][first_row]
        return values.take(from_buffers(pa.int64(), entries >= 0, positions))

    def _read_entries(
        self, column: Column, start: int, stop: int, stats: ScanStats | None = None
    ) -> pa.Array:
        values = read_column(self._stored, column, start, stop, stats)
        if values.null_count == len(values) and Mark.EACH in column.path:
            return pa.nulls(0, column.type)  # Even where the container lacks the column.
        for _ in range(column.path.count(Mark.EACH)):
            values = values.flatten()
        return values

    def _expand(self) -> _Expansion:
        rows = np.arange(self._stored.row_count)
        entries, firsts, all_offsets = [rows], [rows], []
        for arrays, keeps_empty in self._levels:
            counter = replace(arrays, type=pa.int64(), path=(*arrays.path, Mark.LENGTH))
            lengths = self._read_entries(counter, 0, len(rows)).fill_null(0).to_numpy()
            offsets = offsets_of(lengths)
            lengths = np.append(lengths, 0)[entries[-1]]
            counts = np.maximum(lengths, keeps_empty)
            starts = offsets_of(counts)
            elements = np.repeat(offsets[entries[-1]] - starts[:-1], counts) + np.arange(starts[-1])
            elements[starts[:-1][lengths < counts]] = -1
            entries = [*(np.repeat(above, counts) for above in entries), elements]
            firsts.append(offsets[firsts[-1]])
            all_offsets.append(offsets)
        return _Expansion(entries, firsts, all_offsets)
