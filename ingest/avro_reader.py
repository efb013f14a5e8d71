"""Reads Avro container files."""

import io
import lzma
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import cramjam
import fastavro
import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.types import BLOB, INTERVAL, TIMESTAMPTZ, UUID, VARCHAR, VARIANT
from stylobate.ingest.arrays import table_of
from stylobate.ingest.python_values import array_from_python
from stylobate.ingest.reader import Chunk, Piece, Reader, ready
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import TRUE, Predicate

_CHUNK_ROWS = 1 << 14
_CHUNK_BYTES = 2 << 20  # In the file. As Python objects the rows are many times larger.
_PRIMITIVES = {
    "null": VARCHAR,
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "bytes": BLOB,
    "fixed": BLOB,
    "string": VARCHAR,
    "enum": VARCHAR,
}
_LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time64("us"),
    ("long", "time-micros"): pa.time64("us"),
    ("long", "timestamp-millis"): TIMESTAMPTZ,
    ("long", "timestamp-micros"): TIMESTAMPTZ,
    ("long", "timestamp-nanos"): pa.timestamp("ns"),  # SQL's zoned type has only microseconds.
    ("long", "local-timestamp-millis"): pa.timestamp("us"),
    ("long", "local-timestamp-micros"): pa.timestamp("us"),
    ("long", "local-timestamp-nanos"): pa.timestamp("ns"),
    ("string", "uuid"): UUID,
    ("fixed", "uuid"): UUID,
    ("fixed", "duration"): INTERVAL,
}
# What fastavro lets through when a file is damaged.
_DAMAGE = (
    EOFError, LookupError, OverflowError, ValueError, zlib.error, lzma.LZMAError,
    struct.error, cramjam.DecompressionError, fastavro.schema.SchemaParseException,
)  # fmt: skip


def _read_duration(data: bytes, *_schemas: Any) -> pa.MonthDayNano:
    months, days, milliseconds = struct.unpack("<III", data)
    return pa.MonthDayNano((months, days, milliseconds * 10**6))


fastavro.read.LOGICAL_READERS["fixed-duration"] = _read_duration  # Its own makes a month 30 days.


class AvroReader(Reader):
    @contextmanager
    def _open(self) -> Iterator[tuple[Any, BinaryIO]]:
        with io.BufferedReader(self.source.seekable(self.request.scratch)) as file:
            try:
                yield fastavro.reader(file), file
            except _DAMAGE as error:
                raise InputError(f"not a whole Avro file: {error}") from error

    @lazy
    def _row_type(self) -> pa.DataType:
        with self._open() as (records, _):
            return _arrow_type(records.writer_schema, {})

    @lazy
    def schema(self) -> pa.Schema:
        is_record = pa.types.is_struct(self._row_type)
        return pa.schema(list(self._row_type) if is_record else [("value", self._row_type)])

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        size = self.source.size_estimate()
        with self._open() as (records, stream):
            held: list[Any] = []
            held_from = 0
            for record in records:
                held.append(record)
                if len(held) == _CHUNK_ROWS or stream.tell() - held_from > _CHUNK_BYTES:
                    held_from = stream.tell()
                    yield ready(
                        Chunk(self._table(held, columns), progress=min(1, held_from / size))
                    )
                    held = []
            yield ready(Chunk(self._table(held, columns), progress=1.0))

    def _table(self, records: list[Any], columns: Sequence[int]) -> pa.Table:
        fields = self.fields_at(columns)
        if not pa.types.is_struct(self._row_type):
            arrays = [array_from_python(records, field.type) for field in fields]
        else:
            arrays = array_from_python(records, pa.struct(fields)).flatten() if fields else []
        return table_of(arrays, fields, len(records))


def _arrow_type(schema: Any, named: dict[str, pa.DataType]) -> pa.DataType:
    """A union of several types, and a record inside itself, become VARIANT."""
    if isinstance(schema, list):
        members = [_arrow_type(member, named) for member in schema if member != "null"]
        return VARIANT if len(members) > 1 else members[0] if members else VARCHAR
    if isinstance(schema, str):
        return named[schema] if schema in named else _PRIMITIVES[schema]
    kind, logical = schema["type"], schema.get("logicalType")
    if kind == "array":
        return pa.list_(_arrow_type(schema["items"], named))
    if kind == "map":
        return pa.map_(VARCHAR, _arrow_type(schema["values"], named))
    if kind in ("record", "error"):
        named[schema["name"]] = VARIANT
        fields = [(field["name"], _arrow_type(field["type"], named)) for field in schema["fields"]]
        type_ = pa.struct(fields) if fields else VARIANT
    elif logical == "decimal":
        decimal = pa.decimal128 if schema["precision"] <= 38 else pa.decimal256
        type_ = decimal(schema["precision"], schema.get("scale", 0))
    elif isinstance(kind, str) and (kind, logical) in _LOGICAL:
        type_ = _LOGICAL[kind, logical]
    else:
        type_ = _arrow_type(kind, named)
    if "name" in schema:
        named[schema["name"]] = type_
    return type_
