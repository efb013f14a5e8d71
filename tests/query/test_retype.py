"""ALTER COLUMN TYPE."""

import pytest

from tests.support.engine import sqlstate_of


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
