"""Scans that give plain columns as a stream of Arrow batches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import pyarrow as pa

from stylobate.format.leaves import BLOCK_ROWS, VECTOR_ROWS
from stylobate.runtime.pool import WORKER_COUNT
from stylobate.scan.appending import WAVE_ROWS_MAX, append_rows, run_whole
from stylobate.scan.execution import waves
from stylobate.scan.fetching import (
    Selection,
    compact_type,
    fetch_from,
    joined,
    row_count_of,
    selections,
)
from stylobate.scan.parts import Part
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.request import ROW_ID, Column
from stylobate.scan.rows import growing

_BATCH_ROWS_MIN, _BATCH_ROWS_MAX = BLOCK_ROWS // 2, 4 * BLOCK_ROWS
_BATCH_VALUES_MAX = 1 << 21
_BATCHES_MIN = 2 * WORKER_COUNT  # So that a reader's threads get even shares.


def stream_rows(
    scan: PreparedScan, columns: Sequence[Column], limit: int | None, is_compact: bool
) -> Iterator[tuple[int, list[pa.Array]]]:
    """Each batch's row count and columns."""
    types = [compact_type(c, scan.parts) if is_compact else c.type for c in columns]
    batch_rows = min(
        max(1, scan.row_count // (_BATCHES_MIN * _BATCH_ROWS_MIN)) * _BATCH_ROWS_MIN,
        _BATCH_ROWS_MAX,
        max(VECTOR_ROWS, _BATCH_VALUES_MAX // max(1, len(columns))),
    )
    # Small pieces are joined, unless each has a dictionary of its own.
    joined_rows = 0 if is_compact or limit is not None else batch_rows // 4
    pieces: list[list[pa.Array]] = []
    held_rows = 0
    for index, rows in _pieces(_matches(scan, limit), batch_rows, limit):
        scan.context.cancel.check()
        if pieces and row_count_of(rows) >= joined_rows:
            yield held_rows, joined(pieces)
            pieces, held_rows = [], 0
        pieces.append(fetch_from(columns, types, scan.sources, (index, rows), scan.context))
        held_rows += row_count_of(rows)
        if held_rows >= joined_rows:
            yield held_rows, joined(pieces)
            pieces, held_rows = [], 0
    if pieces:
        yield held_rows, joined(pieces)


def _pieces(found: Iterator[Selection], piece_rows: int, limit: int | None) -> Iterator[Selection]:
    left = 1 << 62 if limit is None else limit
    for index, rows in found if left else ():
        count = min(left, row_count_of(rows))
        for start in range(0, count, piece_rows):
            stop = min(start + piece_rows, count)
            if isinstance(rows, slice):
                yield index, slice(rows.start + start, rows.start + stop)
            else:
                yield index, rows[start:stop]
        if not (left := left - count):
            return


def _matches(scan: PreparedScan, limit: int | None) -> Iterator[Selection]:
    """In order. The machine runs only on the blocks that pruning has left in doubt."""
    if scan.parts and not scan.keeps_all:
        append_rows(scan.program, [scan.compiler.value(ROW_ID).register])
    runs = (run for part in scan.parts for run in _runs(part))
    for is_certain, alike in groupby(runs, lambda run: bool(run.certain)):
        if is_certain:
            for run in alike:
                yield (
                    run.source_index,
                    slice(run.span(run.blocks[0])[0], run.span(run.blocks[-1])[1]),
                )
            continue
        for parts in [list(alike)] if limit is None else growing(list(alike)):
            for wave in waves(scan.program, parts, scan.context, WAVE_ROWS_MAX):
                yield from selections(run_whole(wave))


def _runs(part: Part) -> Iterator[Part]:
    """The part, cut into runs of adjacent certain blocks and what lies between them."""
    if not part.certain:
        yield part
        return
    places = groupby(
        enumerate(part.blocks), lambda at: at[1] - at[0] if part.certain >> at[1] & 1 else None
    )
    for gap, run in places:
        blocks = [block for _, block in run]
        yield replace(part, blocks=blocks, certain=0 if gap is None else part.certain)
