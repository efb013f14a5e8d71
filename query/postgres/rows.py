"""Turns columns of encoded values into rows: DataRow messages, and the rows of COPY."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.format.variant.buffers import text_buffers
from stylobate.query.postgres import columns
from stylobate.query.postgres.columns import is_null_at
from stylobate.runtime.kernels import helper, kernel
from stylobate.runtime.pool import WORKER_COUNT, parallel_map

Encoded = TypeVar("Encoded")

# Rows are encoded this many bytes at a time: in the cache, and beside the client's decoding.
_SLICE_BYTES = 1 << 20
_SMALL_ROW_COUNT = 64
_SLICE_ROWS_MIN = 1024  # Or a wide table's time would go in steps taken for each column.
_SLICE_BYTES_MAX = 16 << 20
_SHARE_ROWS_MIN = 4096


@dataclass(frozen=True, slots=True)
class Rows:
    """COPY output. Drivers expect each row in a message of its own."""

    values: pa.Array  # Large binary, one per row.

    @property
    def data(self) -> memoryview:
        """The rows as they would be in a file."""
        return text_buffers(self.values)[0].data

    def as_messages(self) -> memoryview:
        """One CopyData message per row."""
        sizes = np.asarray(pc.binary_length(self.values)) + 4
        headers = np.rec.fromarrays([np.full(len(sizes), ord("d")), sizes], "u1,>i4")
        return Rows(columns.joined(columns.from_records(headers), self.values)).data


def slices(batch: pa.RecordBatch, size_bytes: int = _SLICE_BYTES) -> Iterator[pa.RecordBatch]:
    """The batch in pieces of about this size. None is empty."""
    row_count = batch.num_rows
    if row_count > _SMALL_ROW_COUNT:
        row_bytes = -(-batch.nbytes // row_count) or 1
        step = max(size_bytes // row_bytes, min(_SLICE_ROWS_MIN, _SLICE_BYTES_MAX // row_bytes), 1)
        yield from (batch.slice(start, step) for start in range(0, row_count, step))
    elif row_count:
        yield batch


def shares(piece: pa.RecordBatch) -> list[pa.RecordBatch]:
    """A slice's rows, for as many cores as they would keep busy."""
    count = min(WORKER_COUNT, piece.num_rows // _SHARE_ROWS_MIN)
    if count < 2:
        return [piece]
    step = -(-piece.num_rows // count)
    return [piece.slice(start, step) for start in range(0, piece.num_rows, step)]


def encoded_slices(
    encode: Callable[[pa.RecordBatch], Encoded], batches: Iterable[pa.RecordBatch]
) -> Iterator[Encoded]:
    """The batches' slices, encoded a few at a time on all cores."""
    for batch in batches:
        pieces = slices(batch)
        while some := list(islice(pieces, 2 * WORKER_COUNT)):
            yield from parallel_map(encode, some)


def data_row_messages(values: Sequence[pa.Array]) -> memoryview:
    """`values` are large string arrays, or all large binary ones, of one length."""
    return _frame(values, ord("D"))[1].data


def binary_copy_rows(values: Sequence[pa.Array]) -> Rows:
    return Rows(columns.from_bytes(*_frame(values, 0)))


def _frame(values: Sequence[pa.Array], tag: int) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    row_count, column_count = len(values[0]), len(values)
    offsets, data, validity = columns.stacked(values)
    row_starts = np.empty(row_count + 1, np.int64)
    out = np.empty(len(data) + row_count * (7 + 4 * column_count), np.uint8)
    size_bytes = _frame_kernel(offsets, data, validity, tag, row_starts, out)
    return row_starts, out[:size_bytes]


@helper
def _put(out: NDArray[np.uint8], at: int, size_bytes: int, value: int) -> int:
    for index in range(size_bytes):
        out[np.uint64(at + index)] = value >> 8 * (size_bytes - 1 - index)
    return at + size_bytes


@kernel("int64(ro(int64), ro(uint8), ro(uint8), int64, int64[::1], uint8[::1])", eager=True)
def _frame_kernel(
    offsets: NDArray[np.int64],
    data: NDArray[np.uint8],
    validity: NDArray[np.uint8],
    tag: int,
    row_starts: NDArray[np.int64],
    out: NDArray[np.uint8],
) -> int:
    """A row is [tag, length,] a field count, and fields with their sizes (-1 for NULL)."""
    row_count = len(row_starts) - 1
    column_count = (len(offsets) - 1) // row_count
    at = 0
    for row in range(row_count):
        row_starts[row] = start = at
        at = _put(out, at + (5 if tag else 0), 2, column_count)
        for column in range(column_count):
            cell = column * row_count + row
            if is_null_at(validity, cell):
                at = _put(out, at, 4, -1)
                continue
            first, size_bytes = offsets[cell], offsets[cell + 1] - offsets[cell]
            at = _put(out, at, 4, size_bytes)
            for index in range(size_bytes):
                out[np.uint64(at + index)] = data[np.uint64(first + index)]
            at += size_bytes
        if tag:
            out[start] = tag
            _put(out, start + 1, 4, at - start - 1)
    row_starts[row_count] = at
    return at
