"""Instructions that test a column against constants without decoding it.

Codes are compared as ranges, or looked up in a table made from the dictionary. Plain strings are
tested beforehand, into a mask.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.leaves import CodedLeaf, PlainLeaf
from stylobate.format.ordinals import Mask, to_bytes, valid_mask
from stylobate.format.types import BLOB
from stylobate.scan.columns import range_operands
from stylobate.scan.like import match_like
from stylobate.scan.opcodes import Merge, Op
from stylobate.scan.parts import Loader, Part
from stylobate.scan.program import Program, Register
from stylobate.scan.ranges import RangeFinder, RangeTest, range_count, tested_column
from stylobate.scan.request import Column, Compare, Constant, In, IsNull, Like

_ARROW_COMPARISONS = {
    "=": "equal", "<>": "not_equal", "<": "less", "<=": "less_equal",
    ">": "greater", ">=": "greater_equal",
}  # fmt: skip
_AS_IS = np.array([0, 1], np.uint8)
_NEVER = 0, 0, 0, 0, 0


def skip_vectors(program: Program, test: RangeTest, finder: RangeFinder) -> None:
    """Leave a vector at once if its least and greatest codes rule out this conjunct."""

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.leaf(tested_column(test))
        if isinstance(leaf, PlainLeaf):
            return ()
        ranges = finder.ranges(test, part, leaf)
        *_, low, span, zones = range_operands(leaf, ranges[0][0], ranges[-1][1], part, loader)
        return zones, low, span

    program.emit_bound(Op.SKIP_ZONE, bind, target=0)


def check_ranges(
    program: Program, test: RangeTest, finder: RangeFinder, into: Register | None = None
) -> Register:
    """The test's mask. One that has a single range can be ANDed `into` another mask instead."""

    def bind(position: int, how: Merge, part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.leaf(tested_column(test))
        if isinstance(leaf, CodedLeaf):
            first, end = finder.ranges(test, part, leaf)[position]
            return *range_operands(leaf, first, end, part, loader), how
        if position:
            return *_NEVER, how
        return _plain_mask(test, leaf, part, loader), 1, 1, 0, 0, how

    mask = program.emit_bound(Op.TEST, partial(bind, 0, Merge.AND if into else Merge.SET), into)
    for position in range(1, range_count(test)):
        program.emit_bound(Op.TEST, partial(bind, position, Merge.OR), mask)
    return mask


def check_visible(program: Program, into: Register | None) -> Register:
    how = Merge.AND if into else Merge.SET

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        if part.hidden is None:
            return 0, 0, 1, 0, 0, how
        if len(part.hidden) != part.container.row_count or part.hidden.dtype != np.bool_:
            raise ValueError("a source needs one hidden flag for each row")
        return loader.hold(np.ascontiguousarray(part.hidden)), 1, 0, 0, 0, how

    return program.emit_bound(Op.TEST, bind, into)


def check_entries(program: Program, test: In | Like, column: Column) -> Register:
    """Test each dictionary entry once. The column's values need not have ordinals."""

    def bind_codes(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.leaf(column)
        if isinstance(leaf, PlainLeaf):
            return _plain_mask(test, leaf, part, loader), 1, 1, 0
        if not _has_strings(leaf):
            read = leaf.read
            return _row_mask(test, lambda *span: to_bytes(read(*span)), part, loader), 1, 1, 0
        codes = loader.codes(leaf, part.blocks)
        return codes.address, codes.array.itemsize, 1, 0

    def bind_table(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.leaf(column)
        if isinstance(leaf, PlainLeaf) or not _has_strings(leaf):
            return codes, loader.hold(_AS_IS)
        # A sample and then the scan itself need the same table.
        key, tables = (test, leaf.serial), loader.context.tables
        if (table := tables.get(key)) is None:
            table = np.zeros(leaf.code_count + 1, np.bool_)

            def fill() -> None:
                table[:-1] = check_strings(test, leaf.dictionary)
                tables[key] = table

            loader.after_loading(fill)
        return codes, loader.hold(table)

    codes = program.emit_bound(Op.LOAD, bind_codes)
    return program.emit_bound(Op.GATHER_MASK, bind_table)


def check_strings(test: RangeTest | Like, strings: pa.Array) -> Mask:
    """Where the test is true of values in their form as byte strings."""
    passes: Mask
    match test:
        case IsNull():
            return np.asarray(strings.is_valid() if test.negated else strings.is_null())
        case Like():
            passes = match_like(strings, test.parts) != test.negated
        case In():
            passes = np.asarray(pc.is_in(strings, to_bytes(test.values))) != test.negated
        case Compare(operator, _, Constant(value)):
            operands = [strings, to_bytes(pa.repeat(value, 1))[0]]
            found = pc.call_function(_ARROW_COMPARISONS[operator], operands)
            passes = np.asarray(found.fill_null(False))
    return passes if (valid := valid_mask(strings)) is None else passes & valid


def _has_strings(leaf: CodedLeaf) -> bool:
    return leaf.linear is None and leaf.dictionary.type == BLOB


def _plain_mask(test: RangeTest | Like, leaf: PlainLeaf, part: Part, loader: Loader) -> int:
    strings = loader.strings(leaf, part.blocks)
    return _row_mask(test, lambda *span: strings.select(slice(*span)), part, loader)


def _row_mask(
    test: RangeTest | Like, read: Callable[[int, int], pa.Array], part: Part, loader: Loader
) -> int:
    mask = np.empty(part.container.row_count, np.bool_)

    def fill(start: int, stop: int) -> None:
        mask[start:stop] = check_strings(test, read(start, stop))

    for block in part.blocks:
        loader.after_loading(partial(fill, *part.span(block)))
    return loader.hold(mask)
