"""Any deterministic SQL of a few values is a table: DuckDB evaluates it once for each."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.cache import PageCache, Shelf
from stylobate.format.ordinals import contiguous
from stylobate.format.types import TIMESTAMPTZ
from stylobate.runtime.pool import parallel_map
from stylobate.scan.context import Declined, ScanContext
from stylobate.scan.evaluate import evaluate
from stylobate.scan.program import Ids, unpacked
from stylobate.scan.request import Apply
from stylobate.scan.vectors import Vector

Chunk = Callable[[], list[pa.Array]]  # Reads some values of each operand.

_CHUNK_VALUES = 1 << 16
_FREE_VALUES = 1 << 16  # A range may always have this many; more only if rows outnumber them.
_FREE_COMBINATIONS = 1 << 10
_ROWS_PER_VALUE_MIN = 4
_SMALL_TABLES_BYTES = 8 << 20
_SHARED_TEXT_LENGTH_MAX = 1024  # The cache does not count its keys.

# A table depends only on its range of numbers or its dictionaries, so statements share it.
_small_tables = Shelf(PageCache(_SMALL_TABLES_BYTES))


class _Table(NamedTuple):
    results: Vector
    dictionaries: list[pa.Array]  # Kept, so that no others take their ids.

    @property
    def nbytes(self) -> int:
        return self.results.nbytes + sum(each.get_total_buffer_size() for each in self.dictionaries)


def tabulate(apply: Apply, operands: Sequence[Ids], row_count: int, context: ScanContext) -> Vector:
    """The result for each combination of ids, NULL's included if it occurs."""
    count = math.prod(ids.span for ids in operands)
    entries = [ids.form.entries for ids in operands]
    free = _FREE_COMBINATIONS if apply.others else _FREE_VALUES
    if count > max(free, row_count // _ROWS_PER_VALUE_MIN) and (apply.others or entries[0] is None):
        raise Declined(f"{apply.sql} would be evaluated for {count} values")
    shapes = [(str(i.form.type), i.form.low, i.size, i.step, i.nullable) for i in operands]
    key = apply.sql, context.time_zone, *shapes, *map(id, entries)

    def build() -> _Table:
        return _Table(_evaluate(apply, operands, context), [e for e in entries if e is not None])

    if key not in context.tables:
        is_small = count <= _FREE_VALUES and len(apply.sql) <= _SHARED_TEXT_LENGTH_MAX
        context.tables[key] = _small_tables.get(key, build) if is_small else build()
    table: _Table = context.tables[key]
    return table.results


def _evaluate(apply: Apply, operands: Sequence[Ids], context: ScanContext) -> Vector:
    numbers = np.arange(math.prod(ids.size + ids.nullable for ids in operands))
    vectors = [unpacked(operands, position, numbers) for position in range(len(operands))]
    results = _results(apply, vectors, context)
    if apply.grain > 1 and (first := vectors[0]).form.type == TIMESTAMPTZ:
        last = Vector(first.form, first.values + (apply.grain - 1), first.valid)
        if not _results(apply, [last], context).equals(results):
            raise Declined("the time zone changes at an odd minute")
    return Vector.of_arrow(results)


def _results(apply: Apply, vectors: Sequence[Vector], context: ScanContext) -> pa.Array:
    def read(start: int) -> list[pa.Array]:
        return [vector.take(slice(start, start + _CHUNK_VALUES)).to_arrow() for vector in vectors]

    starts = range(0, len(vectors[0].values) or 1, _CHUNK_VALUES)
    return results_for(apply, [partial(read, start) for start in starts], context)


def results_for(apply: Apply, chunks: Sequence[Chunk], context: ScanContext) -> pa.Array:
    """The results for all the chunks' values, end to end."""

    def run(chunk: Chunk) -> pa.Array:
        context.cancel.check()
        rows = pa.table({f"x{place or ''}": values for place, values in enumerate(chunk())})
        return contiguous(evaluate([apply.sql], rows, context.time_zone)[0])

    try:
        results = pa.concat_arrays(parallel_map(run, chunks))
    except InputError as error:
        # The value at fault may be one that no row has, or that a filter would have removed.
        raise Declined(f"{apply.sql} fails for some value") from error
    if results.type != apply.type or pa.types.is_nested(results.type):
        raise Declined(f"{apply.sql} gives {results.type}")
    return results
