"""What a JSON value is in a SQL type: `TRY_CAST` of its text, a string's being unquoted.

JSON null is NULL in every type but VARIANT and JSON. Objects and arrays are only ever text.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.ordinals import to_ordinals
from stylobate.format.types import BLOB, HUGEINT, JSON, VARCHAR, VARIANT, conform, sql_name
from stylobate.format.variant.buffers import from_buffers, valid_mask
from stylobate.format.variant.tokeniser import (
    ARRAY,
    BIG,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    NULL,
    OBJECT,
    STRING,
)
from stylobate.format.variant.values import Profile, Values, first_valid
from stylobate.scan.evaluate import evaluate

ORDER_KEY = BLOB  # No cast: a sort key for a path whose type is not known beforehand.
PART_TYPES = {BOOLEAN: pa.bool_(), INTEGER: pa.int64(), DOUBLE: pa.float64(), STRING: VARCHAR}


def natural_type(profile: Profile) -> pa.DataType:
    """The scalar type that holds every value unchanged, else VARIANT."""
    kinds = profile.kinds - {NULL}
    if len(kinds) == 1 and kinds <= PART_TYPES.keys():
        return PART_TYPES[min(kinds)]
    if kinds == {INTEGER, DOUBLE} and not profile.past_double:
        return pa.float64()
    if BIG in kinds and kinds <= {INTEGER, BIG} and not profile.past_hugeint:
        return HUGEINT
    return VARIANT


def kinds_with_form(kinds: frozenset[int], type_: pa.DataType) -> frozenset[int]:
    """Those of `kinds` that may be something other than NULL in this type."""
    if type_ in (VARIANT, JSON):
        return kinds
    return kinds - ({NULL} if type_ == VARCHAR else {NULL, OBJECT, ARRAY})


def cast_values(values: Values, type_: pa.DataType) -> pa.Array:
    """`type_` is flat, and does not depend on the time zone."""
    if type_ in (VARIANT, JSON):
        return conform(values.json(), type_)
    if type_ == ORDER_KEY:
        return _order_keys(values)
    parts = [_cast_part(values, kind, type_) for kind in kinds_with_form(values.kinds, type_)]
    return first_valid(parts, values.count, type_)


def _order_keys(values: Values) -> pa.Array:
    """Bytes that keep numbers in order among numbers, and strings among strings."""
    numbers = [_cast_part(values, k, pa.float64()) for k in values.kinds & {INTEGER, BIG, DOUBLE}]
    parts = [
        _cast_part(values, kind, VARCHAR).view(BLOB) for kind in values.kinds & {STRING, BOOLEAN}
    ]
    for part in numbers:
        ordinals: Any = to_ordinals(part)
        digits = (ordinals.view(np.uint64) ^ np.uint64(1 << 63)).astype(">u8")
        parts.append(from_buffers(BLOB, valid_mask(part), np.arange(len(part) + 1) * 8, digits))
    return first_valid(parts, values.count, BLOB)


def _cast_part(values: Values, kind: int, type_: pa.DataType) -> pa.Array:
    if kind == DOUBLE and type_ == pa.float64():
        return values.doubles()
    part = values.part(kind)
    if type_ in (VARCHAR, PART_TYPES.get(kind)):
        return part if part.type == type_ else part.cast(type_)
    if kind == INTEGER and type_ == pa.float64():
        return part.cast(type_, safe=False)
    if kind == INTEGER and pa.types.is_signed_integer(type_):
        bounds = np.iinfo(f"int{type_.bit_width}")
        fits = pc.and_(pc.greater_equal(part, bounds.min), pc.less_equal(part, bounds.max))
        return pc.if_else(fits, part, None).cast(type_)
    texts = pa.table({"x": part.cast(VARCHAR)})
    return evaluate([f"TRY_CAST(x AS {sql_name(type_)})"], texts)[0].combine_chunks()
