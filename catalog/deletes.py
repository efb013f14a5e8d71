"""Delete vectors: which positions were deleted, and at which epoch.

Position 7 deleted at epoch 12 is hidden from readers at 12 and later, and seen at 11.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import zstandard
from numpy.typing import NDArray

from stylobate.errors import CorruptionError

Positions: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

NO_POSITIONS: Positions = np.empty(0, np.int64)
LATEST = 1 << 62  # An epoch after every commit.


@dataclass(frozen=True, slots=True, eq=False)
class DeleteVector:
    """Entries are only ever appended, so a commit logs just its own."""

    positions: Positions = field(default_factory=lambda: NO_POSITIONS)
    epochs: Positions = field(default_factory=lambda: NO_POSITIONS)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, entries: slice | Mask | Positions) -> DeleteVector:
        return DeleteVector(self.positions[entries], self.epochs[entries])

    def __add__(self, other: DeleteVector) -> DeleteVector:
        return self.join([self, other])

    @staticmethod
    def join(vectors: list[DeleteVector]) -> DeleteVector:
        return DeleteVector(
            np.concatenate([NO_POSITIONS, *(vector.positions for vector in vectors)]),
            np.concatenate([NO_POSITIONS, *(vector.epochs for vector in vectors)]),
        )

    @staticmethod
    def at(positions: Positions, epoch: int) -> DeleteVector:
        return DeleteVector(positions, np.full(len(positions), epoch, np.int64))

    def shifted(self, offset: int) -> DeleteVector:
        return replace(self, positions=self.positions + offset)

    def mask(self, start: int, stop: int, epoch: int = LATEST) -> Mask | None:
        """Which of the positions from `start` to `stop` are deleted at `epoch`; None if none."""
        if not len(self):
            return None
        inside = (self.epochs <= epoch) & (self.positions >= start) & (self.positions < stop)
        if not inside.any():
            return None
        deleted = np.zeros(stop - start, np.bool_)
        deleted[self.positions[inside] - start] = True
        return deleted

    def to_bytes(self) -> bytes:
        """Differences as byte planes, so that ranges of rows and one epoch cost almost nothing."""
        steps = np.diff(np.stack([self.positions, self.epochs]), prepend=0).astype("<i8")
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
        return DeleteVector(positions, epochs)


NO_DELETES = DeleteVector()


def either(first: Mask | None, second: Mask | None) -> Mask | None:
    if first is None or second is None:
        return second if first is None else first
    return first | second
