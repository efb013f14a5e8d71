"""Where features meet, against DuckDB.

Tables of documents and nested values have projections and summaries on their paths. They are
written, altered, cloned, restored, backed up in the middle of a merge, and opened after a crash.
Half of the stores are encrypted, and some tables are flex tables.
"""

import re
import shutil
from dataclasses import replace

import pytest

from stylobate.projections.backup import restore
from tests.query.crossed import events
from tests.query.crossed.pair import Pair, Table
from tests.support.engine import key_file
from tests.support.models import before_each_publish, seeds

STEP_COUNT = 30


class Model(Pair):
    def insert(self):
        name, columns = self.table.name, self.table.columns
        row_count = self.random.choice([1, 5, 20, 90])
        rows = [", ".join(map(self.value, columns)) for _ in range(row_count)]
        rows += rows[:2]  # A delete must take equal rows from each projection in equal numbers.
        self.both(f"INSERT INTO {name} ({', '.join(columns)}) VALUES ({'), ('.join(rows)})")

    def load(self):
        """JSON Lines, whose keys fill the declared columns."""
        rng, path = self.random, self.folder / self.fresh_name("load")
        keys = [(rng.randrange(60), rng.randrange(3)) for _ in range(rng.choice([3, 60]))]
        if self.is_flex:
            lines = documents = [events.document(rng, id=id_, day=day) for id_, day in keys]
        else:
            documents = [events.document(rng) for _ in keys]
            lines = [
                f'{{"id": {id_}, "day": {day}, "doc": {text}}}'
                for (id_, day), text in zip(keys, documents, strict=True)
            ]
        path.write_text("\n".join(lines))
        self.ours(f"COPY {self.table.name} FROM '{path}' (FORMAT json)")
        rows = ", ".join(str((*key, text)) for key, text in zip(keys, documents, strict=True))
        self.oracle.execute(f"INSERT INTO {self.table.name} (id, day, doc) VALUES {rows}")

    def delete(self, session=None):
        self.both(f"DELETE FROM {self.table.name} WHERE {self.narrow_condition()}", session)

    def update(self):
        column = self.random.choice(["doc", *self.table.columns])
        value = self.value(column)
        # A flex table fills NULLs from its keys, and a new document leaves declared columns alone.
        if self.is_flex and (value == "NULL" or (column == "doc" and self.has_materialised)):
            return
        where = self.random.choice([self.narrow_condition(), self.condition(), "true"])
        self.both(f"UPDATE {self.table.name} SET {column} = {value} WHERE {where}")

    def drop_partitions(self):
        key = self.layout.partition("PARTITION BY ")[2]
        low = self.random.choice([0, 1, 2] if key == "day" else [30, 41])
        if key:
            self.ours(f"SELECT drop_partitions('{self.table.name}', {low}, {low + 1})")
        else:
            self.ours(f"TRUNCATE {self.table.name}")
        where = events.for_duckdb(f"{key} = {low}") if key else "true"
        self.oracle.execute(f"DELETE FROM {self.table.name} WHERE {where}")

    def transaction(self):
        self.both("BEGIN")
        writes = [self.insert, self.load, self.delete, self.update, self.drop_partitions]
        for write in self.random.choices(writes, [3, 2, 3, 3, 1], k=3):
            write()
            if self.random.random() < 0.3:
                self.database.connect().run("SELECT do_tm_task('moveout'), do_tm_task('mergeout')")
        self.check()
        self.both(self.random.choice(["COMMIT", "COMMIT", "ROLLBACK"]))

    def add_column(self):
        name, default = self.fresh_name("c"), self.random.choice(["7", "NULL"])
        self.both(f"ALTER TABLE {self.table.name} ADD {name} INTEGER DEFAULT {default}")
        self.table.columns = self.table.columns | {name: ["7", "8", "NULL"]}

    def change_column(self):
        """Projections and summaries follow a new name. A drop narrows the one, drops the other."""
        table = self.table
        if not (spare := [name for name in table.columns if name not in ("id", "day", "doc")]):
            return
        old = self.random.choice(spare)
        mention = re.compile(rf"\b{old}\b")
        columns = {name: values for name, values in table.columns.items() if name != old}
        if old in events.NESTED or self.random.random() < 0.5:
            self.both(f"ALTER TABLE {table.name} DROP {old}")
            table.summaries = {n: q for n, q in table.summaries.items() if not mention.search(q)}
            for outputs in table.projections.values():
                outputs[:] = [output for output in outputs if output != old]
        else:
            new = self.fresh_name("c")
            self.both(f"ALTER TABLE {table.name} RENAME {old} TO {new}")
            columns[new] = table.columns[old]
            table.summaries = {n: mention.sub(new, q) for n, q in table.summaries.items()}
            for outputs in table.projections.values():
                outputs[:] = [mention.sub(new, output) for output in outputs]
        table.columns = columns

    def retype(self):
        """Flex tables refuse, and so does a column that a projection or summary uses."""
        table = self.table
        used = str([table.projections, table.summaries])
        free = [name for name in table.columns if re.fullmatch(r"c\d+", name) and name not in used]
        if free and not self.is_flex:
            name = self.random.choice(free)
            self.both(f"ALTER TABLE {table.name} ALTER {name} TYPE BIGINT USING {name} + 1")
            table.columns = table.columns | {name: [*table.columns[name], "8"]}

    def materialise(self):
        if self.is_flex:
            self.has_materialised = True
            self.ours(f"SELECT materialize_flextable_columns('{self.table.name}', 2)")

    def make_room(self, projections):
        if len(projections) == 3:
            name = self.random.choice(list(projections))
            self.ours(f"DROP PROJECTION {name}")
            del projections[name]

    def create_projection(self):
        table, name = self.table, self.fresh_name("p")
        self.make_room(table.projections)
        paths = [text for text in events.EXPRESSIONS["doc"] if text.startswith("doc:")]
        key = self.random.choice(["id", "day", *paths])
        others = [column for column in table.columns if column != key]
        outputs = [key, *self.random.sample(others, self.random.randint(0, min(3, len(others))))]
        segments = self.random.choice(["", f"SEGMENTED BY HASH({key})"])
        select = f"SELECT {', '.join(outputs)} FROM {table.name} ORDER BY {key} {segments}"
        self.interrupted(f"CREATE PROJECTION {name} AS {select}")
        table.projections[name] = outputs

    def change_days(self):
        """Summaries that join them are out of use until they are filled again."""
        self.both(f"DELETE FROM days WHERE number = {(number := self.random.randrange(3))}")
        if self.random.random() < 0.8:
            self.both(f"INSERT INTO days VALUES ({number}, '{self.random.choice('ab')}')")
        for name in self.table.summaries if self.random.random() < 0.5 else ():
            self.interrupted(f"REFRESH MATERIALIZED VIEW {name}")

    def create_summary(self):
        self.make_room(self.table.summaries)
        while re.search(r" IN |len\(", select := self.grouping()):  # No summary holds these.
            pass
        name = self.fresh_name("s")
        self.interrupted(f"CREATE PROJECTION {name} AS {select}")
        self.table.summaries[name] = select

    def move(self):
        task = self.random.choice(["moveout", "moveout", "mergeout", "mergeout", "purge"])
        self.interrupted(f"SELECT do_tm_task('{task}')")

    def interrupted(self, sql, interjection=None):
        """Run a task, and something else after it has written its files but before it commits."""
        self.interjection = interjection or (lambda: self.delete(self.database.connect()))
        self.ours(sql)
        if self.interjection is not None:  # The task had nothing to do.
            self.interject()

    def interject(self, _task=None):
        action, self.interjection = self.interjection, None
        if action is not None:
            action()

    def back_up_during_a_merge(self):
        """Each backup updates the last one. It is restored once the merge's inputs are gone."""
        backup, other = self.folder / "backup", self.database.connect()
        self.ours("SELECT do_tm_task('moveout')")
        self.insert()
        self.interrupted(
            "SELECT do_tm_task('mergeout')", lambda: other.run(f"FROM backup_store('{backup}')")
        )
        restored = self.folder / self.fresh_name("restored")
        restore(backup, restored, self.database.options)
        self.check_copy(restored, self.database.options)

    def crash_during_a_task(self):
        """A copy of the open directory is what `kill -9` would leave."""
        copy = self.folder / self.fresh_name("crashed")

        def copy_everything():
            for name in ("data", "buddy"):
                shutil.copytree(self.folder / name, copy / name)

        (self.folder / "buddy").mkdir(exist_ok=True)
        task = self.random.choice(["moveout", "mergeout"])
        self.interrupted(f"SELECT do_tm_task('{task}')", copy_everything)
        self.check_copy(copy / "data", replace(self.database.options, buddy_dir=copy / "buddy"))

    def restart(self):
        options = self.database.options
        if options.key_file and self.random.random() < 0.5:
            new_key = key_file(self.folder, self.fresh_name("key"))
            self.database.options = replace(
                options, key_file=new_key, old_key_file=options.key_file
            )
        self.database.restart()

    def remember(self):
        epoch, name = self.database.value("SELECT last_epoch()"), self.table.name
        self.oracle.execute(f"CREATE OR REPLACE TABLE {name}_{epoch} AS FROM {name}")
        self.table.past[epoch] = self.table.columns

    def forget(self):
        self.ours("SELECT make_ahm_now()")
        self.ours(f"SELECT purge_table('{self.table.name}')")
        for table in self.tables:
            table.past.clear()

    def copy_past(self, epoch, name):
        """With the defaults, which CREATE TABLE AS would lose."""
        self.oracle.execute(f"CREATE OR REPLACE TABLE {name} AS FROM {self.table.name}_{epoch}")
        for column in self.table.past[epoch]:
            default = self.database.value(
                "SELECT column_default FROM information_schema.columns"
                " WHERE table_name = $1 AND column_name = $2",
                name,
                self.spelt(column),
            )
            self.oracle.execute(
                f"ALTER TABLE {name} ALTER {column} SET DEFAULT {default or 'NULL'}"
            )

    def clone(self):
        """Clones live on, and take writes of their own. The oldest table goes, source or not."""
        self.remember()
        epoch, name = self.random.choice(list(self.table.past)), self.fresh_name("t")
        self.ours(f"CREATE TABLE {name} CLONE {self.table.name} AT EPOCH {epoch}")
        self.copy_past(epoch, name)
        self.tables.append(Table(name, self.table.past[epoch]))
        if len(self.tables) > 2:
            self.both(f"DROP TABLE {self.tables.pop(0).name}")
        self.table = self.tables[-1]

    def restore(self):
        """Perhaps after a drop, or to other columns, which some projections do not survive."""
        table = self.table
        if not table.past:
            return
        epoch, columns = self.random.choice(list(table.past.items()))
        is_dropped = self.random.random() < 0.3
        if is_dropped:
            self.ours(f"DROP TABLE {table.name}")
        self.ours(f"RESTORE TABLE {table.name} TO EPOCH {epoch}")
        self.copy_past(epoch, table.name)
        if is_dropped or columns != table.columns:
            assert self.database.rows("FROM check_store()") == []
            for name in (*table.projections, *table.summaries):
                self.ours(f"DROP PROJECTION IF EXISTS {name}")
            table.columns, table.projections, table.summaries = columns, {}, {}

    def step(self):
        weights = {
            self.insert: 5, self.load: 2, self.delete: 3, self.update: 3, self.drop_partitions: 1,
            self.transaction: 1.5, self.add_column: 1, self.change_column: 1, self.materialise: 1,
            self.create_projection: 3, self.create_summary: 3, self.move: 5, self.restart: 1,
            self.back_up_during_a_merge: 0.7, self.crash_during_a_task: 0.5, self.remember: 2,
            self.forget: 0.7, self.clone: 1, self.restore: 1, self.retype: 1,
            self.change_days: 1,
        }  # fmt: skip
        self.table = self.random.choices(self.tables, [3, 1][: len(self.tables)])[0]
        self.random.choices(list(weights), list(weights.values()))[0]()
        self.check()


@pytest.mark.parametrize("seed", seeds(3))
def test_crossed_features_agree_with_duckdb(tmp_path, oracle, monkeypatch, seed):
    model = Model(tmp_path, oracle, seed)
    before_each_publish(monkeypatch, model.interject)
    try:
        for _ in range(STEP_COUNT):
            model.step()
        model.back_up_during_a_merge()
        model.check_all()
    finally:
        model.database.close()
