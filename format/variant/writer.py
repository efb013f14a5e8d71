"""Writes columns of strings and of doubles as canonical JSON text."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import uint64

from stylobate.format.intrinsics import LANES, append_bytes, count_plain, natural
from stylobate.format.types import VARCHAR
from stylobate.format.variant.buffers import (
    strings_from,
    text_buffers,
    valid_mask,
)
from stylobate.format.variant.tokeniser import MINUS, QUOTE, ZERO
from stylobate.runtime.kernels import kernel

# How each byte is written inside a string.
_SPELLINGS = [json.dumps(chr(byte), ensure_ascii=False)[1:-1].encode() for byte in range(128)]
_SPELLINGS += [bytes([byte]) for byte in range(128, 256)]
ESCAPE_SIZES = np.array([len(spelling) for spelling in _SPELLINGS], np.int64)
ESCAPES = np.array([list(spelling.ljust(6)) for spelling in _SPELLINGS], np.uint8)
_QUICK_DIGITS = 15
_POWERS = np.array([float(10**power) for power in range(_QUICK_DIGITS + 1)])
_POINT = ord(".")


def text_scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, VARCHAR)


def quote(strings: pa.Array) -> pa.Array:
    """Each string as a JSON string."""
    text, offsets = text_buffers(strings)
    out = np.empty(_escaped_size(text) + 2 * len(strings), np.uint8)
    out_offsets = np.empty(len(offsets), np.int64)
    valid = valid_mask(strings)
    _quote(text, offsets, valid, out, out_offsets)
    return strings_from(out, out_offsets, valid)


def print_doubles(values: pa.Array, *, with_point: bool = True) -> pa.Array:
    """The shortest digits that give the value back. A point tells a whole one from an integer."""
    if values.type != pa.float64():
        raise TypeError(f"expected doubles, but found {values.type}")
    numbers = values.to_numpy(zero_copy_only=False)  # NULL is NaN.
    out = np.empty((len(values) - values.null_count + 1) * (_QUICK_DIGITS + 3), np.uint8)
    offsets = np.empty(len(values) + 1, np.int64)
    _print_short(numbers, int(with_point), out, offsets)
    is_short = offsets[1:] != offsets[:-1]
    if not with_point and 2 * np.count_nonzero(is_short) < len(values) - values.null_count:
        return values.cast(VARCHAR)
    short, is_long = strings_from(out, offsets, is_short), valid_mask(values) & ~is_short
    if not is_long.any():
        return short
    long = values.filter(is_long)
    printed = long.cast(VARCHAR)
    if with_point:
        pointed = pc.binary_join_element_wise(printed, text_scalar(".0"), text_scalar(""))
        printed = pc.if_else(pc.equal(pc.floor(long), long), pointed, printed)
    places = np.where(is_long, len(values) + np.cumsum(is_long) - 1, np.arange(len(values)))
    return pa.concat_arrays([short, printed]).take(places)


@kernel("void(ro(float64), int64, uint8[::1], int64[::1])")
def _print_short(numbers: Any, places_min: int, out: Any, offsets: Any) -> None:
    """Those that have at most 15 digits and that Arrow would print with no exponent.

    Such digits and their power of ten are exact as doubles, so dividing them rounds as parsing
    does, and no fewer digits give the same double.
    """
    at = offsets[0] = 0
    for index in range(len(numbers)):
        size = abs(numbers[index])
        if 1e-5 <= size < 1e10 or size == 0:
            whole_digits = 0
            while size >= _POWERS[whole_digits]:
                whole_digits += 1
            places = _QUICK_DIGITS - whole_digits
            digits = uint64(np.rint(size * _POWERS[places]))
            if digits / _POWERS[places] == size:
                if places > 8 and digits % uint64(10**8) == 0:
                    digits, places = digits // uint64(10**8), places - 8
                while places > places_min and digits % uint64(10) == 0:
                    digits, places = digits // uint64(10), places - 1
                out[at] = MINUS
                first = at + np.signbit(numbers[index])
                at = first + max(whole_digits, 1) + (places > 0) + places
                for place in range(at - 1, first - 1, -1):
                    if places and place == at - 1 - places:
                        out[natural(place)] = _POINT
                    else:
                        out[natural(place)] = ZERO + digits % uint64(10)
                        digits //= uint64(10)
        offsets[index + 1] = at


@kernel("int64(ro(uint8))")
def _escaped_size(text: Any) -> int:
    special = 0
    for index in range(len(text)):
        special += (text[index] < 0x20) | (text[index] == QUOTE) | (text[index] == 0x5C)
    return len(text) + 5 * special


@kernel("void(ro(uint8), ro(int64), ro(boolean), uint8[::1], int64[::1])")
def _quote(text: Any, offsets: Any, valid: Any, out: Any, out_offsets: Any) -> None:
    at = out_offsets[0] = 0
    for index in range(len(valid)):
        if valid[index]:
            position, end = offsets[index], offsets[index + 1]
            out[at] = QUOTE
            at += 1
            while position < end:
                plain = count_plain(text, position) if position + LANES <= len(text) else 0
                if plain:
                    plain = min(plain, end - position)
                    at, position = append_bytes(out, at, text, position, plain), position + plain
                    continue
                for part in range(ESCAPE_SIZES[text[position]]):
                    out[at + part] = ESCAPES[text[position], part]
                at, position = at + ESCAPE_SIZES[text[position]], position + 1
            out[at] = QUOTE
            at += 1
        out_offsets[index + 1] = at
