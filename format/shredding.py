"""Splits a column into flat leaves, and puts it together again."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from stylobate.errors import UnsupportedError
from stylobate.format.types import sql_name

ReadLeaf = Callable[[int, int, int], pa.Array]  # Leaf index, start, stop.


def shred(array: pa.Array) -> tuple[Any, list[pa.Array]]:
    """The column's layout, which is JSON data, and its leaves. A flat column's layout is None."""
    if pa.types.is_nested(array.type):
        raise UnsupportedError(f"type {sql_name(array.type)} cannot be stored")
    return None, [array]


def assemble(
    type_: pa.DataType, layout: Any, read_leaf: ReadLeaf, start: int, stop: int
) -> pa.Array:
    """A range of the column's rows."""
    return read_leaf(0, start, stop)
