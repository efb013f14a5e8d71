"""ALTER COLUMN TYPE."""

from contextlib import closing
from itertools import product

import duckdb
import pytest

from stylobate.catalog.options import StoreOptions
from tests.support.engine import Database, sqlstate_of


@pytest.fixture
def stock(database):
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL DEFAULT 7, word VARCHAR)")
    database.run("CREATE PROJECTION by_id AS SELECT id FROM t ORDER BY id DESC")
    database.run("INSERT INTO t VALUES (1, 10, '5')")
    database.task("moveout")
    database.run("INSERT INTO t VALUES (2, 20, 'x')")
    return database


def test_rows_order_and_history_are_kept(stock):
    epoch = stock.value("SELECT last_epoch()")
    stock.run("ALTER TABLE t ALTER n TYPE VARCHAR, ALTER word SET DATA TYPE INT USING len(word)")
    stock.run("INSERT INTO t (id) VALUES (3)")
    for step in (stock.restart, lambda: stock.task("moveout"), lambda: stock.task("mergeout")):
        step()
        assert stock.rows("FROM t ORDER BY id") == [(1, "10", 1), (2, "20", 1), (3, "7", None)]
        assert stock.rows(f"AT EPOCH {epoch} FROM t ORDER BY id") == [(1, 10, "5"), (2, 20, "x")]
    assert stock.rows("FROM check_store()") == []


@pytest.mark.parametrize(
    ("change", "sqlstate"),
    [
        ("word TYPE INT", "22P02"),
        ("n TYPE VARCHAR(1)", "22001"),
        ("n TYPE INT USING NULL", "23502"),
        ("word TYPE INT USING count(*)", "42803"),
        ("word TYPE INT USING unnest([1, 2])", "42000"),
        ("id TYPE BIGINT", "2BP01"),
    ],
)
def test_a_refusal_changes_nothing(stock, change, sqlstate):
    assert sqlstate_of(stock.session, f"ALTER TABLE t ALTER {change}") == sqlstate
    assert stock.rows("FROM t ORDER BY id") == [(1, 10, "5"), (2, 20, "x")]


@pytest.mark.parametrize("is_insert_first", [True, False])
def test_a_concurrent_insert_is_never_half_kept(stock, is_insert_first):
    insert, alter = "INSERT INTO t VALUES (3, 30, 'y')", "ALTER TABLE t ALTER word TYPE BLOB"
    first, second = (insert, alter) if is_insert_first else (alter, insert)
    other = stock.connect()
    other.run(f"BEGIN; {first}")
    stock.run(second)
    assert sqlstate_of(other, "COMMIT") == "40001"


def test_a_summary_holds_the_types_of_all_its_tables(stock):
    stock.run("CREATE TABLE d (id INT, label VARCHAR, spare INT)")
    stock.run("CREATE PROJECTION s AS SELECT label, sum(n) FROM t JOIN d ON t.id = d.id GROUP BY 1")
    for change in ("t ALTER n TYPE DOUBLE", "d ALTER label TYPE INT"):
        assert sqlstate_of(stock.session, f"ALTER TABLE {change}") == "2BP01"
    stock.run("ALTER TABLE d ALTER spare TYPE DOUBLE")
    stock.run("INSERT INTO d VALUES (1, 'one', 0.5)")
    assert stock.rows("SELECT label, sum(n)::INT FROM t JOIN d ON t.id = d.id GROUP BY 1") == [
        ("one", 10)
    ]


@pytest.mark.parametrize(
    "types",
    [
        ("INTEGER", "BIGINT", "HUGEINT"),
        ("UINTEGER", "DECIMAL(12, 2)", "DECIMAL(18, 4)", "DECIMAL(30, 4)", "DECIMAL(38, 9)"),
        ("DECIMAL(9, 0)", "INTEGER", "DECIMAL(18, 8)", "DECIMAL(18, 2)", "DOUBLE"),
        ("UINTEGER", "UBIGINT", "BIGINT", "INTEGER"),
    ],
)
def test_a_wider_type_keeps_every_value(tmp_path, types):
    """The columns are stored as linear, anchored, dictionary, constant, NULL and fill."""
    values = [
        "hash(i) % 999999937",
        "hash(i) % 999999937 + i % 3",
        "hash(i % 9) % 99999",
        7,
        "NULL",
    ]
    columns = ", ".join(f"({sql})::{types[0]} c{at}" for at, sql in enumerate(values))
    setup = f"""CREATE TABLE t AS SELECT i, {columns} FROM range(5000) r(i);
        ALTER TABLE t ADD c5 {types[0]} DEFAULT 3;
        UPDATE t SET c2 = NULL WHERE i % 3 = 0;
        DELETE FROM t WHERE i % 11 = 0;
        INSERT INTO t VALUES (-1, 1, 2, 3, 4, 5, 6)"""
    oracle = duckdb.connect().execute(setup)
    with closing(Database(tmp_path, StoreOptions(direct_rows=1000))) as database:
        database.run(setup)
        for type_, at in product(types[1:], range(6)):
            sql = f"""ALTER TABLE t ALTER c{at} TYPE {type_};
                SELECT c{at}::VARCHAR FROM t WHERE c{at} > 6 OR c{at} IS NULL OR i < 9 ORDER BY i"""
            assert database.rows(sql) == oracle.execute(sql).fetchall()
        database.restart()
        everything = "SELECT COLUMNS(*)::VARCHAR FROM (FROM t ORDER BY i)"
        assert database.rows(everything) == oracle.execute(everything).fetchall()


def test_a_longer_varchar_changes_only_the_catalog(database):
    database.run("CREATE TABLE t (k VARCHAR(2) PRIMARY KEY); INSERT INTO t VALUES ('ab')")
    database.task("moveout")
    files = database.rows("SELECT path FROM sys.containers")
    database.run("ALTER TABLE t ALTER k TYPE VARCHAR(3); INSERT INTO t VALUES ('abc')")
    assert sqlstate_of(database.session, "INSERT INTO t VALUES ('abcd')") == "22001"
    assert database.rows("SELECT path FROM sys.containers") == files
    assert database.rows("FROM t ORDER BY k") == [("ab",), ("abc",)]


def test_a_restore_of_a_shorter_varchar_stops_a_concurrent_longer_value(database):
    database.run("CREATE TABLE t (k VARCHAR(2))")
    epoch, other = database.value("SELECT last_epoch()"), database.connect()
    database.run("ALTER TABLE t ALTER k TYPE VARCHAR")
    other.run("BEGIN; INSERT INTO t VALUES ('long')")
    database.run(f"RESTORE TABLE t TO EPOCH {epoch}")
    assert sqlstate_of(other, "COMMIT") == "40001"
