"""The ways in to Stylobate, each beside the like way in to DuckDB.

| interface | Stylobate | DuckDB |
|---|---|---|
| `python` | `stylobate.connect()`, giving Arrow | its Arrow table |
| `psycopg`, `binary` | psycopg's rows, in the text or binary format | `fetchall()` |
| `command` | `stylobate sql`, printing CSV | a new Python process that prints the same |
"""

import io
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from string import Template
from typing import Any

import psycopg
import pyarrow as pa
from pyarrow import csv, json

from benchmarks.answers import difference
from benchmarks.systems.base import THREADS, System, child_environment
from benchmarks.systems.duckdb import DuckDB
from benchmarks.systems.stylobate import Stylobate

USUAL_INTERFACES = ("python", "psycopg", "command")

_DUCKDB_COMMAND = f"""
import sys, duckdb
path, sql, options = sys.argv[1:]
with duckdb.connect(path, config={{"threads": {THREADS}}}) as database:
    database.execute("SET enable_progress_bar = false")
    database.execute(f"COPY ({{sql}}) TO '/dev/stdout' ({{options}})" if options else sql)
"""


@dataclass(slots=True)
class Side:
    """One system, through one interface, at one size. Every step of a case is handed one."""

    system: System
    interface: str
    size: int
    folder: Path  # For files. Both systems share it.
    _psycopg: psycopg.Connection[Any] | None = None

    @property
    def is_ours(self) -> bool:
        return isinstance(self.system, Stylobate)

    def fill(self, sql: str) -> str:
        """Put in `$size` and `$folder`."""
        return Template(sql).safe_substitute(size=self.size, folder=self.folder)

    def query(self, sql: str, output: str = "csv") -> pa.Table | list[Any] | bytes:
        """Give the rows as the interface does. `output` is the command's format."""
        sql = self.fill(sql)
        if self.interface == "python":
            return self.system.query(sql)
        if self.interface == "command":
            return self._command(sql, output)
        options = {"binary": True} if self.is_ours and self.interface == "binary" else {}
        rows: list[Any] = self.driver.execute(sql, **options).fetchall()
        return rows

    def execute(self, sql: str) -> None:
        sql = self.fill(sql)
        if self.interface == "python":
            self.system.execute(sql)
        elif self.interface == "command":
            self._command(sql, None)
        else:
            self.driver.execute(sql)

    @property
    def driver(self) -> Any:
        """The psycopg connection, or else the system's own."""
        assert isinstance(self.system, Stylobate | DuckDB)
        return self._psycopg or self.system.connection

    @contextmanager
    def connected(self) -> Iterator[None]:
        if isinstance(self.system, Stylobate) and self.interface in ("psycopg", "binary"):
            with psycopg.connect(
                host=str(self.system.socket_dir), autocommit=True
            ) as self._psycopg:
                self._psycopg.execute("SET result_cache = off")
                yield
        else:
            yield

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let DuckDB's command have the file, which only one process may."""
        if self.is_ours or self.interface != "command":
            yield
            return
        self.system.close()
        try:
            yield
        finally:
            self.system.open()

    def _command(self, sql: str, output: str | None) -> bytes:
        if isinstance(self.system, Stylobate):
            sql = f"SET result_cache = off; {sql}"
            return self.system.output("sql", sql, "--format", output or "csv")
        assert isinstance(self.system, DuckDB)
        options = f"FORMAT {output}, USE_TMP_FILE false" if output else ""
        words = [sys.executable, "-c", _DUCKDB_COMMAND, str(self.system.path), sql, options]
        return subprocess.run(
            words, stdout=subprocess.PIPE, env=child_environment(), check=True
        ).stdout


def answer_difference(ours: object, theirs: Any, is_ordered: bool) -> str | None:
    """Of two answers that came through one interface. An action that gives no rows has none."""
    if not isinstance(ours, pa.Table | list | bytes):
        return None
    if isinstance(ours, list) and not is_ordered:  # Quicker than making tables of equal rows.
        with suppress(TypeError):
            ours, theirs = (sorted(rows, key=itemgetter(0)) for rows in (ours, theirs))
    if not isinstance(ours, pa.Table) and ours == theirs:
        return None
    return difference(_as_table(ours), _as_table(theirs), is_ordered)


def _as_table(answer: pa.Table | list[Any] | bytes) -> pa.Table:
    """Bytes are CSV or JSON Lines."""
    if isinstance(answer, bytes):
        if answer.startswith(b"{"):
            return json.read_json(io.BytesIO(answer), json.ReadOptions(block_size=1 << 26))
        return csv.read_csv(io.BytesIO(answer), csv.ReadOptions(block_size=1 << 26))
    if isinstance(answer, list):
        columns = [pa.array(column) for column in zip(*answer, strict=True)]
        return pa.table(columns, names=[str(at) for at in range(len(columns))])
    return answer
