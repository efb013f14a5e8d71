"""Frame of reference: values less their minimum, cut into planes of 8 bits and one of the rest.

Each plane is bit-packed, or zstd-compressed where that is smaller.
"""

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from stylobate.errors import CorruptionError
from stylobate.format.encodings.stream import PageReader, PageWriter, compress
from stylobate.format.intrinsics import store_word, word_at
from stylobate.runtime.kernels import kernel

Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]

_COMPRESSED_VALUES_MIN = 64


def write_packed(page: PageWriter, values: Words, low: int, high: int, entropy: bool) -> None:
    width = (high - low).bit_length()
    page.used.add("bitpack")
    page.pack("QB", low, width)
    plane = np.zeros(_padded(len(values)), np.uint8)
    for shift in range(0, width, 8):
        bits = min(8, width - shift)
        _cut_plane(values, low, shift, plane)
        packed = _pack(plane, bits)
        compressed = None
        if entropy and len(values) >= _COMPRESSED_VALUES_MIN:
            aligned = packed if _aligned(bits) == bits else _pack(plane, _aligned(bits))
            compressed = compress(aligned, text=False)
        page.put(packed, compressed)


def read_packed(page: PageReader, count: int) -> Words:
    low, width = page.unpack("QB")
    if width > 64:
        raise CorruptionError(f"a page claims values of {width} bits")
    values = np.empty(count, np.uint64) if width else np.full(count, low, np.uint64)
    groups = _padded(count) // 8
    for shift in range(0, width, 8):
        bits = min(8, width - shift)
        if (packed := page.inflate(groups * _aligned(bits))) is None:
            packed = page.take(groups * bits)
        else:
            bits = _aligned(bits)
        _add_plane(packed if bits == 8 else _unpack(packed, bits), shift, low, values)
    return values


def _padded(count: int) -> int:
    return (count + 7) // 8 * 8


def _aligned(bits: int) -> int:
    """zstd models whole bytes, so what it sees must not straddle them."""
    return 1 << (bits - 1).bit_length()


@kernel("void(ro(uint64), uint64, uint64, uint8[::1])", eager=True)
def _cut_plane(values: Words, low: int, shift: int, plane: Bytes) -> None:
    for row in range(len(values)):
        plane[row] = (values[row] - low) >> shift


@kernel("void(ro(uint8), uint64, uint64, uint64[::1])", eager=True)
def _add_plane(plane: Bytes, shift: int, low: int, values: Words) -> None:
    """The first plane is added to `low`, and the others to the values so far."""
    for row in range(uint64(len(values))):
        values[row] = (values[row] if shift else low) + (uint64(plane[row]) << shift)


def _pack(plane: Bytes, bits: int) -> Bytes:
    if bits == 8:
        return plane.copy()
    packed = np.empty(len(plane) // 8 * bits, np.uint8)
    _pack_groups(plane, bits, packed)
    return packed


def _unpack(packed: Bytes, bits: int) -> Bytes:
    plane = np.empty(len(packed) // bits * 8, np.uint8)
    _unpack_groups(packed, bits, plane)
    return plane


@kernel("void(ro(uint8), uint64, uint8[::1])", eager=True)
def _pack_groups(plane: Bytes, bits: int, packed: Bytes) -> None:
    for group in range(uint64(len(plane) // 8)):
        word = uint64(0)
        for lane in range(8):
            word |= uint64(plane[group * uint64(8) + uint64(lane)]) << (uint64(lane) * bits)
        for byte in range(bits):
            packed[group * bits + byte] = word >> (byte * uint64(8))


@kernel("void(ro(uint8), uint64, uint8[::1])", eager=True)
def _unpack_groups(packed: Bytes, bits: int, plane: Bytes) -> None:
    mask = (uint64(1) << bits) - uint64(1)
    for group in range(uint64(len(plane) // 8)):
        start = int64(group * bits)
        word, spread = word_at(packed, start, start + int64(bits)), uint64(0)
        for lane in range(8):
            spread |= ((word >> (uint64(lane) * bits)) & mask) << uint64(8 * lane)
        store_word(plane, int64(group) * 8, spread)
