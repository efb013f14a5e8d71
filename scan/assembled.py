"""Keeps nested and VARIANT values in the page cache once they are put together from leaves."""

from collections.abc import Callable
from typing import NamedTuple

import pyarrow as pa

from stylobate.format.container import Container
from stylobate.format.leaves import BLOCK_ROWS, count_of
from stylobate.format.variant.entries import Entries
from stylobate.runtime.pool import parallel_map
from stylobate.scan.context import ScanStats
from stylobate.scan.request import Column

RUN_ROWS = BLOCK_ROWS // 2


class _Run(NamedTuple):
    values: pa.Array
    nbytes: int


def read_assembled(
    container: Container,
    column: Column,
    rows: Entries,
    assemble: Callable[[Entries], pa.Array],
    stats: ScanStats,
) -> pa.Array:
    """A read that wants little of the runs that it touches is put together by itself."""
    first, end = rows.start // RUN_ROWS * RUN_ROWS, count_of(rows.stop, RUN_ROWS) * RUN_ROWS
    span = rows.stop - rows.start
    if 2 * rows.size <= span or 4 * span <= min(end, container.row_count) - first:
        return assemble(rows)

    def piece(start: int) -> pa.Array:
        is_new = False

        def build() -> _Run:
            nonlocal is_new
            is_new, stop = True, min(start + RUN_ROWS, container.row_count)
            # The copy lets go of spare room, and of leaves that the values are slices of.
            values = pa.concat_arrays([assemble(Entries(start, stop))])
            return _Run(values, values.get_total_buffer_size())

        run = container.shelf.get((column, start), build)
        stats.bytes_read += 0 if is_new else run.nbytes  # Building it has counted the leaves.
        return run.values[max(rows.start - start, 0) : rows.stop - start]

    pieces = parallel_map(piece, range(first, end, RUN_ROWS))
    return rows.pick(pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces))
