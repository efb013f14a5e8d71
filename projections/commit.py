"""Turns a transaction's pending tables into one edit that covers every projection."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import pyarrow as pa

from stylobate.catalog.deletes import LATEST
from stylobate.catalog.state import Catalog, ContainerRef, Edit, Projection, Removals, Table
from stylobate.catalog.storage import Storage
from stylobate.catalog.wos import LoggedRows
from stylobate.errors import ConflictError
from stylobate.projections import metrics
from stylobate.projections.constraints import KeyCheck, is_stricter
from stylobate.projections.following import follow_deletes
from stylobate.projections.gathering import gather
from stylobate.projections.loading import direct_bytes_of, spill
from stylobate.projections.pending import UNCOMMITTED, PendingTable, apply_removals
from stylobate.projections.rows import read_all
from stylobate.projections.secondary import derive
from stylobate.projections.workspace import Workspace
from stylobate.runtime.pool import parallel_map

_FEW_ROWS = 256
_WOS_DELAY_SECONDS_MAX = 0.05


def commit(workspace: Workspace, pending: Mapping[int, PendingTable], edit: Edit) -> int:
    """Complete `edit` with the tables' changes and commit it."""
    storage = workspace.storage
    changes = {
        table_id: _TableCommit(workspace, table)
        for table_id, table in sorted(pending.items())  # One order for gates: no deadlock.
        if not (table.created and table.is_dropped)
    }
    growing = [id_ for id_, table in pending.items() if table.refs or table.wos.row_count]
    _yield_to_mover(storage, growing)
    gated = {table_id: change for table_id, change in changes.items() if change.needs_gate}
    for table_id, change in changes.items():
        edit.tables[table_id] = change.apply
        edit.wos_rows[table_id] = change.logged
    if not gated:
        return storage.log.commit(edit)
    with storage.pinned() as catalog, ExitStack() as gates:
        for table_id, change in gated.items():
            change.derive_containers(change.fitted(catalog.tables.get(table_id)), catalog.epoch)
        workspace.sync()
        for table_id in gated:
            gates.enter_context(storage.gate(table_id).lock)
        for table_id, change in gated.items():
            change.prepare(storage.log.tip, table_id)
        workspace.sync()
        ticket = storage.log.submit(edit)
    return storage.log.wait(ticket)


def _yield_to_mover(storage: Storage, table_ids: list[int]) -> None:
    """Back-pressure: slow writers down, more as the mover falls further behind."""
    excess = storage.log.wos_bytes / storage.options.memory.wos_bytes - 0.5
    if table_ids and excess > 0:
        storage.mover_wanted.set()
    delays = [storage.gate(table_id).delay_seconds for table_id in table_ids]
    if delays and (delay := max(*delays, min(excess * 2, 1) * _WOS_DELAY_SECONDS_MAX)) > 0:
        metrics.THROTTLED_SECONDS.inc(delay)
        time.sleep(delay)


