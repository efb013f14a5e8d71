"""Turns a flat column into *codes*: small unsigned integers that sort as its values do.

Codes count from 0, and NULL is the code after the last. A `Linear` coding is a frame of
reference with a step; otherwise a code indexes a sorted dictionary.

    values  1500  NULL  1700  1500        Linear(base=1500, step=200), two codes
    codes      0     2     1     0
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numba import uint64
from numpy.typing import NDArray

from stylobate.format.ordinal_kernels import number_ordinals
from stylobate.format.ordinals import (
    Mask,
    Ordinals,
    contiguous,
    from_buffers,
    has_ordinals,
    to_bytes,
    to_ordinals,
    valid_mask,
)
from stylobate.format.string_kernels import number_strings, order_strings
from stylobate.runtime.kernels import kernel

_WORD = 1 << 64
_SAMPLE_VALUES = 8192
_CACHED_VALUES = 1 << 16
_DICTIONARY_SHARE_MAX = 0.6  # Strings with more distinct values than this per row stay plain.
_DICTIONARY_SAVING_MIN = 0.25
_SMALL_STRING_COUNT = 256
_COUNTED_STRINGS_MAX = 4096
_WINDOW_COUNT = 8


@dataclass(frozen=True, slots=True)
class Linear:
    base: int
    step: int

    def ordinals(self, codes: NDArray[np.unsignedinteger[Any]]) -> Ordinals:
        ordinals = codes.astype(np.int64)  # Steps and sums wrap, as they would unsigned.
        if self.step != 1:
            ordinals *= self.step - _WORD * (self.step >= _WORD // 2)
        if self.base:
            ordinals += self.base
        return ordinals


@dataclass(frozen=True, slots=True)
class Coding:
    codes: NDArray[np.uint64]
    code_count: int  # Also NULL's code.
    linear: Linear | None = None
    dictionary: pa.Array | None = None  # Sorted int64 ordinals, or byte strings.


def code_column(column: pa.Array | pa.ChunkedArray, hint: str = "AUTO") -> Coding | None:
    """The coding that suits storage, or None for strings that are best left plain."""
    ordinals = _own_ordinals(column)
    if ordinals is None:
        strings = to_bytes(contiguous(column))
        return None if hint == "ZSTD" else _string_coding(strings, may_decline=hint == "AUTO")
    valid = _valid_rows(column)
    present = ordinals if valid is None else ordinals[valid]
    if not len(present):
        return Coding(np.zeros(len(column), np.uint64), 0, Linear(0, 1))
    low, high, step, ascending = _measure(present)
    if pa.types.is_floating(column.type):
        step = 1
    code_count = (high - low) // step + 1
    no_code_for_null = valid is not None and code_count == _WORD
    pays = hint == "AUTO" and not ascending and _dictionary_pays(present, code_count)
    if pays or no_code_for_null or hint == "DICTIONARY":
        return _ordinal_dictionary(ordinals, valid)
    return _linear_coding(ordinals, valid, Linear(low, step), code_count)


def _string_coding(strings: pa.Array, may_decline: bool) -> Coding | None:
    """Few strings are quicker to count than to sample."""
    count = len(strings) - strings.null_count
    is_sampled = count > _COUNTED_STRINGS_MAX
    if may_decline and is_sampled and not _strings_repeat(strings):
        return None
    numbers, distinct = number_strings(strings)
    is_counted = count > _SMALL_STRING_COUNT and not is_sampled
    if may_decline and is_counted and len(distinct) > count * _DICTIONARY_SHARE_MAX:
        return None
    order = order_strings(distinct)
    return _ranked(numbers, order, distinct.take(order))


def _valid_rows(column: pa.Array | pa.ChunkedArray) -> Mask | None:
    if not column.null_count:
        return None
    masks = ((valid_mask(chunk), len(chunk)) for chunk in _chunks(column))
    return np.concatenate([np.ones(size, np.bool_) if m is None else m for m, size in masks])


def _own_ordinals(column: pa.Array | pa.ChunkedArray) -> Ordinals | None:
    """A copy, made a block at a time so that the steps between stay in the processor's cache."""
    if not has_ordinals(column.type):
        return None
    ordinals, start = np.empty(len(column), np.int64), 0
    for chunk in _chunks(column):
        for offset in range(0, len(chunk), _CACHED_VALUES):
            if (part := to_ordinals(chunk.slice(offset, _CACHED_VALUES))) is None:
                return None
            ordinals[start : start + len(part)] = part
            start += len(part)
    return ordinals


def order_codes(array: pa.Array) -> Coding:
    """The quickest coding of any flat column, for sorting and for columns held in memory."""
    return code_column(array, "BITPACK") or dictionary_coding(to_bytes(array))


def dictionary_coding(strings: pa.Array) -> Coding:
    """Of a BLOB array."""
    coding = _string_coding(strings, may_decline=False)
    assert coding is not None
    return coding


def _ordinal_dictionary(ordinals: Ordinals, valid: Mask | None) -> Coding:
    """The ordinals' memory becomes the codes'."""
    distinct = number_ordinals(ordinals, valid)
    order = np.argsort(distinct)
    return _ranked(ordinals, order, from_buffers(pa.int64(), len(order), None, distinct[order]))


