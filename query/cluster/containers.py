"""The two ends of a write from other machines.

`EXPORT LAYOUT t` gives a catalog that has the table and none of its rows. `IMPORT CONTAINERS
INTO t FROM STDIN` takes containers that were written for it, as an Arrow stream in `SHIPMENT`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.excerpt import excerpt
from stylobate.errors import InputError
from stylobate.format.types import BLOB, VARCHAR
from stylobate.projections.adoption import Shipped
from stylobate.query.result import Description, Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import TableName, Tokens

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

SHIPMENT = pa.schema(zip(Shipped._fields, [*[pa.int64()] * 3, VARCHAR, BLOB], strict=True))
_LAYOUT = pa.schema({"catalog": BLOB})
_ACTION = "write containers from other machines"  # The daemon cannot check all that is in them.


@dataclass(frozen=True)
class ExportLayout(Statement):
    name: TableName

    def run(self, execution: Execution) -> Result:
        execution.require_superuser(_ACTION)
        table_id = execution.table(self.name).id
        with execution.engine.store.log.reading() as (reader, pin):
            tables = [table for table in pin.catalog.tables.values() if table.id == table_id]
            catalog = excerpt(reader, execution.engine.store.disk.cipher, tables, with_rows=False)
        return Result.of_table("SELECT", pa.table([[catalog]], schema=_LAYOUT))

    def describe(self, execution: Execution) -> Description:
        return Description(schema=_LAYOUT)


@dataclass(frozen=True)
class ImportContainers(Statement):
    name: TableName
    kind = "copy"

    def run(self, execution: Execution) -> Result:
        execution.require_superuser(_ACTION)
        table, transaction = execution.table(self.name), execution.transaction
        if execution.channel is None:
            raise InputError("IMPORT CONTAINERS needs a client that sends the data", "08P01")
        chunks = execution.channel.receive(binary=True, column_count=len(SHIPMENT))
        return Result("COPY", transaction.adopt(table, _unpack(chunks)))


class _ChunkFile:
    """Reads an iterator of chunks as a file, copying only what spans two of them."""

    closed = False

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def read(self, size_bytes: int) -> bytes:
        parts = []
        while size_bytes > len(self._rest):
            parts.append(self._rest)
            size_bytes -= len(self._rest)
            self._rest = memoryview(b"")
            if (chunk := next(self._chunks, None)) is None:
                break
            self._rest = memoryview(chunk)
        parts.append(self._rest[:size_bytes])
        self._rest = self._rest[size_bytes:]
        return b"".join(parts)


def _unpack(chunks: Iterable[bytes]) -> Iterator[Shipped]:
    try:
        reader = pa.ipc.open_stream(_ChunkFile(chunks))
        if reader.schema != SHIPMENT:
            raise ValueError("it has other columns")
        for batch in reader:
            for row in batch.to_pylist():
                yield Shipped(**row | {"record": json.loads(row["record"])})
        for _ in chunks:  # The client may yet give up.
            pass
    except (ValueError, OSError) as error:
        raise InputError(f"the data is not a stream of containers: {error}", "22P04") from error


def _parse_export(tokens: Tokens) -> Statement:
    tokens.expect("EXPORT", "LAYOUT")
    return ExportLayout(tokens.table_name())


def _parse_import(tokens: Tokens) -> Statement:
    tokens.expect("IMPORT", "CONTAINERS", "INTO")
    name = tokens.table_name()
    tokens.expect("FROM", "STDIN")
    return ImportContainers(name)


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("EXPORT", "LAYOUT"): _parse_export,
    ("IMPORT", "CONTAINERS"): _parse_import,
}
