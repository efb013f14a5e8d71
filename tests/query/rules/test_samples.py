"""Samples that are drawn by row id have live rows only, and give each the same chance."""

import pytest

from tests.support.engine import Database

LIVE_COUNT = 45_000


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("samples"))
    database.run("CREATE TABLE t AS SELECT i, 'n' || i AS note, [i] AS l FROM range(40000) r(i)")
    database.task("moveout")
    database.run("INSERT INTO t SELECT i, 'n' || i, [i] FROM range(40000, 50000) r(i)")
    database.run("DELETE FROM t WHERE i % 10 = 0")
    yield database
    database.close()


def test_a_number_of_rows(database):
    sql = "SELECT t.i, note, l FROM t USING SAMPLE 4000 ROWS"
    rows = database.rows(sql)
    assert "chosen from: t" in database.explain(sql)
    assert len({i for i, _, _ in rows}) == 4000
    assert all(i % 10 and note == f"n{i}" and listed == [i] for i, note, listed in rows)
    for fifth in range(5):  # 800 are expected, give or take 25.
        assert 600 < sum(i // 10_000 == fifth for i, _, _ in rows) < 1000
    assert rows != database.rows(sql)


def test_the_sample_comes_before_where(database):
    assert 300 < database.value("SELECT count(*) FROM t WHERE i < 25000 USING SAMPLE 1000") < 700
    assert database.value("SELECT count(*) FROM t AS u TABLESAMPLE 0 ROWS WHERE u.i > 0") == 0


def test_a_share_of_rows(database):
    assert 4000 < database.value("SELECT count(*) FROM t TABLESAMPLE 10% (bernoulli)") < 5000
    counts = [database.value("SELECT count(*) FROM t TABLESAMPLE 20%") for _ in range(60)]
    assert {count % 2048 for count in counts} <= {0, LIVE_COUNT % 2048}
    assert 0.13 < sum(counts) / 60 / LIVE_COUNT < 0.27


def test_each_reference_has_its_own_sample(database):
    sql = "SELECT count(*) FROM t a TABLESAMPLE 99 ROWS JOIN t b TABLESAMPLE 99 ROWS USING (i)"
    assert database.value(sql) < 20


@pytest.mark.parametrize(
    ("sql", "count"),
    [
        ("FROM t USING SAMPLE 7 ROWS (reservoir, 1)", 7),
        ("FROM t USING SAMPLE 99999 ROWS", LIVE_COUNT),
        ("WITH t AS (FROM t LIMIT 3) FROM t USING SAMPLE 7", 3),
        ("FROM (FROM t WHERE i < 5) USING SAMPLE 7", 4),
    ],
)
def test_others_are_left_to_duckdb(database, sql, count):
    assert len(database.run(sql)) == count
    assert "chosen from" not in database.explain(sql)
