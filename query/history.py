"""The record of recent statements, behind sys.queries and the query metrics."""

import itertools
import time
from collections import deque
from functools import cache
from typing import NamedTuple

from prometheus_client import Counter, Histogram

from stylobate.errors import CancelledError
from stylobate.query import metrics

_RECORDS_MAX = 10_000
_SQL_LENGTH_MAX = 8_192


class QueryRecord(NamedTuple):
    query_id: int
    sql: str
    user_name: str
    started_at: int  # Microseconds since 1970.
    duration_ms: float
    error: str | None
    projections: str
    rows_scanned: int
    bytes_read: int
    row_count: int


class Usage(NamedTuple):
    """What a statement read."""

    projections: str = ""
    rows_scanned: int = 0
    bytes_read: int = 0


@cache
def _series(kind: str, outcome: str) -> tuple[Histogram, Counter]:
    return metrics.DURATION.labels(kind), metrics.QUERIES.labels(kind, outcome)


class History:
    def __init__(self) -> None:
        self._records: deque[QueryRecord] = deque(maxlen=_RECORDS_MAX)
        self._ids = itertools.count(1)
        self.last_ended_at = 0.0  # By the monotonic clock.

    def add(
        self,
        sql: str,
        kind: str,
        user: str,
        seconds: float,
        error: BaseException | None,
        usage: Usage,
        row_count: int,
    ) -> None:
        self.last_ended_at = time.monotonic()
        started_at = int((time.time() - seconds) * 1e6)
        message = None if error is None else str(error)
        head = (next(self._ids), sql[:_SQL_LENGTH_MAX], user, started_at, seconds * 1e3, message)
        self._records.append(QueryRecord(*head, *usage, row_count))
        failure = "cancelled" if isinstance(error, CancelledError) else "error"
        duration, count = _series(kind, "ok" if error is None else failure)
        duration.observe(seconds)
        count.inc()
        if usage.rows_scanned:
            metrics.ROWS_SCANNED.inc(usage.rows_scanned)
            metrics.BYTES_READ.inc(usage.bytes_read)

    def records(self) -> list[QueryRecord]:
        return list(self._records.copy())
