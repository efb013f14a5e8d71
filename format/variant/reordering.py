"""A column of documents that is reordered and cut without moving its text.

The text is fetched a batch at a time, just before it is read, so it is in the processor's cache.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.format.intrinsics import LINE_BYTES, copy_from, prefetch
from stylobate.format.types import VARCHAR, VARIANT, conform
from stylobate.format.variant.buffers import (
    Integers,
    offsets_of,
    strings_from,
    text_buffers,
    valid_mask,
)
from stylobate.format.variant.tape import batch_bounds
from stylobate.runtime.kernels import kernel
from stylobate.runtime.pool import parallel_map

_ROWS_AHEAD = 6
_BYTES_AHEAD_MAX = 1024  # Further on, the processor sees the pattern by itself.


@dataclass(frozen=True, slots=True)
class Documents:
    """Where each row's text is, in `owner`'s buffers. NULL has the address 0."""

    owner: pa.ChunkedArray
    addresses: Integers
    sizes: Integers

    type = VARIANT

    @staticmethod
    def of(column: pa.Array | pa.ChunkedArray | Documents) -> Documents:
        if isinstance(column, Documents):
            return column
        owner = conform(pa.chunked_array(column), VARCHAR)
        addresses, sizes = np.empty((2, len(column)), np.int64)
        start = 0
        for chunk in owner.chunks:
            (text, offsets), valid = text_buffers(chunk), valid_mask(chunk)
            addresses[start : start + len(chunk)] = (offsets[:-1] + text.ctypes.data) * valid
            sizes[start : start + len(chunk)] = np.diff(offsets) * valid
            start += len(chunk)
        return Documents(owner, addresses, sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Integers | slice) -> Documents:
        return replace(self, addresses=self.addresses[rows], sizes=self.sizes[rows])

    @property
    def nbytes(self) -> int:
        return int(self.sizes.sum()) + self.sizes.nbytes

    def batches(self) -> list[Documents]:
        return [self[rows] for rows in batch_bounds(offsets_of(self.sizes))]

    def text(self) -> pa.Array:
        offsets = offsets_of(self.sizes)
        out = np.empty(offsets[-1], np.uint8)
        _fetch(self.addresses, offsets, out)
        return strings_from(out, offsets, self.addresses != 0)


def take_documents(column: pa.Array | pa.ChunkedArray, rows: Integers) -> pa.ChunkedArray:
    """Arrow's `take` joins the chunks first and then grows its output, on one core."""
    texts = parallel_map(Documents.text, Documents.of(column)[rows].batches())
    return conform(pa.chunked_array(texts), VARIANT)


@kernel("void(ro(int64), ro(int64), uint8[::1])")
def _fetch(addresses: Any, offsets: Any, out: Any) -> None:
    for row in range(len(addresses)):
        ahead = min(row + _ROWS_AHEAD, len(addresses) - 1)
        size = min(offsets[ahead + 1] - offsets[ahead], _BYTES_AHEAD_MAX)
        for line in range(0, size + LINE_BYTES - 1, LINE_BYTES):
            prefetch(addresses[ahead] + line)
        copy_from(out, offsets[row], addresses[row], offsets[row + 1] - offsets[row])
