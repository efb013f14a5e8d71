import duckdb
import pytest

from stylobate.query.select.result_cache import calls_changing_function
from tests.support.engine import rows_of

TOTAL = "SELECT sum(a)::INT FROM v WHERE a > 0"


@pytest.fixture
def results(database):
    database.run("CREATE TABLE t AS SELECT 1 AS a; CREATE VIEW v AS FROM t")
    return database.engine.results


def test_a_result_lasts_exactly_as_long_as_it_is_right(database, results):
    first = database.value("SELECT last_epoch()")
    for change, total, is_reused in [
        ("SELECT 1", 1, False),
        ("CREATE TABLE other AS SELECT 1; SELECT do_tm_task('moveout')", 1, True),
        ("INSERT INTO t VALUES (2)", 3, False),
        ("BEGIN; INSERT INTO t VALUES (4)", 7, False),
        ("DELETE FROM t WHERE a = 1", 6, False),
        ("ROLLBACK", 3, True),
        ("CREATE OR REPLACE VIEW v AS SELECT a * 10 AS a FROM t", 30, False),
        ("ALTER TABLE t DROP COLUMN IF EXISTS b; ALTER TABLE t ADD b INT DEFAULT 5", 30, False),
        ("ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a", 100, False),
        (f"RESTORE TABLE t TO EPOCH {first}", 10, False),
        ("CREATE OR REPLACE TABLE t AS SELECT 9 AS a", 90, False),
        ("SET result_cache = off", 90, False),
        ("SELECT 1", 90, False),
    ]:
        database.run(change)
        hit_count = results.hit_count
        assert database.value(TOTAL) == total, change
        assert results.hit_count - hit_count == is_reused, change


def test_snapshots_parameters_literals_and_time_zones_have_their_own_results(database, results):
    earlier = database.connect()
    earlier.run("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t")
    epoch = database.value("SELECT last_epoch()")
    database.run("INSERT INTO t VALUES (2)")
    for _ in range(2):
        assert (database.value(TOTAL), rows_of(earlier.run(TOTAL))) == (3, [(1,)])
        assert database.value(f"AT EPOCH {epoch} {TOTAL}") == 1
        assert [database.value(f"SELECT count(*) FROM t WHERE a > {n}") for n in (0, 1)] == [2, 1]
        texts = [database.value("SELECT max($1::VARCHAR) FROM t", v) for v in (1, 1.0, True)]
        assert texts == ["1", "1.0", "true"]
        for zone, hour in (("UTC", 0), ("Asia/Tokyo", 9)):
            sql = f"SET TimeZone = '{zone}'; SELECT max(hour(to_timestamp(a))) FROM t"
            assert database.value(sql) == hour


@pytest.mark.parametrize(
    "tail",
    [
        "random() FROM t",
        "current_timestamp FROM t",
        "age(DATE '2020-01-01') FROM t",
        "current_user FROM t",
        "a FROM t USING SAMPLE 50%",
        "count(*) FROM t, sys.queries",
    ],
)
def test_what_may_change_by_itself_is_not_kept(database, results, tail):
    database.run(f"SELECT {tail}")
    assert results.used_bytes == 0


def test_every_volatile_function_and_macro_of_the_clock_is_known():
    listed = duckdb.connect().sql("""
        SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'
        OR regexp_matches(macro_definition, '(?i)\\b(now|current_(date|time)|random|today)')
    """)
    unknown = {name for (name,) in listed.fetchall()}
    unknown = {name for name in unknown if not calls_changing_function(frozenset([name]))}
    assert unknown == {"error", "write_log"}  # One gives no result, and the other is refused.


def test_the_cache_is_bounded_and_keeps_only_whole_results(database, results):
    results._capacity_bytes = 80_000
    for number in range(100):
        database.run(f"SELECT a + {number} FROM t")
    assert 0 < results.used_bytes <= 80_000
    database.session.execute("FROM t, range(3)").close()
    for _ in range(2):
        assert len(database.run("FROM t, range(50000)")) == 50_000
    assert len(database.run("FROM t, range(3)")) == 3
    assert results.hit_count == 0
