"""Top-k: a look at the most promising blocks gives a threshold, which prunes the others."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.ordinals import from_ordinals
from stylobate.scan.columns import holds_ordinals
from stylobate.scan.context import ScanContext, Source
from stylobate.scan.grouping import aggregate
from stylobate.scan.ordering import SortKey, sorted_rows, top_rows
from stylobate.scan.parts import Part
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.pruning import prune
from stylobate.scan.ranges import RangeFinder
from stylobate.scan.request import (
    Aggregate,
    And,
    Column,
    Compare,
    Constant,
    IsNull,
    Or,
    Predicate,
    ScanRequest,
    Top,
)
from stylobate.scan.rows import collect_rows

_BLOCKS_PER_PROBED = 32
_UNPROBED_BLOCKS_MAX = 2
_ONLY_NULLS = 1 << 64  # Past any ordinal.


def past_offset(
    predicate: Predicate, top: Top, sources: Sequence[Source], context: ScanContext
) -> tuple[Predicate, int]:
    """The predicate, less rows that the blocks' bounds put before the offset; and their count."""
    if top.offset < BLOCK_ROWS or top.nulls_first or not isinstance(column := top.key, Column):
        return predicate, 0
    parts = prune(predicate, sources, RangeFinder()).parts
    if not holds_ordinals(column, parts):
        return predicate, 0
    bests = [_best_possible(p, block, column, top.descending) for p in parts for block in p.blocks]
    # Only the blocks before the last of these can have a better key than it.
    passed = sorted(best for best in bests if best != _ONLY_NULLS)[: top.offset // BLOCK_ROWS + 1]
    if len(set(passed)) < 2:
        return predicate, 0
    ordinal = np.array([-passed[-1] if top.descending else passed[-1]], np.int64)
    start = Constant(from_ordinals(ordinal, None, column.type)[0])
    before = And((Compare(">" if top.descending else "<", column, start), predicate))
    counter = PreparedScan(before, sources, context.for_another_scan())
    (counts,) = aggregate(counter, ScanRequest((), before, (Aggregate("count"),))).to_arrow()
    reaches = Compare("<=" if top.descending else ">=", column, start)
    return And((Or((IsNull(column), reaches)), predicate)), counts[0].as_py()


def with_threshold(
    predicate: Predicate, top: Top, count: int, sources: Sequence[Source], context: ScanContext
) -> Predicate:
    """The predicate, less some rows that cannot be among the first `count`."""
    parts = prune(predicate, sources, RangeFinder()).parts
    if sum(len(part.blocks) for part in parts) <= _UNPROBED_BLOCKS_MAX or not count:
        return predicate
    probe = PreparedScan(
        predicate, sources, context.for_another_scan(), partial(_promising, top, count)
    )
    (keys,) = collect_rows(probe, [top.key]).vectors
    if len(keys.values) < count:
        return predicate
    best = keys.take(top_rows(lambda *_: SortKey(keys, top.descending, top.nulls_first), 1, count))
    last = sorted_rows([SortKey(best, top.descending, top.nulls_first)])[-1:]
    threshold = best.take(last).to_arrow()[0]
    if not threshold.is_valid and not top.nulls_first:
        return predicate
    reaches = Compare(">=" if top.descending else "<=", top.key, Constant(threshold))
    return And((Or((IsNull(top.key), reaches)) if top.nulls_first else reaches, predicate))


def _promising(top: Top, count: int, parts: list[Part]) -> list[Part]:
    blocks = [(part, block) for part in parts for block in part.blocks]
    if isinstance(column := top.key, Column) and holds_ordinals(column, parts):
        blocks.sort(key=lambda each: _best_possible(each[0], each[1], column, top.descending))
    chosen = blocks[: max(len(blocks) // _BLOCKS_PER_PROBED, min(count // BLOCK_ROWS, 2)) + 1]
    for part in parts:
        part.blocks = sorted(block for owner, block in chosen if owner is part)
    return [part for part in parts if part.blocks]


def _best_possible(part: Part, block: int, column: Column, descending: bool) -> int:
    leaf = part.coded_leaf(column)
    code = min(leaf.blocks[block][descending], leaf.code_count - 1)
    if code < 0:
        return _ONLY_NULLS
    linear = leaf.linear
    ordinal: int = linear.base + linear.step * code if linear else leaf.dictionary[code].as_py()
    return -ordinal if descending else ordinal
