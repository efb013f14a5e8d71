"""Small steps on Arrow arrays that the conversions share."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.types import conform, sql_name
from stylobate.scan.evaluate import evaluate


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    """Whether each whole text matches; false for NULL."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False)


def only_where(mask: Any, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, values, pa.scalar(None, values.type))


def computed(sql: str, values: pa.Array, time_zone: str = "UTC") -> pa.Array:
    """DuckDB's value of an expression that calls `values` x."""
    (column,) = evaluate([sql], pa.table({"x": values}), time_zone)
    return column.combine_chunks()


def cast_or_null(texts: pa.Array, type_: pa.DataType) -> pa.Array:
    """Arrow is quicker, but one value that it cannot read stops it."""
    try:
        return texts.cast(type_)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return conform(computed(f"TRY_CAST(x AS {sql_name(type_)})", texts), type_)


def table_of(columns: Sequence[pa.Array], fields: pa.Schema, row_count: int) -> pa.Table:
    """A table with no columns keeps its length only by having had one."""
    if not columns:
        return pa.table({"": pa.nulls(row_count)}).select([])
    return pa.Table.from_arrays(columns, schema=fields)
