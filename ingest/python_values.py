"""Arrow arrays from the Python values that a parsing library gives."""

import base64
import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

from stylobate.format.types import UUID, VARIANT


def array_from_python(values: Sequence[Any], type_: pa.DataType) -> pa.Array:
    """Like `pyarrow.array`, which cannot build extension types inside nested ones."""
    if type_ == VARIANT:
        documents = [None if value is None else _to_json(value) for value in values]
        return pa.ExtensionArray.from_storage(type_, pa.array(documents, type_.storage_type))
    if type_ == UUID:
        packed = [None if value is None else value.bytes for value in values]
        return pa.ExtensionArray.from_storage(type_, pa.array(packed, type_.storage_type))
    if not pa.types.is_nested(type_) or "extension<" not in str(type_):
        return pa.array(values, type_)
    nulls = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(type_):
        children = [
            array_from_python([(value or {}).get(field.name) for value in values], field.type)
            for field in type_
        ]
        return pa.StructArray.from_arrays(children, fields=list(type_), mask=nulls)
    offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
    elements = [element for value in values for element in value or ()]
    if pa.types.is_map(type_):
        items = [item for value in values for item in (value or {}).values()]
        keys = array_from_python(elements, type_.key_type)
        return pa.MapArray.from_arrays(
            offsets, keys, array_from_python(items, type_.item_type), type_, mask=nulls
        )
    return pa.ListArray.from_arrays(
        offsets, array_from_python(elements, type_.value_type), type_, mask=nulls
    )


def _to_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_text)
    except ValueError:  # JSON has no number for NaN or infinity, so they become strings.
        return _to_json(json.loads(json.dumps(value, default=_as_text), parse_constant=str))


def _as_text(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
