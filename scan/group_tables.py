"""Ways to find a group's row, and the choice between them.

Narrow keys index an array. Keys that arrive in order start a new row whenever they change. The
rest are hashed, and when there are many, each worker takes its own share of the hashes.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from stylobate.format.coding import estimate_distinct
from stylobate.format.ordinals import Ordinals
from stylobate.runtime.pool import parallel_map
from stylobate.scan import machine
from stylobate.scan.execution import waves, worker_count
from stylobate.scan.opcodes import Op
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.program import Register
from stylobate.scan.rows import sample_rows
from stylobate.scan.tables import Table

_CACHED_GROUPS_MAX = 1 << 15  # An array of this many is always worth clearing and reading.
_REPLICATED_GROUPS_MAX = 256
_REPLICAS = 8
_DENSE_GROUPS_PER_ROW_MAX = 2
_PARALLEL_GROUPS_MIN = 1 << 16


class GroupTable:
    """Emits the instruction that finds slots, and later runs the finished program."""

    slots: Register
    first_word: int  # Where a row's measures begin.

    def run(self, merges: Ordinals) -> Ordinals:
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
            self.slots = scan.program.emit(Op.DENSE_SLOTS, key, self._replicas, group_count)
        self.bitmap_words: list[int] = []  # For each bitmap, its words for each group.
        self.bitmaps: list[Ordinals] = []

    def run(self, merges: Ordinals) -> Ordinals:
        scan = self._scan
        if self.key is not None and not self.bitmap_words:
            scan.program.narrow_lazily()
        tables = []
        for _ in range(worker_count(scan.row_count)):
            tables.append(table := Table(len(merges), (self.group_count + 1) * self._replicas))
            for word_count in self.bitmap_words:
                table.add_bitmap(word_count * self.group_count)
        for wave in waves(scan.program, scan.parts, scan.context):
            wave.run(tables)
        self.bitmaps = tables[0].bitmaps
        for table in tables[1:]:
            for bitmap, other in zip(self.bitmaps, table.bitmaps, strict=True):
                bitmap |= other
        return self._collect(tables, merges)

    def _collect(self, tables: list[Table], merges: Ordinals) -> Ordinals:
        addresses = np.array([table.words.ctypes.data for table in tables], np.int64)
        count = len(tables) if self.group_count >= _PARALLEL_GROUPS_MIN else 1

        def collect(share: int) -> Ordinals:
            first, stop = (self.group_count * edge // count for edge in (share, share + 1))
            rows = np.zeros((stop - first, 1 + len(merges)), np.int64)
            used = machine.collect_dense(addresses, self._replicas, first, stop, merges, rows)
            return rows if self.key is None else rows[:used]

        return _stack(parallel_map(collect, range(count)))


class RunTable(GroupTable):
    """Correct for any order of keys, and quick when they ascend."""

    first_word = 1

    def __init__(self, scan: PreparedScan, key: Register, expected_groups: int) -> None:
        self._scan, self._expected_groups = scan, expected_groups
        self.slots = scan.program.emit(Op.RUN_SLOTS, key)

    def run(self, merges: Ordinals) -> Ordinals:
        scan, count = self._scan, worker_count(self._scan.row_count)
        pieces = []
        for wave in waves(scan.program, scan.parts, scan.context):
            share = self._expected_groups * wave.row_count // (count * scan.row_count)
            tables = [Table(1 + len(merges), share * 5 // 4) for _ in range(count)]
            wave.run(tables)
            pieces += [table.rows for table in tables if len(table.rows)]
        for position in range(1, len(pieces)):
            before, after = pieces[position - 1], pieces[position]
            if before[-1, 0] == after[0, 0]:
                after[0] = _regroup([before[-1:], after[:1]], 1, merges)
                pieces[position - 1] = before[:-1]
        rows = _stack(pieces or [np.empty((0, 1 + len(merges)), np.int64)])
        return rows if (rows[1:, 0] > rows[:-1, 0]).all() else _regroup([rows], 1, merges)


class HashTable(GroupTable):
    def __init__(
        self, scan: PreparedScan, keys: Sequence[Register], expected_groups: int, shared_out: bool
    ) -> None:
        self._scan, self._expected_groups, self._shared_out = scan, expected_groups, shared_out
        self.first_word, program = len(keys), scan.program
        if len(keys) > 1:
            keys = [
                program.emit(Op.AFFINE, key, 1, 0, target=program.new_register()) for key in keys
            ]
        self.slots = program.emit(Op.HASH_SLOTS, keys[0], len(keys))

    def run(self, merges: Ordinals) -> Ordinals:
        scan, count = self._scan, worker_count(self._scan.row_count)
        capacity = self._expected_groups // (count if self._shared_out else 1)
        tables = [
            Table(self.first_word + len(merges), capacity, indexed=True) for _ in range(count)
        ]
        for wave in waves(scan.program, scan.parts, scan.context):
            wave.run(tables, each_reads_all=self._shared_out)
        if self._shared_out:
            return _stack([table.rows for table in tables])
        for table in tables[1:]:
            tables[0].absorb(table.rows, self.first_word, merges)
        return tables[0].rows


class KeySample:
    """What a few vectors say of the keys of the rows that pass the filter."""

    def __init__(self, scan: PreparedScan, keys: Sequence[Register]) -> None:
        rows, scale = sample_rows(scan, keys)
        self.row_count = int(len(rows) * scale)
        steps = np.diff(rows[:, 0])
        self.ascends = len(keys) == 1 and len(rows) > 1 and bool((steps >= 0).all())
        if self.ascends:
            self.group_count = int(np.count_nonzero(steps) * scale)
        else:
            mixed = pa.array(rows @ (np.arange(1, 2 * len(keys), 2) ** 21))
            self.group_count = int(estimate_distinct(mixed, self.row_count))


def is_small(group_count: int) -> bool:
    return group_count <= _CACHED_GROUPS_MAX


def fits_dense(scan: PreparedScan, group_count: int, row_count: int, row_words: int) -> bool:
    size_bytes = group_count * row_words * 8 * (worker_count(scan.row_count) + 1)
    return (
        group_count <= row_count * _DENSE_GROUPS_PER_ROW_MAX
        and size_bytes <= scan.context.memory_bytes
    )


def _stack(pieces: list[Ordinals]) -> Ordinals:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _regroup(pieces: list[Ordinals], key_count: int, merges: Ordinals) -> Ordinals:
    table = Table(key_count + len(merges), 0, indexed=True)
    for rows in pieces:
        table.absorb(rows, key_count, merges)
    return table.rows
