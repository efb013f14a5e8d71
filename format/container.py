"""Reads a container: the footer at once, a column's metadata and pages when they are needed."""

import operator
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from stylobate.errors import CorruptionError
from stylobate.format import framing
from stylobate.format.cache import PageCache, Shelf
from stylobate.format.coding import Linear, order_codes
from stylobate.format.encodings.packed import Words
from stylobate.format.encodings.pages import CodePages, read_strings
from stylobate.format.encodings.relative import baseline
from stylobate.format.encodings.stream import PageReader
from stylobate.format.framing import ByteSource, naming_damage
from stylobate.format.leaves import (
    BLOCK_ROWS,
    CodedLeaf,
    DictionarySource,
    Leaf,
    PlainLayout,
    PlainLeaf,
    StringPage,
    count_of,
)
from stylobate.format.ordinals import INT64_MAX, INT64_MIN, contiguous
from stylobate.format.shredding import assemble, shred
from stylobate.format.types import BLOB, type_from_json
from stylobate.runtime.lazy import lazy

__all__ = ["ByteSource", "Container"]

_CODE_MAX = (1 << 64) - 1


class Container:
    """Immutable rows in columns, which go by id. Safe to share between threads."""

    name: str
    row_count: int
    properties: Mapping[str, Any]
    column_types: Mapping[int, pa.DataType]
    shelf: Shelf  # For what scans derive from this container.
    flat_leaves: Mapping[int, Leaf] = MappingProxyType({})  # Of the flat columns read so far.

    @staticmethod
    def open(source: ByteSource, name: str, cache: PageCache) -> "Container":
        return _StoredContainer(source, name, cache)

    @staticmethod
    def in_memory(columns: Mapping[int, pa.Array | pa.ChunkedArray]) -> "Container":
        return _MemoryContainer(columns)

    def layout(self, column_id: int) -> Any:
        """How the column is split into leaves; None if it is flat."""
        raise NotImplementedError

    def leaf(self, column_id: int, index: int = 0) -> Leaf:
        raise NotImplementedError

    def read(self, column_id: int, start: int = 0, stop: int | None = None) -> pa.Array:
        """A range of a column's rows, without caching them."""
        raise NotImplementedError

    def describe(self, column_id: int) -> tuple[str, int]:
        """The column's encodings and its size in bytes."""
        raise NotImplementedError

    def verify(self) -> None:
        """Check every byte against its checksum."""


class _MemoryContainer(Container):
    def __init__(self, columns: Mapping[int, pa.Array | pa.ChunkedArray]) -> None:
        self.name = "in memory"
        (self.row_count,) = {len(column) for column in columns.values()}
        self.properties = {}
        self.column_types = {column_id: column.type for column_id, column in columns.items()}
        self.shelf = Shelf(None)
        self._columns = dict(columns)
        self.flat_leaves: dict[int, Leaf] = {}

    def layout(self, column_id: int) -> Any:
        return self._shredded(column_id)[0]

    def leaf(self, column_id: int, index: int = 0) -> Leaf:
        def code() -> Leaf:
            array = self._shredded(column_id)[1][index]
            return CodedLeaf.in_memory(array.type, order_codes(array))

        leaf = self.shelf.get((column_id, index), code)
        if self.layout(column_id) is None:
            self.flat_leaves[column_id] = leaf
        return leaf

    def read(self, column_id: int, start: int = 0, stop: int | None = None) -> pa.Array:
        return contiguous(self._columns[column_id][start:stop])

    def describe(self, column_id: int) -> tuple[str, int]:
        return "none", self._columns[column_id].nbytes

    def _shredded(self, column_id: int) -> tuple[Any, list[pa.Array]]:
        return self.shelf.get(column_id, lambda: shred(self.read(column_id)))


