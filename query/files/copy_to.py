"""COPY ... TO. `stylobate export` is this statement too."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from stylobate.client.quoting import quote_name
from stylobate.errors import InputError, StorageError, UnsupportedError
from stylobate.format.types import engine_type
from stylobate.ingest.file_names import options_in_name
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.ingest.replacing import replacing, write_behind
from stylobate.query.bridge.types import conform_batch
from stylobate.query.execution import Execution
from stylobate.query.files.options import Options
from stylobate.query.files.sources import server_path
from stylobate.query.files.writers import WRITERS, Output, compressed
from stylobate.query.postgres.rows import Rows
from stylobate.query.result import CopyOut, Description, Result
from stylobate.query.select.binding import bind
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import select
from stylobate.query.statement import Statement
from stylobate.query.tokens import TableName

COPY_TO_OPTIONS = frozenset(
    ("format", "header", "delimiter", "null", "quote", "escape", "force_quote", "encoding",
     "dialect", "compression")
)  # fmt: skip


@dataclass(frozen=True)
class CopyTo(Statement):
    source: TableName | str  # Or a query.
    column_names: tuple[str, ...] | None
    path: str | None  # None for STDOUT.
    options: Options
    kind = "copy"

    def run(self, execution: Execution) -> Result:
        options = self._complete_options()
        path = None if self.path is None else _writable_path(execution, self.path)
        rows = select(execution, self._sql(execution, options["format"]))
        schema = rows.schema
        if options["dialect"] == "file":
            schema = self._with_stored_types(execution, schema)
        result = Result("COPY")

        def counted() -> Iterator[pa.RecordBatch]:
            for batch in filter(len, rows.batches):
                execution.cancel.check()
                result.row_count += len(batch)
                yield conform_batch(batch, schema)

        output = Output(schema, counted(), options, execution.settings.time_zone)
        chunks: Iterator[Any] = WRITERS[options["format"]](output)
        if options["format"] != "parquet" and options.get("compression", "none") != "none":
            chunks = compressed(map(_bytes, chunks), options["compression"])
        if path is None:
            if options["dialect"] != "postgres":  # Then rows need no message each.
                chunks = map(_bytes, chunks)
            is_binary = options["format"] not in ("text", "csv", "json") or "compression" in options
            result.copy_out = CopyOut(chunks, is_binary, len(rows.schema))
            return result
        try:
            with replacing(path) as file:
                write_behind(file, map(_bytes, chunks))
        except OSError as error:
            raise StorageError(str(error)) from error
        return result

    def describe(self, execution: Execution) -> Description:
        query = bind(execution, self._sql(execution, self._complete_options()["format"]))
        return Description(describe_query(execution, query).parameter_types)

    def _complete_options(self) -> Options:
        if self.path is None:
            options = {"format": "text", "dialect": "postgres"} | self.options
        else:
            options = (
                {"format": "csv", "dialect": "file"} | options_in_name(self.path) | self.options
            )
        if options["format"] not in WRITERS:
            formats = ", ".join(WRITERS)
            raise UnsupportedError(f"{options['format']} cannot be written; choose from {formats}")
        if options.get("encoding", "utf-8") != "utf-8":
            raise UnsupportedError("text is written as UTF-8 only")
        return options

    def _with_stored_types(self, execution: Execution, schema: pa.Schema) -> pa.Schema:
        """A query gives a VARIANT as JSON, but a file should bring the table back as it is."""
        table = None if isinstance(self.source, str) else execution.find_table(self.source)
        if table is None:
            return schema
        columns = map(table.find_column, schema.names)
        return pa.schema(
            field.with_type(column.type)
            if column and engine_type(column.type) == field.type
            else field
            for field, column in zip(schema, columns, strict=True)
        )

    def _sql(self, execution: Execution, format_: str) -> str:
        if isinstance(self.source, str):
            return self.source
        names = self.column_names
        table = execution.find_table(self.source)
        if names is None and table is not None and table.find_column(DOCUMENT_COLUMN):
            # `*` would show a flex table's keys, and lose the difference between null and absent.
            whole = {"json": (DOCUMENT_COLUMN,), "parquet": tuple(table.arrow_schema.names)}
            names = whole.get(format_)
        name = ".".join(quote_name(part) for part in self.source if part)
        return f"SELECT {', '.join(map(quote_name, names)) if names else '*'} FROM {name}"


def _writable_path(execution: Execution, path: str) -> str:
    execution.require_superuser("write a file on the server; use `stylobate export` or \\copy")
    real = Path(os.path.realpath(server_path(path)))
    if real.is_relative_to(execution.engine.data_dir.resolve()):
        raise InputError(f"{path} is inside the data directory; write somewhere else", "42602")
    return path


def _bytes(chunk: Any) -> Any:
    return chunk.data if isinstance(chunk, Rows) else chunk
