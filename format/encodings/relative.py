"""Columns that follow another, as an end time follows a start time, are stored as differences."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from stylobate.errors import CorruptionError
from stylobate.format.encodings.integers import estimate_bits
from stylobate.format.encodings.packed import Words
from stylobate.format.ordinals import (
    INT64_MIN,
    Ordinals,
    contiguous,
    to_ordinals,
    valid_mask,
)

_ROWS_MIN = 1 << 14
_SAMPLE_ROWS = 4096
_CANDIDATES_MAX = 3  # The nearest earlier columns of the same type.
_SAVING_MIN = 0.12  # A cold read of the column must read its anchor too.
_BITS_PER_ROW_MIN = 2


def choose_anchors(columns: Mapping[int, pa.Array | pa.ChunkedArray]) -> dict[int, int]:
    """For each column worth storing as differences, the column that it follows."""
    anchors: dict[int, int] = {}
    samples: dict[pa.DataType, list[tuple[int, Ordinals]]] = {}
    for column_id, column in columns.items():
        type_ = column.type
        is_whole = pa.types.is_integer(type_) or pa.types.is_temporal(type_)
        if len(column) < _ROWS_MIN or not is_whole or pa.types.is_interval(type_):
            continue
        sample = _ordinals(contiguous(column.slice(len(column) // 2, _SAMPLE_ROWS)))
        step = int(np.gcd.reduce(sample - sample[0])) or 1
        candidates = samples.setdefault(type_, [])
        alone = estimate_bits(_shifted(sample, step))
        options = [
            (estimate_bits(_shifted(sample // step - other // step, 1)), other_id)
            for other_id, other in candidates[-_CANDIDATES_MAX:]
            if alone > _BITS_PER_ROW_MIN * _SAMPLE_ROWS
        ]
        if options and min(options)[0] < alone * (1 - _SAVING_MIN):
            anchors[column_id] = min(options)[1]
        else:
            candidates.append((column_id, sample))
    return anchors


def baseline(anchor: pa.Array, step: int) -> Words:
    """What to subtract from the follower's codes. The shift keeps differences from wrapping."""
    return _shifted(_ordinals(anchor), step)


def _shifted(ordinals: Ordinals, step: int) -> Words:
    return ((ordinals // step if 1 < step < 1 << 63 else ordinals) ^ INT64_MIN).view(np.uint64)


def _ordinals(array: pa.Array) -> Ordinals:
    if (ordinals := to_ordinals(array)) is None:
        raise CorruptionError("a column follows one that is not of whole numbers")
    return ordinals if (valid := valid_mask(array)) is None else ordinals * valid
