"""Loads files into an in-process database, and finds the public corpus."""

import itertools
import time
from pathlib import Path

import pytest

from stylobate.errors import InputError
from stylobate.format.types import sql_name
from tests.support.engine import Database

SHARED = Path(__file__).resolve().parents[3] / "shared"
CORPUS = SHARED / "corpus"


class Files:
    """Each `load` makes a new table, `self.table`."""

    def __init__(self, database, folder):
        self.database = database
        self.folder = folder
        self._numbers = itertools.count(1)

    def write(self, content, name="data.csv"):
        path = self.folder / str(next(self._numbers)) / name
        path.parent.mkdir()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def create(self, columns):
        self.table = f"t{next(self._numbers)}"
        self.database.run(f"CREATE TABLE {self.table} ({columns})")

    def load(self, content, options="", name="data.csv"):
        self.table = f"t{next(self._numbers)}"
        return self.append(content, f"(CREATE) {options}", name)

    def append(self, content, options="", name="data.csv"):
        """Gives the table's rows."""
        path = content if isinstance(content, Path) else self.write(content, name)
        self.database.run(f"COPY {self.table} FROM '{path}' {options}")
        return self.rows()

    def rows(self):
        return self.database.rows(f"FROM {self.table}")

    def types(self):
        table = self.database.engine.store.view().table(self.table)
        return {column.name: sql_name(column.type) for column in table.columns}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    database = Database(folder / "data")
    yield Files(database, folder)
    database.close()


def refusal(action, *arguments):
    with pytest.raises(InputError) as failure:
        action(*arguments)
    return str(failure.value)


def eventually(look, expected, seconds=20):
    deadline = time.monotonic() + seconds
    while (found := look()) != expected and time.monotonic() < deadline:
        time.sleep(0.02)
    assert found == expected
