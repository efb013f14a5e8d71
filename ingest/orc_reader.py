"""Reads ORC."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from pyarrow import orc

from stylobate.ingest.reader import Chunk, Piece, ReadRequest, SeekingReader, ready
from stylobate.ingest.source import Source
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import TRUE, Predicate

_BATCH_ROWS = 1 << 16


class OrcReader(SeekingReader):
    def __init__(self, source: Source, request: ReadRequest) -> None:
        super().__init__(source, request)
        self._orc = orc.ORCFile(self.file)

    @lazy
    def schema(self) -> pa.Schema:
        return self._orc.schema

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        names = [self.schema.names[column] for column in columns]
        reads_all = len(names) == len(self.schema) or len(set(self.schema.names)) < len(self.schema)
        wanted = None if reads_all else names or self.schema.names[:1]
        done = 0
        for batch in self._orc.iter_batches(batch_size=_BATCH_ROWS, columns=wanted):
            done += batch.num_rows
            rows = pa.Table.from_batches([batch]).select(columns if reads_all else names)
            yield ready(Chunk(rows, progress=done / max(done, self._orc.nrows)))
