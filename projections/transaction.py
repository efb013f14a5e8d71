"""Transactions. Nothing is shared until commit, so rolling back is forgetting.

Inserts take no lock. Deletes and DDL hold the table's lock to the end, and the mover never waits
for it: a delete follows its rows through the mover's relocations.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypeVar

import pyarrow as pa

from stylobate.catalog.definitions import DEFAULT_SCHEMA, ProjectionDef, TableDef
from stylobate.catalog.log import HistoryHold, Pin
from stylobate.catalog.objects import ObjectChange
from stylobate.catalog.relocation import Relocation
from stylobate.catalog.state import Edit, Operation, Removals
from stylobate.catalog.storage import Storage
from stylobate.errors import ConflictError, InputError
from stylobate.projections import removals
from stylobate.projections.adoption import Shipped, add_containers
from stylobate.projections.cloning import restored, with_rows_of
from stylobate.projections.commit import commit
from stylobate.projections.constraints import check_stored_rows, newly_required
from stylobate.projections.loading import add_rows
from stylobate.projections.patching import Patch, Widening, add_again, add_patched
from stylobate.projections.pending import PendingTable, TableSnapshot
from stylobate.projections.validation import validate_change, validate_layout, validate_table
from stylobate.projections.view import View
from stylobate.projections.workspace import Workspace
from stylobate.runtime.cancel import CancelToken

Isolation: TypeAlias = Literal["read committed", "repeatable read"]
Rows = TypeVar("Rows")


@dataclass(frozen=True, slots=True)
class Savepoint:
    """All that a transaction has changed. Each change replaces the whole."""

    tables: Mapping[int, PendingTable] = field(default_factory=dict)
    objects: Mapping[tuple[str, str], ObjectChange] = field(default_factory=dict)
    row_counts: Mapping[tuple[str, str], int] = field(default_factory=dict)  # By table, operation.


_UNCHANGED = Savepoint()
_NEVER_CANCELLED = CancelToken()


class Transaction:
    """For one thread at a time. A method that raises has changed nothing."""

    def __init__(self, storage: Storage, user: str, isolation: Isolation) -> None:
        self.user = user
        self.isolation = isolation
        self._storage = storage
        self._workspace = Workspace(storage, _NEVER_CANCELLED)
        self._changes = _UNCHANGED
        self._hold: HistoryHold | None = None
        self._locks: dict[int, list[Relocation]] = {}
        self._shared_with: list[Pin] = []  # Their files must last until the commit.

    @property
    def cancel(self) -> CancelToken:
        return self._workspace.cancel

    @cancel.setter
    def cancel(self, token: CancelToken) -> None:
        self._workspace.cancel = token

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.commit()
        else:
            self.rollback()

    def view(self, epoch: int | None = None) -> View:
        """What the next statement reads. A past `epoch` is read without the own writes."""
        if epoch is not None:
            return View(self._storage, epoch)
        if self.isolation == "repeatable read":
            self._hold = self._hold or self._storage.log.hold_history()
            epoch = self._hold.epoch
        return View(self._storage, epoch, self._changes.tables, self._changes.objects)

    def _latest_view(self) -> View:
        return View(self._storage, None, self._changes.tables, self._changes.objects)

    def lock(self, table: TableDef) -> None:
        """Wait for other deleters of the table. Take the view that finds the rows afterwards."""
        if table.id not in self._locks:
            self._storage.locks.acquire(table.id, table.name, self, self.cancel)
            gate = self._storage.gate(table.id)
            with gate.lock:
                self._locks[table.id] = gate.relocations = []

    def insert(
        self, table: TableDef, batches: Iterable[pa.RecordBatch], operation: str = "INSERT"
    ) -> int:
        """Add rows that have all the table's columns, in order. Gives their number."""
        return self._add(table, add_rows, batches, operation)

    def adopt(self, table: TableDef, containers: Iterable[Shipped]) -> int:
        """Add containers that were written elsewhere. Gives the number of rows."""
        return self._add(table, add_containers, containers, "COPY")

    def reinsert(self, table: TableDef, batches: Iterable[pa.RecordBatch], operation: str) -> int:
        """Like `insert`, for rows with the unique keys of rows that this transaction deleted."""
        return self._add(table, add_again, batches, operation)

    def patch(
        self, view: View, table: TableDef, patches: Iterable[Patch | Widening], operation: str
    ) -> int:
        """Add again, with new values, containers of `view` whose rows it has since deleted."""
        self._shared_with.append(self._storage.log.pin(view.catalog))
        return self._add(table, add_patched, patches, operation)

    def _add(
        self,
        table: TableDef,
        add: Callable[[Workspace, PendingTable, TableSnapshot, Rows], tuple[PendingTable, int]],
        rows: Rows,
        operation: str,
    ) -> int:
        view = self._latest_view()
        file_count = len(self._workspace.written)
        try:
            pending = self._pending(table, view)
            if table.unique_keys and view.epoch < pending.keys_checked_epoch:
                pending = replace(pending, keys_checked_epoch=view.epoch)
            seen = view.snapshot(table)
            before = self._changes.tables.get(table.id)
            pending, row_count = add(self._workspace, pending, seen, rows)
            assert self._changes.tables.get(table.id) is before, "`rows` changed the table"
        except BaseException:
            self._workspace.discard(file_count)
            raise
        finally:
            view.close()
        if row_count:
            # An update's rows were counted when they were deleted.
            self._record(pending, operation, 0 if operation == "UPDATE" else row_count)
        return row_count

    def delete(self, rows: removals.RowSet, operation: str = "DELETE") -> int:
        """The table must have been locked before the view that found the rows was taken."""
        table = rows.snapshot.definition
        assert table.id in self._locks, "lock first"
        return self._remove(table, rows.removals(), len(rows), operation)

    def truncate(self, table: TableDef) -> int:
        self.lock(table)
        return self._remove(table, *removals.of_all_rows(self.view().snapshot(table)), "TRUNCATE")

    def drop_partitions(self, table: TableDef, low: str, high: str) -> int:
        """Delete the rows with `low <= partition key < high`."""
        self.lock(table)
        found = removals.of_partitions(self.view().snapshot(table), low, high)
        return self._remove(table, *found, "DROP PARTITIONS")

    def _remove(self, table: TableDef, found: Removals, row_count: int, operation: str) -> int:
        if row_count:
            pending = self._pending(table, self._latest_view())
            pending = replace(pending.deleting(found), relocations=self._locks[table.id])
            self._record(pending, operation, row_count)
        return row_count

    def create_table(self, table: TableDef, layout: ProjectionDef | None = None) -> TableDef:
        """With no sort order in `layout`, the primary key or else the data decides it."""
        pending = self._new_table(table, layout or ProjectionDef())
        self._record(pending, "CREATE TABLE")
        return pending.definition

    def _new_table(self, table: TableDef, layout: ProjectionDef) -> PendingTable:
        validate_table(table)
        validate_layout(table, layout)
        if table.ksafe:
            self._storage.files.require_buddy()
        self._require_free_name(table)
        return PendingTable.of_new_table(table, layout, self._storage.log.new_id)

    def _require_free_name(self, table: TableDef) -> None:
        if self._latest_view().find_table(table.name, table.schema) is not None:
            raise InputError(f'table "{table.name}" already exists', "42P07")

    def alter_table(self, table: TableDef, change: Callable[[TableDef], TableDef]) -> TableDef:
        """Takes constant time, unless it adds a constraint that the rows must be checked for."""
        self.lock(table)
        view = self._latest_view()
        seen = view.snapshot(table)
        old = seen.definition
        new = change(old)
        validate_change(old, new)
        if new.lookup_name != old.lookup_name:
            self._require_free_name(new)
        pending = replace(self._pending(old, view), definition=new)
        if any(newly_required(old, new)):
            check_stored_rows(self._workspace, old, new, seen.state.super.live_refs, seen.woses)
            pending = replace(pending, rows_checked_epoch=pending.rows_checked_epoch or view.epoch)
        self._record(pending, "ALTER TABLE")
        return new

    def empty_and_alter(self, view: View, table: TableDef, new: TableDef) -> None:
        """Start a rewrite of the rows that `view` shows, which the caller then adds again.

        If another transaction adds rows meanwhile, the second to commit fails.
        """
        start = self._changes
        try:
            self._remove(table, *removals.of_all_rows(view.snapshot(table)), "ALTER TABLE")
            self.alter_table(table, lambda _: new)
        except BaseException:
            self._changes = start
            raise
        pending = self._changes.tables[table.id]
        epoch = min(view.epoch, pending.rows_checked_epoch or view.epoch)
        self._record(replace(pending, rows_checked_epoch=epoch), "ALTER TABLE")

    def drop_table(self, table: TableDef) -> None:
        """Its rows stay, for RESTORE, until the AHM passes the drop."""
        self.lock(table)
        view = self._latest_view()
        pending = self._pending(view.snapshot(table).definition, view)
        self._record(replace(pending, is_dropped=True), "DROP TABLE")

    def clone_table(self, view: View, original: TableDef, name: str) -> TableDef:
        """A new table that shares the source's files. It has the super projection only."""
        source = view.snapshot(original)
        layout = view.projections(original)[0]
        # The shared files may hold columns that were added after the view's epoch.
        last_column_id = source.state.last_definition.last_column_id
        clone = replace(original, name=name, last_column_id=last_column_id, retention=None)
        pending = self._new_table(clone, layout)
        self._shared_with.append(self._storage.log.pin(view.catalog))
        self._record(with_rows_of(pending, source, self._storage.log), "CLONE", source.row_count())
        return pending.definition

    def restore_table(
        self,
        name: str,
        epoch: int,
        schema: str = DEFAULT_SCHEMA,
        check: Callable[[TableDef], None] = lambda table: None,
    ) -> TableDef:
        """Give the table its rows and columns of that epoch, as a new commit that can be undone.

        A different table that has taken the name since is dropped. `check` may refuse either.
        """
        past = self.view(epoch)
        holder = self._latest_view().find_table(name, schema)
        renamed = past.find_by_id(holder.id) if holder else None
        original = past.find_table(name, schema) or renamed or past.table(name, schema)
        for changed in filter(None, (original, holder)):
            check(changed)
        self.lock(original)
        definition = replace(original, name=holder.name if holder else original.name)
        own = self._changes.tables.get(original.id)
        pending = restored(self._storage, own, definition, past.snapshot(original))
        if holder is not None and holder.id != original.id:
            self.drop_table(holder)
        self._shared_with.append(self._storage.log.pin(past.catalog))
        pending = replace(pending, relocations=self._locks[original.id])
        self._record(pending, "RESTORE", past.row_count(original))
        return pending.definition

    def put_object(self, kind: str, name: str, payload: Any) -> None:
        """Store JSON under a name. The commit fails if another changes that object first."""
        objects = self._changes.objects
        earlier = objects.get((kind, name))
        before = earlier.before if earlier else self._latest_view().get_object(kind, name)
        change = ObjectChange(before, json.loads(json.dumps(payload)))
        self._changes = replace(self._changes, objects={**objects, (kind, name): change})

    def remove_object(self, kind: str, name: str) -> None:
        self.put_object(kind, name, None)

    def savepoint(self) -> Savepoint:
        return self._changes

    def rollback_to(self, savepoint: Savepoint) -> None:
        self._changes = savepoint

    def commit(self) -> int | None:
        """Durable on return. Gives the new epoch, or None if nothing changed."""
        changes = self._changes
        try:
            if changes is _UNCHANGED:
                return None
            operations = [
                Operation(*key, row_count) for key, row_count in changes.row_counts.items()
            ]
            edit = Edit(objects=changes.objects, operations=operations, user_name=self.user)
            return commit(self._workspace, changes.tables, edit)
        finally:
            self.rollback()

    def rollback(self) -> None:
        """Drop whatever is not committed, and release the locks. Safe to call twice."""
        self._changes, self._hold, self._shared_with = _UNCHANGED, None, []
        for table_id in self._locks:
            self._storage.gate(table_id).relocations = None
            self._storage.locks.release(table_id, self)
        self._locks = {}
        if self._workspace.written:
            self._workspace.discard()
            self._storage.mover_wanted.set()

    def _pending(self, table: TableDef, latest: View) -> PendingTable:
        """The changes so far to a table, which the statement bound as `table`."""
        pending = self._changes.tables.get(table.id)
        if latest.find_by_id(table.id) is None:
            raise InputError(f'table "{table.name}" does not exist', "42P01")
        if pending is not None and pending.definition is not table:
            raise ConflictError(f'table "{table.name}" was altered during the statement; retry')
        return pending or PendingTable(table, table)

    def _record(self, pending: PendingTable, operation: str, row_count: int = 0) -> None:
        changes, key = self._changes, (pending.definition.name, operation)
        self._changes = Savepoint(
            {**changes.tables, pending.definition.id: pending},
            changes.objects,
            {**changes.row_counts, key: changes.row_counts.get(key, 0) + row_count},
        )
