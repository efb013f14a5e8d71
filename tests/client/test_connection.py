import datetime as dt
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stylobate
from stylobate.client.location import NoDaemonError
from stylobate.errors import InputError, StylobateError

ENDLESS = "SELECT i FROM range(1e12::BIGINT) t(i)"


@pytest.fixture
def connection(daemon):
    with daemon.connect() as connection:
        connection.execute("CREATE OR REPLACE TABLE pairs (n BIGINT, word VARCHAR DEFAULT 'none')")
        yield connection


def test_importing_the_client_or_the_command_loads_nothing_heavy():
    heavy = {"pyarrow", "numpy", "numba", "duckdb", "psycopg", "rich", "prompt_toolkit"}
    modules = ", ".join(f"stylobate.admin.{name}" for name in ("main", "sql", "load", "export"))
    program = f"import {modules}, sys; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_no_daemon_is_a_clear_error(tmp_path):
    for directory in (tmp_path, tmp_path / "missing"):
        with pytest.raises(NoDaemonError, match="stylobate serve"):
            stylobate.connect(directory)


@pytest.mark.parametrize(
    ("sql", "params"),
    [
        ("SELECT $2 - $1 AS v, '$1?%s' AS t", [1, 3]),
        ("SELECT -? + ? AS v, '$1?%s' AS t", (1, 3)),
        ("SELECT -%s + %s AS v, '$1?%s' AS t", [1, 3]),
        ("SELECT $b - $a AS v, '$1?%s' AS t", {"a": 1, "b": 3}),
        ("SELECT %(b)s - %(a)s AS v, '$1?%s' AS t", {"a": 1, "b": 3}),
    ],
)
def test_every_placeholder_style(connection, sql, params):
    assert connection.query(sql, params).to_pylist() == [{"v": 2, "t": "$1?%s"}]


def test_parameters_keep_their_values(connection):
    values = [None, "'; --", 2**70, Decimal("1.50"), b"\0", ["a", "{"], dt.datetime(2026, 1, 2, 3)]
    found = connection.query("SELECT " + ", ".join("?" * len(values)), values)
    assert [column[0].as_py() for column in found.columns] == values
    with pytest.raises(InputError, match="parameter 'a'"):
        connection.query("SELECT $a", {"b": 1})


def test_query_takes_any_statement(connection):
    assert connection.query("SHOW TimeZone;").column(0).to_pylist() == ["UTC"]
    assert connection.query("FROM pairs -- none yet").schema.names == ["n", "word"]
    assert connection.query("INSERT INTO pairs VALUES (1, 'a')").num_columns == 0
    assert connection.execute("UPDATE pairs SET n = ?", [2]) == 1


def test_insert_takes_table_like_things_by_column_name(connection):
    table = pa.table({"word": ["a"], "n": [1]})
    frames = [table.to_pandas(), pl.from_arrow(table), pd.DataFrame(table.to_pydict(), index=[7])]
    sources = [table, table.to_batches()[0], table.to_reader(), table.to_pydict(), *frames]
    for source in sources:
        assert connection.insert("pairs", source) == 1
    assert connection.insert("public.pairs", [{"n": 2}]) == 1
    assert connection.insert("pairs", [{"n": 3}, {"n": 1, "word": "a"}]) == 2
    found = connection.records("SELECT n, word, count(*) AS c FROM pairs GROUP BY ALL ORDER BY n")
    assert [tuple(row.values()) for row in found] == [(1, "a", 8), (2, "none", 1), (3, None, 1)]


def test_a_failing_source_inserts_nothing(connection):
    def batches():
        yield pa.record_batch({"n": [1]})
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        reader = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())
        connection.insert("pairs", reader)
    with pytest.raises(InputError, match='did you mean "word"'):
        connection.insert("pairs", {"wodr": ["a"]})
    assert connection.records("FROM pairs") == []


def test_large_tables_go_both_ways(connection):
    table = pa.table({"n": range(300_000), "word": ["some text"] * 300_000})
    assert connection.insert("pairs", table) == 300_000
    assert connection.query("FROM pairs ORDER BY n") == table
    assert connection.stream("FROM pairs ORDER BY n").read_all() == table


def test_a_stream_may_be_left_but_never_ends_early_in_silence(connection):
    stream = connection.stream(ENDLESS)
    assert stream.read_next_batch()["i"][0].as_py() == 0
    assert connection.records("SELECT 1 AS a") == [{"a": 1}]
    with pytest.raises(InputError, match="later statement"):
        stream.read_all()
    with pytest.raises(InputError, match="late"):
        sql = "SELECT if(i < 900000, i, error('late')) FROM range(1000000) t(i)"
        connection.stream(sql).read_all()


def test_an_interrupt_in_a_large_result_leaves_the_connection_usable(connection):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        for _ in range(5):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
                for _ in connection.copy_out(f"COPY ({ENDLESS}) TO STDOUT (FORMAT arrow)"):
                    pass
            assert connection.records("SELECT 1 AS a") == [{"a": 1}]
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_records_keep_text_that_looks_like_an_escape(connection):
    texts = ["a\tb\n", "\\N", "\\", "", None, "é\r"]
    found = connection.records("SELECT unnest(?) AS t, [1] AS l", [texts])
    assert found == [{"t": text, "l": [1]} for text in texts]


def test_reading_on_after_closing_is_a_clear_error(connection):
    chunks = connection.copy_out(f"COPY ({ENDLESS}) TO STDOUT")
    next(chunks)
    connection.close()
    with pytest.raises(StylobateError, match="lost the connection"):
        next(chunks)


def test_transactions(connection):
    with pytest.raises(KeyError), connection.transaction():
        connection.insert("pairs", {"n": [1]})
        raise KeyError
    with pytest.raises(InputError, match="rolled back"), connection.transaction():
        connection.insert("pairs", {"n": [2]})
        with pytest.raises(InputError) as caught:
            connection.query("FROM nowhere")
    assert caught.value.sqlstate == "42P01"
    with connection.transaction():
        connection.insert("pairs", {"n": [3]})
        connection.stream("FROM range(500000)").read_next_batch()
    assert connection.records("SELECT n FROM pairs") == [{"n": 3}]


def test_threads_take_turns(connection):
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: connection.query("SELECT ?", [n])[0][0].as_py(), range(20))
    assert list(found) == list(range(20))
