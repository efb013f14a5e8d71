"""All that we use of DuckDB's private modules. `test_bridge.py` holds the contract.

Its public `sql()` binds each query twice and loses the place of errors, `execute()` does not
stream, and no public source can give a row estimate.
"""

from collections.abc import Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection, _seam
from duckdb._seam import Signature
from duckdb._sources import ArrowScanSource, nodes
from duckdb.sqltypes import DuckDBPyType

__all__ = [
    "ArrowScanSource",
    "Signature",
    "Values",
    "arrow_schema",
    "bind",
    "nodes",
    "stream",
    "value",
]

Values = dict[str, object] | None


def stream(cursor: DuckDBPyConnection, sql: str, values: Values) -> pa.RecordBatchReader:
    return _seam.submit(cursor, sql, values, "stream").arrow_reader()


def value(cursor: DuckDBPyConnection, sql: str) -> str:
    """Of a query that gives one text."""
    return str(_seam.submit(cursor, sql, None).fetchall()[0][0])


def bind(cursor: DuckDBPyConnection, sql: str, values: Values) -> Signature:
    """Without values, it tells what types the parameters' places imply."""
    return _seam.bind(cursor, sql, values=values)


def arrow_schema(
    cursor: DuckDBPyConnection, names: list[str], types: Sequence[DuckDBPyType | str]
) -> pa.Schema:
    exported = _seam.arrow_schema(cursor, names, types)  # This makes repeated names unique.
    return pa.schema([field.with_name(name) for field, name in zip(exported, names, strict=True)])
