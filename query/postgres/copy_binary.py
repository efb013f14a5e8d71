"""COPY's binary format: a header, rows of sized fields, and a trailer."""

import datetime
import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.errors import InputError, LimitError
from stylobate.format.ordinals import raw_values
from stylobate.format.types import BLOB, TIMESTAMPTZ, UUID, VARCHAR
from stylobate.query.postgres import columns
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.binary_values import to_binary
from stylobate.query.postgres.copy_text import BLOCK_BYTES, ROW_BYTES_MAX
from stylobate.query.postgres.numerics import numerics_as_text
from stylobate.query.postgres.parse_values import parse_binary
from stylobate.query.postgres.rows import Rows, binary_copy_rows, slices
from stylobate.query.postgres.time_text import DATE_INFINITY, TIMESTAMP_INFINITY
from stylobate.runtime.kernels import kernel

_SIGNATURE = b"PGCOPY\n\xff\r\n\0"
_HEADER = _SIGNATURE + bytes(8)  # No flags, and no extension.
_TRAILER = b"\xff\xff"
_BAD_FORMAT = "22P04"

# The wire's dtype and the Arrow type of its values; for dates and times, the epoch and infinity.
_FIXED_WIDTH: dict[pg.PgType, tuple[str, pa.DataType, int, int]] = {
    pg.BOOL: ("?", pa.bool_(), 0, 0),
    pg.INT2: (">i2", pa.int16(), 0, 0),
    pg.INT4: (">i4", pa.int32(), 0, 0),
    pg.INT8: (">i8", pa.int64(), 0, 0),
    pg.FLOAT4: (">f4", pa.float32(), 0, 0),
    pg.FLOAT8: (">f8", pa.float64(), 0, 0),
    pg.UUID: ("V16", UUID, 0, 0),
    pg.TIME: (">i8", pa.time64("us"), 0, 0),
    pg.DATE: (">i4", pa.date32(), pg.EPOCH_DAYS, DATE_INFINITY),
    pg.TIMESTAMP: (">i8", pa.timestamp("us"), pg.EPOCH_MICROSECONDS, TIMESTAMP_INFINITY),
    pg.TIMESTAMPTZ: (">i8", TIMESTAMPTZ, pg.EPOCH_MICROSECONDS, TIMESTAMP_INFINITY),
}


def encode(batches: Iterable[pa.RecordBatch], time_zone: str) -> Iterator[Rows]:
    """Drivers expect the header in one message with whatever follows it."""
    header = _HEADER
    for piece in itertools.chain.from_iterable(map(slices, batches)):
        rows = binary_copy_rows([to_binary(column, time_zone) for column in piece.columns])
        if header:
            first = pa.array([header + rows.values[0].as_py()], BLOB)
            rows, header = Rows(pa.concat_arrays([first, rows.values[1:]])), b""
        yield rows
    yield Rows(pa.array([header + _TRAILER], BLOB))


def decode(chunks: Iterable[bytes], types: Sequence[pa.DataType]) -> Iterator[pa.RecordBatch]:
    """Columns that DuckDB can cast to `types`. Fields must have those types' binary form."""
    pending = bytearray()
    has_header = False
    row_count = 0
    for chunk in itertools.chain(chunks, [None]):
        pending += chunk or b""
        if chunk is not None and len(pending) < BLOCK_BYTES:
            continue
        if not has_header:
            del pending[: _header_size(pending)]
            has_header = True
        fields, size_bytes = _split(bytes(pending), len(types))
        del pending[:size_bytes]
        if size_bytes:
            names = [f"f{index}" for index in range(len(types))]
            yield pa.record_batch(list(map(_column, fields, types, itertools.count(1))), names)
            row_count += len(fields[0])
        _check_rest(pending, len(types), row_count + 1, is_last=chunk is None)


def _header_size(data: bytearray) -> int:
    if len(data) >= len(_HEADER) and data.startswith(_SIGNATURE):
        flags, extension_bytes = struct.unpack_from(">II", data, len(_SIGNATURE))
        if flags >> 16 == 0 and len(_HEADER) + extension_bytes <= len(data):
            return len(_HEADER) + int(extension_bytes)
    raise InputError("the COPY data lacks the header of the binary format", _BAD_FORMAT)


