"""The catalog as an immutable value, and the one kind of edit that makes the next one.

Every row has the epoch that inserted it and perhaps one that deleted it. The super projection
keeps both back to the ancient history mark (AHM), so it can be read as of any epoch since.
Other projections hold the present only.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from stylobate.catalog.borrowing import Borrowing, Loan
from stylobate.catalog.definitions import (
    EPOCH_COLUMN_ID,
    ColumnDef,
    ProjectionDef,
    SortKey,
    TableDef,
)
from stylobate.catalog.deletes import LATEST, NO_DELETES, DeleteVector, Mask, Positions, either
from stylobate.catalog.files import ContainerFile
from stylobate.catalog.objects import NO_OBJECTS, ObjectChange, ObjectMap
from stylobate.catalog.wos import EMPTY_WOS, LoggedRows, Wos
from stylobate.errors import ConflictError, InputError
from stylobate.format.container import Container
from stylobate.runtime.lazy import lazy
from stylobate.scan.run import Source

# Positions to delete, by container reference id or `WOS_ID`. None is every live row there.
Removals: TypeAlias = Mapping[int, Positions | None]
WOS_ID = 0


class Segment(NamedTuple):
    """The rows whose segment hash starts with the `bits` bits of `prefix`."""

    bits: int = 0
    prefix: int = 0


@dataclass(frozen=True, eq=False)
class ContainerRef:
    """One projection's use of a container file. Clones share files, never references."""

    id: int
    file: ContainerFile
    row_count: int
    raw_bytes: int  # The rows' size in memory.
    partition: str | None
    segment: Segment
    order: tuple[tuple[int, bool], ...]
    run: int  # Containers of one run are in order by `place`, without overlap.
    place: int
    # When these are equal they are every row's epoch; otherwise the file has an epoch column.
    epoch_min: int = 0
    epoch_max: int = 0
    deletes: DeleteVector = NO_DELETES
    retired_epoch: int | None = None  # When all the remaining rows were deleted at once.
    borrowing: Borrowing | None = None

    @property
    def loans(self) -> tuple[Loan, ...]:
        return self.borrowing.loans if self.borrowing else ()

    @property
    def files(self) -> tuple[ContainerFile, ...]:
        """All that it needs, its own first."""
        return (self.file, *(loan.file for loan in self.loans))

    @property
    def container(self) -> Container:
        """With the borrowed columns."""
        return (self.borrowing or self.file).container

    @lazy
    def live_count(self) -> int:
        return 0 if self.retired_epoch is not None else self.row_count - len(self.deletes)

    @lazy
    def hidden(self) -> Mask | None:
        return self.deleted(LATEST)

    @lazy
    def source(self) -> Source:
        """The live rows."""
        return Source(self.container, self.hidden)

    def source_at(self, epoch: int) -> Source:
        if epoch == LATEST:
            return self.source
        later = self.insert_epochs() > epoch if self.epoch_max > epoch else None
        return Source(self.container, either(later, self.deleted(epoch)))

    def is_in(self, layout: ProjectionDef) -> bool:
        """Whether its rows are in the layout's order."""
        order = layout.order
        return self.order[: len(order)] == order

    def exists_at(self, epoch: int) -> bool:
        return self.epoch_min <= epoch and (
            self.retired_epoch is None or self.retired_epoch > epoch
        )

    def deleted(self, epoch: int) -> Mask | None:
        if self.retired_epoch is not None and self.retired_epoch <= epoch:
            return np.ones(self.row_count, np.bool_)
        return self.deletes.mask(0, self.row_count, epoch)

    def insert_epochs(self, start: int = 0, stop: int | None = None) -> Positions:
        stop = self.row_count if stop is None else stop
        if self.epoch_min == self.epoch_max:
            return np.full(stop - start, self.epoch_max, np.int64)
        return np.asarray(self.container.read(EPOCH_COLUMN_ID, start, stop))

    def live_among(self, positions: Positions | None) -> Positions:
        if positions is None:
            positions = np.arange(self.row_count)
        return positions if self.hidden is None else positions[~self.hidden[positions]]

    def every_delete(self) -> DeleteVector:
        """The delete vector, with retirement spelled out row by row."""
        if self.retired_epoch is None:
            return self.deletes
        remaining = replace(self, retired_epoch=None).live_among(None)
        return self.deletes + DeleteVector.at(remaining, self.retired_epoch)

    def deleting(self, positions: Positions | None, epoch: int) -> ContainerRef:
        """Delete those of the positions (None: all) that are still live."""
        if self.retired_epoch is not None:
            return self
        if positions is not None and len(live := self.live_among(positions)) < self.live_count:
            return replace(self, deletes=self.deletes + DeleteVector.at(live, epoch))
        return replace(self, retired_epoch=epoch)

    def committed_at(self, epoch: int) -> ContainerRef:
        deletes = self.deletes.all_at(epoch)
        return replace(self, epoch_min=epoch, epoch_max=epoch, deletes=deletes)


