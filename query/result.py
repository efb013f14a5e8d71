"""What a statement gives back, and the channel through which COPY takes bytes in."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa


class CopyChannel(Protocol):
    """The client's side of COPY FROM STDIN."""

    def receive(self, *, binary: bool, column_count: int) -> Iterator[bytes]:
        """Ask the client for data and yield it, cut anywhere. Raises if the client gives up."""


@dataclass(frozen=True, slots=True)
class CopyOut:
    """The bytes of COPY TO STDOUT."""

    chunks: Iterator[bytes]
    binary: bool
    column_count: int


@dataclass(frozen=True, slots=True)
class Description:
    """A parameter's type is None if nothing implies one; `schema` is None without rows."""

    parameter_types: tuple[pa.DataType | None, ...] = ()
    schema: pa.Schema | None = None


_COUNTED = {
    "SELECT": "SELECT", "INSERT": "INSERT 0", "UPDATE": "UPDATE", "DELETE": "DELETE",
    "MERGE": "MERGE", "COPY": "COPY", "FETCH": "FETCH", "MOVE": "MOVE",
}  # fmt: skip


class Result:
    """Rows (`schema` and `batches`), COPY data (`copy_out`), or neither.

    The statement lasts until its output is read to the end or `close` is called, and reading may
    raise. Columns have their canonical type (`format/types.py`), or DuckDB's lossless Arrow form
    where there is none. Names may repeat, and a batch may be large.
    """

    def __init__(
        self,
        command: str,
        row_count: int = 0,
        schema: pa.Schema | None = None,
        batches: Iterable[pa.RecordBatch] = (),
        copy_out: CopyOut | None = None,
    ) -> None:
        self.command = command
        self.row_count = row_count  # The session adds the rows of `batches` as they are read.
        self.schema = schema
        self.batches: Iterator[pa.RecordBatch] = iter(batches)
        self.copy_out = copy_out
        self.close: Callable[[], None] = _nothing

    @classmethod
    def of_table(cls, command: str, rows: pa.Table) -> "Result":
        return cls(command, schema=rows.schema, batches=rows.to_batches())

    @property
    def tag(self) -> str:
        """PostgreSQL's command tag; final once the output is read."""
        counted = _COUNTED.get(self.command)
        return f"{counted} {self.row_count}" if counted else self.command

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema or pa.schema([]))


def _nothing() -> None:
    pass
