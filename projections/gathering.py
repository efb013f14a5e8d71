"""Gathers a stream of rows into runs of a bounded size, and writes one while reading the next."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future

import pyarrow as pa

from stylobate.runtime import baton
from stylobate.runtime.pool import background_threads

_OVERLAPPED_ROWS_MIN = 1 << 14
_OVERLAPPED_BYTES_MIN = 4 << 20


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
            if len(rows) < _OVERLAPPED_ROWS_MIN and rows.nbytes < _OVERLAPPED_BYTES_MIN:
                write(rows)
            else:
                baton.leave()
                writing = background.submit(write, rows)
        if writing is not None:
            writing.result()
