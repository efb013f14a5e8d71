"""The shared cases, written after other systems' bug reports. They live beside the checkout."""

import json

import pytest

from tests.support.files import SHARED

CASES_FILE = SHARED / "cases" / "sql.json"
CASES = json.loads(CASES_FILE.read_text()) if CASES_FILE.exists() else []


def set_up(database, oracle, case):
    for sql in case["setup"]:
        if sql == "@projections":
            for definition in case.get("projections", ()):
                database.run(definition)
        elif sql.startswith("@"):
            database.task(sql[1:])
        else:
            database.run(sql)
            oracle.execute(sql)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case_gives_duckdbs_rows(database, oracle, case):
    set_up(database, oracle, case)
    for sql in case["queries"]:
        oracle.assert_same(database.run(sql), sql)
    database.restart()
    for sql in case["queries"]:
        oracle.assert_same(database.run(sql), sql, note="after a restart")
