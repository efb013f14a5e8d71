"""Everyday forms that the reader restates for the scan give stock DuckDB's rows."""

from contextlib import closing

import pytest

from stylobate.cluster.replica import read_query
from stylobate.query.execution import Execution
from stylobate.scan.run import Declined

ONE_ROW = "(SELECT max(ts) AS last, sum(price) AS total FROM facts) m"
IN_SCANS = [
    "SELECT * EXCLUDE (NOTE, tz) REPLACE (qty + 1 AS Qty) FROM facts ORDER BY 5, note LIMIT 5",
    "SELECT s.* EXCLUDE (tag), f.id FROM facts f JOIN shops s ON shop = s.id WHERE f.id < 9",
    "SELECT count(COLUMNS(*)), min(COLUMNS(* EXCLUDE (tag))) FROM shops",
    "FROM (SELECT max(COLUMNS(*)) FROM regions) WHERE id > 0",
    f"SELECT tag, sum(price) / max(total) FROM facts, {ONE_ROW} GROUP BY 1",
    f"SELECT count(*) FROM {ONE_ROW} JOIN facts ON ts > last - INTERVAL 1 DAY",
    f"SELECT last, count(*) FROM facts, {ONE_ROW} WHERE id < 0 GROUP BY last",
    f"SELECT * FROM (SELECT 1 AS one), {ONE_ROW}",
    "WITH p AS (SELECT 300 AS n, 'a' AS t) SELECT qty * n, t FROM facts, p WHERE tag = t",
    "SELECT (SELECT count(*) FROM facts WHERE flag) AS n, (SELECT min(name) FROM shops) AS m",
    "SELECT tag, count(*) FROM shops GROUP BY 1 UNION ALL SELECT 'none', 0",
    "SELECT id % 4, first(region ORDER BY id), last(size ORDER BY id DESC),"
    " last(tag ORDER BY name) FILTER (id > 21) FROM shops GROUP BY 1",
    "SELECT id, first(region ORDER BY name) FROM shops GROUP BY 1",
    "SELECT qty IS DISTINCT FROM shop, tag IS NOT DISTINCT FROM 'a', id FROM facts",
    "SELECT id, price / sum(price) OVER (PARTITION BY id // 9, id % 3) FROM facts WHERE flag",
    "SELECT id, note FROM facts QUALIFY qty = max(qty) OVER (PARTITION BY id % 7) AND id > 99",
    "SELECT DISTINCT tag, count(*) OVER (PARTITION BY tag) AS n FROM shops QUALIFY n > 5",
    "FROM (SELECT id, avg(qty) OVER (PARTITION BY big) AS a, qty FROM facts) WHERE qty > a + 90",
    "SELECT id, (SELECT name FROM shops WHERE id = shop AND region > 1) AS n FROM facts",
    "SELECT id, (SELECT 1 FROM regions WHERE id = region) AS n FROM shops",
    "SELECT id FROM shops s WHERE id = 4 OR NOT EXISTS (FROM facts WHERE shop = s.id AND qty = 3)",
    "SELECT tag, count(*) FILTER (EXISTS (FROM regions WHERE id = shop)) n FROM facts GROUP BY 1",
    "SELECT tag, count(*), (SELECT count(*) FROM shops WHERE tag = f.tag) AS n FROM facts f"
    " GROUP BY 1 HAVING count(*) > (SELECT coalesce(max(id), 0) FROM shops WHERE tag = f.tag)",
    "SELECT EXISTS (FROM facts WHERE shop = s.id) AS e, count(*) FROM shops s GROUP BY 1",
    "SELECT left((SELECT name FROM shops WHERE id = shop), 1) n, count(*) FROM facts GROUP BY ALL",
    "SELECT tag, any_value(upper(tag)), any_value(nullif(qty, qty)) FROM facts GROUP BY 1",
    "SELECT i, note FROM range(100, 110) r(i) JOIN facts ON id = i",
    "SELECT range.range, count(qty) FROM range(30) LEFT JOIN facts ON shop = range GROUP BY 1",
    "SELECT count(*) FROM facts WHERE tag IN (FROM unnest(['a', 'é', NULL]))",
    "SELECT count(*) FROM facts WHERE TIMESTAMP '2024-03-12' - ts <= INTERVAL '1 day 3 hours'",
    "SELECT count(*) FROM facts WHERE NOT INTERVAL 9 HOUR > TIMESTAMP '2024-03-10 17:00' - tz",
    "SELECT d, sum(qty) FROM range(DATE '2024-03-01', DATE '2024-04-01', INTERVAL 36 HOUR) r(d)"
    " LEFT JOIN facts ON ts::DATE = d GROUP BY 1",
    "SELECT sum(1), max('a') FROM facts",
    "SELECT * FROM shops s RIGHT JOIN facts f ON f.shop = s.id AND s.region > 2 WHERE f.id < 50",
    "SELECT s.id, count(f.id) FROM facts f RIGHT JOIN shops s ON f.shop = s.id GROUP BY 1",
    "SELECT * FROM shops s SEMI JOIN facts f ON f.shop = s.id AND qty > 140",
    "SELECT * FROM facts ANTI JOIN shops USING (tag, id) LEFT JOIN regions r ON r.id = shop",
    "SELECT note, count(*) OVER (), avg(qty) OVER () FROM facts WHERE flag ORDER BY 1 LIMIT 3",
    "SELECT sum(n) FROM (SELECT id, count(qty) OVER () AS n FROM facts) WHERE id < 3",
    *(
        f"SELECT count(*), sum(id) FROM facts WHERE {test}"
        for how in ("<", "<=", ">", ">=")
        for test in (f"(shop, tag, qty) {how} (9, 'ab', 7.5)", f"NOT (shop, qty) {how} (qty, NULL)")
    ),
    "SELECT tag, percentile_cont(0.95) WITHIN GROUP (ORDER BY price),"
    " percentile_disc(0.3) WITHIN GROUP (ORDER BY qty) FROM facts GROUP BY 1",
]
IN_DUCKDB = [
    "SELECT first(region ORDER BY region NULLS FIRST) FROM shops",
    "SELECT id, sum(qty) OVER (PARTITION BY tag) FROM facts",
    "SELECT count(*) OVER (PARTITION BY big), count(*) FROM facts GROUP BY big",
    "SELECT any_value(region) FROM shops",
    "SELECT tag, (SELECT count(*) FROM regions WHERE id = min(shop)) AS n FROM facts GROUP BY 1",
    "SELECT count(*) FROM range(200000) r(i) JOIN facts ON id = i",
    "SELECT count(*) FROM facts WHERE TIMESTAMP '2024-04-10' - ts < INTERVAL 1 MONTH",
    "SELECT * RENAME (id AS n) FROM regions",
    "SELECT * EXCLUDE (id) FROM shops JOIN regions USING (id)",
    f"SELECT last, count(*) FROM facts, {ONE_ROW} WHERE id < 0 GROUP BY ALL",
    "SELECT count(*) FROM facts, (SELECT max(id) FROM shops HAVING count(*) < 0)",
    "SELECT * FROM shops RIGHT JOIN regions USING (id)",
    "SELECT id, count(*) OVER (ROWS 1 PRECEDING) > 0 FROM regions",
    "SELECT count(*) FILTER (id > 1) OVER () FROM regions",
    "SELECT percentile_disc(0.3) WITHIN GROUP (ORDER BY qty DESC) FROM facts",
    "SELECT (SELECT max(id) FROM shops) AS n WHERE n < 0",
    "SELECT count(*), (SELECT max(id) FROM shops) AS n",
]
PERIODS = [
    "{}::DATE = '2024-03-10'",
    "DATE '2024-03-11' > {}::DATE",
    "{}::DATE BETWEEN '2024-03-10' AND DATE '2024-03-11'",
    "date_trunc('month', {}) = '2024-03-01'",
    "date_trunc('weeks', {}) <= TIMESTAMP '2024-03-04'",
    "date_trunc('hour', {} + INTERVAL 0 DAY) >= '2024-03-10 06:30'",
    "year({}) = 2024",
    "extract(year FROM {}) < 2023.5",
    "month({}) = 3",
    "date_trunc('decade', {}) = '2020-01-01'",
    "{}::DATE <> '2024-03-10'",
]
FACT_COUNT = 3000


