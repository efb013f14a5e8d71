"""Numbering, taking, ordering and bounding byte strings, quicker than Arrow does for short ones."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import int64, uint64
from numpy.typing import NDArray

from stylobate.format.intrinsics import store_word, swap_bytes, word_at
from stylobate.format.ordinals import Mask, Ordinals, from_buffers, string_buffers, valid_mask
from stylobate.runtime.kernels import kernel

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NO_SIZE = np.uint64(1 << 63)
_CODE_TYPES = {1: pa.uint8(), 2: pa.uint16(), 4: pa.uint32(), 8: pa.int64()}
_take = pc.get_function("array_take")
_QUICK_ROWS_MIN = 1024
_SHORT_WORDS = 4
_SHARED_BYTES_MAX = 48
_HEAD_WORDS = 3  # A string's first words are kept in its entry, and compared without branches.
_ENTRY_WORDS = _HEAD_WORDS + 3  # Then its size, first row and hash.


def number_strings(strings: pa.Array) -> tuple[Ordinals, pa.Array]:
    """Each row's place among the distinct values, or -1 for NULL; and those values."""
    offsets, text = string_buffers(strings)
    valid = valid_mask(strings)
    numbers = np.zeros(len(strings), np.int64) if valid is None else valid.astype(np.int64) - 1
    entries = np.empty(0, np.uint64)
    row = count = 0
    while row < len(strings):
        capacity = min(len(strings), max(1024, 8 * count))
        entries = np.concatenate([entries, np.empty((capacity - count) * _ENTRY_WORDS, np.uint64)])
        index = np.zeros(2 << capacity.bit_length(), np.uint32)
        row, count = _number(offsets, text, numbers, row, entries, count, index)
    firsts = entries[_HEAD_WORDS + 1 : count * _ENTRY_WORDS : _ENTRY_WORDS]
    return numbers, strings.take(firsts)


def take_strings(
    entries: pa.Array, codes: NDArray[np.integer[Any]], valid: Mask | None
) -> pa.Array:
    """`entries.take(codes)`. The entries hold no NULL, and each valid code must index them."""
    if len(codes) >= max(_QUICK_ROWS_MIN, len(entries)) and valid is None:
        offsets, text = string_buffers(entries)
        sizes = np.diff(offsets)
        if (longest := int(sizes.max())) <= 8 * _SHORT_WORDS:
            words = np.empty((len(entries), _SHORT_WORDS), np.uint64)
            ends = np.empty(len(codes) + 1, np.int64)
            out = np.frombuffer(
                pa.allocate_buffer(longest * len(codes) + 8 * _SHORT_WORDS), np.uint8
            )
            _take_short(offsets, text, codes.astype(np.uint32, copy=False), words, ends, out)
            return from_buffers(entries.type, len(codes), None, ends, out[: ends[-1]])
    places = from_buffers(_CODE_TYPES[codes.itemsize], len(codes), valid, codes)
    return _take.call([entries, places])  # `Array.take` spends longer on its options.


def order_strings(strings: pa.Array) -> NDArray[np.uint64]:
    """The order of strings without NULLs: numpy sorts their heads, and Arrow those that tie."""
    if len(strings) < _QUICK_ROWS_MIN:
        return np.asarray(pc.sort_indices(strings))
    row_bits = np.uint64(len(strings).bit_length())
    tagged = _heads(strings) >> row_bits << row_bits | np.arange(len(strings), dtype=np.uint64)
    tagged.sort()
    order = tagged & (1 << row_bits) - 1
    tagged >>= row_bits
    follows = tagged[1:] == tagged[:-1]
    tied = np.flatnonzero(np.append(follows, False) | np.append(False, follows))
    rows = order[tied]
    order[tied] = rows[np.asarray(pc.sort_indices(strings.take(rows)))]
    return order


def without_nulls(strings: pa.Array) -> pa.Array:
    """`drop_null`, which copies no text unless a NULL hides some."""
    if (valid := valid_mask(strings)) is None:
        return strings
    offsets, text = string_buffers(strings)
    if ((offsets[1:] != offsets[:-1]) > valid).any():
        return strings.drop_null()
    kept = offsets[np.append(valid, True)]
    return from_buffers(strings.type, len(kept) - 1, None, kept, text)


def bounding_candidates(strings: pa.Array) -> pa.Array:
    """Some of the strings, among them the least and the greatest."""
    if not len(strings := without_nulls(strings)):
        return strings
    heads = _heads(strings)
    rows = np.flatnonzero((heads == heads.min()) | (heads == heads.max()))
    return strings if 2 * len(rows) > len(strings) else strings.take(rows)


