"""Stylobate's types as Spark's. A type that Spark lacks is widened, or refused by name."""

from typing import Any

import pyarrow as pa

from stylobate.errors import UnsupportedError
from stylobate.format import types
from stylobate.format.ordinals import contiguous
from stylobate.format.types import (
    HUGEINT,
    UHUGEINT,
    UUID,
    canonical_type,
    conform,
    engine_type,
    sql_name,
)
from stylobate.scan.evaluate import evaluate

_WIDE = pa.decimal128(38, 0)
_KEPT = ("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "DATE")
_SCALARS = {
    **{name: types.SCALAR_TYPES[name] for name in _KEPT},
    "UTINYINT": pa.int16(),
    "USMALLINT": pa.int32(),
    "UINTEGER": pa.int64(),
    "UBIGINT": pa.decimal128(20, 0),
    "HUGEINT": _WIDE,
    "UHUGEINT": _WIDE,
    "BLOB": pa.binary(),
    **dict.fromkeys(("VARCHAR", "JSON", "VARIANT", "UUID"), pa.string()),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP"), pa.timestamp("us")),
    "TIMESTAMP WITH TIME ZONE": types.TIMESTAMPTZ,
}


def spark_form(type_: pa.DataType) -> pa.DataType:
    """The Arrow type in which Spark gets values of a canonical type."""
    if pa.types.is_decimal(type_):
        return type_
    if pa.types.is_map(type_):
        return pa.map_(spark_form(type_.key_type), spark_form(type_.item_type))
    if types.is_list(type_):
        return pa.list_(pa.field("element", spark_form(type_.value_type)))
    if pa.types.is_struct(type_):
        return pa.struct([(field.name, spark_form(field.type)) for field in type_])
    if (name := sql_name(type_)) not in _SCALARS:
        raise UnsupportedError(f"Spark has no type for {name}; cast the value or leave it out")
    return _SCALARS[name]


def spark_schema(schema: pa.Schema) -> Any:
    """Spark's own description of columns in their `spark_form`."""
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(schema, prefer_timestamp_ntz=True)


def to_spark(values: Any, form: pa.DataType) -> pa.Array:
    """Raises where a value would change."""
    if _needs_duckdb(values.type):
        operand = pa.table({"x": conform(values, engine_type(values.type))})
        (values,) = evaluate([f"CAST(x AS {sql_name(canonical_type(form))})"], operand)
    return contiguous(conform(values, form))


def from_spark(values: pa.Array) -> pa.Array:
    """With each of Spark's VARIANTs as JSON text, at any depth."""
    from pyspark.sql.pandas.types import is_variant
    from pyspark.sql.types import VariantVal

    type_, nulls = values.type, values.is_null()
    if pa.types.is_struct(type_) and is_variant(type_):
        texts = [None if row is None else VariantVal(**row).toJson() for row in values.to_pylist()]
        return conform(pa.array(texts, types.VARCHAR), types.JSON)
    if pa.types.is_struct(type_):
        children = [from_spark(child) for child in values.flatten()]
        return pa.StructArray.from_arrays(children, [field.name for field in type_], mask=nulls)
    if pa.types.is_map(type_):
        items = from_spark(values.items)
        return pa.MapArray.from_arrays(values.offsets, values.keys, items, mask=nulls)
    if pa.types.is_list(type_):
        return pa.ListArray.from_arrays(values.offsets, from_spark(values.values), mask=nulls)
    return values


def _needs_duckdb(type_: pa.DataType) -> bool:
    inner = (type_.field(index).type for index in range(type_.num_fields))
    return type_ in (HUGEINT, UHUGEINT, UUID) or any(map(_needs_duckdb, inner))
