"""Merges sorted streams a window at a time, with Arrow and numpy doing the work on rows.

Each round sorts the streams' windows together and emits everything up to the smallest of the
windows' last rows: no row that is still unread can come before that one.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from stylobate.catalog.deletes import Positions
from stylobate.projections.rows import take_rows

Sorter: TypeAlias = Callable[[pa.Table], Positions | None]


class _Window:
    def __init__(self, pieces: Iterator[pa.Table]) -> None:
        self._pieces = (piece for piece in pieces if piece.num_rows)
        self._upcoming = next(self._pieces, None)
        self.rows: pa.Table = pa.table({}) if self._upcoming is None else self._upcoming[:0]

    @property
    def is_last(self) -> bool:
        return self._upcoming is None

    def top_up(self) -> None:
        """Keep windows of like size, or a nearly empty one would end every round early."""
        while self._upcoming is not None and len(self.rows) <= len(self._upcoming):
            self.rows = pa.concat_tables([self.rows, self._upcoming])
            self._upcoming = next(self._pieces, None)


def merge_sorted(streams: Sequence[Iterator[pa.Table]], sort: Sorter) -> Iterator[pa.Table]:
    """Holds at most three pieces of each stream. `sort` is stable, and None means "in order"."""
    windows = list(map(_Window, streams))
    while True:
        for window in windows:
            window.top_up()
        windows = [window for window in windows if len(window.rows)]
        if not windows:
            return
        yield _emit(*_overlapping(windows, sort), sort)


def _overlapping(windows: list[_Window], sort: Sorter) -> tuple[list[_Window], _Window | None]:
    """The windows that start before the first to run out, and that one. None if all are last."""
    open_ended = [window for window in windows if not window.is_last]
    if not open_ended:
        return windows, None
    edges = [window.rows[:1] for window in windows] + [window.rows[-1:] for window in open_ended]
    order = sort(pa.concat_tables(edges))
    order = np.arange(len(edges)) if order is None else order
    first_end = int(np.argmax(order >= len(windows)))
    starting = [windows[index] for index in sorted(order[:first_end])]
    return starting, open_ended[order[first_end] - len(windows)]


def _emit(windows: list[_Window], limiting: _Window | None, sort: Sorter) -> pa.Table:
    rows = pa.concat_tables(window.rows for window in windows)
    ends = np.cumsum([len(window.rows) for window in windows])
    last = len(rows) - 1 if limiting is None else int(ends[windows.index(limiting)]) - 1
    order = sort(rows) if len(windows) > 1 else None
    if order is None:
        taken, emitted = np.arange(last + 1), rows[: last + 1]
    else:
        taken = order if limiting is None else order[: int(np.argmax(order == last)) + 1]
        emitted = take_rows(rows, taken)
    counts = np.bincount(np.searchsorted(ends, taken, "right"), minlength=len(windows))
    for window, count in zip(windows, counts.tolist(), strict=True):
        window.rows = window.rows[count:]
    return emitted
