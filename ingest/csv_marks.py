"""The bytes that mean something in delimited text, and a search for them, 32 bytes at a time."""

from typing import Any, TypeAlias

from stylobate.format.intrinsics import LANES, count_unmarked, natural
from stylobate.ingest.csv_layout import Layout
from stylobate.runtime.kernels import inlined

LF, CR = 10, 13
NO_MARK = -1

Marks: TypeAlias = tuple[int, int, int]  # The delimiter, the quote and the escape.


def marks_of(layout: Layout) -> Marks:
    delimiter, quote, escape = (
        ord(mark) if mark else NO_MARK for mark in (layout.delimiter, layout.quote, layout.escape)
    )
    return delimiter, quote, escape


@inlined
def next_mark(text: Any, position: int, marks: tuple[int, ...]) -> int:
    """Where the next of the marks is, or else the text's length."""
    while position + LANES <= len(text):
        count = count_unmarked(text, position, marks)
        position += count
        if count < LANES:
            if text[natural(position)] != NO_MARK & 0xFF:
                return position
            position += 1
    while position < len(text) and text[natural(position)] not in marks:
        position += 1
    return min(position, len(text))
