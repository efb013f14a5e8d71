"""What the designer did and why. It is kept in the catalog, so that a restart does not undo the
patience that keeps a design from flapping."""

import time
from typing import Any, NamedTuple

from stylobate.projections.store import Store

_KIND, _NAME = "designer", "journal"
_ENTRIES_MAX = 200
_QUERY_LENGTH_MAX = 2000
_REST_SECONDS = 600.0
_BACKOFF = 4


class Entry(NamedTuple):
    decided_at: float  # Unix time.
    table_name: str
    name: str
    action: str  # create, sort or drop
    state: str  # proposed, done or failed
    reason: str
    ddl: str
    estimated_rows: int
    estimated_bytes: int
    gain: float | None
    queries: list[str]


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        stored: list[Any] = store.view().get_object(_KIND, _NAME) or []
        self.entries = [Entry(**record) for record in stored]

    def add(self, entry: Entry) -> None:
        entry = entry._replace(queries=[sql[:_QUERY_LENGTH_MAX] for sql in entry.queries[:5]])
        self.entries = [*self.entries, entry][-_ENTRIES_MAX:]
        with self._store.begin("designer") as transaction:
            transaction.put_object(_KIND, _NAME, [each._asdict() for each in self.entries])

    def _setbacks(self, name: str) -> list[Entry]:
        return [
            entry
            for entry in self.entries
            if entry.name == name and (entry.action != "create" or entry.state == "failed")
        ]

    def patience(self, name: str) -> int:
        """It grows each time that a projection goes, so one that is needed now and then stays."""
        return int(_BACKOFF ** len(self._setbacks(name)))

    def resting(self) -> set[str]:
        """The projections that were dropped, sorted or given up too recently to try again."""
        now = time.time()
        return {
            name
            for name in {entry.name for entry in self.entries}
            if (setbacks := self._setbacks(name))
            and now - setbacks[-1].decided_at < _REST_SECONDS * self.patience(name) / _BACKOFF
        }
