"""Snapshots: a catalog, and the place of the containers that it names."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import stylobate
from stylobate.client.quoting import quote_text
from stylobate.client.s3_url import is_url
from stylobate.cluster.places import Backup, Leased, Place
from stylobate.errors import StylobateError
from stylobate.runtime.folders import Folder

Location = str | os.PathLike[str] | None

_HELD_SECONDS = 300  # How long files outlive a driver that dies inside `held`.
_RENEWALS_PER_TERM = 5


@dataclass(frozen=True, slots=True)
class Snapshot:
    place: Place
    catalog: bytes = field(repr=False)  # A SQLite file.


def take(
    source: Location,
    query: str | None = None,
    params: Sequence[object] = (),
    seconds: int | None = None,
) -> Snapshot:
    """A backup as it is now, or a lease on what the query reads."""
    from stylobate.catalog.directory import BACKUP_MARK_NAME
    from stylobate.projections.remote_backup import read_catalog

    if source is not None and (is_url(str(source)) or Path(source, BACKUP_MARK_NAME).exists()):
        folder = Folder.at(source)
        return Snapshot(Backup(folder), read_catalog(folder))
    term = "" if seconds is None else f" FOR {seconds:d} SECONDS"
    tables = "" if query is None else f" AS {query}"
    with stylobate.connect(source) as connection:
        (granted,) = connection.query(f"CREATE LEASE{term}{tables}", params).to_pylist()
        socket_dir = os.path.abspath(connection.socket_dir)
    directory = granted["directory"] and Folder.at(granted["directory"])
    place = Leased(directory, socket_dir, granted["lease_id"])
    return Snapshot(place, granted["catalog"])


@contextmanager
def held(source: Location) -> Iterator[Snapshot]:
    snapshot = take(source, seconds=_HELD_SECONDS)
    if not isinstance(place := snapshot.place, Leased):
        yield snapshot
        return
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(_HELD_SECONDS / _RENEWALS_PER_TERM):
            _tell(place, f"RENEW LEASE {{}} FOR {_HELD_SECONDS} SECONDS")

    threading.Thread(target=renew, name="stylobate-lease", daemon=True).start()
    try:
        yield snapshot
    finally:
        ended.set()
        release(place)


def release(place: Place) -> None:
    if isinstance(place, Leased):
        _tell(place, "DROP LEASE {}")


def _tell(place: Leased, statement: str) -> None:
    """A lease that is gone is reported by the task that misses a file."""
    with suppress(StylobateError), stylobate.connect(place.socket_dir) as connection:
        connection.execute(statement.format(quote_text(place.lease_id)))