@pytest.mark.parametrize("sql", IN_SCANS + IN_DUCKDB)
def test_idiom(both, sql):
    database, oracle = both
    oracle.assert_same(database.run(sql), sql, ordered="LIMIT" in sql)
    assert ("Left to DuckDB" in database.explain(sql)) == (sql in IN_DUCKDB)


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "America/Los_Angeles", "UTC"])
def test_a_period_keeps_all_its_rows(both, zone):
    database, oracle = both
    for run in (database.run, oracle.execute):
        run(f"SET TimeZone = '{zone}'")
    for test in PERIODS:
        for column in ("day", "ts", "tz"):
            sql = f"SELECT count(*), sum(id) FROM facts WHERE {test.format(column)}"
            oracle.assert_same(database.run(sql), sql)


@pytest.mark.parametrize(
    "test",
    ["ts::DATE = '2023-01-01'", "year(day) > 2030", "date_trunc('month', tz) < '2020-01-01'"],
)
def test_a_period_prunes(both, test):
    assert "pruned: 3,000 of 3,000" in both[0].explain(f"SELECT count(*) FROM facts WHERE {test}")


def test_a_window_and_its_rows_see_the_same_sums(both):
    """A second scan might add the floats up in another order."""
    database, oracle = both
    sums = "SELECT tag, sum(ratio) AS s FROM facts WHERE ratio < 9 GROUP BY 1"
    sql = f"FROM ({sums}) QUALIFY s = max(s) OVER ()"
    oracle.assert_same(database.run(sql), sql)
    assert database.explain(sql).count("Scan facts") == 1


@pytest.mark.parametrize("moment", ["0044-03-15 (BC) 00:00:00", "infinity"])
def test_a_far_time_is_explained(both, moment):
    assert f"ts > '{moment}'" in both[0].explain(f"SELECT id FROM facts WHERE ts > '{moment}'")


def test_a_plan_for_spark_has_no_subquery_that_may_give_several_rows(both):
    """Its join would repeat the outer row, where the scan's finds the second match."""
    sql = "SELECT (SELECT qty FROM facts WHERE shop = s.id) FROM shops s"
    with (
        closing(Execution(both[0].session, ())) as execution,
        pytest.raises(Declined, match="several"),
    ):
        read_query(execution, sql)
