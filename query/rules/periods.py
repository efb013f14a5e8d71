"""The range of a time column that a test of its day, month or year implies, so that it can prune.

`ts::DATE = '2025-03-01'` keeps only rows with `ts` in that day. A range may be a little too wide.
"""

import datetime
from collections.abc import Iterator

import pyarrow as pa

from stylobate.catalog.summaries import UNIT_SECONDS
from stylobate.query.rules.grain import unit_of
from stylobate.query.rules.terms import Term
from stylobate.scan.request import Column, Compare, Constant, Predicate, conjuncts

_DAY_SECONDS = UNIT_SECONDS["day"]
_YEARS = range(1700, 9000)  # Calendars agree on these, and none is near an overflow.
_EPOCH = datetime.date(1970, 1, 1)
_SECONDS = range(
    *((datetime.date(year, 1, 1) - _EPOCH).days * _DAY_SECONDS for year in (_YEARS[0], _YEARS[-1]))
)
_ZONE_SLACK_SECONDS = 2 * _DAY_SECONDS


def period_of(term: Term) -> tuple[Term, str] | None:
    """For a term that gives the period in which a column's time lies: that column, and the unit."""
    if (found := unit_of(term)) is None or (moment := term.args[found[0]]).kind != "column":
        return None
    named = term.args[0].name.lower().removesuffix("s") if found[0] else term.name
    is_start = term.name in ("date_trunc", "datetrunc") and named == found[1]
    return (moment, found[1]) if term.kind == "cast" or is_start or named == "year" else None


def implied_range(column: Column, unit: str, test: Predicate) -> Iterator[Compare]:
    """`test` compares the column's period with constants."""
    is_date = column.type == pa.date32()
    if not (is_date or (pa.types.is_timestamp(column.type) and column.type.unit == "us")):
        return

    def at(seconds: int) -> Constant:
        ticks = seconds // _DAY_SECONDS if is_date else seconds * 10**6
        return Constant(pa.scalar(ticks, column.type))

    slack = 0 if is_date or column.type.tz is None else _ZONE_SLACK_SECONDS
    for each in conjuncts(test):
        if isinstance(each, Compare) and isinstance(each.right, Constant):
            start = _seconds_at(each.right.value)
            if start is not None and each.operator in ("=", ">", ">="):
                yield Compare(">=", column, at(start - slack))
            if start is not None and each.operator in ("=", "<", "<="):
                yield Compare("<=", column, at(start + UNIT_SECONDS[unit] + slack))


def _seconds_at(period: pa.Scalar) -> int | None:
    """When it starts. An integer is a year."""
    type_, seconds = period.type, None
    if not period.is_valid:
        return None
    if pa.types.is_integer(type_) and period.as_py() in _YEARS:
        seconds = (datetime.date(period.as_py(), 1, 1) - _EPOCH).days * _DAY_SECONDS
    elif type_ == pa.date32():
        seconds = period.value * _DAY_SECONDS
    elif pa.types.is_timestamp(type_) and type_.unit == "us":
        seconds = period.value // 10**6
    return seconds if seconds is not None and seconds in _SECONDS else None
