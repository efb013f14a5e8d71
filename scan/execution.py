"""Runs a program over a scan's parts: few, long calls, about one for each worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stylobate.format.leaves import BLOCK_ROWS, VECTOR_ROWS
from stylobate.format.ordinals import Ordinals
from stylobate.runtime.pool import WORKER_COUNT, parallel_map
from stylobate.scan import machine
from stylobate.scan.context import Declined, ScanContext
from stylobate.scan.opcodes import INSTRUCTION_WORDS, REGISTER_BYTES, State
from stylobate.scan.parts import Loader, Part
from stylobate.scan.program import Program
from stylobate.scan.tables import Output

_ROWS_PER_WORKER_MIN = 2 * BLOCK_ROWS  # Fewer are done before another thread has woken.
_SAMPLE_VECTORS = 48
_BLOCK_VECTORS = BLOCK_ROWS // VECTOR_ROWS


def worker_count(row_count: int) -> int:
    return max(1, min(WORKER_COUNT, row_count // _ROWS_PER_WORKER_MIN))


@dataclass(slots=True)
class Wave:
    """As many parts as may be held in memory at once, bound and loaded."""

    programs: Ordinals
    items: Ordinals  # Program, start row, stop row.
    row_count: int
    register_count: int
    context: ScanContext
    loader: Loader

    def run(self, tables: Sequence[Output]) -> None:
        """Each table's worker takes a run of the items, in order."""
        count, items = len(tables), self.items

        def work(worker: int) -> None:
            first, end = worker * len(items) // count, (worker + 1) * len(items) // count
            tables[worker].state[State.NEXT_ITEM : State.ROWS_DONE + 1] = 0
            self._fill(tables[worker], items[first:end], count)

        parallel_map(work, range(count))

    def sample(self, table: Output) -> int:
        """Run on a few vectors from all over the wave, and give how many rows those have."""
        last = len(self.items) * _BLOCK_VECTORS - 1
        vectors = np.arange(_SAMPLE_VECTORS) * last // (_SAMPLE_VECTORS - 1)
        blocks, offsets = np.divmod(vectors, _BLOCK_VECTORS)
        items = self.items[blocks]
        items[:, 1] += offsets * VECTOR_ROWS
        items = items[items[:, 1] < items[:, 2]]
        items[:, 2] = np.minimum(items[:, 2], items[:, 1] + VECTOR_ROWS)
        self._fill(table, items, 1)
        return int((items[:, 2] - items[:, 1]).sum())

    def _fill(self, table: Output, items: Ordinals, table_count: int) -> None:
        registers = np.empty((self.register_count + 1) * REGISTER_BYTES, np.uint8)
        cancel = self.context.cancel
        while not machine.run(self.programs, items, table.state, registers, cancel.flag):
            cancel.check()
            if table.grown_bytes * table_count > 2 * self.context.memory_bytes:
                raise Declined("the scan's result does not fit in memory")
            table.grow()


def waves(
    program: Program, parts: Sequence[Part], context: ScanContext, row_count_max: int | None = None
) -> Iterator[Wave]:
    position = 0
    while position < len(parts):
        loader, first, row_count = Loader(context), position, 0
        words: list[list[int]] = []
        while position < len(parts) and loader.held_bytes < context.memory_bytes // 2:
            words.append(program.bind(parts[position], loader))
            row_count += parts[position].row_count
            position += 1
            if row_count_max is not None and row_count >= row_count_max:
                break
        loader.load()
        programs = np.array(words, np.int64).reshape(len(words), -1, INSTRUCTION_WORDS)
        items = [_items(index, part) for index, part in enumerate(parts[first:position])]
        joined = items[0] if len(items) == 1 else np.concatenate(items)
        yield Wave(programs, joined, row_count, program.register_count, context, loader)


def _items(program: int, part: Part) -> Ordinals:
    items = _block_items(program, part.container.row_count)
    return items if len(items) == len(part.blocks) else items.take(part.blocks, axis=0)


@lru_cache(maxsize=1024)
def _block_items(program: int, row_count: int) -> Ordinals:
    starts = range(0, row_count, BLOCK_ROWS)
    return np.array([(program, start, min(start + BLOCK_ROWS, row_count)) for start in starts])
