"""DuckDB, in this process, on a database file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from benchmarks.clients import Method, run_clients
from benchmarks.systems.base import THREADS, System, columns_sql, folder_bytes
from benchmarks.tables import Table
from stylobate.client.quoting import quote_text


class DuckDB(System):
    name = "duckdb"

    @property
    def path(self) -> Path:
        return self.folder / "bench.duckdb"

    def open(self) -> None:
        # The default keeps to an old file format, without the newer compression methods.
        config = {"threads": str(THREADS), "storage_compatibility_version": "latest"}
        self.connection = duckdb.connect(self.path, config={**config})
        self.execute("SET enable_progress_bar = false")

    def close(self) -> None:
        self.connection.close()

    def query(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()

    def execute(self, sql: str) -> None:
        self.connection.execute(sql)

    def run_clients(
        self, method: Method, scripts: Sequence[Sequence[str]]
    ) -> tuple[float, list[Any]]:
        return run_clients(self._new_client, method, scripts, apart=False)

    def _new_client(self) -> "DuckDB":
        client = DuckDB(self.folder)
        client.connection = self.connection.cursor()
        return client

    def definition(self, table: Table) -> str:
        return f"CREATE TABLE {table.name} ({columns_sql(table)})"

    def load(self, tables: Sequence[Table]) -> None:
        for table in tables:
            path = quote_text(str(table.path))
            if table.order and not table.is_sorted:
                order = ", ".join(table.order)
                self.execute(f"INSERT INTO {table.name} FROM {path} ORDER BY {order}")
            else:
                self.execute(f"COPY {table.name} FROM {path}")

    def settle(self, tables: Sequence[Table]) -> None:
        self.execute("CHECKPOINT")

    def stored_bytes(self) -> int:
        return folder_bytes(self.folder)