class _TableCommit:
    def __init__(self, workspace: Workspace, pending: PendingTable) -> None:
        self._workspace = workspace
        self._pending = pending
        if pending.is_dropped:
            self._pending = PendingTable(pending.definition, pending.base, pending.created, True)
        elif pending.wos.live_count and self._is_too_much_for_wos():
            current = workspace.storage.log.current.tables.get(pending.definition.id)
            self._pending = spill(workspace, pending, self.fitted(current).super.definition)
        pending = self._pending
        self.logged = [LoggedRows.of(rows) for rows in self._own_rows()]
        # Appending to the WOS conflicts with nothing, so such a commit takes no lock at all.
        self.needs_gate = pending.is_redefined or any(
            (pending.refs, pending.removals, pending.picked_order, pending.definition.unique_keys)
        )
        self._derived: dict[int, list[ContainerRef]] = {}
        # By projection: the new containers that it has not been given. At first, all.
        self._lacking: dict[int, Sequence[ContainerRef]] = {}
        if pending.derived and pending.derived.refs is pending.refs and not pending.is_redefined:
            self._derived.update(pending.derived.by_projection)
            self._lacking = dict.fromkeys(self._derived, ())
        self._removals: Removals = {}
        self._prepared_for: Table | None = None

    def _is_too_much_for_wos(self) -> bool:
        storage, wos = self._workspace.storage, self._pending.wos
        options = storage.options
        bytes_max = direct_bytes_of(self._pending.definition, options)
        is_large = wos.live_count >= options.direct_rows or wos.size_bytes >= bytes_max
        return is_large or storage.log.wos_bytes >= options.memory.wos_bytes

    def _own_rows(self) -> list[pa.RecordBatch]:
        wos = self._pending.wos
        masked = ((chunk.rows, wos.hidden(chunk, LATEST)) for chunk in wos.chunks)
        live = (rows if hidden is None else rows.filter(~hidden) for rows, hidden in masked)
        return [rows for rows in live if rows.num_rows]

    def fitted(self, table: Table | None, epoch: int = UNCOMMITTED) -> Table:
        """The table as this commit defines it, if others' commits still allow that."""
        pending = self._pending
        table = table or pending.created
        name = pending.definition.name
        if table is None or (table.definition is None and pending.base is not None):
            raise ConflictError(f'table "{name}" was dropped by another transaction')
        if table.definition is not pending.base and (
            pending.is_redefined or is_stricter(pending.definition, table.last_definition)
        ):
            raise ConflictError(f'table "{name}" was altered by another transaction; retry')
        checked_epoch = pending.rows_checked_epoch
        if checked_epoch is not None and table.changed_epoch > checked_epoch:
            raise ConflictError(f'table "{name}" was written while it was altered; retry')
        return pending.redefine(table, epoch)

    def derive_containers(self, table: Table, epoch: int) -> None:
        """Give the new containers' rows to each other projection that needs them and lacks them."""
        pending = self._pending
        for projection in table.projections[1:] if pending.refs else ():
            layout = projection.definition
            lacking = self._lacking.get(layout.id, pending.refs)
            unseen_ids = pending.unseen_by(layout, table.super, epoch)
            self._lacking[layout.id] = [ref for ref in lacking if ref.id in unseen_ids]
            if needed := [ref for ref in lacking if ref.id not in unseen_ids]:
                refs = derive(self._workspace, table.last_definition, layout, needed)
                self._derived[layout.id] = [*self._derived.get(layout.id, ()), *refs]

    def prepare(self, tip: Catalog, table_id: int) -> None:
        """The work that needs the table to hold still. The caller holds its gate."""
        self._prepared_for = tip.tables.get(table_id)
        table = self.fitted(self._prepared_for)
        self.derive_containers(table, tip.epoch)
        removals = self._pending.removals_at(tip.epoch)
        if table.changed_epoch > self._pending.keys_checked_epoch:
            self._check_keys_again(apply_removals(table, removals, UNCOMMITTED))
        self._removals = dict(removals)
        others = table.projections[1:] if removals else ()
        follow = partial(self._follow_deletes, table, removals)
        # A small delete mostly waits for DuckDB and the disk; a large one needs the memory.
        is_small = all(each is not None and len(each) < _FEW_ROWS for each in removals.values())
        outcomes = parallel_map(follow, others) if is_small else map(follow, others)
        for other, (lost, gained) in zip(others, outcomes, strict=True):
            self._removals |= lost
            if gained:
                self._derived.setdefault(other.definition.id, []).extend(gained)

    def _follow_deletes(
        self, table: Table, removals: Removals, other: Projection
    ) -> tuple[Removals, list[ContainerRef]]:
        """Where it was not given a patch, it keeps the rows that the patch replaced."""
        lacking = self._lacking.get(other.definition.id, ())
        kept_ids = {self._pending.patches[ref.id].ref_id for ref in lacking}
        removals = {id_: positions for id_, positions in removals.items() if id_ not in kept_ids}
        return follow_deletes(self._workspace, table.last_definition, table.super, removals, other)

    def _check_keys_again(self, table: Table) -> None:
        """Against the rows that others have committed since this transaction's were checked."""
        pending, definition = self._pending, table.last_definition
        for key in definition.unique_keys:
            check = KeyCheck(self._workspace, definition, key)
            own = read_all(check.columns, pending.refs, [pending.wos])
            for rows in gather(own, self._workspace.storage.options.memory.run_bytes):
                check.against(rows, table.super.live_refs, [table.wos], pending.keys_checked_epoch)

    def apply(self, old: Table | None, epoch: int) -> Table:
        seen = self._prepared_for
        if seen and old and seen.projections is not old.projections:
            raise ConflictError("a commit that this one built on has failed; retry")
        table = apply_removals(self.fitted(old, epoch), self._removals, epoch)
        projections, wos = table.projections, table.wos
        if self._pending.refs or self._derived:
            added = {**self._derived, table.super.definition.id: self._pending.refs}
            projections = tuple(
                projection.replacing(
                    (), (ref.committed_at(epoch) for ref in added.get(projection.definition.id, ()))
                )
                for projection in projections
            )
        for logged in self.logged:
            wos = wos.appended(logged.rows, epoch, len(logged.blob))
        return Table(table.id, table.versions, projections, wos, epoch)
