"""`stylobate load` and COPY through the socket."""

import os
import pty
import subprocess
from datetime import date

import pyarrow as pa
import pytest

from stylobate.admin.load import load_tables
from stylobate.errors import StylobateError
from stylobate.ingest import bundle
from tests.support.daemon import COMMAND, clean_environment


@pytest.fixture
def served(daemon):
    with daemon.connect() as connection:
        daemon.rows = lambda sql: [tuple(record.values()) for record in connection.records(sql)]
        yield daemon


def test_files_become_tables_named_after_them_in_one_commit(served, tmp_path):
    (tmp_path / "Load one.csv").write_text("Title\n\nid;price\n1;2,5\n")
    (tmp_path / "load_two.csv").write_text("id,n\n1,2\n3\n")
    failed = served.run("load", "Load one.csv", "load_two.csv", cwd=tmp_path, check=False)
    assert failed.returncode == 1 and "load_two.csv, line 3" in failed.stderr
    assert served.rows("FROM sys.projections WHERE table_name ILIKE 'load_one'") == []
    done = served.run("load", "*.csv", "--rejects", "load_bad", cwd=tmp_path)
    assert done.stdout == "Loaded 1 row into Load_one\nLoaded 1 row into load_two\n"
    assert "title" in done.stderr and "load_bad" in done.stderr
    assert served.rows("FROM load_one") == [(1, 2.5)]


def test_standard_input_and_a_dry_run(served):
    arguments = "load", "-", "--table", "load_piped", "--type", "it's=DECIMAL(4,1)", "--null", "-"
    shown = served.run(*arguments, "--dry-run", stdin="it's,b\n1,-\n").stdout
    assert "DECIMAL(4,1)" in shown
    served.run(*arguments, stdin="it's,b\n1,-\n")
    assert served.rows("FROM load_piped") == [(1, None)]


def test_a_terminal_gets_a_progress_bar(served, tmp_path):
    (tmp_path / "load_bar.csv").write_text("a\n1\n")
    ours, theirs = pty.openpty()
    environment = clean_environment(STYLOBATE_DATA=served.data_dir, TERM="xterm")
    subprocess.run(
        [*COMMAND, "load", tmp_path / "load_bar.csv"], env=environment, stderr=theirs, check=True
    )
    assert b"Loading 'load_bar.csv'" in os.read(ours, 1 << 16)


def test_the_daemon_opens_only_the_file_that_the_caller_opened(served, tmp_path):
    for name in "mine", "other":
        (tmp_path / name).write_text("a\n1\n")
    with (tmp_path / "mine").open("rb") as file, served.connect() as connection:
        reference = bundle.by_reference("x.csv", str(tmp_path / "other"), file)
        with pytest.raises(StylobateError, match="same file"):
            connection.copy_in("COPY load_other FROM STDIN (CREATE, BUNDLE)", reference)


def test_a_file_that_the_daemon_cannot_open_is_sent(served, tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("a\n1\n")
    monkeypatch.setattr(bundle, "identity", lambda status: [0, 0, 0, 0])
    with served.connect() as connection:
        load_tables(connection, {"load_sent": [str(tmp_path / "a.csv")]}, [], dry_run=False)
    assert served.rows("FROM load_sent") == [(1,)]


def test_the_client_inserts_and_reads_arrow(served):
    with served.connect() as connection:
        connection.execute("CREATE TABLE load_arrow (a INT, b VARCHAR DEFAULT 'x', c DATE)")
        assert connection.insert("load_arrow", pa.table({"c": ["2026-01-02"], "a": [1]})) == 1
        stream = b"".join(connection.copy_out("COPY load_arrow TO STDOUT (FORMAT arrow)"))
    rows = pa.ipc.open_stream(stream).read_all().to_pylist()
    assert rows == [{"a": 1, "b": "x", "c": date(2026, 1, 2)}]


@pytest.mark.parametrize("format_", ["text", "binary", "csv"])
def test_postgres_formats_come_back_as_they_went(served, format_):
    first, second = f"load_{format_}", f"load_{format_}_2"
    with served.psycopg() as connection:
        connection.execute(
            f"CREATE TABLE {first} (i INT, s VARCHAR, b BLOB, l VARCHAR[], t TIMESTAMPTZ,"
            " f BOOLEAN, d DECIMAL(9,2), v INTERVAL);"
            f"INSERT INTO {first} VALUES (1, 'a\t\"b\",\n', '\\x00A', ['x y', NULL],"
            " '2026-01-02 03:04:05.5', true, 1.5, '1 month 3 days 04:00:00');"
            f"INSERT INTO {first} (s) VALUES (''), (NULL), ('NA'), ('\\.');"
            f"CREATE TABLE {second} AS FROM {first} LIMIT 0"
        )
        with connection.cursor().copy(f"COPY {first} TO STDOUT (FORMAT {format_})") as copy:
            content = b"".join(copy)
        with connection.cursor().copy(f"COPY {second} FROM STDIN (FORMAT {format_})") as copy:
            copy.write(content)
    assert served.rows(f"FROM {second}") == served.rows(f"FROM {first}")


def test_psql_copies_as_it_does_with_postgres(served, tmp_path):
    (tmp_path / "in.csv").write_text('number,text\n1,""\n2,\n,\n')
    (tmp_path / "swapped.csv").write_text("b,a\nx,3\n")
    script = f"""
        CREATE TABLE load_psql (a INT, b VARCHAR);
        \\copy load_psql FROM '{tmp_path}/in.csv' CSV HEADER
        \\copy load_psql FROM '{tmp_path}/swapped.csv' WITH (FORMAT csv, HEADER true)
        COPY load_psql (b, a) FROM STDIN WITH DELIMITER AS ';' NULL AS 'nil' CSV;\nnil;4\n\\.
        \\copy load_psql TO STDOUT CSV HEADER
    """
    done = served.psql("-q", stdin=script)
    assert (done.stderr, done.stdout) == ("", 'a,b\n1,""\n2,\n,\n3,x\n4,\n')


def test_rows_of_bare_delimiters_are_counted_in_a_notice(served):
    done = served.run("load", "-", "--table", "load_gaps", stdin="a,b\nx,y\n,\n\nz,\n,\n")
    assert "skipped 2 rows that are only delimiters" in done.stderr
    assert served.rows("FROM load_gaps ORDER BY a") == [("x", "y"), ("z", None)]
