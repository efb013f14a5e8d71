"""Runs a load in a statement's transaction, for COPY and for watched folders."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from stylobate.catalog.definitions import TableDef
from stylobate.errors import InputError
from stylobate.ingest import metrics
from stylobate.ingest.load import Load, Loaded, LoadFile, Replanned
from stylobate.ingest.options import LoadOptions
from stylobate.ingest.pipeline import AHEAD_MAX
from stylobate.ingest.reader import DOCUMENT_COLUMN, ReadRequest
from stylobate.ingest.text_values import TextRules
from stylobate.query.execution import Execution
from stylobate.query.files.faults import FAULT_SCHEMA, FaultLog, refuse_faults
from stylobate.query.files.targets import add_new_columns, add_rows, create_table
from stylobate.query.statements.column_types import parse_column_type
from stylobate.query.tokens import TableName, Tokens

Outcome = TypeVar("Outcome")

_PROGRESS_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class LoadOutcome:
    row_count: int
    rejected_count: int
    skipped_count: int  # Rows whose key the table already had.
    new_columns: Sequence[str]


def parse_type(text: str) -> pa.DataType:
    tokens = Tokens(text)
    parsed = parse_column_type(tokens)
    tokens.expect_end()
    if parsed.max_length is not None or parsed.is_set:
        raise InputError(f"a load cannot declare {text}; create the table with that type first")
    return parsed.type


def open_load(
    execution: Execution,
    files: Sequence[LoadFile],
    options: LoadOptions,
    columns: pa.Schema | None,
    table: TableDef | None = None,
    keeps_codes: bool = False,
) -> Load:
    """`columns` are those that the files may fill, or None if the files decide."""
    engine = execution.engine
    chunk_bytes = engine.options.memory.run_bytes // AHEAD_MAX
    request = ReadRequest(options, chunk_bytes, engine.scratch, columns, keeps_codes=keeps_codes)
    types = {name: parse_type(text) for name, text in options.types.items()}
    rules = TextRules.of(options, execution.settings.time_zone)
    load = Load(files, request, types, rules, table)
    execution.on_close(load.close)
    return load


def until_planned(attempt: Callable[[], Outcome]) -> Outcome:
    while True:
        try:
            return attempt()
        except Replanned:
            continue


def validate(execution: Execution, load: Load) -> FaultLog:
    """Read everything and write nothing."""

    def attempt() -> FaultLog:
        faults = FaultLog(execution)
        for loaded in load.read(execution.cancel):
            faults.add(loaded)
        return faults

    load.survey(execution.cancel, whole=False)
    return until_planned(attempt)


class Loader:
    """`table` is None if the load is to create it."""

    def __init__(
        self,
        execution: Execution,
        name: TableName,
        table: TableDef | None,
        options: LoadOptions,
        reports_progress: bool = False,
    ) -> None:
        self._execution, self._name, self._table, self._options = execution, name, table, options
        self._reports_progress = reports_progress

    def run(self, load: Load) -> LoadOutcome:
        execution = self._execution
        start = execution.transaction.savepoint()

        def attempt() -> LoadOutcome:
            execution.transaction.rollback_to(start)
            execution.refresh_view()
            return self._attempt(load)

        load.survey(execution.cancel, whole=False)
        return until_planned(attempt)

    def _attempt(self, load: Load) -> LoadOutcome:
        execution, options, old = self._execution, self._options, self._table
        if old is None:
            schema = load.schema
            for key, text in options.types.items() if DOCUMENT_COLUMN in schema.names else ():
                schema = schema.append(pa.field(key, parse_type(text)))
            table = create_table(execution, self._name, schema)
        else:
            table = add_new_columns(execution, old, load.schema)
        faults = FaultLog(execution, options.rejects_max) if options.rejects else None
        # Before reading, or each load in the queue would hold the chunks that it has read ahead.
        execution.admit_write(sum(file.source.size_bytes for file in load.files))
        with closing(load.read(execution.cancel)) as chunks:
            parts = self._good_rows(load, chunks, faults)
            row_count = add_rows(execution, table, parts, options.on_conflict == "skip")
        if faults is not None:
            self._keep_rejects(faults)
        return LoadOutcome(
            row_count,
            faults.count if faults else 0,
            sum(file.loaded_rows for file in load.files) - row_count,
            [name for name in load.schema.names if old and not old.find_column(name)],
        )

    def _good_rows(
        self, load: Load, chunks: Iterator[Loaded], faults: FaultLog | None
    ) -> Iterator[pa.Table]:
        bytes_before, total_bytes = {}, 0
        for file in load.files:
            bytes_before[file] = total_bytes
            total_bytes += file.source.size_bytes
        reported_at = time.monotonic()
        for loaded in chunks:
            (refuse_faults if faults is None else faults.add)(loaded)
            if self._reports_progress and time.monotonic() - reported_at > _PROGRESS_SECONDS:
                reported_at = time.monotonic()
                done_bytes = (
                    bytes_before[loaded.file] + loaded.progress * loaded.file.source.size_bytes
                )
                self._execution.notice(f"progress {done_bytes / total_bytes:.3f}")
            yield loaded.rows

    def _keep_rejects(self, faults: FaultLog) -> None:
        execution = self._execution
        name = TableName("", self._options.rejects or "")
        table = execution.find_table(name) or create_table(execution, name, FAULT_SCHEMA)
        execution.require("INSERT", table)
        if not all(map(table.find_column, FAULT_SCHEMA.names)):
            wanted = ", ".join(FAULT_SCHEMA.names)
            raise InputError(f'"{name}" cannot take rejected rows, which need the columns {wanted}')
        add_rows(execution, table, (pa.Table.from_batches([batch]) for batch in faults.batches))


def count_load(outcome: LoadOutcome, file_count: int) -> None:
    metrics.LOADED_FILES.inc(file_count)
    metrics.ROWS.inc(outcome.row_count)
    metrics.REJECTED_ROWS.inc(outcome.rejected_count)
