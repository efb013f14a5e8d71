"""What the suites ask of a system."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import pyarrow as pa

from benchmarks.clients import Method
from benchmarks.tables import Table
from stylobate.format.types import canonical_type, sql_name
from stylobate.runtime.pool import WORKER_COUNT

OURS = "stylobate"
THREADS = WORKER_COUNT  # The daemon uses every core that it may, so the peers get as many.


class System(ABC):
    """A database in a folder, open inside `with`. Closed, it runs nothing in the background."""

    name: ClassVar[str]

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def create(self, table: Table) -> None:
        given = table.definitions.get(self.name)
        self.execute(given.format(name=table.name) if given else self.definition(table))

    def value(self, sql: str) -> Any:
        return self.query(sql)[0][0].as_py()

    def expect_rows(self, table: str, row_count: int) -> None:
        if (found := self.value(f"SELECT count(*) FROM {table}")) != row_count:
            raise RuntimeError(f"{self.name} has {found:,} rows in {table}, not {row_count:,}")

    def run_clients(
        self, method: Method, scripts: Sequence[Sequence[str]]
    ) -> tuple[float, list[Any]]:
        """Run each script in a client of its own: see `clients.run_clients`."""
        raise NotImplementedError(f"{self.name} is not measured with several clients")

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def query(self, sql: str) -> pa.Table: ...

    @abstractmethod
    def execute(self, sql: str) -> None: ...

    @abstractmethod
    def definition(self, table: Table) -> str: ...

    @abstractmethod
    def load(self, tables: Sequence[Table]) -> None:
        """Fill tables that exist. On return their rows are on disk, sorted."""

    @abstractmethod
    def settle(self, tables: Sequence[Table]) -> None:
        """Finish all merging, so that none runs beside a timed query."""

    @abstractmethod
    def stored_bytes(self) -> int: ...


def columns_sql(table: Table) -> str:
    """The column definitions, which Stylobate and DuckDB spell alike."""
    return ", ".join(
        f"{column.name} {sql_name(canonical_type(column.type))}"
        + ("" if column.nullable else " NOT NULL")
        for column in table.schema
    )


def child_environment() -> dict[str, str]:
    """Nothing in the caller's shell may configure a daemon, point at another, or make Python
    compile its source at each start, which an installed package does not."""
    withheld = ("STYLOBATE_", "PG", "NOTIFY_SOCKET", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(withheld)}


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
