import re
import time
from contextlib import closing

import psycopg
import pytest

from stylobate.daemon import memory_guard
from tests.support.daemon import Daemon, wait_until

ROW_COUNT = 600_000


def test_a_statement_past_the_limit_fails_and_the_daemon_goes_on(tmp_path):
    flags = ("--memory", "256MB", "--metrics", "127.0.0.1:0")
    with Daemon(tmp_path, *flags) as daemon, daemon.psycopg() as connection:
        connection.execute(f"CREATE TABLE t AS SELECT i, '' AS s FROM range({ROW_COUNT}) t(i)")
        # DuckDB counts the first. No budget counts the second: RETURNING keeps every row.
        for sql in (
            "SELECT len(list(repeat('x', 2000) || i)) FROM t",
            "INSERT INTO t SELECT i, repeat('x', 100) FROM range(10000000) t(i) RETURNING *",
        ):
            with pytest.raises(psycopg.errors.OutOfMemory, match="--memory"):
                connection.execute(sql)
            assert connection.execute("SELECT count(*) FROM t").fetchone() == (ROW_COUNT,)
        assert re.search(r"stylobate_memory_stops_total [1-9]", daemon.fetch("/metrics")[1])


def test_freed_memory_goes_back_only_while_no_statement_runs(database, monkeypatch):
    releases = []
    monkeypatch.setattr(memory_guard, "_REST_SECONDS", 0.01)
    monkeypatch.setattr(memory_guard, "_release_freed", lambda: releases.append(None))
    running = database.session.execute("FROM range(1e15::BIGINT)")
    with closing(memory_guard.MemoryGuard(database.engine, 1 << 50)):
        time.sleep(0.2)
        assert not releases
        running.close()
        wait_until(lambda: releases)
