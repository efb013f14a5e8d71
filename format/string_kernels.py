"""Numbering, taking, ordering and bounding byte strings, quicker than Arrow does for short ones."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import int64, uint64
from numpy.typing import NDArray

from stylobate.format.intrinsics import (
    LANES,
    count_same,
    load_word,
    natural,
    prefetch,
    store_word,
    swap_bytes,
    word_at,
)
from stylobate.format.ordinals import Mask, Ordinals, from_buffers, string_buffers, valid_mask
from stylobate.runtime.kernels import inlined, kernel

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NO_SIZE = np.uint64(1 << 63)
_CODE_TYPES = {1: pa.uint8(), 2: pa.uint16(), 4: pa.uint32(), 8: pa.int64()}
_take = pc.get_function("array_take")
_QUICK_ROWS_MIN = 1024
_ORDER_PASSES_MAX = 5
_SMALL_GROUP_MAX = 12
_TAGGED_ROWS_MAX = 1 << 28  # Or a row's and a group's numbers leave no room for a byte.
_CACHED_ENTRIES_MAX = 1 << 15
_AHEAD = 16  # A power of two.
_SHORT_WORDS = 4
_SHARED_BYTES_MAX = 48
_HEAD_WORDS = 3  # A string's first words are kept in its entry, and compared without branches.
# For each size up to a head's, the bytes of its words that such a string fills.
_HEAD_MASKS = (255 * np.tri(8 * _HEAD_WORDS + 1, 8 * _HEAD_WORDS, -1, np.uint8)).ravel().view("u8")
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
    """The order of strings without NULLs.

    numpy sorts a few bytes of each, then a few more of those that tie. Arrow sorts the last ties.
    """
    if not _QUICK_ROWS_MIN <= len(strings) < _TAGGED_ROWS_MAX:
        return np.asarray(pc.sort_indices(strings))
    row_bits = len(strings).bit_length()
    order, tied = np.arange(len(strings), dtype=np.uint64), np.arange(len(strings))
    edges = np.array([0, len(strings)])  # In `tied`, of the groups that are alike so far.
    for _ in range(_ORDER_PASSES_MAX):
        tagged = order[tied]
        _tag_rows(*string_buffers(strings), edges, (len(edges) - 1).bit_length(), row_bits, tagged)
        tagged.sort()
        order[tied] = tagged & (1 << row_bits) - 1
        tagged >>= row_bits
        follows = np.concatenate([[False], tagged[1:] == tagged[:-1], [False]])
        kept = np.flatnonzero(follows[:-1] | follows[1:])
        tied, edges = tied[kept], np.append(np.flatnonzero(~follows[kept]), len(kept))
        if len(tied) < _QUICK_ROWS_MIN:
            break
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


@inlined
def _span(offsets: Ordinals, row: int) -> tuple[int, int]:
    return offsets[row], offsets[row + uint64(1)] - offsets[row]


@inlined
def _count_shared(text: Bytes, start: int, other: int, most: int) -> int:
    """How many bytes, up to `most`, are alike from the two places on."""
    count = 0
    while count < most and max(start, other) + count + LANES <= len(text):
        same = count_same(text, start + count, text, other + count)
        count += same
        if same < LANES:
            return min(count, most)
    while count < most and text[start + count] == text[other + count]:
        count += 1
    return min(count, most)


@inlined
def _are_alike(text: Bytes, start: int, other: int, size: int) -> bool:
    return size <= 0 or _count_shared(text, start, other, size) == size


@inlined
def _precedes(offsets: Ordinals, text: Bytes, row: int, other_row: int) -> bool:
    (start, size), (other, other_size) = _span(offsets, row), _span(offsets, other_row)
    shared = _count_shared(text, start, other, min(size, other_size))
    if shared == min(size, other_size):
        return size < other_size
    return bool(text[start + shared] < text[other + shared])


@kernel("void(ro(int64), ro(uint8), ro(int64), uint64, uint64, uint64[::1])")
def _tag_rows(
    offsets: Ordinals, text: Bytes, edges: Ordinals, group_bits: int, row_bits: int, rows: Words
) -> None:
    """Put above each row its group's number, and what fits of the bytes where the group parts.

    A small group is sorted here, and gets its ranks instead.
    """
    for group in range(len(edges) - 1):
        first, stop = edges[group], edges[group + 1]
        is_small = stop - first <= _SMALL_GROUP_MAX
        model, shared = _span(offsets, rows[first])
        for at in range(first + 1, stop):
            row, place = rows[at], at
            while is_small and place > first and _precedes(offsets, text, row, rows[place - 1]):
                rows[place], rows[place - 1], place = rows[place - 1], row, place - 1
            if not is_small:
                start, size = _span(offsets, row)
                shared = _count_shared(text, start, model, min(shared, size))
        for at in range(first, stop):
            head = uint64(at - first)
            if not is_small:
                start, size = _span(offsets, rows[at])
                head = swap_bytes(word_at(text, start + shared, start + size))
                head >>= group_bits + row_bits
            rows[at] |= uint64(group) << (uint64(64) - group_bits) | head << row_bits


@inlined
def _first_words(text: Bytes, start: int, end: int) -> tuple[Any, Any, Any]:
    if start + 8 * _HEAD_WORDS > len(text):
        return (
            word_at(text, start, end),
            word_at(text, start + 8, end),
            word_at(text, start + 16, end),
        )
    at = natural(min(end - start, 8 * _HEAD_WORDS) * _HEAD_WORDS)
    return (
        load_word(text, start) & _HEAD_MASKS[at],
        load_word(text, start + 8) & _HEAD_MASKS[at + 1],
        load_word(text, start + 16) & _HEAD_MASKS[at + 2],
    )


@inlined
def _hash(text: Bytes, start: int, end: int, first_words: tuple[Any, Any, Any]) -> Any:
    a, b, c = first_words
    hashed = ((a * _GOLDEN >> uint64(29)) + b + a) * _GOLDEN + c + uint64(end - start)
    for position in range(start + 8 * _HEAD_WORDS, end, 8):
        hashed = (hashed ^ (hashed >> uint64(29))) * _GOLDEN + word_at(text, position, end)
    return (hashed ^ (hashed >> uint64(32))) * _GOLDEN >> uint64(32)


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
    last_number = last_tail = 0
    # A table too large for the cache has its slots fetched ahead, and then their entries.
    looks_ahead, hashes = count > _CACHED_ENTRIES_MAX, np.zeros(2 * _AHEAD, np.uint64)
    for row in range(natural(first_row), len(numbers)):
        if looks_ahead and row + _AHEAD < len(numbers) and numbers[row + _AHEAD] >= 0:
            start, end = offsets[row + _AHEAD], offsets[row + _AHEAD + 1]
            hashed = _hash(text, start, end, _first_words(text, start, end))
            hashes[row + _AHEAD & 2 * _AHEAD - 1] = hashed
            prefetch(int64(index.ctypes.data) + 4 * int64(hashed & last))
            entry = int64(index[hashes[row + _AHEAD // 2 & 2 * _AHEAD - 1] & last]) - 1
            prefetch(int64(entries.ctypes.data) + 8 * _ENTRY_WORDS * entry + 16)
        if numbers[row] < 0:
            continue
        start, end = offsets[row], offsets[row + 1]
        a, b, c = _first_words(text, start, end)
        size = uint64(end - start)
        tail, tail_size = start + 8 * _HEAD_WORDS, end - start - 8 * _HEAD_WORDS
        starts_alike = size == last_size and not (a ^ last_a) | (b ^ last_b) | (c ^ last_c)
        if starts_alike and _are_alike(text, tail, last_tail, tail_size):
            numbers[row] = last_number  # Sorted rows come in runs.
            continue
        is_hashed = looks_ahead and row >= first_row + _AHEAD
        hashed = hashes[row & 2 * _AHEAD - 1] if is_hashed else _hash(text, start, end, (a, b, c))
        place = hashed & last
        while index[place]:
            at = uint64((int64(index[place]) - 1) * _ENTRY_WORDS)
            differs = (entries[at] ^ a) | (entries[at + uint64(1)] ^ b)
            differs |= (entries[at + uint64(2)] ^ c) | (entries[at + uint64(3)] ^ size)
            if not differs and (
                tail_size <= 0
                or _are_alike(
                    text, tail, offsets[entries[at + uint64(4)]] + 8 * _HEAD_WORDS, tail_size
                )
            ):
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
        last_a, last_b, last_c, last_size, last_tail = a, b, c, size, tail
    return len(numbers), count
