"""Evaluates SQL on Arrow data in a sandboxed DuckDB, so that SQL has one implementation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import duckdb
import pyarrow as pa

from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.format.types import canonical_type, conform
from stylobate.scan import duckdb_private as private
from stylobate.scan.intervals import fitted, holds_interval

_NAMES_MAX = 61
_SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "arrow_large_buffer_size": True,
    "arrow_lossless_conversion": True,
    "temp_directory": "",  # It would spill into the working directory.
    "threads": 1,
}

# DuckDB 2.0's optimiser turns a comparison of a DATE cut to the hour, or finer, into a wrong one.
CORRECTIONS = ";".join(
    f"CREATE MACRO {name}(unit, moment) AS system.main.date_trunc(unit, moment),"
    " (unit, moment DATE) AS system.main.date_trunc(unit, moment::TIMESTAMP)"
    for name in ("date_trunc", "datetrunc")
)


class _Rows(private.ArrowScanSource):
    """Stays registered, which is slow to do, and serves one table of its schema at a time."""

    schema_is_stable = True

    def __init__(self, schema: pa.Schema) -> None:
        super().__init__(None)
        self.schema = schema
        self.table: pa.Table | None = None

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.stream(None, ())[0]

    def rows(self) -> int | None:
        return None if self.table is None else len(self.table)

    def stream(self, columns: Sequence[int] | None, filters: object) -> tuple[object, bool]:
        assert self.table is not None
        table = self.table if columns is None else self.table.select(columns)
        return table.__arrow_c_stream__(), True


class _Cursor:
    def __init__(self, time_zone: str) -> None:
        self._cursor = _database.cursor()
        self._cursor.execute("SET TimeZone = ?", [time_zone])
        self._sources: dict[str, _Rows] = {}

    def run(self, sql: str, tables: Mapping[str, pa.Table]) -> pa.Table:
        sources = [self._attach(name, table) for name, table in tables.items()]
        try:
            with closing(private.stream(self._cursor, sql, None)) as reader:
                return reader.read_all()
        except (duckdb.Error, OSError) as error:
            raise InputError(str(error)) from error
        finally:
            for source in sources:
                source.table = None

    def _attach(self, name: str, table: pa.Table) -> _Rows:
        source = self._sources.get(name)
        if source is None or source.schema != table.schema:
            source = self._sources[name] = _Rows(table.schema)
            self._cursor.register(name, source)
        source.table = table
        return source


_database = duckdb.connect(config=_SANDBOX).execute(CORRECTIONS)
# Idle cursors by time zone. They cannot be thread-local: DuckDB's threads call this too, and
# closing a cursor while such a thread's Python state is torn down crashes the process.
_idle: defaultdict[str, list[_Cursor]] = defaultdict(list)


def reselected(sql: str, outputs: Sequence[str], names: Sequence[str]) -> str:
    """A query for these expressions of another's columns, which they call #1, #2 and so on."""
    named = (f"{each} AS {quote_name(name)}" for each, name in zip(outputs, names, strict=True))
    return f"SELECT {', '.join(named)} FROM ({sql}\n)"


def with_fitted_outputs(sql: str, schema: pa.Schema) -> str | None:
    """The query to run instead, if its result has intervals."""
    if not any(map(holds_interval, schema.types)):
        return None
    outputs = [fitted(f"#{position}", type_) for position, type_ in enumerate(schema.types, 1)]
    return reselected(sql, outputs, schema.names)


def query_table(
    sql: str,
    rows: pa.Table | None,
    time_zone: str = "UTC",
    others: Mapping[str, pa.Table] | None = None,
) -> pa.Table:
    """Run a SELECT that reads `rows` under that name; the result has canonical types."""
    tables = {**({} if rows is None else {"rows": rows}), **(others or {})}
    try:
        cursor = _idle[time_zone].pop()
    except IndexError:
        cursor = _Cursor(time_zone)
    try:
        result = cursor.run(sql, tables)
        if fitting := with_fitted_outputs(sql, result.schema):
            result = cursor.run(fitting, tables)
    finally:
        _idle[time_zone].append(cursor)
    columns = [conform(column, canonical_type(column.type)) for column in result.columns]
    return pa.table(columns, result.column_names)


def evaluate(
    expressions: Sequence[str], rows: pa.Table, time_zone: str = "UTC"
) -> list[pa.ChunkedArray]:
    """One column per SQL expression over the columns of `rows`, in the rows' order."""
    # Tables of different shapes mostly get different names, and so stay registered.
    name = f"rows {hash(tuple(map(str, rows.schema.types))) % _NAMES_MAX}"
    sql = f'SELECT {", ".join(expressions)} FROM "{name}" AS "rows"'
    return list(query_table(sql, None, time_zone, {name: rows}).columns)
