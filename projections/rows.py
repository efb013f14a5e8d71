"""Reads stored rows into Arrow tables whose columns are named by `field_name`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import (
    ColumnDef,
    field_name,
)
from stylobate.catalog.deletes import LATEST, Positions
from stylobate.catalog.state import ContainerRef
from stylobate.catalog.wos import Chunk, Wos
from stylobate.format.container import Container
from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.types import VARIANT
from stylobate.format.variant.reordering import take_documents
from stylobate.runtime.pool import parallel_map

_PARALLEL_ROWS_MIN = 1 << 14


def is_flat(type_: pa.DataType) -> bool:
    return not pa.types.is_nested(type_) and type_ != VARIANT


def read_rows(
    container: Container, columns: Iterable[ColumnDef], start: int = 0, stop: int | None = None
) -> pa.Table:
    """A range of rows, deleted or not. A column that is newer than the rows reads as its fill."""
    stop = container.row_count if stop is None else stop

    def read(column: ColumnDef) -> pa.Array:
        if column.id in container.column_types:
            return container.read(column.id, start, stop)
        if column.fill is None:
            return pa.nulls(stop - start, column.type)
        return pa.repeat(column.fill, stop - start)

    columns = list(columns)
    is_large = stop - start >= _PARALLEL_ROWS_MIN
    arrays = parallel_map(read, columns) if is_large else list(map(read, columns))
    return pa.table(arrays, [field_name(column.id) for column in columns])


def read_positions(
    ref: ContainerRef, columns: Sequence[ColumnDef], positions: Positions
) -> pa.Table:
    """The rows at ascending positions, decoding only the blocks that hold one."""
    container = ref.container
    if len(positions) == ref.row_count:
        return read_rows(container, columns)
    gaps = np.flatnonzero(np.diff(positions // BLOCK_ROWS) > 1) + 1
    return pa.concat_tables(
        take_rows(read_rows(container, columns, int(near[0]), int(near[-1]) + 1), near - near[0])
        for near in np.split(positions, gaps)
    )


def read_live(refs: Iterable[ContainerRef], columns: Sequence[ColumnDef]) -> Iterator[pa.Table]:
    return (read_positions(ref, columns, ref.live_among(None)) for ref in refs if ref.live_count)


def read_wos(wos: Wos, columns: Sequence[ColumnDef], epoch: int) -> Iterator[pa.Table]:
    """The rows that a reader at `epoch` sees."""
    return (read_chunk(wos, chunk, columns, epoch) for chunk in wos.chunks)


def read_chunk(wos: Wos, chunk: Chunk, columns: Sequence[ColumnDef], epoch: int) -> pa.Table:
    rows, hidden = read_rows(chunk.container, columns), wos.hidden(chunk, epoch)
    return rows if hidden is None else rows.filter(~hidden)


def read_all(
    columns: Sequence[ColumnDef], refs: Sequence[ContainerRef], woses: Sequence[Wos]
) -> Iterator[pa.Table]:
    return chain(read_live(refs, columns), *(read_wos(wos, columns, LATEST) for wos in woses))


def take_rows(rows: pa.Table, indices: Positions) -> pa.Table:
    if len(indices) < _PARALLEL_ROWS_MIN:
        return rows.take(indices)
    picks = pa.array(indices)

    def take(column: pa.ChunkedArray) -> Any:
        return take_documents(column, indices) if column.type == VARIANT else column.take(picks)

    return pa.table(parallel_map(take, rows.columns), rows.column_names)
