"""Runs each script wherever its rows may be, and however they may be read.

A statement ends with a semicolon. Lines that start with `>` are its rows, in order, with `|`
between values; `=` gives its column names; `!` gives a part of its error.
"""

import re
from pathlib import Path

import pytest

from stylobate.errors import StylobateError
from stylobate.format.variant import shredder
from stylobate.format.variant.plan import Limits
from tests.support.engine import rows_of

SCRIPTS = sorted((Path(__file__).parent / "scripts").glob("*.sql"))
CASE = re.compile(r"(.*?);\n((?:[>=!].*?\n)*)", re.DOTALL)
ALL = Limits(occurrences_min=1, text_bytes_per_entry=1)
# How documents are shredded, whether writes are moved out, and a setting.
WAYS = {
    "unshredded": (Limits(depth_max=0), False, "on"),
    "shredded": (ALL, True, "on"),
    "no pushdown": (Limits(occurrences_min=2), False, "off"),
}


def shown(value):
    if isinstance(value, bytes):  # A HUGEINT.
        return str(int.from_bytes(value, "little", signed=True))
    return "NULL" if value is None else str(value)


def outcome(database, sql, expected):
    try:
        table = database.run(sql)
    except StylobateError as error:
        return expected if expected[:1] == "!" and expected[2:-1] in str(error) else f"! {error}\n"
    lines = [f"= {'|'.join(table.column_names)}"] if expected.startswith("=") else []
    for row in rows_of(table):
        lines.append("> " + "|".join(map(shown, row)))
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_script(database, script, way, monkeypatch):
    limits, moves_out, pushdown = WAYS[way]
    monkeypatch.setattr(shredder, "LIMITS", limits)
    database.run(f"SET pushdown = {pushdown}")
    wrong = []
    for sql, expected in CASE.findall(script.read_text()):
        if (found := outcome(database, sql, expected)) != expected:
            wrong.append(f"{sql.strip()}\n{found}expected\n{expected}")
        if moves_out and re.search(r"^(INSERT|UPDATE)", sql, re.MULTILINE):
            database.task("moveout")
    assert not wrong, "\n".join(wrong)
