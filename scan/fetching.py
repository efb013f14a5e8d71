"""Decodes columns for the rows that survived, loading only the blocks that those lie in."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.format.leaves import BLOCK_ROWS, CodedLeaf
from stylobate.format.ordinals import Ordinals, from_bytes
from stylobate.format.types import VARCHAR, conform
from stylobate.runtime.pool import parallel_map
from stylobate.scan.context import ScanContext, Source
from stylobate.scan.parts import Loader, Part
from stylobate.scan.paths import read_column, stored_leaf
from stylobate.scan.request import Column, is_row_id
from stylobate.scan.vectors import RelationContainer

Selection = tuple[int, slice | Ordinals]  # A source's index, and ascending positions in it.

Sources = Sequence[Source] | Mapping[int, Source]

_POSITION_MASK = (1 << 32) - 1
_PARALLEL_VALUES_MIN = 1 << 18
_PARALLEL_ROWS_MIN = 1 << 13  # For fewer, a column's work is Python's, and threads only take turns.
_CODED_TEXT = pa.dictionary(pa.int32(), VARCHAR)
_ENTRIES_MAX = 1 << 13  # Whoever reads a batch converts its whole dictionary.


def compact_type(column: Column, parts: Sequence[Part]) -> pa.DataType:
    """The layout in which these parts give the column most cheaply."""
    type_ = column.type
    if not (type_ == VARCHAR or (pa.types.is_decimal(type_) and type_.precision <= 18)):
        return type_
    leaves = [stored_leaf(p.container, column) for p in parts if p.container.shelf.cache]
    if not leaves or not all(isinstance(leaf, CodedLeaf) for leaf in leaves):
        return type_
    if type_ != VARCHAR:
        narrow = pa.decimal32 if type_.precision <= 9 else pa.decimal64
        return narrow(type_.precision, type_.scale)
    is_small = all(
        isinstance(each, CodedLeaf) and each.code_count <= _ENTRIES_MAX for each in leaves
    )
    return _CODED_TEXT if is_small else type_


def selections(row_ids: Ordinals) -> Iterator[Selection]:
    """Ascending row ids, by source."""
    if not len(row_ids):
        return
    first, last = int(row_ids[0]) >> 32, int(row_ids[-1]) >> 32
    edges = [0, len(row_ids)]
    if first < last:
        edges = row_ids.searchsorted(np.arange(first, last + 2) << 32).tolist()
    for index, (start, stop) in enumerate(itertools.pairwise(edges), first):
        if start < stop:
            low, high = (
                int(row_ids[start]) & _POSITION_MASK,
                int(row_ids[stop - 1]) & _POSITION_MASK,
            )
            is_run = high - low == stop - start - 1
            yield index, slice(low, high + 1) if is_run else row_ids[start:stop] & _POSITION_MASK


def fetch_sorted(
    columns: Sequence[Column], sources: Sources, row_ids: Ordinals, context: ScanContext
) -> list[pa.Array]:
    """Each column's values at ascending `row_ids`."""
    types = [column.type for column in columns]
    pieces = [fetch_from(columns, types, sources, each, context) for each in selections(row_ids)]
    return joined(pieces) if pieces else [pa.nulls(0, type_) for type_ in types]


def joined(pieces: list[list[pa.Array]]) -> list[pa.Array]:
    if len(pieces) == 1:
        return pieces[0]
    return [pa.concat_arrays(arrays) for arrays in zip(*pieces, strict=True)]


def fetch(column: Column, sources: Sources, context: ScanContext, row_ids: Ordinals) -> pa.Array:
    """One column's values at any `row_ids`."""
    if len(row_ids) < 2 or (row_ids[1:] > row_ids[:-1]).all():
        return fetch_sorted([column], sources, row_ids, context)[0]
    distinct, places = np.unique(row_ids, return_inverse=True)
    return fetch_sorted([column], sources, distinct, context)[0].take(places)


def fetch_from(
    columns: Sequence[Column],
    types: Sequence[pa.DataType],
    sources: Sources,
    selection: Selection,
    context: ScanContext,
) -> list[pa.Array]:
    """Each column in its own type, or in its compact one."""
    index, rows = selection
    container, by_block = sources[index].container, _by_block(rows)
    blocks = list(by_block)

    def read(column: Column) -> pa.Array:
        if is_row_id(column):
            positions = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
            return pa.array(positions + (index << 32))
        if isinstance(container, RelationContainer):
            return container.vectors[column.id].take(rows).to_arrow()
        if isinstance(rows, slice):
            return read_column(container, column, rows.start, rows.stop, context.stats)
        pieces = [
            read_column(container, column, int(p[0]), int(p[-1]) + 1, context.stats, p)
            for p in (rows[span] for span in by_block.values())
        ]
        return pa.concat_arrays(pieces)

    def decode(place: int) -> pa.Array:
        leaf, pages = leaves[place], loaded[place]
        if leaf is None:
            return conform(read(columns[place]), types[place])
        if isinstance(leaf, CodedLeaf):
            codes = pages.array[rows] if isinstance(rows, slice) else pages.array.take(rows)
            return leaf.decode(codes, types[place])
        return from_bytes(pages.select(rows), leaf.type)

    is_stored = container.shelf.cache is not None  # Rows in memory are Arrow arrays already.
    leaves = [stored_leaf(container, column) if is_stored else None for column in columns]
    loader = Loader(context)
    loaded: list[Any] = [leaf and loader.pages(leaf, blocks, rows) for leaf in leaves]
    loader.load()
    row_count = row_count_of(rows)
    if row_count < _PARALLEL_ROWS_MIN or row_count * len(columns) < _PARALLEL_VALUES_MIN:
        return list(map(decode, range(len(columns))))
    return parallel_map(decode, range(len(columns)))


def row_count_of(rows: slice | Ordinals) -> int:
    return rows.stop - rows.start if isinstance(rows, slice) else len(rows)


def _by_block(rows: slice | Ordinals) -> dict[int, slice]:
    """The blocks that hold the rows; for positions, with each one's share of them."""
    first, last = (rows.start, rows.stop - 1) if isinstance(rows, slice) else rows[[0, -1]].tolist()
    blocks = range(first // BLOCK_ROWS, last // BLOCK_ROWS + 1)
    if isinstance(rows, slice) or len(blocks) == 1:
        return dict.fromkeys(blocks, slice(None))
    edges = rows.searchsorted(np.arange(blocks.start, blocks.stop + 1) * BLOCK_ROWS).tolist()
    return {
        block: slice(a, b) for block, a, b in zip(blocks, edges, edges[1:], strict=False) if a < b
    }
