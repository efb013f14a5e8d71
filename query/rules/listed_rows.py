"""Rows and lists that a query spells out, or is given as a parameter."""

import datetime

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.ordinals import contiguous
from stylobate.format.types import INTERVAL, VARCHAR
from stylobate.query.rules.terms import NULL, Input, Select
from stylobate.scan.evaluate import query_table
from stylobate.scan.run import Declined, can_filter
from stylobate.scan.vectors import Relation, Vector

_ROWS_MAX = 1 << 17  # More than a query's text can list.
_ELEMENT_TYPES = {int: pa.int64(), str: VARCHAR, datetime.date: pa.date32()}


def listed_input(sql: str) -> tuple[Input, list[str]]:
    """An input for VALUES or a table function, and its columns' names."""
    rows = _evaluate(sql, "UTC")
    schema, row_count = rows.schema, len(rows)
    if INTERVAL in schema.types:
        raise Declined("VALUES has an interval, which may be too long for Arrow")
    select = Select(outputs=[NULL] * len(schema), listed=(sql, row_count))
    return Input(select, schema.types), schema.names


def listed_rows(sql: str, time_zone: str) -> Relation:
    rows = _evaluate(sql, time_zone)
    arrays = map(contiguous, rows.columns)
    vectors = [(Vector.of_arrow if can_filter(a.type) else Vector.deferred)(a) for a in arrays]
    return Relation(len(rows), vectors)


def elements_of(given: list[object]) -> pa.Array:
    """A list parameter's values, if they are all of one plain type."""
    kinds = set(map(type, given)) - {type(None)}
    try:
        (kind,) = kinds or {int}
        return pa.array(given, _ELEMENT_TYPES[kind])
    except (KeyError, ValueError, OverflowError):
        raise Declined("a list parameter is not of integers, text or dates") from None


def _evaluate(sql: str, time_zone: str) -> pa.Table:
    try:
        rows = query_table(f"{sql} LIMIT {_ROWS_MAX + 1}", None, time_zone)
    except InputError as error:
        raise Declined("VALUES or a table function fails, which DuckDB will report") from error
    if len(rows) > _ROWS_MAX:
        raise Declined("a table function gives many rows")
    return rows
