"""One sorted dictionary for a column over many containers, so that ids mean the same in all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numba import uint64
from numpy.typing import NDArray

from stylobate.format.leaves import CodedLeaf
from stylobate.format.ordinals import Ordinals, from_buffers, string_buffers
from stylobate.format.types import BLOB
from stylobate.runtime.kernels import kernel
from stylobate.runtime.pool import parallel_map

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
        own = [Dictionary(leaf.dictionary, {leaf.serial: None}) for leaf in leaves]
        return _merge([*merged, _merge(own)])

    if len(leaves) == 1 and not merged:
        return build()
    everyone = [*merged_leaves, *leaves]
    if everyone[0].shelf.cache is None:  # Such a shelf never forgets.
        return build()
    return everyone[0].shelf.get(tuple(leaf.serial for leaf in everyone), build)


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


def union(left: pa.Array, right: pa.Array) -> tuple[pa.Array, Ordinals, Ordinals]:
    """The merged entries, and where each side's entries and its NULL go."""
    left_ids, right_ids = np.empty(len(left) + 1, np.int64), np.empty(len(right) + 1, np.int64)
    if left.type == BLOB:
        count = _merge_strings(*string_buffers(left), *string_buffers(right), left_ids, right_ids)
        picks = np.empty(count, np.int64)
        picks[right_ids[:-1]] = np.arange(len(left), len(left) + len(right))
        picks[left_ids[:-1]] = np.arange(len(left))
        entries = pa.concat_arrays([left, right]).take(picks)
    else:
        both = np.concatenate([left.to_numpy(), right.to_numpy()])
        both.sort(kind="stable")
        merged = both[np.append(True, both[1:] != both[:-1])]
        left_ids[:-1] = merged.searchsorted(left.to_numpy())
        right_ids[:-1] = merged.searchsorted(right.to_numpy())
        entries = from_buffers(pa.int64(), len(merged), None, merged)
    left_ids[-1] = right_ids[-1] = len(entries)
    return entries, left_ids, right_ids


@kernel("int64(ro(int64), ro(uint8), ro(int64), ro(uint8), int64[::1], int64[::1])", eager=True)
def _merge_strings(
    left_offsets: Ordinals,
    left_bytes: NDArray[np.uint8],
    right_offsets: Ordinals,
    right_bytes: NDArray[np.uint8],
    left_ids: Ordinals,
    right_ids: Ordinals,
) -> int:
    left = right = count = 0
    left_count, right_count = len(left_ids) - 1, len(right_ids) - 1
    while left < left_count or right < right_count:
        order = (left == left_count) - (right == right_count)
        if order == 0:
            left_start, right_start = left_offsets[left], right_offsets[right]
            left_size = left_offsets[left + 1] - left_start
            right_size = right_offsets[right + 1] - right_start
            order = left_size - right_size
            for byte in range(min(left_size, right_size)):
                ours = left_bytes[uint64(left_start + byte)]
                theirs = right_bytes[uint64(right_start + byte)]
                if ours != theirs:
                    order = -1 if ours < theirs else 1
                    break
        if order <= 0:
            left_ids[left] = count
            left += 1
        if order >= 0:
            right_ids[right] = count
            right += 1
        count += 1
    return count
