"""Whole columns of PostgreSQL's binary numeric, to and from decimal text.

A value is 16-bit words: a count of digits, the first one's weight, a sign and a scale; then the
digits, in base 10,000 and without zeros at either end. So -12.5 is 2, 0, 0x4000, 1, 12, 5000.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.types import VARCHAR
from stylobate.format.variant.buffers import text_buffers
from stylobate.query.postgres import columns
from stylobate.runtime.kernels import helper, kernel

NEGATIVE = 0x4000
_PLACE_VALUES = np.array([1000, 100, 10, 1], np.int16)
_PLACES_MAX = 40  # On each side of the point.
_MINUS, _POINT, _ZERO = b"-.0"


def numerics_from_text(text: pa.Array, scale: int) -> pa.Array:
    """Each text has `scale` decimals. What a NULL gives is of no use."""
    characters, offsets = text_buffers(text)
    ends = np.zeros(len(offsets), np.int64)
    words = np.empty(len(characters) // 4 + 6 * len(text), np.uint16)
    _write_words(offsets, characters, scale, ends, words)
    return columns.from_bytes(2 * ends, words[: ends[-1]].byteswap())


def numerics_as_text(values: pa.Array) -> pa.Array | None:
    """None if a value is malformed, not finite, or wider than any of our types.

    >>> value = bytes.fromhex("0002 0000 4000 0001 000c 1388")
    >>> numerics_as_text(pa.array([value, None], pa.large_binary())).to_pylist()
    ['-12.5', None]
    """
    data, offsets = text_buffers(values)
    text_offsets = np.zeros(len(offsets), np.int64)
    text = np.empty(len(values) * (2 * _PLACES_MAX + 2), np.uint8)
    if not _write_text(offsets, data, text_offsets, text):
        return None
    return columns.with_nulls_of(values, columns.from_bytes(text_offsets, text, VARCHAR))


@kernel("void(ro(int64), ro(uint8), int64, int64[::1], uint16[::1])", eager=True)
def _write_words(
    offsets: NDArray[np.int64],
    text: NDArray[np.uint8],
    scale: int,
    ends: NDArray[np.int64],
    words: NDArray[np.uint16],
) -> None:
    for row in range(len(offsets) - 1):
        start, end, head = offsets[row], offsets[row + 1], ends[row]
        is_negative = start < end and text[start] == _MINUS
        place = end - start - is_negative - (scale > 0) - scale - 1  # The next digit's power of 10.
        at = kept = first = head + 4
        weight = group = 0
        for index in range(start + is_negative, end):
            if text[index] == _POINT:
                continue
            group += (text[index] - _ZERO) * _PLACE_VALUES[3 - (place & 3)]
            if (place & 3 == 0 or index == end - 1) and (group or at > first):
                weight = place >> 2 if at == first else weight
                words[at] = group
                at += 1
                kept, group = at if group else kept, 0
            place -= 1
        words[head], words[head + 1] = kept - first, weight
        words[head + 2], words[head + 3] = NEGATIVE * is_negative, scale
        ends[row + 1] = kept


@helper
def _word(data: NDArray[np.uint8], at: int) -> int:
    return int(data[at]) * 256 + int(data[at + 1])


@kernel("boolean(ro(int64), ro(uint8), int64[::1], uint8[::1])")
def _write_text(
    offsets: NDArray[np.int64],
    data: NDArray[np.uint8],
    text_offsets: NDArray[np.int64],
    text: NDArray[np.uint8],
) -> bool:
    at = 0
    for row in range(len(offsets) - 1):
        start, size_bytes = offsets[row], offsets[row + 1] - offsets[row]
        if size_bytes:  # Or it is NULL.
            if size_bytes < 8 or size_bytes != 8 + 2 * _word(data, start):
                return False
            weight = (_word(data, start + 2) ^ 0x8000) - 0x8000
            sign, scale = _word(data, start + 4), _word(data, start + 6)
            if sign & ~NEGATIVE or max(4 * weight + 4, scale) > _PLACES_MAX:
                return False
            text[at] = _MINUS
            first = at = at + (sign != 0)
            for place in range(max(4 * weight + 3, 0), -scale - 1, -1):
                word_at = 8 + 2 * (weight - place // 4)
                group = _word(data, start + word_at) if 8 <= word_at < size_bytes else 0
                if group > 9999:
                    return False
                if place == -1:
                    text[at] = _POINT
                    at += 1
                text[at] = _ZERO + group // _PLACE_VALUES[3 - place % 4] % 10
                at += at > first or place <= 0 or text[at] != _ZERO
        text_offsets[row + 1] = at
    return True
