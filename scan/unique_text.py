"""SQL of a text column that seldom repeats, whose dictionaries are not worth merging.

Each container's entries, or plain rows, get their own stretch of one lookup table.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from stylobate.format.leaves import BLOCK_ROWS, CodedLeaf, Leaf
from stylobate.format.ordinals import from_bytes, has_ordinals
from stylobate.format.types import VARCHAR
from stylobate.scan.columns import entry_count, leaf_entry_count
from stylobate.scan.context import Declined, ScanContext
from stylobate.scan.lookup_tables import Chunk, results_for
from stylobate.scan.lookups import gather
from stylobate.scan.opcodes import Op
from stylobate.scan.parts import Loader, Part
from stylobate.scan.program import Program, Value
from stylobate.scan.request import Apply, Column, Expression
from stylobate.scan.vectors import Vector

_ENTRIES_MIN = 1 << 16
_ROWS_PER_ENTRY_MAX = 4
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
    result_bytes = _NUMBER_BYTES if has_ordinals(apply.type) else _TEXT_BYTES
    if entry_count(column, parts) * result_bytes > context.memory_bytes:
        raise Declined(f"{column.name} has too many distinct values for a lookup table")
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
