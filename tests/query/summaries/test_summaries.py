"""Summaries give DuckDB's rows through every kind of write, and are used when they should be."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from stylobate.projections import commit
from tests.support.daemon import wait_until
from tests.support.engine import sqlstate_of

SALES = """
    SELECT i AS id, (i * 7 % 11)::INTEGER AS shop, ['tea', 'jam', NULL][1 + i % 3] AS item,
           TIMESTAMP '2026-01-25' + to_minutes(i * 37) AS ts,
           if(i % 13 = 0, NULL, i % 97 / 4)::DECIMAL(12,2) AS amount, (i % 8 / 2)::DOUBLE AS weight
    FROM range({}, {}) AS t(i)
"""
DAILY = """
    SELECT shop, item, ts::date AS day, sum(amount) AS total, count(*) AS n, min(amount) AS least,
           max(id) AS last, avg(weight) AS weight
    FROM sales GROUP BY 1, 2, 3
"""
BY_REGION = """
    SELECT s.region, sum(amount * s.rate) AS tax, count(*) AS n
    FROM sales JOIN shops s ON sales.shop = s.id GROUP BY 1
"""


class Shop:
    def __init__(self, database, oracle):
        self.database, self.oracle = database, oracle

    def both(self, sql):
        self.database.run(sql)
        self.oracle.execute(sql)

    def reads(self, sql):
        """The projections that a query reads, once its rows are seen to be right."""
        self.oracle.assert_same(self.database.run(sql), sql)
        return set(self.database.last_query.projections.split(","))

    def summarise(self, name, sql):
        self.database.run(f"CREATE PROJECTION {name} AS {sql}")
        self.oracle.execute(f"CREATE VIEW {name} AS {sql}")

    def assert_sound(self):
        assert self.database.rows("FROM check_store()") == []


@pytest.fixture
def shop(database, oracle):
    shop = Shop(database, oracle)
    database.run("SET result_cache = off")
    shop.both(
        "CREATE TABLE sales (id BIGINT, shop INTEGER, item VARCHAR, ts TIMESTAMP,"
        " amount DECIMAL(12,2), weight DOUBLE) /*ours*/ PARTITION BY date_trunc('month', ts)"
    )
    shop.both("CREATE TABLE shops (id INTEGER PRIMARY KEY, region VARCHAR, rate INTEGER)")
    shop.both("INSERT INTO shops SELECT i, 'r' || i % 3, i % 4 FROM range(10) AS t(i)")
    shop.both(f"INSERT INTO sales {SALES.format(0, 2000)}")
    database.task("moveout")
    shop.summarise("daily", DAILY)
    shop.both(f"INSERT INTO sales {SALES.format(2000, 2100)}")
    return shop


def test_queries_are_rewritten_by_meaning(shop):
    shop.both("CREATE VIEW teas AS SELECT shop AS s, amount AS a FROM sales WHERE item = 'tea'")
    for sql in [
        "SELECT * FROM daily WHERE shop = 3",
        "SELECT shop, sum(total) FROM daily GROUP BY 1",
        "SELECT count(*), sum(amount), avg(amount), avg(weight), min(amount) FROM sales",
        "SELECT count(*), count(amount), sum(amount) FROM sales WHERE shop = 99",
        "SELECT date_trunc('month', ts), sum(amount) FROM sales WHERE shop IN (1, 2) GROUP BY 1",
        "SELECT strftime(ts, '%Y-%m'), extract(dow FROM ts), count(*) FROM sales GROUP BY ALL",
        "SELECT upper(item), count(item), sum(shop), max(ts::date) FROM sales GROUP BY 1",
        "SELECT DISTINCT item FROM sales",
        "SELECT item, count(DISTINCT shop) FROM sales GROUP BY 1 HAVING sum(amount) > 10",
        "SELECT sum(amount) FILTER (shop > 4), count(1) FROM sales WHERE year(ts) = 2026",
        "SELECT s, sum(a) AS t FROM teas GROUP BY s ORDER BY t DESC, s LIMIT 3",
        "SELECT count(*) FROM sales WHERE ts >= '2026-02-01' AND DATE '2026-02-09' > ts",
        "SELECT rank() OVER (ORDER BY n) FROM (SELECT shop, count(*) n FROM sales GROUP BY 1)",
        "SELECT shop, rank() OVER (ORDER BY sum(amount)) FROM sales GROUP BY 1",
        "SELECT shop, item, count(*) FROM sales WHERE lower(item) LIKE 't%' GROUP BY ROLLUP (1, 2)",
    ]:
        assert shop.reads(sql) == {"daily"}, sql
    joined = "SELECT region, sum(amount), sum(rate) FROM sales LEFT JOIN shops s ON shop = s.id"
    assert shop.reads(f"{joined} GROUP BY 1") == {"daily", "shops_super"}


def test_ragged_ends_come_from_the_table(shop):
    outputs = "item, count(*), avg(amount), count(DISTINCT shop), min(amount)"
    for where in [
        "ts >= '2026-01-28 10:30' AND ts < '2026-03-18 07:00'",
        "ts BETWEEN '2026-01-28' AND '2026-02-07' AND shop < 5",
        "ts > '2026-02-02'",
        "ts >= TIMESTAMPTZ '2026-02-02 12:00+02' AND ts < now() + INTERVAL 99 YEAR",
    ]:
        sql = f"SELECT {outputs} FROM sales WHERE {where} GROUP BY 1"
        assert shop.reads(sql) == {"daily", "sales_super"}, shop.database.explain(sql)
        assert shop.reads(f"SELECT sum(amount) FROM sales WHERE {where}") > {"daily"}


@pytest.mark.parametrize("zone", ["UTC", "America/Havana", "Asia/Kolkata"])
def test_days_in_a_time_zone(shop, zone):
    shop.both(f"SET TimeZone = '{zone}'")
    shop.both(
        "CREATE TABLE t AS SELECT TIMESTAMPTZ '2026-10-25 00:00+00' + to_minutes(i * 20) AS ts"
        " FROM range(1500) AS r(i)"
    )
    shop.database.task("moveout")
    shop.summarise("days", "SELECT ts::date AS day, count(*) AS n FROM t GROUP BY 1")
    by_week = "SELECT date_trunc('week', ts), count(*) FROM t WHERE ts >= '{}' GROUP BY 1"
    assert shop.reads(by_week.format("2026-10-27")) == {"days"}
    since = "SELECT count(*) FROM t WHERE ts >= '{}'"
    assert shop.reads(since.format("2026-10-27 05:00")) == {"days", "t_super"}
    shop.reads(since.format("2026-10-31 22:00"))  # Havana has this midnight twice.
    expected = shop.database.rows("FROM days ORDER BY 1")
    shop.both("SET TimeZone = 'Asia/Tokyo'")
    assert shop.reads(by_week.format("2026-10-27")) == {"t_super"}
    assert shop.database.rows("FROM days ORDER BY 1") == expected


def test_explain_says_why_not(shop):
    shop.summarise("teas", "SELECT shop, sum(id) FROM sales WHERE item = 'tea' GROUP BY 1")
    assert shop.reads("SELECT sum(id) FROM sales WHERE 'tea' = item") == {"teas"}
    shop.summarise("dear", "SELECT id, amount FROM sales WHERE amount > 20.5")
    assert shop.reads("SELECT id FROM sales WHERE amount > 20.5 AND id < 900") == {"dear"}
    for sql, reason in {
        "SELECT sum(id) FROM sales WHERE item = 'jam'": """only the rows where ("item" = 'tea')""",
        "SELECT mode(shop) FILTER (shop < 1) FROM sales": "mode needs the rows themselves",
        "SELECT max(amount) FROM sales": 'it does not hold max("amount")',
        "SELECT hour(ts), count(*) FROM sales GROUP BY 1": 'its keys do not give "hour"("ts")',
        "SELECT count(*) FROM sales WHERE ts > '2026-02-01' AND ts < '2026-02-02'": "no whole day",
    }.items():
        assert shop.reads(sql) == {"sales_super"}
        assert reason in shop.database.explain(sql)
    shop.database.run("SET summaries = off")
    assert shop.reads("FROM daily") == {"sales_super"}


def test_every_write_keeps_it_exact(shop):
    database = shop.database
    shop.summarise("totals", "SELECT count(*) AS n, sum(amount) AS total FROM sales")
    epoch = database.value("SELECT last_epoch()")
    shop.oracle.execute("CREATE TABLE before AS FROM sales")
    for ours, theirs in [
        ("DELETE FROM sales WHERE id % 5 = 0", None),
        ("UPDATE sales SET shop = 1, amount = NULL WHERE amount < 3", None),
        (f"INSERT INTO sales {SALES.format(1000, 6000)}", None),
        ("SELECT do_tm_task('moveout'); SELECT do_tm_task('mergeout')", "SELECT 1"),
        (
            "SELECT drop_partitions('sales', '2026-02-01', '2026-03-01')",
            "DELETE FROM sales WHERE month(ts) = 2",
        ),
        ("TRUNCATE sales", None),
        (f"RESTORE TABLE sales TO EPOCH {epoch}", "INSERT INTO sales FROM before"),
    ]:
        database.run(ours)
        shop.oracle.execute(theirs or ours).fetchall()
        assert shop.reads("FROM daily") == {"daily"}, ours
        assert shop.reads("FROM totals") <= {"totals", "daily"}, ours
        shop.assert_sound()
    database.run("ALTER TABLE sales RENAME COLUMN amount TO paid")
    database.restart()
    assert shop.reads("FROM daily") == {"daily"}
    database.run("ALTER TABLE sales DROP COLUMN item")
    assert database.rows("SELECT name FROM sys.projections WHERE kind = 'summary'") == [("totals",)]


def test_mergeout_folds_groups(shop):
    shop.both(f"INSERT INTO sales {SALES.format(0, 2000)}")
    shop.database.task("moveout")
    stored = "SELECT row_count FROM sys.projections WHERE name = 'daily'"
    group_count = shop.database.value("SELECT count(*) FROM daily")
    assert shop.database.value(stored) > group_count
    shop.database.task("mergeout")
    assert shop.database.value(stored) == group_count


def test_own_writes_and_the_past_are_read_from_the_table(shop):
    epoch, before = shop.database.value("SELECT last_epoch()"), shop.database.rows("FROM daily")
    shop.both("BEGIN")
    shop.both("DELETE FROM sales WHERE shop < 4")
    assert shop.reads("FROM daily") == {"sales_super"}
    shop.both("COMMIT")
    assert set(shop.database.rows(f"AT EPOCH {epoch} FROM daily")) == set(before)


@pytest.mark.parametrize(
    "query", [BY_REGION, "SELECT sales.id, region FROM shops s JOIN sales ON s.id = shop"]
)
def test_joins_are_never_stale(shop, query):
    shop.summarise("joined", query)
    for write in [
        "DELETE FROM sales WHERE id % 3 = 0",
        f"INSERT INTO sales {SALES.format(0, 5000)}",
    ]:
        shop.both(write)
        assert shop.reads(query) == shop.reads("FROM joined") == {"joined"}
        shop.assert_sound()
    for write in [
        "UPDATE shops SET region = 'new' WHERE id = 2",
        "INSERT INTO shops VALUES (10, 'x', 1)",
    ]:
        shop.both(write)
        shop.both("DELETE FROM sales WHERE id % 7 = 0")
        assert "joined" not in shop.reads(query) | shop.reads("FROM joined")
        assert "shops has changed" in shop.database.explain(query)
        shop.database.task("mergeout")
        assert shop.reads(query) == {"joined"}
    shop.database.restart()
    assert shop.reads(query) == {"joined"}
    shop.assert_sound()


def test_a_failing_expression_fails_no_write(shop):
    shop.summarise("squares", "SELECT shop, sum(id * id) AS s FROM sales GROUP BY 1")
    shop.both("INSERT INTO sales (id, shop, ts) VALUES (4000000000, 1, '2026-02-02')")
    assert sqlstate_of(shop.database.session, "FROM squares") == "22003"
    shop.database.task("moveout")
    assert sqlstate_of(shop.database.session, "FROM squares") == "22003"
    again = "CREATE PROJECTION again AS SELECT sum(id * id) FROM sales"
    assert sqlstate_of(shop.database.session, again) == "22000"
    shop.both("DELETE FROM sales WHERE id = 4000000000")
    shop.database.run("REFRESH MATERIALIZED VIEW squares")
    assert shop.reads("FROM squares") == {"squares"}


def test_check_finds_and_repairs_a_wrong_summary(shop, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(commit, "follow_deletes", lambda *arguments: ({}, []))
        shop.both("DELETE FROM sales WHERE id = 7")
    assert shop.database.rows("SELECT projection FROM check_store(true)") == [("daily",)]
    assert shop.reads("FROM daily") == {"daily"}
    shop.assert_sound()


def test_writers_and_the_mover_run_beside_each_other(shop):
    database = shop.database
    shop.summarise("regions", BY_REGION)
    database.engine.mover.start()
    streams = [
        [f"INSERT INTO sales {SALES.format(n, n + 300)}" for n in range(3000, 4800, 300)],
        [f"DELETE FROM sales WHERE id < 3000 AND id % 9 = {n}" for n in range(6)],
        [f"UPDATE shops SET rate = {n} WHERE id = {n}" for n in range(6)],
    ]
    tasks = ["SELECT do_tm_task('moveout'), do_tm_task('mergeout')"] * 4
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda sql: database.connect().run(sql), map(";".join, [*streams, tasks])))
    for sql in itertools.chain(*streams):
        shop.oracle.execute(sql)
    assert shop.reads("FROM daily") == {"daily"}
    wait_until(lambda: shop.reads("FROM regions") == {"regions"})
    shop.assert_sound()


def test_paths_are_keys(database):
    database.run("CREATE TABLE e (doc VARIANT)")
    database.run(
        "INSERT INTO e SELECT json_object('kind', 'k' || i % 3, 'n', i) FROM range(9) AS t(i)"
    )
    query = "SELECT doc:kind::varchar AS kind, sum(doc:n::int)::INT AS n FROM e GROUP BY 1"
    database.run(f"CREATE MATERIALIZED VIEW kinds AS {query}")
    database.task("moveout")
    database.run("DELETE FROM e WHERE doc:n::int = 4")
    for sql in (query, "FROM kinds"):
        assert database.rows(f"{sql} ORDER BY 1") == [("k0", 9), ("k1", 8), ("k2", 15)]
        assert database.last_query.projections == "kinds"


def test_definitions_can_be_run_again(shop):
    shop.summarise("regions", BY_REGION)
    assert [row[0] for row in shop.database.rows("DESCRIBE regions")] == ["region", "tax", "n"]
    for name, sql in shop.database.rows(
        "SELECT name, sql FROM sys.definitions WHERE kind = 'projection'"
    ):
        shop.database.run(f"DROP MATERIALIZED VIEW {name}")
        shop.database.run(sql)
        assert shop.reads(f"FROM {name}") == {name}


def test_what_cannot_be_kept_is_refused(shop):
    for sql, sqlstate in {
        "p AS SELECT shop, median(amount) FROM sales GROUP BY 1": "0A000",
        "p AS SELECT count(*) FROM sales WHERE ts > now()": "0A000",
        "p AS SELECT count(*) FROM sales JOIN shops ON rate = shop": "0A000",
        "p AS SELECT shop, count(*) FROM sales GROUP BY 1 LIMIT 3": "0A000",
        "p AS SELECT shop, count(*) FROM sales GROUP BY 1 ORDER BY 2": "0A000",
        "p AS SELECT nothing, count(*) FROM sales GROUP BY 1": "42703",
        "shops AS SELECT count(*) FROM sales": "42P07",
        "daily AS SELECT count(*) FROM sales": "42P07",
    }.items():
        assert sqlstate_of(shop.database.session, f"CREATE PROJECTION {sql}") == sqlstate, sql
    assert sqlstate_of(shop.database.session, "CREATE TABLE daily (a INT)") == "42P07"
    assert sqlstate_of(shop.database.session, "DELETE FROM daily") == "42809"
