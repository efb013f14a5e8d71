"""Rows as the bytes of each format that can be written."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from stylobate.client.arrow import ChunkSink
from stylobate.format.types import (
    HUGEINT,
    INTERVAL,
    UHUGEINT,
    VARCHAR,
    VARIANT,
    canonical_type,
    conform,
    engine_type,
    sql_name,
    type_to_json,
)
from stylobate.ingest.arrays import computed
from stylobate.ingest.casting import NOTED_TYPE
from stylobate.ingest.names import distinct_names
from stylobate.ingest.pipeline import runs
from stylobate.query.files.options import Options
from stylobate.query.files.text_writers import csv_lines, header, json_lines
from stylobate.query.postgres import arrow_stream, copy_binary, copy_text
from stylobate.query.postgres.columns import with_leaves
from stylobate.query.postgres.rows import Rows, encoded_slices

_ROW_GROUP_ROWS = 1 << 17
_DICTIONARY_BYTES_MAX = 128 << 10  # Larger ones take longer, and make the file larger too.
_ROW_GROUP_BYTES = 64 << 20
# Parquet has no such types. They are written in these, with a note that a load goes by.
_STAND_INS = {
    str(INTERVAL): VARCHAR,
    str(HUGEINT): VARCHAR,
    str(UHUGEINT): VARCHAR,
    str(pa.timestamp("s")): pa.timestamp("ms"),
    str(VARIANT): engine_type(VARIANT),
}


@dataclass(frozen=True, slots=True)
class Output:
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    options: Options
    time_zone: str


def _streamed(open_writer: Callable[[ChunkSink], Any], items: Iterable[Any]) -> Iterator[Any]:
    """The bytes that one of Arrow's writers makes of the items, as they come."""
    sink = ChunkSink()
    with open_writer(sink) as writer:
        for item in items:
            writer.write(item)
            yield from sink.drain()
    yield from sink.drain()


def compressed(chunks: Iterable[Any], codec: str) -> Iterator[Any]:
    return _streamed(lambda sink: pa.CompressedOutputStream(sink, codec), chunks)


def _text(output: Output) -> Iterator[Rows]:
    marks = {name: output.options[name] for name in ("delimiter", "null") if name in output.options}
    top = [header(output.schema)] if output.options.get("header") else []
    encode = partial(copy_text.encode, time_zone=output.time_zone, **marks)
    return encoded_slices(encode, chain(top, output.batches))


def _arrow(output: Output) -> Iterator[Any]:
    """The wire has DuckDB's usual types in a stream. A file keeps ours, and can be sought in."""
    if output.options["dialect"] == "postgres":
        return arrow_stream.encode(output.schema, output.batches, output.time_zone)
    return _streamed(lambda sink: pa.ipc.new_file(sink, output.schema), output.batches)


def _parquet(output: Output) -> Iterator[Any]:
    import pyarrow.parquet as pq

    names = distinct_names(output.schema.names)
    schema = pa.schema(map(_parquet_field, names, map(canonical_type, output.schema.types)))
    sink = ChunkSink()
    with pq.ParquetWriter(
        sink,
        schema,
        compression=output.options.get("compression", "zstd"),
        dictionary_pagesize_limit=_DICTIONARY_BYTES_MAX,
    ) as writer:
        for run in runs(output.batches, _ROW_GROUP_BYTES):
            batches = [
                pa.record_batch(list(map(_written, b.columns, schema.types)), schema) for b in run
            ]
            writer.write_table(pa.Table.from_batches(batches, schema), _ROW_GROUP_ROWS)
            yield from sink.drain()
    yield from sink.drain()


def _parquet_field(name: str, type_: pa.DataType) -> pa.Field:
    written = _stand_in(type_)
    note = None if written == type_ else {NOTED_TYPE: json.dumps(type_to_json(type_))}
    return pa.field(name, written, metadata=note)


def _stand_in(type_: pa.DataType) -> pa.DataType:
    return (
        with_leaves(type_, _stand_in)
        if pa.types.is_nested(type_)
        else _STAND_INS.get(str(type_), type_)
    )


def _written(values: pa.Array, type_: pa.DataType) -> pa.Array:
    values = conform(values, engine_type(values.type))
    if values.type == type_:
        return values
    return conform(computed(f"x::{sql_name(type_)}", values), type_)


WRITERS: dict[str, Callable[[Output], Iterator[Any]]] = {
    "text": _text,
    "binary": lambda output: copy_binary.encode(output.batches, output.time_zone),
    "csv": lambda output: csv_lines(
        output.schema, output.batches, output.options, output.time_zone
    ),
    "json": lambda output: json_lines(output.batches, "file", output.time_zone),
    "arrow": _arrow,
    "parquet": _parquet,
}
