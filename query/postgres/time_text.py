"""Dates and times in PostgreSQL's ISO style."""

import datetime
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.ordinals import raw_values
from stylobate.format.types import VARCHAR
from stylobate.query.postgres.columns import as_text, joined, patched

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# DuckDB's infinities are the largest value and its negative.
DATE_INFINITY = 2**31 - 1
TIMESTAMP_INFINITY = 2**63 - 1

_TRIM, _ZEROS, _POINT = pc.get_function("ascii_rtrim"), pc.TrimOptions("0"), pc.TrimOptions(".")
_DAY_SECONDS = 86_400
_UNIX_EPOCH = datetime.date(1970, 1, 1)
_CYCLE_DAYS, _CYCLE_YEARS = 146_097, 400  # After which the calendar repeats.
# Years 1 to 9999, which Arrow writes properly, less a day for the time zone.
_PLAIN_DAYS_MIN, _PLAIN_DAYS_MAX = -719_161, 2_932_895


def format_date(days: int, time_of_day: str = "") -> str:
    """Any date at all.

    >>> format_date(-735_160), format_date(3_000_000, " 01:00:00")
    ('0044-03-15 BC', '10183-09-21 01:00:00')
    """
    if abs(days) == DATE_INFINITY:
        return "infinity" if days > 0 else "-infinity"
    cycles, days = divmod(days, _CYCLE_DAYS)
    date = _UNIX_EPOCH + datetime.timedelta(days)
    year = date.year + cycles * _CYCLE_YEARS
    return f"{max(year, 1 - year):04}-{date:%m-%d}{time_of_day}{' BC' if year < 1 else ''}"


def format_timestamp(ticks: int, ticks_per_second: int, zone: str = "") -> str:
    if abs(ticks) == TIMESTAMP_INFINITY:
        return format_date(DATE_INFINITY if ticks > 0 else -DATE_INFINITY)
    days, ticks = divmod(ticks, _DAY_SECONDS * ticks_per_second)
    return format_date(days, f" {format_time(ticks, ticks_per_second)}{zone}")


def format_time(ticks: int, ticks_per_second: int) -> str:
    seconds, fraction = divmod(ticks, ticks_per_second)
    decimals = f".{fraction * 10**9 // ticks_per_second:09}".rstrip("0").rstrip(".")
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimals}"


def format_offset(seconds_east: int) -> str:
    """
    >>> format_offset(0), format_offset(-12_600)
    ('+00', '-03:30')
    """
    digits = format_time(abs(seconds_east), 1).removesuffix(":00").removesuffix(":00")
    return ("-" if seconds_east < 0 else "+") + digits


def date_text(array: pa.Array, _: str) -> pa.Array:
    days = raw_values(array, np.int32)
    is_odd = (days < _PLAIN_DAYS_MIN) | (days > _PLAIN_DAYS_MAX)
    return patched(as_text(array), is_odd, days, format_date)


def time_text(array: pa.Array, _: str) -> pa.Array:
    ticks, rate = raw_values(array, np.int64), TICKS_PER_SECOND[array.type.unit]
    is_odd = ticks >= _DAY_SECONDS * rate
    return patched(_trimmed(array), is_odd, ticks, lambda odd: format_time(odd, rate))


def timestamp_text(array: pa.Array, _: str) -> pa.Array:
    return _with_odd_timestamps(_trimmed(array), array, "")


def timestamptz_text(array: pa.Array, time_zone: str) -> pa.Array:
    unit = array.type.unit
    if not _is_other_zone(time_zone):
        return _with_odd_timestamps(joined(_trimmed(array.view(pa.timestamp(unit))), "+00"), array)
    ticks = raw_values(array, np.int64)
    plain = np.where(_is_odd(array), 0, ticks)
    local = pc.local_timestamp(pa.array(plain, pa.timestamp(unit, time_zone)))
    seconds_east = (raw_values(local, np.int64) - plain) // TICKS_PER_SECOND[unit]
    offsets = pa.array(seconds_east, mask=np.asarray(array.is_null())).dictionary_encode()
    names = pa.array(map(format_offset, offsets.dictionary.to_pylist()), VARCHAR)
    return _with_odd_timestamps(joined(_trimmed(local), names.take(offsets.indices)), array)


@functools.cache
def _is_other_zone(time_zone: str) -> bool:
    """DuckDB knows a few names that Arrow does not. The same instants are then written in UTC."""
    try:
        pc.local_timestamp(pa.array([0], pa.timestamp("s", time_zone)))
    except pa.ArrowInvalid:
        return False
    return time_zone != "UTC"


def _trimmed(array: pa.Array) -> pa.Array:
    text = as_text(array)
    return text if array.type.unit == "s" else _TRIM.call([_TRIM.call([text], _ZEROS)], _POINT)


def _is_odd(timestamps: pa.Array) -> np.typing.NDArray[np.bool_]:
    day_ticks = _DAY_SECONDS * TICKS_PER_SECOND[timestamps.type.unit]
    lowest = max(_PLAIN_DAYS_MIN * day_ticks, day_ticks - TIMESTAMP_INFINITY)
    highest = min(_PLAIN_DAYS_MAX * day_ticks, TIMESTAMP_INFINITY - day_ticks)
    ticks = raw_values(timestamps, np.int64)
    return (ticks < lowest) | (ticks > highest)


def _with_odd_timestamps(text: pa.Array, timestamps: pa.Array, zone: str = "+00") -> pa.Array:
    ticks, rate = raw_values(timestamps, np.int64), TICKS_PER_SECOND[timestamps.type.unit]
    return patched(text, _is_odd(timestamps), ticks, lambda odd: format_timestamp(odd, rate, zone))
