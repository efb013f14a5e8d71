"""Scans that give rows of computed values: whole, as a relation, or a few blocks at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.ordinals import Ordinals
from stylobate.runtime.pool import WORKER_COUNT, parallel_map
from stylobate.scan.appending import WAVE_ROWS_MAX, append_rows, joined_pieces, run_appending
from stylobate.scan.context import Declined
from stylobate.scan.execution import waves
from stylobate.scan.opcodes import Op
from stylobate.scan.parts import Part
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.program import Register
from stylobate.scan.request import Expression
from stylobate.scan.tables import Appended
from stylobate.scan.vectors import Relation, Vector

_COPY_COUNT = 3  # Rows are held as pieces, as columns, and once more when they are sorted.
_BATCH_ROWS = 2 * BLOCK_ROWS
_WAVE_ROWS = WORKER_COUNT * _BATCH_ROWS  # Few enough to be decoded while in the cache.
_TOO_LARGE = "the scan's rows do not fit in memory"


class _Output:
    """Ends a scan's program by appending the expressions' values, and reads them back."""

    def __init__(self, scan: PreparedScan, expressions: Sequence[Expression], late: bool) -> None:
        self._values = values = [scan.carry(expression, late=late) for expression in expressions]
        self._flags = [
            each.valid and scan.program.emit(Op.COUNT_MASK, each.valid) for each in values
        ]
        own = (value.register for value in values)
        self.registers = [*dict.fromkeys([*own, *filter(None, self._flags)])]
        self.rows_max = scan.context.memory_bytes // (_COPY_COUNT * 8 * max(1, len(self.registers)))
        append_rows(scan.program, self.registers)

    def relation(self, columns: Ordinals) -> Relation:
        words = dict(zip(self.registers, columns, strict=True))
        vectors = [
            Vector(value.form, words[value.register], words[flag] != 0 if flag else None)
            for value, flag in zip(self._values, self._flags, strict=True)
        ]
        return Relation(columns.shape[1], vectors)


def collect_rows(
    scan: PreparedScan,
    expressions: Sequence[Expression],
    limit: int | None = None,
    late: bool = False,
) -> Relation:
    if not scan.parts:
        return Relation(0, [Vector.deferred(pa.nulls(0, each.type)) for each in expressions])
    output = _Output(scan, expressions, late)
    pieces: list[Ordinals] = []
    row_count, rows_max = 0, output.rows_max
    if scan.keeps_all and limit is None and scan.row_count > rows_max:
        raise Declined(_TOO_LARGE)
    for parts in [scan.parts] if limit is None else growing(scan.parts):
        for wave in waves(scan.program, parts, scan.context):
            pieces += run_appending(wave, len(output.registers), scan.keeps_all)
            row_count = sum(piece.shape[1] for piece in pieces)
            if limit is None and row_count > rows_max:
                raise Declined(_TOO_LARGE)
        if limit is not None and row_count >= limit:
            break
    return output.relation(joined_pieces(pieces))


def stream_computed(
    scan: PreparedScan, expressions: Sequence[Expression]
) -> Iterator[tuple[int, list[pa.Array]]]:
    """Each batch's row count and columns, in order. It declines at once or not at all."""
    if not scan.parts:
        return iter(())
    output = _Output(scan, expressions, late=False)
    wave_rows = min(output.rows_max // 4, _WAVE_ROWS if scan.keeps_all else WAVE_ROWS_MAX)
    if wave_rows < min(scan.row_count, BLOCK_ROWS):
        raise Declined(_TOO_LARGE)
    step = max(1, wave_rows // BLOCK_ROWS)
    parts = [
        replace(part, blocks=part.blocks[first : first + step]) if len(part.blocks) > step else part
        for part in scan.parts
        for first in range(0, len(part.blocks), step)
    ]

    def decode(words: Ordinals) -> tuple[int, list[pa.Array]]:
        return words.shape[1], output.relation(words).to_arrow()

    def batches() -> Iterator[tuple[int, list[pa.Array]]]:
        for wave in waves(scan.program, parts, scan.context, wave_rows):
            pieces = run_appending(wave, len(output.registers), scan.keeps_all)
            cut = [
                piece[:, start : start + _BATCH_ROWS]
                for piece in (pieces if scan.keeps_all else [joined_pieces(pieces)])
                for start in range(0, piece.shape[1], _BATCH_ROWS)
            ]
            for first in range(0, len(cut), WORKER_COUNT):
                yield from parallel_map(decode, cut[first : first + WORKER_COUNT])

    return batches()


def sample_rows(scan: PreparedScan, registers: Sequence[Register]) -> tuple[Ordinals, float]:
    """The registers' values for a few rows that pass, and how many rows each stands for."""
    program, table = scan.program.copy(), Appended(len(registers), BLOCK_ROWS)
    append_rows(program, registers)
    context = scan.context.for_another_scan()
    sampled = next(waves(program, scan.parts, context)).sample(table)
    return joined_pieces(table.pieces).T, scan.row_count / sampled


def growing(parts: Sequence[Part]) -> Iterator[Sequence[Part]]:
    """One block first, then ever more, for a scan that may stop early."""
    if parts:
        first, *rest = parts
        yield [replace(first, blocks=first.blocks[:1])]
        if len(first.blocks) > 1:
            yield [replace(first, blocks=first.blocks[1:])]
        yield rest
