"""Runs and strata. A run is containers in key order without overlap; mergeout joins runs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from stylobate.catalog.state import ContainerRef

STRATUM_RATIO = 4
_LOWEST_STRATUM_ROWS = 1024


@dataclass(frozen=True, slots=True)
class Run:
    refs: tuple[ContainerRef, ...]

    @property
    def row_count(self) -> int:
        return sum(ref.row_count for ref in self.refs)

    @property
    def stratum(self) -> int:
        return stratum_of(self.row_count)


def stratum_of(row_count: int) -> int:
    """Each stratum's runs are four times the size of the last one's.

    >>> [stratum_of(row_count) for row_count in (1, 1023, 1024, 4095, 4096, 1 << 20)]
    [0, 0, 1, 1, 2, 6]
    """
    stratum = 0
    while row_count >= _LOWEST_STRATUM_ROWS * STRATUM_RATIO**stratum:
        stratum += 1
    return stratum


def group_runs(refs: Iterable[ContainerRef]) -> list[Run]:
    """Oldest first."""
    groups = defaultdict(list)
    for ref in sorted(refs, key=lambda ref: (ref.run, ref.place)):
        groups[ref.run].append(ref)
    return [Run(tuple(group)) for group in groups.values()]
