"""Partitions. A container records its partition as the key's value in DuckDB's text form."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import Key
from stylobate.catalog.deletes import Mask
from stylobate.format.ordering import sort_indices
from stylobate.format.types import VARCHAR, sql_name
from stylobate.projections.identity import differs_from_previous
from stylobate.projections.key_columns import key_values, with_keys
from stylobate.projections.rows import take_rows
from stylobate.scan.evaluate import evaluate


def split_by_partition(rows: pa.Table, key: Key) -> list[tuple[str | None, pa.Table]]:
    values = key_values(with_keys(rows, [key]), key)
    if (order := sort_indices([values])) is not None:
        rows, values = take_rows(rows, order), values.take(order)
    starts = np.flatnonzero(np.append(True, differs_from_previous([values])))
    return list(
        zip(label_partitions(values.take(starts)), _cut(rows, starts.tolist()), strict=True)
    )


def _cut(rows: pa.Table, starts: list[int]) -> Iterator[pa.Table]:
    return (rows[start:stop] for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True))


def label_partitions(values: pa.ChunkedArray) -> list[str | None]:
    (labels,) = evaluate(["CAST(v AS VARCHAR)"], pa.table({"v": values}))
    return list(labels.to_pylist())


def lie_between(
    labels: Sequence[str | None], type_: pa.DataType, low: str, high: str, time_zone: str
) -> Mask:
    """Which partitions have `low <= key < high`. The NULL partition never does."""
    texts = {"v": labels, "low": [low] * len(labels), "high": [high] * len(labels)}
    rows = pa.table({name: pa.array(column, VARCHAR) for name, column in texts.items()})
    value, low, high = (f"CAST({name} AS {sql_name(type_)})" for name in texts)
    (inside,) = evaluate(
        [f"coalesce({low} <= {value} AND {value} < {high}, false)"], rows, time_zone
    )
    return np.asarray(inside)
