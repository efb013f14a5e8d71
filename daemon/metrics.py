"""Prometheus metrics of the process and its connections."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import REGISTRY, Counter, Gauge, Info
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stylobate import __version__
from stylobate.query.engine import Engine
from stylobate.runtime.memory import used_bytes

CONNECTIONS = Gauge("stylobate_connections", "Open client connections")
CONNECTIONS_MAX = Gauge("stylobate_connections_max", "The max_connections setting")
REFUSED = Counter("stylobate_connections_refused", "Connections that were refused", ["reason"])
DROPPED = Counter("stylobate_connections_dropped", "Connections that the daemon ended", ["reason"])
HEALTHY = Gauge("stylobate_healthy", "1 while /healthz answers 200")
MEMORY_LIMIT = Gauge("stylobate_memory_limit_bytes", "The memory setting")
MEMORY_STOPS = Counter("stylobate_memory_stops", "Statements stopped at the memory limit")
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
class _EngineUse:
    engine: Engine

    def collect(self) -> Iterator[Metric]:
        cache, results, turns = (
            self.engine.store.cache,
            self.engine.results,
            self.engine.store.turns,
        )
        yield GaugeMetricFamily("stylobate_memory_used_bytes", "Towards the limit", used_bytes())
        yield GaugeMetricFamily("stylobate_heavy_running", "Heavy statements", len(turns.running))
        yield GaugeMetricFamily("stylobate_heavy_waiting", "Those queued", len(turns.waiting))
        yield GaugeMetricFamily("stylobate_result_cache_bytes", "Its size", results.used_bytes)
        yield CounterMetricFamily(
            "stylobate_result_cache_hits", "Results reused", results.hit_count
        )
        yield CounterMetricFamily("stylobate_result_cache_misses", "Not found", results.miss_count)
        yield GaugeMetricFamily("stylobate_cache_used_bytes", "Cached pages", cache.used_bytes)
        yield GaugeMetricFamily("stylobate_cache_limit_bytes", "Their limit", cache.capacity_bytes)
        yield CounterMetricFamily("stylobate_cache_hits", "Pages found cached", cache.hit_count)
        yield CounterMetricFamily("stylobate_cache_misses", "Pages decoded", cache.miss_count)


def watch_engine(engine: Engine) -> None:
    data_dir = engine.data_dir
    REGISTRY.register(_EngineUse(engine))
    _DISK_FREE.set_function(lambda: shutil.disk_usage(data_dir).free)
    _DISK_SIZE.set_function(lambda: shutil.disk_usage(data_dir).total)
