"""The scan's entry points."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from stylobate.scan.context import Declined, ScanContext, ScanStats, Source
from stylobate.scan.grouping import aggregate
from stylobate.scan.prepared import PreparedScan, can_filter
from stylobate.scan.pruning import prune
from stylobate.scan.ranges import RangeFinder
from stylobate.scan.request import Column, Predicate, ScanRequest
from stylobate.scan.rows import collect_rows, stream_rows
from stylobate.scan.vectors import Relation

__all__ = [
    "Declined",
    "ScanContext",
    "ScanStats",
    "Source",
    "can_filter",
    "collect",
    "estimate_rows",
    "output_types",
    "scan",
]


def output_types(request: ScanRequest) -> list[pa.DataType]:
    return [output.type for output in (*request.columns, *(request.aggregates or ()))]


def scan(
    request: ScanRequest, sources: Sequence[Source], context: ScanContext
) -> Iterator[pa.RecordBatch]:
    """The answer in batches, whose columns go by position.

    Plain columns filtered by `Compare`, `In`, `Like` or `IsNull` against constants are streamed.
    Anything else is computed before this returns, or raises `Declined`.
    """
    columns = [column for column in request.columns if isinstance(column, Column)]
    if request.aggregates is None and len(columns) == len(request.columns):
        prepared = PreparedScan(request.predicate, sources, context)
        return (_batch(*batch) for batch in stream_rows(prepared, columns, request.limit))
    relation = collect(request, sources, context)
    return iter([_batch(relation.row_count, relation.to_arrow())])


def collect(request: ScanRequest, sources: Sequence[Source], context: ScanContext) -> Relation:
    """The whole answer, not yet decoded."""
    prepared = PreparedScan(request.predicate, sources, context)
    if request.aggregates is None:
        return collect_rows(prepared, request.columns)
    return aggregate(prepared, request.columns, request.aggregates)


def estimate_rows(predicate: Predicate, sources: Sequence[Source], context: ScanContext) -> int:
    """How many rows are left after pruning."""
    return sum(part.row_count for part in prune(predicate, sources, RangeFinder()).parts)


def _batch(row_count: int, arrays: list[pa.Array]) -> pa.RecordBatch:
    if not arrays:
        return pa.record_batch([pa.nulls(row_count)], ["0"]).select([])
    return pa.record_batch(arrays, [str(position) for position in range(len(arrays))])
