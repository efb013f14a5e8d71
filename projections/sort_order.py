"""Picks a sort order from the data: the one that makes the table smallest.

An order that compresses well puts like rows together, which is also what pruning needs. Keys are
added greedily. Each candidate is priced by sorting the rows and estimating, with the encoder's
own model, a few windows of every column; a thinner sample would break up the runs.
"""

from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.coding import code_column
from stylobate.format.encodings.integers import estimate_bits
from stylobate.format.encodings.packed import Words
from stylobate.format.ordering import sort_codes
from stylobate.format.types import INTERVAL, JSON, VARIANT
from stylobate.runtime.pool import parallel_map

_ROWS_MAX = 1 << 18
_COLUMNS_MAX = 24
_KEYS_MAX = 4
_WINDOWS, _WINDOW_ROWS = 32, 256
_KEY_SAVING_MIN = 0.01  # A further key must save this share.
_RESORT_SAVING_MIN = 0.15  # Rows that arrive ordered by a column stay so, unless this is saved.


def choose_sort_order(rows: pa.Table) -> list[int]:
    """Positions of the key columns; none if no column tells rows apart."""
    codes = _candidate_codes(rows.slice(0, _ROWS_MAX))
    if not codes:
        return []
    sampled = _window_rows(min(rows.num_rows, _ROWS_MAX))

    def price(keys: list[int]) -> float:
        order = sort_codes([codes[key] for key in keys]) if keys else None
        picked = sampled if order is None else order[sampled]
        return sum(estimate_bits(column.take(picked)) for column in codes.values())

    keys: list[int] = []
    bits = float("inf")
    while len(keys) < min(_KEYS_MAX, len(codes)):
        options = [[*keys, position] for position in codes if position not in keys]
        best_bits, best = min(zip(parallel_map(price, options), options, strict=True))
        if best_bits >= bits * (1 - _KEY_SAVING_MIN):
            break
        keys, bits = best, best_bits
        if _rises(codes[keys[-1]]):  # No rows tie, so a further key would move none.
            break
    ascending = [key for key, column in codes.items() if (column[1:] >= column[:-1]).all()]
    if ascending and bits >= price([]) * (1 - _RESORT_SAVING_MIN):
        return [max(ascending, key=lambda key: np.count_nonzero(np.diff(codes[key])))]
    return keys


def _candidate_codes(rows: pa.Table) -> dict[int, Words]:
    """Codes of the first columns that vary, leaving out long unique text."""
    flat = (
        position
        for position, type_ in enumerate(rows.schema.types)
        if not pa.types.is_nested(type_) and type_ not in (INTERVAL, JSON, VARIANT)
    )
    codes: dict[int, Words] = {}
    while some := list(islice(flat, _COLUMNS_MAX - len(codes))):
        codings = parallel_map(code_column, [rows.column(position) for position in some])
        for position, coding in zip(some, codings, strict=True):
            if coding is not None and coding.code_count + bool(rows[position].null_count) > 1:
                codes[position] = coding.codes
    return codes


def _rises(codes: Words) -> bool:
    return bool((codes[1:] > codes[:-1]).all())


def _window_rows(row_count: int) -> NDArray[np.int64]:
    if row_count <= _WINDOWS * _WINDOW_ROWS:
        return np.arange(row_count)
    starts = np.linspace(0, row_count - _WINDOW_ROWS, _WINDOWS).astype(np.int64)
    return (starts[:, None] + np.arange(_WINDOW_ROWS)).ravel()
