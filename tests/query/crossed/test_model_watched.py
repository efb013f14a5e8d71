"""A watched folder feeds a table whose schema and projections change while files load."""

import itertools
import json
import random
import time
from dataclasses import replace

import pytest

from stylobate.errors import StylobateError
from tests.support.engine import SMALL, Database, key_file
from tests.support.files import eventually
from tests.support.models import seeds

STEP_COUNT = 25
SUMMARY = "SELECT id % 3 AS part, count(*) AS n, sum(id)::BIGINT AS total FROM t GROUP BY 1"


class Model:
    """Most changes race with the loads. Those whose effect depends on the order wait for them."""

    def __init__(self, folder, seed):
        self.random, self.folder = random.Random(seed), folder / "in"
        self.serials = itertools.count(1)
        self.rows = []
        self.columns = []  # Those that files may have, beside `id`.
        self.doubles = set()
        self.files = {}  # Each one's columns.
        self.projections = []
        options = replace(SMALL, key_file=key_file(folder, "key") if seed % 2 else None)
        self.database = Database(folder / "data", options)
        self.folder.mkdir()
        layout = ["ORDER BY id PARTITION BY id // 100", ""][seed // 2 % 2]
        self.database.run(f"CREATE TABLE t (id BIGINT PRIMARY KEY) {layout}")
        self.database.run(f"CREATE PROJECTION parts AS {SUMMARY}")
        self.database.run(f"CREATE WATCH '{self.folder}' INTO t")

    def fresh_name(self, prefix):
        return f"{prefix}{next(self.serials)}"

    def new_file(self):
        if len(self.columns) < 4 and self.random.random() < 0.5:
            self.columns.append(new := self.fresh_name("c"))
            columns = ["id", new]
        else:
            columns = ["id", *self.random.sample(self.columns, min(2, len(self.columns)))]
        self.random.shuffle(columns)
        path = self.folder / f"{self.fresh_name('f')}.{self.random.choice(['csv', 'jsonl'])}"
        self.files[path] = columns
        self.append(path, ",".join(columns) + "\n" if path.suffix == ".csv" else "")

    def append(self, path=None, text=""):
        if not self.files:
            return
        path = path or self.random.choice(list(self.files))
        for _ in range(self.random.choice([1, 5, 60])):
            row = {name: self.value(name) for name in self.files[path]}
            self.rows.append(row)
            text += ",".join(map(str, row.values())) if path.suffix == ".csv" else json.dumps(row)
            text += "\n"
        with path.open("a") as file:
            file.write(text)

    def value(self, column):
        if column == "id":
            return next(self.serials)
        return self.random.randrange(9) + (0.5 if column in self.doubles else 0)

    def widen(self):
        """From now on a column of integers gets fractions. No projection may hold it."""
        self.drop_projections()
        self.doubles.update(self.random.sample(self.columns, min(1, len(self.columns))))
        self.append()

    def retype(self):
        self.settle()
        if self.columns:
            column = self.random.choice(self.columns)
            self.drop_projections()
            self.append()
            self.racing(f"ALTER TABLE t ALTER {column} TYPE DOUBLE")

    def drop_column(self):
        """Files that have the column end here, or they would bring it back."""
        self.settle()
        if self.columns:
            column = self.columns.pop(self.random.randrange(len(self.columns)))
            self.files = {path: names for path, names in self.files.items() if column not in names}
            self.append()
            self.racing(f"ALTER TABLE t DROP {column}")

    def rename_column(self):
        self.settle()
        if self.columns:
            old, new = self.columns.pop(0), self.fresh_name("c")
            self.files = {path: names for path, names in self.files.items() if old not in names}
            self.append()
            self.racing(f"ALTER TABLE t RENAME {old} TO {new}")
            self.columns.append(new)
            self.doubles |= {new} if old in self.doubles else set()
            for row in self.rows:
                row[new] = row.pop(old, None)

    def create_projection(self):
        self.settle()
        self.append()
        whole = [name for name in self.columns if name not in self.doubles]
        name, columns = self.fresh_name("p"), ", ".join(["id", *whole[:2]])
        self.racing(f"CREATE PROJECTION {name} AS SELECT {columns} FROM t ORDER BY id DESC")
        self.projections.append(name)

    def drop_projections(self):
        while self.projections:
            self.racing(f"DROP PROJECTION {self.projections.pop()}")

    def delete(self):
        self.settle()
        digit, last_id = self.random.randrange(10), next(self.serials)
        self.rows = [row for row in self.rows if row["id"] % 10 != digit]
        self.append()
        self.racing(f"DELETE FROM t WHERE id % 10 = {digit} AND id < {last_id}")

    def move(self):
        self.racing(f"SELECT do_tm_task('{self.random.choice(['moveout', 'mergeout'])}')")

    def racing(self, sql):
        """It is sent at about the moment when the watcher commits."""
        print(sql)  # For the report of a failure.
        time.sleep(self.random.uniform(0, 0.06))
        while True:
            try:
                return self.database.run(sql)
            except StylobateError as error:
                if error.sqlstate != "40001":
                    raise

    def settle(self):
        run = self.database.rows
        failures = "SELECT error FROM sys.loads WHERE state = 'failed'"
        eventually(lambda: run(failures) or run("SELECT count(*) FROM t"), [(len(self.rows),)])
        columns = ["id", *self.columns]
        found = run(f"SELECT {', '.join(columns)} FROM t ORDER BY id")
        assert found == [tuple(map(row.get, columns)) for row in self.rows]
        assert run("FROM parts ORDER BY 1") == run(f"SET summaries = off; {SUMMARY} ORDER BY 1")
        run("RESET summaries")

    def step(self):
        weights = {
            self.new_file: 5, self.append: 3, self.widen: 2, self.retype: 1, self.drop_column: 1,
            self.rename_column: 1, self.create_projection: 1, self.delete: 1, self.move: 2,
            self.database.restart: 1,
        }  # fmt: skip
        self.random.choices(list(weights), list(weights.values()))[0]()


@pytest.mark.parametrize("seed", seeds(2))
def test_each_row_loads_once_through_changes_of_schema(tmp_path, seed):
    model = Model(tmp_path, seed)
    try:
        for _ in range(STEP_COUNT):
            model.step()
        model.settle()
        assert model.database.rows("FROM check_store()") == []
    finally:
        model.database.close()
