"""ORDER BY and top-k on vectors, without decoding them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stylobate.format.ordering import sort_codes
from stylobate.format.ordinals import INT64_MAX, INT64_MIN, Ordinals, equated_floats
from stylobate.scan.vectors import Rows, Vector

FEW_ROWS = 512  # So few are sorted whole, and plainly.
_SAMPLE_STEP = 64
_TIES_MAX = 1024  # Fewer are quicker to sort than to cut by the next key.


@dataclass(slots=True)
class SortKey:
    vector: Vector
    descending: bool = False
    nulls_first: bool = False

    def ranks(self) -> tuple[Ordinals, Ordinals | None]:
        """Numbers that ascend as the rows should, and where there are NULLs, a key before them."""
        vector = self.vector.comparable()
        ranks = vector.values
        if pa.types.is_floating(vector.form.type):
            ranks = equated_floats(ranks)
        if self.descending:
            ranks = ~ranks
        if vector.valid is None:
            return ranks, None
        ranks = np.where(vector.valid, ranks, INT64_MIN if self.nulls_first else INT64_MAX)
        return ranks, (vector.valid == self.nulls_first).astype(np.int64)


def sorted_rows(keys: Sequence[SortKey]) -> Rows:
    columns = [part for key in keys for part in reversed(key.ranks()) if part is not None]
    if len(columns[0]) <= FEW_ROWS:
        return np.lexsort(columns[::-1])
    order = sort_codes([(column - column.min()).view(np.uint64) for column in columns])
    return np.arange(len(columns[0])) if order is None else order


def top_rows(key_of: Callable[[int, Rows | None], SortKey], key_count: int, count: int) -> Rows:
    """Rows that include the first `count` and all that tie with them, in their present order.

    `key_of` gives a key for some rows, or for all. A later key is needed only for many ties.
    """
    found: list[Rows] = [np.arange(0)]
    tied: Rows | None = None
    for level in range(key_count if count else 0):
        ranks, nulls = key_of(level, tied).ranks()
        step = _SAMPLE_STEP if count * _SAMPLE_STEP**2 < len(ranks) else 1
        # A sample's best bound the best of all.
        rows: Rows = np.flatnonzero(ranks <= np.partition(ranks[::step], count - 1)[count - 1])
        ranks, rows = ranks[rows], rows if tied is None else tied[rows]
        last = np.partition(ranks, count - 1)[count - 1]
        found.append(rows[ranks < last])
        tied, count = rows[ranks == last], count - len(found[-1])
        may_mix_in_nulls = nulls is not None and last in (INT64_MIN, INT64_MAX)
        if len(tied) < count + _TIES_MAX or may_mix_in_nulls:
            break
    return np.sort(np.concatenate(found if tied is None else [*found, tied]))
