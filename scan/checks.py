"""Instructions that test a column against constants without decoding it.

Codes are compared as ranges, or looked up in a table made from the dictionary. Plain strings are
tested beforehand, into a mask.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.leaves import PlainLeaf
from stylobate.format.ordinals import Mask, to_bytes, valid_mask
from stylobate.scan.columns import range_operands
from stylobate.scan.like import lowered_to_ascii, match_like
from stylobate.scan.opcodes import Merge, Op
from stylobate.scan.parts import Loader, Part
from stylobate.scan.program import Program, Register
from stylobate.scan.ranges import RangeTest
from stylobate.scan.request import Column, Compare, Constant, In, IsNull, Like

_ARROW_COMPARISONS = {
    "=": "equal", "<>": "not_equal", "<": "less", "<=": "less_equal",
    ">": "greater", ">=": "greater_equal",
}  # fmt: skip
TextTest = Compare | In | IsNull | Like

_AS_IS = np.array([0, 1], np.uint8)
_NEVER = 0, 0, 0, 0, 0


def skip_vectors(program: Program, test: RangeTest) -> None:
    """Leave a vector at once if its least and greatest codes rule out this conjunct."""

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.leaf(test.column)
        if isinstance(leaf, PlainLeaf):
            return ()
        ranges = test.ranges(part, leaf)
        *_, low, span, zones = range_operands(leaf, ranges[0][0], ranges[-1][1], part, loader)
        return zones, low, span

    if test.operator != "<>":
        program.emit_bound(Op.SKIP_ZONE, bind, target=0)


def is_conjunctive(test: RangeTest) -> bool:
    """Whether its instructions only ever clear bits of a mask."""
    return test.operator == "<>" or test.range_count == 1


def check_ranges(program: Program, test: RangeTest, into: Register | None = None) -> Register:
    """The test's mask. A conjunctive one can be ANDed `into` another mask instead.

    `<>` takes all that its ranges span, and then strikes out each gap between them.
    """
    is_gapped = test.operator == "<>"

    def bind(position: int, how: Merge, part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.leaf(test.column)
        if isinstance(leaf, PlainLeaf):
            if position:
                return *_NEVER, how
            return _plain_mask(test.predicate, leaf, part, loader), 1, 1, 0, 0, how
        ranges = test.ranges(part, leaf)
        first, end = ranges[position]
        if is_gapped:
            first, end = (ranges[position - 1][1], first) if position else (first, ranges[-1][1])
        return *range_operands(leaf, first, end, part, loader), how

    mask = program.emit_bound(Op.TEST, partial(bind, 0, Merge.AND if into else Merge.SET), into)
    for position in range(1, test.range_count):
        how = Merge.AND_NOT if is_gapped else Merge.OR
        program.emit_bound(Op.TEST, partial(bind, position, how), mask)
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
        if leaf.holds_ordinals:
            read = leaf.read
            return _row_mask(test, lambda *span: to_bytes(read(*span)), part, loader), 1, 1, 0
        codes = loader.codes(leaf, part.blocks)
        return codes.address, codes.array.itemsize, 1, 0

    def bind_table(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.leaf(column)
        if isinstance(leaf, PlainLeaf) or leaf.holds_ordinals:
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


def check_strings(test: TextTest, strings: pa.Array) -> Mask:
    """Where the test is true of values in their form as byte strings."""
    passes: Mask
    match test:
        case IsNull():
            return np.asarray(strings.is_valid() if test.negated else strings.is_null())
        case Like():
            texts = lowered_to_ascii(strings) if test.is_lowered else strings
            passes = match_like(texts, test.parts) != test.negated
        case In():
            passes = np.asarray(pc.is_in(strings, to_bytes(test.values))) != test.negated
        case Compare(operator, _, Constant(value)):
            operands = [strings, to_bytes(pa.repeat(value, 1))[0]]
            found = pc.call_function(_ARROW_COMPARISONS[operator], operands)
            passes = np.asarray(found.fill_null(False))
    return passes if (valid := valid_mask(strings)) is None else passes & valid


def _plain_mask(test: TextTest, leaf: PlainLeaf, part: Part, loader: Loader) -> int:
    strings = loader.strings(leaf, part.blocks)
    return _row_mask(test, lambda *span: strings.select(slice(*span)), part, loader)


def _row_mask(
    test: TextTest, read: Callable[[int, int], pa.Array], part: Part, loader: Loader
) -> int:
    mask = np.empty(part.container.row_count, np.bool_)

    def fill(start: int, stop: int) -> None:
        mask[start:stop] = check_strings(test, read(start, stop))

    for block in part.blocks:
        loader.after_loading(partial(fill, *part.span(block)))
    return loader.hold(mask)
