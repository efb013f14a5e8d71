"""Reads Arrow IPC, as a file (Feather) or as a stream."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from stylobate.ingest.pipeline import runs
from stylobate.ingest.reader import Chunk, Piece, ReadRequest, SeekingReader
from stylobate.ingest.source import Source
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import TRUE, Predicate

_FILE_MAGIC = b"ARROW1"
_CHUNK_BYTES = 8 << 20  # Small batches go together, since each chunk has a fixed cost.


class ArrowReader(SeekingReader):
    def __init__(self, source: Source, request: ReadRequest) -> None:
        super().__init__(source, request)
        self._is_stream = self.file.read_at(len(_FILE_MAGIC), 0) != _FILE_MAGIC

    def _open(self) -> pa.ipc.RecordBatchStreamReader | pa.ipc.RecordBatchFileReader:
        self.file.seek(0)
        return (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(self.file)

    @lazy
    def schema(self) -> pa.Schema:
        return self._open().schema

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        ipc = self._open()
        batches = ipc if self._is_stream else map(ipc.get_batch, range(ipc.num_record_batches))
        done_bytes = 0
        for run in runs(batches, _CHUNK_BYTES):
            rows = pa.Table.from_batches(run)
            done_bytes += rows.get_total_buffer_size()
            yield partial(_checked, rows.select(columns), min(1.0, done_bytes / self.file.size()))


def _checked(rows: pa.Table, progress: float) -> Chunk:
    rows.validate(full=True)  # IPC is taken on trust, and kernels check no bounds.
    return Chunk(rows, progress=progress)
