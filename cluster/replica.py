"""An engine of this process over a snapshot's catalog, so that Spark plans as the daemon does."""

import hashlib
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from stylobate.catalog import database
from stylobate.catalog.keys import KeyFileError
from stylobate.catalog.options import StoreOptions
from stylobate.cluster.snapshots import Snapshot
from stylobate.errors import UnsupportedError
from stylobate.projections.remote_backup import RemoteContainers
from stylobate.query.engine import Engine
from stylobate.query.execution import Execution
from stylobate.query.registry import EXTENSIONS
from stylobate.query.rules.names import Names
from stylobate.query.rules.reader import read_select
from stylobate.query.rules.terms import Select
from stylobate.query.select.analysis import parse
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.run import output_schema
from stylobate.query.statements import queries
from stylobate.runtime.disk import Disk
from stylobate.runtime.memory import MemoryBudget
from stylobate.scan.run import Declined

_PLANNERS_MAX = 4
_PLANNING = StoreOptions(MemoryBudget(512 << 20))

_planners: OrderedDict[bytes, tuple[Engine, RemoteContainers]] = OrderedDict()
_planning = threading.RLock()


def open_replica(
    catalog: bytes, directory: Path, options: StoreOptions, disk: Disk | None = None
) -> Engine:
    """No background work runs in it."""
    (directory / database.FILE_NAME).write_bytes(catalog)
    try:
        return Engine(directory, options, replace(EXTENSIONS, services={}), disk)
    except KeyFileError:
        raise UnsupportedError(
            "the backup is encrypted, and workers are given no key; read through its daemon"
        ) from None


@contextmanager
def statement(
    engine: Engine, params: Sequence[object] = (), time_zone: str = "UTC"
) -> Iterator[Execution]:
    """Privileges were checked when the catalog was handed out."""
    session = engine.open_session("spark", is_superuser=True, settings={"TimeZone": time_zone})
    with closing(session), closing(Execution(session, params)) as execution:
        yield execution


@contextmanager
def planning(
    snapshot: Snapshot, params: Sequence[object] = (), time_zone: str = "UTC"
) -> Iterator[Execution]:
    """Within the block, whatever the planner declines is refused."""
    with _planning, statement(_planner(snapshot), params, time_zone) as execution:
        try:
            yield execution
        except Declined as why:
            reason = str(why).replace("the scan", "the planner")
            raise UnsupportedError(f"this query cannot run on Spark: {reason}") from None


def read_query(execution: Execution, sql: str) -> tuple[Query, Select]:
    session, extensions = execution.session, execution.engine.extensions
    parsed = [session.prepare(text).statement for text in session.split(sql)]
    if len(parsed) != 1 or not isinstance(parsed[0], queries.Select):
        raise Declined("it is not one SELECT")
    query = bind(execution, parsed[0].sql)
    output_schema(execution, query)  # Raises DuckDB's error, if the query is not valid.
    names = Names(query.relations, extensions.macros.keys() | extensions.functions.keys())
    return query, read_select(parse(execution.engine.database, query.sql)[0]["node"], names)


def _planner(snapshot: Snapshot) -> Engine:
    """Kept while the catalog stays the same, with the containers' metadata that it has read."""
    key = hashlib.sha256(snapshot.catalog).digest()
    if key not in _planners:
        disk = RemoteContainers(snapshot.place.read)
        # The catalog is in memory once the store is open, and Spark ends its Python processes
        # without warning, so the directory goes at once.
        with tempfile.TemporaryDirectory(prefix="stylobate-") as directory:
            _planners[key] = open_replica(snapshot.catalog, Path(directory), _PLANNING, disk), disk
        if len(_planners) > _PLANNERS_MAX:
            _planners.popitem(last=False)[1][0].close()
    _planners.move_to_end(key)
    engine, disk = _planners[key]
    disk.fetch = snapshot.place.read
    return engine
