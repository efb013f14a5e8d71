"""The workload log: recent queries, counted by pattern, which is a text without its literals."""

import re
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stylobate.catalog.definitions import TableDef
from stylobate.catalog.state import Catalog
from stylobate.scan.request import Column

_WAITING_MAX = 4096
_PATTERNS_MAX = 1000
_SAMPLES_MAX = 3
_HALF_LIFE_QUERIES = 200
_FORGOTTEN_SECONDS = 7 * 86_400
# A function's first argument is kept, since it is often a unit; and so are quoted names.
_LITERAL = re.compile(r"""("[^"]*"|\w\('[a-z]*')|(?:'[^']*'|\b\d[\d.]*)(?:,\s*(?:'[^']*'|\d+))*""")


class Seen(NamedTuple):
    """One run of a query, as plain data that pins no file."""

    sql: str
    parameters: Sequence[object]
    time_zone: str
    relations: Mapping[str, tuple[TableDef, tuple[Column, ...]]]


def pattern_of(sql: str) -> str:
    """
    >>> pattern_of("SELECT date_trunc('day', t1) FROM t WHERE a IN (1, 2) AND b = 'x'")
    "SELECT date_trunc('day', t1) FROM t WHERE a IN (?) AND b = ?"
    """
    return _LITERAL.sub(lambda found: found[1] or "?", sql)


@dataclass(slots=True)
class Pattern:
    """Its weight halves as its table serves other queries, so a new workload outweighs the old."""

    first_row_count: int
    samples: deque[Seen] = field(default_factory=lambda: deque(maxlen=_SAMPLES_MAX))
    run_count: int = 0
    last_seen_at: float = 0.0
    _weight: float = 0.0
    _weighed_at: int = 0

    def weight(self, query_count: int) -> float:
        return float(self._weight * 0.5 ** ((query_count - self._weighed_at) / _HALF_LIFE_QUERIES))

    def add(self, seen: Seen, query_count: int) -> None:
        self._weight, self._weighed_at = self.weight(query_count) + 1, query_count
        self.run_count += 1
        self.last_seen_at = time.time()
        if seen not in self.samples:
            self.samples.append(seen)


class Workload:
    """Any thread may append to `waiting`. The rest is for one thread at a time."""

    def __init__(self) -> None:
        self.waiting: deque[Seen] = deque(maxlen=_WAITING_MAX)
        self.query_counts: Counter[int] = Counter()  # By table id.
        self._patterns: dict[tuple[int, str], Pattern] = {}  # Least recently seen first.

    def __len__(self) -> int:
        return len(self._patterns)

    def digest(self, catalog: Catalog) -> None:
        for _ in range(len(self.waiting)):
            self.add(self.waiting.popleft(), catalog)

    def add(self, seen: Seen, catalog: Catalog) -> None:
        text = pattern_of(seen.sql)
        for table_id in {table.id for table, _ in seen.relations.values()} & catalog.tables.keys():
            table, key = catalog.tables[table_id], (table_id, text)
            pattern = self._patterns.pop(key, None) or Pattern(table.super.live_count)
            self._patterns[key] = pattern
            self.query_counts[table_id] += 1
            pattern.add(seen, self.query_counts[table_id])
        while len(self._patterns) > _PATTERNS_MAX:
            del self._patterns[next(iter(self._patterns))]

    def patterns(self, table_id: int, runs_min: int = 1) -> list[Pattern]:
        """Heaviest first."""
        since, query_count = time.time() - _FORGOTTEN_SECONDS, self.query_counts[table_id]
        found = [
            pattern
            for (id_, _), pattern in self._patterns.items()
            if id_ == table_id and pattern.run_count >= runs_min and pattern.last_seen_at > since
        ]
        return sorted(found, key=lambda pattern: -pattern.weight(query_count))
