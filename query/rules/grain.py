"""How finely an expression tells timestamps apart: `hour(ts)` is the same for a whole hour."""

import math

import pyarrow as pa

from stylobate.query.rules.terms import Term

_DAY = 86_400
_ZONE_STEP = 900  # Today's zones are offset by quarters of an hour; the scan checks the others.
_DAY_UNITS = [
    "day", "week", "month", "quarter", "year", "decade", "century", "millennium", "dow", "doy",
    "isodow", "isoyear", "yearweek", "dayofweek", "dayofmonth", "dayofyear", "weekday",
    "weekofyear", "dayname", "monthname", "last_day",
]  # fmt: skip
_SECONDS = {"second": 1, "minute": 60, "hour": 3600} | dict.fromkeys(_DAY_UNITS, _DAY)
_FROM_EPOCH = {"make_timestamp": "us", "epoch_ms": "ms"}
_BY_PART = {"date_trunc", "datetrunc", "date_part", "datepart"}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def grain_of(term: Term, moment: Term, type_: pa.DataType, time_zone: str) -> int:
    """In the units that `moment`, the term's one operand, is stored in."""
    if type_ == pa.int64():
        for function, unit in _FROM_EPOCH.items():
            converted = Term("call", function, moment)
            if set(term.outermost({moment, converted}.__contains__)) == {converted}:
                return grain_of(term, converted, pa.timestamp(unit), time_zone)
    if not pa.types.is_timestamp(type_) or type_.unit == "ns":  # Those are rounded when cast.
        return 1
    seconds = _seconds(term, moment)
    if seconds and type_.tz is not None and time_zone not in ("UTC", "Etc/UTC"):
        seconds = math.gcd(seconds, _ZONE_STEP)
    return (seconds or 0) * _TICKS_PER_SECOND[type_.unit] or 1


def truncates_to_grain(term: Term, moment: Term, type_: pa.DataType) -> bool:
    """Whether the term is just the start of its grain, which needs no calendar."""
    is_truncation = term.kind == "call" and term.name == "date_trunc" and term.args[1] == moment
    unit = term.args[0].name.lower() if is_truncation else ""
    return type_ == pa.timestamp("us") and unit in ("second", "minute", "hour", "day")


def _seconds(term: Term, moment: Term) -> int | None:
    """None if every tick matters, and 0 if none does."""
    if term == moment:
        return None
    if term.args and term.args[-1] == moment:
        unit = None
        if term.kind == "cast" and term.name[1] == "DATE":
            unit = "day"
        elif term.kind == "call" and len(term.args) == 1:
            unit = term.name
        elif term.kind == "call" and term.name in _BY_PART and term.args[0].kind == "string":
            unit = term.args[0].name.lower().removesuffix("s")
        return _SECONDS.get(unit or "")
    parts = [_seconds(arg, moment) for arg in term.args]
    return None if None in parts else math.gcd(*(part or 0 for part in parts))
