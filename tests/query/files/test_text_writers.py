import json

import duckdb
import pyarrow as pa
import pytest

from stylobate.query.files.text_writers import csv_lines, json_lines

SQL = """
    SELECT * FROM (VALUES
      (1.50, DATE '0044-03-15 (BC)', TIMESTAMP '2026-01-02 03:04:05.6', 'a,"b"', 1e20, TIME '1:02'),
      (-0.05, DATE 'infinity', TIMESTAMP '0001-01-01 (BC) 10:00:00', '', 2.0::DOUBLE, NULL),
      (NULL, DATE '12000-01-01', TIMESTAMP '-infinity', e'x\\ny\\t\\\\é', NULL, TIME '24:00:00')
    ) t(n, d, ts, s, f, t)
"""


def written(lines):
    return b"".join(rows.data for rows in lines).decode()


@pytest.fixture
def rows():
    table = duckdb.sql(SQL).to_arrow_table()
    return table.set_column(3, "s", table["s"].cast(pa.large_string()))


def test_a_csv_file_is_spelled_as_duckdb_spells_it(rows, tmp_path):
    duckdb.sql(f"COPY ({SQL}) TO '{tmp_path}/theirs.csv'")
    ours = csv_lines(rows.schema, rows.to_batches(), {"dialect": "file"}, "UTC")
    assert written(ours) == (tmp_path / "theirs.csv").read_text()


def test_a_json_file_holds_the_values_that_duckdb_writes(rows):
    theirs = duckdb.sql(f"SELECT to_json(r) FROM ({SQL}) r").fetchall()
    ours = written(json_lines(rows.to_batches(), "file", "UTC")).splitlines()
    assert list(map(json.loads, ours)) == [json.loads(line) for (line,) in theirs]


def test_json_escapes_every_control_character_and_quotes_what_is_not_finite():
    text = "".join(map(chr, range(128)))
    rows = pa.table({"s": [[text, None]], "f": [[float("nan"), 1.5]]})
    line = written(json_lines(rows.to_batches(), "command", "UTC"))
    assert json.loads(line) == {"s": [text, None], "f": ["NaN", 1.5]}


@pytest.mark.parametrize("count", [1, 400])
def test_doubles_are_spelled_as_duckdb_spells_them(count):
    edges = [0.0, -0.0, 2.0, 0.1, 1e-4, 1e-5, 1e10, 1e15, 1e16, 9999999999999998.0, 5e-324, 1 / 3]
    doubles = [*edges, float("inf"), float("-inf"), float("nan"), None]
    for values in (doubles * count, [2.0, 0.5, None, -7.0] * 4 * count):
        rows = pa.table({"f": values})
        theirs = duckdb.from_arrow(rows).select("coalesce(f::VARCHAR, '')").fetchall()
        ours = csv_lines(rows.schema, rows.to_batches(), {"dialect": "file"}, "UTC")
        assert written(ours).splitlines()[1:] == [text for (text,) in theirs]
