"""A worker's output: int64 words that grow as it goes."""

import numpy as np

from stylobate.format.leaves import VECTOR_ROWS
from stylobate.format.ordinals import Ordinals
from stylobate.scan import machine
from stylobate.scan.opcodes import REGISTER_BYTES, RESERVED_REGISTERS, State

_GROWTH = 4
_CHUNK_WORDS = 1 << 18


class Output:
    """What a worker writes to."""

    state: Ordinals

    @property
    def grown_bytes(self) -> int:
        """What it would hold after growing once more."""
        raise NotImplementedError

    def grow(self) -> None:
        raise NotImplementedError


class Appended(Output):
    """Rows as they come, by column, in pieces that are never copied to grow."""

    def __init__(self, column_count: int, capacity: int) -> None:
        self.state = np.zeros(State.BITMAPS, np.int64)
        self._full: list[Ordinals] = []
        self._start(column_count, capacity + VECTOR_ROWS)

    @property
    def pieces(self) -> list[Ordinals]:
        return [*self._full, self._columns[:, : self.state[State.ROW_COUNT]]]

    @property
    def grown_bytes(self) -> int:
        return (_GROWTH + 1) * self._columns.nbytes

    def grow(self) -> None:
        self._full = self.pieces
        self._start(len(self._columns), _GROWTH * self._columns.shape[1])

    def _start(self, column_count: int, capacity: int) -> None:
        self._columns = np.empty((column_count, capacity), np.int64)
        self.state[: State.CAPACITY + 1] = self._columns.ctypes.data, 1, 0, capacity


class Table(Output):
    """Groups, one to a row of zeroed words, with a hash index if need be."""

    def __init__(self, row_words: int, capacity: int, *, indexed: bool = False) -> None:
        self.state = np.zeros(State.BITMAPS, np.int64)
        self.state[State.ROW_WORDS] = row_words
        self.words = np.zeros((0, row_words), np.int64)
        self.index = np.zeros(0, np.uint64) if indexed else None
        self.bitmaps: list[Ordinals] = []
        self.reserve(capacity + VECTOR_ROWS)

    @property
    def rows(self) -> Ordinals:
        return self.words[: self.state[State.ROW_COUNT]]

    @property
    def grown_bytes(self) -> int:
        return _GROWTH * (self.words.nbytes + (0 if self.index is None else self.index.nbytes))

    def grow(self) -> None:
        self.reserve(_GROWTH * len(self.words))

    def reserve(self, capacity: int) -> None:
        if capacity <= len(self.words):
            return
        rows, self.words = self.rows, np.zeros((capacity, self.words.shape[1]), np.int64)
        self.words[: len(rows)] = rows
        self.state[State.TABLE], self.state[State.CAPACITY] = self.words.ctypes.data, capacity
        if self.index is not None:
            bits = (capacity * 3 // 2).bit_length()
            old, self.index = self.index, np.zeros(1 << bits, np.uint64)
            machine.reindex(old, self.index, bits)
            self.state[State.INDEX], self.state[State.INDEX_BITS] = self.index.ctypes.data, bits

    def add_bitmap(self, word_count: int) -> None:
        self.bitmaps.append(np.zeros(word_count, np.int64))
        self.state = np.append(self.state, self.bitmaps[-1].ctypes.data)

    def absorb(self, rows: Ordinals, key_count: int, folds: Ordinals) -> None:
        """Fold in rows of keys and partial results."""
        self.absorb_pieces(np.array([rows.ctypes.data]), np.array([len(rows)]), key_count, folds)

    def absorb_pieces(
        self, addresses: Ordinals, row_counts: Ordinals, key_count: int, folds: Ordinals
    ) -> None:
        self.reserve(len(self.rows) + int(row_counts.sum()))
        registers = np.empty((RESERVED_REGISTERS + self.words.shape[1]) * REGISTER_BYTES, np.uint8)
        machine.absorb(addresses, row_counts, key_count, folds, self.state, registers)


class Partitioned(Table):
    """A small table that, when full, moves its rows to a chunk in which they lie by hash."""

    SHARE_COUNT = 256

    def __init__(self, row_words: int, key_count: int) -> None:
        super().__init__(row_words, _CHUNK_WORDS // row_words)
        self._key_count = key_count
        self.chunks: list[Ordinals] = []
        self.edges: list[Ordinals] = []  # For each chunk, where its shares start and end.

    @property
    def grown_bytes(self) -> int:
        return 2 * (len(self.chunks) + 1) * self.words.nbytes  # And as much again for the groups.

    def grow(self) -> None:
        rows = self.rows
        self.chunks.append(np.empty_like(rows))
        self.edges.append(np.zeros(self.SHARE_COUNT + 2, np.int64))
        shares = np.empty(len(rows), np.uint8)
        machine.partition(rows, self._key_count, shares, self.chunks[-1], self.edges[-1])
        self.state[State.ROW_COUNT] = 0
