"""Prometheus metrics of the designer."""

from prometheus_client import Counter, Gauge

ACTIONS = Counter("stylobate_designer_actions", "Projections built and dropped", ["action"])
DESIGN_SECONDS = Counter("stylobate_designer_seconds", "Time spent choosing, without building")
PATTERNS = Gauge("stylobate_designer_patterns", "Query patterns in the recorded workload")
USED_BYTES = Gauge("stylobate_designer_used_bytes", "Disk space of the designer's projections")
