"""ORDER BY and top-k on vectors, without decoding them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from stylobate.format.ordering import sort_codes
from stylobate.format.ordinals import INT64_MAX, INT64_MIN, Ordinals, equated_floats
from stylobate.scan.vectors import Rows, Vector

_SAMPLE_STEP = 64


@dataclass(frozen=True, slots=True)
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
    if not len(columns[0]):
        return np.arange(0)
    order = sort_codes([(column - column.min()).view(np.uint64) for column in columns])
    return np.arange(len(columns[0])) if order is None else order


def top_rows(key: SortKey, count: int) -> Rows:
    """The first `count` rows by this key and all that tie with them, in their present order."""
    if not count:
        return np.arange(0)
    ranks, _ = key.ranks()
    rows = None
    if count * _SAMPLE_STEP**2 < len(ranks):  # A sample's best bound the best of all.
        rows = np.flatnonzero(ranks <= np.partition(ranks[::_SAMPLE_STEP], count - 1)[count - 1])
        ranks = ranks[rows]
    best = np.flatnonzero(ranks <= np.partition(ranks, count - 1)[count - 1])
    return best if rows is None else rows[best]
