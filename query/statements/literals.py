"""The casts of Python values that are so plain that DuckDB need not be asked."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID

import pyarrow as pa

from stylobate.format import types

Conversions = dict[type, Callable[[Any], object] | None]  # None keeps the value as it is.

_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = _DAY + r"[ T](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?"
_SPELLED_TYPES = {
    **types.SCALAR_TYPES,
    "INT": pa.int32(),
    "TEXT": types.VARCHAR,
    "TIMESTAMPTZ": types.TIMESTAMPTZ,
    "TIMESTAMP WITHOUT TIME ZONE": pa.timestamp("us"),
}
_NATURAL_TYPES = {bool: pa.bool_(), float: pa.float64(), str: types.VARCHAR}


def spelled_type(name: str) -> pa.DataType | None:
    """The type that a cast names, for the commonest spellings."""
    type_ = _SPELLED_TYPES.get(name.strip().upper())
    return None if type_ == types.VARIANT else type_  # That cast makes a string, and parses none.


def natural_type(value: object) -> pa.DataType | None:
    """A type that holds a text, number or boolean exactly, from which DuckDB can cast it."""
    if type(value) is int and abs(value) < 10**38:
        return pa.int64() if abs(value) < 2**63 else pa.decimal128(38, 0)
    if type(value) is Decimal:
        exponent = value.as_tuple().exponent
        if isinstance(exponent, int) and -38 <= exponent <= 0 and value.adjusted() - exponent < 38:
            return pa.decimal128(38, -exponent)
    return _NATURAL_TYPES.get(type(value))


def exact_array(values: Sequence[Any], type_: pa.DataType, is_utc: bool) -> pa.Array | None:
    """The values in this type, or None unless that is certainly what DuckDB's cast gives.

    >>> exact_array(["7", None], pa.int8(), True).to_pylist(), exact_array(["7.5"], pa.int8(), True)
    ([7, None], None)
    """
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values), type_)
    is_extension = isinstance(type_, pa.BaseExtensionType)
    if is_extension or pa.types.is_nested(type_):
        conversions = _UUID if isinstance(type_, pa.UuidType) else {}
    else:
        conversions = _conversions(type_, is_utc)
    if not kinds <= conversions.keys():
        return None
    try:
        for kind in kinds:
            if convert := conversions[kind]:
                values = [convert(value) if type(value) is kind else value for value in values]
        return pa.array(values, type_)
    except (ValueError, OverflowError, TypeError):
        return None


def _if_matching(pattern: str, convert: Callable[[str], object]) -> Callable[[str], object]:
    matches = re.compile(pattern, re.ASCII).fullmatch

    def checked(text: str) -> object:
        if not matches(text):
            raise ValueError(text)
        return convert(text)

    return checked


def _naive(moment: datetime) -> datetime:
    if moment.tzinfo is not None:
        raise ValueError(moment)
    return moment


def _aware(moment: datetime, is_utc: bool) -> datetime:
    if moment.tzinfo is None and not is_utc:
        raise ValueError(moment)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_UUID: Conversions = {
    UUID: lambda value: value.bytes,
    str: _if_matching(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", lambda text: UUID(text).bytes),
}


@cache
def _conversions(type_: pa.DataType, is_utc: bool) -> Conversions:
    if pa.types.is_integer(type_):
        return {int: None, str: _if_matching(r"-?\d{1,19}", int)}
    if pa.types.is_decimal(type_):  # Arrow refuses a value that would be rounded.
        return {int: None, Decimal: None, str: _if_matching(r"-?\d+(\.\d+)?", Decimal)}
    zoned = _MOMENT + r"(?:Z|[+-](?:0\d|1[0-4])(?::[0-5]\d)?)?"
    by_type: dict[pa.DataType, Conversions] = {
        pa.bool_(): {bool: None},
        pa.float64(): {
            int: None,
            float: None,
            Decimal: lambda value: float(value) + 0.0,  # A decimal has no negative zero.
            str: _if_matching(r"-?\d{1,18}(\.\d+)?", float),
        },
        types.VARCHAR: {str: None},
        types.BLOB: {bytes: None},
        pa.date32(): {date: None, str: _if_matching(_DAY, date.fromisoformat)},
        pa.timestamp("us"): {
            datetime: _naive,
            str: _if_matching(f"{_MOMENT}|{_DAY}", datetime.fromisoformat),
        },
        types.TIMESTAMPTZ: {
            datetime: lambda moment: _aware(moment, is_utc),
            str: _if_matching(zoned, lambda text: _aware(datetime.fromisoformat(text), is_utc)),
        },
    }
    return by_type.get(type_, {})
