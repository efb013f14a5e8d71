"""Which blocks *might* hold a match, and in which every row *must* match, from statistics.

Sets of blocks are the bits of an int.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stylobate.format.container import Container
from stylobate.format.leaves import BLOCK_ROWS, BOUND_BYTES_MAX, CodedLeaf, PlainLeaf, count_of
from stylobate.format.ordinals import Ordinals, key_bytes
from stylobate.scan.context import Source
from stylobate.scan.parts import CodeRanges, Part
from stylobate.scan.ranges import RangeFinder, RangeTest
from stylobate.scan.request import (
    ROW_ID,
    And,
    Column,
    In,
    Like,
    Lookup,
    Matches,
    Or,
    Predicate,
    conjuncts,
)

_ALL = -1


class Pruned(NamedTuple):
    parts: list[Part]
    terms: list[Predicate]  # The conjuncts that some row of the parts may fail.
    blocks_total: int


def prune(predicate: Predicate, sources: Sequence[Source], finder: RangeFinder) -> Pruned:
    terms = list(conjuncts(predicate))
    tests = filter(None, map(finder.test, terms)) if len(sources) > 1 else ()
    hulls = [(t.column.id, *hull) for t in tests if not t.column.path and (hull := t.hull())]
    undecided = [False] * len(terms)
    parts, blocks_total = [], 0
    for source_index, source in enumerate(sources):
        block_count = count_of(source.container.row_count, BLOCK_ROWS)
        blocks_total += block_count
        if hulls and _lies_outside(source.container, hulls):
            continue
        part = Part(source_index, source.container, source.hidden, [])
        kept, certain = (1 << block_count) - 1, []
        for term in terms:
            if not kept:
                break
            might, must = _judge(term, part, finder)
            kept &= might
            certain.append(must)
        if kept:
            part.blocks = [block for block in range(block_count) if kept >> block & 1]
            parts.append(part)
            part.certain = kept if part.hidden is None else 0
            for position, must in enumerate(certain):
                part.certain &= must
                undecided[position] |= bool(kept & ~must)
    left = [term for term, is_open in zip(terms, undecided, strict=True) if is_open]
    return Pruned(parts, left, blocks_total)


def _lies_outside(container: Container, hulls: list[tuple[int, int, int]]) -> bool:
    """Rules out most containers of a sorted table at a glance, from leaves that are open."""
    for column_id, low, high in hulls:
        leaf = container.flat_leaves.get(column_id)
        bounds = leaf.ordinal_bounds if isinstance(leaf, CodedLeaf) else None
        if bounds and (bounds[0] > high or bounds[1] < low):
            return True
    return False


def _judge(predicate: Predicate, part: Part, finder: RangeFinder) -> tuple[int, int]:
    if test := finder.test(predicate):
        leaf = part.leaf(test.column)
        if isinstance(leaf, PlainLeaf):
            return _judge_bounds(test, leaf), 0
        return _judge_codes(test.ranges(part, leaf), leaf)
    match predicate:
        case And(terms):
            might = must = _ALL
            for term in terms:
                term_might, term_must = _judge(term, part, finder)
                might, must = might & term_might, must & term_must
            return might, must
        case Or(terms):
            might = must = 0
            for term in terms:
                term_might, term_must = _judge(term, part, finder)
                might, must = might | term_might, must | term_must
            return might, must
        case In(operand=Column() as column, negated=False) if column != ROW_ID:
            return _judge_keys(finder.sorted_keys(predicate), part, column), 0
        case Matches(Lookup((Column() as column,)), negated=False) if column != ROW_ID:
            return _judge_keys(finder.sorted_keys(predicate), part, column), 0
        case Like(operand=column, negated=False, is_lowered=False) if predicate.parts[0]:
            return _judge_prefix(predicate.parts[0].encode(), part, column), 0
    return _ALL, 0


def _judge_codes(ranges: CodeRanges, leaf: CodedLeaf) -> tuple[int, int]:
    might = must = 0
    for first, end in ranges:
        if first >= end:
            continue
        if first == leaf.code_count:
            return _bits([nulls > 0 for _, _, nulls in leaf.blocks]), 0
        if (
            first <= leaf.core[1]
            and end > leaf.core[0]
            and end - first <= leaf.core[1] - leaf.core[0]
        ):
            return _ALL, 0  # Narrower than any block, and in them all.
        if first == 0 and end == leaf.code_count and not leaf.null_count:
            return _ALL, _ALL
        for block, (low, high, nulls) in enumerate(leaf.blocks):
            if low < end and high >= first:
                might |= 1 << block
                if low >= first and high < end and not nulls:
                    must |= 1 << block
    return might, must


def _judge_bounds(test: RangeTest, leaf: PlainLeaf) -> int:
    """Bounds are cut short, so keys are cut alike, and a tie decides nothing."""
    blocks, operator = leaf.layout.blocks, test.operator
    if operator in ("null", "not null"):
        return _bits([nulls > 0 for _, _, nulls in blocks]) if operator == "null" else _ALL
    might = 0
    for key, _ in test.spans:
        cut = key_bytes(key)[:BOUND_BYTES_MAX]
        if operator == "=":
            might |= _bits([low <= cut <= high for low, high, _ in blocks])
        elif operator in ("<", "<="):
            might |= _bits([low <= cut for low, _, _ in blocks])
        elif operator in (">", ">="):
            might |= _bits([cut <= high for _, high, _ in blocks])
        else:
            return _ALL
    return might


def _judge_keys(keys: Ordinals | None, part: Part, column: Column) -> int:
    if keys is None or not isinstance(leaf := part.leaf(column), CodedLeaf) or leaf.linear is None:
        return _ALL
    bounds = leaf.linear.ordinals(np.array(leaf.blocks, np.uint64)[:, :2])
    holds_key = keys.searchsorted(bounds[:, 0]) < keys.searchsorted(bounds[:, 1], "right")
    return _bits(holds_key.tolist())


def _judge_prefix(prefix: bytes, part: Part, column: Column) -> int:
    leaf, past = part.leaf(column), prefix + b"\xff"  # No UTF-8 text has that byte.
    if isinstance(leaf, PlainLeaf):
        cut = prefix[:BOUND_BYTES_MAX]
        return _bits([low < past and cut <= high for low, high, _ in leaf.layout.blocks])
    codes = leaf.rank(prefix, inclusive=False), leaf.rank(past, inclusive=False)
    return _judge_codes([codes], leaf)[0]


def _bits(flags: list[bool]) -> int:
    return sum(1 << block for block, flag in enumerate(flags) if flag)
