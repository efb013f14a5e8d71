"""When two rows are the same: by SQL's equality for keys, and bit for bit for deletes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.catalog.deletes import Mask, Positions
from stylobate.format.coding import estimate_distinct
from stylobate.format.ordering import sort_indices
from stylobate.format.ordinals import contiguous
from stylobate.scan.request import TRUE, And, Column, In, IsNull, Or, Predicate
from stylobate.scan.run import can_filter

_HASHED_FREELY = 1 << 14


def comparable(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A flat column in a form where Arrow's equality is SQL's: one zero, and NaN equals NaN."""
    array = contiguous(column)
    if pa.types.is_floating(array.type):
        nan = pa.scalar(float("nan"), array.type)
        array = pc.if_else(pc.is_nan(array), nan, pc.add(array, pa.scalar(0, array.type)))
    return _bits(array)


def _bits(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return array.storage
    if pa.types.is_floating(array.type) or pa.types.is_interval(array.type):
        return array.view(pa.binary(array.type.byte_width))
    return array


def differs_from_previous(columns: Sequence[pa.ChunkedArray]) -> Mask:
    """For each row but the first. NULL counts as equal to NULL."""
    differs = np.zeros(max(0, len(columns[0]) - 1), np.bool_)
    for array in map(comparable, columns):
        unequal = pc.not_equal(array[1:], array[:-1])
        if array.null_count:
            unequal = pc.coalesce(unequal, pc.xor(array[1:].is_null(), array[:-1].is_null()))
        differs |= np.asarray(unequal)
    return differs


def first_equal_rows(columns: Sequence[pa.ChunkedArray]) -> Positions:
    """For each row, the first with the same key. A key with a NULL equals no other."""
    positions = np.arange(len(columns[0]))
    order = sort_indices(columns)
    ordered = columns if order is None else [column.take(order) for column in columns]
    starts = np.append(True, differs_from_previous(ordered))[: len(positions)]
    firsts = np.maximum.accumulate(positions * starts)
    if order is not None:  # The sort is stable, so each key's first row leads its stretch.
        firsts[order] = order[firsts]
    for column in columns:
        if column.null_count:
            firsts = np.where(np.asarray(column.is_null()), positions, firsts)
    return firsts


def row_codes(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Positions:
    """Small numbers that are equal exactly where the rows are identical."""
    codes = _value_codes(contiguous(columns[0]))
    for column in columns[1:]:
        more = _value_codes(contiguous(column))
        codes = _value_codes(pa.array(codes * (int(more.max(initial=0)) + 1) + more))
    return codes


def _value_codes(array: pa.Array) -> Positions:
    if pa.types.is_struct(array.type):
        return row_codes([array.is_null(), *array.flatten()])
    if pa.types.is_nested(array.type):
        array = _lists_as_bytes(array.cast(pa.list_(array.type.field(0))))
    encoded = pc.dictionary_encode(_bits(array), null_encoding="encode")
    return np.asarray(encoded.indices, np.int64)


def _lists_as_bytes(lists: pa.Array) -> pa.Array:
    """Each list as the bytes of its elements' codes."""
    codes = _value_codes(lists.flatten())
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)
    offsets = np.append(0, np.cumsum(lengths)) * codes.itemsize
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(codes)]
    packed = pa.Array.from_buffers(pa.large_binary(), len(lists), buffers)
    return pc.if_else(lists.is_null(), None, packed)


def among(columns: Sequence[Column], rows: pa.Table) -> Predicate:
    """A filter that lets at least these rows through, and prunes as much as it can."""
    terms: list[Predicate] = []
    for column, values in zip(columns, rows.columns, strict=True):
        if can_filter(column.type):
            present = contiguous(values.drop_null())
            bits = _bits(present)
            if len(bits) < _HASHED_FREELY or estimate_distinct(bits) < len(bits) / 4:
                present = pc.unique(bits).view(present.type)
            is_in = In(column, present)
            options = [is_in] * bool(len(present)) + [IsNull(column)] * bool(values.null_count)
            terms.append(options[0] if len(options) == 1 else Or(tuple(options)))
    return And(tuple(terms)) if terms else TRUE
