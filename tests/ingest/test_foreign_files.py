"""Archives and databases are named as such, and never read as text."""

import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest

from tests.support.files import refusal


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("zip", "ZIP"), ("tar", "tar"), ("gztar", "tar"), ("bztar", "gzip"), ("xztar", "gzip")],
)
def test_an_archive(files, tmp_path, kind, cause):
    archive = shutil.make_archive(tmp_path / "a", kind, files.write("a,b\n1,2\n").parent)
    with open(archive, "rb") as file:
        assert cause in refusal(files.load, file.read())


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_database(files, tmp_path, connect):
    with closing(connect(tmp_path / "a.db")) as database:
        database.execute("CREATE TABLE t (a INT)")
    assert "is a database" in refusal(files.load, (tmp_path / "a.db").read_bytes())
