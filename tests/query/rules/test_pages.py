"""Pages and streams of a table with many blocks, deletes and rows in memory, against DuckDB."""

import re

import pytest

from tests.support.engine import Database
from tests.support.oracle import Oracle

ROWS = """
    SELECT i AS id, CASE WHEN i % 11 > 0 AND i < 330000 THEN i // 3 END AS tied,
        CASE WHEN i > 390000 THEN 'nan'::DOUBLE ELSE (i - 131072) / 8 END AS ratio,
        TIMESTAMP '2025-01-01' + to_seconds(i) AS seen, hash(i) % 1000 AS scattered,
        CASE WHEN i % 17 > 0 THEN 'note ' || hash(i) END AS note
    FROM range(400000) t(i)
"""


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    database, oracle = Database(tmp_path_factory.mktemp("pages")), Oracle()
    for run in (database.run, oracle.connection.execute):
        run(f"CREATE TABLE t AS {ROWS}")
        run("INSERT INTO t (id, tied) VALUES (-1, 5), (500000, 200000)")
        run("DELETE FROM t WHERE id % 13 = 0 AND id < 100000")
    yield database, oracle
    database.close()


@pytest.mark.parametrize("order", ["", "DESC", "NULLS FIRST"])
@pytest.mark.parametrize("key", ["id", "tied", "ratio", "seen", "scattered"])
def test_a_deep_page(both, key, order):
    database, oracle = both
    for where in ("true", "id % 2 = 0"):
        for offset in (65536, 140000, 299990, 450000):
            sql = f"FROM t WHERE {where} ORDER BY {key} {order}, id LIMIT 30 OFFSET {offset}"
            oracle.assert_same(database.run(sql), sql, ordered=True)


def test_rows_before_the_offset_are_not_read(both):
    database, _ = both
    plan = database.rows("EXPLAIN ANALYZE FROM t ORDER BY id LIMIT 5 OFFSET 380000")
    assert int(plan[0][0].split()[3].replace(",", "")) < 150_000


@pytest.mark.parametrize("where", ["true", "id % 7 = 3", "id > 70000", "id < -5"])
def test_computed_columns_are_streamed_by_one_scan(both, where):
    database, oracle = both
    sql = f"SELECT id, tied * 2, ratio / 4, seen, 7, scattered > 500 FROM t WHERE {where}"
    oracle.assert_same(database.run(sql), sql)
    assert any("tied * 2" in line for (line,) in database.rows(f"EXPLAIN {sql}"))


@pytest.mark.parametrize("rest", ["", "WHERE id % 3 = 0", "WHERE id % 9 = 0", "ORDER BY seen, id"])
@pytest.mark.parametrize(
    "value", ["upper(note)", "coalesce(note, 'none')", "seen::DATE", "ln(id + 2)", "[tied, 1]"]
)
def test_many_rows_of_a_function(both, value, rest):
    database, oracle = both
    sql = f"SELECT id, {value} AS v FROM t {rest}"
    found = database.run(sql).sort_by("id")
    expected = oracle.connection.sql(f"FROM ({sql}) ORDER BY id").to_arrow_table()
    assert found.equals(expected.cast(found.schema))


def test_each_side_of_a_self_join_has_its_own_estimate(both):
    database, oracle = both
    sql = "SELECT count(*) FROM t a JOIN t b ON a.note = b.note AND a.id <= b.id JOIN t c"
    sql += " ON c.tied = b.tied WHERE a.scattered = 1"
    oracle.assert_same(database.run(sql), sql)
    found = re.findall(r"Scan t \d \(about ([\d,]+)", database.explain(sql))
    estimates = [int(each.replace(",", "")) for each in found]
    assert min(estimates) < 10_000 < max(estimates)
