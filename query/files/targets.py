"""The table that a load fills: making it, widening it, and adding rows to it."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.errors import InputError
from stylobate.format.types import VARIANT
from stylobate.ingest.pipeline import runs
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.execution import Execution
from stylobate.query.statements.changes import Changes
from stylobate.query.statements.columns import Elements
from stylobate.query.statements.create_table import NewName, TableBody
from stylobate.query.statements.targets import Target
from stylobate.query.statements.upsert import OnConflict, Upsert
from stylobate.query.tokens import TableName
from stylobate.query.writing import table_rows, target_columns

_OPERATION = "COPY"


def create_table(execution: Execution, name: TableName, schema: pa.Schema) -> TableDef:
    if not schema:
        raise InputError(f'there are no columns to make "{name}" from: the input is empty')
    columns = [ColumnDef(id_, field.name, field.type) for id_, field in enumerate(schema, 1)]
    is_flex = any((column.name, column.type) == (DOCUMENT_COLUMN, VARIANT) for column in columns)
    options = {"flex": True} if is_flex else None
    return TableBody(Elements(columns)).create(execution, NewName(name), options)


def add_new_columns(execution: Execution, table: TableDef, schema: pa.Schema) -> TableDef:
    def widened(present: TableDef) -> TableDef:
        for field in schema:
            if present.find_column(field.name) is None:
                present = present.with_column(ColumnDef(0, field.name, field.type))
        return present

    if all(map(table.find_column, schema.names)):
        return table
    execution.require("OWN", table)
    table = execution.transaction.alter_table(table, widened)
    execution.refresh_view()
    return table


def add_rows(
    execution: Execution, table: TableDef, parts: Iterable[pa.Table], skips_conflicts: bool = False
) -> int:
    """Each part has some of the table's columns, by name. Gives the number of rows added."""
    batches = (batch for part in parts for batch in _whole_rows(execution, table, part))
    if not (skips_conflicts and table.unique_keys):
        return execution.transaction.insert(table, batches, _OPERATION)
    name = TableName("", table.name)
    execution.locked_table(name, "INSERT")
    changes = Changes(execution, table, Target(name, table.name), None)
    upsert = Upsert(changes, OnConflict(), table.columns, "")
    row_count = 0
    for run in runs(batches, execution.engine.options.memory.run_bytes // 2):
        row_count += upsert.run(run)
        execution.refresh_view()
    return row_count


def _whole_rows(execution: Execution, table: TableDef, part: pa.Table) -> Iterator[pa.RecordBatch]:
    is_whole = part.column_names == table.arrow_schema.names
    columns = target_columns(table, None if is_whole else part.column_names)
    return table_rows(execution, table, part.to_batches(), columns)
