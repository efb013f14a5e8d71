"""One step of upkeep at a time: ask the policy, then run the task that it names.

Moveouts of a table take turns, and so does everything that replaces its containers. Neither
waits for the other, or for any transaction.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple, get_args

from stylobate.catalog.definitions import ProjectionDef, TableDef
from stylobate.catalog.files import ContainerFile
from stylobate.catalog.state import Catalog, ContainerRef, Operation, Projection, Table
from stylobate.errors import InputError
from stylobate.projections.store import Store
from stylobate.projections.workspace import Workspace
from stylobate.runtime.cancel import CancelToken
from stylobate.tuple_mover import policy, summaries
from stylobate.tuple_mover.expiry import delete_expired
from stylobate.tuple_mover.fill import fill
from stylobate.tuple_mover.journal import Journal
from stylobate.tuple_mover.mergeout import (
    Rewrite,
    horizon_of,
    without_history,
)
from stylobate.tuple_mover.moveout import move_out, settle_order
from stylobate.tuple_mover.publish import publish

_TASKS_PER_STEP_MAX = 128
Turn = Literal["moveout", "containers", "refresh"]


class _Sweep(NamedTuple):
    """Keeps a full mergeout or purge to what it found, so that it ends while writes go on."""

    start: Catalog
    files: set[ContainerFile]  # Those at the start, and those made from them.
    merges_all: bool


class Upkeep:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.journal = Journal(store)
        self._turns: dict[tuple[int, Turn], threading.Lock] = {}

    def is_busy(self, table_id: int, turn: Turn) -> bool:
        lock = self._turns.get((table_id, turn))
        return lock is not None and lock.locked()

    @contextmanager
    def _turn(self, table_id: int, turn: Turn, cancel: CancelToken) -> Iterator[None]:
        lock = self._turns.setdefault((table_id, turn), threading.Lock())
        while not lock.acquire(timeout=0.05):
            cancel.check()
        try:
            yield
        finally:
            lock.release()

    def move_out(self, table_id: int, cancel: CancelToken) -> None:
        with self._turn(table_id, "moveout", cancel), self.store.pinned() as catalog:
            table = catalog.tables.get(table_id)
            if table is None or not table.wos.row_count:
                return

            def work(workspace: Workspace) -> int:
                is_newly_ordered = settle_order(workspace, table)
                latest = self.store.log.current.tables[table_id] if is_newly_ordered else table
                return move_out(workspace, latest, catalog.ahm)

            self.journal.run("moveout", table, cancel, work)

    def tidy(self, table_id: int, cancel: CancelToken) -> bool:
        """Run the table's most pressing purges or merges. Says whether there were any."""
        with self._turn(table_id, "containers", cancel):
            return self._step(table_id, cancel, None)

    def sweep(
        self, table_id: int, cancel: CancelToken, merges_all: bool, only: str | None = None
    ) -> None:
        """Purge all that can be purged now, and with `merges_all` merge all that can be merged.

        `only` names the one projection to work on.
        """
        with self._turn(table_id, "containers", cancel):
            start = self.store.log.current
            if (table := start.tables.get(table_id)) is not None:
                swept = (p for p in table.projections if only in (None, p.definition.name))
                sweep = _Sweep(start, {ref.file for p in swept for ref in p.refs}, merges_all)
                while self._step(table_id, cancel, sweep):
                    self.store.log.collect_files()

    def _step(self, table_id: int, cancel: CancelToken, sweep: _Sweep | None) -> bool:
        with self.store.pinned() as catalog:
            if (table := catalog.tables.get(table_id)) is None:
                return False
            as_of = sweep.start if sweep else catalog
            if without_history(table, as_of) is not table:
                self._forget(table, as_of, cancel)
                return True
            if table.definition is None:
                return False
            delay_seconds = max(map(policy.write_delay_seconds, table.projections))
            self.store.gate(table_id).delay_seconds = delay_seconds
            if settle_order(Workspace(self.store, cancel), table):
                return True
            return any(
                self._rewrite(table, projection, horizon_of(projection, as_of), cancel, sweep)
                for projection in sorted(table.projections, key=lambda found: -len(found.refs))
                if not summaries.is_out_of_use(projection, catalog)
            )

    def _forget(self, table: Table, catalog: Catalog, cancel: CancelToken) -> None:
        def work(workspace: Workspace) -> None:
            publish(workspace, table.id, lambda now: without_history(now, catalog))

        self.journal.run("purge", table, cancel, work)
        if table.id not in self.store.log.current.tables:
            self.journal.forget(table.id)
            self.store.gates.pop(table.id, None)
            for turn in get_args(Turn):
                self._turns.pop((table.id, turn), None)

    def _rewrite(
        self,
        table: Table,
        projection: Projection,
        horizon: int,
        cancel: CancelToken,
        sweep: _Sweep | None,
    ) -> bool:
        if sweep is not None:
            refs = (ref for ref in projection.refs if ref.file in sweep.files)
            projection = Projection(projection.definition, tuple(refs))
        # Planning visits every container, so one plan serves many tasks if they are small.
        tasks = self._tasks(table, projection, horizon, sweep)
        input_bytes = task_count = 0
        for name, inputs, work in islice(tasks, _TASKS_PER_STEP_MAX):
            written = self.journal.run(name, table, cancel, work)
            if sweep is not None:
                sweep.files.update(written)
            task_count += 1
            input_bytes += sum(ref.raw_bytes for ref in inputs)
            if input_bytes >= self.store.options.memory.run_bytes // 8:
                break
        return task_count > 0

    def _tasks(
        self, table: Table, projection: Projection, horizon: int, sweep: _Sweep | None
    ) -> Iterator[tuple[str, list[ContainerRef], Callable[[Workspace], int]]]:
        """The merges that are due, or else the containers to write again: name, inputs and work."""
        options, layout = self.store.options, projection.definition
        rewrite = partial(Rewrite, table=table, projection=projection, horizon=horizon)

        def merge(plan: policy.MergePlan, inputs: list[ContainerRef], workspace: Workspace) -> int:
            if summaries.can_fold(projection, inputs, options.memory.run_bytes):
                return summaries.fold_containers(workspace, table, layout, inputs)
            return rewrite(workspace, inputs).merge(plan)

        def renew(ref: ContainerRef, workspace: Workspace) -> int:
            return rewrite(workspace, [ref]).renew()

        plans = policy.plan_mergeouts(projection, options, sweep is not None and sweep.merges_all)
        for plan in plans:
            inputs = [ref for run in plan.runs for ref in run.refs]
            yield "mergeout", inputs, partial(merge, plan, inputs)
        for ref in () if plans else _stale_refs(table, projection, horizon, sweep is not None):
            yield "purge" if ref.is_in(layout) else "sort", [ref], partial(renew, ref)

    def fill(
        self,
        table: TableDef,
        layout: ProjectionDef,
        operation: str,
        cancel: CancelToken,
        user: str = "",
    ) -> None:
        """A layout that the table has already is filled afresh.

        That takes a new id, so that no commit under way adds what it derived for the old one.
        """
        with self._turn(table.id, "containers", cancel), self.store.pinned() as catalog:
            if (state := catalog.tables.get(table.id)) is None:
                raise InputError(f'table "{table.name}" must be committed first', "42P01")
            replaced_id = layout.id or None
            layout = replace(layout, id=self.store.log.new_id())
            logged = Operation(table.name, operation, 0)
            self.journal.run(
                "fill",
                state,
                cancel,
                lambda workspace: fill(workspace, table.id, layout, logged, user, replaced_id),
            )

    def refresh_summaries(self, table_id: int, cancel: CancelToken) -> None:
        """Fill again those that failed, or whose dimensions have changed."""
        with self._turn(table_id, "refresh", cancel), self.store.pinned() as catalog:
            if (table := catalog.tables.get(table_id)) is None or table.definition is None:
                return
            for projection in table.projections:
                if summaries.is_out_of_use(projection, catalog) and (
                    layout := summaries.renewed(projection.definition, self.store.log.current)
                ):
                    self.fill(table.definition, layout, "REFRESH", cancel)

    def apply_retention(self, table_id: int, cancel: CancelToken) -> None:
        state = self.store.log.current.tables.get(table_id)
        if state is not None and state.definition is not None and state.definition.retention:
            self.journal.run(
                "retention", state, cancel, lambda _: delete_expired(self.store, table_id, cancel)
            )

    def advance_history(self) -> None:
        """Move the AHM to the start of the history that is kept, and trim the commit log."""
        store = self.store
        epoch = store.log.last_epoch_by(time.time() - store.options.history_seconds)
        if epoch is not None:
            store.advance_ahm(epoch)
            store.log.forget_commits_before(min(epoch, store.ahm))

    def mend_buddies(self) -> None:
        """Repair the files that a reader had to take from their buddy."""
        files = self.store.files
        with self.store.pinned():
            for file in list(files.damaged.values()):
                try:
                    if files.is_used(file):
                        files.mend(file, file.copies[0])
                finally:
                    files.damaged.pop(file.name, None)


def _stale_refs(
    table: Table, projection: Projection, horizon: int, purges_all: bool
) -> Iterator[ContainerRef]:
    """What the policy names; and, to purge all, the containers that hold a dropped column."""
    layout = projection.definition
    kept = set(table.remembered_columns if layout.kind == "super" else layout.keys)
    for ref in projection.live_refs:
        if policy.is_rewrite_due(ref, layout, horizon, purges_all) or (
            purges_all and any(id_ >= 0 and id_ not in kept for id_ in ref.container.column_types)
        ):
            yield ref
