"""The queue for heavy statements, with its turns held by the test so that nothing is timed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from stylobate.errors import CancelledError
from stylobate.runtime.cancel import CancelToken
from stylobate.runtime.turns import Turn, Turns
from tests.support.daemon import wait_until
from tests.support.engine import rows_of, sqlstate_of

ROW_COUNT = 1_100_000


def test_the_user_with_the_fewest_running_goes_first():
    turns = Turns(2)
    queue = [Turn(user, CancelToken()) for user in ("ann", "ann", "ann", "ann", "bob")]
    with ThreadPoolExecutor(len(queue)) as pool:
        for count, turn in enumerate(queue, 1):
            pool.submit(turns.take, turn)
            wait_until(lambda: len(turns.running + turns.waiting) == count)  # noqa: B023
        order = []
        while turns.running:
            order.append(queue.index(turns.running[0]))
            turns.leave(turns.running[0])
    assert order == [0, 1, 4, 2, 3]


@pytest.mark.parametrize("pushdown", ["on", "off"])
def test_heavy_statements_wait_and_short_ones_pass(database, pushdown):
    database.run(f"CREATE TABLE t ORDER BY a AS SELECT i AS a FROM range({ROW_COUNT}) t(i)")
    turns = database.engine.store.turns
    stalled = database.connect()
    next(stalled.execute("FROM t").batches)
    stalled.run("BEGIN; DECLARE c CURSOR FOR SELECT a % 3, count(*) FROM t GROUP BY 1")
    assert turns.running == []

    for _ in range(database.engine.options.memory.heavy_statements_max):
        turns.take(Turn("other", CancelToken()))
    assert database.value("SELECT count(a + 1) FROM t WHERE a = 5") == 1
    assert len(database.run("FROM t LIMIT 3")) == 3
    database.run("INSERT INTO t VALUES (0)")

    session, heavy = database.connect(), "SELECT sum(a % 7) > 0 FROM t"
    session.run(f"SET pushdown = {pushdown}; SET statement_timeout = 50")
    assert sqlstate_of(session, heavy) == "57014"
    session.run("SET statement_timeout = 0")
    with ThreadPoolExecutor(1) as pool:
        cancelled = pool.submit(session.run, heavy)
        wait_until(lambda: turns.waiting)
        session.cancel()
        assert isinstance(cancelled.exception(), CancelledError)
        admitted = pool.submit(session.run, heavy)
        wait_until(lambda: turns.waiting)
        turns.leave(turns.running[0])
        assert rows_of(admitted.result()) == [(True,)]
    assert {turn.user for turn in turns.running + turns.waiting} == {"other"}
