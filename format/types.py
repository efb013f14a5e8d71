"""DuckDB's logical types, each named by one canonical Arrow type.

Everything below the query layer passes columns in their canonical type. Nested types are
Arrow's list, struct and map over canonical types.
"""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.client.quoting import quote_name
from stylobate.errors import UnsupportedError

VARCHAR = pa.large_string()
BLOB = pa.large_binary()
UUID = pa.uuid()
JSON = pa.json_(VARCHAR)
VARIANT = pa.opaque(VARCHAR, "variant", "Stylobate")  # In memory, a document is its JSON text.
HUGEINT = pa.opaque(pa.binary(16), "hugeint", "DuckDB")
UHUGEINT = pa.opaque(pa.binary(16), "uhugeint", "DuckDB")
INTERVAL = pa.month_day_nano_interval()
TIMESTAMPTZ = pa.timestamp("us", "UTC")

SCALAR_TYPES: dict[str, pa.DataType] = {
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "HUGEINT": HUGEINT,
    "UTINYINT": pa.uint8(),
    "USMALLINT": pa.uint16(),
    "UINTEGER": pa.uint32(),
    "UBIGINT": pa.uint64(),
    "UHUGEINT": UHUGEINT,
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    "VARCHAR": VARCHAR,
    "BLOB": BLOB,
    "JSON": JSON,
    "VARIANT": VARIANT,
    "UUID": UUID,
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIME_NS": pa.time64("ns"),
    "TIMESTAMP_S": pa.timestamp("s"),
    "TIMESTAMP_MS": pa.timestamp("ms"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMP_NS": pa.timestamp("ns"),
    "TIMESTAMP WITH TIME ZONE": TIMESTAMPTZ,
    "INTERVAL": INTERVAL,
}
# Extension types are not hashable, so they go by their text.
_SCALAR_NAMES = {str(type_): name for name, type_ in SCALAR_TYPES.items()}
_ID_COUNTS = Counter(type_.id for type_ in SCALAR_TYPES.values())
_NAMES_BY_ID = {t.id: name for name, t in SCALAR_TYPES.items() if _ID_COUNTS[t.id] == 1}

_WIDENED = {
    "halffloat": pa.float32(),
    "string": VARCHAR,
    "string_view": VARCHAR,
    "binary": BLOB,
    "binary_view": BLOB,
    "null": VARCHAR,
    "date64[ms]": pa.date32(),
    "time32[s]": pa.time64("us"),
    "time32[ms]": pa.time64("us"),
    "extension<arrow.bool8>": pa.bool_(),
    "extension<arrow.json>": JSON,
}
_DECIMAL_DIGITS_MAX = 38


def is_list(type_: pa.DataType) -> bool:
    """Whether this is any of Arrow's list layouts, maps aside."""
    return not pa.types.is_map(type_) and isinstance(
        type_,
        pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType
        | pa.LargeListViewType,
    )  # fmt: skip


def canonical_type(type_: pa.DataType) -> pa.DataType:
    """The type in which values of this Arrow type are stored, or an error that names it."""
    text = str(type_)
    if text in _WIDENED:
        return _WIDENED[text]
    if text in _SCALAR_NAMES:
        return type_
    if pa.types.is_decimal(type_) and 0 <= type_.scale <= type_.precision <= _DECIMAL_DIGITS_MAX:
        return pa.decimal128(type_.precision, type_.scale)
    if pa.types.is_timestamp(type_):
        return TIMESTAMPTZ
    if pa.types.is_duration(type_):
        return INTERVAL
    if pa.types.is_fixed_size_binary(type_):
        return BLOB
    if pa.types.is_dictionary(type_) or pa.types.is_run_end_encoded(type_):
        return canonical_type(type_.value_type)
    if pa.types.is_map(type_):
        return pa.map_(canonical_type(type_.key_type), canonical_type(type_.item_type))
    if is_list(type_):
        return pa.list_(canonical_type(type_.value_type))
    if pa.types.is_struct(type_):
        return pa.struct([(field.name, canonical_type(field.type)) for field in type_])
    name = type_.type_name.upper() if isinstance(type_, pa.OpaqueType) else text
    raise UnsupportedError(f"type {name} cannot be stored; cast it to a supported type")


def engine_type(type_: pa.DataType) -> pa.DataType:
    """The type in which DuckDB sees a canonical type: a VARIANT is its JSON text there."""
    if pa.types.is_map(type_):
        return pa.map_(type_.key_type, engine_type(type_.item_type))
    if is_list(type_):
        return pa.list_(engine_type(type_.value_type))
    if pa.types.is_struct(type_):
        return pa.struct([(field.name, engine_type(field.type)) for field in type_])
    return JSON if type_ == VARIANT else type_


def conform(array: Any, type_: pa.DataType) -> Any:
    """Put an array or chunked array in the canonical layout `type_`, changing no value.

    Raises `pyarrow.ArrowInvalid` where a value would change. Casts between SQL types are DuckDB's.
    """
    if array.type == type_:
        return array
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([conform(chunk, type_) for chunk in array.chunks], type_)
    if pa.types.is_null(array.type):
        return pa.nulls(len(array), type_)
    if isinstance(array, pa.ExtensionArray):
        return conform(array.storage, type_)
    if isinstance(type_, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type_, conform(array, type_.storage_type))
    if pa.types.is_dictionary(type_):
        return conform(array, type_.value_type).dictionary_encode()
    if pa.types.is_dictionary(array.type):
        return conform(array.dictionary, type_).take(array.indices)
    if pa.types.is_nested(type_):
        return _conform_nested(array, type_)
    return array.cast(type_)


def _conform_nested(array: pa.Array, type_: pa.DataType) -> pa.Array:
    """Level by level, since Arrow's own cast stops at extension types."""
    nulls = array.is_null() if array.null_count else None
    if pa.types.is_struct(type_):
        children = [conform(array.field(field.name), field.type) for field in type_]
        return pa.StructArray.from_arrays(children, fields=list(type_), mask=nulls)
    if pa.types.is_map(type_):
        array = array.cast(pa.list_(array.type.field(0)))
    lengths = pc.list_value_length(array).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum_checked(lengths)])
    elements = array.flatten()
    if pa.types.is_map(type_):
        keys = conform(elements.field(0), type_.key_type)
        items = conform(elements.field(1), type_.item_type)
        return pa.MapArray.from_arrays(offsets, keys, items, type_, mask=nulls)
    return pa.ListArray.from_arrays(offsets, conform(elements, type_.value_type), type_, mask=nulls)


