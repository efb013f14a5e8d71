"""The field splitter against Arrow's parser, and the number reader against Python's."""

import random
import struct

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from stylobate.errors import InputError
from stylobate.ingest.csv_blocks import cut_blocks
from stylobate.ingest.csv_fields import split_fields
from stylobate.ingest.csv_layout import Layout
from stylobate.ingest.reader import FILE_START
from stylobate.ingest.spelling import PLAIN
from stylobate.ingest.text_numbers import read_numbers, read_plain_numbers

PARTS = [",", ",", ",", '"', '"', '""', "\\", "\n", "\r\n", "N", "é", " ", "x" * 31, "y" * 70]


def split_by_arrow(text, layout):
    counts = []

    def note(row):
        counts.append(row.actual_columns)
        return "skip"

    rows = csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(use_threads=False, column_names=["a", "b"]),
        csv.ParseOptions(
            quote_char=layout.quote or False,
            escape_char=layout.escape or False,
            newlines_in_values=True,
            invalid_row_handler=note,
        ),
        csv.ConvertOptions(
            default_column_type=pa.large_string(),
            null_values=["N"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=layout.quotes_all,
        ),
    )
    return [column.to_pylist() for column in rows.columns], counts


@pytest.mark.parametrize(("quote", "escape"), [('"', None), ('"', "\\"), ("", None), ("", "\\")])
def test_any_text_splits_as_arrow_splits_it(quote, escape):
    chance, row_count = random.Random(1), 0
    for _ in range(600):
        layout = Layout(",", quote, escape, width=2, quotes_all=chance.random() < 0.5)
        text = ("".join(chance.choices(PARTS, k=chance.randrange(25))) + "N,z\n").encode()
        try:
            blocks = list(cut_blocks(pa.BufferReader(text), FILE_START, layout, 40, False))
        except InputError:  # A quote is left open.
            continue
        found = [split_fields(block.text, block.starts, layout, [0, 1], "N") for block in blocks]
        columns = [[v for each in found for v in each.columns[at].to_pylist()] for at in (0, 1)]
        counts = [count for each in found for count in each.counts if count != 2]
        assert (columns, counts) == split_by_arrow(text, layout), text
        row_count += len(columns[0])
    assert row_count > 300


def test_doubles_are_the_nearest_and_are_refused_where_the_thorough_way_refuses():
    chance = random.Random(2)
    values = [chance.uniform(-1, 1) * 10 ** chance.randrange(-3, 16) for _ in range(4000)]
    values += [np.nextafter(2.0**power, to).item() for power in range(-9, 53) for to in (0, 1e99)]
    shortest = [text for text in map(repr, values) if "e" not in text]
    digits = [str(chance.randrange(10**14, 10 ** chance.randrange(15, 21))) for _ in range(8000)]
    others = [f"{text[:cut]}.{text[cut:]}" for text in digits for cut in [chance.randrange(1, 14)]]
    texts = pa.array([*shortest, *others, *digits, "9007199254740993"], pa.large_string())
    quick = read_plain_numbers(texts, pa.float64(), PLAIN)
    thorough = read_numbers(texts, pa.float64(), PLAIN, inferring=False, rounds=False)
    assert quick[: len(shortest)].null_count < len(shortest) / 100
    for text, value, wanted in zip(*(a.to_pylist() for a in (texts, quick, thorough)), strict=True):
        if value is not None:
            assert struct.pack("d", value) == struct.pack("d", float(text)), text
            assert value == wanted, text
