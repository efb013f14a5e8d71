"""Reads the leaves of a nested or VARIANT column through the page cache."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.leaves import BLOCK_ROWS, CodedLeaf, Leaf, pages_holding
from stylobate.format.ordinals import from_bytes
from stylobate.format.variant.buffers import Integers
from stylobate.format.variant.entries import Coded, Entries, LeafReader, lacking
from stylobate.scan.context import ScanStats


class CachedLeaves(LeafReader):
    def __init__(self, open_leaf: Callable[[int], Leaf], stats: ScanStats) -> None:
        self._open_leaf, self._stats = open_leaf, stats

    def read(self, index: int, entries: Entries) -> pa.Array:
        leaf = self._leaf(index, entries)
        if isinstance(leaf, CodedLeaf):
            values = leaf.decode(_codes(leaf, entries))
        else:
            strings = leaf.strings()
            for page in _pages(entries, leaf.layout.page_rows, strings.missing):
                leaf.load(strings, page)
            values = from_bytes(strings.select(_rows(entries)), leaf.type)
        self._stats.bytes_read += values.nbytes
        return values

    def coded(self, index: int, entries: Entries) -> Coded:
        leaf = self._leaf(index, entries)
        if not isinstance(leaf, CodedLeaf) or leaf.code_count > entries.size:
            return super().coded(index, entries)
        coded = Coded(
            leaf.decode(np.arange(leaf.code_count, dtype=np.uint32)), _codes(leaf, entries)
        )
        self._stats.bytes_read += coded.values.nbytes + coded.codes.nbytes
        return coded

    def _leaf(self, index: int, entries: Entries) -> Leaf:
        leaf = self._open_leaf(index)
        if not 0 <= entries.start <= entries.stop <= leaf.row_count:
            raise lacking(index, entries)
        return leaf


def _codes(leaf: CodedLeaf, entries: Entries) -> NDArray[np.unsignedinteger[Any]]:
    codes = leaf.codes()
    for block in _pages(entries, BLOCK_ROWS, codes.missing):
        leaf.load(codes, block)
    return codes.array[_rows(entries)]


def _rows(entries: Entries) -> slice | Integers:
    return slice(entries.start, entries.stop) if entries.picks is None else entries.picks


def _pages(entries: Entries, page_rows: int, missing: set[int]) -> list[int]:
    """Those of the `missing` pages that hold any of the entries."""
    held = pages_holding(_rows(entries), page_rows) if missing else ()
    return [page for page in held if page in missing]
