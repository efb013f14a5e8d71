"""The commands, against a running daemon. They run in this process, to save starting Python."""

import io
import json
import os
import sys

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

import stylobate
from stylobate.admin.main import main
from stylobate.admin.prompt import Prompt, SqlCompleter
from stylobate.admin.results import OutputFormat
from stylobate.admin.spawn import private_daemon
from stylobate.daemon.claim import is_claimed
from tests.support.daemon import wait_until


@pytest.fixture
def cli(daemon, capsys, monkeypatch):
    for name in [name for name in os.environ if name.startswith("STYLOBATE_")]:
        monkeypatch.delenv(name)

    def run(*arguments, status=0, stdin="", data=daemon.data_dir):
        shared = ["--data", data]
        monkeypatch.setattr(sys, "argv", ["stylobate", *map(str, [*arguments, *shared])])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ending:
            main()
        output = capsys.readouterr()
        assert ending.value.code == status, output.err
        return output.out + output.err if status else output.out

    return run


def test_sql_formats(cli):
    sql = "SELECT 1.50 AS n, '' AS e, NULL AS z, true AS b, ['日本'] AS l, 'a,\"\x1b' AS t"
    assert cli("sql", sql).splitlines() == [
        "   n  e  z     b     l       t",
        "────  ─  ────  ────  ──────  ───────",
        '1.50     NULL  true  {日本}  a,"\\x1b',
    ]
    assert cli("sql", sql, "--format", "csv") == 'n,e,z,b,l,t\n1.50,"",,true,{日本},"a,""\x1b"\n'
    sql += ", 'nan'::DOUBLE AS n, {'k': [1]} AS s"
    assert json.loads(cli("sql", sql, "--format", "json")) == {
        "n": 1.5,
        "e": "",
        "z": None,
        "b": True,
        "l": ["日本"],
        "t": 'a,"\x1b',
        "n_1": "NaN",
        "s": {"k": [1]},
    }


def test_a_long_result_has_one_header(cli):
    lines = cli("sql", "FROM range(9000) t(i)", "--format", "csv").split()
    assert lines == ["i", *map(str, range(9000))]
    assert cli("sql", "FROM range(0) t(i)", "--format", "csv") == "i\n"


def test_a_script_runs_up_to_its_first_error(cli, tmp_path):
    script = tmp_path / "script.sql"
    script.write_text(
        "\ufeffCREATE TABLE scripted (t VARCHAR); -- one;\r\nINSERT INTO scripted VALUES (';');\r\n"
        "\r\nSELECT x FROM scripted; DROP TABLE scripted"
    )
    assert "script.sql, statement at line 4" in cli("sql", "-f", script, status=1)
    assert cli("sql", "COPY scripted FROM STDIN", stdin="piped\n") == "COPY 1\n"
    assert cli("sql", stdin="COPY (FROM scripted ORDER BY t) TO STDOUT") == ";\npiped\n"
    assert "missing.sql" in cli("sql", "-f", tmp_path / "missing.sql", status=1)
    assert "not both" in cli("sql", "SELECT 1", "-f", script, status=2)


def test_projections_and_the_mover(cli):
    cli("sql", 'CREATE TABLE visits (id INTEGER, "seen at" INTEGER) ORDER BY id')
    cli("sql", "INSERT INTO visits SELECT i, -i FROM range(100) t(i)")
    create = ["projections", "create", "by time", "--table", "visits", "--order-by", "seen at desc"]
    assert "100 rows" in cli(*create)
    assert "After:  0 rows in the WOS; 2 containers" in cli("mover", "run", "--table", "visits")
    assert "moveout" in cli("mover", "status")

    listed = json.loads(cli("projections", "list", "--table", "visits", "--json"))
    assert [(p["name"], p["sort_order"]) for p in listed] == [
        ("visits_super", "id"),
        ("by time", "seen at DESC"),
    ]
    shown = json.loads(cli("projections", "show", "visits", "--json"))
    assert [column["column_name"] for column in shown["columns"]] == ["id", "seen at"]
    assert [(s["containers"], s["row_count"]) for s in shown["strata"]] == [(1, 100)]
    assert "█" in cli("projections", "show", "by time")
    assert 'did you mean "by time"' in cli("projections", "show", "by tiem", status=1)

    cli("projections", "drop", "by time")
    status = json.loads(cli("status", "--json"))
    (visits,) = (table for table in status["tables"] if table["name"] == "visits")
    assert (status["health"], visits["row_count"], visits["projections"]) == ("ok", 100, 1)
    assert "visits" in cli("status")


def test_check_backup_and_restore(cli, tmp_path, monkeypatch):
    data, restored = tmp_path / "data", tmp_path / "restored"
    monkeypatch.chdir(tmp_path)
    with private_daemon(data):
        connection = stylobate.connect(data)
    with connection:  # A private daemon stays for as long as anyone is connected.
        connection.execute("CREATE TABLE t AS SELECT hash(i) AS h FROM range(500) t(i)")
        connection.execute("SELECT do_tm_task('moveout')")
        assert cli("check", data=data) == "No damage found.\n"
        assert "copied 1 file " in cli("backup", "backup", data=data)
        assert "daemon is running" in cli("restore", "backup", data=data, status=1)

        (container,) = data.glob("containers/*.ros")
        damaged = bytearray(container.read_bytes())
        damaged[100] ^= 1
        container.write_bytes(damaged)
        assert container.name in cli("check", data=data, status=1)
    wait_until(lambda: not is_claimed(data))

    cli("restore", "backup", data=restored)
    assert cli("sql", "SELECT count(DISTINCT h) FROM t", data=restored).split()[-1] == "500"
    assert not is_claimed(restored)


def test_the_prompt(daemon, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with (
        daemon.connect() as connection,
        create_pipe_input() as keyboard,
        create_app_session(keyboard, DummyOutput()),
    ):
        connection.execute('CREATE TABLE prompted ("promo code" VARCHAR)')
        keyboard.send_text("SELECT 6\r* 7 AS answer;\rSELEKT;\r\\d prompted\r\\q\r")
        Prompt(connection, OutputFormat.TABLE).run()
        offered = SqlCompleter(connection).get_completions(Document("FROM prom"), None)
        assert [completion.text for completion in offered] == [
            '"promo code"',
            "prompted",
            "prompted_super",
        ]
    output = capsys.readouterr()
    assert "    42\n(1 row, " in output.out and "promo code" in output.out
    assert 'did you mean "SELECT"' in output.err
    assert "+* 7 AS answer;" in (tmp_path / "stylobate/history").read_text()
