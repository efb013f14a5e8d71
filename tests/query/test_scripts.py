"""Runs each script here and in stock DuckDB: every statement must end in the same way.

A statement ends with a semicolon at the end of a line. One that starts with a comment
`-- fails: SQLSTATE` must fail in both, and here with that code. `/*ours*/` hides the rest of a
statement from DuckDB. A query that ends with ORDER BY ALL is compared in order.
"""

import re
from pathlib import Path

import duckdb
import pytest

from stylobate.errors import StylobateError

SCRIPTS = sorted((Path(__file__).parent / "scripts").glob("*.sql"))
TASKS_AFTER_WRITES = {"wos": (), "containers": ("moveout",), "merged": ("moveout", "mergeout")}
WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE"}


def check_failure(database, oracle, sql, sqlstate):
    with pytest.raises(duckdb.Error):
        oracle.execute(sql).fetchall()
    with pytest.raises(StylobateError) as failure:
        database.run(sql)
    assert failure.value.sqlstate == sqlstate, f"{sql}: {failure.value}"


@pytest.mark.parametrize("place", TASKS_AFTER_WRITES)
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_script_agrees_with_duckdb(database, oracle, script, place):
    for text in script.read_text().split(";\n")[:-1]:
        sql = re.sub(r"^--.*\n", "", text, flags=re.MULTILINE).strip()
        if failure := re.search(r"^-- fails: (\w+)", text, re.MULTILINE):
            check_failure(database, oracle, sql, failure[1])
            continue
        result = database.session.execute(sql)
        found = result.read_all()
        if result.schema is not None and result.command == "SELECT":
            ordered = sql.endswith("ORDER BY ALL")
            oracle.assert_same(found, sql, ordered=ordered)
            plain = database.run(f"SET pushdown = off; {sql}")
            oracle.assert_same(plain, sql, ordered=ordered, note="with pushdown off")
            database.run("RESET pushdown")
            continue
        if result.schema is not None:
            oracle.assert_same(found, sql)
        elif result.command in WRITES:
            assert [(result.row_count,)] == oracle.execute(sql).fetchall(), sql
        else:
            oracle.execute(sql)
        for task in TASKS_AFTER_WRITES[place]:
            database.task(task)
