"""Computes a summary's rows from a table's, and folds the rows of each group into one.

A summary covers exactly the live rows of the super projection's containers. Readers add the WOS,
so a small insert costs it nothing.

It never fails a write. If an expression fails for some row, a container that holds only the
error marks the summary as failed; and once a dimension has changed, nothing more is written to
it. Either way no query uses it until the tuple mover has filled it again.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from stylobate.catalog.definitions import KeyExpression, ProjectionDef, TableDef, field_name
from stylobate.catalog.state import Catalog, ContainerRef, Projection
from stylobate.catalog.summaries import Summary, function_of
from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.format.types import VARCHAR, sql_name
from stylobate.projections.gathering import gather
from stylobate.projections.pending import TableSnapshot
from stylobate.projections.summary_scans import as_request
from stylobate.projections.workspace import Workspace
from stylobate.projections.writer import ProjectionWriter
from stylobate.runtime.cancel import CancelToken
from stylobate.runtime.pool import WORKER_COUNT, parallel_map
from stylobate.scan.evaluate import query_table
from stylobate.scan.request import TRUE, And, Column, Predicate, ScanRequest
from stylobate.scan.run import Declined, ScanContext, Source, collect, scan

_FAILURE = KeyExpression("failure", (), VARCHAR, "(failure)")


def stored_name(column: KeyExpression) -> str:
    return quote_name(field_name(column.id))


def is_current(summary: Summary, catalog: Catalog) -> bool:
    """Whether its dimensions are as they were when it was filled."""
    tables = ((catalog.tables.get(each.table_id), each.epoch) for each in summary.dimensions)
    return all(table is not None and table.changed_epoch == epoch for table, epoch in tables)


def failure_of(projection: Projection) -> str | None:
    for source in projection.sources:
        if _FAILURE.id in source.container.column_types:
            return str(source.container.read(_FAILURE.id)[0].as_py())
    return None


def read_columns(
    columns: Sequence[Column],
    sources: Sequence[Source],
    cancel: CancelToken,
    predicate: Predicate = TRUE,
) -> pa.Table:
    """The matching rows, under the columns' names."""
    schema = pa.schema([(column.name, column.type) for column in columns])
    batches = scan(ScanRequest(tuple(columns), predicate), sources, ScanContext(cancel=cancel))
    return pa.Table.from_batches((each.rename_columns(schema.names) for each in batches), schema)


class Summariser:
    """`catalog` gives the dimensions' rows. Its caller keeps it pinned while this is made."""

    def __init__(
        self, summary: Summary, table: TableDef, catalog: Catalog, cancel: CancelToken
    ) -> None:
        self.summary = summary
        self.columns = [each.column(table) for each in summary.operands_of(0)]
        self._cancel = cancel
        self._request = as_request(summary, self.columns)
        self._dimensions = {}
        for index, dimension in enumerate(summary.dimensions, start=1):
            state = catalog.tables[dimension.table_id]
            columns = [each.column(state.last_definition) for each in summary.operands_of(index)]
            sources = TableSnapshot(state.last_definition, state).sources(state.super)
            self._dimensions[f"d{index}"] = read_columns(columns, sources, cancel)
        outputs = (f"{each.sql} AS {stored_name(each)}" for each in summary.columns)
        self._sql = f"SELECT {', '.join(outputs)} {summary.from_sql(['rows', *self._dimensions])}"
        if summary.measures:
            self._sql += f"{_group_by(summary)} HAVING count(*) > 0"

    def rows(self, source: Source, predicate: Predicate = TRUE) -> pa.Table:
        """Raises `InputError` if an expression fails."""
        if (groups := self.groups([source], predicate)) is not None:
            return groups
        if self.columns:
            rows = read_columns(self.columns, [source], self._cancel, predicate)
        else:
            hidden_count = 0 if source.hidden is None else int(source.hidden.sum())
            rows = pa.table({"none": pa.nulls(source.container.row_count - hidden_count)})
        return self.of_rows(rows)

    def groups(
        self, sources: Sequence[Source], predicate: Predicate = TRUE, bytes_max: int = 1 << 28
    ) -> pa.Table | None:
        """One row for each group of all the sources, if the scan can do that by itself."""
        if (request := self._request) is None:
            return None
        request = replace(request, predicate=And((predicate, request.predicate)))
        context = ScanContext(self._cancel, self.summary.time_zone or "UTC", bytes_max)
        try:
            arrays = collect(request, sources, context).to_arrow()
        except Declined:
            return None
        rows = pa.table(arrays, [field_name(column.id) for column in self.summary.columns])
        is_empty = not self.summary.keys and not rows[0][0].as_py()
        return rows[:0] if is_empty else rows

    def of_rows(self, rows: pa.Table) -> pa.Table:
        """`rows` has the operands, under their names."""
        return query_table(self._sql, rows, self.summary.time_zone or "UTC", self._dimensions)

    def each(self, sources: Sequence[Source], predicate: Predicate = TRUE) -> Iterator[pa.Table]:
        """The rows of each source, a few at a time on all cores."""
        for start in range(0, len(sources), WORKER_COUNT):
            some = sources[start : start + WORKER_COUNT]
            yield from parallel_map(lambda source: self.rows(source, predicate), some)


