"""The tuple mover's threads. Moveout has its own, so that no long merge holds it up."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from functools import partial

from stylobate.errors import CancelledError, ConflictError, StylobateError
from stylobate.runtime.cancel import CancelToken
from stylobate.tuple_mover import metrics, policy
from stylobate.tuple_mover.upkeep import Upkeep

TICK_SECONDS = 0.5
_RETRY_SECONDS = 15.0
_CHORE_SECONDS = 60.0
_METRICS_SECONDS = 2.0
_REFRESH_REST_RATIO = 9  # A dimension that never stops changing gets a tenth of one thread.

_log = logging.getLogger(__name__)


class Background:
    """Starts at once, and runs until `stop`."""

    def __init__(self, upkeep: Upkeep) -> None:
        self._upkeep = upkeep
        self._store = store = upkeep.store
        self._cancel = CancelToken()
        self._merge_wanted, self._retention_wanted = threading.Event(), threading.Event()
        self._not_before: dict[Hashable, float] = {}
        self._waiting_since: dict[tuple[int, int], float] = {}  # By table and start of its WOS.
        self._tidy_as_of: dict[int, object] = {}
        self._observed_epoch = -1
        self._refreshed_as_of: dict[int, object] = {}
        self._loops = {
            "moveout": (store.mover_wanted, self._move_out),
            "mergeout": (self._merge_wanted, self._merge_out),
            "retention": (self._retention_wanted, self._apply_retention),
            "refresh": (threading.Event(), self._refresh_summaries),
        }
        self._threads = [
            threading.Thread(target=self._loop, args=loop, name=f"stylobate-{name}", daemon=True)
            for name, loop in self._loops.items()
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._cancel.cancel("the tuple mover is stopping")
        for wanted, _ in self._loops.values():
            wanted.set()
        for thread in self._threads:
            thread.join()
        for gate in list(self._store.gates.values()):
            gate.delay_seconds = 0.0

    def _loop(self, wanted: threading.Event, step: Callable[[], None]) -> None:
        while not self._cancel.flag[0]:
            wanted.clear()
            metrics.WRITES_STOPPED.set(self._store.disk.failure is not None)
            if self._store.disk.failure is None:
                self._attempt(step.__name__, step)
            if not self._cancel.flag[0]:
                wanted.wait(TICK_SECONDS)

    def _attempt(
        self, key: Hashable, work: Callable[[], object], pause_seconds: float = 0
    ) -> object:
        """Run `work` unless it is pausing. One table's failure must not stop the others' upkeep."""
        if key in self._not_before:
            if time.monotonic() < self._not_before[key]:
                return None
            del self._not_before[key]
        try:
            return work()
        except (CancelledError, ConflictError):
            return None
        except Exception as error:
            is_expected = isinstance(error, StylobateError)
            _log.error("the tuple mover failed: %s", error, exc_info=not is_expected)
            pause_seconds = max(pause_seconds, _RETRY_SECONDS)
            return None
        finally:
            if pause_seconds:
                self._not_before[key] = time.monotonic() + pause_seconds

    def _move_out(self) -> None:
        store, now = self._store, time.monotonic()
        waiting = {
            id_: table.wos for id_, table in store.log.current.tables.items() if table.wos.row_count
        }
        keys = ((table_id, wos.start) for table_id, wos in waiting.items())
        self._waiting_since = {key: self._waiting_since.get(key, now) for key in keys}
        metrics.LAG_SECONDS.set(now - min(self._waiting_since.values(), default=now))
        for table_id, wos in sorted(waiting.items(), key=lambda item: -item[1].size_bytes):
            age_seconds = now - self._waiting_since[table_id, wos.start]
            if policy.is_moveout_due(wos, age_seconds, store.log.wos_bytes, store.options):
                self._attempt(
                    ("moveout", table_id), partial(self._upkeep.move_out, table_id, self._cancel)
                )
        self._merge_wanted.set()
        history_seconds = min(_CHORE_SECONDS, store.options.history_seconds / 10)
        self._attempt("history", self._upkeep.advance_history, history_seconds)
        self._attempt("metrics", self._observe, _METRICS_SECONDS)
        self._attempt("buddies", self._upkeep.mend_buddies)
        self._attempt("collect", store.log.collect_files)
        expire = partial(store.files.expire_quarantine, store.options.quarantine_seconds)
        self._attempt("quarantine", expire, _CHORE_SECONDS)

    def _observe(self) -> None:
        catalog = self._store.log.current
        if catalog.epoch != self._observed_epoch:
            self._observed_epoch = catalog.epoch
            metrics.observe(catalog)
            self._store.sync_mark()

    def _merge_out(self) -> None:
        """One task for each table in turn, until none has any. Unchanged tables cost nothing."""
        catalog = self._store.log.current
        tidy_as_of: dict[int, object] = {}
        for table_id, table in catalog.tables.items():
            state = (table.projections, len(table.versions), catalog.ahm)
            if self._tidy_as_of.get(table_id) == state:
                tidy_as_of[table_id] = state
            elif not self._upkeep.is_busy(table_id, "containers"):
                tidy = partial(self._upkeep.tidy, table_id, self._cancel)
                has_worked = self._attempt(("mergeout", table_id), tidy)
                if has_worked:
                    self._merge_wanted.set()
                elif has_worked is False:
                    tidy_as_of[table_id] = state
        self._tidy_as_of = tidy_as_of

    def _refresh_summaries(self) -> None:
        """Only a change to one of its tables can put a summary out of use, or mend it."""
        tables = self._store.log.current.tables
        refreshed_as_of: dict[int, object] = {}
        for table_id, table in tables.items():
            if held := [p.definition.summary for p in table.projections if p.definition.summary]:
                joined = (tables.get(each.table_id) for one in held for each in one.dimensions)
                state = [len(held), *(each and each.changed_epoch for each in (table, *joined))]
                if self._refreshed_as_of.get(table_id) == state or self._attempt(
                    ("refresh", table_id), partial(self._refresh, table_id)
                ):
                    refreshed_as_of[table_id] = state
        self._refreshed_as_of = refreshed_as_of

    def _refresh(self, table_id: int) -> bool:
        started = time.monotonic()
        self._upkeep.refresh_summaries(table_id, self._cancel)
        now = time.monotonic()
        self._not_before["refresh", table_id] = now + (now - started) * _REFRESH_REST_RATIO
        return True

    def _apply_retention(self) -> None:
        """On a thread of its own, since it waits for table locks like any other delete."""
        for table_id, table in self._store.log.current.tables.items():
            if table.definition is not None and (rule := table.definition.retention) is not None:
                expire = partial(self._upkeep.apply_retention, table_id, self._cancel)
                self._attempt((table_id, rule), expire, _CHORE_SECONDS)
