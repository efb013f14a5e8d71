"""The write-optimised store: a table's recent small inserts, in memory and in the log.

A table has one WOS, which all its projections share. A row's position counts the rows that
entered the WOS before it, so it survives both moveout and the joining of chunks.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import field_id
from stylobate.catalog.deletes import LATEST, NO_DELETES, DeleteVector, Mask, Positions, either
from stylobate.errors import CorruptionError
from stylobate.format.container import Container
from stylobate.runtime.lazy import lazy
from stylobate.scan.run import Source

_TAIL_CHUNKS_MAX = 32
_TAIL_ROWS_MAX = 4096
_SEALED_RATIO = 8  # Each sealed chunk is this many times the next, so there are few.


@dataclass(frozen=True, eq=False)
class Chunk:
    start: int
    rows: pa.RecordBatch  # Columns are named by `field_name`.
    epochs: Positions
    size_bytes: int

    @property
    def stop(self) -> int:
        return self.start + len(self.epochs)

    @lazy
    def container(self) -> Container:
        columns = zip(map(field_id, self.rows.schema.names), self.rows.columns, strict=True)
        return Container.in_memory(dict(columns))

    def without_first(self, row_count: int) -> Chunk:
        kept = np.arange(row_count, len(self.epochs))  # A copy, so that the rest is freed.
        size_bytes = self.size_bytes * len(kept) // len(self.epochs)
        return Chunk(self.start + row_count, self.rows.take(kept), self.epochs[kept], size_bytes)


def _join(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    return Chunk(
        chunks[0].start,
        pa.concat_batches([chunk.rows for chunk in chunks]),
        np.concatenate([chunk.epochs for chunk in chunks]),
        sum(chunk.size_bytes for chunk in chunks),
    )


@dataclass(frozen=True, eq=False)
class Wos:
    start: int = 0
    stop: int = 0
    sealed: tuple[Chunk, ...] = ()
    tail: tuple[Chunk, ...] = ()  # The latest inserts, all with the same columns.
    deletes: DeleteVector = NO_DELETES
    size_bytes: int = 0

    @property
    def row_count(self) -> int:
        return self.stop - self.start

    @property
    def live_count(self) -> int:
        return self.row_count - len(self.deletes)

    @lazy
    def chunks(self) -> tuple[Chunk, ...]:
        """The few chunks that readers see."""
        return (*self.sealed, _join(self.tail)) if self.tail else self.sealed

    @lazy
    def _latest_sources(self) -> list[Source]:
        return [Source(chunk.container, self.hidden(chunk, LATEST)) for chunk in self.chunks]

    def sources(self, epoch: int = LATEST) -> list[Source]:
        """One for each of `chunks`."""
        if epoch == LATEST:
            return self._latest_sources
        return [Source(chunk.container, self.hidden(chunk, epoch)) for chunk in self.chunks]

    def hidden(self, chunk: Chunk, epoch: int = LATEST) -> Mask | None:
        later = chunk.epochs > epoch if chunk.epochs[-1] > epoch else None
        return either(later, self.deletes.mask(chunk.start, chunk.stop, epoch))

    def appended(self, rows: pa.RecordBatch, epoch: int, size_bytes: int) -> Wos:
        chunk = Chunk(self.stop, rows, np.full(rows.num_rows, epoch, np.int64), size_bytes)
        sealed, tail = self.sealed, self.tail
        if tail and (
            len(tail) >= _TAIL_CHUNKS_MAX
            or self.stop - tail[0].start >= _TAIL_ROWS_MAX
            or not tail[0].rows.schema.equals(rows.schema)
        ):
            sealed, tail = self._seal(), ()
        size_bytes += self.size_bytes
        return Wos(self.start, chunk.stop, sealed, (*tail, chunk), self.deletes, size_bytes)

    def _seal(self) -> tuple[Chunk, ...]:
        chunks = list(self.chunks)
        while len(chunks) > 1:
            older, newer = chunks[-2:]
            is_similar = len(older.epochs) < _SEALED_RATIO * len(newer.epochs)
            if not (is_similar and older.rows.schema.equals(newer.rows.schema)):
                break
            chunks[-2:] = [_join([older, newer])]
        return tuple(chunks)

    def live_among(self, positions: Positions | None) -> Positions:
        if positions is None:
            positions = np.arange(self.start, self.stop)
        deleted = self.deletes.mask(self.start, self.stop)
        return positions if deleted is None else positions[~deleted[positions - self.start]]

    def deleting(self, positions: Positions | None, epoch: int) -> Wos:
        """Delete those of the positions (None: all) that are still live."""
        dying = DeleteVector.at(self.live_among(positions), epoch)
        return replace(self, deletes=self.deletes + dying)

    def starting_at(self, start: int) -> Wos:
        """What is left when the rows before `start` have moved out."""
        kept = [chunk for chunk in self.chunks if chunk.stop > start]
        if kept and kept[0].start < start:
            kept[0] = kept[0].without_first(start - kept[0].start)
        deletes = DeleteVector.of(*self.deletes.entries(start))
        size_bytes = sum(chunk.size_bytes for chunk in kept)
        return Wos(start, self.stop, tuple(kept), (), deletes, size_bytes)


EMPTY_WOS = Wos()


@dataclass(frozen=True, slots=True)
class LoggedRows:
    """Rows with their form in the log: an Arrow IPC stream, then its CRC-32."""

    rows: pa.RecordBatch
    blob: bytes

    @staticmethod
    def of(rows: pa.RecordBatch) -> LoggedRows:
        """The rows are read back, so that the WOS holds on to no larger buffer of the caller's."""
        schema, message = rows.schema, rows.serialize()
        stream = b"".join((schema.serialize(), message))
        blob = stream + zlib.crc32(stream).to_bytes(4, "little")
        return LoggedRows(pa.ipc.read_record_batch(message, schema), blob)

    @staticmethod
    def parse(blob: bytes) -> LoggedRows:
        stream = blob[:-4]
        if zlib.crc32(stream) != int.from_bytes(blob[-4:], "little"):
            raise CorruptionError("rows in the catalog's log fail their checksum; restore a backup")
        return LoggedRows(pa.ipc.open_stream(stream).read_next_batch(), blob)
