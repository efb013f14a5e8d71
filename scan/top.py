"""Top-k: a look at the most promising blocks gives a threshold, which prunes the others."""

from collections.abc import Sequence
from functools import partial

from stylobate.scan.columns import holds_ordinals
from stylobate.scan.context import ScanContext, Source
from stylobate.scan.ordering import SortKey, sorted_rows, top_rows
from stylobate.scan.parts import Part
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.pruning import prune
from stylobate.scan.ranges import RangeFinder
from stylobate.scan.request import And, Column, Compare, Constant, IsNull, Or, Predicate, Top
from stylobate.scan.rows import collect_rows

_BLOCKS_PER_PROBED = 32
_UNPROBED_BLOCKS_MAX = 2


def with_threshold(
    predicate: Predicate, top: Top, count: int, sources: Sequence[Source], context: ScanContext
) -> Predicate:
    """The predicate, less some rows that cannot be among the first `count`."""
    parts = prune(predicate, sources, RangeFinder()).parts
    if sum(len(part.blocks) for part in parts) <= _UNPROBED_BLOCKS_MAX or not count:
        return predicate
    probe = PreparedScan(predicate, sources, context.for_another_scan(), partial(_promising, top))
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


def _promising(top: Top, parts: list[Part]) -> list[Part]:
    blocks = [(part, block) for part in parts for block in part.blocks]
    if isinstance(column := top.key, Column) and holds_ordinals(column, parts):
        blocks.sort(key=lambda each: _best_possible(each[0], each[1], column, top.descending))
    chosen = blocks[: len(blocks) // _BLOCKS_PER_PROBED + 1]
    for part in parts:
        part.blocks = sorted(block for owner, block in chosen if owner is part)
    return [part for part in parts if part.blocks]


def _best_possible(part: Part, block: int, column: Column, descending: bool) -> int:
    leaf = part.coded_leaf(column)
    code = min(leaf.blocks[block][descending], leaf.code_count - 1)
    if code < 0:
        return 1 << 64
    linear = leaf.linear
    ordinal: int = linear.base + linear.step * code if linear else leaf.dictionary[code].as_py()
    return -ordinal if descending else ordinal
