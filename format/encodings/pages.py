"""Whole pages: which rows are NULL, then the other rows' values."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.errors import CorruptionError
from stylobate.format.coding import Linear
from stylobate.format.encodings.floats import read_floats, write_floats
from stylobate.format.encodings.hexadecimal import pack_digits, unpack_digits
from stylobate.format.encodings.integers import read_integers, write_integers
from stylobate.format.encodings.packed import Words
from stylobate.format.encodings.stream import PageReader, PageWriter, compress
from stylobate.format.ordinals import (
    Mask,
    floats_to_ordinals,
    ordinals_to_floats,
    string_buffers,
    valid_mask,
)
from stylobate.format.string_kernels import without_nulls


class CodePages:
    """Pages of one coded leaf. Floats without a dictionary are stored as floats, not as codes."""

    def __init__(self, type_: pa.DataType, linear: Linear | None, code_count: int) -> None:
        self._floats = linear if pa.types.is_floating(type_) else None
        self._float_type = np.dtype(np.float32 if pa.types.is_float32(type_) else np.float64)
        self._null_code = code_count

    def write(self, codes: Words, null_count: int, hint: str, baseline: Words | None) -> PageWriter:
        page = PageWriter()
        valid = codes != self._null_code if null_count else None
        _write_validity(page, valid)
        if baseline is not None:
            codes = codes - baseline
        present = codes if valid is None else codes[valid]
        if self._floats is None:
            write_integers(page, present, hint)
        else:
            with np.errstate(invalid="ignore"):
                values = ordinals_to_floats(self._floats.ordinals(present))
                write_floats(page, values.astype(self._float_type, copy=False))
        return page

    def read(
        self, page: PageReader, row_count: int, null_count: int, baseline: Words | None
    ) -> Words:
        """Every code is checked, since kernels use codes as indexes."""
        valid = _read_validity(page, row_count)
        count = row_count - null_count
        if count != (row_count if valid is None else np.count_nonzero(valid)):
            raise CorruptionError("a page's NULLs disagree with its statistics")
        if self._floats is None:
            present = read_integers(page, count)
            if baseline is not None:
                present += baseline if valid is None else baseline[valid]
        else:
            ordinals = floats_to_ordinals(read_floats(page, count, self._float_type))
            present = (ordinals - self._floats.base).view(np.uint64)
        if count and int(present.max()) >= self._null_code:
            raise CorruptionError("a page holds a value outside its column's range")
        if valid is None:
            return present
        codes = np.full(row_count, self._null_code, np.uint64)
        codes[valid] = present
        return codes


def write_strings(strings: pa.Array) -> tuple[int, PageWriter]:
    """The size of the text, and the page."""
    page = PageWriter()
    _write_validity(page, valid_mask(strings))
    offsets, data = string_buffers(without_nulls(strings))
    write_integers(page, np.diff(offsets).view(np.uint64))
    text = data[offsets[0] : offsets[-1]]
    digits = pack_digits(text)
    page.pack("B", digits is not None)
    run = text if digits is None else digits
    page.put(run, compress(run, text=True))
    if digits is not None:
        page.used.add("hex")
        page.parts.append(text[2 * len(digits) :])
    return len(text), page


def read_strings(
    page: PageReader, row_count: int, size_bytes: int
) -> tuple[Mask | None, NDArray[np.int64], NDArray[np.uint8]]:
    """Which rows are valid, where each row's bytes end, and the bytes."""
    valid = _read_validity(page, row_count)
    if valid is None:
        lengths = read_integers(page, row_count)
    else:
        lengths = np.zeros(row_count, np.uint64)
        lengths[valid] = read_integers(page, int(np.count_nonzero(valid)))
    ends = np.cumsum(lengths.view(np.int64))
    if lengths.max() > size_bytes or ends[-1] != size_bytes:
        raise CorruptionError(f"string lengths do not add up to the page's {size_bytes} bytes")
    if not page.unpack("B")[0]:
        return valid, ends, _read_run(page, size_bytes)
    return valid, ends, unpack_digits(_read_run(page, size_bytes // 2), page.take(size_bytes % 2))


def _read_run(page: PageReader, size_bytes: int) -> NDArray[np.uint8]:
    inflated = page.inflate(size_bytes)
    return page.take(size_bytes) if inflated is None else inflated


def _write_validity(page: PageWriter, valid: Mask | None) -> None:
    page.pack("B", valid is not None)
    if valid is not None:
        write_integers(page, valid.astype(np.uint64))
        page.used.clear()  # Users are told how the values are encoded.


def _read_validity(page: PageReader, row_count: int) -> Mask | None:
    return read_integers(page, row_count) != 0 if page.unpack("B")[0] else None
