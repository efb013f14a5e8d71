"""Transactions, parameters, settings, streaming and cancel."""

import threading
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from stylobate.errors import CancelledError, StylobateError
from stylobate.format.types import VARCHAR
from stylobate.query.block import Status
from tests.support.engine import rows_of, sqlstate_of

ENDLESS = "SELECT count(*) FROM range(1e15::BIGINT) t(i) WHERE hash(i) = 9"


@pytest.fixture
def database(database):
    database.run("CREATE TABLE t (a INTEGER PRIMARY KEY, b VARCHAR); INSERT INTO t VALUES (1, 'x')")
    return database


def keys(session):
    return session.run("SELECT a FROM t ORDER BY a").column(0).to_pylist()


def test_writes_show_to_others_at_commit(database):
    mine, other = database.session, database.connect()
    mine.run("BEGIN; INSERT INTO t VALUES (2, 'y'); DELETE FROM t WHERE a = 1")
    assert (keys(mine), keys(other), mine.status) == ([2], [1], Status.IN_BLOCK)
    other.run("INSERT INTO t VALUES (3, 'z')")
    assert keys(mine) == [2, 3]
    assert mine.execute("COMMIT").tag == "COMMIT"
    assert keys(other) == [2, 3]


def test_repeatable_read_keeps_its_snapshot_and_reports_a_conflict(database):
    mine, other = database.session, database.connect()
    mine.run("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t")
    other.run("UPDATE t SET a = 5")
    assert keys(mine) == [1]
    assert sqlstate_of(mine, "UPDATE t SET a = 6; COMMIT") == "40001"
    mine.run("ROLLBACK")
    assert keys(mine) == [5]


def test_a_failure_blocks_all_but_rollback(database):
    session = database.session
    session.run("BEGIN; INSERT INTO t VALUES (2, 'y'); SAVEPOINT s; SET pushdown = off")
    assert sqlstate_of(session, "INSERT INTO t VALUES (3, 'z'); SELEC") == "42601"
    assert (session.status, sqlstate_of(session, "SELECT 1")) == (Status.FAILED, "25P02")
    session.run("ROLLBACK TO s; RELEASE s")
    assert (keys(session), session.settings.pushdown) == ([1, 2], True)
    assert sqlstate_of(session, "ROLLBACK TO s") == "3B001"
    assert session.execute("COMMIT").tag == "ROLLBACK"
    assert keys(session) == [1]


def test_an_implicit_block_is_all_or_nothing(database):
    session = database.session
    session.begin_implicit()
    assert sqlstate_of(session, "INSERT INTO t VALUES (2, 'y'); SELECT 'x'::INT") == "22P02"
    session.end_implicit()
    session.begin_implicit()
    session.run("INSERT INTO t VALUES (3, 'z')")
    assert keys(database.connect()) == [1]
    session.end_implicit()
    assert keys(database.connect()) == [1, 3]


def test_read_only_and_closing(database):
    assert sqlstate_of(database.connect(), "BEGIN READ ONLY; DELETE FROM t") == "25006"
    leaving = database.connect()
    leaving.run("BEGIN; DELETE FROM t")
    leaving.close()
    assert database.session.execute("UPDATE t SET b = 'free'").tag == "UPDATE 1"


def test_a_row_that_joins_twice_changes_once(database):
    assert database.session.execute("UPDATE t SET a = a + 1 FROM range(2)").tag == "UPDATE 1"
    assert keys(database.session) == [2]


def test_concurrent_updates_lose_nothing(database):
    database.run("CREATE TABLE counts (k INTEGER PRIMARY KEY, n INTEGER)")

    def work():
        session = database.connect()
        for _ in range(5):
            session.run("INSERT INTO counts VALUES (1, 1) ON CONFLICT DO UPDATE SET n = n + 1")
            session.run("UPDATE counts SET n = n + 1")

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert database.rows("FROM counts") == [(1, 40)]


