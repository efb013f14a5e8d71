"""Any deterministic SQL of one value is a table: DuckDB evaluates it for each distinct value."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.errors import InputError
from stylobate.format.ordinals import contiguous
from stylobate.format.types import TIMESTAMPTZ, VARCHAR
from stylobate.runtime.pool import parallel_map
from stylobate.scan.context import Declined, ScanContext
from stylobate.scan.evaluate import evaluate
from stylobate.scan.program import Ids, signed
from stylobate.scan.request import Apply
from stylobate.scan.vectors import Vector

_CHUNK_VALUES = 1 << 16
_BYTE_LENGTH = '"strlen"(x)'  # The offsets have it, with no look at the text.
_FREE_VALUES = 1 << 16  # A range may always have this many; more only if rows outnumber them.
_ROWS_PER_VALUE_MIN = 4


def tabulate(apply: Apply, ids: Ids, row_count: int, context: ScanContext) -> Vector:
    """The result for each id, NULL's included if it occurs."""
    key = apply.sql, str(ids.form.type), ids.form.low, ids.size, ids.step, ids.nullable
    table: Vector | None
    entries, table = context.tables.get(key, (None, None))
    if table is None or entries is not ids.form.entries:
        table = _evaluate(apply, ids, row_count, context)
        context.tables[key] = ids.form.entries, table
    return table


def _evaluate(apply: Apply, ids: Ids, row_count: int, context: ScanContext) -> Vector:
    if ids.form.entries is None and ids.size > max(_FREE_VALUES, row_count // _ROWS_PER_VALUE_MIN):
        raise Declined(f"{apply.sql} would be evaluated for {ids.size} values")
    numbers = np.arange(ids.size + ids.nullable)
    valid = numbers < ids.size if ids.nullable else None
    starts = numbers * signed(ids.step) + ids.form.low
    operands = Vector(ids.form, starts, valid)
    results = _results(apply, operands, context)
    if apply.grain > 1 and ids.form.type == TIMESTAMPTZ:
        ends = _results(apply, Vector(ids.form, starts + (apply.grain - 1), valid), context)
        if not ends.equals(results):
            raise Declined("the time zone changes at an odd minute")
    return Vector.of_arrow(results)


def _results(apply: Apply, operands: Vector, context: ScanContext) -> pa.Array:
    starts = range(0, len(operands.values) or 1, _CHUNK_VALUES)
    chunks = [operands.take(slice(start, start + _CHUNK_VALUES)).to_arrow for start in starts]
    return results_for(apply, chunks, context)


def results_for(
    apply: Apply, chunks: Sequence[Callable[[], pa.Array]], context: ScanContext
) -> pa.Array:
    """The results for all the chunks' values, end to end."""

    def run(chunk: Callable[[], pa.Array]) -> pa.Array:
        context.cancel.check()
        values = chunk()
        if apply.sql == _BYTE_LENGTH and values.type == VARCHAR:
            return pc.binary_length(values)
        return contiguous(evaluate([apply.sql], pa.table({"x": values}), context.time_zone)[0])

    try:
        results = pa.concat_arrays(parallel_map(run, chunks))
    except InputError as error:
        # The value at fault may be one that no row has, or that a filter would have removed.
        raise Declined(f"{apply.sql} fails for some value") from error
    if results.type != apply.type or pa.types.is_nested(results.type):
        raise Declined(f"{apply.sql} gives {results.type}")
    return results
