"""Builds columns of canonical JSON text out of columns of their parts."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.format.types import VARCHAR
from stylobate.format.variant.buffers import (
    Integers,
    Mask,
    strings_from,
    text_buffers,
    valid_mask,
)
from stylobate.format.intrinsics import LANES, copy_bytes, count_plain
from stylobate.format.variant.tokeniser import COMMA, QUOTE
from stylobate.runtime.kernels import kernel

# How each byte is written inside a string.
_SPELLINGS = [json.dumps(chr(byte), ensure_ascii=False)[1:-1].encode() for byte in range(128)]
_SPELLINGS += [bytes([byte]) for byte in range(128, 256)]
ESCAPE_SIZES = np.array([len(spelling) for spelling in _SPELLINGS], np.int64)
ESCAPES = np.array([list(spelling.ljust(6)) for spelling in _SPELLINGS], np.uint8)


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


def print_doubles(values: pa.Array) -> pa.Array:
    """The shortest digits that give the value back, with a point so that it is no integer."""
    printed = values.cast(VARCHAR)
    pointed = pc.binary_join_element_wise(printed, text_scalar(".0"), text_scalar(""))
    return pc.if_else(pc.equal(pc.floor(values), values), pointed, printed)


def enclose(
    brackets: bytes,
    offsets: Integers,
    valid: Mask,
    texts: pa.Array,
    chosen: Integers,
    prefixes: Sequence[str] = ("",),
    prefix_numbers: NDArray[np.uint16] | None = None,
) -> pa.Array:
    """Objects or arrays, whose item `i` is `prefixes[prefix_numbers[i]] + texts[chosen[i]]`.

    Container `c` has the items from `offsets[c]` to `offsets[c + 1]`.
    """
    numbers = np.zeros(len(chosen), np.uint16) if prefix_numbers is None else prefix_numbers
    text, text_offsets = text_buffers(texts)
    prefix, prefix_offsets = text_buffers(pa.array(prefixes, VARCHAR))
    # The numbers may come from a damaged file. The look-ups below catch those that are too high.
    if chosen.min(initial=0) < 0 or offsets[-1] != len(chosen) or len(offsets) != len(valid) + 1:
        raise ValueError("the items do not match their containers")
    size = np.diff(text_offsets)[chosen].sum() + np.diff(prefix_offsets)[numbers].sum()
    out = np.empty(int(size) + len(chosen) + 2 * len(valid), np.uint8)
    out_offsets = np.empty(len(offsets), np.int64)
    _enclose(
        brackets[0], brackets[1], offsets, valid, text, text_offsets, chosen, prefix,
        prefix_offsets, numbers, out, out_offsets,
    )  # fmt: skip
    return strings_from(out, out_offsets, valid)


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
                    copy_bytes(out, at, text, position, plain)
                    at, position = at + plain, position + plain
                    continue
                for part in range(ESCAPE_SIZES[text[position]]):
                    out[at + part] = ESCAPES[text[position], part]
                at, position = at + ESCAPE_SIZES[text[position]], position + 1
            out[at] = QUOTE
            at += 1
        out_offsets[index + 1] = at


@kernel(
    "void(int64, int64, ro(int64), ro(boolean), ro(uint8), ro(int64), ro(int64), ro(uint8),"
    " ro(int64), ro(uint16), uint8[::1], int64[::1])"
)
def _enclose(
    opening: int,
    closing: int,
    offsets: Any,
    valid: Any,
    text: Any,
    text_offsets: Any,
    chosen: Any,
    prefix: Any,
    prefix_offsets: Any,
    prefix_numbers: Any,
    out: Any,
    out_offsets: Any,
) -> None:
    at = out_offsets[0] = 0
    for index in range(len(valid)):
        if valid[index]:
            out[at] = opening
            at += 1
            for item in range(offsets[index], offsets[index + 1]):
                start = prefix_offsets[prefix_numbers[item]]
                size = prefix_offsets[prefix_numbers[item] + 1] - start
                copy_bytes(out, at, prefix, start, size)
                at += size
                start = text_offsets[chosen[item]]
                size = text_offsets[chosen[item] + 1] - start
                copy_bytes(out, at, text, start, size)
                out[at + size] = COMMA
                at += size + 1
            at += offsets[index] == offsets[index + 1]  # Else the last comma makes room.
            out[at - 1] = closing
        out_offsets[index + 1] = at
