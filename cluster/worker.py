"""What runs in Spark's Python workers to scan: a task is some containers and what to do with them.

Spark reuses its workers, so open containers and their pages are cached from task to task.
"""

import os
import pickle
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa

from stylobate.cluster.places import Place
from stylobate.cluster.types import to_spark
from stylobate.format.cache import PageCache
from stylobate.format.container import Container
from stylobate.format.patchwork import Patchwork
from stylobate.format.types import conform, engine_type
from stylobate.runtime import pool
from stylobate.runtime.memory import MemoryBudget
from stylobate.scan.evaluate import query_table
from stylobate.scan.request import ScanRequest
from stylobate.scan.run import Declined, ScanContext, Source, scan
from stylobate.scan.unnesting import Level, unnest

_MEMORY_VARIABLE = "STYLOBATE_WORKER_MB"
_MEMORY_MB_DEFAULT = 2048
_OPEN_CONTAINERS_MAX = 4096
_BATCH_ROWS = 1 << 16


@dataclass(frozen=True, slots=True)
class Work:
    """What each task of one table's scan does.

    `request` gives the output, unless it is None or the scan declines it. Then `plain` gives
    `rows`, with columns c0, c1, ..., and DuckDB runs `sql` on each batch of them.
    """

    request: ScanRequest | None
    plain: ScanRequest
    sql: str
    levels: tuple[Level, ...]
    time_zone: str
    schema: pa.Schema  # In Spark's forms.


@dataclass(frozen=True, slots=True)
class StoredFile:
    name: str
    size_bytes: int
    loans: tuple[tuple["StoredFile", tuple[int, ...]], ...] = ()  # Each with its columns' ids.

    def open(self, place: Place) -> Container:
        reader = _reader(self.name, self.size_bytes)
        reader.place = place  # An earlier task's lease may have ended.
        own = reader.container = reader.container or Container.open(
            reader, self.name, _page_cache()
        )
        loans = [(file.open(place), column_ids) for file, column_ids in self.loans]
        return Patchwork(own, loans) if loans else own


@dataclass(frozen=True, slots=True)
class Piece:
    rows: StoredFile | Mapping[int, pa.Array]  # A container, or rows of the WOS by column id.
    hidden: bytes | None  # A compressed bitmap.

    @staticmethod
    def of(rows: StoredFile | Mapping[int, pa.Array], source: Source) -> "Piece":
        hidden = source.hidden
        return Piece(rows, None if hidden is None else zlib.compress(np.packbits(hidden).data, 1))

    def open(self, place: Place) -> Source:
        if isinstance(self.rows, StoredFile):
            container = self.rows.open(place)
        else:
            container = Container.in_memory(self.rows)
        if self.hidden is None:
            return Source(container)
        bits = np.frombuffer(zlib.decompress(self.hidden), np.uint8)
        return Source(container, np.unpackbits(bits, count=container.row_count).view(np.bool_))


@dataclass(frozen=True, slots=True)
class Task:
    place: Place
    work: Work
    pieces: Sequence[Piece]

    def run(self) -> Iterator[pa.RecordBatch]:
        budget, work = start_task(), self.work
        sources = [piece.open(self.place) for piece in self.pieces]
        context = ScanContext(time_zone=work.time_zone, memory_bytes=budget.query_bytes)
        is_grouped = work.request is not None and work.request.aggregates is not None
        for some in [sources] if is_grouped else ([source] for source in sources):
            some = [unnest(source, work.levels) for source in some] if work.levels else some
            for rows in _output(work, some, context):
                for start in range(0, rows.num_rows, _BATCH_ROWS):
                    columns = rows.slice(start, _BATCH_ROWS).columns
                    arrays = map(to_spark, columns, work.schema.types)
                    yield pa.RecordBatch.from_arrays(list(arrays), schema=work.schema)


def run_numbered(
    tasks: Sequence[bytes], numbers: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """For `mapInArrow`. Tasks come pickled, so that each worker unpacks only its own."""
    for batch in numbers:
        for number in batch[0].to_pylist():
            yield from pickle.loads(tasks[number]).run()


def start_task() -> MemoryBudget:
    """Keep to the cores that Spark gave this task, and tell its memory."""
    from pyspark import TaskContext

    if (context := TaskContext.get()) is not None:
        pool.WORKER_COUNT = max(1, int(context.cpus()))
    return _budget()


def _output(work: Work, sources: list[Source], context: ScanContext) -> Iterator[pa.RecordBatch]:
    if work.request is not None:
        try:
            return scan(work.request, sources, context)
        except Declined:
            pass
    batches = scan(work.plain, sources, context)
    return (query_table(work.sql, _for_duckdb(batch), work.time_zone) for batch in batches)


def _for_duckdb(batch: pa.RecordBatch) -> pa.Table:
    columns = [conform(column, engine_type(column.type)) for column in batch.columns]
    columns = columns or [pa.nulls(batch.num_rows, pa.bool_())]
    return pa.table(columns, [f"c{position}" for position in range(len(columns))])


class _Reader:
    place: Place

    def __init__(self, name: str, size_bytes: int) -> None:
        self._name, self.size_bytes = name, size_bytes
        self.container: Container | None = None

    def read(self, offset: int, size_bytes: int) -> bytes:
        return self.place.read(self._name, offset, size_bytes)


# Names are random and files never change, so a name means the same bytes in every place.
_reader = lru_cache(maxsize=_OPEN_CONTAINERS_MAX)(_Reader)


def _budget() -> MemoryBudget:
    return MemoryBudget(int(os.environ.get(_MEMORY_VARIABLE, _MEMORY_MB_DEFAULT)) << 20)


@cache
def _page_cache() -> PageCache:
    return PageCache(_budget().cache_bytes)
