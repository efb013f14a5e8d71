"""Arrow IPC streams as the chunks of bytes that COPY carries."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from stylobate.errors import InputError

_BATCH_ROWS_MAX = 1 << 17
_END_MARK_BYTES = 8

allocate = pa.allocate_buffer  # Aligned, and from a pool, which saves touching fresh pages.


class ChunkSink:
    """Keeps the buffers that the IPC writer hands it, uncopied."""

    closed = False

    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.write = self.chunks.append

    def drain(self) -> Iterator[Any]:
        yield from self.chunks
        self.chunks.clear()

    def close(self) -> None:
        """A compressor closes what it writes to."""


def read_table(messages: Sequence[Any]) -> pa.Table:
    """Of a stream's messages, each in a buffer of its own."""
    if not messages:
        return pa.table({})
    schema = _read_schema(bytes(messages[0]))
    return pa.Table.from_batches([_read_batch(each, schema) for each in messages[1:-1]], schema)


def read_stream(messages: Iterator[Any]) -> pa.RecordBatchReader:
    if (first := next(messages, None)) is None:
        return pa.table({}).to_reader()
    schema = _read_schema(bytes(first))
    # Going on past the end mark shows whether the statement fails as it commits.
    batches = (_read_batch(each, schema) for each in messages if len(each) > _END_MARK_BYTES)
    return pa.RecordBatchReader.from_batches(schema, batches)


@functools.lru_cache(maxsize=64)
def _read_schema(message: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(message))


def _read_batch(message: Any, schema: pa.Schema) -> pa.RecordBatch:
    return pa.ipc.read_record_batch(pa.py_buffer(message), schema)


def write_stream(reader: pa.RecordBatchReader) -> Iterator[Any]:
    sink = ChunkSink()
    writer = pa.ipc.new_stream(sink, reader.schema)
    for batch in reader:
        for start in range(0, batch.num_rows, _BATCH_ROWS_MAX):
            writer.write_batch(batch.slice(start, _BATCH_ROWS_MAX))
            yield from sink.drain()
    writer.close()
    yield from sink.drain()


def as_reader(rows: Any) -> pa.RecordBatchReader:
    """Read whatever table-like thing a caller has."""
    if isinstance(rows, pa.RecordBatchReader):  # Exported, its exceptions would lose their type.
        return rows
    try:
        if hasattr(rows, "iloc"):  # pandas exports an unnamed index as a column of its own.
            keeps_index = all(name is not None for name in rows.index.names)
            rows = pa.Table.from_pandas(rows, preserve_index=keeps_index)
        elif isinstance(rows, Mapping):
            rows = pa.table(dict(rows))
        elif isinstance(rows, list):
            rows = _table_from_list(rows)
        return pa.RecordBatchReader.from_stream(rows)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"cannot read {type(rows).__name__} as a table: {error}") from None


def _table_from_list(items: list[Any]) -> pa.Table:
    if not items:
        return pa.table({})
    if isinstance(items[0], pa.RecordBatch):
        return pa.Table.from_batches(items)
    # Unlike Table.from_pylist, this sees the keys of every row and not only the first's.
    return pa.Table.from_struct_array(pa.array(items))