class _StoredContainer(Container):
    def __init__(self, source: ByteSource, name: str, cache: PageCache) -> None:
        self.name = name
        self.shelf = Shelf(cache)
        self._source = source
        self._metadata: dict[int, Any] = {}
        self._leaves: dict[tuple[int, int], Leaf] = {}
        self.flat_leaves: dict[int, Leaf] = {}
        with naming_damage(f"container {name}"):
            footer = framing.read_footer(source)
            self.row_count, self.properties = operator.index(footer["rows"]), footer["properties"]
            self._entries = {entry["id"]: entry for entry in footer["columns"]}
            _require(0 <= self.row_count <= framing.ROW_COUNT_MAX, "the row count is impossible")

    @lazy
    def column_types(self) -> Mapping[int, pa.DataType]:
        with naming_damage(f"container {self.name}"):
            return {key: type_from_json(entry["type"]) for key, entry in self._entries.items()}

    def layout(self, column_id: int) -> Any:
        return self._column(column_id)["layout"]

    def leaf(self, column_id: int, index: int = 0) -> Leaf:
        if (leaf := self._leaves.get((column_id, index))) is None:
            column, place = self._column(column_id), self._place(column_id)
            with naming_damage(place):
                stored, anchor = column["leaves"][index], None
                if "anchor" in stored:
                    followed = self._column(stored["anchor"])["leaves"][0]
                    _require("anchor" not in followed, "a column follows one that follows another")
                    anchor = self.leaf(stored["anchor"])
                leaf = _open_leaf(self._source, stored, place, self.shelf.cache, anchor)
                is_whole = column["layout"] is not None or leaf.row_count == self.row_count
                _require(is_whole, "the column's row count is not the container's")
            leaf = self._leaves.setdefault((column_id, index), leaf)
            if column["layout"] is None:
                self.flat_leaves[column_id] = leaf
        return leaf

    def read(self, column_id: int, start: int = 0, stop: int | None = None) -> pa.Array:
        stop = self.row_count if stop is None else min(stop, self.row_count)
        return assemble(
            self.column_types[column_id],
            self.layout(column_id),
            lambda index, first, end: self.leaf(column_id, index).read(first, end),
            start,
            stop,
        )

    def describe(self, column_id: int) -> tuple[str, int]:
        return self._entries[column_id]["encoding"], self._entries[column_id]["bytes"]

    def verify(self) -> None:
        with naming_damage(f"container {self.name}"):
            framing.read_footer(self._source)
        for column_id, entry in self._entries.items():
            with naming_damage(self._place(column_id)):
                for leaf in framing.read_metadata(self._source, entry["metadata"])["leaves"]:
                    for extent in leaf["pages"] + leaf.get("dictionary", {}).get("pages", []):
                        framing.read_extent(self._source, extent)

    def _column(self, column_id: int) -> Any:
        if column_id not in self._metadata:
            extent = self._entries[column_id]["metadata"]
            with naming_damage(self._place(column_id)):
                stored = framing.read_metadata(self._source, extent)
                self._metadata[column_id] = {key: stored[key] for key in ("layout", "leaves")}
        return self._metadata[column_id]

    def _place(self, column_id: int) -> str:
        return f"container {self.name}, column {column_id}"


def _open_leaf(
    source: ByteSource, stored: Any, place: str, cache: PageCache | None, anchor: Leaf | None = None
) -> Leaf:
    type_, row_count, pages = (
        type_from_json(stored["type"]),
        operator.index(stored["rows"]),
        stored["pages"],
    )
    page_rows = operator.index(stored.get("page_rows", BLOCK_ROWS))
    _require(
        page_rows > 0
        and BLOCK_ROWS % page_rows == 0
        and len(pages) == count_of(row_count, page_rows)
        and len(stored["blocks"]) == count_of(row_count, BLOCK_ROWS),
        "pages and blocks do not cover the rows",
    )

    def open_page(page: int) -> tuple[PageReader, int]:
        reader = PageReader(framing.read_extent(source, pages[page]))
        return reader, min(page_rows, row_count - page * page_rows)

    if "page_bytes" in stored:

        def read_page(page: int) -> StringPage:
            with naming_damage(f"{place}, page {page}"):
                return read_strings(*open_page(page), stored["page_bytes"][page])

        bounds = [(bytes.fromhex(low), bytes.fromhex(high), n) for low, high, n in stored["blocks"]]
        layout = PlainLayout(page_rows, list(map(operator.index, stored["page_bytes"])), bounds)
        return PlainLeaf(type_, row_count, layout, read_page, cache)

    code_count = operator.index(stored["codes"])
    linear = Linear(*map(operator.index, stored["linear"])) if "linear" in stored else None
    if linear is not None:
        span = linear.step * max(0, code_count - 1)
        is_in_range = INT64_MIN <= linear.base <= linear.base + span <= INT64_MAX
        _require(0 < linear.step < 1 << 64 and is_in_range, "the values are out of range")
    codec = CodePages(type_, linear, code_count)

    def read_block(block: int) -> Words:
        with naming_damage(f"{place}, page {block}"):
            page, count = open_page(block)
            start, followed = block * BLOCK_ROWS, None
            if anchor is not None and linear is not None:
                followed = baseline(anchor.read(start, start + count), linear.step)
            return codec.read(page, count, stored["blocks"][block][2], followed)

    def open_dictionary() -> DictionarySource:
        entries = _open_leaf(source, stored["dictionary"], f"{place}'s dictionary", None)
        _require(entries.row_count == code_count, "the dictionary has the wrong size")
        step = entries.layout.page_rows if isinstance(entries, PlainLeaf) else BLOCK_ROWS
        return DictionarySource(entries.read, entries.type != BLOB, step)

    blocks = [
        (operator.index(low), operator.index(high), operator.index(nulls))
        for low, high, nulls in stored["blocks"]
    ]
    ends = (code for low, high, nulls in blocks for code in (low, high, code_count * bool(nulls)))
    _require(all(0 <= code <= min(code_count, _CODE_MAX) for code in ends), "bounds are no codes")
    coding = linear or open_dictionary()
    return CodedLeaf(type_, row_count, code_count, coding, blocks, read_block, cache)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise CorruptionError(otherwise)
