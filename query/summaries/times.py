"""What a key such as `ts::date` knows of its column: coarser units, and most of any range."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stylobate.catalog.summaries import UNIT_SECONDS, is_time
from stylobate.format.types import TIMESTAMPTZ, sql_name
from stylobate.query.rules.comparisons import between_operands, in_type_of
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.grain import UTC_ZONES
from stylobate.query.rules.terms import COMPARISONS, Term, operator
from stylobate.scan.evaluate import query_table
from stylobate.scan.run import Declined

DAY_MICROSECONDS = 86_400 * 10**6
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_EPOCH = datetime.datetime(1970, 1, 1)
_MONDAY = 4 * DAY_MICROSECONDS  # The first after 1970 began.
_MOMENTS = range(-(10**16), 10**17)  # From the years 1653 to 5138.


class Bound(NamedTuple):
    column: Term
    condition: Term


def as_bound(term: Term, constants: Constants) -> Bound | None:
    """The condition, if it bounds a time column by constants."""
    if not term.is_operator("<", "<=", ">", ">=", "between"):
        return None
    column, *limits = (
        term.args[::-1] if len(term.args) == 2 and term.args[0].is_constant else term.args
    )
    is_bound = column.kind == "column" and all(limit.is_constant for limit in limits)
    return Bound(column, term) if is_bound and is_time(constants.type_of(column)) else None


def _limits(bound: Bound, constants: Constants) -> Iterable[tuple[str, Term]]:
    term = bound.condition
    if term.name == "between":
        return zip((">=", "<="), between_operands(term, constants)[1:], strict=True)
    left, right = term.args
    return [(COMPARISONS[term.name], left) if left.is_constant else (term.name, right)]


def divides(fine: str, coarse: str, is_local: bool) -> bool:
    """Whether no `fine` unit straddles two `coarse` ones. A local clock may jump within an hour."""
    if is_local and UNIT_SECONDS[coarse] < UNIT_SECONDS["day"]:
        return False
    if "week" in (fine, coarse):
        return fine == coarse or (fine != "week" and UNIT_SECONDS[fine] < UNIT_SECONDS[coarse])
    return UNIT_SECONDS[fine] <= UNIT_SECONDS[coarse]


def interval_of(bounds: Sequence[Bound], constants: Constants) -> tuple[int | None, int | None]:
    """Where the bounds start and end, half-open, in microseconds."""
    starts: list[int] = []
    ends: list[int] = []
    for comparison, limit in (pair for bound in bounds for pair in _limits(bound, constants)):
        scalar = _limit_of(bounds[0].column, limit, constants)
        if scalar is None or not scalar.is_valid:
            raise Declined("a time is compared with a value of another type")
        tick = DAY_MICROSECONDS if scalar.type == pa.date32() else 1
        moment = (scalar.value + (comparison in (">", "<="))) * tick
        if moment not in _MOMENTS:
            raise Declined("a time is compared with one too far away")
        (starts if comparison[0] == ">" else ends).append(moment)
    return max(starts, default=None), min(ends, default=None)


def _limit_of(column: Term, limit: Term, constants: Constants) -> pa.Scalar | None:
    """In UTC a plain timestamp compares with a zoned one, such as `now()`, by the same number."""
    is_alike = constants.time_zone in UTC_ZONES and pa.types.is_timestamp(constants.type_of(column))
    if (
        is_alike
        and constants.settled(limit).kind != "string"
        and constants.type_of(limit) == TIMESTAMPTZ
    ):
        return constants.value(limit)
    return in_type_of(column, limit, constants)


def floor_to(moment: int, unit: str) -> int:
    """In UTC.

    >>> floor_to(45 * DAY_MICROSECONDS, "month") // DAY_MICROSECONDS
    31
    """
    if unit in _MONTHS:
        month = int(np.datetime64(moment, "us").astype("datetime64[M]").astype(np.int64))
        first = np.datetime64(month - month % _MONTHS[unit], "M")
        return int(first.astype("datetime64[us]").astype(np.int64))
    return moment - (moment - _MONDAY) % (UNIT_SECONDS[unit] * 10**6)


class Split(NamedTuple):
    whole: list[Term]  # Conditions on the key that keep the units wholly inside the range.
    ragged: Term | None  # A condition on the column that keeps the rest, if there is any.


def split(bounds: Sequence[Bound], key: Term, unit: str, constants: Constants) -> Split:
    column = bounds[0].column
    type_, key_type = constants.type_of(column), constants.type_of(key)
    zone = constants.time_zone if type_ == TIMESTAMPTZ else "UTC"
    whole, ragged, edges = [], [], []
    for moment, is_start in zip(interval_of(bounds, constants), (True, False), strict=True):
        if moment is not None:
            edge, local = _edge(moment, unit, is_start, zone)
            limit = _literal(edge if key_type == TIMESTAMPTZ else local, key_type)
            whole.append(operator(">=" if is_start else "<", key, limit))
            edges.append(edge)
            if edge != moment:
                start, end = (_literal(each, type_) for each in sorted((moment, edge)))
                tests = operator(">=", column, start), operator("<", column, end)
                ragged.append(operator("and", *tests))
    if len(edges) == 2 and edges[0] >= edges[1]:
        raise Declined(f"the range holds no whole {unit}")
    return Split(whole, operator("or", *ragged) if ragged else None)


def _edge(moment: int, unit: str, is_upward: bool, zone: str) -> tuple[int, int]:
    """The nearest start of a unit in that direction, in UTC and by the zone's clock."""
    if zone in UTC_ZONES:
        edge = floor_to(moment, unit)
        if is_upward and edge != moment:
            edge = floor_to(edge + UNIT_SECONDS[unit] * 10**6, unit)
        return edge, edge
    found = f"date_trunc('{unit}', {_literal(moment - is_upward, TIMESTAMPTZ).sql(lambda _: None)})"
    if is_upward:
        found = f"date_trunc('{unit}', {found} + INTERVAL 1 {unit})"
    sql = f"""
        SELECT epoch_us(e) AS edge, epoch_us(e::TIMESTAMP) AS local,
               timezone(e - INTERVAL 90 MINUTE) = timezone(e + INTERVAL 90 MINUTE) AS is_steady
        FROM (SELECT {found} AS e)
    """
    edge, local, is_steady = (column[0].as_py() for column in query_table(sql, None, zone).columns)
    if not is_steady or (edge < moment if is_upward else edge > moment):
        raise Declined("the clocks change at an end of the range")
    return edge, local


def _literal(moment: int, type_: pa.DataType) -> Term:
    text = str(_EPOCH + datetime.timedelta(microseconds=moment))
    text = text[:10] if type_ == pa.date32() else text + "+00" * (type_ == TIMESTAMPTZ)
    return Term("cast", ("CAST", sql_name(type_)), Term("string", text))
