"""Estimates a projection's rows and bytes by building it from a random sample of its table.

Keys are counted together, never one by one, so columns that depend on each other need no
special care: a city's country adds no groups.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import Key, KeyExpression, ProjectionDef, key_id
from stylobate.catalog.deletes import either
from stylobate.catalog.state import Catalog, Table
from stylobate.catalog.summaries import ROW_COUNT, Operand, Summary, function_of
from stylobate.format.ordering import sort_indices
from stylobate.format.writer import encode_container
from stylobate.projections.key_columns import key_values
from stylobate.projections.summary_rows import Summariser, read_columns
from stylobate.runtime.cancel import CancelToken
from stylobate.scan.request import ROW_ID
from stylobate.scan.run import Source

SAMPLE_ROWS = 200_000
RUN_ROWS = 1 << 21  # About what a load or a fill sorts at once.
_BITS_PER_DOUBLING = 0.6  # What a sum or count gains when its groups have twice the rows.
_PARTITION = KeyExpression("part", (), pa.int64(), "")


class Size(NamedTuple):
    row_count: int
    size_bytes: int


def distinct_count(occurrences: np.ndarray, scale: float) -> int:
    """The groups among `scale` times as many rows as gave these counts.

    Groups' frequencies are taken to follow a gamma distribution (Fisher, 1943), which covers both
    even and heavily skewed ones. The numbers of groups seen once, twice and three times fix it.

    >>> draws = np.random.default_rng(0).integers(0, 1_000_000, 200_000)
    >>> round(distinct_count(np.unique(draws, return_counts=True)[1], 100), -6)
    1000000
    """
    once, twice, thrice = (int(np.count_nonzero(occurrences == times)) for times in (1, 2, 3))
    unseen = scale - 1
    first, second = 2 * max(twice, 0.5) / max(once, 1), 3 * thrice / max(twice, 1)
    spread = min(max(second - first, 1e-9), 1.0)
    shape = first / spread - 1 or 1e-9
    new = once / (shape * spread) * -math.expm1(-shape * math.log1p(spread * unseen))
    return len(occurrences) + round(min(new, once * unseen))


def operand_of(key: Key, table: Table) -> Operand:
    """`key` is a column or a path."""
    if isinstance(key, int):
        return Operand(0, key, table.last_definition.key_type(key))
    return Operand(0, key.inputs[0], key.type, key.path)


class Sample:
    """`catalog` must stay pinned while this is used."""

    def __init__(
        self, table: Table, operands: Iterable[Operand], catalog: Catalog, cancel: CancelToken
    ) -> None:
        self._table, self._catalog, self._cancel = table, catalog, cancel
        refs, random = table.super.live_refs, np.random.default_rng(0)
        self.row_count = table.super.live_count
        share, sources = min(1, SAMPLE_ROWS / self.row_count), []
        for ref in refs:
            hidden = np.ones(ref.row_count, np.bool_)
            taken = random.binomial(ref.row_count, share)
            hidden[random.choice(ref.row_count, taken, replace=False, shuffle=False)] = False
            sources.append(Source(ref.container, either(hidden, ref.hidden)))
        columns = [operand.column(table.last_definition) for operand in dict.fromkeys(operands)]
        rows = read_columns([*columns, ROW_ID], sources, cancel)
        _, partitions = np.unique([str(ref.partition) for ref in refs], return_inverse=True)
        self._rows = rows.append_column("part", [partitions[np.asarray(rows[ROW_ID.name]) >> 32]])
        self._scale = self.row_count / max(1, len(rows))
        self._partition_count = int(partitions.max()) + 1

    def groups(self, summary: Summary) -> tuple[pa.Table, int]:
        """The sample's, and how many the table has. Raises `InputError` if an expression fails."""
        keyed = replace(summary, keys=(_PARTITION, *summary.keys))
        table = self._table.last_definition
        rows = Summariser(keyed, table, self._catalog, self._cancel).of_rows(self._rows)
        return rows, distinct_count(np.asarray(key_values(rows, ROW_COUNT)), self._scale)

    def summary_size(self, layout: ProjectionDef, rows: pa.Table, group_count: int) -> Size:
        """From what `groups` gave."""
        assert layout.summary is not None
        measures, growth = layout.summary.measures, group_count / max(1, len(rows))
        keys = [key_values(rows, entry.key) for entry in layout.sort_order]
        others = [key_values(rows, measure) for measure in measures]
        size = self._size(keys, others, key_values(rows, _PARTITION), group_count)
        # Counts of the same rows are stored as one.
        growing = {
            each.sql if function_of(each) == "sum" else np.asarray(values).tobytes()
            for each, values in zip(measures, others, strict=True)
            if function_of(each) in ("sum", "count")
        }
        bits = len(growing) * _BITS_PER_DOUBLING * math.log2(max(1, self._scale / max(growth, 1)))
        return Size(group_count, size + round(group_count * bits / 8))

    def sorted_size(self, order: Sequence[Key], columns: Iterable[Key]) -> Size:
        def values(keys: Iterable[Key]) -> list[pa.ChunkedArray]:
            return [self._rows[operand_of(key, self._table).name] for key in keys]

        others = values(key for key in columns if key_id(key) not in map(key_id, order))
        size_bytes = self._size(values(order), others, self._rows["part"], self.row_count)
        return Size(self.row_count, size_bytes)

    def _size(
        self,
        keys: list[pa.ChunkedArray],
        others: list[pa.ChunkedArray],
        partitions: pa.ChunkedArray,
        row_count: int,
    ) -> int:
        if not len(partitions):
            return 0
        order = sort_indices([partitions, *keys])

        def encoded_bytes(arrays: list[pa.ChunkedArray], rows: Any) -> int:
            taken = (array if rows is None else array.take(rows) for array in arrays)
            return sum(map(len, encode_container(dict(enumerate(taken, 1))))) if arrays else 0

        fixed_bytes = [encoded_bytes(arrays, [0]) for arrays in (keys, others)]
        key_bits, other_bits = (
            8 * max(0, encoded_bytes(arrays, order) - fixed) / len(partitions)
            for arrays, fixed in zip((keys, others), fixed_bytes, strict=True)
        )
        # Sorted keys lie closer together among more rows: a bit less for each doubling.
        density = max(1, min(row_count, RUN_ROWS * self._partition_count) / len(partitions))
        key_bits = max(key_bits - math.log2(density), key_bits / density)
        return (
            round((key_bits + other_bits) * row_count / 8)
            + sum(fixed_bytes) * self._partition_count
        )