def _ranked(numbers: Ordinals, order: NDArray[np.integer[Any]], dictionary: pa.Array) -> Coding:
    ranks = np.empty(len(order) + 1, np.uint64)
    ranks[order] = np.arange(len(order), dtype=np.uint64)
    ranks[-1] = len(order)
    codes = numbers.view(np.uint64)
    _renumber(codes, ranks)
    return Coding(codes, len(order), dictionary=dictionary)


def estimate_distinct(values: pa.Array, row_count: int | None = None) -> float:
    """Distinct values in `row_count` rows, of which `values` are all or a sample."""
    counts = _sample(values).value_counts().field("counts").to_numpy()
    return _distinct_range(counts, len(values) if row_count is None else row_count)[0]


def _chunks(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def _sample(values: pa.Array, size: int = _SAMPLE_VALUES) -> pa.Array:
    """Random values that are not NULL. Evenly spaced ones would miss the repeats in short runs."""
    count, valid = len(values) - values.null_count, valid_mask(values)
    if count <= size:
        return values if valid is None else values.drop_null()
    picks = _picks(count, size)
    return values.take(picks if valid is None else np.flatnonzero(valid)[picks])


@lru_cache(16)
def _picks(count: int, size: int) -> NDArray[np.int64]:
    picks = np.sort(np.random.default_rng(0).integers(0, count, size))
    return picks.compress(np.append(True, picks[1:] != picks[:-1]))


def _distinct_range(counts: NDArray[np.int64], row_count: int) -> tuple[float, float]:
    """Estimates from how often a sample has each value, and so how many it has once or twice.

    The lower holds if the unseen values are equally likely (Chao, 1984), and the higher if none
    of them repeats.
    """
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    if once < 2:
        return len(counts), len(counts)
    unseen = once * (once - 1) / (2 * (twice + 1))
    size = int(counts.sum())
    draws = max(0, row_count - size) * once / size
    return float(len(counts) - unseen * math.expm1(-draws / unseen)), float(len(counts) + draws)


def _strings_repeat(strings: pa.Array) -> bool:
    count = len(strings) - strings.null_count
    if _repeat_nearby(strings):
        return True
    size = min(_SAMPLE_VALUES, 8 * math.isqrt(count))  # Repeats in it grow with its square.
    numbers, _ = number_strings(_sample(strings, size))
    low, high = _distinct_range(np.bincount(numbers), count)
    return bool(math.sqrt(low * high) <= count * _DICTIONARY_SHARE_MAX)


def _repeat_nearby(strings: pa.Array) -> bool:
    """A quick test that spares most sampling: whether few values fill each of some windows."""
    seen = 0
    for start in range(0, len(strings), len(strings) // _WINDOW_COUNT):
        window = strings.slice(start, _SMALL_STRING_COUNT)
        present = len(window) - window.null_count
        if 4 * len(window.unique()) > present > 0:
            return False
        seen += present
    return seen >= _SMALL_STRING_COUNT


def _dictionary_pays(ordinals: Ordinals, code_count: int) -> bool:
    width_bits = math.log2(code_count)
    if width_bits <= 8:
        return False
    count = len(ordinals)
    sample = np.sort(
        ordinals[_picks(count, _SAMPLE_VALUES)] if count > _SAMPLE_VALUES else ordinals
    )
    edges = np.flatnonzero(np.concatenate([[True], sample[1:] != sample[:-1], [True]]))
    distinct, _ = _distinct_range(edges[1:] - edges[:-1], count)
    code_bits = math.log2(distinct)
    entry_bits = (width_bits - code_bits + 2) * distinct / count
    return code_bits + entry_bits < width_bits * (1 - _DICTIONARY_SAVING_MIN)


def _linear_coding(
    ordinals: Ordinals, valid: Mask | None, linear: Linear, code_count: int
) -> Coding:
    codes = np.subtract(ordinals, linear.base, out=ordinals).view(np.uint64)
    if linear.step != 1:
        codes //= linear.step
    if valid is not None:
        codes[~valid] = code_count
    return Coding(codes, code_count, linear)


@kernel("void(uint64[::1], ro(uint64))", eager=True)
def _renumber(codes: NDArray[np.uint64], ranks: NDArray[np.uint64]) -> None:
    for row in range(len(codes)):
        codes[row] = ranks[min(codes[row], uint64(len(ranks) - 1))]  # NULL comes as -1.


@kernel("Tuple((int64, int64, uint64, boolean))(ro(int64))", eager=True)
def _measure(ordinals: Ordinals) -> tuple[int, int, int, bool]:
    """The least and greatest value, the step that all are apart by, and whether they ascend."""
    low = high = ordinals[0]
    descents = 0
    for row in range(uint64(1), uint64(len(ordinals))):
        low, high = min(low, ordinals[row]), max(high, ordinals[row])
        descents += ordinals[row] < ordinals[row - uint64(1)]
    step = uint64(high - low)
    for row in range(len(ordinals)):
        if step <= 1:
            break
        rest = uint64(ordinals[row] - low) % step
        while rest:
            step, rest = rest, step % rest
    return low, high, max(step, uint64(1)), descents == 0
