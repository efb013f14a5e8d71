"""Ways to find a group's row, and the choice between them.

Narrow keys index an array. Keys that arrive in order start a new row whenever they change. The
rest are hashed, and when there are many, the rows are first divided by hash, so that each
share's table stays in the processor's cache.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from stylobate.format.coding import estimate_distinct
from stylobate.format.ordinals import Ordinals
from stylobate.runtime.pool import parallel_map
from stylobate.scan import machine
from stylobate.scan.execution import waves, worker_count
from stylobate.scan.opcodes import Op
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.program import Program, Register
from stylobate.scan.rows import sample_rows
from stylobate.scan.tables import Partitioned, Table

_CACHED_GROUPS_MAX = 1 << 15  # An array of this many is always worth clearing and reading.
_REPLICATED_GROUPS_MAX = 512
_REPLICAS = 8
_DENSE_GROUPS_PER_ROW_MAX = 2
_PIECE_WORDS = 1 << 18  # Finished groups are cut down in pieces of about this size.
_SHARE_ROWS = 1 << 15

Cut = Callable[[Ordinals], Ordinals]  # Gives the finished groups that are worth keeping.


class GroupTable:
    """Emits the instruction that finds slots, and later runs the finished program."""

    slots: Register
    first_word: int  # Where a row's measures begin.

    def run(self, merges: Ordinals, cut: Cut) -> Ordinals:
        """Rows of key words and then measures, one for each group."""
        raise NotImplementedError


class DenseTable(GroupTable):
    first_word = 0

    def __init__(self, scan: PreparedScan, key: Register | None, group_count: int) -> None:
        self._scan, self.group_count = scan, group_count
        self._replicas = _REPLICAS if key and group_count <= _REPLICATED_GROUPS_MAX else 1
        self.key = key
        self.slots = -1
        if key is not None:
            key = key if self._replicas > 1 else _with_runs_folded(scan.program, [key])
            self.slots = scan.program.emit(Op.DENSE_SLOTS, key, self._replicas, group_count)
        self.bitmap_words: list[int] = []  # For each bitmap, its words for each group.
        self.bitmaps: list[Ordinals] = []

    def run(self, merges: Ordinals, cut: Cut) -> Ordinals:
        scan = self._scan
        if not self.bitmap_words and (self.key is None or self._replicas > 1):
            scan.program.narrow_lazily()
        tables = []
        # Each worker's table is cleared and read whole, which must not cost more than its rows.
        worker_total = min(worker_count(scan.row_count), scan.row_count // self.group_count // 2)
        for _ in range(max(1, worker_total)):
            tables.append(table := Table(len(merges), (self.group_count + 1) * self._replicas))
            for word_count in self.bitmap_words:
                table.add_bitmap(word_count * self.group_count)
        for wave in waves(scan.program, scan.parts, scan.context):
            wave.run(tables)
        self.bitmaps = tables[0].bitmaps
        for table in tables[1:]:
            for bitmap, other in zip(self.bitmaps, table.bitmaps, strict=True):
                bitmap |= other
        return self._collect(tables, merges, cut)

    def _collect(self, tables: list[Table], merges: Ordinals, cut: Cut) -> Ordinals:
        addresses = np.array([table.words.ctypes.data for table in tables], np.int64)
        count = self.group_count * (1 + len(merges)) // _PIECE_WORDS + 1

        def collect(share: int) -> Ordinals:
            first, stop = (self.group_count * edge // count for edge in (share, share + 1))
            rows = np.zeros((stop - first, 1 + len(merges)), np.int64)
            used = machine.collect_dense(addresses, self._replicas, first, stop, merges, rows)
            return cut(rows if self.key is None else rows[:used])

        return _stack(parallel_map(collect, range(count)))


class RunTable(GroupTable):
    """Correct for any order of keys, and quick when they ascend."""

    first_word = 1

    def __init__(self, scan: PreparedScan, key: Register, expected_groups: int) -> None:
        self._scan, self._expected_groups = scan, expected_groups
        self.slots = scan.program.emit(Op.RUN_SLOTS, _with_runs_folded(scan.program, [key]), 1)

    def run(self, merges: Ordinals, cut: Cut) -> Ordinals:
        scan, count = self._scan, worker_count(self._scan.row_count)
        pieces = []
        for wave in waves(scan.program, scan.parts, scan.context):
            share = self._expected_groups * wave.row_count // (count * scan.row_count)
            tables = [Table(1 + len(merges), share * 5 // 4) for _ in range(count)]
            wave.run(tables)
            pieces += [table.rows for table in tables if len(table.rows)]
        ascends = parallel_map(lambda rows: (rows[1:, 0] > rows[:-1, 0]).all(), pieces)
        if not all(ascends) or any(a[-1, 0] > b[0, 0] for a, b in pairwise(pieces)) or not pieces:
            return cut(_regroup(pieces, 1, merges))
        for position in range(1, len(pieces)):
            before, after = pieces[position - 1], pieces[position]
            if before[-1, 0] == after[0, 0]:
                after[0] = _regroup([before[-1:], after[:1]], 1, merges)
                pieces[position - 1] = before[:-1]
        return _stack(parallel_map(cut, pieces))


class HashTable(GroupTable):
    def __init__(self, scan: PreparedScan, keys: Sequence[Register], expected_groups: int) -> None:
        self._scan, self._expected_groups, self.first_word = scan, expected_groups, len(keys)
        self.slots = scan.program.emit(
            Op.HASH_SLOTS, _with_runs_folded(scan.program, keys), len(keys)
        )

    def run(self, merges: Ordinals, cut: Cut) -> Ordinals:
        scan, row_words = self._scan, self.first_word + len(merges)
        tables = [
            Table(row_words, self._expected_groups, indexed=True)
            for _ in range(worker_count(scan.row_count))
        ]
        for wave in waves(scan.program, scan.parts, scan.context):
            wave.run(tables)
        for table in tables[1:]:
            tables[0].absorb(table.rows, self.first_word, merges)
        return cut(tables[0].rows)


class PartitionedTable(GroupTable):
    def __init__(self, scan: PreparedScan, keys: Sequence[Register]) -> None:
        self._scan, self.first_word = scan, len(keys)
        self.slots = scan.program.emit(
            Op.RUN_SLOTS, _with_runs_folded(scan.program, keys), len(keys)
        )

    def run(self, merges: Ordinals, cut: Cut) -> Ordinals:
        scan, key_count = self._scan, self.first_word
        row_words, worker_total = key_count + len(merges), worker_count(scan.row_count)
        tables = [Partitioned(row_words, key_count) for _ in range(worker_total)]
        for wave in waves(scan.program, scan.parts, scan.context):
            wave.run(tables)
        parallel_map(Partitioned.grow, tables)
        chunks = [chunk for table in tables for chunk in table.chunks]
        addresses = np.array([chunk.ctypes.data for chunk in chunks])
        edges = np.array([edge for table in tables for edge in table.edges]).T.copy()
        count = min(Partitioned.SHARE_COUNT, sum(map(len, chunks)) // _SHARE_ROWS + worker_total)

        def finish(share: int) -> Ordinals:
            scan.context.cancel.check()
            starts, ends = (edges[Partitioned.SHARE_COUNT * i // count] for i in (share, share + 1))
            table = Table(row_words, int((ends - starts).sum()), indexed=True)
            table.absorb_pieces(
                addresses + starts * row_words * 8, ends - starts, key_count, merges
            )
            return cut(table.rows)

        pieces = parallel_map(finish, range(count))
        del chunks[:], tables[:]
        return _stack(pieces)


class KeySample:
    """What a few vectors say of the keys of the rows that pass the filter."""

    def __init__(self, scan: PreparedScan, keys: Sequence[Register]) -> None:
        rows, scale = sample_rows(scan, keys)
        mixed = rows[:, 0] if len(keys) == 1 else rows @ (np.arange(1, 2 * len(keys), 2) ** 21)
        self._heads = mixed[1:][mixed[1:] != mixed[:-1]]
        self.row_count, self.run_count = int(len(rows) * scale), int(len(self._heads) * scale)
        self.ascends = len(keys) == 1 and len(rows) > 1 and bool((mixed[1:] >= mixed[:-1]).all())

    def count_groups(self) -> int:
        return int(estimate_distinct(pa.array(self._heads), self.run_count))


def is_small(group_count: int, measure_count: int) -> bool:
    return group_count <= _CACHED_GROUPS_MAX * (1 + (measure_count <= 2))


def fits_dense(scan: PreparedScan, group_count: int, row_count: int, row_words: int) -> bool:
    size_bytes = group_count * row_words * 8 * (worker_count(scan.row_count) + 1)
    return (
        group_count <= row_count * _DENSE_GROUPS_PER_ROW_MAX
        and size_bytes <= scan.context.memory_bytes
    )


def _with_runs_folded(program: Program, keys: Sequence[Register]) -> Register:
    """The first of consecutive registers that hold the keys, or the keys of their runs."""
    first, *_ = [program.emit(Op.AFFINE, key, 1, 0, target=program.new_register()) for key in keys]
    program.emit(Op.FOLD_RUNS, first, len(keys), target=0)
    return first


def _stack(pieces: list[Ordinals]) -> Ordinals:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _regroup(pieces: list[Ordinals], key_count: int, merges: Ordinals) -> Ordinals:
    table = Table(key_count + len(merges), 0, indexed=True)
    for rows in pieces:
        table.absorb(rows, key_count, merges)
    return table.rows
