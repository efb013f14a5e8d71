"""Text of lower-case hexadecimal digits, as ids and digests are, at two digits a byte.

zstd gets such text as small, but is several times slower at it in both directions.
"""

from typing import Any

import numpy as np
from numba import uint8, uint16, uint64
from numpy.typing import NDArray

from stylobate.runtime.kernels import inlined, kernel

Bytes = NDArray[np.uint8]

_ZERO, _LETTER_A = b"0a"
_SIZE_MIN_BYTES = 1024
_STRETCH_PAIRS = 512  # Other text is given up on after so many.


def pack_digits(text: Bytes) -> Bytes | None:
    """None unless it is all digits. An odd last digit is left out."""
    if len(text) < _SIZE_MIN_BYTES:
        return None
    packed = np.empty(len(text) // 2, np.uint8)
    return packed if _pack(text[: 2 * len(packed)].view("<u2"), packed) else None


def unpack_digits(packed: Bytes, last: Bytes) -> Bytes:
    text = np.empty(2 * len(packed) + len(last), np.uint8)
    _unpack(packed, text[: 2 * len(packed)].view("<u2"))
    text[2 * len(packed) :] = last
    return text


@inlined
def _value(digit: Any) -> Any:
    return uint8((digit & 15) + 9 * (digit >> 6 & 1) & 15)


@inlined
def _digit(value: Any) -> Any:
    return uint16(value + (_ZERO if value < 10 else _LETTER_A - 10))


@inlined
def _pair(byte: Any) -> Any:
    return uint16(_digit(uint8(byte >> 4)) | _digit(uint8(byte & 15)) << 8)


@kernel("boolean(ro(uint16), uint8[::1])", eager=True)
def _pack(pairs: Any, packed: Bytes) -> bool:
    for first in range(0, len(packed), _STRETCH_PAIRS):
        differences = uint16(0)
        for at in range(uint64(first), uint64(min(first + _STRETCH_PAIRS, len(packed)))):
            pair = pairs[at]
            packed[at] = byte = uint8(_value(uint8(pair)) << 4 | _value(uint8(pair >> 8)))
            differences = uint16(differences | _pair(byte) ^ pair)
        if differences:
            return False
    return True


@kernel("void(ro(uint8), uint16[::1])", eager=True)
def _unpack(packed: Bytes, pairs: Any) -> None:
    for at in range(uint64(len(packed))):
        pairs[at] = _pair(packed[at])
