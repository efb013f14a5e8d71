"""ClickHouse, in this process through chdb, on MergeTree tables."""

from collections.abc import Sequence

import pyarrow as pa
from chdb.session import Session

from benchmarks.systems.base import THREADS, System
from benchmarks.tables import Table
from stylobate.client.quoting import quote_text

DURABLE = "fsync_after_insert = 1, fsync_part_directory = 1"

_SETTINGS = {
    "max_threads": THREADS,
    "max_insert_threads": THREADS,
    "async_insert": 0,
    "join_use_nulls": 1,
    "use_query_cache": 0,
    "use_query_condition_cache": 0,
    "max_execution_time": 120,  # A query that runs past it is reported and left out.
    "session_timezone": "'UTC'",
    # The others deliver plain Arrow, and compressing it would only cost ClickHouse time.
    "output_format_arrow_compression_method": "'none'",
}
_FORMATS = {".parquet": "Parquet", ".csv": "CSVWithNames", ".jsonl": "JSONAsObject"}
_TYPES = {
    pa.bool_(): "Bool",
    pa.int8(): "Int8",
    pa.int16(): "Int16",
    pa.int32(): "Int32",
    pa.int64(): "Int64",
    pa.float64(): "Float64",
    pa.string(): "String",
    pa.string_view(): "String",
    pa.date32(): "Date",
    pa.timestamp("us"): "DateTime('UTC')",  # Its narrowest type: the data has whole seconds.
}


class ClickHouse(System):
    name = "clickhouse"

    def open(self) -> None:
        self._session = Session(str(self.folder))
        self.execute("CREATE DATABASE IF NOT EXISTS bench")
        self.execute("USE bench")
        self.execute(f"SET {', '.join(f'{name} = {value}' for name, value in _SETTINGS.items())}")

    def close(self) -> None:
        self._session.close()

    def query(self, sql: str) -> pa.Table:
        # Not chdb's "ArrowTable", which points into freed memory when it is not compressed.
        stream = self._session.query(sql, "ArrowStream").bytes()
        return pa.ipc.open_stream(stream).read_all() if stream else pa.table({})

    def execute(self, sql: str) -> None:
        self._session.query(sql)

    def definition(self, table: Table) -> str:
        columns = ", ".join(f"{column.name} {_type(column, table)}" for column in table.schema)
        return (
            f"CREATE TABLE {table.name} ({columns}) "
            f"ENGINE = MergeTree ORDER BY ({', '.join(table.order)}) SETTINGS {DURABLE}"
        )

    def load(self, tables: Sequence[Table]) -> None:
        for table in tables:
            source = f"file({quote_text(str(table.path))}, {_FORMATS[table.path.suffix]})"
            self.execute(f"INSERT INTO {table.name} SELECT * FROM {source}")

    def settle(self, tables: Sequence[Table]) -> None:
        for table in tables:
            self.execute(
                f"OPTIMIZE TABLE {table.name} FINAL SETTINGS optimize_skip_merged_partitions = 1"
            )

    def stored_bytes(self) -> int:
        sql = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'bench'"
        return int(self.value(sql))


def _type(column: pa.Field, table: Table) -> str:
    if pa.types.is_decimal(column.type):
        name = f"Decimal({column.type.precision}, {column.type.scale})"
    else:
        name = _TYPES[column.type]
    if column.nullable:
        name = f"Nullable({name})"
    return f"LowCardinality({name})" if column.name in table.few_values else name
