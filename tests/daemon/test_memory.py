import re

import psycopg
import pytest

from tests.support.daemon import Daemon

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
