"""Which blocks *might* hold a match, and in which every row *must* match, from statistics.

Sets of blocks are the bits of an int.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stylobate.format.leaves import BLOCK_ROWS, BOUND_BYTES_MAX, CodedLeaf, PlainLeaf, count_of
from stylobate.format.ordinals import Ordinals, key_bytes
from stylobate.scan.context import Source
from stylobate.scan.parts import CodeRanges, Part
from stylobate.scan.ranges import KeySpan, RangeFinder, RangeTest, is_range_test, tested_column
from stylobate.scan.request import (
    ROW_ID,
    And,
    Column,
    Compare,
    In,
    IsNull,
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
    undecided = [False] * len(terms)
    parts, blocks_total = [], 0
    for source_index, source in enumerate(sources):
        part = Part(source_index, source.container, source.hidden, [])
        block_count = count_of(source.container.row_count, BLOCK_ROWS)
        blocks_total += block_count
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
            for position, must in enumerate(certain):
                undecided[position] |= bool(kept & ~must)
    left = [term for term, is_open in zip(terms, undecided, strict=True) if is_open]
    return Pruned(parts, left, blocks_total)


def _judge(predicate: Predicate, part: Part, finder: RangeFinder) -> tuple[int, int]:
    if is_range_test(predicate):
        if tested_column(predicate) == ROW_ID:
            return _ALL, 0
        leaf = part.leaf(tested_column(predicate))
        if isinstance(leaf, PlainLeaf):
            return _judge_bounds(predicate, finder.spans(predicate), leaf), 0
        return _judge_codes(finder.ranges(predicate, part, leaf), leaf)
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
        case Like(operand=column, negated=False) if predicate.parts[0]:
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
        for block, (low, high, nulls) in enumerate(leaf.blocks):
            if low < end and high >= first:
                might |= 1 << block
                if low >= first and high < end and not nulls:
                    must |= 1 << block
    return might, must


def _judge_bounds(test: RangeTest, spans: list[KeySpan], leaf: PlainLeaf) -> int:
    """Bounds are cut short, so keys are cut alike, and a tie decides nothing."""
    blocks = leaf.layout.blocks
    if isinstance(test, IsNull):
        return _ALL if test.negated else _bits([nulls > 0 for _, _, nulls in blocks])
    operator = test.operator if isinstance(test, Compare) else "<>" if test.negated else "="
    might = 0
    for key, _ in spans:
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
