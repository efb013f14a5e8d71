"""Encodes columns as the bytes of one container."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.errors import LimitError
from stylobate.format import framing
from stylobate.format.coding import Coding, code_column
from stylobate.format.encodings.pages import CodePages, write_strings
from stylobate.format.encodings.relative import baseline, choose_anchors
from stylobate.format.encodings.stream import PageWriter
from stylobate.format.leaves import BLOCK_ROWS, BOUND_BYTES_MAX, block_statistics
from stylobate.format.ordinals import contiguous, has_ordinals, to_bytes
from stylobate.format.shredding import shred_in_chunks
from stylobate.format.string_kernels import bounding_candidates
from stylobate.format.types import BLOB, type_to_json
from stylobate.runtime.pool import parallel_map

ENCODING_HINTS = ("AUTO", "RLE", "DICTIONARY", "DELTA", "BITPACK", "ALP", "ZSTD")
_OFFSET_BYTES = 8
_THREAD_BYTES_MIN = 64 << 10
_PAGE_BYTES_TARGET = 1 << 20  # A lookup inflates a whole page, but each page costs a load time.

Outcome = TypeVar("Outcome")
_Anchor = tuple[int, pa.Array | pa.ChunkedArray]  # The id and rows of a column that is followed.


@dataclass(slots=True)
class _EncodedLeaf:
    metadata: dict[str, Any]
    pages: list[tuple[bytes, int]] = field(default_factory=list)  # Each with its checksum.
    used: set[str] = field(default_factory=set)
    dictionary: "_EncodedLeaf | None" = None

    def add(self, page: PageWriter) -> None:
        data = b"".join(page.parts)
        self.pages.append((data, zlib.crc32(data)))
        self.used |= page.used

    def append_to(self, output: framing.Output) -> dict[str, Any]:
        metadata = self.metadata | {"pages": [output.append(*page) for page in self.pages]}
        if self.dictionary is not None:
            metadata["dictionary"] = self.dictionary.append_to(output)
        return metadata


def encode_container(
    columns: Mapping[int, pa.Array | pa.ChunkedArray],
    *,
    properties: Mapping[str, Any] | None = None,
    encodings: Mapping[int, str] | None = None,
) -> list[bytes]:
    """The file's parts, in order. `properties` are kept in the footer, for salvage."""
    (row_count,) = {len(column) for column in columns.values()}
    if row_count > framing.ROW_COUNT_MAX:
        raise LimitError(f"a container holds at most {framing.ROW_COUNT_MAX} rows")

    anchors = choose_anchors(columns)

    def encode(column_id: int) -> tuple[Any, list[_EncodedLeaf]]:
        hint = (encodings or {}).get(column_id, "AUTO")
        layout, leaves = shred_in_chunks(columns[column_id])
        anchor_id = anchors.get(column_id) if hint == "AUTO" else None
        anchor = None if anchor_id is None else (anchor_id, columns[anchor_id])
        return layout, _largest_first(
            lambda at: _encode_leaf(leaves[at], hint, anchor), dict(enumerate(leaves))
        )

    encoded = dict(zip(columns, _largest_first(encode, columns), strict=True))
    output = framing.Output()
    for column_id, (layout, leaves) in encoded.items():
        used = set().union(*(leaf.used for leaf in leaves))
        type_ = type_to_json(columns[column_id].type)
        output.end_column(
            {"id": column_id, "type": type_, "encoding": _describe(used)},
            {"layout": layout, "leaves": [leaf.append_to(output) for leaf in leaves]},
        )
    return output.finish(row_count, properties or {})


def _largest_first(work: Callable[[int], Outcome], arrays: Mapping[int, Any]) -> list[Outcome]:
    """Work on all cores, in an order that leaves none of them with a large array at the end.

    Small arrays are left to one thread: their work is Python's, and threads would only take turns.
    """
    if len(arrays) < 2:
        return list(map(work, arrays))
    sizes = {key: array.nbytes for key, array in arrays.items()}
    small = [key for key, size in sizes.items() if size < _THREAD_BYTES_MIN]
    large = sorted(sizes.keys() - small, key=lambda key: -sizes[key])
    groups = [keys for keys in (small, *([key] for key in large)) if keys]
    done = parallel_map(lambda keys: [(key, work(key)) for key in keys], groups)
    outcomes = dict(chain.from_iterable(done))
    return [outcomes[key] for key in arrays]


