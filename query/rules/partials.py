"""Puts a result together from parts: a union's branches, or grouping sets."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from stylobate.query.rules.stages import Derived
from stylobate.query.rules.terms import Term
from stylobate.scan.request import UNMERGEABLE, ScanRequest, rolled_up
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Relation

_COPY_COUNT = 3  # Rows are held in pieces, then joined, and once more when they are sorted.


def add_up(measures: Sequence[Term]) -> bool:
    """Whether a group's aggregates follow from those of its parts."""
    functions = (measure.name for measure in measures)
    return not any(is_distinct or name in UNMERGEABLE for name, is_distinct in functions)


def regroup(groups: Derived, measures: Sequence[Term], kept: Iterable[int]) -> Relation:
    """By the keys at these places. The groups' last columns are the measures."""
    partials = zip(measures, groups.columns[len(groups.columns) - len(measures) :], strict=True)
    aggregates = tuple(rolled_up(measure.name[0], column) for measure, column in partials)
    keys = tuple(groups.columns[place] for place in kept)
    return groups.collect(ScanRequest(keys, aggregates=aggregates))


class Pieces:
    """Rows to put end to end. It declines as soon as they outgrow the memory."""

    def __init__(self, what: str, memory_bytes: int) -> None:
        self.row_counts: list[int] = []
        self._columns: list[list[pa.Array]] = []
        self._what, self._free_bytes = what, memory_bytes

    def add(self, row_count: int, arrays: list[pa.Array]) -> None:
        self.row_counts.append(row_count)
        self._columns.append(arrays)
        self._free_bytes -= _COPY_COUNT * sum(array.nbytes for array in arrays)
        if self._free_bytes < 0:
            raise Declined(f"{self._what} do not fit in memory")

    def joined(self) -> Relation:
        return Relation.of_pieces(sum(self.row_counts), self._columns)
