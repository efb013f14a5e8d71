"""Whole-column steps that the value formats share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.format.types import BLOB, VARCHAR, is_list
from stylobate.runtime.kernels import inlined
from stylobate.runtime.pool import parallel_map

CAST = pc.get_function("cast")  # Called directly, it takes half the time on a few values.
_MANY_COLUMNS, _FEW_ROWS = 32, 2048
_PARALLEL_VALUES_MIN = 1 << 14
_TO_TEXT = pc.CastOptions(VARCHAR)


def as_text(array: pa.Array) -> pa.Array:
    """Arrow's own text for each value."""
    return CAST.call([array], _TO_TEXT)


def each_column(encode: Callable[[pa.Array], pa.Array], batch: pa.RecordBatch) -> list[pa.Array]:
    """Many short columns go a type at a time, since a call costs as much as 100 values do."""
    arrays, row_count = batch.columns, batch.num_rows
    if len(arrays) < _MANY_COLUMNS or row_count > _FEW_ROWS:
        return list(map(encode, arrays))
    places: dict[int | str, list[int]] = defaultdict(list)
    for place, array in enumerate(arrays):
        places[place if array.type.num_fields else str(array.type)].append(place)

    def encode_alike(alike: list[int]) -> None:
        whole = encode(pa.concat_arrays([arrays[place] for place in alike]))
        for number, place in enumerate(alike):
            arrays[place] = whole.slice(number * row_count, row_count)

    if len(arrays) * row_count >= _PARALLEL_VALUES_MIN:
        parallel_map(encode_alike, list(places.values()))
    else:
        for alike in places.values():
            encode_alike(alike)
    return list(arrays)


def stacked(
    arrays: Sequence[pa.Array],
) -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.uint8]]:
    """The offsets, bytes and validity bits (or none) of large string arrays, end to end."""
    whole = pa.concat_arrays(arrays)
    validity, offsets, data = whole.buffers()
    return (
        np.frombuffer(offsets, np.int64, len(whole) + 1),
        np.frombuffer(data or b"", np.uint8),
        np.frombuffer(validity or b"", np.uint8),
    )


def from_bytes(offsets: NDArray[np.int64], data: Any, type_: pa.DataType = BLOB) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(type_, len(offsets) - 1, buffers)


def from_records(records: NDArray[Any], type_: pa.DataType = BLOB) -> pa.Array:
    """One value per row of a numpy array, made of that row's bytes."""
    size_bytes = records.nbytes // max(len(records), 1)
    offsets = np.arange(len(records) + 1, dtype=np.int64) * size_bytes
    return from_bytes(offsets, np.ascontiguousarray(records).reshape(-1).view(np.uint8), type_)


def with_nulls_of(source: pa.Array, array: pa.Array) -> pa.Array:
    """`array`, which has no NULLs and no offset, made NULL where `source` is."""
    if not source.null_count:
        return array
    validity = source.is_valid().buffers()[1]
    return pa.Array.from_buffers(array.type, len(array), [validity, *array.buffers()[1:]])


def joined(*parts: pa.Array | str | bytes) -> pa.Array:
    """Concatenate columns and constants of one kind. A NULL part makes the whole NULL."""
    type_ = next(part.type for part in parts if isinstance(part, pa.Array))
    typed = [part if isinstance(part, pa.Array) else pa.scalar(part, type_) for part in parts]
    return pc.binary_join_element_wise(*typed, pa.scalar("", type_))


def joined_lists(lists: pa.Array, elements: pa.Array, separator: str) -> pa.Array:
    """Each list's share of `elements`, which stand for `lists.flatten()`, concatenated."""
    offsets = np.concatenate([[0], np.cumsum(list_lengths(lists))])
    grouped = pa.LargeListArray.from_arrays(offsets, elements)
    return with_nulls_of(lists, pc.binary_join(grouped, pa.scalar(separator, elements.type)))


def list_lengths(lists: pa.Array) -> NDArray[np.int64]:
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def patched(
    array: pa.Array, is_odd: Any, originals: Any, rewrite: Callable[[Any], object]
) -> pa.Array:
    """Replace the rare values that Arrow's kernels get wrong with `rewrite(original)`."""
    if array.null_count:
        is_odd = pc.and_kleene(is_odd, array.is_valid())
    is_odd = np.asarray(is_odd)
    if not is_odd.any():
        return array
    odd = originals[is_odd] if isinstance(originals, np.ndarray) else originals.filter(is_odd)
    replacements = pa.array(map(rewrite, odd.tolist()), array.type)
    return pc.replace_with_mask(array, pa.array(is_odd), replacements)


def with_leaves(type_: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The same nesting around other scalar types."""
    if pa.types.is_map(type_):
        return pa.map_(with_leaves(type_.key_type, change), with_leaves(type_.item_type, change))
    if is_list(type_):
        return pa.list_(with_leaves(type_.value_type, change))
    if pa.types.is_struct(type_):
        return pa.struct([(field.name, with_leaves(field.type, change)) for field in type_])
    return change(type_)


@inlined
def is_null_at(validity: NDArray[np.uint8], cell: int) -> bool:
    """An empty bitmap means that nothing is NULL."""
    return len(validity) > 0 and not validity[np.uint64(cell >> 3)] >> (cell & 7) & 1
