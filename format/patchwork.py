"""A container that borrows columns from older ones with the same rows."""

from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa

from stylobate.errors import CorruptionError
from stylobate.format.cache import Shelf
from stylobate.format.container import Container
from stylobate.format.leaves import Leaf


class Patchwork(Container):
    """The leaves are the lenders' own, so what is cached of them serves both."""

    def __init__(self, own: Container, loans: Iterable[tuple[Container, Collection[int]]]) -> None:
        self.name, self.row_count, self.properties = own.name, own.row_count, own.properties
        self.shelf = Shelf(own.shelf.cache)
        self.flat_leaves: dict[int, Leaf] = {}
        self._holders = dict.fromkeys(own.column_types, own)
        for lender, column_ids in loans:
            if lender.row_count != own.row_count or set(column_ids) - lender.column_types.keys():
                raise CorruptionError(f"container {lender.name} lacks what {own.name} borrows")
            self._holders |= dict.fromkeys(column_ids, lender)
        self.column_types = {id_: held.column_types[id_] for id_, held in self._holders.items()}

    def layout(self, column_id: int) -> Any:
        return self._holders[column_id].layout(column_id)

    def leaf(self, column_id: int, index: int = 0) -> Leaf:
        leaf = self._holders[column_id].leaf(column_id, index)
        if self.layout(column_id) is None:
            self.flat_leaves[column_id] = leaf
        return leaf

    def read(self, column_id: int, start: int = 0, stop: int | None = None) -> pa.Array:
        return self._holders[column_id].read(column_id, start, stop)

    def describe(self, column_id: int) -> tuple[str, int]:
        return self._holders[column_id].describe(column_id)
