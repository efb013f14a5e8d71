"""Scans that give their rows whole, as a relation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.ordinals import Ordinals
from stylobate.scan.appending import append_rows, joined_pieces, run_appending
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
_TOO_LARGE = "the scan's rows do not fit in memory"


def collect_rows(
    scan: PreparedScan,
    expressions: Sequence[Expression],
    limit: int | None = None,
    late: bool = False,
) -> Relation:
    if not scan.parts:
        return Relation(0, [Vector.deferred(pa.nulls(0, each.type)) for each in expressions])
    values = [scan.carry(expression, late=late) for expression in expressions]
    flags = [value.valid and scan.program.emit(Op.COUNT_MASK, value.valid) for value in values]
    registers = [*dict.fromkeys([*(value.register for value in values), *filter(None, flags)])]
    append_rows(scan.program, registers)
    pieces: list[Ordinals] = []
    row_count, rows_max = 0, scan.context.memory_bytes // (_COPY_COUNT * 8 * max(1, len(registers)))
    if scan.keeps_all and limit is None and scan.row_count > rows_max:
        raise Declined(_TOO_LARGE)
    for parts in [scan.parts] if limit is None else growing(scan.parts):
        for wave in waves(scan.program, parts, scan.context):
            pieces += run_appending(wave, len(registers), scan.keeps_all)
            row_count = sum(piece.shape[1] for piece in pieces)
            if limit is None and row_count > rows_max:
                raise Declined(_TOO_LARGE)
        if limit is not None and row_count >= limit:
            break
    words = dict(zip(registers, joined_pieces(pieces), strict=True))
    vectors = [
        Vector(value.form, words[value.register], words[flag] != 0 if flag else None)
        for value, flag in zip(values, flags, strict=True)
    ]
    return Relation(row_count, vectors)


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
