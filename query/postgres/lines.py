"""Turns columns of text into lines, escaped and quoted: CSV, JSON and COPY's text format."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.query.postgres import columns
from stylobate.query.postgres.columns import is_null_at
from stylobate.runtime.kernels import inlined, kernel

# How a field is written. One that is quoted is escaped too.
VERBATIM, ESCAPED, QUOTED_IF_NEEDED, QUOTED = range(4)

_ENTRY_BYTES = 8  # In the table of escapes.
_BACKSLASH, _POINT = b"\\."


class Field(NamedTuple):
    """A line has `before` and the value, or else only `if_null`."""

    texts: pa.Array  # Large strings.
    manner: int
    before: str
    if_null: str


class Quoting(NamedTuple):
    """All in ASCII. A value needs quotes if it holds a character that has an escape, even if that
    is the character itself; or if it could be taken for `null`, or for the end of COPY data."""

    escapes: tuple[tuple[str, str], ...]
    quote: str = '"'
    null: str = ""


def lines(fields: Sequence[Field], quoting: Quoting, ending: str = "\n") -> pa.Array:
    r"""A large binary array.

    >>> names = Field(pa.array(["a,b", "", None], pa.large_string()), QUOTED_IF_NEEDED, "", "")
    >>> lines([names], Quoting(((",", ","),))).to_pylist()
    [b'"a,b"\n', b'""\n', b'\n']
    """
    row_count = len(fields[0].texts)
    offsets, data, validity = columns.stacked([field.texts for field in fields])
    marks = [mark.encode() for field in fields for mark in (field.before, field.if_null)]
    marks += [ending.encode(), quoting.null.encode()]
    mark_offsets = np.cumsum([0, *map(len, marks)])
    escapes = _escape_table(quoting.escapes)
    escaped_bytes_max = len(data) * max(1, int(escapes[::_ENTRY_BYTES].max()))
    out = np.empty(escaped_bytes_max + row_count * (mark_offsets[-1] + 2 * len(fields)), np.uint8)
    starts = np.empty(row_count + 1, np.int64)
    manners = np.array([field.manner for field in fields], np.uint8)
    mark_bytes = np.frombuffer(b"".join(marks), np.uint8)
    quote = ord(quoting.quote)
    _write_lines(
        offsets, data, validity, manners, mark_offsets, mark_bytes, escapes, quote, starts, out
    )
    return columns.from_bytes(starts, out)


@functools.lru_cache(maxsize=32)
def _escape_table(escapes: tuple[tuple[str, str], ...]) -> NDArray[np.uint8]:
    """For each byte, the size of its escape, or 0; and the escape."""
    table = np.zeros((256, _ENTRY_BYTES), np.uint8)
    for character, escape in dict(escapes).items():
        table[ord(character), : 1 + len(escape)] = len(escape), *escape.encode()
    return table.ravel()


@inlined
def _copy(source: NDArray[np.uint8], start: int, end: int, out: NDArray[np.uint8], at: int) -> int:
    for index in range(end - start):
        out[np.uint64(at + index)] = source[np.uint64(start + index)]
    return at + end - start


@inlined
def _is_ambiguous(
    data: NDArray[np.uint8], start: int, end: int, marks: NDArray[np.uint8], null_start: int
) -> bool:
    """The last of the marks is the text for NULL."""
    if end - start == 2 and data[start] == _BACKSLASH and data[start + 1] == _POINT:
        return True
    if end - start != len(marks) - null_start:
        return False
    differing = 0
    for index in range(end - start):
        differing |= data[start + index] ^ marks[null_start + index]
    return differing == 0


@kernel(
    "void(ro(int64), ro(uint8), ro(uint8), ro(uint8), ro(int64), ro(uint8), ro(uint8), int64,"
    " int64[::1], uint8[::1])",
    eager=True,
)
def _write_lines(
    offsets: NDArray[np.int64],
    data: NDArray[np.uint8],
    validity: NDArray[np.uint8],
    manners: NDArray[np.uint8],
    mark_offsets: NDArray[np.int64],
    marks: NDArray[np.uint8],
    escapes: NDArray[np.uint8],
    quote: int,
    starts: NDArray[np.int64],
    out: NDArray[np.uint8],
) -> None:
    row_count, at = len(starts) - 1, 0
    ending_start, null_start = mark_offsets[-3], mark_offsets[-2]
    for row in range(row_count):
        starts[row] = at
        for column in range(len(manners)):
            cell = column * row_count + row
            is_null = is_null_at(validity, cell)
            mark = np.uint64(2 * column + is_null)
            at = _copy(marks, mark_offsets[mark], mark_offsets[mark + np.uint64(1)], out, at)
            if is_null:
                continue
            start, end = offsets[np.uint64(cell)], offsets[np.uint64(cell + 1)]
            manner, has_escape = manners[column], 0
            if manner != VERBATIM:
                for index in range(start, end):
                    has_escape |= escapes[np.uint64(data[np.uint64(index)] * _ENTRY_BYTES)]
            is_quoted = manner == QUOTED or (
                manner == QUOTED_IF_NEEDED
                and (has_escape != 0 or _is_ambiguous(data, start, end, marks, null_start))
            )
            if is_quoted:
                out[at] = quote
                at += 1
            if has_escape:
                for index in range(start, end):
                    entry = int(data[index]) * _ENTRY_BYTES
                    out[at] = data[index]
                    at = max(_copy(escapes, entry + 1, entry + 1 + escapes[entry], out, at), at + 1)
            else:
                at = _copy(data, start, end, out, at)
            if is_quoted:
                out[at] = quote
                at += 1
        at = _copy(marks, ending_start, null_start, out, at)
    starts[row_count] = at
