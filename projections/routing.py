"""Chooses the projection that answers a scan request most cheaply, and says why."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from stylobate.catalog.definitions import ProjectionDef, TableDef, key_id
from stylobate.catalog.deletes import LATEST
from stylobate.catalog.state import Projection
from stylobate.errors import CorruptionError
from stylobate.format.segment_hash import segment_hash
from stylobate.projections.pending import TableSnapshot
from stylobate.scan.paths import path_column_id
from stylobate.scan.request import (
    ROW_ID,
    TRUE,
    Column,
    Compare,
    Constant,
    ScanRequest,
    columns_of,
    conjuncts,
)
from stylobate.scan.run import ScanContext, can_filter, estimate_rows

_ROWS_NEGLIGIBLE = 4096  # Below this, a scan costs the same however many rows are left.


class Price(NamedTuple):
    """Lower is better, field by field."""

    row_count: int
    is_not_filtered_in_order: bool
    is_not_grouped_in_order: bool


def choose(
    snapshot: TableSnapshot,
    request: ScanRequest,
    preferred: str | None,
    context: ScanContext | None,
) -> tuple[Projection, str]:
    main, *others = snapshot.state.projections
    # The planner picks summaries, since it takes a query's meaning to match one.
    others = others and [other for other in others if other.definition.summary is None]
    if not others:
        is_alone = len(snapshot.state.projections) == 1
        return main, "the only projection" if is_alone else "the only projection with all the rows"
    if snapshot.has_own_writes:
        return main, "the transaction's own writes are read from the super projection"
    if snapshot.epoch != LATEST:
        return main, "history is kept in the super projection"
    needed = set(columns_of(request))
    if ROW_ID in needed:
        return main, "rows to change are found in the super projection"
    able = [main, *(other for other in others if _covers(other.definition, needed))]
    for projection in able if preferred else ():
        if snapshot.definition.name_of(projection.definition).lower() == str(preferred).lower():
            return projection, "it was asked for"
    if len(able) == 1:
        return main, "no other projection has all the columns"
    priced = sorted(_prices(able, request, context or ScanContext()), key=lambda pair: pair[0])
    if len(priced) < 2:
        return (priced[0][1] if priced else main), "the other projections are damaged"
    (best, chosen), (second, rival) = priced[:2]
    return chosen, _explain(best, second, snapshot.definition.name_of(rival.definition))


def price_each(
    snapshot: TableSnapshot, request: ScanRequest, context: ScanContext
) -> Iterator[tuple[Price, Projection]]:
    """The price on every sorted projection that can answer, the super projection first."""
    main, *others = snapshot.state.projections
    needed = set(columns_of(request))
    able = (
        each for each in others if not each.definition.summary and _covers(each.definition, needed)
    )
    return _prices([main, *able], request, context)


def _covers(layout: ProjectionDef, needed: set[Column]) -> bool:
    held = set(map(key_id, layout.keys))
    return all(c.id in held or (c.path and path_column_id(c) in held) for c in needed)


def _prices(
    projections: list[Projection], request: ScanRequest, context: ScanContext
) -> Iterator[tuple[Price, Projection]]:
    for projection in projections:
        try:
            sources = projection.sources
            row_count = (
                projection.live_count
                if request.predicate == TRUE
                else estimate_rows(request.predicate, sources, context)
            )
        except CorruptionError:
            continue
        yield price(projection.definition, request, row_count), projection


def price(layout: ProjectionDef, request: ScanRequest, row_count: int) -> Price:
    """The cost of a request on a layout, given the rows that pruning leaves."""
    order = [column_id for column_id, _ in layout.order]
    filtered = _stored_ids(request.predicate)
    keys = _stored_ids(request.columns) if request.aggregates is not None else set()
    is_grouped = bool(keys) and keys == set(order[: len(keys)])
    is_filtered = bool(order) and order[0] in filtered
    return Price(max(row_count, _ROWS_NEGLIGIBLE), not is_filtered, not is_grouped)


def _stored_ids(node: object) -> set[int]:
    return {path_column_id(column) if column.path else column.id for column in columns_of(node)}


def _explain(best: Price, second: Price, rival: str) -> str:
    if best.row_count < second.row_count:
        at_most = "at most " if best.row_count == _ROWS_NEGLIGIBLE else ""
        left = f"{at_most}{best.row_count:,} rows"
        return f"pruning leaves {left}, against {second.row_count:,} in {rival}"
    if best.is_not_filtered_in_order < second.is_not_filtered_in_order:
        return f"it is sorted on a filtered column and {rival} is not"
    if best.is_not_grouped_in_order < second.is_not_grouped_in_order:
        return f"it is sorted on the grouping keys and {rival} is not"
    return f"{rival} would cost no less"


def without_other_segments(
    table: TableDef, projection: Projection, request: ScanRequest
) -> Projection:
    """Only the containers that can match, if the request fixes every segmentation key.

    Row ids count all the sources, so a request for them is left alone.
    """
    keys = projection.definition.segment_by
    if not keys or not any(ref.segment.bits for ref in projection.refs):
        return projection
    fixed = {}
    for term in conjuncts(request.predicate):
        match term:
            case Compare("=", Column(id_, type_, path=()), Constant(value)) if can_filter(type_):
                if id_ in keys and value.type == table.key_type(id_):
                    fixed[id_] = pa.repeat(value, 1)
    if len(fixed) < len(set(keys)) or ROW_ID in request.columns:
        return projection
    hash_ = int(segment_hash([fixed[key_id(key)] for key in keys])[0])
    refs = (
        ref for ref in projection.refs if hash_ >> (64 - ref.segment.bits) == ref.segment.prefix
    )
    return Projection(projection.definition, tuple(refs))
