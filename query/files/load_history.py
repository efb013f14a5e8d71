"""sys.loads: a row for each watched file, and for each file of the latest other loads."""

from __future__ import annotations

import time
import uuid
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stylobate.errors import ConflictError
from stylobate.format.types import TIMESTAMPTZ, VARCHAR
from stylobate.ingest import metrics
from stylobate.ingest.file_names import printable
from stylobate.ingest.load import LoadFile
from stylobate.query.execution import Execution
from stylobate.query.files.watch_catalog import MARK_KIND
from stylobate.query.relations import SystemTable

if TYPE_CHECKING:
    from stylobate.query.engine import Engine

_LOAD_KIND = "load"
_LOADS_KEPT = 1000


class FailedLoads:
    """In memory only, since a statement that fails commits nothing."""

    def __init__(self, engine: Engine) -> None:
        self.loads: deque[dict[str, Any]] = deque(maxlen=_LOADS_KEPT)

    def close(self) -> None:
        self.loads.clear()


def record(execution: Execution, table: str, files: Sequence[LoadFile]) -> None:
    """The record commits with the rows."""
    entry = _entry(execution, table, [(file.source.name, file.loaded_rows) for file in files])
    execution.transaction.put_object(_LOAD_KIND, uuid.uuid4().hex, entry)
    loads = execution.view.objects(_LOAD_KIND)
    if len(loads) > _LOADS_KEPT * 1.1:
        # Apart, so that two loads which both prune do not fail each other.
        with suppress(ConflictError), execution.engine.store.begin() as pruning:
            for name in sorted(loads, key=lambda name: loads[name]["at"])[:-_LOADS_KEPT]:
                pruning.remove_object(_LOAD_KIND, name)


def record_failure(
    execution: Execution, table: str, files: Sequence[LoadFile], error: Exception
) -> None:
    names = [file.source.name for file in files]
    blamed = max((name for name in names if name in str(error)), key=len, default=None)
    entry = _entry(execution, table, [(name, 0) for name in ([blamed] if blamed else names[:1])])
    _failed_loads(execution).append(entry | {"error": str(error)})
    metrics.FAILED_FILES.inc()


def _entry(execution: Execution, table: str, files: list[tuple[str, int]]) -> dict[str, Any]:
    return {"table": table, "files": files, "user": execution.session.user, "at": time.time()}


def _failed_loads(execution: Execution) -> deque[dict[str, Any]]:
    service = execution.engine.services["failed_loads"]
    assert isinstance(service, FailedLoads)
    return service.loads


def _rows(execution: Execution) -> Iterator[tuple[object, ...]]:
    session = execution.session
    for load in [*execution.view.objects(_LOAD_KIND).values(), *_failed_loads(execution).copy()]:
        if session.is_superuser or load["user"] == session.user:
            error, at = load.get("error"), int(load["at"] * 1e6)
            state = "failed" if error else "loaded"
            for name, row_count in load["files"]:
                yield name, load["table"], state, row_count, error, at, None
    for stored in execution.view.objects(MARK_KIND).values() if session.is_superuser else ():
        mark, at = stored["mark"], int(stored["mark"]["seen_at"] * 1e6)
        outcome = mark["state"], mark["row_count"], mark["error"]
        yield printable(mark["path"]), stored["table"], *outcome, at, stored["folder"]


SYS_LOADS = SystemTable(
    {
        "file": VARCHAR,
        "table_name": VARCHAR,
        "state": VARCHAR,
        "row_count": pa.int64(),
        "error": VARCHAR,
        "loaded_at": TIMESTAMPTZ,
        "folder": VARCHAR,
    },
    _rows,
)
