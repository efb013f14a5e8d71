"""Files as relations: external tables, and a path in FROM."""

import json
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from stylobate.catalog.definitions import DEFAULT_SCHEMA
from stylobate.errors import ConflictError, InputError
from stylobate.format.types import type_from_json, type_to_json
from stylobate.ingest.columns import LoadColumn
from stylobate.ingest.file_names import format_by_extension
from stylobate.ingest.filtering import can_filter, matching, renumbered
from stylobate.ingest.formats import format_of
from stylobate.ingest.load import Load, LoadFile, Replanned
from stylobate.query.access.rights import Guarded
from stylobate.query.bridge.types import conform_batch
from stylobate.query.cache import TextCache
from stylobate.query.execution import Execution
from stylobate.query.files.copy import parse_paths
from stylobate.query.files.faults import refuse_faults
from stylobate.query.files.loading import open_load
from stylobate.query.files.options import (
    LOAD_OPTIONS,
    POSTGRES_FORMATS,
    load_options,
    parse_options,
)
from stylobate.query.files.sources import server_files
from stylobate.query.relations import Relation, columns_of_schema
from stylobate.query.result import Result
from stylobate.query.select.tables import ScanRecord
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.column_types import parse_column_type
from stylobate.query.statements.create_table import NewName, parse_new_name
from stylobate.query.tokens import TableName, Tokens
from stylobate.scan.request import Column, Predicate, ScanRequest, columns_of

EXTERNAL_KIND = "external_table"
_OPTIONS = LOAD_OPTIONS - {"on_conflict", "rejects", "rejects_max"}
_surveys: TextCache[Load] = TextCache(64)  # Keyed by the files' stamps, so a change is seen.


class FileRelation(Relation):
    """`definition` has the paths and the options, and the columns if they are declared."""

    def __init__(self, execution: Execution, name: str, definition: Mapping[str, Any]) -> None:
        self._execution, self._name = execution, name
        options = load_options(definition["options"], new_columns="ignore")
        sources = server_files(definition["paths"], options.format is not None)
        declared = pa.schema([(n, type_from_json(type_)) for n, type_ in definition["columns"]])

        def survey() -> Load:
            files = [LoadFile(source) for source in sources]
            if not declared and format_of(sources[0], options.format) == "json":
                adding = replace(options, new_columns="add")  # Its keys are the columns.
                load = open_load(execution, files, adding, declared)
            else:
                load = open_load(execution, files, options, declared or None, keeps_codes=True)
            load.survey(execution.cancel, whole=True)
            load.close()
            return load

        stamps = tuple((source.name, source.stamp()) for source in sources)
        key = json.dumps(definition, sort_keys=True), execution.settings.time_zone, stamps
        self._load = _surveys.get(key, survey)
        self.columns = columns_of_schema(declared or self._load.schema)
        if not self.columns:
            raise InputError(f"{sources[0].name} is empty, so it has no columns")

    def estimate_rows(self) -> int:
        return sum(file.source.size_bytes for file in self._load.files) // (4 * len(self.columns))

    def accepts(self, predicate: Predicate) -> bool:
        return can_filter(predicate)

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([(column.name, column.type) for column in columns])
        with closing(self.read_compact(columns, predicate)) as batches:
            yield from (conform_batch(batch, schema) for batch in batches)

    def read_compact(
        self, columns: tuple[Column, ...], predicate: Predicate
    ) -> Generator[pa.RecordBatch, None, None]:
        needed = {column.name: column for column in (*columns, *columns_of(predicate))}
        record = ScanRecord(self._name, ScanRequest(columns, predicate), self._name, "files")
        self._execution.scans.append(record)

        def select(file: LoadFile) -> tuple[Mapping[int, LoadColumn], Predicate]:
            wanted = {place: c for place, c in file.columns.items() if c.name in needed}
            return wanted, renumbered(predicate, {c.name: place for place, c in wanted.items()})

        try:
            with closing(self._load.read(self._execution.cancel, select)) as chunks:
                for loaded in chunks:
                    refuse_faults(loaded)
                    record.stats.rows_scanned += len(loaded.rows)
                    record.stats.bytes_read += loaded.rows.nbytes
                    rows = matching(_with_columns(loaded.rows, needed), predicate)
                    yield from rows.select([column.name for column in columns]).to_batches()
        except Replanned:
            raise ConflictError(f"the types of {self._name} changed; run the query again") from None


def _with_columns(rows: pa.Table, columns: Mapping[str, Column]) -> pa.Table:
    """A column that this file lacks is NULL."""
    for name in columns.keys() - rows.column_names:
        rows = rows.append_column(name, pa.nulls(len(rows), columns[name].type))
    return rows


def resolve_files(execution: Execution, name: TableName) -> Relation | None:
    if name.schema not in ("", DEFAULT_SCHEMA):
        return None
    if definition := execution.view.get_object(EXTERNAL_KIND, name.name.lower()):
        execution.require("SELECT", Guarded(EXTERNAL_KIND, definition["name"]))
        return FileRelation(execution, definition["name"], definition)
    if name.schema or not ("/" in name.name or format_by_extension(name.name)):
        return None
    execution.require_superuser("read a file on the server")
    return FileRelation(execution, name.name, {"paths": [name.name], "options": {}, "columns": []})


@dataclass(frozen=True)
class CreateExternalTable(Statement):
    new: NewName
    definition: Mapping[str, Any]
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        name = self.new.name
        execution.require_superuser("create an external table")
        if not self.new.is_skipped(execution):
            if not (self.new.or_replace and execution.object_kind(name) == EXTERNAL_KIND):
                execution.check_new_name(name)
            FileRelation(execution, name.name, self.definition)  # Shows that the files can be read.
            execution.transaction.put_object(EXTERNAL_KIND, name.name.lower(), self.definition)
        return Result("CREATE TABLE")


def _parse_create(tokens: Tokens) -> CreateExternalTable:
    def column() -> tuple[str, Any]:
        return tokens.name(), type_to_json(parse_column_type(tokens).type)

    new = parse_new_name(tokens, "EXTERNAL", "TABLE")
    columns = tokens.parenthesized(column) if tokens.at("(") else ()
    if len({name.lower() for name, _ in columns}) < len(columns):
        raise tokens.error("a column is declared twice", "42701")
    tokens.expect("AS", "COPY", "FROM")
    paths, options = parse_paths(tokens), parse_options(tokens, _OPTIONS)
    if options.get("format") in POSTGRES_FORMATS:
        raise tokens.error(f"an external table cannot have FORMAT {options['format']}", "0A000")
    definition = {"name": new.name.name, "paths": paths, "options": options, "columns": columns}
    return CreateExternalTable(new, definition | {"sql": tokens.sql})


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("CREATE", "EXTERNAL", "TABLE"): _parse_create,
    ("CREATE", "OR", "REPLACE", "EXTERNAL", "TABLE"): _parse_create,
}
