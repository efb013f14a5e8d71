"""Ordered windows that the scan computes give stock DuckDB's values."""

import random

import pytest

from stylobate.query.rules import reduction
from tests.query.rules.test_fuzz import QUERY_COUNT, agrees

FACT_COUNT = 1500
BY_SHOP = "(PARTITION BY shop ORDER BY id)"
IN_SCANS = [
    f"SELECT id, lag(price) OVER {BY_SHOP}, lead(tag, 3) OVER {BY_SHOP} FROM facts",
    "SELECT id, sum(price) OVER (ORDER BY day), count(*) OVER (ORDER BY day) AS n FROM facts",
    "SELECT id, ntile(7) OVER (PARTITION BY tag, flag ORDER BY id DESC) FROM facts",
    "SELECT id, ntile(5000) OVER (ORDER BY id) FROM facts",
    f"SELECT id, row_number() OVER {BY_SHOP} AS n FROM facts WHERE id < 0",
    f"SELECT id, qty - lag(qty) OVER {BY_SHOP} AS step FROM facts QUALIFY step > 9 AND flag",
    f"SELECT id, qty + 1 AS qty FROM facts QUALIFY lag(qty) OVER {BY_SHOP} > qty",
    f"SELECT id, qty + 1 AS more, lag(more) OVER {BY_SHOP} FROM facts WHERE more > 3",
    f"SELECT DISTINCT tag, lag(tag) OVER {BY_SHOP} AS before FROM facts",
    f"SELECT max(n) FROM (SELECT shop, row_number() OVER {BY_SHOP} AS n FROM facts) WHERE n > 1",
    "SELECT t, sum(s) FROM (SELECT s, ntile(4) OVER (ORDER BY s, shop) AS t"
    " FROM (SELECT shop, sum(qty) AS s FROM facts GROUP BY 1)) GROUP BY 1",
    "SELECT f.id, lag(s.name) OVER (ORDER BY f.id) FROM facts f LEFT JOIN shops s ON shop = s.id",
    f"WITH w AS (SELECT id, lag(id) OVER {BY_SHOP} AS p FROM facts) FROM w WHERE p % 2 = 0",
]
IN_DUCKDB = [
    f"SELECT id, lag(qty, 1, 0) OVER {BY_SHOP} FROM facts",
    f"SELECT id, lag(qty, -1) OVER {BY_SHOP}, lag(qty, 0) OVER {BY_SHOP} FROM facts",
    f"SELECT id, lag(qty IGNORE NULLS) OVER {BY_SHOP} FROM facts",
    f"SELECT id, lag(5) OVER {BY_SHOP}, sum(1) OVER {BY_SHOP}, count(1) OVER {BY_SHOP} FROM facts",
    f"SELECT id, sum(qty) FILTER (flag) OVER {BY_SHOP} FROM facts",
    f"SELECT id, count(DISTINCT qty) OVER {BY_SHOP} FROM facts",
    f"SELECT id, sum(qty / 4) OVER {BY_SHOP}, sum(flag) OVER {BY_SHOP} FROM facts",
    "SELECT id, sum(qty) OVER (ORDER BY id ROWS 3 PRECEDING) FROM facts",
    "SELECT id, sum(qty) OVER (ORDER BY day RANGE UNBOUNDED PRECEDING EXCLUDE TIES) FROM facts",
    "SELECT id, rank() OVER (ORDER BY tag COLLATE NOCASE) FROM facts",
    f"SELECT id, rank() OVER (ORDER BY qty), lag(id) OVER {BY_SHOP} FROM facts",
    f"FROM (SELECT shop, lag(id) OVER {BY_SHOP} AS p FROM facts) WHERE shop = 4",
    f"SELECT count(*) FROM (SELECT lag(id) OVER {BY_SHOP} AS p FROM facts)",
]
COLUMNS = ["shop", "tag", "flag", "qty", "price", "ratio", "day", "ts", "note", "big", "id % 3"]


