"""Single values from PostgreSQL's formats, as Python objects.

What Python cannot hold, such as an infinite date or a month, becomes text that DuckDB casts.
"""

import datetime
import decimal
import re
import struct
import uuid
from collections.abc import Callable
from typing import Any

from stylobate.errors import InputError, UnsupportedError
from stylobate.query.postgres import numerics, time_text
from stylobate.query.postgres import types as pg

_DIMENSIONS_MAX = 6
_DECIMAL_DIGITS_MAX = 38
_EPOCH = datetime.datetime(2000, 1, 1)
_DAY_MICROSECONDS = 86_400_000_000
_SPECIAL_NUMERICS = {0xC000: "nan", 0xD000: "inf", 0xF000: "-inf"}
_ARRAY_TOKEN = re.compile(r'\s*+(?:([{},])|"((?:[^"\\]|\\.)*+)"|((?:[^{},"\\]|\\.)++))', re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_OCTAL_ESCAPE = re.compile(rb"\\(\\|[0-3][0-7]{2})")
_BOOLEANS = dict.fromkeys(["t", "true", "y", "yes", "on", "1"], True)
_BOOLEANS |= dict.fromkeys(["f", "false", "n", "no", "off", "0"], False)
_MALFORMED = (ValueError, ArithmeticError, LookupError, struct.error)


def parse_text(text: str, pg_type: pg.PgType | None) -> Any:
    """Text of an unknown type stays text.

    >>> parse_text('{1, NULL}', pg.BY_OID[pg.INT4.array_oid])
    [1, None]
    """
    if pg_type is None:
        return text
    try:
        if pg_type.element:
            return _text_array(text, pg_type.element)
        return _FROM_TEXT.get(pg_type, str)(text)
    except _MALFORMED:
        message = f'invalid input syntax for type {pg_type.sql_name}: "{text[:80]}"'
        raise InputError(message, "22P02") from None


def parse_binary(data: bytes, pg_type: pg.PgType | None) -> Any:
    if pg_type is None:
        raise UnsupportedError("a value in binary format needs a known type; send it as text")
    try:
        if pg_type.element:
            return _binary_array(data)
        return _FROM_BINARY.get(pg_type, bytes.decode)(data)
    except _MALFORMED:
        raise InputError(f"invalid binary value for type {pg_type.sql_name}", "22P03") from None


def _text_bytea(text: str) -> bytes:
    if text.startswith("\\x"):
        return bytes.fromhex(text[2:])
    return _OCTAL_ESCAPE.sub(
        lambda found: b"\\" if found[1] == b"\\" else bytes([int(found[1], 8)]), text.encode()
    )


def _text_array(text: str, element: pg.PgType) -> list[Any]:
    stack: list[list[Any]] = [[]]
    position, end = 0, len(text.rstrip())
    while position < end:
        token = _ARRAY_TOKEN.match(text, position)
        if token is None or len(stack) > _DIMENSIONS_MAX + 1:
            raise ValueError
        mark, quoted, bare = token.groups()
        if mark == "{":
            stack.append([])
        elif mark == "}":
            stack[-2].append(stack[-1])
            stack.pop()
        elif bare and bare.rstrip().upper() == "NULL":
            stack[-1].append(None)
        elif not mark:
            item = bare.rstrip() if bare else quoted
            stack[-1].append(parse_text(_ESCAPED.sub(r"\1", item), element))
        position = token.end()
    ((array,),) = stack
    if not isinstance(array, list):
        raise ValueError
    return array


def _binary_array(data: bytes) -> list[Any]:
    dimension_count, _, element_oid = struct.unpack_from(">IiI", data)
    element = pg.BY_OID.get(element_oid)
    if dimension_count > _DIMENSIONS_MAX or (element and element.element):
        raise ValueError
    lengths = struct.unpack_from(f">{2 * dimension_count}i", data, 12)[::2]
    position = 12 + 8 * dimension_count
    items: list[Any] = []
    while position < len(data):
        (size_bytes,) = struct.unpack_from(">i", data, position)
        start, position = position + 4, position + 4 + max(size_bytes, 0)
        items.append(None if size_bytes < 0 else parse_binary(data[start:position], element))
    for length in reversed(lengths[1:]):
        items = [items[start : start + length] for start in range(0, len(items), length)]
    if position != len(data) or len(items) != (lengths[0] if lengths else 0):
        raise ValueError
    return items


def _unpacking(layout: str, build: Callable[..., Any] = lambda x: x) -> Callable[[bytes], Any]:
    unpack = struct.Struct(layout).unpack
    return lambda data: build(*unpack(data))


def _numeric(text: str) -> decimal.Decimal | float | str:
    """DuckDB would round a number of more digits than it holds to a double, in silence."""
    number = decimal.Decimal(text)
    if not number.is_finite():
        return float(number)
    scale = max(-int(number.as_tuple().exponent), 0)
    if max(number.adjusted() + 1, 0) + scale > _DECIMAL_DIGITS_MAX:
        return text
    return decimal.Decimal(f"{number:f}")


def _binary_numeric(data: bytes) -> decimal.Decimal | float | str:
    count, weight, sign, scale = struct.unpack_from(">HhHH", data)
    if sign in _SPECIAL_NUMERICS:
        return float(_SPECIAL_NUMERICS[sign])
    digits = "".join(f"{group:04}" for group in struct.unpack(f">8x{count}H", data))
    minus = "-" if sign == numerics.NEGATIVE else ""
    exact = decimal.Decimal(f"{minus}0{digits}E{4 * (weight + 1 - count)}")
    return _numeric(f"{exact:.{scale}f}")


def _date(days: int) -> datetime.date | str:
    try:
        return _EPOCH.date() + datetime.timedelta(days)
    except OverflowError:
        if abs(days) >= time_text.DATE_INFINITY:
            return "infinity" if days > 0 else "-infinity"
        return duckdb_era(time_text.format_date(days + pg.EPOCH_DAYS))


def _timestamp(microseconds: int, zone: datetime.tzinfo | None = None) -> datetime.datetime | str:
    try:
        return _EPOCH.replace(tzinfo=zone) + datetime.timedelta(microseconds=microseconds)
    except OverflowError:
        if abs(microseconds) >= time_text.TIMESTAMP_INFINITY:
            return "infinity" if microseconds > 0 else "-infinity"
        ticks = microseconds + pg.EPOCH_MICROSECONDS
        return duckdb_era(time_text.format_timestamp(ticks, 10**6, "+00" if zone else ""))


def duckdb_era(text: str) -> str:
    """
    >>> duckdb_era("0044-03-15 12:00:00 BC")
    '0044-03-15 (BC) 12:00:00'
    """
    return re.sub(r"^(\S+)(.*) BC$", r"\1 (BC)\2", text)


def _time(microseconds: int) -> datetime.time | str:
    if 0 <= microseconds < _DAY_MICROSECONDS:
        return (_EPOCH + datetime.timedelta(microseconds=microseconds)).time()
    return time_text.format_time(microseconds, 10**6)


def _time_with_zone(microseconds: int, seconds_west: int) -> str:
    return time_text.format_time(microseconds, 10**6) + time_text.format_offset(-seconds_west)


def _interval(microseconds: int, days: int, months: int) -> datetime.timedelta | str:
    if months or not 0 <= microseconds < _DAY_MICROSECONDS:  # timedelta would move these to days.
        return f"{months} months {days} days {microseconds} microseconds"
    return datetime.timedelta(days, microseconds=microseconds)


def _iso(kind: Any) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return kind.fromisoformat(text)
        except ValueError:
            return duckdb_era(text)

    return parse


_FROM_TEXT: dict[pg.PgType, Callable[[str], Any]] = {
    pg.BOOL: lambda text: _BOOLEANS[text.strip().lower()],
    **dict.fromkeys([pg.INT2, pg.INT4, pg.INT8, pg.OID], int),
    **dict.fromkeys([pg.FLOAT4, pg.FLOAT8], float),
    pg.NUMERIC: _numeric,
    pg.BYTEA: _text_bytea,
    pg.UUID: uuid.UUID,
    pg.DATE: _iso(datetime.date),
    pg.TIME: _iso(datetime.time),
    **dict.fromkeys([pg.TIMESTAMP, pg.TIMESTAMPTZ], _iso(datetime.datetime)),
}
_FROM_BINARY: dict[pg.PgType, Callable[[bytes], Any]] = {
    pg.BOOL: _unpacking("?"),
    pg.INT2: _unpacking(">h"),
    pg.INT4: _unpacking(">i"),
    pg.INT8: _unpacking(">q"),
    pg.OID: _unpacking(">I"),
    pg.FLOAT4: _unpacking(">f"),
    pg.FLOAT8: _unpacking(">d"),
    pg.NUMERIC: _binary_numeric,
    pg.BYTEA: bytes,
    pg.UUID: lambda data: uuid.UUID(bytes=data),
    pg.JSONB: lambda data: data[1:].decode(),  # After a version byte.
    pg.DATE: _unpacking(">i", _date),
    pg.TIME: _unpacking(">q", _time),
    pg.TIMETZ: _unpacking(">qi", _time_with_zone),
    pg.TIMESTAMP: _unpacking(">q", _timestamp),
    pg.TIMESTAMPTZ: _unpacking(">q", lambda ticks: _timestamp(ticks, datetime.UTC)),
    pg.INTERVAL: _unpacking(">qii", _interval),
}
