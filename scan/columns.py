"""Instructions that load a column: as ordinals, or as ids that all containers share."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from stylobate.format.leaves import CodedLeaf, Leaf, PlainLeaf
from stylobate.format.ordinals import Ordinals, has_ordinals, string_buffers
from stylobate.scan.context import Declined
from stylobate.scan.dictionaries import shared_dictionary
from stylobate.scan.opcodes import Merge, Op
from stylobate.scan.parts import Loader, Part
from stylobate.scan.program import Ids, Program, Register, Value, signed
from stylobate.scan.request import Column
from stylobate.scan.vectors import Form

_PLAIN_ROWS_MAX = 1 << 18  # More unique text than this costs more to code than to hand over.
_DENSE_RANGE_MAX = 1 << 16  # A wider range is worth a dictionary's extra lookup.


def is_mostly_plain(column: Column, parts: Sequence[Part]) -> bool:
    leaves = [part.leaf(column) for part in parts]
    plain_rows = sum(leaf.row_count for leaf in leaves if isinstance(leaf, PlainLeaf))
    return plain_rows * 2 > sum(leaf.row_count for leaf in leaves)


def leaf_entry_count(leaf: Leaf) -> int:
    """The leaf's codes, NULL's aside; in a plain leaf, each row counts as one."""
    return leaf.code_count if isinstance(leaf, CodedLeaf) else leaf.row_count


def entry_count(column: Column, parts: Sequence[Part]) -> int:
    return sum(leaf_entry_count(part.leaf(column)) for part in parts)


def holds_ordinals(column: Column, parts: Sequence[Part]) -> bool:
    return _all_hold_ordinals(column, [part.leaf(column) for part in parts])


def _all_hold_ordinals(column: Column, leaves: Sequence[Leaf]) -> bool:
    return has_ordinals(column.type) and all(
        isinstance(leaf, CodedLeaf) and leaf.holds_ordinals for leaf in leaves
    )


def load_value(program: Program, column: Column, parts: Sequence[Part]) -> Value:
    leaves = _coded_leaves(column, parts)
    valid = _validity(program, column, leaves)
    if not _all_hold_ordinals(column, leaves):
        ids = _dictionary_ids(program, column, leaves)
        return Value(ids.form, ids.register, valid)

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.coded_leaf(column)
        if leaf.linear is not None:
            return *_codes(leaf, part, loader), signed(leaf.linear.step), leaf.linear.base
        return *_codes(leaf, part, loader), 1, 0, loader.hold(leaf.ordinal_table())

    return Value(
        Form(column.type, *ordinal_bounds(leaves)), program.emit_bound(Op.LOAD, bind), valid
    )


def load_ids(program: Program, column: Column, parts: Sequence[Part]) -> Ids | None:
    """Ids that are denser than the values, or that cost no more to load; None if there are none."""
    leaves = _coded_leaves(column, parts)
    if not _all_hold_ordinals(column, leaves):
        return _dictionary_ids(program, column, leaves)
    low, high = ordinal_bounds(leaves)
    if all(leaf.linear is None for leaf in leaves) and high - low > _DENSE_RANGE_MAX:
        return _dictionary_ids(program, column, leaves)
    if any(leaf.linear is None for leaf in leaves):
        return None
    lines = [(leaf.linear, leaf.code_count) for leaf in leaves if leaf.linear and leaf.code_count]
    steps = (line.step for line, code_count in lines if code_count > 1)
    step = math.gcd(*steps, *(line.base - low for line, _ in lines)) or 1
    size = (high - low) // step + 1
    if size >= 1 << 64:  # No id would be left for NULL.
        return None

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.coded_leaf(column)
        assert leaf.linear is not None
        factor, offset = leaf.linear.step // step, (leaf.linear.base - low) // step
        return *_codes(leaf, part, loader), signed(factor), signed(offset)

    valid = _validity(program, column, leaves)
    register = program.or_else(program.emit_bound(Op.LOAD, bind), valid, size)
    return Ids(Form(column.type, low, high), register, size, valid is not None, step)


def load_sizes(program: Program, column: Column, parts: Sequence[Part]) -> Value:
    """How many bytes each text has. It is anything at NULLs."""

    def entry_sizes(leaf: CodedLeaf) -> Ordinals:
        """One for each code, and in NULL's place the greatest."""

        def build() -> Ordinals:
            sizes = np.diff(string_buffers(leaf.dictionary)[0])
            return np.append(sizes, sizes.max(initial=0))

        return leaf.shelf.get("sizes", build)

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        if isinstance(leaf := part.leaf(column), CodedLeaf):
            return *_codes(leaf, part, loader), 1, 0, loader.hold(entry_sizes(leaf))
        offsets, sizes = (
            loader.strings(leaf, part.blocks).offsets,
            np.empty(leaf.row_count, np.int64),
        )
        for start, stop in map(part.span, part.blocks):
            ends = offsets[start + 1 : stop + 1]
            loader.after_loading(partial(np.subtract, ends, offsets[start:stop], sizes[start:stop]))
        return loader.hold(sizes), 8, 1, 0

    longest = max(
        int(entry_sizes(leaf)[-1]) if isinstance(leaf, CodedLeaf) else max(leaf.layout.page_sizes)
        for leaf in (part.leaf(column) for part in parts)
    )
    return Value(Form(pa.int64(), 0, longest), program.emit_bound(Op.LOAD, bind))


