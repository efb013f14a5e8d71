"""The tuple mover, as users call it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from stylobate.catalog.definitions import ProjectionDef, SortKey, TableDef
from stylobate.catalog.state import Operation, Table
from stylobate.errors import InputError, suggest_nearest
from stylobate.projections.store import Store
from stylobate.projections.validation import validate_layout
from stylobate.projections.workspace import Workspace
from stylobate.runtime.cancel import CancelToken
from stylobate.tuple_mover.background import Background
from stylobate.tuple_mover.publish import publish
from stylobate.tuple_mover.upkeep import Upkeep


class TupleMover:
    """Every method returns when its work is durable. With no table, it works on all."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.upkeep = Upkeep(store)
        self._background: Background | None = None
        self._naming = threading.Lock()
        self._names_filling: set[str] = set()

    def start(self) -> None:
        self._background = self._background or Background(self.upkeep)

    def stop(self) -> None:
        """Abandon the background tasks that are running, and wait for their threads."""
        if self._background is not None:
            self._background.stop()
            self._background = None

    def status(self) -> list[dict[str, Any]]:
        return self.upkeep.journal.rows()

    def moveout(self, table: TableDef | None = None, cancel: CancelToken | None = None) -> None:
        for table_id in self._ids(table):
            self.upkeep.move_out(table_id, cancel or CancelToken())

    def mergeout(self, table: TableDef | None = None, cancel: CancelToken | None = None) -> None:
        """Merge each partition and segment into one run, as far as memory allows, and purge."""
        for table_id in self._ids(table):
            self.upkeep.refresh_summaries(table_id, cancel or CancelToken())
            self.upkeep.sweep(table_id, cancel or CancelToken(), merges_all=True)
        self.store.log.collect_files()

    def purge(self, table: TableDef | None = None, cancel: CancelToken | None = None) -> None:
        """Remove from disk every row and column that was deleted by the AHM."""
        self.moveout(table, cancel)
        for table_id in self._ids(table):
            self.upkeep.refresh_summaries(table_id, cancel or CancelToken())
            self.upkeep.sweep(table_id, cancel or CancelToken(), merges_all=False)
        self.store.log.collect_files()

    def apply_retention(
        self, table: TableDef | None = None, cancel: CancelToken | None = None
    ) -> None:
        for table_id in self._ids(table):
            self.upkeep.apply_retention(table_id, cancel or CancelToken())

    def create_projection(
        self,
        table: TableDef,
        layout: ProjectionDef,
        cancel: CancelToken | None = None,
        user: str = "",
    ) -> None:
        if not layout.columns:
            raise InputError(f'projection "{layout.name}" must have at least one column', "42P16")
        validate_layout(table, layout)
        layout = replace(layout, id=0, kind="summary" if layout.summary else "sorted")
        with self._claiming(layout.name):
            self.upkeep.fill(table, layout, "CREATE PROJECTION", cancel or CancelToken(), user)

    def change_order(
        self, table: TableDef, order: tuple[SortKey, ...], cancel: CancelToken
    ) -> None:
        """Give the super projection another sort order, and rewrite its containers in it."""
        workspace, operations = Workspace(self.store, cancel), [Operation(table.name, "SORT", 0)]
        publish(workspace, table.id, lambda now: now.sorted_by(order), operations=operations)
        self.mergeout(table, cancel)

    def drop_projection(self, name: str, user: str = "") -> None:
        view = self.store.view()
        if (found := view.find_projection(name)) is None:
            known = (table.name_of(p) for table in view.tables() for p in view.projections(table))
            raise InputError(
                f'projection "{name}" does not exist{suggest_nearest(name, known)}', "42704"
            )
        view.close()
        table, layout = found
        if layout.kind == "super":
            raise InputError(f'"{name}" is the super projection; drop the table instead', "2BP01")

        def build(now: Table) -> Table:
            kept = (other for other in now.projections if other.definition.name != layout.name)
            return replace(now, projections=tuple(kept))

        operations = [Operation(table.name, "DROP PROJECTION", 0)]
        publish(
            Workspace(self.store, CancelToken()),
            table.id,
            build,
            operations=operations,
            user_name=user,
        )
        self.store.log.collect_files()

    def _ids(self, table: TableDef | None) -> list[int]:
        return list(self.store.log.current.tables) if table is None else [table.id]

    @contextmanager
    def _claiming(self, name: str) -> Iterator[None]:
        with self._naming:
            if name.lower() in self._names_filling or self.store.view().find_projection(name):
                raise InputError(f'projection "{name}" already exists', "42P07")
            if name.lower().endswith("_super"):
                raise InputError('names that end in "_super" are kept for tables', "42939")
            self._names_filling.add(name.lower())
        try:
            yield
        finally:
            self._names_filling.remove(name.lower())