@pytest.fixture(scope="module", autouse=True)
def unique_ids(both):
    for run in (both[0].run, both[1].execute):
        number = "row_number() OVER (ORDER BY md5(facts::VARCHAR))"
        run(f"CREATE TABLE numbered AS SELECT * REPLACE ({number} AS id) FROM facts")
        run("DELETE FROM facts")
        for test in ("id % 3 = 0", "id % 3 = 1", "id % 3 = 2"):
            both[0].task("moveout")
            run(f"INSERT INTO facts FROM numbered WHERE {test}")
    assert both[0].value("SELECT count(DISTINCT id) FROM facts") > FACT_COUNT // 2


@pytest.fixture(autouse=True)
def small_tables_count_as_large(monkeypatch):
    monkeypatch.setattr(reduction, "ROWS_MIN", 0)


@pytest.mark.parametrize("sql", IN_SCANS + IN_DUCKDB)
def test_ordered_windows(both, sql):
    database, oracle = both
    oracle.assert_same(database.run(sql), sql)
    assert ("Scan facts (about" in database.explain(sql)) == (sql in IN_DUCKDB)


@pytest.mark.parametrize(
    "select",
    [
        f"SELECT id, lag(qty) OVER {BY_SHOP} AS f FROM facts f QUALIFY f IS NULL",
        f"SELECT id, lag(qty) OVER {BY_SHOP} AS facts FROM facts QUALIFY facts IS NULL",
        f"SELECT id, lag(qty) OVER {BY_SHOP} AS name FROM facts QUALIFY name IS NULL",
        f"SELECT id, lag(qty) OVER {BY_SHOP} AS z FROM facts QUALIFY z = 3",
        f"SELECT id, qty AS z FROM facts QUALIFY z = 3 AND lag(qty) OVER {BY_SHOP} > 0",
        f"SELECT id, row_number() OVER {BY_SHOP} AS z FROM facts QUALIFY z <= 2",
    ],
)
def test_whole_rows_and_outer_columns_hide_aliases_in_qualify(both, select):
    shops = "(SELECT name, id AS z FROM shops)"
    for sql in (
        f"FROM {shops}, LATERAL ({select})",
        f"SELECT z, (SELECT count(*) FROM ({select})) AS n FROM {shops}",
    ):
        both[1].assert_same(both[0].run(sql), sql)


def test_rows_come_in_the_windows_order(both):
    rows = both[0].rows("SELECT id, count(*) OVER (ORDER BY id DESC) FROM facts")
    assert rows == sorted(rows, reverse=True)


def test_random_windows(both):
    for seed in range(QUERY_COUNT // 3):
        rng = random.Random(seed)
        ways = ["", "DESC", "NULLS FIRST", "DESC NULLS FIRST"]
        keys = [f"{key} {rng.choice(ways)}" for key in rng.sample(COLUMNS, rng.randint(1, 2))]
        number, summed = rng.choice([1, 2, 7, 4000]), rng.choice(["qty", "price", "big", "shop"])
        calls = ["rank()", "dense_rank()", f"sum({summed})", f"count({rng.choice(COLUMNS)})"]
        frame = ""
        if rng.random() < 0.5:  # These need an order without ties.
            keys, frame = [*keys, "id"], rng.choice(["", "ROWS UNBOUNDED PRECEDING"])
            calls += ["row_number()", f"ntile({number})"]
            calls += [f"{way}({rng.choice(COLUMNS)}, {number})" for way in ("lag", "lead")]
        partition = ", ".join(rng.sample(COLUMNS, rng.randint(0, 2)))
        over = f"{partition and 'PARTITION BY'} {partition} ORDER BY {', '.join(keys)} {frame}"
        outputs = ", ".join(f"{call} OVER w" for call in rng.sample(calls, 3))
        where = rng.choice(["true", "flag", "id < 20", "id = 3"])
        sql = f"SELECT id, {outputs} FROM facts WHERE {where} WINDOW w AS ({over})"
        assert agrees(*both, sql, ordered=False)
