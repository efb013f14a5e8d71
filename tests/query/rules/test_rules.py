"""Each rule fires on the queries that it is for, and gives stock DuckDB's rows."""

import datetime
from decimal import Decimal

import pytest

from stylobate.errors import InputError

# The query, and what its EXPLAIN must say.
FIRES = [
    ("SELECT tag, sum(price * qty), avg(qty) FROM facts GROUP BY 1", "sum((price * qty))"),
    ("SELECT count(DISTINCT item) FILTER (flag) FROM facts", "count_distinct(item) FILTER"),
    ("SELECT count(*) FROM facts WHERE note LIKE '%e 77%'", "note LIKE '%e 77%'"),
    ("SELECT count(*) FROM facts WHERE regexp_matches(tag, '^a')", "for x = tag]"),
    ("SELECT count(*) FROM facts WHERE tag ILIKE 'A%'", "lower(tag) LIKE 'a%'"),
    ("SELECT flag, mode(greatest(qty, 99)), mode(left(tag, 0)) FROM facts GROUP BY 1", "mode("),
    ("SELECT sum(date_diff('month', day, ts)), max(datediff('year', ts, day)) FROM facts", " - "),
    ("SELECT hour(ts), count(*) FROM facts GROUP BY 1", "for x = ts]"),
    ("SELECT hour(epoch_ms(item)), count(*) FROM facts GROUP BY 1", "for x = item]"),
    ("SELECT minute(make_timestamp(item)), count(*) FROM facts GROUP BY 1", "for x = item]"),
    ("SELECT big % 7, qty // 40, count(*) FROM facts GROUP BY ALL", "(big % 7), (qty // 40)"),
    ("SELECT count(*) FROM facts WHERE day <= DATE '2024-03-01' - INTERVAL 1 DAY", "'2024-02-29'"),
    ("SELECT shop, shop + 1, 5, count(*) FROM facts GROUP BY 1, 2, 3", "grouped by: shop\n"),
    ("SELECT id, note FROM facts ORDER BY id DESC, note LIMIT 3", "first by id DESC"),
    ("SELECT note FROM facts ORDER BY note NULLS FIRST LIMIT 3", "first by note"),
    ("SELECT id FROM facts WHERE id BETWEEN 5 AND 9", "3 of 4 blocks"),
    (
        "SELECT r.name, sum(qty) FROM facts f, shops s, regions r"
        " WHERE f.shop = s.id AND s.region = r.id GROUP BY 1",
        "(region) IN joined rows",
    ),
    (
        "SELECT s.id, s.name, count(*) FROM facts JOIN shops s ON shop = s.id GROUP BY 1, 2",
        "aggregates: any(",
    ),
    (
        "SELECT s.name, count(f.qty) FROM shops s LEFT JOIN facts f ON f.shop = s.id GROUP BY 1",
        "grouped by: shop\n",
    ),
    (
        "SELECT count(*) FROM facts f JOIN shops s ON f.shop = s.id"
        " WHERE (s.region = 1 AND qty = 3) OR (s.region = 2 AND qty = 4)",
        "(qty = 3 OR qty = 4)",
    ),
    ("SELECT count(*) FROM items WHERE id NOT IN (SELECT shop FROM facts)", "NOT IN joined rows"),
    (
        "SELECT count(*) FROM facts f WHERE qty = 1"
        " AND EXISTS (FROM facts o WHERE o.id = f.id AND o.shop <> f.shop)",
        "min(shop), max(shop)\n  pushed down: (id) IN joined rows",
    ),
    (
        "SELECT count(*) FROM facts f WHERE qty > (SELECT avg(qty) FROM facts WHERE item = f.item)",
        "grouped by: item\n",
    ),
    (
        "SELECT n, rank() OVER (ORDER BY n) FROM (SELECT count(*) AS n FROM facts GROUP BY tag)",
        "grouped by: tag\n",
    ),
    ("SELECT tag, median(price), stddev(qty), max(id) FROM facts GROUP BY 1", "stddev_samp(qty)"),
    ("SELECT tag, stddev(item + id), var_pop(id * 0.5::DOUBLE) FROM facts GROUP BY 1", "var_pop("),
    ("SELECT flag, variance(id + 1000000), median(qty) FROM facts GROUP BY 1", "var_samp("),
    (
        "SELECT tag, corr(price, price + qty), regr_slope(qty, qty + shop) FILTER (flag),"
        " covar_pop(id, id + qty), covar_samp(qty, qty) FROM facts GROUP BY 1",
        "corr(price, (price + qty))",
    ),
    ("SELECT corr(qty, id), covar_samp(id, qty) FROM facts WHERE note = 'no such'", "corr(qty"),
    ("SELECT count_if(item + id > 7e7), sum((qty > 3)::DOUBLE) FROM facts", "sum(CASE"),
    ("SELECT quantile_cont(qty, 0.9), quantile(tag, 0.2) FROM facts", "quantile_disc(tag)"),
    ("SELECT floor(price / 7) * 7, count(*) FROM facts GROUP BY 1", "floor((price / 7))"),
    (
        "SELECT ts::DATE, sum(date_diff('hour', ts, ts + INTERVAL 95 MINUTE)) FROM facts"
        " GROUP BY 1",
        "ticks(ts)",
    ),
    ("SELECT tag || shop, count(*) FROM facts GROUP BY 1", "for x = tag, shop]"),
    ("SELECT time_bucket(INTERVAL 15 MINUTE, ts), count(*) FROM facts GROUP BY 1", "for x = ts]"),
    ("SELECT strlen(note), sum(strlen(tag)) FROM facts GROUP BY 1", "for x = note]"),
    ("SELECT count(*) FROM facts WHERE qty > 2 + 3 * 4 - 1", "qty > 13"),
    ("SELECT tag, arg_max(id * 3, id) FROM facts GROUP BY 1", "arg_max((id * 3), id)"),
    (
        "SELECT tag, flag, grouping(tag), avg(price) FROM facts GROUP BY ROLLUP (tag, flag)"
        " HAVING grouping(flag) = 1 OR count(*) > 9 ORDER BY 3, 1, 2",
        "grouped by: tag, flag\n",
    ),
    (
        "SELECT tag, flag, count(DISTINCT shop), median(qty) FROM facts GROUP BY CUBE (tag, flag)",
        "grouped by: flag\n",
    ),
    ("SELECT count(DISTINCT qty) FROM facts WHERE id < 0 GROUP BY ROLLUP (tag)", "id < 0"),
    ("SELECT count(*) FROM facts WHERE NOT shop = ANY([4, 5])", "shop NOT IN (4, 5)"),
    ("SELECT v, tag FROM facts JOIN (VALUES (7, 'x')) AS u(k, v) ON id = k", "3 of 4 blocks"),
    (
        "SELECT b.tag, count(*) OVER () FROM facts a JOIN facts b ON a.id = b.id"
        " WHERE a.note = 'no such note'",
        "id IN ()",
    ),
    (
        "SELECT count(*) FROM facts a JOIN facts b ON a.shop = b.shop"
        " AND b.id BETWEEN a.id - 3 AND a.id + 5 WHERE a.id BETWEEN 50 AND 70",
        "id >= 47 AND id <= 75",
    ),
    (
        "SELECT r.id, count(f.id) FROM regions r LEFT JOIN facts f ON r.id > f.id GROUP BY 1",
        "id < 4",
    ),
    (
        "SELECT count(*) FROM facts f, regions r WHERE f.id >= r.id AND r.name = 'west'",
        "pruned: 150,000 of",
    ),
    (
        "WITH RECURSIVE shops(i, n) AS (SELECT 9::BIGINT, 0 UNION SELECT facts.id, n + 1"
        " FROM shops JOIN facts ON shop = i WHERE n < 3 AND qty = 5) SELECT count(*) FROM shops",
        "cte name: facts 1",
    ),
    ("FROM (SELECT max(id) FROM facts) UNION ALL (SELECT min(id) FROM facts)", "min(id)"),
]
DECLINES = [
    ("SELECT stddev(id + (id > 500)::INT * 1e9)::INT FROM facts GROUP BY id > 500", "lose digits"),
    ("SELECT tag, corr(qty, length(tag)) IS NULL FROM facts GROUP BY 1", "lose digits"),
    ("SELECT corr(qty, ratio) IS NULL FROM facts WHERE ratio < 1", "huge, or NaN"),
    ("SELECT len(list(id)) FROM facts", "does not compute list"),
    ("SELECT sum(big + id + id) FROM facts WHERE big + big < 0 AND big = 0", "overflow of BIGINT"),
    ("SELECT count(*) FROM shops a JOIN shops b ON a.region = b.region", "repeats on both sides"),
    ("SELECT count(*) FROM shops FULL JOIN regions ON region = regions.id", "FULL join"),
    ("SELECT sum(tag::INTEGER) FROM facts WHERE tag = '12'", "fails for some value"),
]
FACT_COUNT = 150_000