VALUES = [
    None, True, 7, -(2**63), 2**70, 0.1, 2.5, float("inf"), Decimal("1.005"), Decimal("2.50"),
    Decimal("1E+3"), "12", "-0", "0.1", " 3", "1_0", "t", "2026-03-01", "2026-03-01T10:00:00.5",
    "2026-03-01 10:00:00+02", b"\x00", date(2026, 3, 1), datetime(2026, 3, 1, 10),
    timedelta(days=1),
    datetime(2026, 3, 1, 10, tzinfo=timezone(timedelta(hours=5))), UUID(int=9), str(UUID(int=9)),
]  # fmt: skip
TYPES = "BOOLEAN SMALLINT BIGINT DOUBLE DECIMAL(6,2) VARCHAR BLOB DATE TIMESTAMP TIMESTAMPTZ UUID"


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_parameters_are_cast_as_duckdb_casts_them(database, oracle, zone):
    for type_ in TYPES.split() if zone == "UTC" else ["TIMESTAMP", "TIMESTAMPTZ"]:
        for run in (database.run, oracle.execute):
            run(f"SET TimeZone = '{zone}'; CREATE OR REPLACE TABLE c (n INTEGER, x {type_})")
        for row in enumerate(VALUES):
            try:
                oracle.execute("INSERT INTO c VALUES (?, ?)", row)
            except Exception:
                with pytest.raises(StylobateError):
                    database.run("INSERT INTO c VALUES (?, ?)", *row)
            else:
                database.run("INSERT INTO c VALUES (?, ?)", *row)
        oracle.assert_same(database.run("FROM c"), "FROM c", note=type_)


@pytest.mark.parametrize(
    "value",
    [
        *("5::HUGEINT", "1::UHUGEINT << 127", "INTERVAL '14 months 1 day'", "'infinity'::DATE"),
        *("DATE '0044-03-15 (BC)'", "TIME '24:00:00'", "0.1::FLOAT", "1.50", "[2::HUGEINT, NULL]"),
        *("{'a': 3::HUGEINT, 'b': 'x'}", "'\\x00'::BLOB", "[[1], [2, 3]]", "NULL::INT"),
        "TIMESTAMP_NS '2024-01-02 03:04:05.123456789'",
    ],
)
def test_an_argument_of_execute_keeps_its_value(database, value):
    database.run(f"CREATE TABLE v AS SELECT {value} AS x; PREPARE put AS INSERT INTO v VALUES ($1)")
    database.run(f"EXECUTE put({value})")
    assert database.rows("SELECT count(*) FROM v GROUP BY x") == [(2,)]


def test_parameters_stay_values(database):
    text = "'); DROP TABLE t; -- $1 ?"
    database.run("INSERT INTO t VALUES ($2 + 1, $1)", text, 1)
    database.run("UPDATE t SET b = b || ? WHERE a = ? AND '?' = '?'", "!", "2")
    assert database.rows("SELECT b FROM t WHERE a > $1 LIMIT $2", 1, 5) == [(text + "!",)]
    assert sqlstate_of(database.session, "SELECT $1") == "42P02"
    database.run("PREPARE pick (INTEGER) AS SELECT b FROM t WHERE a = $1")
    assert database.value("EXECUTE pick('1')") == "x"
    assert sqlstate_of(database.session, "DEALLOCATE pick; EXECUTE pick(1)") == "26000"


@pytest.mark.parametrize(
    ("sql", "parameter_types", "names"),
    [
        ("SELECT b FROM t WHERE a IN ($1, 2) LIMIT $2", [pa.int32(), pa.int64()], ["b"]),
        ("SELECT a FROM t WHERE b <> ALL($1)", [pa.list_(VARCHAR)], ["a"]),
        ("SELECT $1::DATE AS d, $2 AS e", [pa.date32(), None], ["d", "e"]),
        ("INSERT INTO t (b, a) VALUES ($1, $2 + 1) RETURNING a", [VARCHAR, pa.int64()], ["a"]),
        ("INSERT INTO t VALUES ($1, '') ON CONFLICT DO UPDATE SET b = $2",
         [pa.int32(), VARCHAR], None),
        ("UPDATE t SET a = $1 WHERE b = $2", [pa.int32(), VARCHAR], None),
        ("DELETE FROM t WHERE a BETWEEN $1 AND $2 RETURNING *", [pa.int32()] * 2, ["a", "b"]),
        ("SELECT do_tm_task($1) AS done", [VARCHAR], ["done"]),
        ("SHOW TimeZone", [], ["TimeZone"]),
    ],
)  # fmt: skip
def test_describe_finds_types_and_runs_nothing(database, sql, parameter_types, names):
    description = database.session.describe(database.session.prepare(sql))
    assert list(description.parameter_types) == parameter_types
    assert (description.schema and description.schema.names) == names
    assert database.rows("FROM t") == [(1, "x")]


