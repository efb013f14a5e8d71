"""Types on their way into and out of DuckDB."""

import pyarrow as pa

from stylobate.errors import UnsupportedError
from stylobate.format.types import canonical_type, conform


def _result_type(type_: pa.DataType) -> pa.DataType:
    try:
        return canonical_type(type_)
    except UnsupportedError:
        return type_


def result_schema(exported: pa.Schema) -> pa.Schema:
    """Canonical types for what DuckDB exported, where there are any."""
    return pa.schema([(field.name, _result_type(field.type)) for field in exported])


def conform_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch in exactly this schema, matched by position."""
    return batch if batch.schema == schema else batch_in(schema, batch.columns)


def batch_in(schema: pa.Schema, arrays: list[pa.Array]) -> pa.RecordBatch:
    columns = [conform(*pair) for pair in zip(arrays, schema.types, strict=True)]
    return pa.RecordBatch.from_arrays(columns, schema=schema)
