"""What happens to rows on their way into a flex table or a SET column."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.format.ordinals import contiguous
from stylobate.format.steps import Path, parse_path
from stylobate.format.types import JSON, VARCHAR, VARIANT, conform, engine_type
from stylobate.format.variant.parsed import select_text
from stylobate.format.variant.values import Values, first_valid
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.semistructured.facts import is_flex
from stylobate.query.semistructured.terms import LEAF_TYPES
from stylobate.query.semistructured.tree import type_name
from stylobate.scan.evaluate import evaluate
from stylobate.scan.variant_casts import cast_values

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


def fill_declared_keys(
    execution: Execution, table: TableDef, batch: pa.RecordBatch
) -> pa.RecordBatch:
    """A flex table's declared column, where it is given no value, takes its key's."""
    if not is_flex(table):
        return batch
    unfilled = [c for c in table.columns if c.name != DOCUMENT_COLUMN and batch[c.name].null_count]
    wanted = [((), partial(_key_values, column=column)) for column in unfilled]
    found = select_text(batch[DOCUMENT_COLUMN], wanted) if wanted else []
    for column, values in zip(unfilled, found, strict=True):
        if values.type != column.type:
            operand = pa.table({"x": conform(values, engine_type(values.type))})
            cast = f"TRY_CAST(x AS {type_name(column.type)})"
            values = contiguous(evaluate([cast], operand, execution.settings.time_zone)[0])
        merged = first_valid([batch[column.name], conform(values, column.type)], 0, column.type)
        batch = _with_column(batch, column, merged)
    return batch


def _key_values(documents: Values, column: ColumnDef) -> pa.Array:
    """The key of that very name, else of that name in another case, else the path it spells."""
    type_ = column.type
    if type_ not in LEAF_TYPES:
        type_ = VARIANT if pa.types.is_nested(type_) or type_ == JSON else VARCHAR
    keys = [key for key in documents.keys() if key.lower() == column.name.lower()]  # noqa: SIM118
    paths: list[Path] = [(key,) for key in sorted(keys, key=lambda key: (key != column.name, key))]
    if (spelt := parse_path(column.name)) and len(spelt) > 1:
        paths.append(spelt)
    found = [documents.select(path, partial(cast_values, type_=type_)) for path in paths]
    return first_valid(found, documents.count, type_)


def normalise_sets(_: Execution, table: TableDef, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Sorted and unique. NULL is a member like any other, and comes last."""
    members = (
        "list_sort(list_distinct(x)) || CASE WHEN list_count(x) < len(x) THEN [NULL] ELSE [] END"
    )
    for column in table.columns:
        if column.options.get("set"):
            operand = pa.table({"x": conform(batch[column.name], engine_type(column.type))})
            [sets] = evaluate([members], operand)
            batch = _with_column(batch, column, conform(contiguous(sets), column.type))
    return batch


def _with_column(batch: pa.RecordBatch, column: ColumnDef, values: pa.Array) -> pa.RecordBatch:
    position = batch.schema.get_field_index(column.name)
    return batch.set_column(position, batch.field(position), values)
