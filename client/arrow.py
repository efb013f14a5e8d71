"""Arrow IPC streams as the chunks of bytes that COPY carries."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from stylobate.errors import InputError

_BATCH_ROWS_MAX = 1 << 17


class ChunkFile:
    """Reads an iterator of chunks as a file, copying only what spans two of them."""

    closed = False

    def __init__(self, chunks: Iterable[Any]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def read(self, size_bytes: int) -> bytes:
        parts = []
        while size_bytes > len(self._rest):
            parts.append(self._rest)
            size_bytes -= len(self._rest)
            self._rest = memoryview(b"")
            if (chunk := next(self._chunks, None)) is None:
                break
            self._rest = memoryview(chunk)
        parts.append(self._rest[:size_bytes])
        self._rest = self._rest[size_bytes:]
        return b"".join(parts)


class _ChunkSink:
    """Keeps the buffers that the IPC writer hands it, uncopied."""

    closed = False

    def __init__(self) -> None:
        self.chunks: list[Any] = []
        self.write = self.chunks.append

    def drain(self) -> Iterator[Any]:
        yield from self.chunks
        self.chunks.clear()


def read_stream(chunks: Iterator[memoryview]) -> pa.RecordBatchReader:
    first = next(chunks, None)
    if first is None:
        return pa.table({}).to_reader()
    reader = pa.ipc.open_stream(ChunkFile(itertools.chain([first], chunks)))

    def batches() -> Iterator[pa.RecordBatch]:
        yield from reader
        for _ in chunks:  # The statement may yet fail, as it commits.
            pass

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


def write_stream(reader: pa.RecordBatchReader) -> Iterator[Any]:
    sink = _ChunkSink()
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
