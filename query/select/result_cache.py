"""The results of recent queries, for as long as the same query would give them again.

The key is the bound text, the settings, the parameters, and each table's definition and data
version. Binding comes first on every run and checks the privileges, so users may share entries.
"""

from __future__ import annotations

import datetime
import decimal
import re
import threading
import uuid
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import pyarrow as pa

if TYPE_CHECKING:
    from stylobate.query.execution import Execution
    from stylobate.query.select.binding import Query

# DuckDB's functions that read the clock, chance or the connection. A test checks the list.
_CHANGING = re.compile(
    r"(get_)?current_.*|.*_current|now|today|transaction_timestamp|localtime(stamp)?|age|ago"
    r"|random|setseed|.*uuid(v\d)?|(next|curr|set)val|sleep_ms|stats|vector_type|pg_.*_time"
    r"|reservoir_quantile"
)
_ENTRY_OVERHEAD_BYTES = 1024
_COLUMN_OVERHEAD_BYTES = 512
_ENTRIES_MIN = 8  # No result may take more than this part of the cache.
# The repr of each of these tells its type and its whole value.
_PLAIN_TYPES = {
    type(None), bool, int, float, str, bytes, decimal.Decimal, uuid.UUID,
    datetime.date, datetime.time, datetime.datetime, datetime.timedelta,
}  # fmt: skip

ResultKey: TypeAlias = tuple[str, str, Hashable, Hashable]


class CachedResult(NamedTuple):
    schema: pa.Schema
    batches: list[pa.RecordBatch]
    projections: str  # Those that it was read from.
    size_bytes: int


class ResultCache:
    """Least recently used goes first. Thread-safe."""

    def __init__(self, capacity_bytes: int) -> None:
        self.used_bytes = self.hit_count = self.miss_count = 0
        self._capacity_bytes = capacity_bytes
        self._entries: OrderedDict[Hashable, CachedResult] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> CachedResult | None:
        with self._lock:
            if (found := self._entries.get(key)) is None:
                self.miss_count += 1
            else:
                self.hit_count += 1
                self._entries.move_to_end(key)
        return found

    def recording(
        self,
        key: ResultKey,
        execution: Execution,
        schema: pa.Schema,
        batches: Iterator[pa.RecordBatch],
    ) -> Iterator[pa.RecordBatch]:
        """Pass the batches on, and keep them if they are few and all are read."""
        kept = []
        size_bytes = _ENTRY_OVERHEAD_BYTES
        for batch in batches:
            kept.append(batch)
            size_bytes += batch.get_total_buffer_size() + _COLUMN_OVERHEAD_BYTES * len(schema)
            yield batch
            if size_bytes > self._capacity_bytes // _ENTRIES_MIN:
                kept.clear()
                yield from batches
                return
        execution.cancel.check()
        size_bytes += len(key[0]) + len(key[1])
        self._put(key, CachedResult(schema, kept, execution.projections_read(), size_bytes))

    def _put(self, key: Hashable, result: CachedResult) -> None:
        with self._lock:
            if self._entries.setdefault(key, result) is result:
                self.used_bytes += result.size_bytes
            while self.used_bytes > self._capacity_bytes:
                self.used_bytes -= self._entries.popitem(last=False)[1].size_bytes


@lru_cache(1024)
def calls_changing_function(functions: frozenset[str]) -> bool:
    return any(map(_CHANGING.fullmatch, functions))


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if type(value) is list else type(value) in _PLAIN_TYPES


def result_key(execution: Execution, query: Query, given: Sequence[object]) -> ResultKey | None:
    """None if the result may not be cached. `given` are the client's parameters."""
    if not (execution.settings.result_cache and query.relations):
        return None
    versions = tuple((name, relation.version) for name, relation in query.relations.items())
    if (
        any(version is None for _, version in versions)
        or calls_changing_function(query.functions)
        or not execution.engine.extensions.functions.keys().isdisjoint(query.functions)
        or "SAMPLE" in query.sql.upper()
        or not all(map(_is_plain, given))
    ):
        return None
    return query.sql, repr((query.original, given)), execution.settings, versions
