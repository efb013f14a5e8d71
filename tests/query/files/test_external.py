from datetime import date, timedelta

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.files import refusal


@pytest.fixture(scope="module")
def lake(files):
    folder = files.write("", "_SUCCESS").parent
    for part in range(2):
        ids = range(part * 100, part * 100 + 100)
        columns = {
            "id": ids,
            "name": [None if n % 50 < 10 else f"n{n:03}" for n in ids],
            "day": [date(2026, 1, 1) + timedelta(n) for n in ids],
            "x": [float("nan") if n == 7 else n / 2 for n in ids],
        }
        extra = {"late": ids} if part else {}
        pq.write_table(pa.table(columns | extra), folder / f"{part}.parquet", row_group_size=10)
    files.database.run(f"CREATE EXTERNAL TABLE lake AS COPY FROM '{folder}/*.parquet'")
    return folder


@pytest.mark.parametrize(
    ("condition", "rows_scanned"),
    [
        ("id BETWEEN 15 AND 24", 20),
        ("name = 'n123'", 50),
        ("name IS NULL", 40),
        ("name IS NOT NULL AND day < '2026-01-25'", 20),
        ("late > 195", 110),
        ("x > 1000", 200),
    ],
)
def test_predicates_skip_row_groups_and_keep_the_answer(files, lake, condition, rows_scanned):
    sql = f"SELECT id, name, late FROM lake WHERE {condition} ORDER BY id"
    whole = pa.concat_tables(map(pq.read_table, lake.glob("*.parquet")), promote_options="default")
    oracle = duckdb.connect()
    oracle.register("whole", whole)
    oracle.execute("CREATE TABLE lake AS FROM whole")
    assert files.database.rows(sql) == oracle.sql(sql).fetchall()
    last = "SELECT rows_scanned FROM sys.queries WHERE sql = $1"
    assert files.database.value(last, sql) == rows_scanned


def test_declared_columns_choose_and_cast(files, lake):
    files.database.run(f"CREATE EXTERNAL TABLE narrow (id VARCHAR, gone INT) AS COPY FROM '{lake}'")
    assert files.database.rows("FROM narrow WHERE id = '42'") == [("42", None)]
    assert files.database.value("SELECT count(*) FROM narrow WHERE gone IS NULL") == 200


def test_a_path_is_read_as_it_is_now(files):
    path = files.write("a,b\n1,x\n")
    assert files.database.rows(f"SELECT a FROM '{path}'") == [(1,)]
    path.write_text("a,b\n1,x\n2.5,y\n")
    assert files.database.rows(f"SELECT a FROM '{path}' WHERE b = 'y'") == [(2.5,)]
    path.write_text("a,b\n1\n")
    assert "line 2" in refusal(files.database.run, f"FROM '{path}'")


def test_json_keys_are_columns(files):
    path = files.write('{"a": 1}\n{"a": 2, "b": "x"}\n', "today.jsonl")
    assert files.database.rows(f"SELECT * FROM '{path}'") == [(1, None), (2, "x")]


def test_reading_some_columns_of_a_csv_file_gives_the_rows_that_reading_all_does(files):
    path = files.write('a,b,c\n1,,x\n,,\n,2,"y\nz"\n3,4,\n', "some.csv")
    whole = files.database.rows(f"SELECT a, b, c FROM '{path}'")
    assert whole == [(1, None, "x"), (None, 2, "y\nz"), (3, 4, None)]
    assert files.database.rows(f"SELECT c, a FROM '{path}'") == [(c, a) for a, _, c in whole]
    assert files.database.value(f"SELECT count(*) FROM '{path}'") == 3
    path = files.write('a,b,c\n1,,x\n2,2,"y\nz"\n', "full.csv")
    assert files.database.rows(f"SELECT c, b FROM '{path}'") == [("x", None), ("y\nz", 2)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "condition",
    ["true", "s = 'k1'", "s > 'k1'", "s IN ('k0', 'u7')", "s NOT IN ('k0')", "s IS NULL"],
)
def test_parquet_text_may_be_coded_in_only_some_row_groups(files, order, condition):
    few = [None if n % 7 == 0 else f"k{n % 3}" for n in range(2000)]
    groups = [few, [f"u{n}" for n in range(2000)], few[::-1]][::order][order < 0 :]
    path = files.write("", f"coded{order}.parquet")
    pq.write_table(
        pa.table({"s": [s for group in groups for s in group]}),
        path,
        row_group_size=2000,
        store_schema=False,
    )
    sql = f"SELECT s, count(*) FROM '{path}' WHERE {condition} GROUP BY 1 ORDER BY 1"
    assert files.database.rows(sql) == duckdb.sql(sql).fetchall()


def test_json_keys_are_found_once_and_typed_by_every_value(files, monkeypatch):
    lines = [f'{{"a": {n}, "b": {n}, "in": {{"c": 1}}}}' for n in range(9000)]
    lines += ["", '{"a": 0.5, "b": 0.5, "late": true}', '{"b": 9007199254740993}']
    path = files.write("\n".join(lines), "keys.jsonl")
    types = [row[:2] for row in files.database.rows(f"DESCRIBE FROM '{path}'")]
    assert [name for name, _ in types] == ["a", "b", "in", "late"]
    assert dict(types)["a"] == "DOUBLE" != dict(types)["b"]
    monkeypatch.delattr("stylobate.ingest.json_reader.key_profiles")
    assert files.database.rows(f"SELECT sum(a), count(late) FROM '{path}'") == [(40495500.5, 1)]
