"""Retention: which rows are older than a table's rule allows."""

import pyarrow as pa

from stylobate.catalog.definitions import Retention, TableDef
from stylobate.errors import InputError
from stylobate.format.types import TIMESTAMPTZ, sql_name
from stylobate.scan.evaluate import evaluate
from stylobate.scan.request import Compare, Constant


def expired(table: TableDef, retention: Retention, unix_seconds: float) -> Compare:
    """The predicate of the rows to delete. Times without a zone are taken to be in UTC."""
    column = table.columns_by_id[retention.column_id]
    if not (pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)):
        raise InputError(
            f'retention needs a date or timestamp, and "{column.name}" is {sql_name(column.type)}',
            "42804",
        )
    now = pa.array([int(unix_seconds * 1e6)], TIMESTAMPTZ)
    cutoff = "CAST(moment AS TIMESTAMP) - CAST(age AS INTERVAL)"
    (limit,), (is_past,) = evaluate(
        [f"CAST({cutoff} AS {sql_name(column.type)})", f"{cutoff} < moment"],
        pa.table({"moment": now, "age": [retention.interval]}),
    )
    if not is_past.as_py():
        raise InputError(
            f"retention must be a positive interval, not '{retention.interval}'", "22023"
        )
    return Compare("<", column.scan_column, Constant(limit))