def range_operands(
    leaf: CodedLeaf, first: int, end: int, part: Part, loader: Loader
) -> tuple[int, ...]:
    """TEST's operands, but for the last, for the codes from `first` up to `end`."""
    if first >= end or (first == 0 and end >= leaf.code_count + bool(leaf.null_count)):
        return 0, 0, first < end, 0, 0
    codes = loader.codes(leaf, part.blocks, (first, end))
    span = signed(end - first - 1)
    return codes.address, codes.array.itemsize, signed(first), span, codes.zones_address


def _coded_leaves(column: Column, parts: Sequence[Part]) -> list[CodedLeaf]:
    leaves = [part.leaf(column) for part in parts]
    if len(coded := [leaf for leaf in leaves if isinstance(leaf, CodedLeaf)]) == len(leaves):
        return coded
    if (
        is_mostly_plain(column, parts)
        and sum(part.container.row_count for part in parts) > _PLAIN_ROWS_MAX
    ):
        raise Declined(f"{column.name} has too many distinct values for a dictionary")
    return [part.coded_leaf(column) for part in parts]


def _codes(leaf: CodedLeaf, part: Part, loader: Loader) -> tuple[int, int]:
    codes = loader.codes(leaf, part.blocks)
    return codes.address, codes.array.itemsize


def _validity(program: Program, column: Column, leaves: list[CodedLeaf]) -> Register | None:
    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.coded_leaf(column)
        return *range_operands(leaf, 0, leaf.code_count, part, loader), Merge.SET

    return program.emit_bound(Op.TEST, bind) if any(leaf.null_count for leaf in leaves) else None


def ordinal_bounds(leaves: list[CodedLeaf]) -> tuple[int, int]:
    ends = [end for leaf in leaves for end in leaf.ordinal_bounds or ()]
    return (min(ends), max(ends)) if ends else (0, 0)


def _dictionary_ids(program: Program, column: Column, leaves: list[CodedLeaf]) -> Ids:
    if any(leaf.linear is not None for leaf in leaves) or (
        len({leaf.dictionary.type for leaf in leaves if has_ordinals(column.type)}) > 1
    ):
        raise Declined(f"{column.name} has numbers of more than 64 bits")
    dictionary = shared_dictionary(leaves)

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.coded_leaf(column)
        table = dictionary.ids[leaf.serial]
        return *_codes(leaf, part, loader), 1, 0, 0 if table is None else loader.hold(table)

    size = len(dictionary.entries)
    form = Form(column.type, 0, max(0, size - 1), dictionary.entries)
    nullable = any(leaf.null_count for leaf in leaves)
    return Ids(form, program.emit_bound(Op.LOAD, bind), size, nullable)