def _check_rest(rest: bytearray, column_count: int, row_number: int, is_last: bool) -> None:
    """What follows the whole rows may be only the start of another, or the trailer."""
    if rest in (b"", _TRAILER):
        return
    if rest.startswith(_TRAILER):
        raise InputError("the COPY data goes on after its trailer", _BAD_FORMAT)
    if len(rest) >= 2 and (found := int.from_bytes(rest[:2])) != column_count:
        message = f"row {row_number} of the COPY data has {found} fields, not {column_count}"
        raise InputError(message, _BAD_FORMAT)
    if is_last:
        raise InputError(f"the COPY data ends inside row {row_number}", _BAD_FORMAT)
    if len(rest) > ROW_BYTES_MAX:
        raise LimitError(f"a row of COPY data is longer than {ROW_BYTES_MAX >> 20} MB")


def _split(block: bytes, column_count: int) -> tuple[list[pa.Array], int]:
    """The fields of the block's whole rows, by column, and the bytes that those rows take."""
    row_count_max = len(block) // (2 + 4 * column_count) + 1
    edges = np.empty(2 * row_count_max * column_count + 1, np.int64)
    is_null = np.empty(row_count_max * column_count, np.bool_)
    cell_count = _find_fields(np.frombuffer(block, np.uint8), column_count, edges, is_null)
    # Seen as an Arrow array, the block alternates between framing and a field.
    pieces = columns.from_bytes(edges[: 2 * cell_count + 1], block)
    fields = []
    for column in range(column_count):
        cells = np.arange(column, cell_count, column_count)
        fields.append(pieces.take(pa.array(2 * cells + 1, mask=is_null[cells])))
    return fields, int(edges[2 * cell_count])


@kernel("int64(ro(uint8), int64, int64[::1], boolean[::1])")
def _find_fields(
    data: NDArray[np.uint8], column_count: int, edges: NDArray[np.int64], is_null: NDArray[np.bool_]
) -> int:
    """Note where each field starts and ends, and count the fields of whole, well-formed rows."""
    edges[0] = at = cell = 0
    while at + 2 <= len(data) and np.int64(data[at]) << 8 | data[at + 1] == column_count:
        at += 2
        for column in range(column_count):
            if at + 4 > len(data):
                return cell
            size_bytes = 0
            for index in range(4):
                size_bytes = size_bytes << 8 | int(data[at + index])
            is_null[cell + column] = size_bytes == 0xFFFFFFFF
            edges[2 * (cell + column) + 1] = at = at + 4
            edges[2 * (cell + column) + 2] = at = at + (0 if is_null[cell + column] else size_bytes)
            if at > len(data):
                return cell
        cell += column_count
    return cell


def _column(fields: pa.Array, type_: pa.DataType, number: int) -> pa.Array:
    pg_type = pg.pg_type_of(type_)
    try:
        if pg_type in _FIXED_WIDTH:
            return _fixed_width(fields, *_FIXED_WIDTH[pg_type])
        if pg_type is pg.BYTEA:
            return fields
        if pg_type in (pg.TEXT, pg.JSON):
            return fields.cast(VARCHAR)
        if pg_type is pg.NUMERIC and (text := numerics_as_text(fields)) is not None:
            return text
        leaf = BLOB if pg_type.element is pg.BYTEA else VARCHAR
        values = (item if item is None else parse_binary(item, pg_type) for item in fields.tolist())
        return pa.array(map(_castable, values), pa.list_(leaf) if pg_type.element else leaf)
    except pa.ArrowException:
        message = f"field {number} of the COPY data is not a binary {pg_type.sql_name}"
        raise InputError(message, "22P03") from None


def _fixed_width(
    fields: pa.Array, dtype: str, type_: pa.DataType, epoch: int, infinity: int
) -> pa.Array:
    wire = np.dtype(dtype)
    theirs = raw_values(fields.cast(pa.binary(wire.itemsize)), wire)
    if pa.types.is_boolean(type_):
        return columns.with_nulls_of(fields, pa.array(theirs.view(np.uint8) != 0))
    values = theirs.astype(wire.newbyteorder("="))
    if epoch:
        values = np.minimum(values, infinity - epoch) + epoch
        values[theirs == -infinity - 1] = -infinity
    array = pa.Array.from_buffers(type_, len(fields), [None, pa.py_buffer(values.view(np.uint8))])
    return columns.with_nulls_of(fields, array)


def _castable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_castable, value))
    if isinstance(value, datetime.timedelta):
        return f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
    return value if value is None or isinstance(value, bytes) else str(value)
