"""Stored tables and views as relations."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from stylobate.catalog.definitions import DEFAULT_SCHEMA, TableDef
from stylobate.format.ordinals import Ordinals
from stylobate.projections.validation import ROW_ID_NAME
from stylobate.projections.view import Route
from stylobate.query.access.rights import Guarded
from stylobate.query.access.views import open_view
from stylobate.query.execution import VIEW_KIND
from stylobate.query.relations import Relation, ViewText
from stylobate.query.select.request_text import describe_request
from stylobate.query.tokens import TableName
from stylobate.runtime.lazy import lazy
from stylobate.scan import vectors
from stylobate.scan.request import (
    ROW_ID,
    TRUE,
    And,
    Column,
    Predicate,
    ScanRequest,
    columns_of,
    is_row_id,
)
from stylobate.scan.run import (
    ScanContext,
    ScanStats,
    Source,
    can_filter,
    collect,
    dictionary_entries,
    distinct_bound,
    estimate_rows,
    sample_matches,
    scan,
    scan_row_ids,
)

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

# The table that DELETE, UPDATE or MERGE changes is read as `__target__.name`, with row ids.
TARGET_SCHEMA = "__target__"

Output = TypeVar("Output")


@dataclass(slots=True)
class ScanRecord:
    """What one scan was asked and what it cost. It pins no files."""

    table: str
    request: ScanRequest
    projection: str
    reason: str
    stats: ScanStats = field(default_factory=ScanStats)
    rows_out: int = 0
    seconds: float = 0.0


class TableRelation(Relation):
    """A table in the statement's snapshot. `columns` may add paths to the declared ones."""

    is_stored = True

    def __init__(
        self, execution: Execution, table: TableDef, columns: tuple[Column, ...] | None = None
    ) -> None:
        execution.require("SELECT", table)
        self.execution = execution
        self.view = execution.view
        self.table = table
        self._has_own_columns = columns is not None
        self.columns = columns or table.scan_columns
        self.restriction = TRUE  # Only the rows that match it are read.

    @property
    def shape(self) -> Hashable:
        return super().shape if self._has_own_columns else self.table

    @property
    def version(self) -> Hashable | None:
        """It changes with the projections too, so that a new one is seen to be used."""
        if self._has_own_columns and any(column.id == ROW_ID.id for column in self.columns):
            return None  # The tuple mover changes row ids.
        rows = None if self.restriction.terms else self.view.data_version(self.table)
        projections = self.view.snapshot(self.table).state.projections
        return rows and (
            rows,
            self.table,
            self.shape,
            *(each.definition.id for each in projections),
        )

    def estimate_rows(self) -> int:
        return self.view.row_count(self.table)

    def estimate_matches(self, predicate: Predicate) -> int:
        request = self._restricted(ScanRequest((), predicate))
        if request.predicate == TRUE:
            return self.estimate_rows()
        return sample_matches(request.predicate, self.route(request).sources, self.context())

    def dictionary_entries(self, columns: Sequence[Column], predicate: Predicate) -> int:
        sources = self.route(ScanRequest(tuple(columns), predicate)).sources
        return dictionary_entries(columns, predicate, sources)

    def is_unique(self, columns: Sequence[Column]) -> bool:
        """Whether a constraint keeps any two rows apart by these columns."""
        ids = {column.id for column in columns if not column.path}
        return any(ids.issuperset(key.column_ids) for key in self.table.unique_keys)

    def distinct_bound(self, column: Column) -> int:
        return distinct_bound(column, self.route(ScanRequest((column,))).sources)

    def accepts(self, predicate: Predicate) -> bool:
        return all(can_filter(column.type) for column in columns_of(predicate))

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        return self.scan(ScanRequest(columns, predicate))

    def read_compact(
        self, columns: tuple[Column, ...], predicate: Predicate
    ) -> Iterator[pa.RecordBatch]:
        return self.scan(ScanRequest(columns, predicate, is_compact=True))

    def explain(self, request: ScanRequest, has_run: bool) -> dict[str, str]:
        request = self._restricted(request)
        route = self.route(request)
        stored = sum(source.container.row_count for source in route.sources)
        left = estimate_rows(request.predicate, route.sources, self.context())
        lines = {"projection": f"{route.projection} ({route.reason})", **describe_request(request)}
        lines["pruned"] = f"{stored - left:,} of {stored:,} rows"
        described = describe_request(request)
        for record in self.execution.scans if has_run else ():
            if record.table == self.table.name and describe_request(record.request) == described:
                stats = record.stats
                lines["pruned"] += f", {stats.blocks_pruned:,} of {stats.blocks_total:,} blocks"
                lines["scanned"] = (
                    f"{stats.rows_scanned:,} rows, {stats.bytes_read:,} bytes, "
                    f"in {record.seconds * 1e3:.2f} ms"
                )
                break
        return lines

    def context(self) -> ScanContext:
        return self.execution.scan_context.for_another_scan()

    def route(self, request: ScanRequest) -> Route:
        if any(map(is_row_id, request.columns)):
            return self.row_id_route
        preferred = self.execution.settings.projection or None
        return self.view.route(self.table, request, preferred, self.context())

    @lazy
    def row_id_route(self) -> Route:
        """Row ids count sources, so every scan that gives them uses the same ones."""
        return self.view.route(self.table, ScanRequest((ROW_ID,)))

    def scan(self, request: ScanRequest) -> Iterator[pa.RecordBatch]:
        """Route and start any request, and put it on the statement's record."""
        record, batches = self._start(request, scan)

        def timed() -> Iterator[pa.RecordBatch]:
            started = time.perf_counter()
            for batch in batches:
                record.rows_out += batch.num_rows
                record.seconds += time.perf_counter() - started
                yield batch
                started = time.perf_counter()
            record.seconds += time.perf_counter() - started

        return timed()

    def collect(self, request: ScanRequest) -> vectors.Relation:
        """Like `scan`, with the whole answer left encoded."""
        record, relation = self._start(request, collect)
        record.rows_out = relation.row_count
        return relation

    def _start(
        self,
        request: ScanRequest,
        run: Callable[[ScanRequest, Sequence[Source], ScanContext], Output],
    ) -> tuple[ScanRecord, Output]:
        started, request = time.perf_counter(), self._restricted(request)
        route, context = self.route(request), self.context()
        if request.limit is None or request.top or request.aggregates is not None:
            context.admit = self.execution.admit_scan
        output = run(request, route.sources, context)
        record = ScanRecord(self.table.name, request, route.projection, route.reason, context.stats)
        record.seconds = time.perf_counter() - started
        self.execution.scans.append(record)
        return record, output

    def _restricted(self, request: ScanRequest) -> ScanRequest:
        if not self.restriction.terms:
            return request
        return replace(request, predicate=And((request.predicate, self.restriction)))


