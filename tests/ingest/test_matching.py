import io
import os
import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.files import refusal


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def test_columns_match_by_name_and_missing_ones_take_defaults(files):
    files.create("id INT, Shop VARCHAR, qty INT DEFAULT 7, note VARCHAR")
    assert files.append(" SHOP ,id\n007,1\n") == [(1, "007", 7, None)]


def test_a_new_column_is_an_error_unless_told(files):
    files.create("id INT, shop VARCHAR")
    content = "id,shopp\n1,2\n"
    message = refusal(files.append, content)
    assert "--new-columns" in message and 'did you mean "shop"' in message
    assert files.append(content, "(NEW_COLUMNS ignore)") == [(1, None)]
    assert files.append(content, "(NEW_COLUMNS add)") == [(1, None, None), (1, None, 2)]


def test_a_file_without_a_header_goes_by_position(files):
    files.create("id INT, shop VARCHAR")
    assert files.append("1,a\n") == [(1, "a")]
    assert "the table has 2 columns" in refusal(files.append, "1,a,b\n")


@pytest.mark.parametrize(
    ("type_", "good", "value", "bad"),
    [
        ("INT", "2.0", 2, "2.6"),
        ("TINYINT", "-128", -128, "128"),
        ("UBIGINT", "18446744073709551615", 2**64 - 1, "-1"),
        ("DECIMAL(5,2)", "1.230", Decimal("1.23"), "1.234"),
        ("DECIMAL(5,2)", "-9.9e2", -990, "1000"),
        ("DECIMAL(38,30)", "12.5", 12.5, "123456789"),
        ("DOUBLE", "1e22", 1e22, "9007199254740993"),
        ("REAL", "0.5", 0.5, "16777217"),
        ("DATE", "2026-01-02 00:00:00", date(2026, 1, 2), "2026-01-02 10:00:00"),
        (
            "TIMESTAMP",
            "2 Jan 2026 3:04 PM",
            datetime(2026, 1, 2, 15, 4),
            "2026-01-02 10:00:00.1234567",
        ),
        ("BOOLEAN", "t", True, "2"),
        ("VARCHAR(3)", "äöü", "äöü", "abcd"),
        ("INT NOT NULL", "1", 1, "NA"),
    ],
)
def test_text_that_would_lose_something_is_refused_with_its_place(files, type_, good, value, bad):
    files.create(f"n INT, v {type_}")
    message = refusal(files.append, f"n,v\n1,{good}\n2,{bad}\n")
    assert f'data.csv, line 3, column "v": "{bad}"' in message
    assert files.append(f"n,v\n1,{good}\n") == [(1, value)]


@pytest.mark.parametrize(
    ("type_", "values", "value"),
    [
        ("INT", [2.0, 2.6], 2),
        ("SMALLINT", [2, 70_000], 2),
        ("DECIMAL(5,2)", [0.1, 0.125], Decimal("0.10")),
        ("DECIMAL(5,1)", [Decimal("0.10"), Decimal("0.15")], Decimal("0.1")),
        ("DOUBLE", [2**53, 2**53 + 1], 2**53),
        ("DATE", [datetime(2026, 1, 2), datetime(2026, 1, 2, 3)], date(2026, 1, 2)),
        (
            "TIMESTAMPTZ",
            pa.array([0, 1], pa.timestamp("ns", "CET")),
            datetime(1970, 1, 1, tzinfo=UTC),
        ),
        ("INT[]", [[1.0], [1.5]], [1]),
        ("INT", ["2", "x"], 2),
    ],
)
def test_a_typed_value_that_would_change_is_refused(files, type_, values, value):
    files.create(f"v {type_}")
    assert 'f.parquet, row 2, column "v"' in refusal(
        files.append, parquet(v=values), "", "f.parquet"
    )
    assert files.append(parquet(v=values[:1]), "", "f.parquet") == [(value,)]


