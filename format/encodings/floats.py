"""Floats: as scaled integers where they are really decimals (ALP), else as their IEEE bits.

ALP is from Afroozeh, Kuffó and Boncz (2023). Here a page has one exponent, and decodes by
division, which is correctly rounded.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stylobate.errors import CorruptionError
from stylobate.format.encodings.integers import read_integers, write_integers
from stylobate.format.encodings.packed import Words
from stylobate.format.encodings.stream import PageReader, PageWriter

Floats = NDArray[np.floating[Any]]

_IEEE = 255  # Stands where the exponent would.
_POWERS = 10.0 ** np.arange(19)
_DIGITS_MAX = 1 << 52  # Scaled values stay below this, and are stored plus this.
_SAMPLE_VALUES = 256
_EXCEPTION_BITS = 80


def write_floats(page: PageWriter, values: Floats) -> None:
    exponent = _choose_exponent(values)
    page.pack("B", exponent)
    if exponent == _IEEE:
        write_integers(page, _bits(values))
        return
    page.used.add("alp")
    digits, exact = _scale(values, _POWERS[exponent])
    exceptions = np.flatnonzero(~exact)
    digits[exceptions] = digits[exact.argmax()] if exact.any() else 0
    write_integers(page, (digits.astype(np.int64) + _DIGITS_MAX).view(np.uint64))
    page.pack("I", len(exceptions))
    write_integers(page, exceptions.astype(np.uint64))
    write_integers(page, _bits(values[exceptions]))


def read_floats(page: PageReader, count: int, dtype: np.dtype[Any]) -> Floats:
    (exponent,) = page.unpack("B")
    if exponent == _IEEE:
        return _from_bits(read_integers(page, count), dtype)
    digits = read_integers(page, count).view(np.int64) - _DIGITS_MAX
    (exception_count,) = page.unpack("I")
    if exponent >= len(_POWERS) or exception_count > count:
        raise CorruptionError("a page of floats has an impossible header")
    values: Floats = (digits / _POWERS[exponent]).astype(dtype, copy=False)
    exceptions = read_integers(page, exception_count)
    if exceptions.max(initial=0) >= max(count, 1):
        raise CorruptionError("a page of floats patches a value that it does not have")
    values[exceptions] = _from_bits(read_integers(page, exception_count), dtype)
    return values


def _choose_exponent(values: Floats) -> int:
    if not len(values):
        return _IEEE
    sample = values[:: max(1, len(values) // _SAMPLE_VALUES)]
    digits, exact = _scale(sample, _POWERS[:, None])
    width_bits = np.log2(1 + np.abs(np.where(exact, digits, 0)).max(axis=1))
    bits = width_bits + _EXCEPTION_BITS * (1 - exact.mean(axis=1))
    return int(bits.argmin()) if bits.min() < 0.75 * 8 * values.itemsize else _IEEE


def _scale(values: Floats, power: Any) -> tuple[Floats, NDArray[np.bool_]]:
    """The values as whole numbers, and which of them decode to the same bits."""
    with np.errstate(all="ignore"):
        digits = np.rint(values.astype(np.float64, copy=False) * power) + 0.0  # No integer is -0.
        restored = (digits / power).astype(values.dtype, copy=False)
        return digits, (_bits(restored) == _bits(values)) & (np.abs(digits) < _DIGITS_MAX)


def _bits(values: Floats) -> Words:
    return values.view(f"u{values.itemsize}").astype(np.uint64, copy=False)


def _from_bits(bits: Words, dtype: np.dtype[Any]) -> Floats:
    return bits.astype(f"u{dtype.itemsize}", copy=False).view(dtype)
