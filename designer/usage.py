"""Which of the designer's projections have gone unused."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from stylobate.catalog.state import Catalog, Projection, Table
from stylobate.designer.design import designed
from stylobate.designer.workload import Workload

IDLE_QUERIES = 500
IDLE_SECONDS = 300.0
_ABANDONED_SECONDS = 7 * 86_400


class _Use(NamedTuple):
    at: float
    query_count: int  # Its table's.


class Usage:
    """A projection counts as used when it is first seen, and so at each start."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._last: dict[str, _Use] = {}

    def note(self, used_names: Iterable[str], catalog: Catalog, now: float) -> None:
        kept = self._last.keys() - used_names
        self._last = {
            name: self._last[name]
            if name in kept
            else _Use(now, self._workload.query_counts[table.id])
            for table in catalog.tables.values()
            for name in (each.definition.name for each in designed(table))
        }

    def unused(
        self, table: Table, patience: Callable[[str], int], now: float
    ) -> Iterator[tuple[Projection, str]]:
        """Each with the reason. A quiet table says little of what will be needed."""
        for projection in designed(table):
            name = projection.definition.name
            if (last := self._last.get(name)) is not None:
                seconds = now - last.at
                queries = self._workload.query_counts[table.id] - last.query_count
                is_idle = min(seconds / IDLE_SECONDS, queries / IDLE_QUERIES) >= patience(name)
                if is_idle or seconds >= _ABANDONED_SECONDS * patience(name):
                    yield (
                        projection,
                        f"none of {queries:,} queries used it in {seconds / 60:,.0f} minutes",
                    )