def open_summariser(workspace: Workspace, table: TableDef, summary: Summary) -> Summariser | None:
    """None if the summary is out of date for good."""
    with workspace.storage.pinned() as catalog:
        if not is_current(summary, catalog):
            return None
        return Summariser(summary, table, catalog, workspace.cancel)


def fold(summary: Summary, rows: pa.Table) -> pa.Table:
    """One row for each group."""
    if not summary.measures:
        return rows
    return regroup(summary, rows, map(folded_sql, summary.measures), "count(*) > 0")


def folded_sql(measure: KeyExpression, clause: str = "") -> str:
    function = function_of(measure).replace("count", "sum")
    return f"CAST({function}({stored_name(measure)}){clause} AS {sql_name(measure.type)})"


def regroup(
    summary: Summary, rows: pa.Table, measures: Iterable[str], having: str, *extra: str
) -> pa.Table:
    """Group stored rows by their keys. `measures` is the SQL for each of the summary's."""
    pairs = zip(measures, summary.measures, strict=True)
    outputs = [*map(stored_name, summary.keys), *(f"{s} AS {stored_name(m)}" for s, m in pairs)]
    selected = ", ".join([*outputs, *extra])
    return query_table(f"SELECT {selected} FROM rows{_group_by(summary)} HAVING {having}", rows)


def _group_by(summary: Summary) -> str:
    positions = range(1, len(summary.keys) + 1)
    return f" GROUP BY {', '.join(map(str, positions))}" if positions else ""


def write_summarised(
    workspace: Workspace,
    table: TableDef,
    layout: ProjectionDef,
    summariser: Summariser,
    refs: Sequence[ContainerRef],
) -> list[ContainerRef]:
    """Summarise super containers of one partition."""
    sources, partition = [ref.source for ref in refs], refs[0].partition
    bytes_max = workspace.storage.options.memory.query_bytes // 2
    if (groups := summariser.groups(sources, TRUE, bytes_max)) is None:
        return write_folded(workspace, table, layout, summariser.each(sources), partition)
    return write_groups(workspace, table, layout, [groups], partition)


def write_folded(
    workspace: Workspace,
    table: TableDef,
    layout: ProjectionDef,
    pieces: Iterable[pa.Table],
    partition: str | None,
) -> list[ContainerRef]:
    summary = layout.summary
    assert summary is not None
    runs = gather(pieces, workspace.storage.options.memory.run_bytes)
    return write_groups(workspace, table, layout, (fold(summary, run) for run in runs), partition)


def write_groups(
    workspace: Workspace,
    table: TableDef,
    layout: ProjectionDef,
    pieces: Iterable[pa.Table],
    partition: str | None,
) -> list[ContainerRef]:
    """If making a piece fails, the summary is marked as failed instead."""
    writer = ProjectionWriter(workspace, table, layout)
    try:
        for rows in gather(pieces, workspace.storage.options.memory.run_bytes):
            writer.write_partition(rows, partition)
    except InputError as error:
        return write_failure(workspace, table, layout, error, partition)
    return writer.refs


def write_failure(
    workspace: Workspace,
    table: TableDef,
    layout: ProjectionDef,
    error: InputError,
    partition: str | None,
) -> list[ContainerRef]:
    marker = replace(layout, columns=(_FAILURE,), sort_order=(), segment_by=())
    writer = ProjectionWriter(workspace, table, marker)
    message = pa.array([str(error).partition("\n")[0]], VARCHAR)
    writer.write_partition(pa.table({field_name(_FAILURE.id): message}), partition)
    return writer.refs
