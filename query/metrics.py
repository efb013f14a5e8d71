"""Prometheus metrics of statements and sessions."""

from prometheus_client import Counter, Gauge, Histogram

DURATION = Histogram(
    "stylobate_query_duration_seconds",
    "Time from a statement's start to its last row",
    ["kind"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300),
)
QUERIES = Counter("stylobate_queries", "Statements that ended", ["kind", "outcome"])
ROWS_SCANNED = Counter("stylobate_query_rows_scanned", "Rows left for queries after pruning")
BYTES_READ = Counter("stylobate_query_read_bytes", "Bytes that queries read from disk or cache")
BLOCKS = Counter("stylobate_query_blocks", "Blocks of the projections that queries chose")
BLOCKS_PRUNED = Counter("stylobate_query_blocks_pruned", "Blocks that queries skipped unread")
SESSIONS = Gauge("stylobate_sessions", "Open sessions")
LEASES = Gauge("stylobate_leases", "Snapshots that are leased")
