"""Finds a requested column in a container, which may lack it or hold it in several leaves."""

import pyarrow as pa

from stylobate.format.coding import order_codes
from stylobate.format.container import Container
from stylobate.format.leaves import CodedLeaf, Leaf
from stylobate.scan.request import Column


def stored_leaf(container: Container, column: Column) -> Leaf | None:
    """The leaf that holds exactly this column's values, one for each row, if there is one."""
    if column.id in container.column_types and container.layout(column.id) is None:
        return container.leaf(column.id)
    return None


def read_column(container: Container, column: Column, start: int, stop: int) -> pa.Array:
    """A range of rows of any column, without caching them."""
    if column.id in container.column_types:
        return container.read(column.id, start, stop)
    if column.fill is None or not column.fill.is_valid:
        return pa.nulls(stop - start, column.type)
    return pa.repeat(column.fill, stop - start)


def flat_leaf(container: Container, column: Column) -> Leaf:
    """A leaf for a flat column; it is computed and cached if none is stored."""

    def compute() -> CodedLeaf:
        values = read_column(container, column, 0, container.row_count)
        return CodedLeaf.in_memory(column.type, order_codes(values))

    return stored_leaf(container, column) or container.shelf.get(column, compute)