def test_text_without_a_zone_is_in_the_session_zone(files):
    files.create("n INT, v TIMESTAMPTZ")
    files.database.run("SET TimeZone = 'Europe/Berlin'")
    rows = files.append("n,v\n1,2026-07-01 12:00\n2,2026-07-01 10:00Z\n")
    files.database.run("SET TimeZone = 'UTC'")
    assert [value for _, value in rows] == [datetime(2026, 7, 1, 10, tzinfo=UTC)] * 2


BAD_ROWS = "id,qty\n1,10\n2,many\n3\n4,40\n"


def test_rejects_keep_the_bad_rows_and_load_the_rest(files):
    files.create("id INT, qty INT")
    limited = "REJECTED DATA AS TABLE bad REJECTMAX 1"
    assert "REJECTMAX 1" in refusal(files.append, BAD_ROWS, limited)
    assert files.append(BAD_ROWS, "REJECTED DATA AS TABLE bad REJECTMAX 2") == [(1, 10), (4, 40)]
    assert files.database.rows("SELECT line, column_name, value, record FROM bad") == [
        (3, "qty", "many", '{"id": "2", "qty": "many"}'),
        (4, None, None, "3"),
    ]


def test_validation_and_dry_runs_load_nothing(files):
    files.create("id INT, qty INT")
    path, database = files.write(BAD_ROWS), files.database
    errors = database.run(f"COPY {files.table} FROM '{path}' VALIDATION_MODE = 'RETURN_ERRORS'")
    assert errors["line"].to_pylist() == [3, 4]
    shown = database.rows(f"COPY unmade FROM '{path}' (CREATE, DRY_RUN, TYPES (id DECIMAL(9,2)))")
    assert shown == [("id", "DECIMAL(9,2)", True), ("qty", "VARCHAR", True)]
    assert files.rows() == [] and database.engine.store.view().find_table("unmade") is None


def test_rows_with_a_taken_key_can_be_skipped(files):
    files.create("id INT PRIMARY KEY, v VARCHAR")
    files.append("id,v\n1,a\n")
    content = "id,v\n1,b\n2,c\n2,d\n"
    refusal(files.append, content)
    assert files.append(content, "(ON_CONFLICT skip)") == [(1, "a"), (2, "c")]


def test_a_glob_is_one_load_with_one_set_of_types(files):
    first = files.write("id,v\n1,10\n", "a.csv")
    first.with_name("b.csv").write_text("V,id,extra\n2.5,2,x\n")
    assert files.load(first.with_name("*.csv")) == [(1, 10, None), (2, 2.5, "x")]
    counts = f"SELECT state, row_count FROM sys.loads WHERE table_name = '{files.table}'"
    assert files.database.rows(counts) == [("loaded", 1)] * 2
    assert "no file" in refusal(files.load, first.with_name("*.tsv"))


@pytest.mark.parametrize("extension", ["parquet", "orc", "avro", "arrow", "xml", "csv.gz"])
def test_a_damaged_file_is_named(files, extension):
    name = f"broken.{extension}"
    assert name in refusal(files.load, b"\x1f\x8b\x08" * ("gz" in name) + b"\xfejunk" * 9, "", name)


def test_an_avro_duration_keeps_its_months(files):
    duration = {"type": "fixed", "name": "d", "size": 12, "logicalType": "duration"}
    file = io.BytesIO()
    fastavro.writer(file, duration, [struct.pack("<III", 1, 2, 3)])
    assert files.load(file.getvalue(), "", "f.avro") == [((1, 2, 3_000_000),)]


def test_a_folder_that_cannot_be_listed_fails_the_load(files, monkeypatch):
    folder, scandir = files.write("id\n1\n").parent, os.scandir
    (folder / "closed").mkdir()

    def refusing(path):  # Modes do not stop root.
        if str(path).endswith("closed"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert "closed: Permission denied" in refusal(files.load, folder)
