"""Columns in PostgreSQL's binary format, which is big-endian."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.format.ordinals import raw_values
from stylobate.format.types import BLOB, conform
from stylobate.query.postgres import columns
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.columns import from_records, joined, with_nulls_of
from stylobate.query.postgres.numerics import numerics_from_text
from stylobate.query.postgres.text_values import to_text
from stylobate.query.postgres.time_text import DATE_INFINITY, TICKS_PER_SECOND, TIMESTAMP_INFINITY

# DuckDB packs a TIMETZ as microseconds above 24 bits of (this bias - seconds east).
_TIMETZ_OFFSET_BITS, _TIMETZ_OFFSET_BIAS = 24, 16 * 3600 - 1


def to_binary(array: pa.Array, time_zone: str) -> pa.Array:
    """A large binary array, NULL where `array` is.

    >>> to_binary(pa.array([258, None], pa.int16()), "UTC").to_pylist()
    [b'\\x01\\x02', None]
    """
    if array.null_count == len(array):
        return pa.nulls(len(array), BLOB)
    if isinstance(array, pa.DictionaryArray):
        return to_binary(array.dictionary_decode(), time_zone)
    pg_type = pg.pg_type_of(array.type)
    if pg_type in _FIXED_WIDTH:
        return with_nulls_of(array, from_records(_FIXED_WIDTH[pg_type](array)))
    if pg_type.element:
        return _array(array, pg_type.element, time_zone)
    if pg_type is pg.BYTEA:
        return array.cast(BLOB)
    text = to_text(array, time_zone)
    if pg_type is pg.NUMERIC:
        return with_nulls_of(array, numerics_from_text(text, getattr(array.type, "scale", 0)))
    return text.view(BLOB)


def _number(wire_dtype: str) -> Callable[[pa.Array], NDArray[Any]]:
    return lambda array: raw_values(array, array.type.to_pandas_dtype()).astype(wire_dtype)


def _boolean(array: pa.Array) -> NDArray[Any]:
    return raw_values(conform(array, pa.bool_()).cast(pa.uint8()), np.uint8)


def _with_infinities(ours: NDArray[Any], theirs: NDArray[Any], infinity: int) -> NDArray[Any]:
    theirs[ours == infinity] = infinity
    theirs[ours == -infinity] = -infinity - 1
    return theirs


def _date(array: pa.Array) -> NDArray[Any]:
    days = raw_values(array, np.int32)
    return _with_infinities(days, days - pg.EPOCH_DAYS, DATE_INFINITY).astype(">i4")


def _microseconds(array: pa.Array) -> NDArray[Any]:
    ticks, rate = raw_values(array, np.int64), TICKS_PER_SECOND[array.type.unit]
    return np.asarray(ticks // (rate // 10**6) if rate > 10**6 else ticks * (10**6 // rate))


def _timestamp(array: pa.Array) -> NDArray[Any]:
    shifted = _microseconds(array) - pg.EPOCH_MICROSECONDS
    return _with_infinities(raw_values(array, np.int64), shifted, TIMESTAMP_INFINITY).astype(">i8")


def _time_with_zone(array: pa.Array) -> NDArray[Any]:
    microseconds, offset = np.divmod(raw_values(array, np.uint64), 1 << _TIMETZ_OFFSET_BITS)
    seconds_west = offset.astype(np.int32) - _TIMETZ_OFFSET_BIAS
    return np.rec.fromarrays([microseconds, seconds_west], ">i8,>i4")


def _interval(array: pa.Array) -> NDArray[Any]:
    ours = raw_values(array, [("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
    parts = [ours["nanoseconds"] // 1000, ours["days"], ours["months"]]
    return np.rec.fromarrays(parts, ">i8,>i4,>i4")


def _array(array: pa.Array, element: pg.PgType, time_zone: str) -> pa.Array:
    """Dimensions, a NULL flag, the element type, length and lower bound; then sized elements."""
    elements = to_binary(array.flatten(), time_zone)
    sizes = np.asarray(pc.binary_length(elements).fill_null(-1)).astype(">i4")
    body = columns.joined_lists(array, joined(from_records(sizes), elements.fill_null(b"")), "")
    lengths = columns.list_lengths(array)
    words = np.empty((len(array), 5), ">i4")
    words[:] = 1, elements.null_count > 0, element.oid, 0, 1
    words[:, 3] = lengths
    empty = pa.scalar(np.array([0, 0, element.oid], ">i4").tobytes(), BLOB)
    return joined(pc.if_else(lengths == 0, empty, from_records(words)), body)


_FIXED_WIDTH: dict[pg.PgType, Callable[[pa.Array], NDArray[Any]]] = {
    pg.BOOL: _boolean,
    pg.INT2: _number(">i2"),
    pg.INT4: _number(">i4"),
    pg.INT8: _number(">i8"),
    pg.FLOAT4: _number(">f4"),
    pg.FLOAT8: _number(">f8"),
    pg.UUID: lambda array: raw_values(array, "V16"),
    pg.DATE: _date,
    pg.TIME: lambda array: _microseconds(array).astype(">i8"),
    pg.TIMETZ: _time_with_zone,
    pg.TIMESTAMP: _timestamp,
    pg.TIMESTAMPTZ: _timestamp,
    pg.INTERVAL: _interval,
}
