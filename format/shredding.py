"""Splits a column into flat leaves, and puts it, or one path into it, together again."""

from typing import Any

import pyarrow as pa

from stylobate.errors import CorruptionError
from stylobate.format.extents import ReadLeaf
from stylobate.format.nested.assembly import Assembler
from stylobate.format.nested.levels import Node, shred_nested
from stylobate.format.ordinals import contiguous
from stylobate.format.steps import Path
from stylobate.format.types import VARIANT, sql_name
from stylobate.format.variant.buffers import Integers
from stylobate.format.variant.entries import Entries, LeafReader
from stylobate.format.variant.shredder import shred_variant
from stylobate.format.variant.stored import Stored
from stylobate.format.variant.tape import batches, parse
from stylobate.format.variant.values import Convert, Values


def shred(array: pa.Array) -> tuple[Any, list[pa.Array]]:
    """The column's layout, which is JSON data, and its leaves. A flat column's layout is None."""
    layout, leaves = shred_in_chunks(array)
    return layout, [contiguous(leaf) for leaf in leaves]


def shred_in_chunks(
    array: pa.Array | pa.ChunkedArray,
) -> tuple[Any, list[pa.Array | pa.ChunkedArray]]:
    """Like `shred`, without the copy that joins each leaf's chunks."""
    leaves: list[Any] = []
    if array.type == VARIANT:
        return shred_variant(array, leaves), leaves
    if pa.types.is_nested(array.type):
        return shred_nested(contiguous(array), leaves, _add_leaves), leaves
    return None, [array]


def _add_leaves(array: pa.Array, leaves: list[Any]) -> Node:
    if array.type == VARIANT:
        return shred_variant(array, leaves)
    leaves.append(array)
    return {"leaf": len(leaves) - 1}


def as_documents(values: Values) -> pa.Array:
    return pa.ExtensionArray.from_storage(VARIANT, values.json())


def assemble(
    type_: pa.DataType,
    layout: Any,
    read_leaf: ReadLeaf,
    start: int,
    stop: int,
    path: Path = (),
    convert: Convert = as_documents,
    picks: Integers | None = None,
) -> pa.Array:
    """A range of the column's rows, or of what is at `path` in them, reading no other leaves.

    A path that ends in a VARIANT gives what `convert` makes of the values there. `picks` are the
    only rows of the range to give, in ascending order.
    """
    reader = read_leaf if isinstance(read_leaf, LeafReader) else LeafReader(read_leaf)

    def select(type_: pa.DataType, node: Node, path: Path, start: int, stop: int) -> pa.Array:
        if type_ == VARIANT:
            return Stored(node, reader, start, stop).select(path, convert)
        return reader(node["leaf"], start, stop)

    rows = Entries(start, stop, picks)
    if layout is None:
        return rows.pick(read_leaf(0, start, stop))
    try:
        if pa.types.is_nested(type_):
            return rows.pick(Assembler(reader, select, start, stop).select(type_, layout, path))
        return Stored(layout, reader, *rows).select(path, convert)
    except (LookupError, TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise CorruptionError(
            f"a {sql_name(type_)} column's leaves do not fit together: {error}; "
            "run `stylobate check`"
        ) from error


def check_storable(array: pa.Array | pa.ChunkedArray) -> None:
    """Raise what `shred` would, for rows that are committed before they are shredded."""
    if isinstance(array, pa.ChunkedArray):
        for chunk in array.chunks:
            check_storable(chunk)
    elif array.type == VARIANT:
        for batch in batches(array):
            parse(batch)
    elif pa.types.is_map(array.type):
        check_storable(array.cast(pa.list_(array.type.field(0))))
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            check_storable(child)
    elif pa.types.is_list(array.type):
        check_storable(array.flatten())
