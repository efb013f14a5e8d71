"""Turns a flat column into *codes*: small unsigned integers that sort as its values do.

Codes count from 0, and NULL is the code after the last. A `Linear` coding is a frame of
reference with a step; otherwise a code indexes a sorted dictionary.

    values  1500  NULL  1700  1500        Linear(base=1500, step=200), two codes
    codes      0     2     1     0
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import uint64
from numpy.typing import NDArray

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
from stylobate.format.types import BLOB
from stylobate.runtime.kernels import kernel

_WORD = 1 << 64
_SAMPLE_VALUES = 8192
_CACHED_VALUES = 1 << 16
_DICTIONARY_SHARE_MAX = 0.6  # Strings with more distinct values than this per row stay plain.
_DICTIONARY_SAVING_MIN = 0.25
_SMALL_STRING_COUNT = 256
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
        if hint == "ZSTD" or (hint == "AUTO" and not _strings_repeat(column)):
            return None
        return dictionary_coding(to_bytes(contiguous(column)))
    valid = np.asarray(column.is_valid()) if column.null_count else None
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
        return dictionary_coding(from_buffers(pa.int64(), len(column), valid, ordinals))
    return _linear_coding(ordinals, valid, Linear(low, step), code_count)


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


def dictionary_coding(physical: pa.Array) -> Coding:
    if physical.type == BLOB:
        numbers, distinct = number_strings(physical)
        order = order_strings(distinct)
    else:
        encoded = physical.dictionary_encode()
        numbers, distinct = encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary
        order = pc.sort_indices(distinct).to_numpy()
    ranks = np.empty(len(order) + 1, np.uint64)
    ranks[order] = np.arange(len(order), dtype=np.uint64)
    ranks[-1] = len(order)
    codes = numbers.astype(np.int64, copy=False).view(np.uint64)
    _renumber(codes, ranks)
    return Coding(codes, len(order), dictionary=distinct.take(order))


def estimate_distinct(values: pa.Array, row_count: int | None = None) -> float:
    """Distinct values in `row_count` rows, of which `values` are all or a sample."""
    return _distinct_range(_sample(values), len(values) if row_count is None else row_count)[0]


def _chunks(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def _sample(column: pa.Array | pa.ChunkedArray, size: int = _SAMPLE_VALUES) -> pa.Array:
    """Random values that are not NULL. Evenly spaced ones would miss the repeats in short runs."""
    count = len(column) - column.null_count
    if count <= size:
        return contiguous(column.drop_null() if column.null_count else column)
    picks = np.sort(np.random.default_rng(0).integers(0, count, size))
    picks, chunks = picks[np.append(True, picks[1:] != picks[:-1])], _chunks(column)
    firsts = np.cumsum([0, *(len(chunk) - chunk.null_count for chunk in chunks)])
    cuts, pieces = picks.searchsorted(firsts), []
    for index, chunk in enumerate(chunks):
        rows, valid = picks[cuts[index] : cuts[index + 1]] - firsts[index], valid_mask(chunk)
        pieces.append(chunk.take(rows if valid is None else np.flatnonzero(valid)[rows]))
    return pa.concat_arrays(pieces)


def _distinct_range(values: pa.Array, row_count: int) -> tuple[float, float]:
    """Estimates from the values that a sample sees once or twice.

    The lower holds if the unseen values are equally likely (Chao, 1984), and the higher if none
    of them repeats.
    """
    counts = values.value_counts().field("counts").to_numpy()
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    if once < 2:
        return len(counts), len(counts)
    unseen = once * (once - 1) / (2 * (twice + 1))
    draws = max(0, row_count - len(values)) * once / len(values)
    return float(len(counts) - unseen * math.expm1(-draws / unseen)), float(len(counts) + draws)


def _strings_repeat(strings: pa.Array | pa.ChunkedArray) -> bool:
    count = len(strings) - strings.null_count
    if count <= _SMALL_STRING_COUNT or _repeat_nearby(strings):
        return True
    size = min(_SAMPLE_VALUES, 8 * math.isqrt(count))  # Repeats in it grow with its square.
    low, high = _distinct_range(to_bytes(_sample(strings, size)), count)
    return bool(math.sqrt(low * high) <= count * _DICTIONARY_SHARE_MAX)


def _repeat_nearby(strings: pa.Array | pa.ChunkedArray) -> bool:
    """A quick test that spares most sampling: whether few values fill each of some windows."""
    seen = 0
    for start in range(0, len(strings), len(strings) // _WINDOW_COUNT):
        window = to_bytes(contiguous(strings.slice(start, _SMALL_STRING_COUNT)))
        present = len(window) - window.null_count
        if 4 * len(window.unique()) > present > 0:
            return False
        seen += present
    return seen >= _SMALL_STRING_COUNT


def _dictionary_pays(ordinals: Ordinals, code_count: int) -> bool:
    width_bits = math.log2(code_count)
    if width_bits <= 8:
        return False
    distinct = estimate_distinct(pa.array(ordinals))
    code_bits = math.log2(distinct)
    entry_bits = (width_bits - code_bits + 2) * distinct / len(ordinals)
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
