"""A *leaf* is one flat column of a container, in the form that kernels read.

A coded leaf is one array of 1, 2, 4 or 8-byte codes; a plain leaf is one array of byte strings.
Either is allocated whole and filled a page at a time, as scans ask for blocks.
"""

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.cache import PageCache, Shelf
from stylobate.format.coding import Coding, Linear, dictionary_coding
from stylobate.format.decoding import AnyCodes, decode_ordinals, narrow_codes
from stylobate.format.encodings.packed import Words
from stylobate.format.ordinals import (
    INT64_MAX,
    INT64_MIN,
    Key,
    Mask,
    Ordinals,
    from_buffers,
    from_bytes,
    key_bytes,
)
from stylobate.format.string_kernels import take_strings
from stylobate.format.types import BLOB
from stylobate.runtime.lazy import lazy

VECTOR_ROWS = 1024
BLOCK_ROWS = 64 * VECTOR_ROWS
BOUND_BYTES_MAX = 48  # A plain leaf's bounds are cut to this many bytes.
_COPIED_BYTES_MAX = 1 << 16

StringPage: TypeAlias = tuple[Mask | None, NDArray[np.int64], NDArray[np.uint8]]
BlockStats: TypeAlias = tuple[int, int, int]  # Least code, greatest code, NULLs.

_serials = itertools.count()


