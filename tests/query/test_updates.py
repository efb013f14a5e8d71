"""Updates that leave columns encoded or set values aside on disk, against stock DuckDB."""

from contextlib import closing

import duckdb
import pytest

from stylobate.catalog.options import StoreOptions
from stylobate.projections import patching
from stylobate.query.statements import merge_keys
from stylobate.runtime.memory import MemoryBudget
from tests.support.engine import Database, sqlstate_of

_COLUMNS = "id BIGINT PRIMARY KEY, sent BIGINT, seen BIGINT, n INTEGER NOT NULL, s VARCHAR(40)"
# `seen` stays close to `sent`, so that one is stored as differences from the other.
_ROWS = """SELECT i, hash(i) % 1000000007, hash(i) % 1000000007 + i % 3, i % 7, 'row ' || i % 90
FROM range(30000) r(i)"""


class SmallRuns(MemoryBudget):
    run_bytes = 600_000


@pytest.fixture
def db(tmp_path):
    options = StoreOptions(SmallRuns(), direct_rows=1000, container_rows=4000)
    with closing(Database(tmp_path, options)) as db:
        db.run(f"CREATE TABLE t ({_COLUMNS}) ORDER BY id; INSERT INTO t {_ROWS}")
        yield db


@pytest.fixture
def patched(monkeypatch):
    calls, splice = [], patching.Splice
    monkeypatch.setattr(patching, "Splice", lambda *given: calls.append(given) or splice(*given))
    return calls


@pytest.mark.parametrize(
    ("sql", "is_patched"),
    [
        ("UPDATE t SET n = n + 1", True),
        ("UPDATE t SET sent = NULL, s = 'same'", True),
        ("UPDATE t SET seen = seen - sent WHERE id > 10007", True),
        ("DELETE FROM t WHERE id % 9 < 2; UPDATE t SET s = s || id", True),
        ("ALTER TABLE t ADD x INTEGER DEFAULT 4; UPDATE t SET n = x; UPDATE t SET x = id", True),
        ("BEGIN; UPDATE t SET n = 1; DELETE FROM t WHERE id < 9; UPDATE t SET n = 2; COMMIT", True),
        ("UPDATE t SET n = u.k FROM (SELECT i * 7919 % 30000 k FROM range(30000) r(i)) u "
         "WHERE id = u.k", True),
        ("MERGE INTO t USING range(20000, 31000) r(i) ON id = i WHEN MATCHED THEN UPDATE SET n = i "
         "WHEN NOT MATCHED THEN INSERT (id, n) VALUES (i, 0)", True),
        ("INSERT INTO t (id, n) SELECT 39999 - i, i FROM range(40000) r(i) "
         "ON CONFLICT DO UPDATE SET n = excluded.n", True),
        ("ALTER TABLE t ALTER sent TYPE VARCHAR", True),
        ("UPDATE t SET id = -id", False),
        ("UPDATE t SET s = repeat('x', 30) || id WHERE id % 2 = 0", True),
        ("UPDATE t SET s = repeat('x', 30) || id WHERE id % 3 = 0", False),
    ],
)  # fmt: skip
def test_an_update_gives_duckdbs_rows_and_keeps_history(db, patched, sql, is_patched):
    db.run("CREATE PROJECTION by_n AS SELECT n, s FROM t ORDER BY n")
    db.run("CREATE PROJECTION sums AS SELECT s, sum(n), max(seen) FROM t GROUP BY s")
    db.run("INSERT INTO t VALUES (90000, 1, 2, 3, 'in memory')")
    everything, epoch = "SELECT * FROM t ORDER BY id", db.engine.store.last_epoch
    before = db.rows(everything)
    oracle = duckdb.connect()
    oracle.execute(f"CREATE TABLE t ({_COLUMNS}); INSERT INTO t {_ROWS}")
    oracle.execute(f"INSERT INTO t VALUES (90000, 1, 2, 3, 'in memory'); {sql}")
    db.run(sql)
    assert bool(patched) == is_patched
    db.restart()
    assert db.rows(everything) == oracle.sql(everything).fetchall()
    assert db.rows(f"AT EPOCH {epoch} {everything}") == before
    assert db.rows("FROM check_store()") == []
    db.task("mergeout")
    assert db.rows(everything) == oracle.sql(everything).fetchall()


