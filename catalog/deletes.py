"""Delete vectors: which positions were deleted, and at which epoch.

Position 7 deleted at epoch 12 is hidden from readers at 12 and later, and seen at 11.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import zstandard
from numpy.typing import NDArray

from stylobate.errors import CorruptionError

Positions: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

NO_POSITIONS: Positions = np.empty(0, np.int64)
LATEST = 1 << 62  # An epoch after every commit.
_ENTRY_BITS = 128
_BITMAP_ENTRIES_MIN = 1024
_BITMAPS_MAX = 32  # Finding each takes a pass over the entries.


class _Bitmap(NamedTuple):
    """What one epoch deleted, at a bit for each position from `first` on."""

    epoch: int
    first: int
    bits: NDArray[np.uint8]
    deleted_count: int

    @staticmethod
    def of(positions: Positions, epoch: int) -> _Bitmap | None:
        """None if the positions are too few or too far apart for it to pay."""
        if len(positions) < _BITMAP_ENTRIES_MIN:
            return None
        first, last = int(positions.min()), int(positions.max())
        if last - first > _ENTRY_BITS * len(positions):
            return None
        marks = np.zeros(last - first + 1, np.bool_)
        marks[positions - first] = True
        return _Bitmap(epoch, first, np.packbits(marks), len(positions))

    def positions(self) -> Positions:
        return np.flatnonzero(np.unpackbits(self.bits).view(np.bool_)) + self.first

    def mark(self, deleted: Mask, start: int) -> None:
        """`deleted` covers the positions from `start` on."""
        low = max(0, start - self.first)
        high = min(8 * len(self.bits), start + len(deleted) - self.first)
        if low < high:
            marks = np.unpackbits(self.bits[low // 8 : high // 8 + 1]).view(np.bool_)
            deleted[low + self.first - start :][: high - low] |= marks[low % 8 :][: high - low]


@dataclass(frozen=True, slots=True, eq=False)
class DeleteVector:
    """Large deletes are bitmaps, and the rest are listed. No position is there twice.

    Entries are only ever appended, so a commit logs just its own.
    """

    _positions: Positions
    _epochs: Positions
    _bitmaps: tuple[_Bitmap, ...] = ()

    @staticmethod
    def at(positions: Positions, epoch: int) -> DeleteVector:
        if bitmap := _Bitmap.of(positions, epoch):
            return DeleteVector(NO_POSITIONS, NO_POSITIONS, (bitmap,))
        return DeleteVector(positions.astype(np.int64), np.full(len(positions), epoch, np.int64))

    @staticmethod
    def of(positions: Positions, epochs: Positions) -> DeleteVector:
        bitmaps, is_listed = [], np.ones(len(positions), np.bool_)
        distinct, counts = np.unique(epochs, return_counts=True)
        for index in np.argsort(-counts)[:_BITMAPS_MAX]:
            if counts[index] >= _BITMAP_ENTRIES_MIN:
                inside = epochs == distinct[index]
                if bitmap := _Bitmap.of(positions[inside], int(distinct[index])):
                    bitmaps.append(bitmap)
                    is_listed &= ~inside
        return DeleteVector(positions[is_listed], epochs[is_listed], tuple(bitmaps))

    @staticmethod
    def join(vectors: Sequence[DeleteVector]) -> DeleteVector:
        return DeleteVector(
            np.concatenate([NO_POSITIONS, *(vector._positions for vector in vectors)]),
            np.concatenate([NO_POSITIONS, *(vector._epochs for vector in vectors)]),
            tuple(bitmap for vector in vectors for bitmap in vector._bitmaps),
        )

    def __add__(self, other: DeleteVector) -> DeleteVector:
        return self.join([self, other])

    def __len__(self) -> int:
        return len(self._positions) + sum(bitmap.deleted_count for bitmap in self._bitmaps)

    def count_by(self, epoch: int) -> int:
        counts = (bitmap.deleted_count for bitmap in self._bitmaps if bitmap.epoch <= epoch)
        return int(np.count_nonzero(self._epochs <= epoch)) + sum(counts)

    def entries(self, start: int = 0, stop: int = LATEST) -> tuple[Positions, Positions]:
        """The positions from `start` to `stop`, in no order, and their epochs."""
        counts = [bitmap.deleted_count for bitmap in self._bitmaps]
        positions = np.concatenate([self._positions, *(b.positions() for b in self._bitmaps)])
        epochs = np.array([bitmap.epoch for bitmap in self._bitmaps], np.int64).repeat(counts)
        epochs = np.concatenate([self._epochs, epochs])
        inside = (positions >= start) & (positions < stop)
        return (positions, epochs) if inside.all() else (positions[inside], epochs[inside])

    def since(self, older: DeleteVector) -> DeleteVector:
        """What was appended to `older` to make this."""
        listed = slice(len(older._positions), None)
        bitmaps = self._bitmaps[len(older._bitmaps) :]
        return DeleteVector(self._positions[listed], self._epochs[listed], bitmaps)

    def all_at(self, epoch: int) -> DeleteVector:
        bitmaps = tuple(bitmap._replace(epoch=epoch) for bitmap in self._bitmaps)
        return DeleteVector(self._positions, np.full_like(self._epochs, epoch), bitmaps)

    def mask(self, start: int, stop: int, epoch: int = LATEST) -> Mask | None:
        """Which of the positions from `start` to `stop` are deleted at `epoch`; None if none."""
        if not len(self):
            return None
        deleted = np.zeros(stop - start, np.bool_)
        inside = (self._epochs <= epoch) & (self._positions >= start) & (self._positions < stop)
        deleted[self._positions[inside] - start] = True
        for bitmap in self._bitmaps:
            if bitmap.epoch <= epoch:
                bitmap.mark(deleted, start)
        return deleted if deleted.any() else None

    def to_bytes(self) -> bytes:
        """Differences as byte planes, so that ranges of rows and one epoch cost almost nothing."""
        entries = self.entries() if self._bitmaps else (self._positions, self._epochs)
        steps = np.array(entries, "<i8")
        steps[:, 1:] -= steps[:, :-1].copy()
        planes = steps.reshape(-1).view(np.uint8).reshape(-1, 8).T.tobytes()
        return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(planes)

    @staticmethod
    def from_bytes(blob: bytes) -> DeleteVector:
        try:
            planes = np.frombuffer(zstandard.decompress(blob), np.uint8)
        except zstandard.ZstdError as error:
            raise CorruptionError(
                f"a delete vector in the catalog is damaged ({error}); restore a backup"
            ) from error
        steps = np.ascontiguousarray(planes.reshape(8, -1).T).view("<i8").reshape(2, -1)
        positions, epochs = np.cumsum(steps, axis=1)
        is_few = len(positions) < _BITMAP_ENTRIES_MIN
        return DeleteVector(positions, epochs) if is_few else DeleteVector.of(positions, epochs)


NO_DELETES = DeleteVector(NO_POSITIONS, NO_POSITIONS)


def either(first: Mask | None, second: Mask | None) -> Mask | None:
    if first is None or second is None:
        return second if first is None else first
    return first | second
