"""Prometheus metrics of the process and its connections."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import REGISTRY, Counter, Gauge, Info
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stylobate import __version__
from stylobate.format.cache import PageCache

CONNECTIONS = Gauge("stylobate_connections", "Open client connections")
CONNECTIONS_MAX = Gauge("stylobate_connections_max", "The max_connections setting")
REFUSED = Counter("stylobate_connections_refused", "Connections that were refused", ["reason"])
DROPPED = Counter("stylobate_connections_dropped", "Connections that the daemon ended", ["reason"])
HEALTHY = Gauge("stylobate_healthy", "1 while /healthz answers 200")
MEMORY_LIMIT = Gauge("stylobate_memory_limit_bytes", "The memory setting")
_DISK_FREE = Gauge("stylobate_disk_free_bytes", "Free space on the data directory's file system")
_DISK_SIZE = Gauge("stylobate_disk_size_bytes", "Size of the data directory's file system")
Info("stylobate_build", "The running version").info({"version": __version__})

# So that a rate sees the first one.
for _reason in ("user", "limit"):
    REFUSED.labels(_reason)
for _reason in ("protocol", "stalled", "vanished"):
    DROPPED.labels(_reason)


@dataclass(eq=False)
class Traffic:
    """Plain integers, since a Counter's lock is too dear for every message."""

    received_bytes: int = 0
    sent_bytes: int = 0

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("stylobate_received_bytes", "From clients", self.received_bytes)
        yield CounterMetricFamily("stylobate_sent_bytes", "To clients", self.sent_bytes)


TRAFFIC = Traffic()
REGISTRY.register(TRAFFIC)


@dataclass(eq=False)
class _CacheUse:
    cache: PageCache

    def collect(self) -> Iterator[Metric]:
        cache = self.cache
        yield GaugeMetricFamily("stylobate_cache_used_bytes", "Cached pages", cache.used_bytes)
        yield GaugeMetricFamily("stylobate_cache_limit_bytes", "Their limit", cache.capacity_bytes)
        yield CounterMetricFamily("stylobate_cache_hits", "Pages found cached", cache.hit_count)
        yield CounterMetricFamily("stylobate_cache_misses", "Pages decoded", cache.miss_count)


def watch_store(data_dir: Path, cache: PageCache) -> None:
    REGISTRY.register(_CacheUse(cache))
    _DISK_FREE.set_function(lambda: shutil.disk_usage(data_dir).free)
    _DISK_SIZE.set_function(lambda: shutil.disk_usage(data_dir).total)
