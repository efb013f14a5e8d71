"""SQL of a text column that seldom repeats, whose dictionaries are not worth merging.

Each container's entries, or plain rows, get their own stretch of one lookup table. Where the
filters so far leave few rows, the table has only those.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from stylobate.format.leaves import BLOCK_ROWS, CodedLeaf, Leaf
from stylobate.format.ordinals import Ordinals, from_bytes, has_ordinals
from stylobate.format.types import VARCHAR
from stylobate.scan.appending import WAVE_ROWS_MAX, append_rows, run_whole
from stylobate.scan.columns import entry_count, is_mostly_plain, leaf_entry_count
from stylobate.scan.context import Declined, ScanContext, Source
from stylobate.scan.execution import waves
from stylobate.scan.fetching import fetch_sorted
from stylobate.scan.lookup_tables import Chunk, results_for
from stylobate.scan.lookups import gather
from stylobate.scan.opcodes import Op
from stylobate.scan.parts import Loader, Part
from stylobate.scan.program import Program, Value
from stylobate.scan.request import Apply, Column, Expression
from stylobate.scan.vectors import Vector

_ENTRIES_MIN = 1 << 16
_ROWS_PER_ENTRY_MAX = 4
_SORTED_SHARE = 16  # Results that are text must be sorted, so DuckDB is quicker for more rows.
_NUMBER_BYTES, _TEXT_BYTES = 32, 256  # What a result may cost on its way into the table.


def is_mostly_unique(operand: Expression, parts: Sequence[Part]) -> bool:
    if not isinstance(operand, Column) or operand.type != VARCHAR:
        return False
    entries, row_count = entry_count(operand, parts), sum(p.container.row_count for p in parts)
    return entries >= _ENTRIES_MIN and entries * _ROWS_PER_ENTRY_MAX > row_count


def apply_unmerged(
    program: Program, apply: Apply, parts: Sequence[Part], context: ScanContext
) -> Value:
    column = apply.operand
    assert isinstance(column, Column)
    entries = entry_count(column, parts)
    is_for_duckdb = not context.has_other_tables and is_mostly_plain(column, parts)
    share = _SORTED_SHARE if is_for_duckdb and not has_ordinals(apply.type) else 2
    row_ids = _few_rows(program, parts, context, entries // share)
    result_bytes = _NUMBER_BYTES if has_ordinals(apply.type) else _TEXT_BYTES
    if (entries if row_ids is None else len(row_ids)) * result_bytes > context.memory_bytes:
        raise Declined(f"{column.name} has too many distinct values for a lookup table")
    if row_ids is not None:
        return _for_rows(program, apply, column, parts, context, row_ids)
    if context.stops_early:
        raise Declined(f"all of {column.name} would be worked on for the sake of a few rows")
    if is_for_duckdb:
        raise Declined(f"{column.name} hardly repeats, so a lookup table would save no work")
    return _for_entries(program, apply, column, parts, context)


def _few_rows(
    program: Program, parts: Sequence[Part], context: ScanContext, count_max: int
) -> Ordinals | None:
    """The ids of the rows that pass the program so far, unless there are too many."""
    if not program.narrows and sum(part.row_count for part in parts) > count_max:
        return None
    finder = program.filters()
    append_rows(finder, [finder.row_ids()])
    found = []
    for wave in waves(finder, parts, context.for_another_scan(), WAVE_ROWS_MAX):
        found.append(run_whole(wave))
        if sum(map(len, found)) > count_max:
            return None
    return np.concatenate(found)


def _for_rows(
    program: Program,
    apply: Apply,
    column: Column,
    parts: Sequence[Part],
    context: ScanContext,
    row_ids: Ordinals,
) -> Value:
    """The other rows get the table's first entry, which is for NULL."""
    sources = {part.source_index: Source(part.container) for part in parts}
    chunks: list[Chunk] = [lambda: [pa.nulls(1, VARCHAR)]]
    for start in range(0, len(row_ids), BLOCK_ROWS // 2):
        some = row_ids[start : start + BLOCK_ROWS // 2]
        chunks.append(partial(fetch_sorted, [column], sources, some, context))
    table = Vector.of_arrow(results_for(apply, chunks, context))

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        first = part.source_index << 32
        start, stop = row_ids.searchsorted([first, first + part.container.row_count])
        places = np.zeros(part.container.row_count, np.uint32)
        places[row_ids[start:stop] - first] = np.arange(start + 1, stop + 1)
        loader.held_bytes += places.nbytes
        return loader.hold(places), places.itemsize, 1, 0

    return gather(program, table, program.emit_bound(Op.LOAD, bind))


def _for_entries(
    program: Program, apply: Apply, column: Column, parts: Sequence[Part], context: ScanContext
) -> Value:
    leaves = [part.leaf(column) for part in parts]
    key = apply.sql, *leaves
    if key not in context.tables:
        chunks = [chunk for leaf in leaves for chunk in _chunks(leaf, context)]
        context.tables[key] = Vector.of_arrow(results_for(apply, chunks, context))
    sizes = [leaf_entry_count(leaf) + _has_null_code(leaf) for leaf in leaves]
    starts = dict(zip(leaves, np.cumsum([0, *sizes]).tolist(), strict=False))
    plain_rows = (leaf.row_count for leaf in leaves if not isinstance(leaf, CodedLeaf))
    positions = np.arange(max(plain_rows, default=0), dtype=np.uint32)

    def bind(part: Part, loader: Loader) -> tuple[int, ...]:
        leaf = part.leaf(column)
        codes = loader.codes(leaf, part.blocks).array if isinstance(leaf, CodedLeaf) else positions
        return codes.ctypes.data, codes.itemsize, 1, starts[leaf]

    return gather(program, context.tables[key], program.emit_bound(Op.LOAD, bind))


def _has_null_code(leaf: Leaf) -> bool:
    return isinstance(leaf, CodedLeaf) and leaf.null_count > 0


def _chunks(leaf: Leaf, context: ScanContext) -> list[Chunk]:
    """Readers of the leaf's values, in the order of its codes or rows."""

    def read(start: int) -> list[pa.Array]:
        if isinstance(leaf, CodedLeaf):
            return [from_bytes(leaf.dictionary[start : start + BLOCK_ROWS], VARCHAR)]
        loader = Loader(context)
        strings = loader.strings(leaf, [start // BLOCK_ROWS])
        loader.load()
        rows = slice(start, min(start + BLOCK_ROWS, leaf.row_count))
        return [from_bytes(strings.select(rows), VARCHAR)]

    chunks: list[Chunk] = [
        partial(read, start) for start in range(0, leaf_entry_count(leaf), BLOCK_ROWS)
    ]
    if _has_null_code(leaf):
        chunks.append(lambda: [pa.nulls(1, VARCHAR)])
    return chunks
