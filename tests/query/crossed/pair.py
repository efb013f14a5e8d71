"""A store of events beside its copy in DuckDB: random SQL for both, and their comparison."""

import itertools
import random
from dataclasses import dataclass, field, replace

from tests.query.crossed import events
from tests.support.engine import SMALL, Database, key_file

LAYOUTS = [
    "ORDER BY doc:kind::varchar, id PARTITION BY day",
    "ORDER BY doc:mixed SEGMENTED BY HASH(doc:who.name) PARTITION BY day",
    "PARTITION BY doc:who.age::integer",
    "ORDER BY id DESC SEGMENTED BY HASH(id) KSAFE 1 PARTITION BY day",
    "",
]


@dataclass
class Table:
    name: str
    columns: dict  # The values that each may take; None for the document.
    projections: dict = field(default_factory=dict)  # What each one selects.
    summaries: dict = field(default_factory=dict)  # Each one's query.
    past: dict = field(default_factory=dict)  # The columns at an epoch.


def numbered(outputs):
    return ", ".join(f"{output} AS o{place}" for place, output in enumerate(outputs))


class Pair:
    def __init__(self, folder, oracle, seed):
        self.folder, self.oracle, self.random = folder, oracle, random.Random(seed)
        self.serials = itertools.count()
        self.is_flex, self.has_materialised = seed % 3 == 2, False
        self.layout = LAYOUTS[seed % len(LAYOUTS)]
        key = key_file(folder, "key") if seed % 2 else None
        options = replace(SMALL, key_file=key, buddy_dir=folder / "buddy")
        self.database = Database(folder / "data", options)
        self.interjection = None
        nested = {} if self.is_flex else events.NESTED
        columns = {"id": list(map(str, range(60))), "day": ["0", "1", "2", "NULL"], "doc": None}
        self.table = Table("t", columns | {name: values for name, (_, values) in nested.items()})
        self.tables = [self.table]
        more = "".join(f", {name} {type_}" for name, (type_, _) in nested.items())
        oracle.execute(f"CREATE TABLE t (id INTEGER, day INTEGER, doc VARCHAR {more})")
        self.both("CREATE TABLE days (number INTEGER PRIMARY KEY, label VARCHAR)")
        self.both("INSERT INTO days VALUES (0, 'mon'), (1, 'tue')")
        if self.is_flex:
            self.ours(f"CREATE FLEX TABLE t (id INTEGER, day INTEGER) {self.layout}")
        else:
            self.ours(f"CREATE TABLE t (id INTEGER, day INTEGER, doc VARIANT {more}) {self.layout}")

    def spelt(self, sql):
        return events.for_flex_table(sql) if self.is_flex else sql

    def ours(self, sql):
        print(sql)  # For the report of a failure.
        return self.database.run(self.spelt(sql))

    def both(self, sql, session=None):
        print(sql[:300])
        result = (session or self.database.session).execute(self.spelt(sql))
        theirs = self.oracle.execute(events.for_duckdb(sql))
        if result.command in ("INSERT", "DELETE", "UPDATE"):
            assert theirs.fetchall() == [(result.row_count,)], sql

    def fresh_name(self, prefix):
        return f"{prefix}{next(self.serials)}"

    def expressions(self, columns=None):
        found = {}
        for column in columns or self.table.columns:
            found |= events.EXPRESSIONS.get(column, {column: ["7", "8"]})
        return found

    def condition(self, columns=None):
        expression, constants = self.random.choice(list(self.expressions(columns).items()))
        test = f"{self.random.choice(['=', '=', '<', '>=', '<>'])} {self.random.choice(constants)}"
        return f"({expression}) {'IS NULL' if self.random.random() < 0.15 else test}"

    def narrow_condition(self):
        return f"{self.condition()} AND id % 3 = {self.random.randrange(3)}"

    def value(self, column):
        values = self.table.columns[column]
        return self.random.choice(values) if values else f"'{events.document(self.random)}'"

    def grouping(self):
        expressions = list(self.expressions())
        numbers = [text for text in expressions if text.endswith(("bigint", "integer", ".n"))]
        outputs = self.random.sample(expressions, self.random.randint(0, 2))
        for _ in range(self.random.randint(1, 3)):
            form = self.random.choice(["sum(", "avg(", "min(", "max(", "count(", "count(DISTINCT "])
            argument = self.random.choice(numbers if form in ("sum(", "avg(") else expressions)
            outputs.append(f"{form}{argument})")
        source = self.table.name
        if self.random.random() < 0.25:
            source += f" {self.random.choice(['', 'LEFT'])} JOIN days ON day = number"
            outputs.append("label")
        where = self.random.choice(["true", "true", self.condition()])
        return f"SELECT {numbered(outputs)} FROM {source} WHERE {where} GROUP BY ALL"

    def listing(self, outputs, where="true"):
        texts = ("to_json(doc)::varchar" if output == "doc" else output for output in outputs)
        return f"SELECT {numbered(texts)} FROM {self.table.name} WHERE {where}"

    def by_name(self, sql):
        """Keys read as columns, which may have been materialised. They must be in some row."""
        if not self.is_flex:
            return sql
        count = f"SELECT count(*) FROM {self.table.name} WHERE json_exists(doc, ?)"
        keys = ["kind", "size", "who.name", "who.age"]
        present = [key for key in keys if self.oracle.execute(count, [f"$.{key}"]).fetchall()[0][0]]
        return events.for_flex_table(sql, present)

    def compare(self, sql, prefix="", our_sql=None, their_table=None):
        found = self.ours(f"{prefix} {our_sql or sql}")
        if their_table:
            sql = sql.replace(f"FROM {self.table.name}", f"FROM {their_table}")
        self.oracle.assert_same(found, events.for_duckdb(sql), note=prefix)
        return found

    def assert_read_through(self, name):
        if self.database.session.status.value == "I":  # Own writes are in the super projection.
            assert self.database.last_query.projections == name

    def check(self):
        table = self.table
        self.compare(self.listing(table.columns), f"SET projection = {table.name}_super;")
        for name, outputs in table.projections.items():
            whole = [output for output in outputs if output in table.columns]
            where = self.condition(whole) if whole and self.random.random() < 0.5 else "true"
            if self.compare(self.listing(outputs, where), f"SET projection = {name};"):
                self.assert_read_through(name)
        for name, select in table.summaries.items():
            self.compare(select, f"SET projection = {name};", f"FROM {name}")
            # The scan may decline several distinct counts, and a join may be out of use.
            if select.count("DISTINCT") < 2 and "JOIN" not in select:
                self.assert_read_through(name)
        flattened = (
            f"SELECT f.value::varchar AS v, count(*) AS n FROM {table.name},"
            f" FLATTEN(doc:list, mode => 'ARRAY') f WHERE {self.condition()} GROUP BY 1"
        )
        sql = self.random.choice([self.grouping(), flattened, *table.summaries.values()])
        self.compare(sql, "RESET projection;", self.by_name(sql))
        if table.past:
            epoch, columns = self.random.choice(list(table.past.items()))
            queries = [self.listing(columns, self.condition(columns))]
            if columns == table.columns:
                queries += [select for select in table.summaries.values() if "JOIN" not in select]
            for sql in queries[:2]:
                self.compare(sql, f"AT EPOCH {epoch}", their_table=f"{table.name}_{epoch}")

    def check_all(self):
        current = self.table
        for table in self.tables:
            self.table = table
            self.check()
        self.table = current
        assert self.database.rows("FROM check_store()") == []

    def check_copy(self, directory, options):
        original, self.database = self.database, Database(directory, options)
        try:
            self.check_all()
        finally:
            self.database.close()
            self.database = original