def test_a_whole_column_is_checked_against_its_constraints(db):
    assert sqlstate_of(db.session, "UPDATE t SET n = nullif(id, 20000)") == "23502"
    assert sqlstate_of(db.session, "UPDATE t SET s = repeat('x', 41)") == "22001"
    assert db.value("SELECT count(n) FROM t WHERE s LIKE 'row%'") == 30000


def test_a_delete_follows_a_projection_that_is_sorted_by_a_path_into_its_documents(db):
    db.run("""
        CREATE TABLE d (id INTEGER, doc VARIANT);
        INSERT INTO d SELECT i, '{"a":' || i || '}' FROM range(2000) r(i);
        INSERT INTO d VALUES (-1, '{"a":2.0,"b":1}'), (-2, '{"b":1,"a":2}');
        SELECT do_tm_task('moveout');
        CREATE PROJECTION p AS SELECT doc FROM d ORDER BY doc:a::BIGINT;
        DELETE FROM d WHERE id = -2;
        SET projection = p""")
    assert db.rows("SELECT doc:a::VARCHAR FROM d WHERE doc:b::BIGINT = 1") == [("2.0",)]
    assert db.rows("FROM check_store()") == []


@pytest.mark.parametrize(
    "join",
    [
        "few s ON t.id = s.k",
        "few s ON s.k = t.id AND t.n = s.k",
        "few s ON t.id = s.k OR t.id = s.k + 9",
        "(VALUES (3), (NULL), (70000)) s(k) ON t.id = s.k",
        "(SELECT 5 id, 5 k) s USING (id)",
        "(SELECT 5.0 k) s ON t.id = s.k",
        "(SELECT 1 k WHERE false) s ON t.id = s.k",
    ],
)
@pytest.mark.parametrize("unmatched", ["", "WHEN NOT MATCHED BY SOURCE AND id < 50 THEN DELETE"])
def test_a_merge_from_a_small_source_finds_its_rows(db, monkeypatch, join, unmatched):
    monkeypatch.setattr(merge_keys, "_TARGET_ROWS_MIN", 0)
    sql = f"""CREATE TABLE few AS FROM (VALUES (2), (20000), (50000)) v(k);
        MERGE INTO t USING {join} WHEN MATCHED THEN UPDATE SET n = -1 {unmatched}
        WHEN NOT MATCHED THEN INSERT (id, n) VALUES (coalesce(-k, 0) - 1, -2);
        SELECT n, count(*), sum(id)::BIGINT FROM t GROUP BY n ORDER BY n"""
    oracle = duckdb.connect().execute(f"CREATE TABLE t ({_COLUMNS}); INSERT INTO t {_ROWS}")
    assert db.rows(sql) == oracle.execute(sql).fetchall()


def test_a_row_that_is_joined_twice_is_changed_once(db):
    twice = "(SELECT i // 2 k FROM range(9000) r(i)) u WHERE id = k RETURNING id"
    assert len(db.rows(f"UPDATE t SET n = -1 FROM {twice}")) == 4500
    assert len(db.rows(f"DELETE FROM t USING {twice}")) == 4500
    assert db.rows("SELECT count(*), min(n) FROM t") == [(25500, 0)]


def test_a_new_literal_in_an_assignment_keeps_its_meaning(db):
    oracle = duckdb.connect().execute(f"CREATE TABLE t ({_COLUMNS}); INSERT INTO t {_ROWS}")
    for operand in ["+ 17", "+ 18", "* 1.5", "* 3", "- 0.5", "+ 5", "* 0"]:
        for sql in [
            f"UPDATE t SET n = n {operand} WHERE id = 5; SELECT n FROM t WHERE id = 5",
            f"SELECT CAST((n {operand}) AS BIGINT) v FROM t GROUP BY n {operand} ORDER BY v",
        ]:
            assert db.rows(sql) == oracle.execute(sql).fetchall()
    for operand in ["+ 2147483647", "+ 3000000000"]:
        assert sqlstate_of(db.session, f"UPDATE t SET n = n {operand} WHERE id = 6")[:2] == "22"
