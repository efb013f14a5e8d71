from decimal import Decimal

import pyarrow as pa
import pytest

from stylobate.format.segment_hash import segment_hash

WORD = (1 << 64) - 1


def mixed(word):
    word = (word + 0x9E3779B97F4A7C15) & WORD
    word = ((word ^ word >> 30) * 0xBF58476D1CE4E5B9) & WORD
    word = ((word ^ word >> 27) * 0x94D049BB133111EB) & WORD
    return word ^ word >> 31


def test_golden_value():
    """SplitMix64's first output from seed 0."""
    assert segment_hash([pa.array([0])]).tolist() == [0xE220A8397B1DCDAF]


@pytest.mark.parametrize(
    ("value", "type_", "word"),
    [
        (-1, pa.int8(), WORD),
        (-1, pa.int64(), WORD),
        (WORD, pa.uint64(), WORD),
        (True, pa.bool_(), 1),
        (-1, pa.date32(), WORD),
        (5, pa.timestamp("us", "UTC"), 5),
        (Decimal("-0.01"), pa.decimal128(9, 2), WORD),
        (-0.0, pa.float32(), 0),
        (1.0, pa.float32(), 0x3FF0000000000000),
        (-float("nan"), pa.float64(), 0x7FF8000000000000),
        ("", pa.large_string(), 0xCBF29CE484222325),
        ("a", pa.large_string(), 0xAF63DC4C8601EC8C),
        (None, pa.large_string(), 0x6E756C6C6E756C6C),
    ],
)
def test_each_value_hashes_as_its_canonical_word(value, type_, word):
    column = pa.array([None, value], type_)[1:]
    assert segment_hash([column]).tolist() == [mixed(word)]
    assert segment_hash([column, column]).tolist() == [mixed(mixed(word) + word)]
