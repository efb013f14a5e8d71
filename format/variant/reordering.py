"""Reorders a large column of documents with one copy, on all cores.

Arrow's `take` joins the chunks first and then grows its output, on one core.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.ordinals import contiguous
from stylobate.format.types import VARIANT
from stylobate.format.variant.buffers import (
    Integers,
    offsets_of,
    scratch,
    strings_from,
    text_buffers,
)
from stylobate.format.variant.intrinsics import copy_bytes
from stylobate.format.variant.tape import batches
from stylobate.runtime.kernels import kernel
from stylobate.runtime.pool import parallel_map


def take_documents(documents: pa.Array | pa.ChunkedArray, rows: Integers) -> pa.Array:
    pieces = batches(documents)
    sizes = np.concatenate([pc.binary_length(piece).fill_null(-1).to_numpy() for piece in pieces])
    taken_sizes = sizes[rows]
    offsets = offsets_of(np.maximum(taken_sizes, 0))
    targets = np.full(len(sizes), -1, np.int64)
    targets[rows] = np.where(taken_sizes < 0, -1, offsets[:-1])
    if np.count_nonzero(targets >= 0) < np.count_nonzero(taken_sizes >= 0):  # A row is repeated.
        return contiguous(documents.take(rows))
    out = scratch(int(offsets[-1]), np.uint8)
    firsts = offsets_of(np.array([len(piece) for piece in pieces]))

    def copy(index: int) -> None:
        _scatter(*text_buffers(pieces[index]), targets[firsts[index] : firsts[index + 1]], out)

    parallel_map(copy, range(len(pieces)))
    return pa.ExtensionArray.from_storage(VARIANT, strings_from(out, offsets, taken_sizes >= 0))


@kernel("void(ro(uint8), ro(int64), ro(int64), uint8[::1])")
def _scatter(text: Any, offsets: Any, targets: Any, out: Any) -> None:
    for row in range(len(targets)):
        if targets[row] >= 0:
            copy_bytes(out, targets[row], text, offsets[row], offsets[row + 1] - offsets[row])
