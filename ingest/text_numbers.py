"""Reads numbers from text without changing one. A value that would change becomes NULL."""

from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.format.variant.buffers import valid_mask
from stylobate.ingest.arrays import cast_or_null, matches, only_where
from stylobate.ingest.spelling import Spelling
from stylobate.runtime.kernels import inlined, kernel

_PLAIN_DIGITS = 18
_LONG_DIGITS = 26  # A double, with its leading zeros.
_NOT_PLAIN, _TOO_LONG = -1, -2
_SCALE_MAX = 22  # Higher powers of ten are not exact as doubles.
_FLOAT_POWERS = np.array([float(10**scale) for scale in range(_SCALE_MAX + 1)])
_SPLITTER = 2.0**27 + 1
_MARGIN = 1 + 1e-6  # Far more than the error of a remainder.
_POWERS = 10 ** np.arange(_PLAIN_DIGITS + 1, dtype=np.int64)
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?"
_NOT_FINITE = r"(?i)[+-]?(nan|inf|infinity)"
_CODE = r"[+-]?0\d.*|\+\d{7,}|\d+[eE]\d{2,}"  # 007, a telephone number, 12E34.
_AMOUNT = r"(\d[\d.,]*[.,]\d+)"
_ACCOUNTANTS_MINUS = rf"^\({_AMOUNT}\)$|^{_AMOUNT}-$"  # (3.75) and 3.75-
_GROUPED = {
    ".": r"[+-]?([1-9]\d{0,2}([,' \x{a0}\x{202f}]\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?",
    ",": r"[+-]?([1-9]\d{0,2}([.' \x{a0}\x{202f}]\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?",
}


def is_number(type_: pa.DataType) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(is_kind(type_) for is_kind in kinds)


def read_plain_numbers(texts: pa.Array, type_: pa.DataType, spelling: Spelling) -> pa.Array:
    """The fast way, for the likes of -12.50. Anything else comes out as NULL."""
    count = len(texts)
    _, offsets, text = texts.buffers()
    digits, scales = np.empty(count, np.int64), np.empty(count, np.int8)
    _read_digits(
        np.frombuffer(offsets, np.int64, count + 1, texts.offset * 8),
        np.frombuffer(text or b"", np.uint8),
        ord(spelling.decimal or "."),
        digits,
        scales,
    )
    if pa.types.is_integer(type_):
        values = digits.astype(type_.to_pandas_dtype(), copy=False)
        fits = scales == 0
        if type_ != pa.int64():
            fits &= values == digits
    elif pa.types.is_floating(type_):
        values, fits = np.empty(count), np.empty(count, np.bool_)
        _make_doubles(digits, scales, values, fits)
        if type_ != pa.float64():
            values = values.astype(np.float32)
            fits &= np.abs(digits) < 10 ** np.finfo(np.float32).precision
        if spelling.decimal != "," and len(long := np.flatnonzero(~fits & (scales != _NOT_PLAIN))):
            values[long], fits[long] = _read_shortest(texts.take(long), type_)
    else:
        shifts = np.clip(type_.scale - scales, 0, _PLAIN_DIGITS)
        bounds = _POWERS[np.maximum(min(type_.precision, _PLAIN_DIGITS) - shifts, 0)]
        fits = (scales >= 0) & (scales + shifts == type_.scale) & (np.abs(digits) < bounds)
        values = np.empty((count, 2), np.int64)
        np.multiply(digits, _POWERS[shifts], out=values[:, 0])
        np.right_shift(digits, 63, out=values[:, 1])
    if texts.null_count:
        fits &= valid_mask(texts)
    validity = None if fits.all() else pa.py_buffer(np.packbits(fits, bitorder="little"))
    return pa.Array.from_buffers(type_, count, [validity, pa.py_buffer(values)])


def _read_shortest(texts: pa.Array, type_: pa.DataType) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Floats, and whether each is written as programs write it: in the fewest digits that do."""
    floats = texts.fill_null("0").cast(type_)
    return np.asarray(floats), np.asarray(pc.equal(floats.cast(texts.type), texts).fill_null(False))


@kernel("void(ro(int64), ro(uint8), uint8, int64[::1], int8[::1])", eager=True)
def _read_digits(
    offsets: NDArray[np.int64],
    text: NDArray[np.uint8],
    mark: int,
    digits: NDArray[np.int64],
    scales: NDArray[np.int8],
) -> None:
    """Each value's digits as an integer, and how many follow the mark, or why not."""
    for row in range(len(digits)):
        start, stop = offsets[row], offsets[row + 1]
        negative = start < stop and text[np.uint64(start)] == 45
        start += negative
        value = 0
        point = stop
        overflows = False
        plain = 0 < stop - start <= _LONG_DIGITS
        for index in range(start, stop if plain else start):
            byte = text[np.uint64(index)]
            if 48 <= byte <= 57:
                overflows |= value >= _POWERS[-1] // 10
                value = value * 10 + (byte - 48)
            elif byte == mark and point == stop and index + 1 < stop:
                point = index
            else:
                plain = False
        plain = plain and not (point - start > 1 and text[np.uint64(start)] == 48)
        plain = plain and not (negative and value == 0)
        digits[row] = -value if negative else value
        scale = max(stop - point - 1, 0)
        scales[row] = _NOT_PLAIN if not plain else _TOO_LONG if overflows else scale


