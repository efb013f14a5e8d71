"""The two physical forms of a flat value, both of which sort as DuckDB sorts the value.

An *ordinal* is an int64. Whatever has none (text, binary, UUIDs, intervals, numbers past 64
bits) is a byte string. Intervals are the exception to the order: their bytes only identify them.
"""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from stylobate.format.types import BLOB, HUGEINT, INTERVAL, UHUGEINT, UUID, VARCHAR

Ordinals: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Key: TypeAlias = int | bytes  # One value in physical form; a wide number stays an int.

INT64_MIN, INT64_MAX = -(1 << 63), (1 << 63) - 1
# Floats in IEEE total order start with this many negative NaNs. Subtracting wraps them round to
# the top, where DuckDB has every NaN.
NEGATIVE_NANS = (1 << 52) - 1
NEGATIVE_ZERO = -1 - NEGATIVE_NANS  # Its ordinal.
_WIDE_BYTES = 16
# By type id, the integers and times whose stored number is their ordinal. Asking Arrow about a
# type costs more than converting a few values does.
_AS_STORED: dict[int, np.dtype[Any]] = {
    type_.id: np.dtype(f"{kind}{type_.byte_width}")
    for kind, types in {
        "i": (pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.date32(), pa.time64("us"),
              pa.timestamp("us"), pa.date64(), pa.time32("s"), pa.duration("s")),
        "u": (pa.uint8(), pa.uint16(), pa.uint32()),
    }.items()
    for type_ in types
}  # fmt: skip
_DECIMAL_ID, _EXTENSION_ID = pa.decimal128(1).id, HUGEINT.id


def floats_to_ordinals(values: NDArray[np.floating[Any]]) -> Ordinals:
    with np.errstate(invalid="ignore"):
        bits = values.astype(np.float64, copy=False).view(np.int64)
    return (bits ^ ((bits >> 63) & INT64_MAX)) - NEGATIVE_NANS


def ordinals_to_floats(ordinals: Ordinals) -> NDArray[np.float64]:
    ordered = ordinals + NEGATIVE_NANS
    return (ordered ^ ((ordered >> 63) & INT64_MAX)).view(np.float64)


def equated_floats(ordinals: Ordinals) -> Ordinals:
    """Ordinals of floats, made the same where SQL has the floats equal: the zeros, the NaNs."""
    floats = ordinals_to_floats(ordinals)
    with np.errstate(invalid="ignore"):
        return floats_to_ordinals(np.where(np.isnan(floats), np.nan, floats + 0.0))


def is_wide_number(type_: pa.DataType) -> bool:
    """Whether values are 128-bit signed integers, which have ordinals when they are small."""
    return bool(type_.id == _DECIMAL_ID or (type_.id == _EXTENSION_ID and type_ == HUGEINT))


def has_ordinals(type_: pa.DataType) -> bool:
    """Whether values of this type have ordinals, wide numbers provided that they fit."""
    if type_.id in _AS_STORED or is_wide_number(type_):
        return True
    return bool(pa.types.is_primitive(type_) and type_ != INTERVAL)


def valid_mask(array: pa.Array) -> Mask | None:
    """True for each value that is not NULL, or None if there are no NULLs."""
    return _unpack_bits(array, 0) if array.null_count else None


def to_ordinals(array: pa.Array) -> Ordinals | None:
    """The array's ordinals, arbitrary at NULLs; None if some value has none."""
    type_ = array.type
    if not has_ordinals(type_):
        return None
    if pa.types.is_boolean(type_):
        return _unpack_bits(array, 1).astype(np.int64)
    if is_wide_number(type_):
        halves = raw_values(array, np.dtype((np.int64, 2)))
        low = np.ascontiguousarray(halves[:, 0])
        too_wide = halves[:, 1] != low >> 63
        if (valid := valid_mask(array)) is not None:
            too_wide &= valid
        return None if too_wide.any() else low
    values = raw_values(array, _numpy_type(type_))
    if pa.types.is_floating(type_):
        return floats_to_ordinals(values)
    if pa.types.is_uint64(type_):
        return values.view(np.int64) ^ INT64_MIN
    return values.astype(np.int64, copy=False)


def from_ordinals(ordinals: Ordinals, valid: Mask | None, type_: pa.DataType) -> pa.Array:
    values: NDArray[Any]
    if (dtype := _AS_STORED.get(type_.id)) is not None:
        values = np.ascontiguousarray(ordinals, dtype)
    elif pa.types.is_boolean(type_):
        values = np.packbits(ordinals != 0, bitorder="little")
    elif is_wide_number(type_):
        values = np.empty((len(ordinals), 2), np.int64)
        values[:, 0] = ordinals
        np.right_shift(ordinals, 63, out=values[:, 1])
    elif pa.types.is_floating(type_):
        with np.errstate(invalid="ignore", over="ignore"):
            values = ordinals_to_floats(ordinals).astype(_numpy_type(type_), copy=False)
    else:
        values = ordinals ^ INT64_MIN
    return from_buffers(type_, len(ordinals), valid, values)


