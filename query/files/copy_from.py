"""COPY ... FROM. `stylobate load` is this statement too, with BUNDLE and CREATE."""

from dataclasses import dataclass, replace

import pyarrow as pa

from stylobate.catalog.definitions import TableDef
from stylobate.errors import CancelledError, InputError, StylobateError, UnsupportedError
from stylobate.format.types import VARCHAR, sql_name
from stylobate.ingest.load import Load, LoadFile
from stylobate.ingest.options import LoadOptions
from stylobate.query.execution import Execution
from stylobate.query.files import load_history
from stylobate.query.files.faults import FAULT_SCHEMA
from stylobate.query.files.loading import Loader, LoadOutcome, count_load, open_load, validate
from stylobate.query.files.options import POSTGRES_FORMATS, Options, load_options
from stylobate.query.files.postgres_readers import (
    PostgresBinaryReader,
    PostgresCsvReader,
    PostgresTextReader,
    without_end_mark,
)
from stylobate.query.files.sources import Upload, server_files
from stylobate.query.result import Description, Result
from stylobate.query.statement import Statement
from stylobate.query.tokens import TableName
from stylobate.query.writing import target_columns

_DRY_RUN_SCHEMA = pa.schema([("column_name", VARCHAR), ("type", VARCHAR), ("is_new", pa.bool_())])


@dataclass(frozen=True)
class CopyFrom(Statement):
    name: TableName
    column_names: tuple[str, ...] | None
    paths: tuple[str, ...]  # None of them for STDIN.
    options: Options
    kind = "copy"

    def run(self, execution: Execution) -> Result:
        is_report = self._report_schema() is not None
        if not is_report:
            execution.session.block.for_writing()  # Refuses before the upload, if read-only.
        table = self._find_table(execution)
        options = self._load_options(table)
        files = self._files(execution, options, len(self._columns(table) or ()))
        execution.refresh_view()  # The upload may have taken long.
        table = self._find_table(execution)
        try:
            load = open_load(execution, files, options, self._columns(table), table)
            if is_report:
                return self._report(execution, load, table)
            progress = self.options.get("progress", False)
            outcome = Loader(execution, self.name, table, options, progress).run(load)
        except StylobateError as error:
            if self._has_files and not is_report and not isinstance(error, CancelledError):
                load_history.record_failure(execution, self.name.name, files, error)
            raise
        if self._has_files:
            load_history.record(execution, self.name.name, files)
        count_load(outcome, len(files) * self._has_files)
        self._tell(execution, load, outcome)
        return Result("COPY", outcome.row_count)

    def describe(self, execution: Execution) -> Description:
        return Description(schema=self._report_schema())

    @property
    def _has_files(self) -> bool:
        return bool(self.paths or self.options.get("bundle"))

    def _find_table(self, execution: Execution) -> TableDef | None:
        if self.options.get("create") and not execution.is_name_taken(self.name):
            execution.check_new_name(self.name)
            return None
        return execution.table(self.name, "INSERT")

    def _columns(self, table: TableDef | None) -> pa.Schema | None:
        if table is None:
            return None
        return pa.schema([(c.name, c.type) for c in target_columns(table, self.column_names)])

    def _load_options(self, table: TableDef | None) -> LoadOptions:
        options = load_options(self.options, format=None if self._has_files else "text")
        dialect = self.options.get(
            "dialect", "file" if self._has_files or not table else "postgres"
        )
        if options.format in POSTGRES_FORMATS or (options.format, dialect) == ("csv", "postgres"):
            if table is None:
                raise UnsupportedError(f"a table cannot be created from FORMAT {options.format}")
            delimiter = options.delimiter or ("," if options.format == "csv" else None)
            return replace(options, literal=True, delimiter=delimiter)
        return options

    def _files(
        self, execution: Execution, options: LoadOptions, column_count: int
    ) -> list[LoadFile]:
        if self.paths:
            execution.require_superuser("read a file on the server; use `stylobate load` or \\copy")
            sources = server_files(self.paths, options.format is not None)
        elif execution.channel is None:
            raise InputError("COPY FROM STDIN needs a client that sends the data", "08P01")
        else:
            is_binary = self._has_files or options.format not in ("text", "csv", "json", "xml")
            chunks = execution.channel.receive(binary=is_binary, column_count=column_count)
            upload = Upload(execution)
            sources = (
                [*upload.hold_bundle(chunks)] if self._has_files else [upload.hold("STDIN", chunks)]
            )
        if not options.literal:
            return [LoadFile(source) for source in sources]
        if options.format == "csv":
            return [LoadFile(without_end_mark(s), open_reader=PostgresCsvReader) for s in sources]
        reader = PostgresBinaryReader if options.format == "binary" else PostgresTextReader
        return [LoadFile(source, open_reader=reader) for source in sources]

    def _report_schema(self) -> pa.Schema | None:
        if "validation_mode" in self.options:
            return FAULT_SCHEMA
        return _DRY_RUN_SCHEMA if self.options.get("dry_run") else None

    def _report(self, execution: Execution, load: Load, table: TableDef | None) -> Result:
        if "validation_mode" in self.options:
            return Result("SELECT", schema=FAULT_SCHEMA, batches=validate(execution, load).batches)
        faults = validate(execution, load)
        row_count = sum(file.loaded_rows for file in load.files)
        execution.notice(
            f"good rows: {row_count:,}; bad rows: {faults.count:,}; nothing was loaded"
        )
        if faults.first is not None:
            execution.notice(f"the first bad row: {faults.first}")
        rows = [
            (field.name, sql_name(field.type), not (table and table.find_column(field.name)))
            for field in load.schema
        ]
        records = [dict(zip(_DRY_RUN_SCHEMA.names, row, strict=True)) for row in rows]
        return Result.of_table("SELECT", pa.Table.from_pylist(records, _DRY_RUN_SCHEMA))

    def _tell(self, execution: Execution, load: Load, outcome: LoadOutcome) -> None:
        for file in load.files:
            for note in file.notes:
                execution.notice(f"{file.source.name}: {note}")
            if file.empty_rows:
                rows = (
                    "1 row that is" if file.empty_rows == 1 else f"{file.empty_rows} rows that are"
                )
                execution.notice(f"{file.source.name}: skipped {rows} only delimiters")
        if outcome.new_columns:
            execution.notice(f"added the columns {', '.join(outcome.new_columns)}")
        if outcome.rejected_count:
            rejects = self.options["rejects"]
            execution.notice(f'bad rows set aside in "{rejects}": {outcome.rejected_count:,}')
        if outcome.skipped_count:
            execution.notice(f"rows skipped, since their key was taken: {outcome.skipped_count:,}")
