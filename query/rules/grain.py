"""How finely an expression tells timestamps apart: `hour(ts)` is the same for a whole hour."""

import math
import re

import pyarrow as pa

from stylobate.catalog.summaries import UNIT_SECONDS
from stylobate.format.types import INTERVAL
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import Term

UTC_ZONES = ("UTC", "Etc/UTC")
_DAY_SECONDS = 86_400
_ZONE_STEP = 900  # Today's zones are offset by quarters of an hour; the scan checks the others.
# The coarsest unit within which each part of a time stays the same.
_UNIT_OF_PART = {
    **{unit: unit for unit in UNIT_SECONDS},
    **dict.fromkeys(("decade", "century", "millennium"), "year"),
    **dict.fromkeys(("monthname", "last_day"), "month"),
    **dict.fromkeys(("yearweek", "weekofyear", "isoyear"), "week"),
    **dict.fromkeys(("dow", "doy", "isodow", "weekday", "dayname"), "day"),
    **dict.fromkeys(("dayofweek", "dayofmonth", "dayofyear"), "day"),
}
_BY_PART = ("date_trunc", "datetrunc", "date_part", "datepart")
_FORMATS = {"month": "YymbB", "day": "YymbBdaAjuw", "hour": "YymbBdaAjuwHIp"}
_FROM_EPOCH = {"make_timestamp": "us", "epoch_ms": "ms"}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def grain_of(term: Term, moment: Term, type_: pa.DataType, constants: Constants) -> int:
    """In the units that `moment`, the term's one operand, is stored in."""
    if type_ == pa.int64():
        for function, unit in _FROM_EPOCH.items():
            converted = Term("call", function, moment)
            if set(term.outermost({moment, converted}.__contains__)) == {converted}:
                return grain_of(term, converted, pa.timestamp(unit), constants)
    if not pa.types.is_timestamp(type_) or type_.unit == "ns":  # Those are rounded when cast.
        return 1
    seconds = _seconds(term, moment, constants)
    if seconds and type_.tz is not None and constants.time_zone not in UTC_ZONES:
        seconds = math.gcd(seconds, _ZONE_STEP)
    return (seconds or 0) * _TICKS_PER_SECOND[type_.unit] or 1


def truncates_to_grain(term: Term, moment: Term, type_: pa.DataType) -> bool:
    """Whether the term is just the start of its grain, which needs no calendar."""
    is_truncation = term.kind == "call" and term.name == "date_trunc" and term.args[1] == moment
    unit = term.args[0].name.lower() if is_truncation else ""
    return type_ == pa.timestamp("us") and unit in ("second", "minute", "hour", "day")


def unit_of(term: Term) -> tuple[int, str] | None:
    """For a term that reads only some unit of a time: which argument that is, and the unit."""
    args, place, unit = term.args, 0, None
    if term.kind == "cast" and term.name[1] == "DATE":
        unit = "day"
    elif term.kind == "call" and len(args) == 1:
        unit = _UNIT_OF_PART.get(term.name)
    elif term.kind == "call" and len(args) == 2:
        if term.name in _BY_PART and args[0].kind == "string":
            place, unit = 1, _UNIT_OF_PART.get(args[0].name.lower().removesuffix("s"))
        elif term.name == "strftime" and args[1].kind == "string":
            used = set(re.findall("%-?(.)", args[1].name))
            unit = next((unit for unit, known in _FORMATS.items() if used <= set(known)), None)
    return (place, unit) if unit else None


def _seconds(term: Term, moment: Term, constants: Constants) -> int | None:
    """None if every tick matters, and 0 if none does."""
    if term == moment:
        return None
    if (found := unit_of(term)) and term.args[found[0]] == moment:
        return min(UNIT_SECONDS[found[1]], _DAY_SECONDS)
    if term.kind == "call" and term.name == "time_bucket" and term.args[1:] == (moment,):
        return _bucket_seconds(term.args[0], constants)
    parts = [_seconds(arg, moment, constants) for arg in term.args]
    return None if None in parts else math.gcd(*(part or 0 for part in parts))


def _bucket_seconds(width: Term, constants: Constants) -> int | None:
    """Buckets are counted from some midnight, and one of months is whole days."""
    if (span := constants.microseconds(width)) is not None:
        return None if span % 10**6 else math.gcd(span // 10**6, _DAY_SECONDS)
    is_known = width.is_constant and constants.type_of(width) == INTERVAL
    return (
        _DAY_SECONDS if is_known and getattr(constants.value(width).as_py(), "months", 0) else None
    )