def count_of(row_count: int, unit_rows: int) -> int:
    """How many blocks, pages or vectors hold this many rows."""
    return -(-row_count // unit_rows)


def pages_holding(rows: slice | Ordinals, page_rows: int) -> Sequence[int]:
    if isinstance(rows, slice):
        return range(rows.start // page_rows, count_of(rows.stop, page_rows))
    return np.flatnonzero(np.bincount(rows // page_rows)).tolist()


class DictionarySource(NamedTuple):
    """Where a coded leaf's dictionary comes from."""

    read: Callable[[int, int], pa.Array]
    are_ordinals: bool
    page_rows: int


class Codes:
    """A coded leaf's rows, and the least and greatest code of each vector, NULL's included.

    A vector of a block that is missing has the block's bounds, which often spare loading it.
    """

    def __init__(self, array: NDArray[np.unsignedinteger[Any]], *, is_filled: bool) -> None:
        """What is filled already has no zones."""
        self.array, row_count = array, 0 if is_filled else len(array)
        self.zones = np.empty(2 * count_of(row_count, VECTOR_ROWS), np.uint64)
        self.missing = set(range(count_of(row_count, BLOCK_ROWS)))
        self.nbytes = array.nbytes + self.zones.nbytes
        self.address = array.ctypes.data
        self.zones_address = 0 if is_filled else self.zones.ctypes.data

    @staticmethod
    def empty(row_count: int, code_max: int) -> "Codes":
        return Codes(np.empty(row_count, np.min_scalar_type(max(0, code_max))), is_filled=False)

    def fill(self, block: int, codes: Words) -> None:
        start = block * BLOCK_ROWS
        out, zones = self.array[start : start + len(codes)], self.zones[2 * start // VECTOR_ROWS :]
        narrow_codes(codes, out.view(np.uint8), out.itemsize, zones, VECTOR_ROWS)
        self.missing.discard(block)


class CodedLeaf:
    def __init__(
        self,
        type_: pa.DataType,
        row_count: int,
        code_count: int,
        coding: Linear | DictionarySource,
        blocks: list[BlockStats],
        read_block: Callable[[int], Words],
        cache: PageCache | None,
    ) -> None:
        self.type = type_
        self.row_count = row_count
        self.code_count = code_count  # Also NULL's code.
        self.linear = coding if isinstance(coding, Linear) else None
        self.blocks = blocks
        self.null_count = sum(nulls for _, _, nulls in blocks)
        # No block can be pruned by a range from at most the second of these to at least the first.
        self.core = max((b[0] for b in blocks), default=0), min((b[1] for b in blocks), default=0)
        self.read_block = read_block
        self.shelf = Shelf(cache)
        self.serial = next(_serials)  # Names this leaf in cache keys.
        self.holds_ordinals = isinstance(coding, Linear) or coding.are_ordinals
        self._coding = coding

    @classmethod
    def in_memory(cls, type_: pa.DataType, coding: Coding) -> "CodedLeaf":
        blocks = block_statistics(coding)
        has_nulls = any(nulls for _, _, nulls in blocks)
        codes = Codes.empty(len(coding.codes), coding.code_count - 1 + has_nulls)
        for block in range(len(blocks)):
            codes.fill(block, coding.codes[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS])
        return cls._over(type_, coding, blocks, codes)

    @classmethod
    def for_one_scan(cls, type_: pa.DataType, coding: Coding, has_nulls: bool) -> "CodedLeaf":
        """The codes as they are, since narrowing and measuring them would cost more than it saves.

        Its statistics only say what each block may hold.
        """
        block = 0, max(0, coding.code_count - 1), int(has_nulls)
        blocks = [block] * count_of(len(coding.codes), BLOCK_ROWS)
        return cls._over(type_, coding, blocks, Codes(coding.codes, is_filled=True))

    @classmethod
    def _over(
        cls, type_: pa.DataType, coding: Coding, blocks: list[BlockStats], codes: Codes
    ) -> "CodedLeaf":
        row_count = len(coding.codes)
        dictionary: Any = coding.dictionary

        def read_block(block: int) -> Words:
            return codes.array[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS].astype(np.uint64)

        source = coding.linear or DictionarySource(
            lambda *_: dictionary, dictionary.type != BLOB, coding.code_count + 1
        )
        leaf = cls(type_, row_count, coding.code_count, source, blocks, read_block, None)
        leaf.shelf.get("codes", lambda: codes)
        return leaf

    @property
    def nbytes(self) -> int:
        return int(self.codes().nbytes + (0 if self.linear else self.dictionary.nbytes))

    @property
    def dictionary(self) -> pa.Array:
        """The sorted values in physical form: int64 ordinals or byte strings."""
        assert not isinstance(self._coding, Linear)
        return self.shelf.get("dictionary", partial(self._coding.read, 0, self.code_count))

    @lazy
    def ordinal_bounds(self) -> tuple[int, int] | None:
        """The least and greatest ordinal; None if the values are byte strings, or all NULL."""
        if not (self.code_count and self.holds_ordinals):
            return None
        if self.linear is not None:
            return self.linear.base, self.linear.base + self.linear.step * (self.code_count - 1)
        return self.dictionary[0].as_py(), self.dictionary[-1].as_py()

    def codes(self) -> Codes:
        """The cached codes, whose `missing` blocks the caller must `load` before reading them."""
        return self.shelf.get("codes", self._allocate)

    def load(self, codes: Codes, block: int) -> None:
        codes.fill(block, self.read_block(block))

    def rank(self, key: Key, *, inclusive: bool) -> int:
        """How many codes stand for values below `key`, or with `inclusive` not above it."""
        if self.linear is not None:
            assert isinstance(key, int)
            below = (key - self.linear.base - (not inclusive)) // self.linear.step + 1
            return min(max(below, 0), self.code_count)
        if (ordinals := self.ordinal_table()) is not None:
            assert isinstance(key, int)
            if not INT64_MIN <= key <= INT64_MAX:
                return 0 if key < 0 else self.code_count
            return int(ordinals[:-1].searchsorted(key, "right" if inclusive else "left"))
        entries, search = self.dictionary, bisect.bisect_right if inclusive else bisect.bisect_left
        return search(range(len(entries)), key_bytes(key), key=lambda code: entries[code].as_py())

    def ordinal_table(self) -> Ordinals | None:
        """Each dictionary code's ordinal, NULL's being the least; None for byte strings."""

        def build() -> Ordinals:
            return np.append(self.dictionary.to_numpy(), (self.ordinal_bounds or [0])[0])

        return self.shelf.get("ordinals", build) if self.holds_ordinals else None

    def decode(self, codes: AnyCodes, type_: pa.DataType | None = None) -> pa.Array:
        """`type_` may name another layout: a narrower decimal, or for text a dictionary."""
        type_ = self.type if type_ is None else type_
        valid = codes != self.code_count if self.null_count else None
        if not (self.linear or pa.types.is_dictionary(type_)) and (few := self._by_page(codes)):
            places = np.arange(len(codes), dtype=np.uint32)
            if self.holds_ordinals:
                return decode_ordinals(places, few.to_numpy(), valid, type_)
            return from_bytes(take_strings(few, places, valid), self.type)
        if (coding := self.linear or self.ordinal_table()) is not None:
            return decode_ordinals(codes, coding, valid, type_)
        if pa.types.is_dictionary(type_):
            places = from_buffers(type_.index_type, len(codes), valid, codes.astype(np.int32))
            entries = from_bytes(self.dictionary, self.type)
            return pa.DictionaryArray.from_arrays(places, entries, safe=False)
        return from_bytes(take_strings(self.dictionary, codes, valid), self.type)

    def read(self, start: int, stop: int) -> pa.Array:
        """A range of rows, without caching them."""
        first = start // BLOCK_ROWS
        blocks = [self.read_block(block) for block in range(first, count_of(stop, BLOCK_ROWS))]
        codes = blocks[0] if len(blocks) == 1 else np.concatenate([np.empty(0, np.uint64), *blocks])
        return self.decode(codes[start - first * BLOCK_ROWS : stop - first * BLOCK_ROWS])

    def _by_page(self, codes: AnyCodes) -> pa.Array | None:
        """The entry of each of a few codes, if that spares reading most of a large dictionary."""
        assert not isinstance(self._coding, Linear)
        read, _, page_rows = self._coding
        if not 0 < 2 * len(codes) * page_rows < self.code_count or self.shelf.has("dictionary"):
            return None
        entries = []
        for code in codes.tolist():
            start = min(code, self.code_count - 1) // page_rows * page_rows  # NULL takes any.
            stop = min(start + page_rows, self.code_count)
            page = self.shelf.get(("entries", start), partial(read, start, stop))
            entries.append(page.slice(min(code, stop - 1) - start, 1))
        return pa.concat_arrays(entries)

    def _allocate(self) -> Codes:
        codes = Codes.empty(self.row_count, self.code_count - 1 + bool(self.null_count))
        bounds = np.array(list(map(self._code_bounds, range(len(self.blocks)))), np.uint64)
        codes.zones[:] = bounds.repeat(BLOCK_ROWS // VECTOR_ROWS, axis=0).ravel()[
            : len(codes.zones)
        ]
        return codes

    def _code_bounds(self, block: int) -> tuple[int, int]:
        low, high, null_count = self.blocks[block]
        return low, self.code_count if null_count else high

    def straddles(self, block: int, first: int, end: int) -> bool:
        """Whether the block may have codes both inside and outside this half-open range."""
        low, high = self._code_bounds(block)
        return low < end and high >= first and (low < first or high >= end)


class Strings:
    """A plain leaf's rows. Only those in pages that are not `missing` may be read."""

    def __init__(self, row_count: int, page_rows: int, page_sizes: list[int], nulls: bool) -> None:
        self._page_rows = page_rows
        self._page_starts = [0, *itertools.accumulate(page_sizes)]
        self.offsets = np.zeros(row_count + 1, np.int64)
        self.offsets[-1] = self._page_starts[-1]
        # Kernels read whole words, which may reach past the last string.
        self.data = np.empty(self._page_starts[-1] + 64, np.uint8)
        self.valid = np.ones(row_count, np.bool_) if nulls else None
        self.missing = set(range(len(page_sizes)))
        self.nbytes = self.offsets.nbytes + self.data.nbytes
        self._unmasked = from_buffers(BLOB, row_count, None, self.offsets, self.data)

    def fill(self, page: int, content: StringPage) -> None:
        valid, ends, text = content
        row, byte = page * self._page_rows, self._page_starts[page]
        self.offsets[row] = byte
        np.add(ends, byte, out=self.offsets[row + 1 : row + 1 + len(ends)])
        self.data[byte : byte + len(text)] = text
        if valid is not None and self.valid is not None:
            self.valid[row : row + len(ends)] = valid
        self.missing.discard(page)

    def select(self, rows: slice | NDArray[np.integer[Any]]) -> pa.Array:
        valid = None if self.valid is None else self.valid[rows]
        if isinstance(rows, slice):
            offsets = self.offsets[rows.start : rows.stop + 1]
            start, stop, text = int(offsets[0]), int(offsets[-1]), self.data
            if stop - start < _COPIED_BYTES_MAX:  # A few rows should not hold the whole leaf.
                offsets, text = offsets - start, text[start:stop].copy()
            return from_buffers(BLOB, len(offsets) - 1, valid, offsets, text)
        return self._unmasked.take(pa.array(rows, mask=None if valid is None else ~valid))


@dataclass(frozen=True, slots=True)
class PlainLayout:
    page_rows: int
    page_sizes: list[int]
    blocks: list[tuple[bytes, bytes, int]]  # The least and greatest value, cut short; NULLs.


class PlainLeaf:
    def __init__(
        self,
        type_: pa.DataType,
        row_count: int,
        layout: PlainLayout,
        read_page: Callable[[int], StringPage],
        cache: PageCache | None,
    ) -> None:
        self.type = type_
        self.row_count = row_count
        self.layout = layout
        self.null_count = sum(nulls for _, _, nulls in layout.blocks)
        self.shelf = Shelf(cache)
        self._read_page = read_page

    def strings(self) -> Strings:
        """The cached rows, whose `missing` pages the caller must `load` before reading them."""
        return self.shelf.get("strings", lambda: self._allocate(0, len(self.layout.page_sizes)))

    def load(self, strings: Strings, page: int) -> None:
        strings.fill(page, self._read_page(page))

    def coded(self) -> CodedLeaf:
        """The same rows with a dictionary, for work that needs codes."""
        return self.shelf.get(
            "coded",
            lambda: CodedLeaf.in_memory(
                self.type, dictionary_coding(self.read_bytes(0, self.row_count))
            ),
        )

    def read(self, start: int, stop: int) -> pa.Array:
        """A range of rows, without caching them."""
        return from_bytes(self.read_bytes(start, stop), self.type)

    def read_bytes(self, start: int, stop: int) -> pa.Array:
        page_rows = self.layout.page_rows
        first, end = start // page_rows, count_of(stop, page_rows)
        strings = self._allocate(first, end)
        for page in range(first, end):
            strings.fill(page - first, self._read_page(page))
        return strings.select(slice(start - first * page_rows, stop - first * page_rows))

    def _allocate(self, first_page: int, end_page: int) -> Strings:
        page_rows, sizes = self.layout.page_rows, self.layout.page_sizes[first_page:end_page]
        row_count = min(self.row_count, end_page * page_rows) - first_page * page_rows
        return Strings(row_count, page_rows, sizes, bool(self.null_count))


Leaf: TypeAlias = CodedLeaf | PlainLeaf


def block_statistics(coding: Coding) -> list[BlockStats]:
    blocks = []
    for start in range(0, len(coding.codes), BLOCK_ROWS):
        codes = coding.codes[start : start + BLOCK_ROWS]
        low, high, null_count = int(codes.min()), int(codes.max()), 0
        if high == coding.code_count:
            present = codes[codes != high]
            high, null_count = int(present.max(initial=0)), len(codes) - len(present)
        blocks.append((low, high, null_count))
    return blocks
