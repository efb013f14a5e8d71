"""Programs that give a row of words for each row that passes."""

from collections.abc import Sequence

import numpy as np

from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.ordinals import Ordinals
from stylobate.scan.execution import Wave, worker_count
from stylobate.scan.opcodes import Op
from stylobate.scan.program import Program, Register
from stylobate.scan.tables import Appended

WAVE_ROWS_MAX = 1 << 23  # Bounds the row ids that wait to be fetched.


def append_rows(program: Program, registers: Sequence[Register]) -> None:
    """End the program by adding the registers to the worker's table, as one row for each row."""
    for column, register in enumerate(registers):
        program.emit(Op.APPEND, register, column, target=0)
    program.emit(Op.ADD_ROWS, target=0)


def run_whole(wave: Wave) -> Ordinals:
    """The one column that the wave's program appends."""
    return joined_pieces(run_appending(wave, 1)).reshape(-1)


def run_appending(wave: Wave, column_count: int, keeps_all: bool = False) -> list[Ordinals]:
    row_count = wave.row_count
    count = worker_count(row_count)
    capacity = row_count // count + BLOCK_ROWS * (count > 1) if keeps_all else row_count // 128
    tables = [Appended(column_count, capacity) for _ in range(count)]
    wave.run(tables)
    return [piece for table in tables for piece in table.pieces]


def joined_pieces(pieces: list[Ordinals]) -> Ordinals:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)
