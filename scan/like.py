"""LIKE on UTF-8 bytes. The longest part is sought in all the strings' bytes in one pass."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from llvmlite import ir
from numba import int64, types, uint8, uint16, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from stylobate.format.ordinals import Mask, Ordinals, from_buffers, string_buffers
from stylobate.format.variant.buffers import text_buffers
from stylobate.runtime.kernels import inlined, kernel

Bytes = NDArray[np.uint8]

# The only letters past ASCII whose lower case is in it: the Kelvin sign, and I with a dot.
_LOWERED_INTO_ASCII = {"\u212a": "k", "\u0130": "i"}
_KELVIN_END, _DOTTED_END = (int.from_bytes(each.encode()[-2:]) for each in _LOWERED_INTO_ASCII)
_CAPITAL_A = ord("A")


def match_like(strings: pa.Array, parts: tuple[str, ...]) -> Mask:
    """Whether each string is `parts` with anything between them; arbitrary at NULLs."""
    encoded = [part.encode() for part in parts]
    edges = np.cumsum([0, *map(len, encoded)])
    inner = range(1, len(parts) - 1)
    longest = max(inner, key=lambda part: len(encoded[part]), default=0)
    matches = np.zeros(len(strings), np.bool_)
    pattern = np.frombuffer(b"".join(encoded), np.uint8)
    _match(*string_buffers(strings), pattern, edges, longest if encoded[longest] else 0, matches)
    return matches


def lowered_to_ascii(strings: pa.Array) -> pa.Array:
    """With each letter in lower case, if that is in ASCII. No value is NULL."""
    text, offsets = text_buffers(strings)
    lowered = np.empty_like(text)
    may_have_others = _lower_ascii(text, lowered)
    strings = from_buffers(strings.type, len(strings), None, offsets, lowered)
    for letter, lower in _LOWERED_INTO_ASCII.items() if may_have_others else ():
        strings = pc.replace_substring(strings, letter, lower)
    return strings


@kernel("boolean(ro(uint8), uint8[::1])")
def _lower_ascii(text: Bytes, lowered: Bytes) -> bool:
    for at in range(uint64(len(text))):
        lowered[at] = text[at] | uint8(uint8(text[at] - uint8(_CAPITAL_A)) < uint8(26)) << uint8(5)
    found = False
    for at in range(uint64(1), uint64(len(text))):
        pair = uint16(uint16(text[at - uint64(1)]) << uint16(8) | text[at])
        found |= (pair == uint16(_KELVIN_END)) | (pair == uint16(_DOTTED_END))
    return found


@intrinsic  # type: ignore[untyped-decorator]
def _equal_bits(_: Any, address: Any, byte: Any) -> Any:
    """Which of 64 bytes equal `byte`, as the bits of a word."""

    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lanes, index = ir.VectorType(ir.IntType(8), 64), ir.IntType(32)
        loaded = builder.load(builder.inttoptr(arguments[0], lanes.as_pointer()), align=1)
        first = builder.insert_element(lanes(None), arguments[1], index(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(index, 64)(None))
        return builder.bitcast(builder.icmp_unsigned("==", loaded, spread), ir.IntType(64))

    return types.uint64(types.int64, types.uint8), generate


@inlined
def _is_at(text: Bytes, position: int, pattern: Bytes, start: int, stop: int) -> bool:
    while start < stop and text[uint64(position)] == pattern[uint64(start)]:
        position, start = position + 1, start + 1
    return start == stop


@inlined
def _find(text: Bytes, position: int, end: int, pattern: Bytes, start: int, stop: int) -> int:
    """Where a part that is not empty first lies within text[position:end], or -1."""
    size, address = stop - start, int64(text.ctypes.data)
    last, middle = end - size, size // 2
    while position <= last and position + size + 64 <= len(text):
        candidates = (
            _equal_bits(address + position, pattern[start])
            & _equal_bits(address + position + middle, pattern[start + middle])
            & _equal_bits(address + position + size - 1, pattern[stop - 1])
        )
        while candidates:
            found = position + int64(trailing_zeros(candidates))
            if found <= last and _is_at(text, found, pattern, start, stop):
                return found  # type: ignore[no-any-return]
            candidates &= candidates - uint64(1)
        position += 64
    for found in range(position, last + 1):
        if _is_at(text, found, pattern, start, stop):
            return found
    return -1


@kernel("void(ro(int64), ro(uint8), ro(uint8), ro(int64), int64, boolean[::1])", eager=True)
def _match(
    offsets: Ordinals, text: Bytes, pattern: Bytes, edges: Ordinals, sought: int, matches: Mask
) -> None:
    last_part, row = len(edges) - 2, 0
    head, tail = edges[1], edges[last_part + 1] - edges[last_part]
    while row < len(matches):
        if sought:
            found = _find(
                text, offsets[row], offsets[-1], pattern, edges[sought], edges[sought + 1]
            )
            if found < 0:
                return
            while offsets[uint64(row + 1)] <= found:
                row += 1
        position, end = offsets[row], offsets[row + 1]
        fits = end - position >= len(pattern) if last_part else end - position == len(pattern)
        if (
            fits
            and _is_at(text, position, pattern, 0, head)
            and _is_at(text, end - tail, pattern, edges[last_part], len(pattern))
        ):
            position += head
            for part in range(1, last_part):
                if position >= 0 and edges[part] < edges[part + 1]:
                    found = _find(text, position, end - tail, pattern, edges[part], edges[part + 1])
                    position = found + edges[part + 1] - edges[part] if found >= 0 else -1
            matches[row] = position >= 0
        row += 1
