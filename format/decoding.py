"""Codes into their cached width, and out of it as Arrow values, a small piece at a time."""

from typing import Any

import numpy as np
import pyarrow as pa
from numba import int64, uint64
from numpy.typing import NDArray

from stylobate.format.coding import Linear
from stylobate.format.ordinals import (
    INT64_MAX,
    NEGATIVE_NANS,
    Mask,
    Ordinals,
    from_buffers,
    from_ordinals,
)
from stylobate.runtime.kernels import helper, inlined, kernel

Bytes = NDArray[np.uint8]
AnyCodes = NDArray[np.unsignedinteger[Any]]

_PIECE_VALUES = 1024
_NO_TABLE = np.empty(0, np.int64)
_ORDINALS = pa.int64()
_INDIRECT_IDS = {pa.bool_().id, pa.float32().id, pa.uint64().id}  # These go by way of ordinals.
_DOUBLE_ID = pa.float64().id


def decode_ordinals(
    codes: AnyCodes, coding: Linear | Ordinals, valid: Mask | None, type_: pa.DataType
) -> pa.Array:
    """The values of contiguous codes. A table must have an entry for each, NULL's included."""
    is_direct = type_.id not in _INDIRECT_IDS
    width = (type_ if is_direct else _ORDINALS).byte_width
    out = np.empty(len(codes) * width, np.uint8)
    base, step, table = (
        (coding.base, coding.step, _NO_TABLE) if isinstance(coding, Linear) else (0, 1, coding)
    )
    is_double = type_.id == _DOUBLE_ID
    _decode(codes.view(np.uint8), codes.itemsize, base, step, table, is_double, out, width)
    if is_direct:
        return from_buffers(type_, len(codes), valid, out)
    return from_ordinals(out.view(np.int64), valid, type_)


@inlined
def _widen(codes: Any, first: int, count: int, base: int, step: int, words: Any) -> None:
    for i in range(uint64(count)):
        words[i] = uint64(codes[uint64(first) + i]) * uint64(step) + uint64(base)


@inlined
def _narrow(words: Any, first: int, count: int, out: Any) -> None:
    for i in range(uint64(count)):
        out[uint64(first) + i] = words[i]


@helper
def _store(words: Any, first: int, count: int, out: Bytes, width: int) -> None:
    if width == 1:
        _narrow(words, first, count, out)
    elif width == 2:
        _narrow(words, first, count, out.view(np.uint16))
    elif width == 4:
        _narrow(words, first, count, out.view(np.uint32))
    else:
        _narrow(words, first, count, out.view(np.uint64))


@kernel("void(uint64[::1], uint8[::1], int64, uint64[::1], int64)", eager=True)
def narrow_codes(codes: Any, out: Bytes, width: int, zones: Any, zone_rows: int) -> None:
    """Store codes in `width` bytes each, and the least and greatest of each `zone_rows`."""
    for first in range(0, len(codes), zone_rows):
        words = codes[first : first + zone_rows]
        low = high = words[0]
        for i in range(uint64(len(words))):
            low, high = min(low, words[i]), max(high, words[i])
        zones[2 * first // zone_rows], zones[2 * first // zone_rows + 1] = low, high
        _store(words, first, len(words), out, width)


@kernel("void(ro(uint8), int64, int64, uint64, ro(int64), boolean, uint8[::1], int64)", eager=True)
def _decode(
    codes: Bytes,
    code_width: int,
    base: int,
    step: int,
    table: Ordinals,
    is_double: bool,
    out: Bytes,
    width: int,
) -> None:
    words, total = np.empty(_PIECE_VALUES, np.uint64), len(codes) // code_width
    for first in range(0, total, _PIECE_VALUES):
        count = min(_PIECE_VALUES, total - first)
        if code_width == 1:
            _widen(codes, first, count, base, step, words)
        elif code_width == 2:
            _widen(codes.view(np.uint16), first, count, base, step, words)
        elif code_width == 4:
            _widen(codes.view(np.uint32), first, count, base, step, words)
        else:
            _widen(codes.view(np.uint64), first, count, base, step, words)
        if len(table):
            for i in range(uint64(count)):
                words[i] = table[words[i]]
        if is_double:
            for i in range(uint64(count)):
                ordered = int64(words[i] + uint64(NEGATIVE_NANS))
                words[i] = ordered ^ ((ordered >> 63) & INT64_MAX)
        if width <= 8:
            _store(words, first, count, out, width)
        else:
            halves = out.view(np.int64)[2 * first :]
            for i in range(uint64(count)):
                halves[uint64(2) * i] = words[i]
                halves[uint64(2) * i + uint64(1)] = int64(words[i]) >> 63