@dataclass(frozen=True, eq=False)
class Projection:
    definition: ProjectionDef
    refs: tuple[ContainerRef, ...] = ()

    @lazy
    def live_refs(self) -> list[ContainerRef]:
        return [ref for ref in self.refs if ref.retired_epoch is None]

    @lazy
    def sources(self) -> list[Source]:
        """One for each of `live_refs`."""
        return [ref.source for ref in self.live_refs]

    @lazy
    def live_count(self) -> int:
        return sum(ref.live_count for ref in self.refs)

    def deleting(self, removals: Removals, epoch: int) -> Projection:
        refs = (
            ref.deleting(removals[ref.id], epoch) if ref.id in removals else ref
            for ref in self.refs
        )
        return Projection(self.definition, tuple(refs))

    def replacing(
        self, removed: Iterable[ContainerRef], added: Iterable[ContainerRef]
    ) -> Projection:
        removed_ids = {ref.id for ref in removed}
        kept = (ref for ref in self.refs if ref.id not in removed_ids)
        return Projection(self.definition, (*kept, *added))


def files_of(refs: Iterable[ContainerRef]) -> dict[str, ContainerFile]:
    """By name."""
    return {file.name: file for ref in refs for file in ref.files}


def size_of(refs: Iterable[ContainerRef]) -> int:
    """Bytes on disk. A file that they share counts once."""
    return sum(file.size_bytes for file in files_of(refs).values())


class Version(NamedTuple):
    epoch: int
    definition: TableDef | None  # None: dropped.


@dataclass(frozen=True, eq=False)
class Table:
    id: int
    versions: tuple[Version, ...]
    projections: tuple[Projection, ...]  # The super projection is first.
    wos: Wos = EMPTY_WOS
    changed_epoch: int = 0  # The last commit that changed its rows or its definition.

    @property
    def definition(self) -> TableDef | None:
        return self.versions[-1].definition if self.versions else None

    @property
    def last_definition(self) -> TableDef:
        """The present definition, or the one it had when it was dropped."""
        return next(found for _, found in reversed(self.versions) if found is not None)

    @property
    def super(self) -> Projection:
        return self.projections[0]

    @property
    def remembered_columns(self) -> dict[int, ColumnDef]:
        """The columns of every version that can still be read."""
        definitions = (definition for _, definition in self.versions if definition is not None)
        return {column.id: column for definition in definitions for column in definition.columns}

    def definition_at(self, epoch: int) -> TableDef | None:
        return next((found for since, found in reversed(self.versions) if since <= epoch), None)

    def projection(self, projection_id: int) -> Projection | None:
        matches = (found for found in self.projections if found.definition.id == projection_id)
        return next(matches, None)

    def projections_for(self, definition: TableDef) -> tuple[Projection, ...]:
        """Its projections without the columns that `definition` lacks, if they have any left."""
        main, *others = (
            Projection(found.definition.narrowed_to(definition), found.refs)
            for found in self.projections
        )
        return (main, *(other for other in others if other.definition.columns))

    def refs(self) -> Iterator[ContainerRef]:
        return (ref for projection in self.projections for ref in projection.refs)

    def sorted_by(self, order: tuple[SortKey, ...]) -> Table:
        """With that order for the super projection. Its containers are sorted later."""
        layout = replace(self.super.definition, sort_order=order).narrowed_to(self.last_definition)
        return self.with_projection(Projection(layout, self.super.refs))

    def with_projection(self, changed: Projection) -> Table:
        kept = (
            changed if old.definition.id == changed.definition.id else old
            for old in self.projections
        )
        return replace(self, projections=tuple(kept))


