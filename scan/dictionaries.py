"""One sorted dictionary for a column over many containers, so that ids mean the same in all."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.intrinsics import append_bytes, swap_bytes, word_at
from stylobate.format.leaves import CodedLeaf
from stylobate.format.ordinals import Ordinals, from_buffers, string_buffers
from stylobate.format.types import BLOB
from stylobate.runtime.kernels import kernel
from stylobate.runtime.pool import parallel_map

Bytes = NDArray[np.uint8]

_SMALL_ENTRY_COUNT = 4096


@dataclass(frozen=True, slots=True)
class Dictionary:
    entries: pa.Array
    # By leaf serial: each code's index in `entries`, then NULL's; None if they are the same.
    ids: dict[int, Ordinals | None]

    @property
    def nbytes(self) -> int:
        tables = (table.nbytes for table in self.ids.values() if table is not None)
        return int(self.entries.nbytes + sum(tables))


def shared_dictionary(leaves: Sequence[CodedLeaf]) -> Dictionary:
    """Merged in two cached stages, so that new rows in memory do not redo the stored ones."""
    stored = [leaf for leaf in leaves if leaf.shelf.cache is not None]
    fresh = [leaf for leaf in leaves if leaf.shelf.cache is None]
    if not stored or not fresh:
        return _cached(leaves, [])
    return _cached(fresh, [_cached(stored, [])], stored)


def _cached(
    leaves: Sequence[CodedLeaf], merged: list[Dictionary], merged_leaves: Sequence[CodedLeaf] = ()
) -> Dictionary:
    def build() -> Dictionary:
        is_small = sum(leaf.code_count for leaf in leaves) <= _SMALL_ENTRY_COUNT
        own = list(map(_of_leaf, leaves)) if is_small else parallel_map(_of_leaf, leaves)
        return _merge([*merged, _merge(own)])

    if len(leaves) == 1 and not merged:
        return build()
    everyone = [*merged_leaves, *leaves]
    if everyone[0].shelf.cache is None:  # Such a shelf never forgets.
        return build()
    return everyone[0].shelf.get(tuple(leaf.serial for leaf in everyone), build)


def _of_leaf(leaf: CodedLeaf) -> Dictionary:
    return Dictionary(leaf.dictionary, {leaf.serial: None})


def _merge(inputs: list[Dictionary]) -> Dictionary:
    if len(inputs) == 1:
        return inputs[0]
    halves = [inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]]
    is_small = sum(len(each.entries) for each in inputs) <= _SMALL_ENTRY_COUNT
    left, right = map(_merge, halves) if is_small else parallel_map(_merge, halves)
    if left.entries.equals(right.entries):
        return Dictionary(left.entries, left.ids | right.ids)
    entries, *moves = union(left.entries, right.entries)
    ids: dict[int, Ordinals | None] = {
        serial: move if table is None else move.take(table)
        for side, move in zip((left, right), moves, strict=True)
        for serial, table in side.ids.items()
    }
    return Dictionary(entries, ids)


def extended(left: pa.Array, right: pa.Array) -> tuple[pa.Array, Ordinals | None, Ordinals | None]:
    """`union`, with no copy where one side is a constant that the other has. None moves nothing."""
    for large, small in ((left, right), (right, left)):
        if len(small) == 1 and large.type == BLOB:
            place = bisect.bisect_left(large, wanted := small[0].as_py(), key=lambda s: s.as_py())
            if place < len(large) and large[place].as_py() == wanted:
                move = np.array([place, len(large)])
                return (large, None, move) if large is left else (large, move, None)
    return union(left, right)


def union(left: pa.Array, right: pa.Array) -> tuple[pa.Array, Ordinals, Ordinals]:
    """The merged entries, and where each side's entries and its NULL go."""
    left_ids, right_ids = np.empty(len(left) + 1, np.int64), np.empty(len(right) + 1, np.int64)
    if left.type == BLOB:
        sides = *string_buffers(left), *string_buffers(right)
        offsets = np.empty(len(left) + len(right) + 1, np.int64)
        text = np.empty(len(sides[1]) + len(sides[3]), np.uint8)
        count = _merge_strings(*sides, left_ids, right_ids, offsets, text)
        kept = text[: offsets[count]]
        kept = kept.copy() if 4 * len(kept) < 3 * len(text) else kept
        entries = from_buffers(BLOB, count, None, offsets[: count + 1], kept)
    else:
        both = np.concatenate([left.to_numpy(), right.to_numpy()])
        both.sort(kind="stable")
        merged = both[np.append(True, both[1:] != both[:-1])]
        left_ids[:-1] = merged.searchsorted(left.to_numpy())
        right_ids[:-1] = merged.searchsorted(right.to_numpy())
        entries = from_buffers(pa.int64(), len(merged), None, merged)
    left_ids[-1] = right_ids[-1] = len(entries)
    return entries, left_ids, right_ids


@kernel(
    "int64(ro(int64), ro(uint8), ro(int64), ro(uint8), int64[::1], int64[::1], int64[::1],"
    " uint8[::1])",
    eager=True,
)
def _merge_strings(
    left_offsets: Ordinals,
    left_bytes: Bytes,
    right_offsets: Ordinals,
    right_bytes: Bytes,
    left_ids: Ordinals,
    right_ids: Ordinals,
    offsets: Ordinals,
    text: Bytes,
) -> int:
    """Write the entries of both in order, each once, and give their number."""
    left = right = count = offsets[0] = 0
    left_count, right_count = len(left_ids) - 1, len(right_ids) - 1
    while left < left_count or right < right_count:
        order = (left == left_count) - (right == right_count)
        left_start, left_end = left_offsets[left], left_offsets[min(left + 1, left_count)]
        right_start, right_end = right_offsets[right], right_offsets[min(right + 1, right_count)]
        left_size, right_size = left_end - left_start, right_end - right_start
        if order == 0:
            order = left_size - right_size
            for byte in range(0, min(left_size, right_size), 8):
                ours = swap_bytes(word_at(left_bytes, left_start + byte, left_end))
                theirs = swap_bytes(word_at(right_bytes, right_start + byte, right_end))
                if ours != theirs:
                    order = -1 if ours < theirs else 1
                    break
        if order <= 0:
            end = append_bytes(text, offsets[count], left_bytes, left_start, left_size)
            left_ids[left] = count
            left += 1
        else:
            end = append_bytes(text, offsets[count], right_bytes, right_start, right_size)
        if order >= 0:
            right_ids[right] = count
            right += 1
        count += 1
        offsets[count] = end
    return count
