"""Reads dates and timestamps from text, as people spell them. Any other value becomes NULL."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.format.types import sql_name
from stylobate.ingest.arrays import computed, matches, only_where
from stylobate.ingest.spelling import Spelling

_MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTHS = {
    spelled: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelled in (name, name[:3], str(number), f"{number:02}")
} | {"sept": 9}
_DAY, _MONTH, _NAME = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<month>[a-z]{3,9})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9})0*)?)?[ \x{202f}]?(?P<half>[ap]m)? ?"
    r"(?P<zone>z|utc|gmt|(?P<sign>[+-])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>[0-5]\d))?)?)?"
)
# What only DuckDB reads, and loses nothing of.
_BEYOND = r"-?infinity|\d{5,}-\d\d-\d\d|\d{4,}-\d\d-\d\d \(?bc\)?"
_BEYOND_WITH_TIME = r"\d{4,}-\d\d-\d\d( \(bc\))?[ t]\d\d:\d\d:\d\d(\.\d{1,6})?[ +-].*|\d{5,}-.*"
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_CENTURY_PIVOT = 69  # POSIX reads 68 as 2068 and 69 as 1969.


def read_dates(
    texts: pa.Array, type_: pa.DataType, spelling: Spelling, inferring: bool, time_zone: str
) -> pa.Array:
    """While `inferring`, a century or a time zone that the text lacks is not made up."""
    lowered = pc.utf8_lower(texts)
    dates = pa.nulls(len(texts), type_)
    for pattern in _patterns(spelling, inferring):
        parts = pc.extract_regex(lowered, f"^{_WEEKDAY}{pattern}{_TIME}$")
        if parts.null_count < len(parts):
            found = _assemble(parts.drop_null(), type_, inferring, time_zone)
            dates = pc.replace_with_mask(dates, parts.is_valid(), found)
            lowered = only_where(parts.is_null(), lowered)
            if lowered.null_count == len(lowered):
                return dates
    beyond = _BEYOND if pa.types.is_date(type_) else f"{_BEYOND}|{_BEYOND_WITH_TIME}"
    if not inferring and (rare := matches(lowered, beyond)).true_count:
        cast = f"TRY_CAST(x AS {sql_name(type_)})"
        dates = pc.coalesce(dates, computed(cast, only_where(rare, texts), time_zone))
    return dates


def _patterns(spelling: Spelling, inferring: bool) -> list[str]:
    year = r"(?P<year>\d{4})" if inferring else r"(?P<year>\d{4}|\d\d)"
    patterns = [
        rf"(?P<year>\d{{4}})[-/.]{_MONTH}[-/.]{_DAY}",
        rf"{_DAY}(?:st|nd|rd|th|\.)?[ /-]{_NAME},?[ /-]{year}",
        rf"{_NAME} {_DAY}(?:st|nd|rd|th)?,? {year}",
        {
            None: rf"{_DAY}\.{_MONTH}\.{year}",  # Nobody who writes dots puts the month first.
            "dmy": rf"{_DAY}[-/.]{_MONTH}[-/.]{year}",
            "mdy": rf"{_MONTH}[-/.]{_DAY}[-/.]{year}",
        }[spelling.date_order],
    ]
    return patterns if inferring else [*patterns, r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"]


def _assemble(parts: pa.Array, type_: pa.DataType, inferring: bool, time_zone: str) -> pa.Array:
    days, valid = _days(parts)
    hour, minute, second = (_number(parts, name) for name in ("hour", "minute", "second"))
    half = _given(parts, "half")
    valid &= np.where(half, (hour >= 1) & (hour <= 12), hour < 24) & (minute < 60) & (second < 60)
    hour = np.where(half, hour % 12 + 12 * _is(parts, "half", "pm"), hour)
    seconds = hour * 3600 + minute * 60 + second
    nanoseconds = pc.utf8_rpad(parts.field("fraction"), 9, "0").cast(pa.int64()).to_numpy()
    zoned = _given(parts, "zone")
    if pa.types.is_date(type_):
        valid &= ~_given(parts, "hour") if inferring else (seconds == 0) & (nanoseconds == 0)
        return pa.array(days.astype(np.int32), type_, mask=~valid)
    offsets = _number(parts, "zone_hours") * 3600 + _number(parts, "zone_minutes") * 60
    seconds += days * 86400 - np.where(_is(parts, "sign", "-"), -offsets, offsets)
    ticks = _TICKS_PER_SECOND[type_.unit]
    fraction, lost = np.divmod(nanoseconds, 10**9 // ticks)
    valid &= (lost == 0) & (np.abs(seconds) < (1 << 63) // ticks - 1)
    if inferring:
        valid &= zoned == (type_.tz is not None)
    stamps = pa.array(seconds * ticks + fraction, type_, mask=~valid)
    if type_.tz is None or time_zone == "UTC" or zoned.all():
        return stamps
    local = computed("x::TIMESTAMPTZ", stamps.cast(pa.timestamp(type_.unit)), time_zone)
    return pc.if_else(zoned, stamps, local)


def _days(parts: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Days since 1970, and whether the calendar has each of them."""
    year, day = _number(parts, "year"), _number(parts, "day")
    short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = year + short * np.where(year < _CENTURY_PIVOT, 2000, 1900)
    spelled = pc.index_in(parts.field("month"), pa.array(_MONTHS, pa.large_string()))
    month = pa.array(_MONTHS.values()).take(spelled).fill_null(0).to_numpy()
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    valid = (year > 0) & (month > 0) & (days.astype("datetime64[M]") == months)
    return days.astype(np.int64), valid


def _number(parts: pa.Array, name: str) -> NDArray[np.int64]:
    return np.asarray(pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()))


def _given(parts: pa.Array, name: str) -> NDArray[np.bool_]:
    return ~_is(parts, name, "")


def _is(parts: pa.Array, name: str, text: str) -> NDArray[np.bool_]:
    return np.asarray(pc.equal(parts.field(name), text))
