"""Splits records of delimited text into columns of strings.

Arrow's parser copies every field twice, wanted or not, and stops at a record that does not fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numba import int64
from numpy.typing import NDArray

from stylobate.format.intrinsics import LANES, append_bytes, natural
from stylobate.format.types import VARCHAR
from stylobate.format.variant.buffers import Bytes, Integers, from_buffers
from stylobate.ingest.csv_layout import Layout
from stylobate.ingest.csv_marks import CR, LF, NO_MARK, Marks, marks_of, next_mark
from stylobate.runtime.kernels import inlined, kernel


@dataclass(frozen=True, slots=True)
class Fields:
    columns: list[pa.Array]  # Of the records that have the layout's width.
    counts: Integers  # How many fields each record has.


def split_fields(
    text: Bytes, starts: Integers, layout: Layout, positions: Sequence[int], null: str
) -> Fields:
    """The fields at `positions` of the whole UTF-8 records that begin at `starts`."""
    marks, null_bytes = marks_of(layout), np.frombuffer(null.encode(), np.uint8)
    slots = np.full(layout.width, -1)
    slots[list(positions)] = range(len(positions))
    # The record after the last that fits is written too.
    room = min(len(starts), (len(text) + 1) // layout.width + 1)
    spans = np.empty((len(positions), room, 2), np.int32)
    counts, sizes = np.empty(len(starts), np.int64), np.zeros(len(positions), np.int64)
    row_count = _find_fields(text, starts, marks, slots, spans, sizes, counts)
    columns = []
    for of_column, size in zip(spans[:, :row_count], sizes.tolist(), strict=True):
        out = np.empty(size + 2 * LANES, np.uint8)
        offsets, valid = np.empty(row_count + 1, np.int64), np.empty(row_count, np.bool_)
        _copy_fields(text, of_column, marks, null_bytes, layout.quotes_all, out, offsets, valid)
        columns.append(from_buffers(VARCHAR, valid, offsets, out[: offsets[-1]]))
    return Fields(columns, counts)


@inlined
def _after_quotes(text: Any, position: int, quote: int, escape: int) -> int:
    """From just after the opening quote to just after the closing one."""
    while True:
        position = next_mark(text, position, (quote, escape)) + 1
        if position >= len(text) or text[natural(position - 1)] == quote != text[natural(position)]:
            return position
        position += 1


@kernel(
    "int64(ro(uint8), ro(int64), UniTuple(int64, 3), ro(int64), int32[:, :, ::1], int64[::1],"
    " int64[::1])"
)
def _find_fields(
    text: Bytes,
    starts: Integers,
    marks: Marks,
    slots: Integers,
    spans: NDArray[np.int32],
    sizes: Integers,
    counts: Integers,
) -> int:
    """Note where each field that has a slot lies, quotes and all. Gives the rows that fit."""
    delimiter, quote, escape = marks
    row, size = 0, len(text)
    for record in range(len(starts)):
        start, field = starts[record], 0
        while True:
            end = start
            if start < size and text[natural(start)] == quote:
                end = _after_quotes(text, start + 1, quote, escape)
            end = next_mark(text, end, (delimiter, escape, LF, CR))
            while end < size and text[natural(end)] == escape:
                end = next_mark(text, end + 2, (delimiter, escape, LF, CR))
            slot = slots[natural(field)] if field < len(slots) else -1
            if slot >= 0:
                spans[slot, natural(row), 0], spans[slot, natural(row), 1] = start, end
                sizes[slot] += end - start
            field += 1
            if end == size or text[natural(end)] != delimiter:
                break
            start = end + 1
        counts[record] = field
        row += field == len(slots)
    return row


@inlined
def _append_unquoted(out: Any, at: int, text: Any, start: int, end: int, marks: Marks) -> int:
    delimiter, quote, escape = marks
    is_open = text[natural(start)] == quote
    start += is_open
    while start < end:
        stops = (quote, escape, quote, quote) if is_open else (delimiter, escape, LF, CR)
        mark = min(end, next_mark(text, start, stops))
        at = append_bytes(out, at, text, start, mark - start)
        start = mark + 1
        if start < end and (text[natural(mark)] == escape or text[natural(start)] == quote):
            out[natural(at)] = text[natural(start)]
            at, start = at + 1, start + 1
        else:
            is_open = False
    return at


@kernel(
    "void(ro(uint8), int32[:, ::1], UniTuple(int64, 3), ro(uint8), boolean, uint8[::1],"
    " int64[::1], boolean[::1])"
)
def _copy_fields(
    text: Bytes,
    spans: NDArray[np.int32],
    marks: Marks,
    null: Bytes,
    quotes_null: bool,
    out: Bytes,
    offsets: Integers,
    valid: NDArray[np.bool_],
) -> None:
    at = offsets[0] = 0
    for row in range(len(valid)):
        start, end, first = int64(spans[row, 0]), int64(spans[row, 1]), at
        is_quoted = start < end and text[natural(start)] == marks[1]
        if is_quoted or (marks[2] != NO_MARK and start < end):
            at = _append_unquoted(out, at, text, start, end, marks)
        else:
            at = append_bytes(out, at, text, start, end - start)
        is_null = at - first == len(null) and (quotes_null or not is_quoted)
        for index in range(len(null) if is_null else 0):
            is_null &= out[first + index] == null[index]
        valid[row] = not is_null
        at = offsets[row + 1] = first if is_null else at