def explain(database, sql, *parameters):
    return database.explain(f"ANALYZE {sql}", *parameters)


@pytest.mark.parametrize(("sql", "said"), FIRES + DECLINES)
def test_rule(both, sql, said):
    database, oracle = both
    assert said in explain(database, sql)
    oracle.assert_same(database.run(sql), sql, ordered="LIMIT" in sql)


@pytest.mark.parametrize(
    ("condition", "values"),
    [
        ("qty < $1", [3, 2.5, Decimal("-0.5"), "4", None, 10**20]),
        ("day >= $1", [datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 1), "2024-02-02"]),
        ("tag = $1", ["a", "it's", ""]),
        ("price * $1 > 100", [2, 0.5, Decimal("1.25")]),
    ],
)
def test_one_plan_serves_parameters_of_any_type(both, condition, values):
    database, oracle = both
    sql = f"SELECT count(*), sum(qty) FROM facts WHERE {condition}"
    for value in values:
        oracle.assert_same(database.run(sql, value), sql, [value], note=repr(value))
    assert "Left to DuckDB" not in explain(database, sql, values[0])


def test_one_plan_serves_all_literals(both):
    database, oracle = both
    for literal in ("5", "-7", "2.50", "'3'", "99999999999999999999"):
        for sql in (
            f"SELECT count(*) AS n FROM facts WHERE qty < {literal} AND tag IN ('a', 'it''s')",
            f"SELECT count(*) FILTER (qty < {literal}) FROM facts",
            f"SELECT median(id) FROM facts WHERE qty < {literal}",
        ):
            oracle.assert_same(database.run(sql), sql)
    misses = []
    database.engine.plans.get = spying(database.engine.plans.get, misses)
    database.run("SELECT count(*) AS n FROM facts WHERE qty < 8 AND tag IN ('b', 'c')")
    del database.engine.plans.get
    assert not misses
    with pytest.raises(InputError, match="soon"):
        database.run("SELECT count(*) AS n FROM facts WHERE qty < 'soon' AND tag IN ('a', 'c')")


