"""Any bytes give valid arrays or a clear error, even when their checksums agree."""

import random
import zlib

import numpy as np
import pyarrow as pa

from stylobate.errors import CorruptionError, UnsupportedError
from stylobate.format import framing
from stylobate.format.writer import encode_container
from tests.support import documents
from tests.support.containers import FLAT_TYPES, SHAPES, open_bytes, random_column

_ROWS_MAX = 100_000  # A few bytes may rightly stand for millions of rows, which are slow to read.


def prepare():
    """Checksums and compressed metadata would stop nearly every change at the door."""
    zlib.crc32 = lambda *_: 0
    framing.compress = lambda data, text: data
    framing.decompress = lambda data, size_bytes_max: data
    generator, rng = np.random.default_rng(0), random.Random(0)
    columns = [documents.variants(documents.random_texts(seed, 40)) for seed in range(8)]
    for type_ in FLAT_TYPES.values():
        columns += [random_column(generator, type_, s, 200, 0.1) for s in rng.sample(SHAPES, 2)]
    for type_ in (documents.random_type(rng) for _ in range(12)):
        columns.append(pa.array([documents.random_of_type(rng, type_) for _ in range(30)], type_))
    return [b"".join(encode_container({1: column})) for column in columns]


def check(data):
    try:
        container = open_bytes(data)
        container.verify()
        for column_id in container.column_types if container.row_count <= _ROWS_MAX else ():
            container.read(column_id).validate()
    except (CorruptionError, UnsupportedError) as error:
        while error is not None:
            assert str(error) != "index is out of bounds", "a kernel left its array"
            error = error.__cause__
