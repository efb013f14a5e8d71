"""Sorting rows in DuckDB's order, NULLs last, by packing the keys' codes into words."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.format.coding import order_codes
from stylobate.format.encodings.packed import Words
from stylobate.format.ordinals import contiguous, from_buffers, string_buffers
from stylobate.format.types import BLOB, VARCHAR
from stylobate.runtime.pool import parallel_map

_PROBED_ROWS = 256


def sort_indices(
    keys: Sequence[pa.Array | pa.ChunkedArray], descending: Sequence[bool] = ()
) -> NDArray[np.int64] | None:
    """The stable order of the rows by flat `keys`, or None if they are in order already."""
    if not keys or len(keys[0]) < 2:
        return None
    directions = descending or [False] * len(keys)
    pairs = list(zip(keys, directions, strict=True))
    # The sort is stable, so a last key that ascends already, as times of arrival do, needs none.
    if len(pairs) > 1 and not pairs[-1][1] and _is_ascending(pairs[-1][0]):
        pairs.pop()
    return sort_codes(parallel_map(_key_codes, pairs))


def sort_codes(keys: Sequence[Words]) -> NDArray[np.int64] | None:
    """`sort_indices` for keys that are codes already."""
    row_count = len(keys[0])
    index_bits = row_count.bit_length()
    # The sort is stable, so the last keys can be left out if the rows are in their order already.
    for count in range(len(keys)):
        if _ascend([key[:_PROBED_ROWS] for key in keys[count:]]) and _ascend(keys[count:]):
            keys = keys[:count]
            break
    words = _pack_words(keys, 64 - index_bits)
    # Each pass sorts a word with the row's position below it, which is stable, and lets numpy
    # use its vectorised sort of plain values.
    positions = np.arange(row_count, dtype=np.uint64)
    order = None
    for word in reversed(words):
        tagged = (word if order is None else word.take(order)) << np.uint64(index_bits)
        tagged |= positions
        tagged.sort()
        tagged &= (1 << index_bits) - 1
        order = tagged.view(np.int64) if order is None else order.take(tagged.view(np.int64))
    return order


def _is_ascending(key: pa.Array | pa.ChunkedArray) -> bool:
    is_plain = key.type in (BLOB, VARCHAR) or pa.types.is_integer(key.type)
    if key.null_count or not (is_plain or pa.types.is_timestamp(key.type)):
        return False
    parts = key[:_PROBED_ROWS], key
    return all(pc.all(pc.less_equal(part[:-1], part[1:])).as_py() for part in parts)


def _key_codes(key: tuple[pa.Array | pa.ChunkedArray, bool]) -> Words:
    column, descending = key
    coding = order_codes(_as_numbers(contiguous(column)))
    if not descending or not coding.code_count:
        return coding.codes
    last = np.uint64(coding.code_count - 1)
    return np.where(coding.codes > last, coding.codes, last - coding.codes)


def _as_numbers(array: pa.Array) -> pa.Array:
    """Strings of eight bytes each, such as a path's numbers, sort as words with no dictionary."""
    if array.type != BLOB or not len(array):
        return array
    (offsets, text), valid = string_buffers(array), np.asarray(array.is_valid())
    if (np.diff(offsets) != 8 * valid).any():
        return array
    words = np.zeros(len(array), np.uint64)
    words[valid] = text[offsets[0] : offsets[-1]].view(">u8")
    return from_buffers(pa.uint64(), len(array), valid, words)


def _pack_words(keys: Sequence[Words], word_bits: int) -> list[Words]:
    """The keys' bits end to end, most significant first, cut into words."""
    words: list[Words] = []
    free_bits = 0
    for codes in keys:
        width = left = int(codes.max()).bit_length()
        while left:
            taken = min(left, free_bits or word_bits)
            left -= taken
            mask = np.uint64((1 << taken) - 1)
            part = codes if taken == width else (codes >> np.uint64(left)) & mask
            if free_bits:
                words[-1] = (words[-1] << np.uint64(taken)) | part
            else:
                words.append(part)
            free_bits = (free_bits or word_bits) - taken
    return words


def _ascend(words: Sequence[Words]) -> bool:
    tied: NDArray[np.bool_] | bool = True
    for word in words:
        if (tied & (word[1:] < word[:-1])).any():
            return False
        tied = tied & (word[1:] == word[:-1])
    return True
