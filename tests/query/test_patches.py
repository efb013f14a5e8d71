"""Containers that borrow columns, through all that handles their files."""

import random
from contextlib import closing
from dataclasses import replace

import duckdb
import pytest

from stylobate.catalog.options import StoreOptions
from stylobate.catalog.state import files_of
from stylobate.projections.backup import restore
from tests.support.engine import Database, key_file, sqlstate_of

_TABLE = "CREATE TABLE t (id BIGINT PRIMARY KEY, a BIGINT, b BIGINT, n INT, s VARCHAR, l INT[])"
_ROWS = """INSERT INTO t SELECT i, hash(i) % 1000000007, hash(i) % 1000000007 + i % 3, i % 7,
    md5(i::VARCHAR)[:4], [i % 3, NULL] FROM range(6000) r(i)"""
_PROJECTIONS = """CREATE PROJECTION by_s AS SELECT s, id FROM t ORDER BY s;
    CREATE PROJECTION sums AS SELECT id % 9, max(a), count(*) FROM t GROUP BY 1"""
_ALL = "FROM t ORDER BY id"


@pytest.fixture
def db(tmp_path):
    options = StoreOptions(
        buddy_dir=tmp_path / "buddy",
        key_file=key_file(tmp_path, "key"),
        direct_rows=400,
        container_rows=2000,
    )
    with closing(Database(tmp_path / "data", options)) as db:
        db.run(f"{_TABLE} KSAFE 1; {_ROWS}")
        yield db


def live_refs(db):
    view = db.engine.store.view()
    return view.snapshot(view.table("t")).state.super.live_refs


def forget_history(db):
    db.run("SELECT make_ahm_now()")
    for table_id in list(db.engine.store.log.current.tables):
        while db.engine.mover.upkeep.tidy(table_id, db.engine.store.begin("").cancel):
            pass
    db.engine.store.log.collect_files()


def test_an_update_writes_only_its_columns_and_counts_only_its_rows(db):
    originals = [ref.file for ref in live_refs(db)]
    assert db.session.execute("UPDATE t SET n = -1 WHERE id % 10 = 3").row_count == 600
    assert db.value("SELECT row_count FROM sys.commits WHERE operation = 'UPDATE'") == 600
    for ref, original in zip(live_refs(db), originals, strict=True):
        assert (ref.files[1:], len(ref.deletes)) == ((original,), 0)
        assert len(ref.file.container.column_types) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_series_of_updates_gives_duckdbs_rows_in_bounded_space(db, seed):
    rng, oracle = random.Random(seed), duckdb.connect().execute(f"{_TABLE}; {_ROWS}")
    changes = ["a = a + 1", "b = nullif(a, b)", "n = id % 5", "s = s[2:] || 'x'", "l = [n]"]
    if seed:
        db.run(_PROJECTIONS)
    for step in range(12):
        where = f"id % {rng.choice([1, 2, 3, 20])} = 0 AND id < {rng.choice([2500, 9000])}"
        update = f"UPDATE t SET {', '.join(rng.sample(changes, rng.choice([1, 1, 2])))}"
        statements = [f"{update} WHERE {where}", f"DELETE FROM t WHERE id % 2999 = {step}"]
        sql = "; ".join(rng.sample(statements, 2))
        sql = rng.choice([sql, f"BEGIN; {sql}; {rng.choice([update, 'SELECT 1'])}; COMMIT"])
        db.run(sql)
        rng.choice([db.restart, lambda: forget_history(db), lambda: None])()
        assert db.rows(_ALL) == oracle.execute(f"{sql}; {_ALL}").fetchall()
        assert db.rows("FROM check_store()") == []
        for loan in (loan for ref in live_refs(db) for loan in ref.loans):
            used = sum(loan.file.container.describe(id_)[1] for id_ in loan.column_ids)
            assert 2 * used >= loan.file.size_bytes
    forget_history(db)
    named = files_of(db.engine.store.log.current.refs())
    assert {path.name for path in db.directory.glob("containers/*")} == named.keys()


def test_a_patch_leaves_alone_the_projections_that_lack_its_columns(db):
    db.run(_PROJECTIONS)
    files = "SELECT path, deleted_rows FROM sys.containers WHERE projection = $1 ORDER BY 1"
    by_s, sums = db.rows(files, "by_s"), db.rows(files, "sums")
    db.run("UPDATE t SET n = -1 WHERE id % 10 = 3; ALTER TABLE t ALTER n TYPE BIGINT")
    assert (db.rows(files, "by_s"), db.rows(files, "sums")) == (by_s, sums)
    db.run("UPDATE t SET a = -a")
    assert db.rows(files, "by_s") == by_s
    assert db.rows("SELECT max(a) <= 0 FROM t GROUP BY id % 9") == [(True,)] * 9
    assert db.rows("FROM check_store()") == []


def test_a_lender_outlives_its_history_in_backups_clones_and_repairs(db, tmp_path):
    db.run("UPDATE t SET n = id; CREATE TABLE u CLONE t")
    expected, lender = db.rows(_ALL), live_refs(db)[0].loans[0].file
    db.run("DROP TABLE t; ALTER TABLE u RENAME TO t")
    forget_history(db)
    lender.path.write_bytes(b"damaged")
    db.restart()
    assert db.rows("SELECT path FROM check_store()") == [(str(lender.path),)]
    assert db.rows(_ALL) == expected
    db.run(f"FROM backup_store('{tmp_path}/backup')")
    options = replace(db.options, buddy_dir=tmp_path / "other")
    restore(tmp_path / "backup", tmp_path / "restored", options)
    with closing(Database(tmp_path / "restored", options)) as copy:
        assert copy.rows(_ALL) == expected
        assert copy.rows("FROM check_store()") == []


def test_a_lender_that_the_mover_rewrites_meanwhile_lasts_until_the_commit(db):
    db.run(f"{_PROJECTIONS}; INSERT INTO t (id) SELECT -1 - i FROM range(500) r(i)")
    other = db.connect()
    other.run("BEGIN; UPDATE t SET n = 9 WHERE id % 2 = 0")
    db.task("mergeout")
    forget_history(db)
    other.run("COMMIT")
    forget_history(db)
    db.restart()
    assert db.rows("SELECT count(*), count(s), count(*) FILTER (n = 9) FROM t") == [
        (6500, 6000, 3250)
    ]
    assert db.rows("FROM check_store()") == []


def test_a_purge_removes_the_values_that_were_replaced(db):
    db.run("UPDATE t SET n = 0")
    lenders = [ref.loans[0].file.path for ref in live_refs(db)]
    db.run("SELECT make_ahm_now(); SELECT purge_table('t')")
    assert not any(path.exists() for path in lenders)


def test_an_older_snapshot_cannot_delete_from_a_patched_container(db):
    other = db.connect()
    other.run("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t LIMIT 1")
    db.run("UPDATE t SET n = -1 WHERE id % 2 = 0")
    assert other.run("FROM t WHERE n = -1").num_rows == 0
    assert sqlstate_of(other, "DELETE FROM t WHERE id = 1") == "40001"
