"""A summary's rows in a statement's snapshot: its containers, and its table's WOS summarised."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from stylobate.catalog.definitions import field_id
from stylobate.catalog.deletes import LATEST
from stylobate.catalog.state import Projection
from stylobate.errors import CorruptionError, InputError
from stylobate.format.container import Container
from stylobate.projections.summary_rows import Summariser, failure_of
from stylobate.projections.view import Route
from stylobate.query.select.tables import TableRelation
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import Column, ScanRequest
from stylobate.scan.run import Declined, Source

# By summary: how many of a WOS chunk's rows were deleted, and the others summarised.
_summarised_chunks: WeakKeyDictionary[Container, dict[int, tuple[int, Source]]] = (
    WeakKeyDictionary()
)
_failures: WeakKeyDictionary[Projection, str | None] = WeakKeyDictionary()


def why_unusable(base: TableRelation, projection: Projection) -> str | None:
    """What keeps this statement from reading a summary, whatever it asks."""
    view, summary = base.view, projection.definition.summary
    assert summary is not None
    if summary.time_zone not in (None, base.execution.settings.time_zone):
        return f"it was made in the time zone {summary.time_zone}"
    snapshots = [view.snapshot(base.table)]
    for dimension in summary.dimensions:
        if (table := view.find_by_id(dimension.table_id)) is None:
            return "a table that it joins is gone"
        snapshots.append(view.snapshot(table))
        if snapshots[-1].state.changed_epoch != dimension.epoch:
            return f"{table.name} has changed, and the tuple mover has yet to refresh it"
    for snapshot in snapshots:
        if snapshot.has_own_writes:
            return "the transaction's own writes are read from the super projection"
        if snapshot.epoch != LATEST:
            return "history is kept in the super projection"
    try:
        if projection not in _failures:
            _failures[projection] = failure_of(projection)
    except CorruptionError:
        return "it is damaged; run `stylobate check --repair`"
    return _failures[projection] and f"it cannot be computed: {_failures[projection]}"


class SummaryRelation(TableRelation):
    """`why_unusable` must have found nothing."""

    def __init__(self, base: TableRelation, projection: Projection) -> None:
        assert projection.definition.summary is not None
        self.summary = projection.definition.summary
        super().__init__(base.execution, base.table, self.summary.scan_columns)
        self.view = base.view
        self._projection = projection
        self._snapshot = base.view.snapshot(base.table)

    def estimate_rows(self) -> int:
        return self._projection.live_count + self._snapshot.state.wos.live_count

    def is_unique(self, columns: Sequence[Column]) -> bool:
        return False

    def distinct_bound(self, column: Column) -> int:
        return 0  # A group may have several rows, so no join may take a key to be unique.

    def route(self, request: ScanRequest) -> Route:
        return self._route

    @lazy
    def _route(self) -> Route:
        layout, snapshot = self._projection.definition, self._snapshot
        sources = [*self._projection.sources, *map(self._summarised, snapshot.state.wos.sources())]
        reason = (
            f"{self._projection.live_count:,} rows stand for {snapshot.state.super.live_count:,}"
        )
        return Route(layout.name, layout, sources, reason, snapshot, self.view)

    def _summarised(self, chunk: Source) -> Source:
        known = _summarised_chunks.setdefault(chunk.container, {})
        deleted_count = 0 if chunk.hidden is None else int(chunk.hidden.sum())
        found = known.get(self._projection.definition.id)
        if found is None or found[0] != deleted_count:
            summariser = Summariser(
                self.summary, self.table, self.view.catalog, self.execution.cancel
            )
            try:
                rows = summariser.rows(chunk).combine_chunks()
            except InputError as error:
                raise Declined("it cannot be computed for a recent row") from error
            arrays = (column.combine_chunks() for column in rows.columns)
            columns = dict(zip(map(field_id, rows.column_names), arrays, strict=True))
            found = deleted_count, Source(Container.in_memory(columns))
            known[self._projection.definition.id] = found
        return found[1]