def _heads(strings: pa.Array) -> Words:
    """Each string's first eight bytes after those that all share, as a number that sorts alike."""
    heads = np.empty(len(strings), np.uint64)
    _read_heads(*string_buffers(strings), heads)
    return heads


@kernel(
    "void(ro(int64), ro(uint8), ro(uint32), uint64[:, ::1], int64[::1], uint8[::1])", eager=True
)
def _take_short(
    offsets: Ordinals,
    text: Bytes,
    codes: NDArray[np.uint32],
    words: Words,
    ends: Ordinals,
    out: Bytes,
) -> None:
    """Each string is copied as a fixed number of words, and the next overwrites the excess."""
    for entry in range(len(words)):
        for word in range(_SHORT_WORDS):
            words[entry, word] = word_at(text, offsets[entry] + 8 * word, offsets[entry + 1])
    end = ends[0] = 0
    for row in range(len(codes)):
        code = uint64(codes[row])
        for word in range(_SHORT_WORDS):
            store_word(out, end + 8 * word, words[code, word])
        end += offsets[code + uint64(1)] - offsets[code]
        ends[row + 1] = end


@kernel("void(ro(int64), ro(uint8), uint64[::1])", eager=True)
def _read_heads(offsets: Ordinals, text: Bytes, heads: Words) -> None:
    shared = 0
    while True:
        differing = uint64(0)
        for row in range(len(heads)):
            heads[row] = swap_bytes(word_at(text, offsets[row] + shared, offsets[row + 1]))
            differing |= heads[row] ^ heads[0]
        same = 0
        while same < 8 and not differing >> uint64(56 - 8 * same):
            same += 1
        shared += same
        if same < 2 or shared > _SHARED_BYTES_MAX:
            return


@kernel(
    "UniTuple(int64, 2)(ro(int64), ro(uint8), int64[::1], int64, uint64[::1], int64, uint32[::1])",
    eager=True,
)
def _number(
    offsets: Ordinals,
    text: Bytes,
    numbers: Ordinals,
    first_row: int,
    entries: Words,
    count: int,
    index: NDArray[np.uint32],
) -> tuple[int, int]:
    """Go on from `first_row` until the entries are full; give the row reached and their count."""
    last = uint64(len(index) - 1)
    for entry in range(count):
        place = entries[entry * _ENTRY_WORDS + 5] & last
        while index[place]:
            place = (place + uint64(1)) & last
        index[place] = entry + 1
    last_a = last_b = last_c = last_size = _NO_SIZE
    last_number = 0
    for row in range(first_row, len(numbers)):
        if numbers[row] < 0:
            continue
        start, end = offsets[row], offsets[row + 1]
        a, b, c = (
            word_at(text, start, end),
            word_at(text, start + 8, end),
            word_at(text, start + 16, end),
        )
        size = uint64(end - start)
        if size == last_size and not (a ^ last_a) | (b ^ last_b) | (c ^ last_c):
            numbers[row] = last_number  # Sorted rows come in runs.
            continue
        hashed = ((a * _GOLDEN >> uint64(29)) + b + a) * _GOLDEN + c + size
        for position in range(start + 8 * _HEAD_WORDS, end, 8):
            hashed = (hashed ^ (hashed >> uint64(29))) * _GOLDEN + word_at(text, position, end)
        hashed = (hashed ^ (hashed >> uint64(32))) * _GOLDEN >> uint64(32)
        place = hashed & last
        while index[place]:
            at = uint64((int64(index[place]) - 1) * _ENTRY_WORDS)
            differs = (entries[at] ^ a) | (entries[at + uint64(1)] ^ b)
            differs |= (entries[at + uint64(2)] ^ c) | (entries[at + uint64(3)] ^ size)
            if size > 8 * _HEAD_WORDS and not differs:
                shift = offsets[entries[at + uint64(4)]] - start
                for position in range(start + 8 * _HEAD_WORDS, end, 8):
                    differs |= word_at(text, position, end) ^ word_at(
                        text, position + shift, end + shift
                    )
            if not differs:
                break
            place = (place + uint64(1)) & last
        if not index[place]:
            at = uint64(count * _ENTRY_WORDS)
            if at == len(entries):
                return row, count
            entries[at], entries[at + uint64(1)], entries[at + uint64(2)] = a, b, c
            entries[at + uint64(3)], entries[at + uint64(4)] = size, row
            entries[at + uint64(5)] = hashed
            count += 1
            index[place] = count
        numbers[row] = last_number = int64(index[place]) - 1
        last_a, last_b, last_c = a, b, c
        last_size = size if size <= 8 * _HEAD_WORDS else _NO_SIZE
    return len(numbers), count
