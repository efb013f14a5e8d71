"""What one statement reads: an immutable snapshot, taken without a lock."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from stylobate.catalog.definitions import DEFAULT_SCHEMA, ProjectionDef, TableDef
from stylobate.catalog.deletes import LATEST
from stylobate.catalog.objects import NO_OBJECTS, ObjectChange
from stylobate.catalog.storage import Storage
from stylobate.errors import InputError, suggest_nearest
from stylobate.projections import routing
from stylobate.projections.pending import PendingTable, TableSnapshot
from stylobate.scan.request import ScanRequest
from stylobate.scan.run import ScanContext, Source


@dataclass(slots=True)
class Route:
    projection: str
    definition: ProjectionDef
    sources: list[Source]
    reason: str
    snapshot: TableSnapshot
    view: View  # Keeps the sources' files on disk.


class View:
    """Its files stay on disk until it is closed or no longer referenced, so never cache one."""

    def __init__(
        self,
        storage: Storage,
        epoch: int | None = None,
        pending: Mapping[int, PendingTable] | None = None,
        objects: Mapping[tuple[str, str], ObjectChange] | None = None,
    ) -> None:
        self._log = storage.log
        self._pin = storage.log.pin()
        self.catalog = catalog = self._pin.catalog
        self.epoch = catalog.epoch if epoch is None else epoch
        self._pending = pending or {}
        self._objects = objects or {}
        self._snapshots: dict[int, TableSnapshot] = {}
        if self.epoch > catalog.epoch:
            raise InputError(
                f"epoch {epoch} is in the future; the last is {catalog.epoch}", "22023"
            )
        if self.epoch < catalog.ahm:
            raise InputError(
                f"epoch {epoch} is before the history that is kept, which starts at {catalog.ahm}",
                "22023",
            )

    def close(self) -> None:
        self._log.unpin(self._pin)

    def tables(self) -> list[TableDef]:
        found = map(self.find_by_id, {**self.catalog.tables, **self._pending})
        return sorted(filter(None, found), key=lambda table: table.lookup_name)

    def find_by_id(self, table_id: int) -> TableDef | None:
        if (pending := self._pending.get(table_id)) is not None:
            return None if pending.is_dropped else pending.definition
        table = self.catalog.tables.get(table_id)
        return None if table is None else table.definition_at(self.epoch)

    def find_table(self, name: str, schema: str = DEFAULT_SCHEMA) -> TableDef | None:
        wanted = (schema.lower(), name.lower())
        candidates = [*self._pending, self.catalog.table_ids.get(wanted, 0)]
        if self.epoch != self.catalog.epoch:
            candidates += self.catalog.tables
        for table_id in candidates:
            if (table := self.find_by_id(table_id)) is not None and table.lookup_name == wanted:
                return table
        return None

    def table(self, name: str, schema: str = DEFAULT_SCHEMA) -> TableDef:
        if (table := self.find_table(name, schema)) is not None:
            return table
        hint = suggest_nearest(name, (known.name for known in self.tables()))
        when = "" if self.epoch == self.catalog.epoch else f" at epoch {self.epoch}"
        raise InputError(f'table "{name}" does not exist{when}{hint}', "42P01")

    def projections(self, table: TableDef) -> list[ProjectionDef]:
        """The super projection first."""
        snapshot = self.snapshot(table)
        return [found.definition for found in snapshot.state.projections_for(snapshot.definition)]

    def find_projection(self, name: str) -> tuple[TableDef, ProjectionDef] | None:
        for table in self.tables():
            for layout in self.projections(table):
                if table.name_of(layout).lower() == name.lower():
                    return table, layout
        return None

    def summaries(self) -> Iterator[tuple[TableDef, ProjectionDef]]:
        for state in self.catalog.projected_tables:
            for projection in state.projections[1:]:
                if projection.definition.summary and (table := self.find_by_id(state.id)):
                    yield table, projection.definition

    def find_summary(self, name: str) -> tuple[TableDef, ProjectionDef] | None:
        return next(
            (pair for pair in self.summaries() if pair[1].name.lower() == name.lower()), None
        )

    def row_count(self, table: TableDef) -> int:
        return self.snapshot(table).row_count()

    def data_version(self, table: TableDef) -> Hashable | None:
        """Equal only for views that see the same rows. None if they include uncommitted ones."""
        snapshot = self.snapshot(table)
        if snapshot.has_own_writes:
            return None
        return table.id, min(snapshot.state.changed_epoch, snapshot.epoch)

    def route(
        self,
        table: TableDef,
        request: ScanRequest,
        projection: str | None = None,
        context: ScanContext | None = None,
    ) -> Route:
        """Sources for this request only. `projection` names one to prefer, if it can answer."""
        snapshot = self.snapshot(table)
        chosen, reason = routing.choose(snapshot, request, projection, context)
        chosen = routing.without_other_segments(snapshot.definition, chosen, request)
        name = snapshot.definition.name_of(chosen.definition)
        return Route(name, chosen.definition, snapshot.sources(chosen), reason, snapshot, self)

    def snapshot(self, table: TableDef) -> TableSnapshot:
        if (snapshot := self._snapshots.get(table.id)) is None:
            snapshot = self._snapshots[table.id] = self._take_snapshot(table)
        return snapshot

    def _take_snapshot(self, table: TableDef) -> TableSnapshot:
        pending = self._pending.get(table.id)
        state = self.catalog.tables.get(table.id, pending.created if pending else None)
        definition = self.find_by_id(table.id)
        if state is None or definition is None:
            raise InputError(f'table "{table.name}" does not exist', "42P01")
        epoch = LATEST if state.changed_epoch <= self.epoch else self.epoch
        if pending is None:
            return TableSnapshot(definition, state, epoch)
        return TableSnapshot.through(pending, state, self.catalog.epoch, epoch)

    def get_object(self, kind: str, name: str) -> Any:
        """Its payload, or None. Objects keep no history."""
        if (change := self._objects.get((kind, name))) is not None:
            return change.after
        return self.catalog.objects.get(kind, NO_OBJECTS).get(name)

    def objects(self, kind: str) -> Mapping[str, Any]:
        committed = self.catalog.objects.get(kind, NO_OBJECTS)
        own = {name: change.after for (of, name), change in self._objects.items() if of == kind}
        return committed.changed(own) if own else committed