def spying(get, misses):
    return lambda key, make: get(key, lambda: misses.append(key) or make())


def test_unique_text_is_grouped_where_few_rows_pass(both, monkeypatch):
    monkeypatch.setattr("stylobate.scan.columns._PLAIN_ROWS_MAX", 1000)
    monkeypatch.setattr("stylobate.query.rules.runner._ENTRIES_MIN", 1000)
    database, oracle = both
    sql = "SELECT left(note, 7), min(note), count(*) FROM facts WHERE qty = 3 GROUP BY 1"
    assert "Left to DuckDB" not in explain(database, sql)
    oracle.assert_same(database.run(sql), sql)


def test_the_clock_is_read_on_each_run(both):
    database, _ = both
    sql = "SELECT max(id), now() FROM facts WHERE tz < now()"
    assert "Left to DuckDB" not in explain(database, sql)
    assert database.rows(sql)[0][1] < database.rows(sql)[0][1]


def test_volatile_functions_are_not_tabulated(both):
    database, _ = both
    assert database.value("SELECT count(DISTINCT shop + random()) FROM facts") > 100_000


def test_grouping_sets_that_outgrow_memory_are_left_to_duckdb(both, monkeypatch):
    monkeypatch.setattr("stylobate.query.rules.partials._COPY_COUNT", 1 << 40)
    database, oracle = both
    sql = "SELECT tag, flag, count(*) FROM facts GROUP BY CUBE (tag, flag)"
    assert "all the sets do not fit in memory" in explain(database, sql)
    oracle.assert_same(database.run(sql), sql)
