"""Runs a task in a workspace of its own, and keeps the record that `sys.mover` shows."""

import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from stylobate.catalog.files import ContainerFile
from stylobate.catalog.state import Table
from stylobate.catalog.storage import Storage
from stylobate.errors import CancelledError, ConflictError
from stylobate.projections.workspace import Workspace
from stylobate.runtime.cancel import CancelToken
from stylobate.tuple_mover import metrics


@dataclass(slots=True)
class TaskRecord:
    table_name: str
    task: str
    state: Literal["idle", "running", "failed"] = "idle"
    runs: int = 0
    last_started_at: float = 0.0  # Unix time.
    last_duration_ms: float = 0.0
    rows_written: int = 0
    bytes_written: int = 0
    error: str | None = None


class Journal:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._records: dict[tuple[int, str], TaskRecord] = {}
        self._lock = threading.Lock()

    def run(
        self, task: str, table: Table, cancel: CancelToken, work: Callable[[Workspace], int | None]
    ) -> list[ContainerFile]:
        """Gives the files that `work` wrote; it gives their rows. If it fails, they are removed."""
        name = table.last_definition.name
        with self._lock:
            record = self._records.setdefault((table.id, task), TaskRecord(name, task))
        record.table_name, record.state, record.last_started_at = name, "running", time.time()
        workspace = Workspace(self._storage, cancel)
        started = time.monotonic()
        try:
            cancel.check()
            row_count = work(workspace) or 0
        except Exception as error:
            record.state, record.error = "failed", str(error)
            is_abandoned = isinstance(error, CancelledError | ConflictError)  # Not worth an alert.
            metrics.TASKS.labels(task, "abandoned" if is_abandoned else "failed").inc()
            raise
        else:
            size_bytes = sum(file.size_bytes for file in workspace.written)
            record.state, record.error = "idle", None
            record.rows_written += row_count
            record.bytes_written += size_bytes
            metrics.TASKS.labels(task, "done").inc()
            metrics.ROWS_WRITTEN.labels(task).inc(row_count)
            metrics.BYTES_WRITTEN.labels(task).inc(size_bytes)
            return list(workspace.written)
        finally:
            workspace.discard()
            seconds = time.monotonic() - started
            record.runs += 1
            record.last_duration_ms = seconds * 1000
            metrics.TASK_SECONDS.labels(task).inc(seconds)

    def forget(self, table_id: int) -> None:
        with self._lock:
            self._records = {key: held for key, held in self._records.items() if key[0] != table_id}

    def rows(self) -> list[dict[str, Any]]:
        with self._lock:
            return [asdict(record) for record in self._records.values()]
