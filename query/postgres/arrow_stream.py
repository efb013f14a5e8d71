"""Results as an Arrow IPC stream, in the types that DuckDB exports by default."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.client.arrow import ChunkSink
from stylobate.format.types import canonical_type, conform, sql_name
from stylobate.ingest.arrays import computed
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.columns import CAST, with_leaves
from stylobate.query.postgres.rows import slices
from stylobate.query.postgres.schema_cache import cached_by_schema
from stylobate.query.postgres.text_values import to_text

Change = Callable[[pa.Array], pa.Array]
Part: TypeAlias = pa.Buffer | bytes

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_BATCH_BYTES = 4 << 20
_UNCOPIED_COLUMN_BYTES_MIN = 256 << 10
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


def encode(schema: pa.Schema, batches: Iterable[pa.RecordBatch], time_zone: str) -> Iterator[Part]:
    """The stream's bytes."""
    for message in messages(schema, batches, time_zone):
        yield from message if isinstance(message, list) else [message]


def messages(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], time_zone: str
) -> Iterator[Part | list[Part]]:
    """The stream's messages. One with large buffers is a list of its parts, uncopied."""
    schema, schema_message, changes = _export_plan(schema, time_zone)
    yield schema_message
    for batch in batches:
        for piece in slices(batch, _BATCH_BYTES):
            if changes:
                arrays = piece.columns
                for index, change in changes.items():
                    arrays[index] = change(arrays[index])
                piece = pa.RecordBatch.from_arrays(arrays, schema=schema)
            yield _in_parts(piece) if _is_large(piece) else piece.serialize()
    yield _END_OF_STREAM


def _is_large(batch: pa.RecordBatch) -> bool:
    return bool(batch.get_total_buffer_size() > batch.num_columns * _UNCOPIED_COLUMN_BYTES_MIN)


def _in_parts(batch: pa.RecordBatch) -> list[Part]:
    sink = ChunkSink()
    writer = pa.ipc.new_stream(sink, batch.schema)
    writer.write_batch(batch)
    ends, schema_bytes = accumulate(map(len, sink.chunks)), len(batch.schema.serialize())
    return [part for part, end in zip(sink.chunks, ends, strict=True) if end > schema_bytes]


@cached_by_schema
def _export_plan(schema: pa.Schema, time_zone: str) -> tuple[pa.Schema, bytes, dict[int, Change]]:
    """The exported schema, its message, and what to do to the columns whose types differ."""
    types = schema.types
    targets = [exported_type(type_, time_zone) for type_ in types]
    changes = {
        index: _change(type_, target, time_zone)
        for index, (type_, target) in enumerate(zip(types, targets, strict=True))
        if target is not type_
    }
    if changes:
        schema = pa.schema(zip(schema.names, targets, strict=True))
    return schema, schema.serialize().to_pybytes(), changes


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


def _is_plain_nesting(type_: pa.DataType) -> bool:
    """Whether Arrow's own cast reaches all of its leaves."""
    if pa.types.is_list(type_) or pa.types.is_struct(type_):
        return all(_is_plain_nesting(type_.field(at).type) for at in range(type_.num_fields))
    return type_.id in _UNCHANGED_IDS or type_.id in _BY_TYPE_ID or pa.types.is_temporal(type_)


def _change(type_: pa.DataType, target: pa.DataType, time_zone: str) -> Change:
    name = pg.extension_name(type_)
    if type_.id in _BY_TYPE_ID or (type_.num_fields and _is_plain_nesting(type_)):
        options = pc.CastOptions(target)
        return lambda array: CAST.call([array], options)
    if name == "hugeint":
        return lambda array: array.storage.view(_HUGEINT)
    if name == "arrow.uuid":
        return lambda array: to_text(array, time_zone).cast(target)
    if _NEEDS_CAST.search(str(type_)):
        cast = f"x::{sql_name(canonical_type(target))}"
        return lambda array: conform(computed(cast, array, time_zone), target)
    return lambda array: conform(array, target)
