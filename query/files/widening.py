"""Widens the columns that a watch made, when a later file has fractions or times of day.

Words never widen a column: one bad file would turn numbers into text under its readers.
"""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.ingest.load import LoadFile
from stylobate.ingest.names import name_key
from stylobate.ingest.options import LoadOptions
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.execution import Execution
from stylobate.query.files.loading import open_load
from stylobate.query.select.run import select
from stylobate.query.statements.retype import change_type
from stylobate.query.tokens import TableName

_GUESSED = "guessed"  # In a column's options.
_WIDER = {"int64": pa.float64(), "date32[day]": pa.timestamp("us")}
_EXACT_IN_DOUBLE = 2**53


def mark_guessed(execution: Execution, table: TableDef, names: Sequence[str]) -> None:
    """Note that nobody declared these columns' types."""
    narrow = [name for name in names if str(table.column(name).type) in _WIDER]

    def marked(present: TableDef) -> TableDef:
        for name in narrow:
            present = present.with_column_changed(name, options={_GUESSED: True})
        return present

    if narrow:
        execution.transaction.alter_table(table, marked)
        execution.refresh_view()


def widen_for(execution: Execution, table: TableDef, file: LoadFile, options: LoadOptions) -> bool:
    """Says whether any column changed."""
    if not any(map(_is_guessed, table.columns)):
        return False
    try:
        load = open_load(execution, [file], replace(options, types={}), None)
        if DOCUMENT_COLUMN in load.schema.names:  # Beside any table, JSON's keys are columns.
            load = open_load(execution, [file], replace(options, types={}), pa.schema([]))
        load.survey(execution.cancel, whole=True)
    except InputError:
        return False
    widened = table = execution.locked_table(TableName(table.schema, table.name))
    needed = {name_key(field.name): field.type for field in load.schema}
    for column in filter(_is_guessed, table.columns):
        wider = _WIDER[str(column.type)]
        if needed.get(name_key(column.name)) == wider and _fits(execution, widened, column):
            widened = change_type(execution, widened, replace(column, type=wider, options={}))
    return widened is not table


def _is_guessed(column: ColumnDef) -> bool:
    return _GUESSED in column.options


def _fits(execution: Execution, table: TableDef, column: ColumnDef) -> bool:
    """Whether every stored value is the same in the wider type."""
    if not pa.types.is_integer(column.type):
        return True
    name = quote_name(column.name)
    large = f"{name} > {_EXACT_IN_DOUBLE} OR {name} < -{_EXACT_IN_DOUBLE}"
    sql = f"SELECT 1 FROM {quote_name(table.name)} WHERE {large} LIMIT 1"
    return not len(select(execution, sql).read_all())
