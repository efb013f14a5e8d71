"""Evaluates SQL on Arrow data in a sandboxed DuckDB, so that SQL has one implementation."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.types import canonical_type, conform

_SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "arrow_lossless_conversion": True,
    "temp_directory": "",  # It would spill into the working directory.
    "threads": 1,
}


class _Connections(threading.local):
    """One cursor per thread and time zone, since a cursor runs one query at a time."""

    database = duckdb.connect(config=dict(_SANDBOX))

    def __init__(self) -> None:
        self._by_zone: dict[str, duckdb.DuckDBPyConnection] = {}

    def cursor(self, time_zone: str) -> duckdb.DuckDBPyConnection:
        if time_zone not in self._by_zone:
            cursor = self.database.cursor()
            cursor.execute("SET TimeZone = ?", [time_zone])
            self._by_zone[time_zone] = cursor
        return self._by_zone[time_zone]


_connections = _Connections()


def query_table(
    sql: str,
    rows: pa.Table | None,
    time_zone: str = "UTC",
    others: Mapping[str, pa.Table] | None = None,
) -> pa.Table:
    """Run a SELECT that reads `rows` under that name; the result has canonical types."""
    cursor = _connections.cursor(time_zone)
    tables = {} if rows is None else {"rows": rows, **(others or {})}
    for name, table in tables.items():
        cursor.register(name, table)
    try:
        result = cursor.sql(sql).to_arrow_table()
    except duckdb.Error as error:
        raise InputError(str(error)) from error
    finally:
        for name in tables:
            cursor.unregister(name)
    columns = [conform(column, canonical_type(column.type)) for column in result.columns]
    return pa.table(columns, result.column_names)


def evaluate(
    expressions: Sequence[str], rows: pa.Table, time_zone: str = "UTC"
) -> list[pa.ChunkedArray]:
    """One column per SQL expression over the columns of `rows`, in the rows' order."""
    result = query_table(f'SELECT {", ".join(expressions)} FROM "rows"', rows, time_zone)
    return list(result.columns)