def sql_name(type_: pa.DataType) -> str:
    """DuckDB's spelling of a canonical type.

    >>> sql_name(pa.list_(pa.decimal128(12, 2)))
    'DECIMAL(12,2)[]'
    """
    if name := _NAMES_BY_ID.get(type_.id):
        return name
    if pa.types.is_decimal(type_):
        return f"DECIMAL({type_.precision},{type_.scale})"
    if pa.types.is_map(type_):
        return f"MAP({sql_name(type_.key_type)}, {sql_name(type_.item_type)})"
    if is_list(type_):
        return f"{sql_name(type_.value_type)}[]"
    if pa.types.is_struct(type_):
        fields = ", ".join(f"{quote_name(field.name)} {sql_name(field.type)}" for field in type_)
        return f"STRUCT({fields})"
    return _SCALAR_NAMES[str(type_)]


def type_to_json(type_: pa.DataType) -> Any:
    """The stored form of a canonical type, in footers and in the catalog."""
    if name := _NAMES_BY_ID.get(type_.id):
        return name
    if pa.types.is_decimal(type_):
        return ["DECIMAL", type_.precision, type_.scale]
    if pa.types.is_map(type_):
        return ["MAP", type_to_json(type_.key_type), type_to_json(type_.item_type)]
    if is_list(type_):
        return ["LIST", type_to_json(type_.value_type)]
    if pa.types.is_struct(type_):
        return ["STRUCT", *([field.name, type_to_json(field.type)] for field in type_)]
    return sql_name(type_)


def type_from_json(stored: Any) -> pa.DataType:
    match stored:
        case ["DECIMAL", precision, scale]:
            return pa.decimal128(precision, scale)
        case ["MAP", key, value]:
            return pa.map_(type_from_json(key), type_from_json(value))
        case ["LIST", element]:
            return pa.list_(type_from_json(element))
        case ["STRUCT", *fields]:
            return pa.struct([(name, type_from_json(field)) for name, field in fields])
    return SCALAR_TYPES[stored]
