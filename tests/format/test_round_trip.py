"""Every type, shape of data and encoding reads back bit for bit."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from stylobate.errors import CorruptionError, UnsupportedError
from stylobate.format.leaves import BLOCK_ROWS
from stylobate.format.types import BLOB, VARCHAR, canonical_type
from stylobate.format.writer import ENCODING_HINTS, encode_container
from tests.support.containers import (
    FLAT_TYPES,
    SHAPES,
    open_bytes,
    random_column,
    same_bits,
    stored,
)


@pytest.mark.parametrize("type_name", FLAT_TYPES)
def test_every_shape_under_every_encoding(type_name):
    rng = np.random.default_rng(list(type_name.encode()))
    for count, null_share in [(0, 0), (1, 0), (9, 1), (700, 0), (1500, 0.2)]:
        columns = {
            index: random_column(rng, FLAT_TYPES[type_name], shape, count + 3, null_share)[3:]
            for index, shape in enumerate(SHAPES)
        }
        for hint in ENCODING_HINTS:
            container = stored(columns, encodings=dict.fromkeys(columns, hint))
            for index, column in columns.items():
                assert same_bits(container.read(index), column), (SHAPES[index], hint, count)


@pytest.mark.parametrize("type_name", ["BIGINT", "DOUBLE", "VARCHAR", "DECIMAL(38,9)"])
@pytest.mark.parametrize("hint", ["AUTO", "ZSTD"])
def test_ranges_across_blocks(type_name, hint):
    rng = np.random.default_rng(1)
    column = random_column(rng, FLAT_TYPES[type_name], "wide", 2 * BLOCK_ROWS + 5, 0.1)
    container = stored({0: column}, encodings={0: hint})
    for start, stop in [(0, len(column)), (BLOCK_ROWS - 1, BLOCK_ROWS + 1), (70000, 70000)]:
        assert same_bits(container.read(0, start, stop), column[start:stop])


def test_long_strings_get_smaller_pages():
    column = pa.array([f"{n}" * 5000 for n in range(1000, 1400)], VARCHAR)
    container = stored({0: column})
    assert max(container.leaf(0).layout.page_sizes) <= 2 << 20
    assert container.read(0, 100, 300).equals(column[100:300])


def test_encodings_are_chosen_from_the_data():
    rng = np.random.default_rng(2)
    count = 50_000
    expected = {
        "constant": np.full(count, 7),
        "rle": np.repeat(rng.integers(0, 200, count // 100), 100),
        "delta": np.sort(rng.integers(0, 10**9, count)),
        "bitpack": rng.integers(0, 4096, count),
        "dictionary": rng.choice(rng.integers(0, 2**62, 20), count),
        "alp": rng.integers(0, 10**7, count) / 100,
        "plain+zstd": pa.array([f"a long remark, number {n}" for n in range(count)], VARCHAR),
        "plain+hex": pa.array([rng.bytes(8).hex() for _ in range(count)], VARCHAR),
    }
    container = stored({index: pa.array(data) for index, data in enumerate(expected.values())})
    for index, name in enumerate(expected):
        assert container.describe(index)[0].startswith(name)


@pytest.mark.parametrize("place", [0, 1, 1500, 3001, 3002])
def test_any_byte_among_hexadecimal_digits_reads_back(place):
    digits = np.random.default_rng(3).bytes(1502).hex().encode()[:-1]
    for byte in range(256):
        column = pa.array([digits[:place] + bytes([byte]) + digits[place + 1 :], None], BLOB)
        container = stored({0: column}, encodings={0: "ZSTD"})
        assert container.read(0).equals(column)
        is_packed = byte in b"0123456789abcdef" or place == len(digits) - 1
        assert ("hex" in container.describe(0)[0]) == is_packed


def test_a_column_that_follows_another_is_stored_as_differences():
    rng = np.random.default_rng(6)
    count = BLOCK_ROWS + 100
    starts = rng.integers(-(10**9), 10**9, count) * 1000
    columns = {
        index: pa.array(values, pa.timestamp("ms"), mask=rng.random(count) < 0.01)
        for index, values in enumerate([starts, starts + rng.integers(-9, 50, count) * 1000])
    }
    container = stored(columns)
    assert container.describe(1)[1] < container.describe(0)[1] / 3
    assert container.read(1).equals(columns[1])


def test_sorted_random_integers_come_close_to_their_entropy():
    values = np.sort(np.random.default_rng(3).integers(1, 10**7, 10**6))
    assert sum(map(len, encode_container({0: pa.array(values)}))) < 0.62 * len(values)


def test_any_flipped_byte_is_found():
    rng = np.random.default_rng(4)
    names = ["BIGINT", "VARCHAR", "DOUBLE"]
    columns = {i: random_column(rng, FLAT_TYPES[n], "few", 50, 0.1) for i, n in enumerate(names)}
    data = b"".join(encode_container(columns))
    for position in range(len(data)):
        damaged = bytearray(data)
        damaged[position] ^= 0x10
        with pytest.raises(CorruptionError, match=r"test\.ros"):
            open_bytes(bytes(damaged)).verify()


def test_a_type_that_cannot_be_stored_is_named():
    with pytest.raises(UnsupportedError, match="BIT"):
        canonical_type(pa.opaque(pa.binary(), "bit", "DuckDB"))


def test_the_format_page_shows_real_bytes():
    page = (Path(__file__).parents[2] / "docs/format.md").read_text()
    example = page.split("```hex")[1].partition("\n")[2].split("```")[0]
    shown = bytes.fromhex("".join(line[:32] for line in example.splitlines()))
    assert encode_container({0: pa.array([1500, None, 1700, 1500])})[1] == shown