class ChosenRows(Relation):
    """The rows of a table that have these ascending ids."""

    def __init__(self, table: TableRelation, row_ids: Ordinals) -> None:
        self.columns, self._table, self._row_ids = table.columns, table, row_ids

    def estimate_rows(self) -> int:
        return len(self._row_ids)

    def explain(self, request: ScanRequest, has_run: bool) -> dict[str, str]:
        return {"chosen from": self._table.table.name, **super().explain(request, has_run)}

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        table, route, context = self._table, self._table.row_id_route, self._table.context()
        context.stats.rows_scanned = context.stats.rows_total = len(self._row_ids)
        reason = "rows are fetched by their ids"
        table.execution.scans.append(
            ScanRecord(
                table.table.name, ScanRequest(columns), route.projection, reason, context.stats
            )
        )
        return scan_row_ids(columns, route.sources, self._row_ids, context)


def with_row_ids(relation: TableRelation) -> TableRelation:
    """The same rows, with their ids as a last column."""
    widened = copy.copy(relation)
    widened.columns = (*relation.columns, ROW_ID)
    return widened


def target_relation(execution: Execution, table: TableDef) -> TableRelation:
    columns = (*table.scan_columns, replace(ROW_ID, name=ROW_ID_NAME))
    return TableRelation(execution, table, columns)


def resolve_stored(execution: Execution, name: TableName) -> Relation | ViewText | None:
    if name.schema not in ("", DEFAULT_SCHEMA, TARGET_SCHEMA):
        return None
    if table := execution.view.find_table(name.name):
        make = target_relation if name.schema == TARGET_SCHEMA else TableRelation
        return make(execution, table)
    if view := execution.view.get_object(VIEW_KIND, name.name.lower()):
        text = ViewText(view["sql"], tuple(view["column_names"]))
        return open_view(execution, Guarded(VIEW_KIND, view["name"]), text)
    return None
