"""Containers in memory, and seeded random columns of every flat type."""

import decimal
import uuid

import numpy as np
import pyarrow as pa

from stylobate.format.cache import PageCache
from stylobate.format.container import Container
from stylobate.format.types import SCALAR_TYPES, UUID, VARIANT, conform
from stylobate.format.writer import encode_container

FLAT_TYPES = {name: type_ for name, type_ in SCALAR_TYPES.items() if type_ != VARIANT} | {
    "DECIMAL(12,2)": pa.decimal128(12, 2),
    "DECIMAL(38,9)": pa.decimal128(38, 9),
}
SHAPES = ("constant", "few", "runs", "sorted", "narrow", "wide")


class Bytes:
    def __init__(self, data):
        self.data, self.size_bytes = data, len(data)

    def read(self, offset, size_bytes):
        return self.data[offset : offset + size_bytes]


def open_bytes(data, cache=None):
    return Container.open(Bytes(data), "test.ros", cache or PageCache(1 << 28))


def stored(columns, cache=None, **options):
    return open_bytes(b"".join(encode_container(columns, **options)), cache)


def random_column(rng, type_, shape, count, null_share=0.0):
    """`wide` values span the whole type, extremes included; the other shapes draw on few."""
    distinct = {"constant": 1, "few": 5, "runs": 40}.get(shape, min(count, 2000) or 1)
    pool = _values(rng, type_, distinct, wide=shape in ("wide", "few"))
    picks = rng.integers(0, len(pool), count)
    if shape == "runs":
        picks = np.repeat(picks, 37)[:count]
    elif shape == "sorted":
        picks.sort()
    return pool.take(pa.array(picks, mask=rng.random(count) < null_share))


def _values(rng, type_, count, wide):
    small = np.sort(rng.integers(0, 120 if count < 100 else 30000, count))
    if pa.types.is_boolean(type_):
        return pa.array(small % 2 == 0)
    if pa.types.is_floating(type_):
        odd = [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1e-40]
        values = np.append(odd, rng.normal(0, 1e9, count)) if wide else (small - 50) / 100
        return pa.array(np.append(values, [np.pi] * (count > 100)).astype(f"f{type_.byte_width}"))
    if pa.types.is_decimal(type_):
        top = 10**type_.precision - 1
        digits = [top, -top, *(top // int(n + 1) for n in small)] if wide else small.tolist()
        return pa.array([decimal.Decimal(f"{n}e-{type_.scale}") for n in digits], type_)
    if type_ == UUID:
        return pa.array([uuid.UUID(bytes=rng.bytes(16)).bytes for _ in small], type_)
    if pa.types.is_interval(type_):
        return pa.array([(n % 5 - 2, n % 31, n * 1000) for n in small.tolist()], type_)
    if isinstance(type_, pa.OpaqueType):
        raw = [rng.bytes(16) if wide else int(n).to_bytes(16, "little") for n in small]
        return conform(pa.array(raw, pa.binary(16)), type_)
    if pa.types.is_large_binary(type_):
        return pa.array([rng.bytes(n % 70 if wide else n % 3) for n in small], type_)
    if not pa.types.is_primitive(type_):
        quote = "" if pa.types.is_large_string(type_) else '"'
        texts = [f"{'päth/' * (n % 14 if wide else 1)}{n}" * (n % 9 > 0) for n in small.tolist()]
        return conform(pa.array([quote + text + quote for text in texts]), type_)
    limits = np.iinfo(f"{'u' if pa.types.is_unsigned_integer(type_) else 'i'}{type_.byte_width}")
    values = np.minimum(small, min(limits.max, 30000)).astype(limits.dtype)
    if wide and pa.types.is_integer(type_):
        values = rng.integers(limits.min, limits.max, count + 2, limits.dtype)
        values[:2] = limits.min, limits.max
    return pa.array(values).view(type_)


def same_bits(left, right):
    if pa.types.is_floating(left.type) and left.type == right.type:
        as_integers = pa.from_numpy_dtype(np.dtype(f"i{left.type.byte_width}"))
        return left.view(as_integers).equals(right.view(as_integers))
    return left.equals(right)
