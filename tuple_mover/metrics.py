"""Prometheus metrics of the tuple mover and of what it keeps in order."""

from collections import Counter as Tally

from prometheus_client import Counter, Gauge

from stylobate.catalog.state import Catalog, size_of
from stylobate.projections.runs import group_runs

_STRATUM_LABEL_MAX = 12

TASKS = Counter("stylobate_mover_tasks", "Tasks that the tuple mover ran", ["task", "outcome"])
TASK_SECONDS = Counter("stylobate_mover_seconds", "Time spent in tasks", ["task"])
ROWS_WRITTEN = Counter("stylobate_mover_rows_written", "Rows that tasks wrote", ["task"])
BYTES_WRITTEN = Counter(
    "stylobate_mover_bytes_written", "Container bytes that tasks wrote", ["task"]
)
LAG_SECONDS = Gauge("stylobate_mover_lag_seconds", "Age of the oldest rows waiting for moveout")
WRITES_STOPPED = Gauge("stylobate_writes_stopped", "1 after a failed fsync has stopped all writes")
_EPOCH = Gauge("stylobate_epoch", "The last committed epoch")
_AHM = Gauge("stylobate_ahm_epoch", "The oldest epoch that can be read")
_WOS_ROWS = Gauge("stylobate_wos_rows", "Rows waiting for moveout")
_WOS_BYTES = Gauge("stylobate_wos_bytes", "Size of the rows waiting for moveout")
_CONTAINERS = Gauge("stylobate_containers", "Containers by stratum", ["stratum"])
_CONTAINER_BYTES = Gauge("stylobate_container_bytes", "Size of all container files")
_DELETED_ROWS = Gauge("stylobate_deleted_rows", "Deleted rows that containers still hold")


def observe(catalog: Catalog) -> None:
    tables = catalog.tables.values()
    refs = list(catalog.refs())
    _EPOCH.set(catalog.epoch)
    _AHM.set(catalog.ahm)
    _WOS_ROWS.set(sum(table.wos.row_count for table in tables))
    _WOS_BYTES.set(sum(table.wos.size_bytes for table in tables))
    _CONTAINER_BYTES.set(size_of(refs))
    _DELETED_ROWS.set(sum(ref.row_count - ref.live_count for ref in refs))
    strata: Tally[int] = Tally()
    for run in group_runs(refs):
        strata[min(run.stratum, _STRATUM_LABEL_MAX)] += len(run.refs)
    for stratum in range(_STRATUM_LABEL_MAX + 1):
        _CONTAINERS.labels(stratum).set(strata[stratum])
