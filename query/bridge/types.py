"""Types on their way into and out of DuckDB."""

import pyarrow as pa

from stylobate.errors import UnsupportedError
from stylobate.format.types import VARCHAR, canonical_type, conform


def _result_type(type_: pa.DataType) -> pa.DataType:
    try:
        return canonical_type(type_)
    except UnsupportedError:
        return type_


def result_schema(exported: pa.Schema) -> pa.Schema:
    """Canonical types for what DuckDB exported, where there are any."""
    return pa.schema([(field.name, _result_type(field.type)) for field in exported])


def with_compact_layouts(schema: pa.Schema, given: pa.Schema) -> pa.Schema:
    """DuckDB takes a stream's layouts from the stream, and its types from the source."""
    for place, (field, type_) in enumerate(zip(schema, given.types, strict=True)):
        is_narrow = (
            pa.types.is_decimal32(type_) or pa.types.is_decimal64(type_)
        ) and canonical_type(type_) == field.type
        if is_narrow or (type_ == pa.dictionary(pa.int32(), VARCHAR) and field.type == VARCHAR):
            schema = schema.set(place, field.with_type(type_))
    return schema


def conform_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch in exactly this schema, matched by position."""
    return batch if batch.schema == schema else batch_in(schema, batch.columns)


def batch_in(schema: pa.Schema, arrays: list[pa.Array]) -> pa.RecordBatch:
    columns = [conform(*pair) for pair in zip(arrays, schema.types, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
