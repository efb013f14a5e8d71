"""Random writes, DDL, mover tasks, restarts and past reads, against DuckDB.

Each check goes through every projection. Set STYLOBATE_MODEL_SEEDS for a longer run.
"""

import random

import pytest

from stylobate.tuple_mover import fill, mergeout, moveout
from tests.support.engine import SMALL, Database
from tests.support.models import before_each_publish, seeds

STEP_COUNT = 45
LAYOUTS = [
    "ORDER BY g, v SEGMENTED BY HASH(id)",
    "ORDER BY id DESC PARTITION BY id // 20",
    "",
    "ORDER BY x SEGMENTED BY HASH(g, v) PARTITION BY g",
]
# Few values, so that equal rows are common.
VALUES = {
    "id": [str(number) for number in range(60)],
    "g": ["'a'", "'b'", "''", "'é'", "NULL"],
    "v": ["-1", "0", "3", "1000000", "NULL"],
    "x": ["0e0", "-0e0", "2.5", "'nan'", "'-inf'", "NULL"],
}


class Model:
    def __init__(self, database, oracle, seed):
        self.database, self.oracle, self.random = database, oracle, random.Random(seed)
        self.values = dict(VALUES)
        self.projections = {}
        self.summaries = {}  # Each one's query.
        self.past = {}  # An epoch's columns. DuckDB keeps its rows in the table `past_<epoch>`.
        self.serial = 0
        self.interjection = None
        layout = LAYOUTS[seed % len(LAYOUTS)]
        self.both(f"CREATE TABLE t (id INTEGER, g VARCHAR, v BIGINT, x DOUBLE) /*ours*/ {layout}")

    def both(self, sql, session=None):
        result = (session or self.database.session).execute(sql)
        theirs = self.oracle.execute(sql)
        if result.command in ("INSERT", "DELETE", "UPDATE", "MERGE"):
            assert theirs.fetchall() == [(result.row_count,)], sql

    def fresh_name(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def condition(self, columns=None):
        column = self.random.choice(list(columns or self.values))
        value = self.random.choice(self.values[column])
        test = self.random.choice(["=", "=", "=", "<", ">=", "<>"])
        return f"{column} IS NULL" if value == "NULL" else f"{column} {test} {value}"

    def narrow_condition(self):
        return f"{self.condition()} AND id % 3 = {self.random.randrange(3)}"

    def insert(self):
        row_count = self.random.choice([1, 5, 20, 90])
        rows = (", ".join(map(self.random.choice, self.values.values())) for _ in range(row_count))
        self.both(f"INSERT INTO t VALUES ({'), ('.join(rows)})")

    def delete(self):
        self.both(f"DELETE FROM t WHERE {self.narrow_condition()}")

    def update(self):
        column = self.random.choice(list(self.values))
        # DuckDB skips an update from one zero to the other.
        value = self.random.choice([text for text in self.values[column] if "0e0" not in text])
        self.both(f"UPDATE t SET {column} = {value} WHERE {self.narrow_condition()}")

    def merge(self):
        start = self.random.randrange(55)
        self.both(
            f"MERGE INTO t USING range({start}, {start + 5}) s(k) ON id = k "
            f"WHEN MATCHED AND {self.condition()} THEN DELETE "
            "WHEN MATCHED THEN UPDATE SET v = 3 WHEN NOT MATCHED THEN INSERT (id) VALUES (k)"
        )

    def transaction(self):
        self.both("BEGIN")
        for _ in range(3):
            self.random.choice([self.insert, self.delete, self.update])()
            if self.random.random() < 0.3:
                self.database.connect().run("SELECT do_tm_task('moveout'), do_tm_task('mergeout')")
        self.check()
        self.both(self.random.choice(["COMMIT", "COMMIT", "ROLLBACK"]))

    def alter(self):
        added = [name for name in self.values if name not in VALUES]
        name = self.fresh_name("c")
        if not added:
            self.both(
                f"ALTER TABLE t ADD {name} INTEGER DEFAULT {self.random.choice(['7', 'NULL'])}"
            )
            self.values[name] = ["7", "8", "NULL"]
            return
        for projection, columns in list(self.projections.items()):
            if added[0] in columns:
                self.drop_projection(projection)
        for summary in [name for name, sql in self.summaries.items() if added[0] in sql]:
            self.drop_summary(summary)
        values = self.values.pop(added[0])
        if self.random.random() < 0.5:
            self.both(f"ALTER TABLE t DROP {added[0]}")
        else:
            self.both(f"ALTER TABLE t RENAME {added[0]} TO {name}")
            self.values[name] = values

    def create_projection(self):
        if len(self.projections) == 3:
            self.drop_projection(self.random.choice(list(self.projections)))
        columns = self.random.sample(list(self.values), self.random.randint(1, len(self.values)))
        name = self.fresh_name("p")
        order = columns[0] + self.random.choice(["", " DESC"])
        segments = self.random.choice(["", f"SEGMENTED BY HASH({columns[-1]})"])
        select = f"SELECT {', '.join(columns)} FROM t ORDER BY {order} {segments}"
        self.beside_a_delete(f"CREATE PROJECTION {name} AS {select}")
        self.projections[name] = columns

    def drop_projection(self, name):
        self.database.run(f"DROP PROJECTION {name}")
        del self.projections[name]

    def create_summary(self):
        if len(self.summaries) == 3:
            self.drop_summary(self.random.choice(list(self.summaries)))
        # Either zero may stand for its group, so `x` is shown by its size.
        keys = ["id // 10", "upper(g)", "abs(x)", *(name for name in self.values if name != "x")]
        measures = [
            "count(*)", "count(g)", "sum(v)", "avg(id * v)", "sum(x)", "min(g)", "max(v)",
            "min(abs(x))", "count(DISTINCT v)", "sum(id) FILTER (v > 0)",
        ]  # fmt: skip
        outputs = self.random.sample(keys, self.random.randint(0, 2))
        outputs += self.random.sample(measures, self.random.randint(1, 3))
        named = ", ".join(f"{output} AS o{place}" for place, output in enumerate(outputs))
        where = self.random.choice(["", "", f"WHERE {self.condition()}"])
        name, select = self.fresh_name("s"), f"SELECT {named} FROM t {where} GROUP BY ALL"
        self.beside_a_delete(f"CREATE PROJECTION {name} AS {select}")
        self.summaries[name] = select

    def drop_summary(self, name):
        self.database.run(f"DROP PROJECTION {name}")
        del self.summaries[name]

    def move(self):
        task = self.random.choice(["moveout", "moveout", "mergeout", "mergeout", "purge"])
        self.beside_a_delete(f"SELECT do_tm_task('{task}')")

    def beside_a_delete(self, sql):
        """Run a task, and commit a delete after it has read its input but before it commits."""
        self.interjection = f"DELETE FROM t WHERE {self.narrow_condition()}"
        self.database.run(sql)
        self.interjection = None

    def interject(self):
        sql, self.interjection = self.interjection, None
        if sql is not None:
            self.both(sql, self.database.connect())
        return sql is not None

    def remember(self):
        epoch = self.database.value("SELECT last_epoch()")
        self.oracle.execute(f"CREATE OR REPLACE TABLE past_{epoch} AS FROM t")
        self.past[epoch] = list(self.values)

    def forget(self):
        self.database.run("SELECT make_ahm_now()")
        self.past.clear()

    def restore(self):
        same_columns = [epoch for epoch, names in self.past.items() if names == list(self.values)]
        if same_columns:
            epoch = self.random.choice(same_columns)
            self.database.run(f"RESTORE TABLE t TO EPOCH {epoch}")
            self.oracle.execute(f"DELETE FROM t; INSERT INTO t FROM past_{epoch}")

    def step(self):
        weights = {
            self.insert: 6, self.delete: 2, self.update: 2, self.merge: 1, self.transaction: 1,
            self.alter: 2, self.create_projection: 2, self.move: 6, self.remember: 2,
            self.forget: 0.5, self.restore: 0.5, self.database.restart: 1, self.create_summary: 2,
        }  # fmt: skip
        self.random.choices(list(weights), list(weights.values()))[0]()
        self.check()

    def check(self):
        for name, columns in {"t_super": list(self.values), **self.projections}.items():
            where = self.random.choice(["true", self.condition(columns)])
            sql = f"SELECT {', '.join(columns)} FROM t WHERE {where}"
            found = self.database.run(f"SET projection = {name}; {sql}")
            self.oracle.assert_same(found, sql, note=f"through {name}")
            if len(found) and self.database.session.status.value == "I":
                assert self.database.last_query.projections == name
        for name, select in self.summaries.items():
            found = self.database.run(f"SET projection = {name}; FROM {name}")
            self.oracle.assert_same(found, select, note=f"through {name}")
            if self.database.session.status.value == "I":
                assert self.database.last_query.projections == name
        if self.past:
            epoch = self.random.choice(list(self.past))
            found = self.database.run(f"AT EPOCH {epoch} FROM t")
            self.oracle.assert_same(found, f"FROM past_{epoch}")
            for name, select in (
                self.summaries.items() if self.past[epoch] == list(self.values) else ()
            ):
                found = self.database.run(f"AT EPOCH {epoch} FROM {name}")
                self.oracle.assert_same(found, select.replace("FROM t", f"FROM past_{epoch}"))


@pytest.fixture
def start_model(tmp_path, oracle, monkeypatch):
    """Gives the model, and the names of the tasks during which a delete has landed."""
    database = Database(tmp_path, SMALL)

    def start(seed):
        model, interrupted = Model(database, oracle, seed), set()
        before_each_publish(monkeypatch, lambda task: model.interject() and interrupted.add(task))
        return model, interrupted

    yield start
    database.close()


@pytest.mark.parametrize("seed", seeds(3))
def test_random_history_agrees_with_duckdb(start_model, seed):
    model, _ = start_model(seed)
    for _ in range(STEP_COUNT):
        model.step()
    assert model.database.rows("FROM check_store()") == []


def test_deletes_land_during_a_fill_a_moveout_and_a_merge(start_model):
    model, interrupted = start_model(0)
    model.narrow_condition = lambda: f"id % 7 = {model.fresh_name('')} % 7"
    for _ in range(3):
        model.both("INSERT INTO t (id, v) SELECT i % 60, i % 4 FROM range(50) r(i)")
        model.both("INSERT INTO t (id) FROM range(20)")
    model.create_projection()
    model.check()
    for task in ("moveout", "mergeout"):
        model.beside_a_delete(f"SELECT do_tm_task('{task}')")
        model.check()
    assert interrupted == {moveout, mergeout, fill}
