"""Window functions that need only the rows' order: ranks, neighbours and running sums."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import Mask, Ordinals
from stylobate.runtime.lazy import lazy
from stylobate.scan.context import Declined
from stylobate.scan.ordering import SortKey, sorted_rows
from stylobate.scan.vectors import Vector


class Sequenced:
    """Rows sorted by partition and then by order. Each result is in that order."""

    def __init__(self, partition: Sequence[SortKey], order: Sequence[SortKey]) -> None:
        self._partition, self._order = partition, order
        self._rows = sorted_rows([*partition, *order])
        self._places = np.arange(len(self._rows))
        self._ordered: dict[int, tuple[Vector, Vector]] = {}  # Each keeps its key's owner alive.

    def ordered(self, vector: Vector) -> Vector:
        if id(vector) not in self._ordered:
            self._ordered[id(vector)] = vector, vector.take(self._rows)
        return self._ordered[id(vector)][1]

    def _changes(self, keys: Sequence[SortKey]) -> Mask:
        changes: Mask = self._places == 0
        for key in keys:
            for numbers in SortKey(self.ordered(key.vector)).ranks():
                if numbers is not None:
                    changes[1:] |= numbers[1:] != numbers[:-1]
        return changes

    @lazy
    def _starts(self) -> Mask:
        return self._changes(self._partition)

    @lazy
    def _peer_starts(self) -> Mask:
        return self._starts | self._changes(self._order)

    @lazy
    def _first(self) -> Ordinals:
        return _firsts(self._starts)

    def row_number(self) -> Vector:
        return _counted(self._places - self._first + 1)

    def rank(self) -> Vector:
        return _counted(_firsts(self._peer_starts) - self._first + 1)

    def dense_rank(self) -> Vector:
        return _counted(self._running(self._peer_starts, with_peers=False))

    def ntile(self, count: int) -> Vector:
        """The first tiles have one row more than the others."""
        size, large_count = np.divmod(_lasts(self._starts) - self._first + 1, count)
        place = self._places - self._first
        small = (place - large_count) // np.maximum(size, 1)
        return _counted(np.maximum(place // (size + 1), small * (size > 0)) + 1)

    def neighbour(self, vector: Vector, step: int) -> Vector:
        """The value of the row `step` places on, if that is in the partition."""
        places = self._places + step
        valid = places >= self._first if step < 0 else places <= _lasts(self._starts)
        ordered = self.ordered(vector)
        if ordered.valid is not None:
            valid &= np.roll(ordered.valid, -step)
        return Vector(ordered.form, np.roll(ordered.values, -step), valid)

    def count(self, vector: Vector | None, with_peers: bool) -> Vector:
        valid = None if vector is None else self.ordered(vector).comparable().valid
        counted = np.ones(len(self._rows), np.bool_) if valid is None else valid
        return _counted(self._running(counted, with_peers))

    def sum(self, vector: Vector, type_: pa.DataType, with_peers: bool) -> Vector:
        """Of integers or decimals."""
        ordered = self.ordered(vector).comparable()
        form = ordered.form
        if not form.is_ordinal or max(-form.low, form.high) * len(self._rows) >= 1 << 63:
            raise Declined("a running sum might overflow")
        if ordered.valid is None:
            return Vector.of_ordinals(type_, self._running(ordered.values, with_peers))
        sums = self._running(ordered.values * ordered.valid, with_peers)
        return Vector.of_ordinals(type_, sums, self._running(ordered.valid, with_peers) > 0)

    def _running(self, values: Ordinals | Mask, with_peers: bool) -> Ordinals:
        totals = np.cumsum(values, dtype=np.int64)
        before = (totals - values)[self._first]
        sums: Ordinals = (totals[_lasts(self._peer_starts)] if with_peers else totals) - before
        return sums


def _firsts(starts: Mask) -> Ordinals:
    """For each row, where its stretch begins."""
    places = np.flatnonzero(starts)
    return np.repeat(places, np.diff(places, append=len(starts)))


def _lasts(starts: Mask) -> Ordinals:
    edges = np.append(np.flatnonzero(starts), len(starts))
    return np.repeat(edges[1:] - 1, np.diff(edges))


def _counted(numbers: Ordinals) -> Vector:
    return Vector.of_ordinals(pa.int64(), numbers)
