"""Writers, the background mover, DDL and backups all at once. Every snapshot must add up."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from stylobate.errors import StylobateError
from stylobate.projections.backup import restore
from tests.support.engine import SMALL, Database, key_file, rows_of
from tests.support.models import seeds

TRANSACTION_COUNT = 12
# A writer's rows come in pairs whose amounts cancel, in two partitions.
TOTALS = "SELECT doc:writer::int AS writer, sum(doc:amount::int)::INT AS total, count(*) AS n"
PROJECTIONS = {
    "totals": f"{TOTALS} FROM t GROUP BY 1",
    "extremes": "SELECT side, max(doc:amount::int) AS top FROM t GROUP BY 1",
    "by_amount": "SELECT pair, doc, tags FROM t ORDER BY doc:amount::int",
}


def retried(session, sql):
    while True:
        try:
            return session.run(sql)
        except StylobateError as error:
            session.run("ROLLBACK")
            if error.sqlstate not in ("40001", "40P01"):
                raise


def write(session, rng, writer):
    """Gives the pairs that must be there in the end."""
    pairs = set()
    for number in range(TRANSACTION_COUNT):
        new = range(start := (number * 10 + writer) * 100, start + rng.choice([1, 5, 40]))
        own = f"doc:writer::int = {writer} AND pair % 5 ="
        gone, changed, is_kept = rng.randrange(15), rng.randrange(10), rng.random() < 0.85
        retried(
            session,
            f"""BEGIN ISOLATION LEVEL {rng.choice(["READ COMMITTED", "REPEATABLE READ"])};
            INSERT INTO t (pair, side, doc, tags)
              SELECT p, s, json_object('writer', {writer}, 'amount', s * p), [p, NULL]
              FROM range({new.start}, {new.stop}) r(p), (VALUES (1), (-1)) v(s);
            UPDATE t SET side = -side, tags = [] WHERE {own} {changed};
            DELETE FROM t WHERE {own} {gone};
            {"COMMIT" if is_kept else "ROLLBACK"}""",
        )
        if is_kept:
            pairs = {pair for pair in (*pairs, *new) if pair % 5 != gone}
    return pairs


def assert_balanced(session):
    for _, total, row_count in rows_of(session.run(f"{TOTALS} FROM t GROUP BY 1")):
        assert (total, row_count % 2) == (0, 0)
    odd = "SELECT pair FROM t GROUP BY 1 HAVING count(*) <> 2 OR sum(doc:amount::int) <> 0"
    assert rows_of(session.run(odd)) == []


def read(session, rng, is_done):
    while not is_done.wait(0.01):
        session.run(f"SET summaries = {rng.choice(['on', 'off'])}")
        assert_balanced(session)


def administer(database, rng, is_done):
    session, folder = database.connect(), database.directory.parent
    while not is_done.wait(0.01):
        name, select = rng.choice(list(PROJECTIONS.items()))
        sql = rng.choice(
            [
                f"DROP PROJECTION IF EXISTS {name}; CREATE PROJECTION {name} AS {select}",
                "ALTER TABLE t ADD IF NOT EXISTS extra INTEGER DEFAULT 7",
                "ALTER TABLE t DROP IF EXISTS extra",
                "DROP TABLE IF EXISTS copy; CREATE TABLE copy CLONE t",
                "SELECT make_ahm_now(), purge_table('t')",
                "SELECT do_tm_task('mergeout')",
                "backup",
            ]
        )
        if sql != "backup":
            retried(session, sql)
            continue
        session.run(f"FROM backup_store('{folder}/backup')")
        restore(folder / "backup", restored := folder / str(rng.random()), database.options)
        with closing(Database(restored, database.options)) as copy:
            assert_balanced(copy.session)
            assert copy.rows("FROM check_store()") == []


@pytest.mark.parametrize("seed", seeds(1))
def test_concurrent_work_loses_and_repeats_nothing(tmp_path, seed):
    key = key_file(tmp_path, "key") if seed % 2 else None
    options = replace(SMALL, key_file=key, moveout_age_seconds=0.05)
    rngs, is_done = [random.Random(f"{seed} {n}") for n in range(4)], threading.Event()
    with closing(Database(tmp_path / "data", options)) as database, ThreadPoolExecutor(4) as pool:
        database.run(
            "CREATE TABLE t (pair INTEGER, side INTEGER, doc VARIANT, tags INTEGER[])"
            " ORDER BY pair SEGMENTED BY HASH(pair) PARTITION BY side"
        )
        for name, select in PROJECTIONS.items():
            database.run(f"CREATE PROJECTION {name} AS {select}")
        database.engine.mover.start()
        others = [
            pool.submit(read, database.connect(), rngs[2], is_done),
            pool.submit(administer, database, rngs[3], is_done),
        ]
        try:
            writers = [pool.submit(write, database.connect(), rngs[n], n) for n in range(2)]
            pairs = sorted(pair for writer in writers for pair in writer.result())
        finally:
            is_done.set()
        for other in others:
            other.result()
        database.restart()
        assert_balanced(database.session)
        assert database.rows("SELECT DISTINCT pair FROM t ORDER BY 1") == [(p,) for p in pairs]
        assert database.rows("FROM check_store()") == []
