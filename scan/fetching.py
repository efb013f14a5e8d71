"""Decodes columns for the rows that survived, loading only the blocks that those lie in."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stylobate.format.container import Container
from stylobate.format.leaves import BLOCK_ROWS, CodedLeaf
from stylobate.format.ordinals import Ordinals, from_bytes
from stylobate.runtime.pool import parallel_map
from stylobate.scan.context import ScanContext, Source
from stylobate.scan.parts import Loader
from stylobate.scan.paths import read_column, stored_leaf
from stylobate.scan.request import Column, is_row_id
from stylobate.scan.vectors import RelationContainer

_POSITION_MASK = (1 << 32) - 1
_PARALLEL_VALUES_MIN = 1 << 16


def fetch_sorted(
    columns: Sequence[Column], sources: Sequence[Source], row_ids: Ordinals, context: ScanContext
) -> list[pa.Array]:
    """Each column's values at ascending `row_ids`."""
    if not len(row_ids):
        return [pa.nulls(0, column.type) for column in columns]
    first, last = int(row_ids[0]) >> 32, int(row_ids[-1]) >> 32
    edges = [0, len(row_ids)]
    if first < last:
        edges = row_ids.searchsorted(np.arange(first, last + 2) << 32).tolist()
    pieces = [
        _fetch(columns, sources[first + index].container, row_ids[start:stop], context)
        for index, (start, stop) in enumerate(itertools.pairwise(edges))
        if start < stop
    ]
    if len(pieces) == 1:
        return pieces[0]
    return [pa.concat_arrays(arrays) for arrays in zip(*pieces, strict=True)]


def fetch(
    column: Column, sources: Sequence[Source], context: ScanContext, row_ids: Ordinals
) -> pa.Array:
    """One column's values at any `row_ids`."""
    distinct, places = np.unique(row_ids, return_inverse=True)
    return fetch_sorted([column], sources, distinct, context)[0].take(places)


def _fetch(
    columns: Sequence[Column], container: Container, row_ids: Ordinals, context: ScanContext
) -> list[pa.Array]:
    positions = row_ids & _POSITION_MASK
    start, stop = int(positions[0]), int(positions[-1]) + 1
    rows = slice(start, stop) if stop - start == len(positions) else positions
    blocks = list(range(start // BLOCK_ROWS, (stop - 1) // BLOCK_ROWS + 1))
    edges = [0, len(positions)]
    if len(blocks) > 1:
        edges = positions.searchsorted(np.arange(blocks[0], blocks[-1] + 2) * BLOCK_ROWS).tolist()
        blocks = [block for block, a, b in zip(blocks, edges, edges[1:], strict=False) if a < b]

    def read_blocks(column: Column) -> pa.Array:
        if isinstance(rows, slice):
            return read_column(container, column, start, stop, context.stats)
        pieces = [positions[a:b] for a, b in itertools.pairwise(edges) if a < b]
        return pa.concat_arrays(
            [
                read_column(container, column, int(p[0]), int(p[-1]) + 1, context.stats).take(
                    p - p[0]
                )
                for p in pieces
            ]
        )

    def decode(column: Column) -> pa.Array:
        if is_row_id(column):
            return pa.array(row_ids)
        if isinstance(container, RelationContainer):
            return container.vectors[column.id].take(rows).to_arrow()
        if (leaf := leaves.get(column)) is None:
            return read_blocks(column)
        if isinstance(leaf, CodedLeaf):
            return leaf.decode(loader.codes(leaf, blocks).array[rows])
        return from_bytes(loader.strings(leaf, blocks).select(rows), leaf.type)

    loader, leaves = Loader(context), {}
    if container.shelf.cache is not None:  # Rows in memory are Arrow arrays already.
        leaves = {column: stored_leaf(container, column) for column in columns}
        for leaf in leaves.values():
            if isinstance(leaf, CodedLeaf):
                loader.codes(leaf, blocks)
            elif leaf is not None:
                loader.strings(leaf, blocks)
        loader.load()
    if len(positions) * len(columns) < _PARALLEL_VALUES_MIN:
        return [decode(column) for column in columns]
    return parallel_map(decode, columns)
