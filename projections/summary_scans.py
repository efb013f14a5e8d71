"""A summary as a scan request, which groups encoded rows many times faster than DuckDB can."""

import re
from typing import Any

import pyarrow as pa

from stylobate.catalog.definitions import KeyExpression
from stylobate.catalog.summaries import ROW_COUNT, UNIT_SECONDS, Summary, renamed
from stylobate.scan.numbers import is_exact_number
from stylobate.scan.request import (
    Aggregate,
    And,
    Apply,
    Column,
    Compare,
    Constant,
    Expression,
    ScanRequest,
)
from stylobate.scan.run import Declined, can_filter

_MEASURE = re.compile(r"(count|sum|min|max)\((\w+)\)")
_ZONE_STEP_SECONDS = 900  # The scan checks that the zone's offsets are multiples of this.


def as_request(summary: Summary, operands: list[Column]) -> ScanRequest | None:
    """None unless it aggregates plain operands, and each key and condition reads only one."""
    columns = {column.name: column for column in operands}
    if summary.dimensions or not summary.measures:
        return None
    if not all(can_filter(column.type) for column in operands):
        return None
    try:
        keys = tuple(_key(summary, key, columns) for key in summary.keys)
        holds = (_of_one(sql, pa.bool_(), columns) for sql in summary.conditions)
        predicate = And(tuple(Compare("=", each, Constant(pa.scalar(True))) for each in holds))
        return ScanRequest(keys, predicate, tuple(_measure(m, columns) for m in summary.measures))
    except Declined:
        return None


def _key(summary: Summary, key: KeyExpression, columns: dict[str, Column]) -> Expression:
    grain = 1
    for bucket in summary.buckets:
        if bucket.key == key and pa.types.is_timestamp(type_ := bucket.operand.type):
            is_zoned = type_.tz is not None and summary.time_zone != "UTC"
            step = _ZONE_STEP_SECONDS if is_zoned else UNIT_SECONDS["day"]
            grain = min(UNIT_SECONDS[bucket.unit], step) * 10**6
    return _of_one(key.sql, key.type, columns, grain)


def _of_one(sql: str, type_: pa.DataType, columns: dict[str, Column], grain: int = 1) -> Expression:
    if sql in columns and columns[sql].type == type_:
        return columns[sql]
    read = [column for name, column in columns.items() if renamed(sql, {name: ""}) != sql]
    if len(read) != 1:
        raise Declined("it combines columns")
    return Apply(renamed(sql, {read[0].name: "x"}), read[0], type_, grain)


def _measure(measure: KeyExpression, columns: dict[str, Column]) -> Aggregate:
    if measure.sql == ROW_COUNT.sql:
        return Aggregate("count")
    match: Any = _MEASURE.fullmatch(measure.sql)
    if match is None or (operand := columns.get(match[2])) is None:
        raise Declined("it aggregates an expression")
    is_number = is_exact_number(operand.type) or pa.types.is_floating(operand.type)
    aggregate = Aggregate(match[1], operand)
    if (match[1] == "sum" and not is_number) or aggregate.type != measure.type:
        raise Declined("the scan gives another type")
    return aggregate
