"""A transaction's changes to one table, and the table as a statement sees it through them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stylobate.catalog.definitions import ProjectionDef, SortKey, TableDef
from stylobate.catalog.deletes import LATEST, Positions
from stylobate.catalog.relocation import Relocation, merge_removals
from stylobate.catalog.state import WOS_ID, ContainerRef, Projection, Removals, Table, Version
from stylobate.catalog.wos import EMPTY_WOS, Wos
from stylobate.scan.run import Source

OWN_WOS_ID = -1
UNCOMMITTED = 0  # The epoch of a transaction's own changes: every snapshot of it sees them.


class Derived(NamedTuple):
    """Other projections' containers, by projection id, that hold just the rows of `refs`."""

    refs: tuple[ContainerRef, ...]
    by_projection: dict[int, list[ContainerRef]]


class Replaced(NamedTuple):
    """The container that a patch stands in for, and the columns in which they differ."""

    ref_id: int
    column_ids: frozenset[int]


@dataclass(frozen=True, eq=False)
class PendingTable:
    """Immutable, so that a savepoint is just a reference to it."""

    definition: TableDef
    base: TableDef | None  # The committed definition that this started from.
    created: Table | None = None  # The empty table, if the transaction made it.
    is_dropped: bool = False
    picked_order: tuple[SortKey, ...] = ()
    refs: tuple[ContainerRef, ...] = ()  # New containers, in the super projection's layout.
    derived: Derived | None = None
    patches: Mapping[int, Replaced] = field(default_factory=dict)  # By the id of one of `refs`.
    wos: Wos = EMPTY_WOS  # New rows that are too few for a container.
    spills: tuple[Relocation, ...] = ()  # From `wos` to `refs`.
    removals: Removals = field(default_factory=dict)  # Of committed rows.
    # The mover's rewrites since the table was locked; the mover appends to it.
    relocations: Sequence[Relocation] = ()
    keys_checked_epoch: int = LATEST  # New keys differ from all that were committed by then.
    rows_checked_epoch: int | None = None  # Rows up to then suit the constraints added here.
    # By id: a container, its removals, and the outcome. All of the transaction's states share it.
    _applied: dict[int, tuple[ContainerRef, Positions | None, ContainerRef]] = field(
        default_factory=dict
    )

    @staticmethod
    def of_new_table(
        table: TableDef, layout: ProjectionDef, new_id: Callable[[], int]
    ) -> PendingTable:
        last_column_id = max(table.last_column_id, *table.columns_by_id)
        table = replace(table, id=new_id(), last_column_id=last_column_id)
        if not layout.sort_order:
            primary = [id_ for key in table.unique_keys if key.is_primary for id_ in key.column_ids]
            order = tuple(map(SortKey, primary))
            layout = replace(layout, sort_order=order, is_order_automatic=True)
        layout = replace(layout, id=new_id(), kind="super", name="", columns=())
        return PendingTable(table, None, created=Table(table.id, (), (Projection(layout),)))

    @property
    def is_redefined(self) -> bool:
        return self.is_dropped or self.definition is not self.base

    def removals_at(self, epoch: int) -> Removals:
        """The removals at the addresses that their rows have in that epoch's catalog."""
        removals = self.removals
        for relocation in list(self.relocations) if removals else ():
            if relocation.epoch <= epoch:
                removals = relocation.forward(removals)
        return removals

    def unseen_by(self, layout: ProjectionDef, stored: Projection, epoch: int) -> set[int]:
        """The patches that make no difference to another projection, in that epoch's catalog."""
        if not self.patches:
            return set()
        removals = self.removals_at(epoch)
        gone = {ref.id: ref.live_count for ref in stored.refs if removals.get(ref.id, ()) is None}
        return {
            ref.id
            for ref in self.refs
            if (replaced := self.patches.get(ref.id))
            and gone.get(replaced.ref_id) == ref.live_count
            and not layout.reads_any(replaced.column_ids)
        }

    def without_deleted(self, table: Table, epoch: int) -> Table:
        """As `apply_removals`, working only on the containers that differ from last time."""
        if not (removals := self.removals_at(epoch)):
            return table

        def apply(ref: ContainerRef) -> ContainerRef:
            positions, known = removals[ref.id], self._applied.get(ref.id)
            if known is None or known[0] is not ref or known[1] is not positions:
                known = self._applied[ref.id] = ref, positions, ref.deleting(positions, UNCOMMITTED)
            return known[2]

        refs = tuple(apply(ref) if ref.id in removals else ref for ref in table.super.refs)
        table = table.with_projection(Projection(table.super.definition, refs))
        return replace(table, wos=_deleting(table.wos, removals, WOS_ID, UNCOMMITTED))

    def deleting(self, removals: Removals) -> PendingTable:
        for spill in self.spills:
            removals = spill.forward(removals)
        own_ids = {OWN_WOS_ID, *(ref.id for ref in self.refs)}
        committed = {id_: positions for id_, positions in removals.items() if id_ not in own_ids}
        refs = (
            ref.deleting(removals[ref.id], UNCOMMITTED) if ref.id in removals else ref
            for ref in self.refs
        )
        return replace(
            self,
            refs=tuple(ref for ref in refs if ref.live_count),
            wos=_deleting(self.wos, removals, OWN_WOS_ID, UNCOMMITTED),
            removals=merge_removals(self.removals, committed),
        )

    def redefine(self, table: Table, epoch: int) -> Table:
        """The table with its new definition, and projections that fit it."""
        if self.is_dropped:
            versions = (*table.versions, Version(epoch, None))
            return replace(table, versions=versions, projections=table.projections[:1])
        layout = table.super.definition
        if self.picked_order and not layout.sort_order:
            ordered = replace(layout, sort_order=self.picked_order)
            table = table.with_projection(Projection(ordered, table.super.refs))
        if self.is_redefined:
            table = replace(table, versions=(*table.versions, Version(epoch, self.definition)))
        elif not self.picked_order:
            return table
        return replace(table, projections=table.projections_for(table.last_definition))