class Operation(NamedTuple):
    """One line of the commit log."""

    table_name: str
    operation: str
    row_count: int


# Given a table (None: absent) and the new epoch, gives its next state (None: forgotten).
TableChange: TypeAlias = Callable[[Table | None, int], Table | None]


@dataclass(slots=True)
class Edit:
    tables: dict[int, TableChange] = field(default_factory=dict)
    wos_rows: dict[int, list[LoggedRows]] = field(default_factory=dict)  # What `tables` append.
    objects: Mapping[tuple[str, str], ObjectChange] = field(default_factory=dict)
    operations: list[Operation] = field(default_factory=list)
    user_name: str = ""
    ahm: int = 0


@dataclass(frozen=True, eq=False)
class Catalog:
    epoch: int
    ahm: int
    tables: Mapping[int, Table]  # With dropped ones, until the AHM passes them.
    table_ids: Mapping[tuple[str, str], int]  # By `TableDef.lookup_name`.
    objects: Mapping[str, ObjectMap]
    projected_ids: frozenset[int]  # Of the tables with more than their super projection.

    @lazy
    def projected_tables(self) -> list[Table]:
        return [self.tables[table_id] for table_id in sorted(self.projected_ids)]

    def refs(self) -> Iterator[ContainerRef]:
        return (ref for table in self.tables.values() for ref in table.refs())

    def apply(self, edit: Edit) -> Catalog:
        """The next catalog, or an error if the edit no longer fits."""
        epoch = self.epoch + 1
        tables = dict(self.tables)
        projected_ids, redefined = self.projected_ids, []
        for table_id, change in edit.tables.items():
            old = tables.get(table_id)
            if (new := change(old, epoch)) is None:
                tables.pop(table_id, None)
            else:  # In place, since a dictionary without gaps is far quicker to copy.
                tables[table_id] = new
            if (new is not None and len(new.projections) > 1) != (table_id in projected_ids):
                projected_ids ^= {table_id}
            before, after = (table.definition if table else None for table in (old, new))
            if before is not after:
                redefined.append((before, after))
        table_ids = self._rename(redefined) if redefined else self.table_ids
        objects = self._change_objects(edit.objects) if edit.objects else self.objects
        return Catalog(epoch, max(self.ahm, edit.ahm), tables, table_ids, objects, projected_ids)

    def _rename(
        self, redefined: list[tuple[TableDef | None, TableDef | None]]
    ) -> dict[tuple[str, str], int]:
        table_ids = dict(self.table_ids)
        for before, _ in redefined:
            if before is not None:
                del table_ids[before.lookup_name]
        for _, after in redefined:
            if after is not None and table_ids.setdefault(after.lookup_name, after.id) != after.id:
                raise InputError(f'table "{after.name}" already exists', "42P07")
        return table_ids

    def _change_objects(
        self, changes: Mapping[tuple[str, str], ObjectChange]
    ) -> dict[str, ObjectMap]:
        by_kind: dict[str, dict[str, object]] = {}
        for (kind, name), (before, after) in changes.items():
            if self.objects.get(kind, NO_OBJECTS).get(name) != before:
                raise ConflictError(f'{kind} "{name}" was changed by another transaction; retry')
            by_kind.setdefault(kind, {})[name] = after
        changed = {
            kind: self.objects.get(kind, NO_OBJECTS).changed(by_kind[kind]) for kind in by_kind
        }
        return {**self.objects, **changed}
