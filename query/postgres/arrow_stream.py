"""Results as an Arrow IPC stream, in the types that DuckDB exports by default."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa

from stylobate.format.types import canonical_type, conform, sql_name
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.columns import with_leaves
from stylobate.query.postgres.rows import slices
from stylobate.query.postgres.text_values import to_text
from stylobate.scan.evaluate import evaluate

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_BATCH_BYTES = 4 << 20
_HUGEINT = pa.decimal128(38)
_BY_TYPE_ID = {pa.large_string().id: pa.string(), pa.large_binary().id: pa.binary()}
_BY_EXTENSION = {
    "arrow.bool8": pa.bool_(),
    "hugeint": _HUGEINT,
    "uhugeint": _HUGEINT,
    "time_tz": pa.time64("us"),
    "bit": pa.binary(),
}
# Extension types whose storage is not what they are exported as, at any depth of a type's text.
_NEEDS_CAST = re.compile(r"<arrow\.uuid>|type_name=(u?hugeint|time_tz|bignum),")
_UNCHANGED_IDS = {
    type_.id
    for type_ in (
        *(pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
        *(pa.bool_(), pa.date32(), pa.decimal128(1)),
    )
}


def encode(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], time_zone: str
) -> Iterator[pa.Buffer | bytes]:
    """Yield the stream's messages."""
    types = schema.types
    targets = [exported_type(type_, time_zone) for type_ in types]
    changed = [index for index, type_ in enumerate(types) if targets[index] is not type_]
    if changed:
        schema = pa.schema(zip(schema.names, targets, strict=True))
    yield schema.serialize()
    for batch in batches:
        for piece in slices(batch, _BATCH_BYTES):
            if changed:
                arrays = piece.columns
                for index in changed:
                    arrays[index] = _exported(arrays[index], targets[index], time_zone)
                piece = pa.RecordBatch.from_arrays(arrays, schema=schema)
            yield piece.serialize()
    yield _END_OF_STREAM


def exported_type(type_: pa.DataType, time_zone: str) -> pa.DataType:
    if type_.id in _UNCHANGED_IDS:
        return type_
    if type_.id in _BY_TYPE_ID:
        return _BY_TYPE_ID[type_.id]
    if name := pg.extension_name(type_):
        return _BY_EXTENSION.get(name, pa.string())
    if pa.types.is_dictionary(type_):
        return exported_type(type_.value_type, time_zone)
    if pa.types.is_timestamp(type_) and type_.tz:
        return pa.timestamp(type_.unit, time_zone)
    if pa.types.is_nested(type_) and not pa.types.is_union(type_):
        return with_leaves(type_, lambda leaf: exported_type(leaf, time_zone))
    return type_


def _exported(array: pa.Array, target: pa.DataType, time_zone: str) -> pa.Array:
    if array.type.id in _BY_TYPE_ID:
        return array.cast(target)
    name = pg.extension_name(array.type)
    if name == "hugeint":
        return array.storage.view(_HUGEINT)
    if name == "arrow.uuid":
        return to_text(array, time_zone).cast(target)
    if _NEEDS_CAST.search(str(array.type)):
        cast = f"v::{sql_name(canonical_type(target))}"
        array = evaluate([cast], pa.table({"v": array}), time_zone)[0].combine_chunks()
    return conform(array, target)
