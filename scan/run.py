"""The scan's entry points."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from stylobate.format.leaves import BLOCK_ROWS, CodedLeaf
from stylobate.format.ordinals import Ordinals
from stylobate.scan.columns import entry_count, leaf_entry_count, ordinal_bounds
from stylobate.scan.context import Declined, ScanContext, ScanStats, Source
from stylobate.scan.distributions import aggregate_with_distributions
from stylobate.scan.fetching import fetch_sorted
from stylobate.scan.grouping import aggregate
from stylobate.scan.paths import flat_leaf
from stylobate.scan.prepared import PreparedScan, can_filter
from stylobate.scan.pruning import prune
from stylobate.scan.ranges import RangeFinder
from stylobate.scan.request import DISTRIBUTIONS, Column, Predicate, ScanRequest
from stylobate.scan.rows import collect_rows, sample_rows, stream_computed
from stylobate.scan.streaming import stream_rows
from stylobate.scan.top import past_offset, with_threshold
from stylobate.scan.vectors import Relation

__all__ = [
    "Declined",
    "ScanContext",
    "ScanStats",
    "Source",
    "can_filter",
    "collect",
    "dictionary_entries",
    "distinct_bound",
    "estimate_rows",
    "output_types",
    "row_ids_at",
    "sample_matches",
    "scan",
    "scan_row_ids",
]

_EARLY_VALUES_MAX = 1 << 19  # Carrying this many costs no more than fetching a few afterwards.


def output_types(request: ScanRequest) -> list[pa.DataType]:
    return [output.type for output in (*request.columns, *(request.aggregates or ()))]


def scan(
    request: ScanRequest, sources: Sequence[Source], context: ScanContext
) -> Iterator[pa.RecordBatch]:
    """The answer in batches, whose columns go by position.

    Plain columns filtered by `Compare`, `In`, `Like` or `IsNull` against constants are streamed.
    So are computed values without a limit. Anything else is computed before this returns.
    `Declined` is raised by the call, and never by the batches.
    """
    columns = [column for column in request.columns if isinstance(column, Column)]
    if request.aggregates is None and request.top is None and len(columns) == len(request.columns):
        context.stops_early = request.limit is not None
        prepared = PreparedScan(request.predicate, sources, context)
        batches = stream_rows(prepared, columns, request.limit, request.is_compact)
        return (_batch(*batch) for batch in batches)
    if request.aggregates is None and request.limit is None:
        batches = stream_computed(
            PreparedScan(request.predicate, sources, context), request.columns
        )
        return (_batch(*batch) for batch in batches)
    relation = collect(request, sources, context)
    return iter([_batch(relation.row_count, relation.to_arrow())])


def collect(request: ScanRequest, sources: Sequence[Source], context: ScanContext) -> Relation:
    """The whole answer, not yet decoded."""
    predicate, limit, top = request.predicate, request.limit, request.top
    if request.aggregates is not None:
        prepare = partial(PreparedScan, predicate, sources, context)
        if any(each.function in DISTRIBUTIONS for each in request.aggregates):
            return aggregate_with_distributions(prepare, request)
        return aggregate(prepare(), request)
    skipped = 0
    if top is not None and limit is not None:
        predicate, skipped = past_offset(predicate, top, sources, context)
        predicate, limit = with_threshold(predicate, top, limit - skipped, sources, context), None
    context.stops_early = limit is not None
    prepared = PreparedScan(predicate, sources, context)
    is_late = request.limit is not None and (
        prepared.row_count * len(request.columns) > _EARLY_VALUES_MAX or top is None
    )
    relation = collect_rows(prepared, request.columns, limit, late=is_late)
    relation.skipped = skipped
    return relation


def row_ids_at(sources: Sequence[Source], ranks: Ordinals) -> Ordinals:
    """Of the rows at these ascending places among all that are not hidden."""
    first, found = 0, [ranks[:0]]
    for index, source in enumerate(sources):
        live = None if source.hidden is None else np.flatnonzero(~source.hidden)
        stop = first + (source.container.row_count if live is None else len(live))
        own = ranks[ranks.searchsorted(first) : ranks.searchsorted(stop)] - first
        found.append((own if live is None else live[own]) + (index << 32))
        first = stop
    return np.concatenate(found)


def scan_row_ids(
    columns: Sequence[Column], sources: Sequence[Source], row_ids: Ordinals, context: ScanContext
) -> Iterator[pa.RecordBatch]:
    """They must ascend."""
    for start in range(0, len(row_ids), BLOCK_ROWS):
        some = row_ids[start : start + BLOCK_ROWS]
        yield _batch(len(some), fetch_sorted(columns, sources, some, context))


def sample_matches(predicate: Predicate, sources: Sequence[Source], context: ScanContext) -> int:
    """About how many rows match, going by a few vectors."""
    prepared = PreparedScan(predicate, sources, context.for_another_scan())
    if prepared.keeps_all or not prepared.parts:
        return prepared.row_count
    rows, scale = sample_rows(prepared, ())
    return int(len(rows) * scale)


def distinct_bound(column: Column, sources: Sequence[Source]) -> int:
    """No fewer than the column's distinct values, from metadata alone."""
    leaves = [flat_leaf(source.container, column) for source in sources]
    coded = [leaf for leaf in leaves if isinstance(leaf, CodedLeaf)]
    null_count = sum(leaf.null_count for leaf in coded)
    bound = sum(map(leaf_entry_count, leaves)) + null_count
    if len(coded) == len(leaves) and all(leaf.linear for leaf in coded):
        low, high = ordinal_bounds(coded)
        bound = min(bound, high - low + 1 + null_count)
    return bound


def dictionary_entries(
    columns: Sequence[Column], predicate: Predicate, sources: Sequence[Source]
) -> int:
    """The entries that numbering these columns would merge or evaluate, after pruning."""
    parts = prune(predicate, sources, RangeFinder()).parts
    return sum(entry_count(column, parts) for column in columns)


def estimate_rows(predicate: Predicate, sources: Sequence[Source], context: ScanContext) -> int:
    """How many rows are left after pruning."""
    return sum(part.row_count for part in prune(predicate, sources, RangeFinder()).parts)


def _batch(row_count: int, arrays: list[pa.Array]) -> pa.RecordBatch:
    if not arrays:
        return pa.record_batch([pa.nulls(row_count)], ["0"]).select([])
    return pa.RecordBatch.from_arrays(arrays, list(map(str, range(len(arrays)))))