def _describe(used: set[str]) -> str:
    steps = ("dictionary", "alp", "relative", "rle", "delta", "bitpack", "plain", "hex", "zstd")
    return "+".join(step for step in steps if step in used) or "constant"


def _encode_leaf(
    array: pa.Array | pa.ChunkedArray, hint: str, anchor: _Anchor | None = None
) -> _EncodedLeaf:
    array = array if has_ordinals(array.type) else contiguous(array)
    coding = code_column(array, hint)
    if coding is None:
        return _encode_plain(array)
    return _encode_coded(coding, array.type, hint, anchor if coding.linear else None)


def _encode_coded(
    coding: Coding, type_: pa.DataType, hint: str, anchor: _Anchor | None
) -> _EncodedLeaf:
    blocks = block_statistics(coding)
    leaf = _EncodedLeaf(
        {
            "type": type_to_json(type_),
            "rows": len(coding.codes),
            "codes": coding.code_count,
            "blocks": blocks,
        }
    )
    pages = CodePages(type_, coding.linear, coding.code_count)
    for block, (_, _, null_count) in enumerate(blocks):
        rows, followed = slice(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS), None
        if anchor is not None and coding.linear is not None:
            followed = baseline(contiguous(anchor[1][rows]), coding.linear.step)
        leaf.add(pages.write(coding.codes[rows], null_count, hint, followed))
    if anchor is not None:
        leaf.metadata["anchor"] = anchor[0]
        leaf.used.add("relative")
    if coding.linear is not None:
        leaf.metadata["linear"] = [coding.linear.base, coding.linear.step]
    else:
        assert coding.dictionary is not None
        leaf.used.add("dictionary")
        if coding.dictionary.type == BLOB:
            leaf.dictionary = _encode_plain(coding.dictionary, is_sorted=True)
        else:
            leaf.dictionary = _encode_leaf(coding.dictionary, "DELTA")
    return leaf


def _encode_plain(column: pa.Array | pa.ChunkedArray, is_sorted: bool = False) -> _EncodedLeaf:
    page_rows, row_count, size_bytes = BLOCK_ROWS, len(column), column.nbytes
    while (
        page_rows > 1
        and page_rows * (size_bytes - _OFFSET_BYTES * row_count) > _PAGE_BYTES_TARGET * row_count
    ):
        page_rows //= 2

    def encode_block(start: int) -> tuple[tuple[str, str, int], list[tuple[int, PageWriter]]]:
        strings = to_bytes(contiguous(column.slice(start, BLOCK_ROWS)))
        pages = [strings.slice(first, page_rows) for first in range(0, len(strings), page_rows)]
        return _string_bounds(strings, is_sorted), parallel_map(write_strings, pages)

    blocks = parallel_map(encode_block, range(0, row_count, BLOCK_ROWS))
    pages = [page for _, of_block in blocks for page in of_block]
    leaf = _EncodedLeaf(
        {
            "type": type_to_json(column.type),
            "rows": row_count,
            "page_rows": page_rows,
            "page_bytes": [size_bytes for size_bytes, _ in pages],
            "blocks": [bounds for bounds, _ in blocks],
        },
        used={"plain"},
    )
    for _, page in pages:
        page.used &= {"hex", "zstd"}  # The rest describes the lengths.
        leaf.add(page)
    return leaf


def _string_bounds(strings: pa.Array, is_sorted: bool) -> tuple[str, str, int]:
    if is_sorted:
        bounds = [strings[0].as_py(), strings[-1].as_py()]
    else:
        bounds = pc.min_max(bounding_candidates(strings)).as_py().values()
    low, high = ((bound or b"")[:BOUND_BYTES_MAX].hex() for bound in bounds)
    return low, high, strings.null_count
