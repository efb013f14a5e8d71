"""The vector machine's instructions and per-worker state.

An instruction is eight integers: the opcode, the target register, then operands as listed. A
register holds one int64, float or mask byte for each selected row of the current vector.
These numbers are compiled into `machine.py`; touch that file after changing one.
"""

from enum import IntEnum
from typing import NamedTuple

INSTRUCTION_WORDS = 8
# A little over one vector of words, so that registers do not share cache sets.
REGISTER_BYTES = 8 * 1024 + 192
RESERVED_REGISTERS = 4  # The selected rows, working space, where runs change, where they end.


class Op(IntEnum):
    SKIP_ZONE = 0  # zones, low, span: leave the vector unless some code may be in the range
    SKIP_KEYS = 1  # zones, step, offset, ranks, size: leave it unless some key may be in it
    FILL_MASK = 2  # value
    TEST = 3  # codes, width, low, span, zones, Merge; without codes, `low` is the answer
    NARROW = 4  # mask, lazily: keep the rows that pass; lazily, a dense table may discard them
    LOAD = 5  # codes, width, factor, offset, table: table[code], or code * factor + offset
    ROW_IDS = 6  # offset
    CONSTANT = 7  # value
    AFFINE = 8  # a, factor, offset
    SCALE_ADD = 9  # a, factor, b
    MULTIPLY = 10  # a, b
    DIVIDE = 11  # a, divisor > 0, whether a >= 0 and the quotient is below 2**50: truncates
    BITS = 12  # a, shift, mask
    FLOAT_MATH = 13  # a, b, FloatMath
    TO_FLOAT = 14  # a, divisor
    ORDINAL_TO_FLOAT = 15  # a
    FLOAT_TO_ORDINAL = 16  # a, whether equal floats get equal ordinals
    IN_RANGE = 17  # a, low, span
    COMPARE = 18  # a, b, equal (else less), inverted
    MERGE_MASKS = 19  # a, b, Merge
    CHOOSE = 20  # mask, a, b
    COUNT_MASK = 21  # mask: as integers
    GATHER = 22  # a, table of int64
    GATHER_MASK = 23  # a, table of bytes
    HAS_KEY = 24  # a, bitmap, size
    KEY_RANK = 25  # a, bitmap, size, ranks, miss
    FIND_KEY = 26  # a, index, index bits, keys, miss
    DENSE_SLOTS = 27  # a, replicas, the slot for discarded rows
    RUN_SLOTS = 28  # the first of consecutive key registers, their count
    HASH_SLOTS = 29  # likewise
    ACCUMULATE = 30  # slots (-1: the first row), a, word in the row, Fold
    SET_BIT = 31  # a, which of the worker's bitmaps
    APPEND = 32  # a, column: to a table that is laid out by column
    ADD_ROWS = 33  # Count the rows that were appended.
    FOLD_RUNS = 34  # as RUN_SLOTS: if keys repeat, keep one for each run; measures follow suit


class Merge(IntEnum):
    SET = 0
    AND = 1
    OR = 2
    AND_NOT = 3


class FloatMath(IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    FLOOR = 4  # From here on, of the first operand alone.
    CEIL = 5
    TRUNCATE = 6
    ROUND = 7  # Halves go away from zero.
    ABSOLUTE = 8
    SQUARE_ROOT = 9
    TO_INTEGER = 10  # Halves go to the even one.


class Fold(IntEnum):
    """How a value joins a group's word. Every fold starts from zero."""

    COUNT = 0
    ADD = 1
    ADD_FLOAT = 2
    MAX_UNSIGNED = 3


class _State(NamedTuple):
    """Indexes into a worker's state. Not an enum, since numba cannot index with one."""

    TABLE: int = 0
    ROW_WORDS: int = 1
    ROW_COUNT: int = 2
    CAPACITY: int = 3
    INDEX: int = 4
    INDEX_BITS: int = 5
    NEXT_ITEM: int = 6
    ROWS_DONE: int = 7  # Within that item.
    BITMAPS: int = 8


State = _State()