def _deleting(wos: Wos, removals: Removals, owner_id: int, epoch: int) -> Wos:
    return wos.deleting(removals[owner_id], epoch) if owner_id in removals else wos


def apply_removals(table: Table, removals: Removals, epoch: int) -> Table:
    if not removals:
        return table
    projections = tuple(projection.deleting(removals, epoch) for projection in table.projections)
    return replace(
        table, projections=projections, wos=_deleting(table.wos, removals, WOS_ID, epoch)
    )


@dataclass(slots=True)
class TableSnapshot:
    definition: TableDef
    state: Table  # With the transaction's deletes and containers, if it has any.
    epoch: int = LATEST  # `LATEST` unless the table has changed since the epoch being read.
    own_wos: Wos = EMPTY_WOS
    has_own_writes: bool = False

    @staticmethod
    def through(
        pending: PendingTable, state: Table, catalog_epoch: int, epoch: int
    ) -> TableSnapshot:
        state = pending.redefine(state, UNCOMMITTED)
        state = pending.without_deleted(state, catalog_epoch)
        if pending.refs:
            state = state.with_projection(state.super.replacing((), pending.refs))
        return TableSnapshot(pending.definition, state, epoch, pending.wos, has_own_writes=True)

    @property
    def woses(self) -> list[Wos]:
        return [self.state.wos, self.own_wos]

    def refs(self, projection: Projection) -> list[ContainerRef]:
        if self.epoch == LATEST:
            return projection.live_refs
        return [ref for ref in projection.refs if ref.exists_at(self.epoch)]

    def sources(self, projection: Projection) -> list[Source]:
        if self.epoch == LATEST:
            stored = projection.sources
        else:
            stored = [ref.source_at(self.epoch) for ref in self.refs(projection)]
        return [*stored, *self.state.wos.sources(self.epoch), *self.own_wos.sources()]

    def addresses(self) -> list[tuple[int, int]]:
        """For each of the super projection's `sources`: its owner's id and its first position."""
        return [
            *((ref.id, 0) for ref in self.refs(self.state.super)),
            *((WOS_ID, chunk.start) for chunk in self.state.wos.chunks),
            *((OWN_WOS_ID, chunk.start) for chunk in self.own_wos.chunks),
        ]

    def row_count(self) -> int:
        if self.epoch == LATEST:
            return self.state.super.live_count + sum(wos.live_count for wos in self.woses)
        return sum(
            source.container.row_count - (0 if source.hidden is None else int(source.hidden.sum()))
            for source in self.sources(self.state.super)
        )
