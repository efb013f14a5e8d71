import csv
import gzip
import io
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
import zstandard

from stylobate.ingest import csv_reader
from tests.support.files import refusal

CLEAN = "id,name,price,day\n1,Zoë,1234.5,2026-03-14\n2,,0.25,2026-01-02\n"
ROWS = [(1, "Zoë", 1234.5, date(2026, 3, 14)), (2, None, 0.25, date(2026, 1, 2))]


def dated(first, second):
    return CLEAN.replace("2026-03-14", first).replace("2026-01-02", second)


VARIATIONS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped commas": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n2", "\n\n,,,\n  \n2") + ",,,\n\n",
    "many empty rows": ",,,\n" * 20_000 + CLEAN,
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,,\n,,,\n" + CLEAN,
    "comments": "# made on Monday, by hand\n# version 2\n" + CLEAN,
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows": CLEAN.replace("4\n", "4,\n").replace("2\n", "2,\n"),
    "padded": CLEAN.replace("id,name", " id , name ").replace(",0.25", ", 0.25 "),
    "spaces after commas": CLEAN.replace(",", ", ").replace("Zoë", '"Zoë"'),
    "all quoted": "".join('"' + '","'.join(r.split(",")) + '"\n' for r in CLEAN.splitlines()),
    "day first": dated("14/03/2026", "02/01/2026"),
    "month first": dated("3/14/2026", "1/2/2026"),
    "dotted": dated("14.03.2026", "02.01.2026"),
    "year first": dated("2026/03/14", "2026/1/2"),
    "month names": dated("14 Mar 2026", '"January 2, 2026"'),
    "gzip": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
    "zstd": zstandard.compress(CLEAN.encode()),
}


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr(csv_reader, "_BLOCK_BYTES", 64)


@pytest.mark.parametrize("variation", VARIATIONS)
def test_a_file_as_people_save_it_gives_the_clean_table(files, variation):
    assert files.load(VARIATIONS[variation]) == ROWS
    assert files.types() == {"id": "BIGINT", "name": "VARCHAR", "price": "DOUBLE", "day": "DATE"}


@pytest.mark.parametrize(
    ("texts", "type_", "values"),
    [
        ("1 -2 NA N/A #N/A NULL \\N", "BIGINT", [1, -2, *[None] * 5]),
        ("US NA", "VARCHAR", ["US", "NA"]),
        ("NA NA", "VARCHAR", ["NA", "NA"]),
        ("10 007", "VARCHAR", ["10", "007"]),
        ("1 0x1F", "VARCHAR", ["1", "0x1F"]),
        ("1 +4915112345678", "VARCHAR", ["1", "+4915112345678"]),
        ("1 2.6 .5 1e-3 +4", "DOUBLE", [1, 2.6, 0.5, 0.001, 4]),
        ("0.1 0.30000000000000004 0.10000000000000001", "DOUBLE", [0.1, 0.1 + 0.2, 0.1]),
        ("1 (3.75) 2.50-", "DOUBLE", [1, -3.75, -2.5]),
        ("1 (212)", "VARCHAR", ["1", "(212)"]),
        ("1.5 inf", "DOUBLE", [1.5, float("inf")]),
        ("1.5 1e999", "VARCHAR", ["1.5", "1e999"]),
        ("1 -9223372036854775808", "BIGINT", [1, -(2**63)]),
        ("1 12345678901234567891", "DECIMAL(38,0)", [1, 12345678901234567891]),
        ("9007199254740993 0.5", "DECIMAL(38,1)", [9007199254740993, 0.5]),
        ("1 12345678901234.567", "DECIMAL(38,3)", [1, Decimal("12345678901234.567")]),
        ("1 " + "9" * 39, "VARCHAR", ["1", "9" * 39]),
        ("true FALSE", "BOOLEAN", [True, False]),
        ("2026-02-28 2026-02-30", "VARCHAR", ["2026-02-28", "2026-02-30"]),
        ("1.2.10 1.2.11", "VARCHAR", ["1.2.10", "1.2.11"]),
        (
            "2026-01-02 2026-01-02T03:04",
            "TIMESTAMP",
            [datetime(2026, 1, 2), datetime(2026, 1, 2, 3, 4)],
        ),
        (
            "2026-01-02T03:00+01:00",
            "TIMESTAMP WITH TIME ZONE",
            [datetime(2026, 1, 2, 2, tzinfo=UTC)],
        ),
        ("10:30:00 NA", "TIME", [time(10, 30), None]),
    ],
)
@pytest.mark.parametrize("lead", [0, 30], ids=["early", "late"])
def test_inference_changes_no_value(files, tiny_blocks, texts, type_, values, lead):
    texts = texts.split()
    rows = files.load("n,v\n" + "".join(f"0,{text}\n" for text in [texts[0]] * lead + texts))
    assert files.types()["v"] == type_
    assert [value for _, value in rows] == [values[0]] * lead + values


