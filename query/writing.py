"""Turns rows from anywhere into a table's rows: the one way in for INSERT, UPDATE and COPY."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.errors import InputError
from stylobate.format.types import VARCHAR, VARIANT, canonical_type, conform, engine_type, sql_name
from stylobate.query.errors import SqlError
from stylobate.query.relations import ArrowRelation
from stylobate.query.select.binding import bind
from stylobate.query.select.run import run_plain
from stylobate.query.tokens import TableName
from stylobate.scan.paths import extract_paths
from stylobate.scan.request import Column

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_INCOMING = TableName("", "__incoming__")


def insert_rows(
    execution: Execution,
    table: TableDef,
    batches: Iterable[pa.RecordBatch],
    column_names: Sequence[str] | None = None,
    operation: str = "INSERT",
) -> int:
    """Insert `table_rows` of the batches in the statement's transaction, and count them.

    The batches are pulled one at a time. The store enforces the constraints.
    """
    rows = table_rows(execution, table, batches, target_columns(table, column_names))
    return execution.transaction.insert(table, rows, operation)


def target_columns(table: TableDef, names: Sequence[str] | None) -> Sequence[ColumnDef]:
    """The named columns, or all of them."""
    if names is None:
        return table.columns
    columns = [table.column(name) for name in names]
    if len({column.id for column in columns}) < len(columns):
        repeated = next(column for column in columns if columns.count(column) > 1)
        raise InputError(f'column "{repeated.name}" is given more than once', "42701")
    return columns


def table_rows(
    execution: Execution,
    table: TableDef,
    batches: Iterable[pa.RecordBatch],
    columns: Sequence[ColumnDef],
) -> Iterator[pa.RecordBatch]:
    """Batches that hold `columns` by position, as batches with all of the table's columns.

    Types are cast as DuckDB's INSERT casts them, and the other columns take their defaults.
    """
    hooks = execution.engine.extensions.row_hooks
    size_bytes = 0
    for batch in batches:
        execution.cancel.check()
        if batch.num_rows > 1:
            size_bytes += batch.nbytes
            execution.admit_write(size_bytes)
        check_width(table, columns, batch.num_columns)
        if batch.num_rows:
            if columns is not table.columns or batch.schema != table.arrow_schema:
                batch = _complete(execution, table, batch, columns)
            for hook in hooks:
                batch = hook(execution, table, batch)
            yield batch


def check_width(table: TableDef, columns: Sequence[ColumnDef], value_count: int) -> None:
    if value_count != len(columns):
        names = ", ".join(column.name for column in columns)
        raise InputError(
            f'{value_count} values were given for {len(columns)} columns of "{table.name}" '
            f"({names})",
            "42601",
        )


def cast_sql(sql: str, type_: pa.DataType) -> str:
    return f"CAST(({sql}) AS {sql_name(engine_type(type_))})"


def _complete(
    execution: Execution, table: TableDef, batch: pa.RecordBatch, columns: Sequence[ColumnDef]
) -> pa.RecordBatch:
    given = {column.id: array for column, array in zip(columns, batch.columns, strict=True)}
    arrays = []
    for column in table.columns:
        if column.id in given:
            arrays.append(cast_column(execution, given[column.id], column))
        else:
            arrays.append(default_values(execution, column, batch.num_rows))
    return pa.RecordBatch.from_arrays(arrays, schema=table.arrow_schema)


def cast_column(execution: Execution, array: pa.Array, column: ColumnDef) -> pa.Array:
    if array.type == column.type:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), column.type)
    array = conform(array, canonical_type(array.type))
    if engine_type(array.type) == engine_type(column.type):
        return conform(array, column.type)
    if array.type == VARIANT and not pa.types.is_nested(column.type):
        [texts] = extract_paths(array, [Column(0, VARCHAR)])  # Without their JSON quotes.
        return cast_column(execution, texts, column)
    return _compute(execution, "x", array, column)


def default_values(execution: Execution, column: ColumnDef, row_count: int) -> pa.Array:
    if column.default_sql is None:
        return pa.nulls(row_count, column.type)
    return _compute(execution, column.default_sql, pa.nulls(row_count, pa.bool_()), column)


def _compute(execution: Execution, sql: str, operand: pa.Array, column: ColumnDef) -> pa.Array:
    """An expression of `x` for each value of the operand, in the column's type."""
    given = {_INCOMING: ArrowRelation(pa.table({"x": operand}))}
    try:
        query = bind(execution, f"SELECT {cast_sql(sql, column.type)} FROM {_INCOMING}", given)
        values = run_plain(execution, query).read_all().column(0)
    except SqlError as error:
        message = str(error).replace(" when casting from source column x", "")
        raise InputError(f'column "{column.name}": {message}', error.sqlstate) from None
    return conform(values.combine_chunks(), column.type)
