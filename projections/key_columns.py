"""The values of sort, segment and partition keys, as columns beside the rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from stylobate.catalog.definitions import (
    ColumnDef,
    Key,
    KeyExpression,
    field_name,
    key_id,
    key_inputs,
)
from stylobate.format.types import conform, sql_name
from stylobate.scan.evaluate import evaluate
from stylobate.scan.paths import extract_paths
from stylobate.scan.request import Column


def input_columns(keys: Iterable[Key], columns: Mapping[int, ColumnDef]) -> list[ColumnDef]:
    """The table columns from which the keys are made."""
    ids = (column_id for key in keys for column_id in key_inputs(key))
    return [columns[column_id] for column_id in dict.fromkeys(ids)]


def key_values(rows: pa.Table, key: Key) -> pa.ChunkedArray:
    return rows[field_name(key_id(key))]


def with_keys(rows: pa.Table, keys: Iterable[Key]) -> pa.Table:
    """With a column for each expression among the keys that `rows` lacks."""
    missing = {key.id: key for key in keys if isinstance(key, KeyExpression)}
    missing = {id_: key for id_, key in missing.items() if field_name(id_) not in rows.column_names}
    paths = [path for key in missing.values() for path in (key, *key.operands) if path.path]
    widened = _with_paths(rows, paths)
    for key in missing.values():
        values = key_values(widened, key) if key.path else _evaluate_key(key, widened)
        rows = rows.append_column(field_name(key.id), values)
    return rows


def _with_paths(rows: pa.Table, keys: Iterable[KeyExpression]) -> pa.Table:
    """A column's paths are found together, since each search tokenises its documents."""
    by_column: dict[int, dict[str, Column]] = {}
    for key in keys:
        if (name := field_name(key.id)) not in rows.column_names:
            column = Column(key.inputs[0], key.type, path=key.path)
            by_column.setdefault(column.id, {})[name] = column
    for column_id, paths in by_column.items():
        found = extract_paths(key_values(rows, column_id), list(paths.values()))
        for name, values in zip(paths, found, strict=True):
            rows = rows.append_column(name, values)
    return rows


def _evaluate_key(key: KeyExpression, rows: pa.Table) -> Any:
    names = [field_name(id_) for id_ in (*key.inputs, *(path.id for path in key.operands))]
    inputs = rows.select(names or rows.column_names[:1])
    (values,) = evaluate([f"TRY(CAST(({key.sql}) AS {sql_name(key.type)}))"], inputs, key.time_zone)
    return conform(values, key.type)
