"""Stored tables and views as relations."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import DEFAULT_SCHEMA, TableDef
from stylobate.projections.view import Route
from stylobate.query.execution import VIEW_KIND
from stylobate.query.relations import Relation, ViewText
from stylobate.query.select.request_text import describe_request
from stylobate.query.tokens import TableName
from stylobate.scan.request import (
    ROW_ID,
    TRUE,
    Aggregate,
    And,
    Column,
    Predicate,
    ScanRequest,
    columns_of,
    conjuncts,
)
from stylobate.scan.run import ScanContext, ScanStats, can_filter, estimate_rows, scan

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

# The table that DELETE, UPDATE or MERGE changes is read as `__target__.name`, with row ids.
TARGET_SCHEMA = "__target__"
ROW_ID_NAME = "__row_id__"
_SAMPLED_SOURCES = 2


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


@lru_cache(maxsize=1024)
def _declared_columns(table: TableDef) -> tuple[Column, ...]:
    return tuple(column.scan_column for column in table.columns)


class TableRelation(Relation):
    """A table in the statement's snapshot. `columns` may add paths to the declared ones."""

    def __init__(
        self, execution: Execution, table: TableDef, columns: tuple[Column, ...] | None = None
    ) -> None:
        self.execution = execution
        self.view = execution.view
        self.table = table
        self.columns = columns or _declared_columns(table)
        self.restriction = TRUE  # Only the rows that match it are read.

    def estimate_rows(self) -> int:
        return self.view.row_count(self.table)

    def estimate_matches(self, predicate: Predicate) -> int:
        """The rows left by pruning, times the share of them that match in a few containers."""
        request = ScanRequest((), predicate, (Aggregate("count"),))
        context = self.context()
        sources = self.route(request).sources
        left = [(source, estimate_rows(predicate, [source], context)) for source in sources]
        largest = sorted(left, key=lambda pair: pair[1])[-_SAMPLED_SOURCES:]
        sampled_rows = sum(row_count for _, row_count in largest)
        counts = scan(request, [source for source, _ in largest], context)
        matches = sum(sum(batch.column(0).to_pylist()) for batch in counts)
        return int(matches * sum(row_count for _, row_count in left) / max(sampled_rows, 1))

    def accepts(self, predicate: Predicate) -> bool:
        return all(can_filter(column.type) for column in columns_of(predicate))

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        return self.scan(
            ScanRequest(columns, And((*conjuncts(predicate), *self.restriction.terms)))
        )

    def explain(self, request: ScanRequest, has_run: bool) -> dict[str, str]:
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
        execution = self.execution
        memory_bytes = execution.engine.options.memory.query_bytes
        return ScanContext(execution.cancel, execution.settings.time_zone, memory_bytes)

    def route(self, request: ScanRequest) -> Route:
        if any(column.id == ROW_ID.id for column in request.columns if isinstance(column, Column)):
            return self.row_id_route
        preferred = self.execution.settings.projection or None
        return self.view.route(self.table, request, preferred, self.context())

    @cached_property
    def row_id_route(self) -> Route:
        """Row ids count sources, so every scan that gives them uses the same ones."""
        return self.view.route(self.table, ScanRequest((ROW_ID,)))

    def scan(self, request: ScanRequest) -> Iterator[pa.RecordBatch]:
        """Route and run any request, and put it on the statement's record."""
        started = time.perf_counter()
        route = self.route(request)
        context = self.context()
        record = ScanRecord(self.table.name, request, route.projection, route.reason, context.stats)
        self.execution.scans.append(record)
        for batch in scan(request, route.sources, context):
            record.rows_out += batch.num_rows
            record.seconds += time.perf_counter() - started
            yield batch
            started = time.perf_counter()
        record.seconds += time.perf_counter() - started


def target_relation(execution: Execution, table: TableDef) -> TableRelation:
    columns = (*_declared_columns(table), replace(ROW_ID, name=ROW_ID_NAME))
    return TableRelation(execution, table, columns)


def resolve_stored(execution: Execution, name: TableName) -> Relation | ViewText | None:
    if name.schema not in ("", DEFAULT_SCHEMA, TARGET_SCHEMA):
        return None
    if table := execution.view.find_table(name.name):
        make = target_relation if name.schema == TARGET_SCHEMA else TableRelation
        return make(execution, table)
    if view := execution.view.get_object(VIEW_KIND, name.name.lower()):
        return ViewText(view["sql"], tuple(view["column_names"]))
    return None
