"""Moves between Arrow arrays and the numpy buffers that the kernels work on."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format import ordinals
from stylobate.format.types import BLOB, VARCHAR

Bytes: TypeAlias = NDArray[np.uint8]
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


def text_buffers(strings: pa.Array) -> tuple[Bytes, Integers]:
    """The bytes of a large string or binary array, and its offsets into them, which start at 0."""
    if strings.type not in (VARCHAR, BLOB):
        raise TypeError(f"expected text, but found {strings.type}")
    offsets, text = ordinals.string_buffers(strings)
    return text[offsets[0] : offsets[-1]], offsets - offsets[0] if offsets[0] else offsets


def from_buffers(type_: pa.DataType, valid: Mask, *buffers: NDArray[Any]) -> pa.Array:
    return ordinals.from_buffers(type_, len(valid), None if valid.all() else valid, *buffers)


def strings_from(text: Bytes, offsets: Integers, valid: Mask) -> pa.Array:
    return from_buffers(VARCHAR, valid, offsets, text[: offsets[-1]])


def valid_mask(array: pa.Array) -> Mask:
    mask = ordinals.valid_mask(array)
    return np.ones(len(array), np.bool_) if mask is None else mask


def offsets_of(lengths: NDArray[Any]) -> Integers:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def spread(values: pa.Array, positions: NDArray[Any], count: int) -> pa.Array:
    """`count` entries: `values` at `positions`, and NULL elsewhere."""
    sources = np.full(count, -1, np.int64)
    sources[positions] = np.arange(len(values))
    return values.take(from_buffers(pa.int64(), sources >= 0, sources))


def lists_from(offsets: Integers, elements: pa.Array, valid: Mask) -> pa.Array:
    mask = None if valid.all() else pa.array(~valid)
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), elements, mask=mask)
