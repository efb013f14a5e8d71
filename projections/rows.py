"""Rows in memory: Arrow tables whose columns are named by `field_name`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import (
    ColumnDef,
    Key,
    KeyExpression,
    field_name,
    key_id,
    key_inputs,
)
from stylobate.catalog.deletes import LATEST, Positions
from stylobate.catalog.relocation import distinct
from stylobate.catalog.state import ContainerRef
from stylobate.catalog.wos import Chunk, Wos
from stylobate.format.container import Container
from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.types import VARIANT, conform, sql_name
from stylobate.format.variant.reordering import take_documents
from stylobate.runtime import baton
from stylobate.runtime.pool import background_threads, parallel_map
from stylobate.scan.evaluate import evaluate
from stylobate.scan.paths import extract_paths
from stylobate.scan.request import Column

_PARALLEL_ROWS_MIN = 1 << 14
_PARALLEL_BYTES_MIN = 4 << 20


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


def take_rows(rows: pa.Table, indices: Positions) -> pa.Table:
    if len(indices) < _PARALLEL_ROWS_MIN:
        return rows.take(indices)
    picks = pa.array(indices)

    def take(column: pa.ChunkedArray) -> Any:
        return take_documents(column, indices) if column.type == VARIANT else column.take(picks)

    return pa.table(parallel_map(take, rows.columns), rows.column_names)


def gather(
    pieces: Iterable[pa.Table],
    bytes_max: int,
    rows_max: int = 4 << 20,
    sharers: Callable[[], int] = lambda: 1,
) -> Iterator[pa.Table]:
    """Join and cut pieces, without copying, into tables that just reach one of the limits.

    `bytes_max` is divided among `sharers`, whose number may change meanwhile.
    """
    held: list[pa.Table] = []
    bytes_left, rows_left = float(bytes_max), rows_max
    for piece in pieces:
        row_bytes = sharers() * max(1, piece.nbytes) / max(1, len(piece))
        while len(piece):
            row_count = min(len(piece), rows_left, math.ceil(bytes_left / row_bytes) or 1)
            held.append(piece[:row_count])
            piece = piece[row_count:]
            rows_left -= row_count
            bytes_left -= row_count * row_bytes
            if bytes_left <= 0 or not rows_left:
                yield pa.concat_tables(held)
                held, bytes_left, rows_left = [], bytes_max, rows_max
    if held:
        yield pa.concat_tables(held)


def overlapped(write: Callable[[pa.Table], None], runs: Iterable[pa.Table]) -> None:
    """Write each run on another thread while this one reads the next."""
    writing: Future[None] | None = None
    with background_threads(1, "write") as background:
        for rows in runs:
            if writing is not None:
                writing.result()
            if len(rows) < _PARALLEL_ROWS_MIN and rows.nbytes < _PARALLEL_BYTES_MIN:
                write(rows)
            else:
                baton.leave()
                writing = background.submit(write, rows)
        if writing is not None:
            writing.result()


def key_values(rows: pa.Table, key: Key) -> pa.ChunkedArray:
    return rows[field_name(key_id(key))]


def with_keys(rows: pa.Table, keys: Iterable[Key]) -> pa.Table:
    """With a column for each expression among the keys that `rows` lacks."""
    missing = {key.id: key for key in keys if isinstance(key, KeyExpression)}
    missing = {id_: key for id_, key in missing.items() if field_name(id_) not in rows.column_names}
    paths = [path for key in missing.values() for path in (key, *key.operands) if path.path]
    widened = _with_paths(rows, paths)
    for key in missing.values():
        values = key_values(widened, key) if key.path else _evaluate_key(key, widened)
        rows = rows.append_column(field_name(key.id), values)
    return rows


def _with_paths(rows: pa.Table, keys: Iterable[KeyExpression]) -> pa.Table:
    """A column's paths are found together, since each search tokenises its documents."""
    by_column: dict[int, dict[str, Column]] = {}
    for key in keys:
        if (name := field_name(key.id)) not in rows.column_names:
            column = Column(key.inputs[0], key.type, path=key.path)
            by_column.setdefault(column.id, {})[name] = column
    for column_id, paths in by_column.items():
        found = extract_paths(key_values(rows, column_id), list(paths.values()))
        for name, values in zip(paths, found, strict=True):
            rows = rows.append_column(name, values)
    return rows


def _evaluate_key(key: KeyExpression, rows: pa.Table) -> Any:
    names = [field_name(id_) for id_ in (*key.inputs, *(path.id for path in key.operands))]
    inputs = rows.select(names or rows.column_names[:1])
    (values,) = evaluate([f"TRY(CAST(({key.sql}) AS {sql_name(key.type)}))"], inputs, key.time_zone)
    return conform(values, key.type)


def input_columns(keys: Iterable[Key], columns: Mapping[int, ColumnDef]) -> list[ColumnDef]:
    """The table columns from which the keys are made."""
    ids = (column_id for key in keys for column_id in key_inputs(key))
    return [columns[column_id] for column_id in dict.fromkeys(ids)]


def read_all(
    columns: Sequence[ColumnDef], refs: Sequence[ContainerRef], woses: Sequence[Wos]
) -> Iterator[pa.Table]:
    return chain(read_live(refs, columns), *(read_wos(wos, columns, LATEST) for wos in woses))


def split_row_ids(row_ids: Positions) -> list[tuple[int, Positions]]:
    """A scan's row ids as (index of the source, distinct ascending positions in it)."""
    row_ids = distinct(row_ids)
    if not len(row_ids):
        return []
    indices = range(int(row_ids[0]) >> 32, (int(row_ids[-1]) >> 32) + 1)
    if len(indices) == 1:
        return [(indices[0], row_ids & 0xFFFFFFFF)]
    edges = [0, *row_ids.searchsorted([index << 32 for index in indices[1:]]), len(row_ids)]
    spans = zip(indices, pairwise(edges), strict=True)
    return [(index, row_ids[a:b] & 0xFFFFFFFF) for index, (a, b) in spans if a < b]
