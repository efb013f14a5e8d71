"""Cuts delimited text into blocks of whole records, which can be parsed side by side."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.errors import InputError, LimitError
from stylobate.ingest.csv_layout import Layout
from stylobate.ingest.csv_marks import CR, LF, Marks, marks_of, next_mark
from stylobate.ingest.reader import Position
from stylobate.runtime.kernels import helper, kernel

RECORD_BYTES_MAX = 256 << 20
_SPACE = 32


@dataclass(frozen=True, slots=True)
class Block:
    text: NDArray[np.uint8]
    starts: NDArray[np.int64]  # Where each record begins in `text`.
    lines: NDArray[np.int64]
    misquoted: NDArray[np.bool_]  # Whether text follows a closing quote, as in "a"b.
    end: Position

    def record(self, index: int) -> bytes:
        stop = self.starts[index + 1] if index + 1 < len(self.starts) else None
        return self.text[self.starts[index] : stop].tobytes().rstrip(b"\r\n")


def cut_blocks(
    stream: pa.NativeFile, at: Position, layout: Layout, block_bytes: int, growing: bool
) -> Iterator[Block]:
    """Read on from `at`. If the file is `growing`, a record is whole only with its line end."""
    marks = marks_of(layout)
    rest = np.empty(0, np.uint8)
    starts = lines = np.empty(0, np.int64)
    exhausted = False
    while not exhausted:
        if len(rest) > RECORD_BYTES_MAX:
            raise LimitError(
                f"the record at line {at.line + 1} is longer than {RECORD_BYTES_MAX >> 20} MB; "
                "is a quote left open?"
            )
        # From Arrow's pool, which keeps its pages mapped from block to block.
        text = np.frombuffer(pa.allocate_buffer(len(rest) + max(block_bytes, len(rest))), np.uint8)
        text[: len(rest)] = rest
        size = len(rest) + stream.readinto(text[len(rest) :])
        exhausted = size < len(text)
        final = exhausted and not growing
        if len(starts) <= size:  # Room for a record in every byte, of which little is touched.
            starts, lines = np.empty((2, size * 9 // 8 + 1), np.int64)
        count, cut, line = _find_records(
            text[:size], marks, layout.width == 1, final, at.line, starts, lines
        )
        rest = text[cut:size]
        at = Position(at.offset + cut, line)
        if cut:
            yield Block(
                text[:cut], starts[:count].copy(), abs(lines[:count]), lines[:count] < 0, at
            )
    if len(rest) and not growing:
        raise InputError(f"the record at line {at.line + 1} opens a quote that is never closed")


@helper
def _ends_field(text: NDArray[np.uint8], index: int, delimiter: int) -> bool:
    while index < len(text) and text[index] == _SPACE != delimiter:
        index += 1
    return bool(index == len(text) or text[index] in (delimiter, LF, CR))


@kernel(
    "UniTuple(int64, 3)(uint8[::1], UniTuple(int64, 3), boolean, boolean, int64,"
    " int64[::1], int64[::1])",
    eager=True,
)
def _find_records(
    text: NDArray[np.uint8],
    marks: Marks,
    keeps_empty: bool,
    final: bool,
    line: int,
    starts: NDArray[np.int64],
    lines: NDArray[np.int64],
) -> tuple[int, int, int]:
    """Give the count of whole records, and the offset and line count after the last of them.

    A quote opens only at the start of a field. A misquoted record gets its line negated.
    """
    delimiter, quote, escape = marks
    size = len(text)
    count = start = index = after_escape = 0
    start_line = line
    quoted = False
    sign = 1
    while True:
        index = next_mark(text, index, (quote, escape, LF, CR))
        if index == size:
            break
        byte = text[np.uint64(index)]
        index += 1
        if byte == escape:
            index = after_escape = index + 1
        elif byte == quote:
            if not quoted:
                follows_delimiter = index - 1 != after_escape and text[index - 2] == delimiter
                quoted = index - 1 == start or follows_delimiter
            elif index < size and text[index] == quote:
                index += 1
            else:
                quoted = False
                sign = sign if _ends_field(text, index, delimiter) else -1
        else:
            filled = index - 1 > start
            if byte == CR and index == size and not final:
                break
            if byte == CR and index < size and text[index] == LF:
                index += 1
            line += 1
            if not quoted:
                starts[count], lines[count] = start, sign * (start_line + 1)
                count += filled or keeps_empty
                start, start_line, sign = index, line, 1
    if final and start < size and not quoted:
        starts[count], lines[count] = start, sign * (start_line + 1)
        return count + 1, size, line
    return count, start, start_line