@inlined
def _halves(value: float) -> tuple[float, float]:
    high = value * _SPLITTER - (value * _SPLITTER - value)
    return high, value - high


@inlined
def _remainder(digits: int, value: float, power: float) -> float:
    """`digits - value * power`, with the product's rounding error put back (Dekker, 1971)."""
    (a, b), (c, d), product = _halves(value), _halves(power), value * power
    error = a * c - product + a * d + b * c + b * d
    return float(digits) - product - error + (digits - int(float(digits)))


@kernel("void(ro(int64), ro(int8), float64[::1], boolean[::1])")
def _make_doubles(
    digits: NDArray[np.int64],
    scales: NDArray[np.int8],
    values: NDArray[np.float64],
    fits: NDArray[np.bool_],
) -> None:
    """A value fits if it is surely the double nearest to the text, and prints as its digits."""
    for row in range(len(digits)):
        fits[row] = 0 <= scales[row] <= _SCALE_MAX
        power = _FLOAT_POWERS[scales[row] if fits[row] else 0]
        value = digits[row] / power  # Correctly rounded, if the digits are exact as a double.
        if fits[row] and abs(digits[row]) >= 10**15:
            value += _remainder(digits[row], value, power) / power
            left = _remainder(digits[row], value, power) * _MARGIN
            fits[row] = abs(left) < 0.5 and value + left / power == value
        values[row] = value


def read_numbers(
    texts: pa.Array, type_: pa.DataType, spelling: Spelling, inferring: bool, rounds: bool
) -> pa.Array:
    """The thorough way. Only with `rounds` may a float drop digits that it has no room for."""
    texts = _in_plain_spelling(texts, spelling)
    if inferring:
        texts = only_where(pc.invert(matches(texts, _CODE)), texts)
    if pa.types.is_floating(type_):
        texts = only_where(matches(texts, f"{_NUMBER}|{_NOT_FINITE}"), texts)
        floats = texts.cast(type_)
        return floats if rounds else only_where(_keeps_digits(texts, floats), floats)
    if inferring and pa.types.is_integer(type_):
        texts = only_where(matches(texts, r"[+-]?\d+"), texts)
    # Arrow lets a decimal overflow silently, so the digits are counted here.
    whole, scale = (
        (type_.precision - type_.scale, type_.scale) if pa.types.is_decimal(type_) else (20, 0)
    )
    texts = pc.replace_substring_regex(_without_exponents(texts), r"^\+|\.0*$", "")
    texts = pc.replace_substring_regex(texts, r"(\.\d*[1-9])0+$", r"\1")
    fits = matches(texts, rf"-?0*\d{{0,{whole}}}(\.\d{{0,{scale}}})?")
    return cast_or_null(only_where(fits, texts), type_)


def scale_needed(texts: pa.Array, spelling: Spelling) -> int:
    """The most digits that follow the decimal mark."""
    numbers = _without_exponents(_in_plain_spelling(texts, spelling))
    fractions = pc.replace_substring_regex(numbers, r"^[^.]*\.?", "")
    return int(pc.max(pc.binary_length(fractions)).as_py() or 0)


def _in_plain_spelling(texts: pa.Array, spelling: Spelling) -> pa.Array:
    texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
    if spelling.decimal is None:
        return texts
    texts = pc.replace_substring_regex(texts, _ACCOUNTANTS_MINUS, r"-\1\2")
    grouped = only_where(matches(texts, _GROUPED[spelling.decimal]), texts)
    bare = pc.replace_substring_regex(grouped, rf"[^0-9eE+{spelling.decimal}-]", "")
    return pc.coalesce(
        pc.replace_substring(bare, ",", "."), only_where(matches(texts, _NOT_FINITE), texts)
    )


def _without_exponents(texts: pa.Array) -> pa.Array:
    texts = only_where(matches(texts, _NUMBER), texts)
    unusual = matches(texts, r".*[eE].*|[+-]?\..*")
    written_out = [f"{Decimal(text):f}" for text in texts.filter(unusual).to_pylist()]
    return pc.replace_with_mask(texts, unusual, pa.array(written_out, texts.type))


def _keeps_digits(texts: pa.Array, floats: pa.Array) -> NDArray[np.bool_]:
    """Whether each float, printed shortest or with as many digits, gives its text's digits."""
    digits = _significant_digits(texts)
    same = pc.equal(digits, _significant_digits(floats.cast(texts.type))).fill_null(True)
    keeps: NDArray[np.bool_] = same.to_numpy(zero_copy_only=False, writable=True)
    doubted = ~keeps
    keeps[doubted] = [
        f"{abs(value):.{max(len(wanted) - 1, 0)}e}".partition("e")[0].replace(".", "") == wanted
        for wanted, value in zip(
            digits.filter(doubted).to_pylist(), floats.filter(doubted).to_pylist(), strict=True
        )
    ]
    return keeps


def _significant_digits(texts: pa.Array) -> pa.Array:
    mantissas = pc.list_element(pc.split_pattern(pc.ascii_lower(texts), "e", max_splits=1), 0)
    return pc.ascii_trim(pc.replace_substring(mantissas, ".", ""), "0+-nafity")
