"""The bytes that mean something in delimited text, and a search for them, 32 bytes at a time."""

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stylobate.format.intrinsics import LANES, natural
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


def _count_unmarked(_typing: Any, text: Any, position: Any, marks: Any) -> Any:
    """How many of the next `LANES` bytes precede one of the marks, or rather of their low bytes."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(cgutils.int8_t, LANES)
        data = context.make_array(text)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        chunk, found = builder.load(address, align=1), ir.IntType(LANES)(0)
        for mark in cgutils.unpack_tuple(builder, arguments[2]):
            byte = builder.trunc(mark, cgutils.int8_t)
            first = builder.insert_element(vector(None), byte, cgutils.int32_t(0))
            each = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))
            same = builder.icmp_unsigned("==", chunk, each)
            found = builder.or_(found, builder.bitcast(same, found.type))
        return builder.zext(builder.cttz(found, cgutils.false_bit), ir.IntType(64))

    return types.int64(text, types.int64, types.UniTuple(types.int64, len(marks))), generate


count_unmarked = intrinsic(_count_unmarked)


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
