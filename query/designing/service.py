"""The designer as a service: it designs on request, and in the background as its mode says."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import closing, contextmanager
from itertools import takewhile
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import TableDef
from stylobate.catalog.state import Table
from stylobate.designer import metrics
from stylobate.designer.design import Change, design, designed, used_bytes
from stylobate.designer.estimates import Size
from stylobate.designer.journal import Entry, Journal
from stylobate.designer.needs import Need
from stylobate.designer.usage import Usage
from stylobate.designer.workload import Workload
from stylobate.errors import CancelledError, StylobateError
from stylobate.projections.summary_rows import failure_of
from stylobate.query.designing.changes import carry_out, entry_of
from stylobate.query.designing.needs import needs_of, seen_of
from stylobate.runtime.cancel import CancelToken

if TYPE_CHECKING:
    from stylobate.query.engine import Engine
    from stylobate.query.execution import Execution
    from stylobate.query.select.binding import Query

BUDGET = 0.5  # Of a table's size.
REPEATS_MIN = 3
SETTLING_SECONDS = 2.0  # A dashboard's queries arrive together, and are designed for together.
_WAITING_SECONDS_MAX = 10.0
_TICK_SECONDS = 1.0
_TABLE_ROWS_MIN = 50_000
_PATTERNS_MAX = 40
_REST_RATIO = 9  # Background design takes at most a tenth of one thread.

_log = logging.getLogger(__name__)


def designer_of(engine: Engine) -> Designer:
    service = engine.services["designer"]
    assert isinstance(service, Designer)
    return service


def record_query(execution: Execution, query: Query) -> None:
    """A rewrite that only looks. A statement that is tried again in another form counts once."""
    if not execution.is_recorded and (seen := seen_of(execution, query)) is not None:
        execution.is_recorded = True
        execution.engine.workload.waiting.append(seen)


class Designer:
    def __init__(self, engine: Engine) -> None:
        self.journal = Journal(engine.store)
        self.proposals: dict[int, list[Entry]] = {}  # The latest that were not carried out.
        self._engine, self._workload = engine, engine.workload
        self._usage = Usage(self._workload)
        self._lock = threading.Lock()
        self._cancel, self._stopping = CancelToken(), threading.Event()
        self._thread: threading.Thread | None = None
        self._last_query_id = 0
        self._designed_for: dict[int, object] = {}
        # By table: what its workload is like, and when that first and last changed.
        self._unsettled: dict[int, tuple[object, float, float]] = {}
        self._not_before = 0.0

    def start(self, mode: Callable[[], str]) -> None:
        """Work in the background. `mode` gives auto, advise or off, and may change its mind."""
        self._thread = threading.Thread(
            target=self._loop, args=(mode,), name="stylobate-designer", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._cancel.cancel("the designer is stopping")
        self._stopping.set()
        if self._thread is not None:
            self._thread.join()

    def design(
        self, workload: Workload | None, budget: float, applies: bool, cancel: CancelToken
    ) -> list[Entry]:
        """For every table, from the given workload or else the recorded one."""
        with self._turn(cancel):
            self._workload.digest(self._engine.store.log.current)
            workload = self._workload if workload is None else workload
            return [
                entry
                for table_id in list(workload.query_counts)
                for entry in self._carry_out(
                    table_id,
                    self._changes(table_id, workload, 1, budget, (), cancel),
                    budget,
                    applies,
                    cancel,
                )
            ]

    @contextmanager
    def _turn(self, cancel: CancelToken) -> Iterator[None]:
        while not self._lock.acquire(timeout=0.05):
            cancel.check()
        try:
            yield
        finally:
            self._lock.release()

    def _changes(
        self,
        table_id: int,
        workload: Workload,
        runs_min: int,
        budget: float,
        barred: Container[str],
        cancel: CancelToken,
    ) -> list[Change]:
        started = time.monotonic()
        needs: list[Need] = []
        session = self._engine.open_session("designer", is_superuser=True)
        with closing(session), self._engine.store.pinned() as catalog:
            table = catalog.tables.get(table_id)
            if table is None or table.definition is None:
                return []
            for pattern in workload.patterns(table_id, runs_min)[:_PATTERNS_MAX]:
                cancel.check()
                weight = pattern.weight(workload.query_counts[table_id])
                needs += needs_of(session, pattern, weight, table_id)
            # The needs may name a column that is newer than the pinned catalog.
            if self._engine.store.log.current.tables[table_id].definition is not table.definition:
                return []
            changes = design(table, needs, budget, barred, catalog, cancel)
        seconds = time.monotonic() - started
        metrics.DESIGN_SECONDS.inc(seconds)
        self._not_before = time.monotonic() + seconds * _REST_RATIO
        return changes

    def _carry_out(
        self,
        table_id: int,
        changes: list[Change],
        budget: float,
        applies: bool,
        cancel: CancelToken,
    ) -> list[Entry]:
        view = self._engine.store.view()
        table: TableDef | None = view.find_by_id(table_id)
        entries = [entry_of(view, table, change) for change in changes] if table else []
        view.close()
        self.proposals[table_id] = [] if applies else entries
        if not (applies and table):
            return entries
        done = []
        for change, entry in zip(changes, entries, strict=True):
            if failure := carry_out(self._engine.mover, table, change, budget, cancel):
                done.append(entry._replace(state="failed", reason=failure))
            else:
                done.append(entry._replace(state="done"))
            metrics.ACTIONS.labels("fail" if failure else change.action).inc()
            _log.info(
                "designer: %s %s %s: %s", entry.action, entry.name, done[-1].state, done[-1].reason
            )
            self.journal.add(done[-1])
        return done

    def _loop(self, mode: Callable[[], str]) -> None:
        while not self._stopping.wait(_TICK_SECONDS):
            try:
                if (now := mode()) != "off":
                    self.step(applies=now == "auto", now=time.monotonic())
            except CancelledError:
                pass
            except Exception as error:
                is_expected = isinstance(error, StylobateError)
                _log.error("the designer failed: %s", error, exc_info=not is_expected)

    def step(self, applies: bool, now: float) -> None:
        """One round of background work. `now` is in seconds, by a clock that never goes back."""
        with self._turn(self._cancel):
            catalog = self._engine.store.log.current
            self._workload.digest(catalog)
            self._usage.note(self._used_names(), catalog, now)
            own = (each for table in catalog.tables.values() for each in designed(table))
            metrics.USED_BYTES.set(sum(map(used_bytes, own)))
            metrics.PATTERNS.set(len(self._workload))
            for table in catalog.tables.values():
                if applies and (drops := list(self._drops(table, now))):
                    self._carry_out(table.id, drops, BUDGET, applies, self._cancel)
                elif self._is_due(table, applies, now):
                    barred = self.journal.resting()
                    changes = self._changes(
                        table.id, self._workload, REPEATS_MIN, BUDGET, barred, self._cancel
                    )
                    self._carry_out(table.id, changes, BUDGET, applies, self._cancel)

    def _used_names(self) -> set[str]:
        records = self._engine.history.records()
        new = list(takewhile(lambda r: r.query_id > self._last_query_id, reversed(records)))
        self._last_query_id = new[0].query_id if new else self._last_query_id
        return {name for names in {each.projections for each in new} for name in names.split(",")}

    def _drops(self, table: Table, now: float) -> Iterator[Change]:
        reasons = dict(self._usage.unused(table, self.journal.patience, now))
        for each in designed(table):
            if each.definition.summary and (failure := failure_of(each)):
                reasons[each] = f"it cannot be computed: {failure}"
        for each, reason in reasons.items():
            yield Change("drop", each.definition, Size(each.live_count, used_bytes(each)), reason)

    def _is_due(self, table: Table, applies: bool, now: float) -> bool:
        """Whether it or its workload has changed much since its last design, and then settled."""
        if table.id not in self._workload.query_counts or table.super.live_count < _TABLE_ROWS_MIN:
            return False
        patterns = self._workload.patterns(table.id, REPEATS_MIN)[:_PATTERNS_MAX]
        likeness = (
            {(id(each), each.run_count.bit_length() // 3) for each in patterns},
            table.super.live_count.bit_length(),
            self.journal.resting(),
            applies,
        )
        if not patterns or likeness == self._designed_for.get(table.id):
            return False
        known, first, last = self._unsettled.get(table.id, (None, now, now))
        last = last if known == likeness else now
        self._unsettled[table.id] = likeness, first, last
        is_settled = now - last >= SETTLING_SECONDS or now - first >= _WAITING_SECONDS_MAX
        if not is_settled or now < self._not_before:
            return False
        self._designed_for[table.id] = self._unsettled.pop(table.id)[0]
        return True
