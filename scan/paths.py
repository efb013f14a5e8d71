"""Finds a requested column in a container, which may lack it or hold it in several leaves.

A `Column` with a path is one stored leaf where that leaf holds exactly its values. Otherwise it is
assembled from the leaves below the path, and from no others.
"""

import hashlib
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.format.coding import order_codes
from stylobate.format.container import Container
from stylobate.format.leaves import BLOCK_ROWS, CodedLeaf, Leaf
from stylobate.format.shredding import assemble, shred
from stylobate.format.steps import Mark, Path
from stylobate.format.types import VARIANT, sql_name
from stylobate.format.variant.buffers import Integers
from stylobate.format.variant.entries import Entries, LeafReader
from stylobate.format.variant.parsed import select_text
from stylobate.format.variant.stored import Stored
from stylobate.format.variant.values import KIND_NAMES, Convert
from stylobate.runtime.pool import parallel_map
from stylobate.scan.assembled import read_assembled
from stylobate.scan.cached_leaves import CachedLeaves
from stylobate.scan.context import ScanStats
from stylobate.scan.request import Column
from stylobate.scan.variant_casts import PART_TYPES, cast_values, kinds_with_form

_FIRST_DERIVED_ID = -16  # Those above it are for columns, the table's and the store's own.


class ComputedContainer(Container):
    """Rows that are worked out from another container's, on demand."""

    def stored_leaf(self, column: Column) -> Leaf | None:
        raise NotImplementedError

    def read_column(
        self, column: Column, start: int, stop: int, stats: ScanStats | None
    ) -> pa.Array:
        raise NotImplementedError


def derived_id(*meaning: object) -> int:
    """A column id for computed values. It is part of the format, and too wide for two to clash."""
    digest = hashlib.sha256(json.dumps(meaning, default=repr).encode()).digest()
    return _FIRST_DERIVED_ID - (int.from_bytes(digest[:8], "big") >> 2)


def path_column_id(column: Column) -> int:
    """The id of a path that a projection holds in place of its column."""
    return derived_id(column.id, column.path, sql_name(column.type))


def _as_stored(container: Container, column: Column) -> Column:
    if column.path and column.id not in container.column_types:
        held = Column(path_column_id(column), column.type)
        return held if held.id in container.column_types else column
    return column


def stored_leaf(container: Container, column: Column) -> Leaf | None:
    """The leaf that holds exactly this column's values, one for each row, if there is one."""
    if not column.path and (leaf := container.flat_leaves.get(column.id)):
        return leaf
    if isinstance(container, ComputedContainer):
        return container.stored_leaf(column)
    column = _as_stored(container, column)
    if column.id not in container.column_types:
        return None
    is_flat = container.layout(column.id) is None
    return container.leaf(column.id) if is_flat else leaf_at(container, column)


def leaf_at(container: Container, column: Column) -> Leaf | None:
    """The leaf of the column's values. Past EACH, it has one for each element of a VARIANT."""
    type_, node, path = container.column_types[column.id], container.layout(column.id), column.path
    while path and pa.types.is_struct(type_):
        position = type_.get_field_index(path[0])
        type_, node, path = type_.field(position).type, node["children"][position], path[1:]
    if type_ == VARIANT:
        index = _variant_leaf(node, path, column.type)
    else:
        index = None if path else node.get("leaf")
    return None if index is None else container.leaf(column.id, index)


def _variant_leaf(node: Any, path: Path, type_: pa.DataType) -> int | None:
    for step in path:
        below = node.get("element") if step is Mark.EACH else dict(node.get("fields", ())).get(step)
        if (node := below) is None:
            return None
    kinds = kinds_with_form(Stored.kinds_of(node), type_)
    if len(kinds) == 1 and PART_TYPES.get(min(kinds)) == type_:
        return int(node["leaves"][KIND_NAMES[min(kinds)]])
    return None


def flat_leaf(container: Container, column: Column) -> Leaf:
    """A leaf for a flat column; it is computed and cached if none is stored."""
    return stored_leaf(container, column) or computed_leaf(container, column)


def computed_leaf(container: Container, column: Column) -> CodedLeaf:
    def read_block(start: int) -> pa.Array:
        return read_column(container, column, start, min(start + BLOCK_ROWS, container.row_count))

    def compute() -> CodedLeaf:
        blocks = parallel_map(read_block, range(0, max(container.row_count, 1), BLOCK_ROWS))
        return CodedLeaf.in_memory(column.type, order_codes(pa.concat_arrays(blocks)))

    return container.shelf.get(column, compute)


def read_column(
    container: Container,
    column: Column,
    start: int,
    stop: int,
    stats: ScanStats | None = None,
    picks: Integers | None = None,
) -> pa.Array:
    """A range of rows of any column, or only the ascending `picks` in it.

    A query gives its `stats`, and then pages are cached.
    """
    rows = Entries(start, stop, picks)
    if isinstance(container, ComputedContainer):
        return rows.pick(container.read_column(column, start, stop, stats))
    column = _as_stored(container, column)
    if column.id not in container.column_types:
        return _filled(column, rows.size)
    type_ = container.column_types[column.id]
    if _is_whole(column, type_) and (stats is None or container.shelf.cache is None):
        return rows.pick(container.read(column.id, start, stop))
    layout, reader = container.layout(column.id), leaf_reader(container, column.id, stats)

    def assembled(some: Entries) -> pa.Array:
        how = column.path, _converter(column)
        return assemble(type_, layout, reader, some.start, some.stop, *how, some.picks)

    if stats is None or layout is None or column.path or container.shelf.cache is None:
        return assembled(rows)
    return read_assembled(container, column, rows, assembled, stats)


def extract_paths(array: pa.Array | pa.ChunkedArray, columns: Sequence[Column]) -> list[pa.Array]:
    """Paths into one column of rows in memory. JSON text is tokenised once for them all."""
    if array.type == VARIANT:
        return select_text(array, [(column.path, _converter(column)) for column in columns])
    layout, leaves = shred(array)
    read = partial(assemble, array.type, layout, lambda i, a, b: leaves[i][a:b], 0, len(array))
    return [read(column.path, _converter(column)) for column in columns]


def leaf_reader(container: Container, column_id: int, stats: ScanStats | None = None) -> LeafReader:
    if stats is None:
        return LeafReader(lambda index, a, b: container.leaf(column_id, index).read(a, b))
    return CachedLeaves(partial(container.leaf, column_id), stats)


def _is_whole(column: Column, stored_type: pa.DataType) -> bool:
    """A VARIANT read in another type is not, though its path is empty."""
    return not column.path and (stored_type != VARIANT or column.type == VARIANT)


def _converter(column: Column) -> Convert:
    """Only a path that ends in a VARIANT is cast; those inside lists and structs stay VARIANT."""
    type_ = VARIANT if pa.types.is_nested(column.type) else column.type
    return partial(cast_values, type_=type_)


def _filled(column: Column, count: int) -> pa.Array:
    """The column in rows that are older than it."""
    if column.fill is None or not column.fill.is_valid:
        return pa.nulls(count, column.type)
    if _is_whole(column, column.fill.type):
        return pa.repeat(column.fill, count)
    return extract_paths(pa.repeat(column.fill, 1), [column])[0].take(np.zeros(count, np.int64))