def to_bytes(array: pa.Array) -> pa.Array:
    """The array as a BLOB array of byte strings."""
    type_ = array.type
    if _is_fixed_bytes(type_):
        values = raw_values(array, np.dtype((np.uint8, _WIDE_BYTES)))
        if is_wide_number(type_) or type_ == UHUGEINT:
            values = values[:, ::-1] ^ _sign_flip(type_)
        offsets = np.arange(len(array) + 1, dtype=np.int64) * _WIDE_BYTES
        data = np.ascontiguousarray(values)
        return from_buffers(BLOB, len(array), valid_mask(array), offsets, data)
    return _storage(array).view(BLOB)


def from_bytes(strings: pa.Array, type_: pa.DataType) -> pa.Array:
    if type_.id == VARCHAR.id:
        return strings.view(type_)
    if not _is_fixed_bytes(type_):
        storage = strings.view(_storage_type(type_))
        return storage if storage.type == type_ else pa.ExtensionArray.from_storage(type_, storage)
    fixed = strings.cast(pa.binary(_WIDE_BYTES))
    values = raw_values(fixed, np.dtype((np.uint8, _WIDE_BYTES)))
    if is_wide_number(type_) or type_ == UHUGEINT:
        values = np.ascontiguousarray((values ^ _sign_flip(type_))[:, ::-1])
    return from_buffers(type_, len(strings), valid_mask(strings), values)


def string_buffers(strings: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """A BLOB or VARCHAR array's offsets, one more than its values, and the bytes they index."""
    _, offsets, data = strings.buffers()
    if not len(strings):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, strings.offset * 8)
    return bounds, np.frombuffer(data or b"", np.uint8)


def to_keys(array: pa.Array) -> list[Key]:
    """The physical form of each value of an array without NULLs."""
    if (ordinals := to_ordinals(array)) is not None:
        return list(ordinals.tolist())
    strings: list[Any] = to_bytes(array).to_pylist()
    if is_wide_number(array.type):
        return [int.from_bytes(string, "big") - (1 << 127) for string in strings]
    return strings


def key_of(scalar: pa.Scalar) -> Key:
    """The physical form of one value that is not NULL."""
    type_ = scalar.type
    if type_.id in _AS_STORED:
        return scalar.as_py() if pa.types.is_integer(type_) else scalar.value  # type: ignore[no-any-return]
    if type_.id == VARCHAR.id:
        return scalar.as_buffer().to_pybytes()  # type: ignore[no-any-return]
    return to_keys(pa.repeat(scalar, 1))[0]


def key_bytes(key: Key) -> bytes:
    """A key as a byte string, for a container in which wide numbers did not fit ordinals."""
    return key if isinstance(key, bytes) else (key + (1 << 127)).to_bytes(_WIDE_BYTES, "big")


def from_buffers(
    type_: pa.DataType, count: int, valid: Mask | None, *buffers: NDArray[Any]
) -> pa.Array:
    """A flat array over numpy buffers, without copying them."""
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    wrapped = [validity, *map(pa.py_buffer, buffers)]
    if type_.id != _EXTENSION_ID:
        return pa.Array.from_buffers(type_, count, wrapped)
    storage = pa.Array.from_buffers(type_.storage_type, count, wrapped)
    return pa.ExtensionArray.from_storage(type_, storage)


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)


def _is_fixed_bytes(type_: pa.DataType) -> bool:
    return is_wide_number(type_) or type_ in (UHUGEINT, UUID, INTERVAL)


def _sign_flip(type_: pa.DataType) -> NDArray[np.uint8]:
    flip = np.zeros(_WIDE_BYTES, np.uint8)
    flip[0] = 0x80 if is_wide_number(type_) else 0
    return flip


def _storage(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _storage_type(type_: pa.DataType) -> pa.DataType:
    return type_.storage_type if isinstance(type_, pa.BaseExtensionType) else type_


def _numpy_type(type_: pa.DataType) -> np.dtype[Any]:
    kind = "f" if pa.types.is_floating(type_) else "u" if pa.types.is_uint64(type_) else "i"
    return _AS_STORED.get(type_.id) or np.dtype(f"{kind}{type_.byte_width}")


def raw_values(array: pa.Array, dtype: DTypeLike) -> NDArray[Any]:
    """A fixed-width array's memory, with anything at all where it is NULL."""
    item = np.dtype(dtype)
    if not len(array):
        return np.empty(0, item)
    return np.frombuffer(array.buffers()[1], item, len(array), array.offset * item.itemsize)


def _unpack_bits(array: pa.Array, buffer_index: int) -> Mask:
    first_byte, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer_index] or b"", np.uint8)[first_byte:]
    bits = np.unpackbits(packed, count=skipped + len(array), bitorder="little")
    return bits[skipped:].view(np.bool_)