def test_values_that_come_only_late_decide_the_type(files, tiny_blocks):
    rows = files.load("a;b;c\n" + "1;;01/02/2026\n" * 30 + "2,5;7;01/13/2026\n")
    assert (rows[0], rows[-1]) == ((1, None, date(2026, 1, 2)), (2.5, 7, date(2026, 1, 13)))


@pytest.mark.parametrize(
    ("content", "option", "settled", "value"),
    [
        ("n,v\n0,01/02/2026\n", "--date-order", "DATE_ORDER mdy", date(2026, 1, 2)),
        ("n;v\n0;1,234\n", "--decimal", "DECIMAL ','", 1.234),
        (b"n,v\n0,caf\xe9\n", "--encoding", "ENCODING 'windows-1252'", "café"),
        ("1,a\n2,b\n", "--no-header", "HEADER false", "a"),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(files, content, option, settled, value):
    assert option in refusal(files.load, content)
    assert files.load(content, f"({settled})")[0][1] == value


def test_one_column_settles_another(files):
    rows = files.load("a;b;c;d\n01/02/2026;13/02/2026;1.234;0,5\n")
    assert rows == [(date(2026, 2, 1), date(2026, 2, 13), 1234, 0.5)]


def test_empty_and_repeated_names(files):
    files.load(",a,A,a_2\n1,2,3,4\n")
    assert list(files.types()) == ["column1", "a", "A_3", "a_2"]


def test_a_row_that_groups_the_columns_is_a_title(files):
    assert files.load("Who,,,Sales,,\na,b,c,d,e,f\nx,y,z,1,2,3\n") == [("x", "y", "z", 1, 2, 3)]


def test_the_extension_settles_a_doubtful_delimiter(files):
    assert files.load("name\nBerg, Anna\nChen, Bo\n", "", "f.tsv") == [
        ("Berg, Anna",),
        ("Chen, Bo",),
    ]
    assert files.load("a,b\n1,2\n", "", "f.tsv") == [(1, 2)]


def test_a_single_column_keeps_its_nulls(files):
    assert files.load("v\n1\n\n3\n") == [(1,), (None,), (3,)]


@pytest.mark.parametrize("seed", range(3))
def test_quoted_text_survives_any_block_boundary(files, tiny_blocks, seed):
    random_ = random.Random(seed)
    rows = [
        (n, "x" + "".join(random_.choices('a,"\r\n é', k=random_.randrange(90)))) for n in range(60)
    ]
    text = io.StringIO()
    csv.writer(text).writerows([("n", "v"), *rows])
    assert files.load(text.getvalue()) == rows


def test_a_quote_inside_a_field_is_text(files, tiny_blocks):
    assert files.load("n,v\n" + '1,5" nail\n' * 21) == [(1, '5" nail')] * 21


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('3,"Hank" Pym\n', "line 24: text follows a closing quote"),
        ("3\n", "data.csv, line 24: expected 2 fields, found 1"),
        ('3,"open\n4,x\n', "line 24 opens a quote that is never closed"),
    ],
)
def test_a_malformed_row_names_its_line(files, tiny_blocks, bad, message):
    assert message in refusal(files.load, 'n,v\n1,"two\nlines"\n\n' + "2,b\n" * 19 + bad)
    assert files.database.engine.store.view().find_table(files.table) is None


def test_the_first_record_may_end_beyond_the_sample(files, monkeypatch):
    monkeypatch.setattr(csv_reader, "_SAMPLE_BYTES_MAX", 1)
    long = "x" * 100_000
    assert files.load(f"{long},1\nb,2\n", "(HEADER false)") == [(long, 1), ("b", 2)]
    assert files.load(f"{long}\n{CLEAN}", "(SKIP 1)") == ROWS
    assert "empty rows" in refusal(files.load, "\n" * 300_000 + CLEAN)
    monkeypatch.setattr(csv_reader, "RECORD_BYTES_MAX", 1)
    assert "first record does not end" in refusal(files.load, f"{long},1\n")
