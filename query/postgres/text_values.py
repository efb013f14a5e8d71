"""Columns in PostgreSQL's text format."""

import binascii
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.ordinals import raw_values
from stylobate.format.types import BLOB, JSON, VARCHAR, VARIANT, conform
from stylobate.format.variant.buffers import text_buffers
from stylobate.format.variant.writer import print_doubles
from stylobate.query.postgres import columns, time_text
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.columns import as_text, joined, patched
from stylobate.scan.evaluate import evaluate

_TRUE, _FALSE = pa.scalar("t", VARCHAR), pa.scalar("f", VARCHAR)
_SPECIAL_FLOATS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
# Arrow and PostgreSQL both write magnitudes in this range without an exponent.
_PLAIN_FLOAT_MIN, _PLAIN_FLOAT_MAX = 1e-4, 1e10
_REWRITTEN_FLOATS_MAX = 1000  # For more of the others, DuckDB is quicker than Python.
_MANY_FLOATS = 4096  # From here on, the kernel for short ones saves more than it costs.
_PLAIN_DECIMAL_SCALE_MAX = 6
_UUID_DASHES_BEFORE = [8, 12, 16, 20]
_NEEDS_QUOTES = r'(?i)^$|^null$|[{},"\\\s\v]'


def to_text(array: pa.Array, time_zone: str) -> pa.Array:
    """A large string array, NULL where `array` is.

    >>> to_text(pa.array([[1.5, None], [float("inf")]]), "UTC").to_pylist()
    ['{1.5,NULL}', '{Infinity}']
    """
    if array.null_count == len(array):
        return pa.nulls(len(array), VARCHAR)
    if isinstance(array, pa.DictionaryArray):
        return to_text(array.dictionary_decode(), time_zone)
    return _WRITERS.get(pg.pg_type_of(array.type), _array)(array, time_zone)


def _through_duckdb(expression: str, array: pa.Array, time_zone: str) -> pa.Array:
    (text,) = evaluate([f"({expression})::VARCHAR"], pa.table({"v": array}), time_zone)
    return text.combine_chunks()


def _plain(array: pa.Array, time_zone: str) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return _through_duckdb("v", array, time_zone)
    return as_text(array)


def _boolean(array: pa.Array, _: str) -> pa.Array:
    return pc.if_else(conform(array, pa.bool_()), _TRUE, _FALSE)


def _float(array: pa.Array, time_zone: str) -> pa.Array:
    is_single = array.type.bit_width == 32
    numbers = raw_values(array, np.float32 if is_single else np.float64)
    size = np.abs(numbers)
    is_plain = (size < _PLAIN_FLOAT_MAX) & ((size >= _PLAIN_FLOAT_MIN) | (size == 0))
    if not is_single and len(array) - array.null_count - is_plain.sum() > _REWRITTEN_FLOATS_MAX:
        text = pc.replace_substring_regex(_through_duckdb("v", array, time_zone), r"\.0$", "")
        is_plain = np.isfinite(numbers)
    elif not is_single and len(array) >= _MANY_FLOATS:
        text = print_doubles(array, with_point=False)
    else:
        text = as_text(array)

    def rewrite(number: float) -> str:
        text = str(np.float32(number) if is_single else number)
        return _SPECIAL_FLOATS.get(text) or text.removesuffix(".0")

    return patched(text, ~is_plain, numbers, rewrite)


def _numeric(array: pa.Array, time_zone: str) -> pa.Array:
    if pg.extension_name(array.type) == "hugeint":  # Every integer sum: worth a short cut.
        return as_text(array.storage.view(pa.decimal128(38)))
    text = _plain(array, time_zone)
    if getattr(array.type, "scale", 0) <= _PLAIN_DECIMAL_SCALE_MAX:
        return text
    zero = f"{0:.{array.type.scale}f}"
    text = pc.if_else(pc.equal(text, f"0E-{array.type.scale}"), pa.scalar(zero, VARCHAR), text)
    return patched(text, pc.match_substring(text, "E"), array, "{:f}".format)


def _bytea(array: pa.Array, _: str) -> pa.Array:
    data, offsets = text_buffers(array.cast(BLOB))
    digits = columns.from_bytes(offsets * 2, binascii.hexlify(data.data), VARCHAR)
    return joined("\\x", columns.with_nulls_of(array, digits))


def _uuid(array: pa.Array, _: str) -> pa.Array:
    digits = binascii.hexlify(raw_values(array, "V16").tobytes())
    by_row = np.frombuffer(digits, np.uint8).reshape(len(array), 32)
    dashed = np.insert(by_row, _UUID_DASHES_BEFORE, ord("-"), axis=1)
    return columns.with_nulls_of(array, columns.from_records(dashed, VARCHAR))


def _interval(array: pa.Array, time_zone: str) -> pa.Array:
    return pc.replace_substring(_through_duckdb("v", array, time_zone), "month", "mon")


def _json(array: pa.Array, time_zone: str) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return as_text(array.storage)
    if str(VARIANT) in str(array.type):  # DuckDB would take a nested document for a string.
        as_json = columns.with_leaves(array.type, lambda leaf: JSON if leaf == VARIANT else leaf)
        array = conform(array, as_json)
    return _through_duckdb("to_json(v)", array, time_zone)


def _array(array: pa.Array, time_zone: str) -> pa.Array:
    elements = to_text(array.flatten(), time_zone)
    if pg.pg_type_of(array.type.value_type).category not in "BN":
        escaped = pc.replace_substring(pc.replace_substring(elements, "\\", "\\\\"), '"', '\\"')
        needs_quotes = pc.match_substring_regex(elements, _NEEDS_QUOTES)
        elements = pc.if_else(needs_quotes, joined('"', escaped, '"'), elements)
    return joined("{", columns.joined_lists(array, elements.fill_null("NULL"), ","), "}")


_WRITERS: dict[pg.PgType, Callable[[pa.Array, str], pa.Array]] = {
    pg.BOOL: _boolean,
    pg.INT2: _plain,
    pg.INT4: _plain,
    pg.INT8: _plain,
    pg.FLOAT4: _float,
    pg.FLOAT8: _float,
    pg.NUMERIC: _numeric,
    pg.TEXT: _plain,
    pg.BYTEA: _bytea,
    pg.UUID: _uuid,
    pg.JSON: _json,
    pg.DATE: time_text.date_text,
    pg.TIME: time_text.time_text,
    pg.TIMETZ: _plain,
    pg.TIMESTAMP: time_text.timestamp_text,
    pg.TIMESTAMPTZ: time_text.timestamptz_text,
    pg.INTERVAL: _interval,
}
