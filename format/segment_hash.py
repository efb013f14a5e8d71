"""The segment hash, `stylobate-mix64`. It is part of the format and must never change.

Each value becomes one 64-bit word: integers, dates and times widened with their sign; floats as
a double's bits, with one zero and one NaN; decimals as the low word of their unscaled value; and
anything else as the FNV-1a hash of its bytes. NULL is `_NULL_WORD`. A row's hash starts at zero
and takes in each word with `hash = mix(hash + word + _GAMMA)`, where `mix` is SplitMix64's
finaliser. A segment is a prefix of the hash's bits.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.ordinals import contiguous, string_buffers
from stylobate.runtime.kernels import kernel

HASH_NAME = "stylobate-mix64"
_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_NULL_WORD = np.uint64(0x6E756C6C6E756C6C)


def segment_hash(columns: Sequence[pa.Array | pa.ChunkedArray]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in map(contiguous, columns):
        words = _words(column.storage if isinstance(column, pa.ExtensionArray) else column)
        if column.null_count:
            words = np.where(np.asarray(column.is_null()), _NULL_WORD, words)
        hashes += words
        hashes += _GAMMA
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            hashes ^= hashes >> np.uint64(shift)
            hashes *= np.uint64(factor)
        hashes ^= hashes >> np.uint64(31)
    return hashes


def _words(column: pa.Array) -> NDArray[np.uint64]:
    type_ = column.type
    if pa.types.is_boolean(type_):
        return _words(column.cast(pa.int8()))
    if pa.types.is_floating(type_):
        doubles = np.asarray(column.fill_null(0), np.float64) + 0.0
        return np.where(np.isnan(doubles), np.nan, doubles).view(np.uint64)
    if pa.types.is_decimal(type_):
        halves = np.frombuffer(column.buffers()[1], np.uint64)
        return halves[2 * column.offset : 2 * (column.offset + len(column)) : 2]
    if pa.types.is_interval(type_):
        return _words(column.view(pa.binary(16)))
    if pa.types.is_temporal(type_):
        return _words(column.view(pa.int32() if type_.bit_width == 32 else pa.int64()))
    if pa.types.is_integer(type_):
        return np.asarray(column.fill_null(0)).astype(np.uint64)
    words = np.empty(len(column), np.uint64)
    _hash_bytes(*string_buffers(column.cast(pa.large_binary())), words)
    return words


@kernel("void(ro(int64), ro(uint8), uint64[::1])")
def _hash_bytes(
    starts: NDArray[np.int64], data: NDArray[np.uint8], words: NDArray[np.uint64]
) -> None:
    for row in range(len(words)):
        word = np.uint64(0xCBF29CE484222325)
        for byte in data[starts[row] : starts[row + 1]]:
            word = (word ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        words[row] = word
