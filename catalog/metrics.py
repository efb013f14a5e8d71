"""Prometheus metrics of the commit path."""

from prometheus_client import Counter

COMMITS = Counter("stylobate_commits", "Edits committed, the mover's included")
LOG_SYNCS = Counter("stylobate_log_syncs", "Durable writes of the log; commits share them")
LOCK_WAIT_SECONDS = Counter("stylobate_lock_wait_seconds", "Time spent waiting for table locks")
