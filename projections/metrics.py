"""Prometheus metrics of writes."""

from prometheus_client import Counter

THROTTLED_SECONDS = Counter(
    "stylobate_write_throttled_seconds", "Time for which commits waited for the tuple mover"
)