def test_a_prepared_statement_follows_the_catalog(database):
    session = database.session
    prepared = session.prepare("FROM t")
    assert session.describe(prepared).schema.names == ["a", "b"]
    database.run("DROP TABLE t; CREATE TABLE t AS SELECT 'new' AS a")
    assert session.describe(prepared).schema.types == [VARCHAR]
    assert rows_of(session.execute(prepared).read_all()) == [("new",)]


def test_settings(database):
    database.run("SET statement_timeout = '2min'; SET TIME ZONE 'europe/berlin'")
    assert database.value("SHOW statement_timeout") == "120s"
    assert database.value("SELECT current_setting('timezone')") == "Europe/Berlin"
    midnight = "SELECT '2026-01-02'::TIMESTAMPTZ"
    assert database.value(midnight) == datetime(2026, 1, 1, 23, tzinfo=UTC)
    assert rows_of(database.connect().run(midnight)) == [(datetime(2026, 1, 2, tzinfo=UTC),)]
    database.run("BEGIN; SET LOCAL pushdown TO off; SELECT set_config('summaries', 'off', false)")
    database.run("COMMIT")
    assert (database.value("SHOW pushdown"), database.value("SHOW summaries")) == ("on", "off")
    assert database.value("RESET ALL; SHOW TimeZone") == "UTC"
    assert sqlstate_of(database.session, "SET TimeZone = 'Mars'") == "22023"


def test_an_escaped_string_means_in_a_clause_what_it_means_in_a_query(database):
    text = r"E'\x \u12 \N \d \€ \a\v\b\f\t \101\x41\x4 \xc3\xa9 it''s \' \\'"
    database.run(f"SET application_name = {text}")
    assert database.value("SHOW application_name") == database.value(f"SELECT {text}")


def test_results_stream_and_several_may_be_open(database):
    session = database.session
    endless = session.execute("SELECT i, a FROM range(1e15::BIGINT) r(i), t")
    assert next(endless.batches).num_rows
    session.run("UPDATE t SET a = 2")
    assert set(next(endless.batches).column(1).to_pylist()) == {1}
    endless.close()
    assert keys(session) == [2]


def test_cursors(database):
    database.run("BEGIN; DECLARE c CURSOR FOR FROM range(5); DECLARE h CURSOR WITH HOLD FOR FROM t")
    assert database.rows("FETCH 2 FROM c") == [(0,), (1,)]
    assert database.rows("MOVE c; FETCH ALL IN c") == [(3,), (4,)]
    assert database.rows("COMMIT; DELETE FROM t; FETCH FORWARD 9 h") == [(1, "x")]
    assert sqlstate_of(database.session, "FETCH c") == "34000"


def test_a_cursor_that_failed_never_looks_finished(database):
    late_error = "SELECT if(i < 5000000, 'fine', error('late')) FROM range(6000000) t(i)"
    database.run(f"DECLARE c CURSOR WITH HOLD FOR {late_error}")
    assert sqlstate_of(database.session, "MOVE ALL c") == "22000"
    assert sqlstate_of(database.session, "FETCH c") == "57014"


def test_cancel_and_timeout_stop_a_statement_and_undo_it(database):
    threading.Timer(0.1, database.session.cancel).start()
    with pytest.raises(CancelledError, match="user request"):
        database.run(ENDLESS)
    database.run("SET statement_timeout = 1")
    with pytest.raises(CancelledError, match="statement timeout"):
        database.run(f"INSERT INTO t (a) {ENDLESS}")
    assert database.rows("RESET statement_timeout; FROM t") == [(1, "x")]
