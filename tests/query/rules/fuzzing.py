"""Random queries over tables with NULLs, NaNs, extremes and deleted rows."""

import re

from tests.support.oracle import Oracle

# name -> (columns, SQL for row i). `h(n)` is a hash of the row, different for each n.
_TABLES = {
    "facts": (
        "id BIGINT, shop INTEGER, item BIGINT, tag VARCHAR, note VARCHAR, qty SMALLINT,"
        " big BIGINT, price DECIMAL(12,2), ratio DOUBLE, day DATE, ts TIMESTAMP, tz TIMESTAMPTZ,"
        " flag BOOLEAN",
        """i // 2, maybe(1, h(2) % 25), maybe(3, h(4) % 300 * 1000003),
        maybe(5, ['', 'a', 'ab', 'Ab', 'b%', 'é', '12'][1 + h(6) % 7]),
        maybe(7, 'note ' || h(8) % 100000 || ' of ' || i), maybe(9, h(10) % 200 - 50),
        [0, 1, -1, 4611686018427387904, -4611686018427387904, h(11)][1 + h(12) % 6],
        maybe(13, (h(14) % 20000 - 500) / 100),
        maybe(15, [0, -0.0::DOUBLE, 'nan', 'inf', 0.5, 2, h(16) % 64 / 8][1 + h(17) % 7]),
        maybe(18, DATE '2023-12-20' + (h(19) % 120)::INTEGER),
        maybe(20, TIMESTAMP '2024-03-09' + to_milliseconds(h(21) % 400000000)),
        maybe(22, TIMESTAMPTZ '2024-03-10 05:00:00+00' + to_seconds(h(23) % 20000)),
        maybe(24, h(25) % 3 = 0)""",
    ),
    "shops": (
        "id INTEGER, region INTEGER, name VARCHAR, size DECIMAL(6,1), tag VARCHAR",
        """i + 3, maybe(1, h(2) % 6), 'shop ' || i, maybe(3, h(4) % 90 / 10),
        ['a', 'ab', 'zz'][1 + h(5) % 3]""",
    ),
    "regions": ("id BIGINT, name VARCHAR", "i + 1, maybe(1, ['north', 'south'][1 + i % 2])"),
    "items": ("id BIGINT, weight DOUBLE, kind VARCHAR", "i * 1000003, h(1) % 16 / 4, 'k' || i % 7"),
}
_ROW_COUNTS = {"shops": 20, "regions": 4, "items": 250}
_COLUMNS = {
    "f": {
        "int": ["id", "shop", "qty", "item", "big"], "decimal": ["price"], "float": ["ratio"],
        "text": ["tag", "note"], "time": ["day", "ts", "tz"], "bool": ["flag"],
    },
    "s": {"int": ["id", "region"], "decimal": ["size"], "text": ["name", "tag"]},
    "r": {"int": ["id"], "text": ["name"]},
    "t": {"int": ["id"], "float": ["weight"], "text": ["kind"]},
}  # fmt: skip
_CONSTANTS = {
    "int": ["0", "1", "7", "-3", "20", "2.5", "40000", "1000003", "1e1", "'5'", "NULL"],
    "decimal": ["0", "5", "99.99", "4.005", "-1.5", "1e2", "12345678901234"],
    "float": ["0", "0.5", "2", "-0.0::DOUBLE", "'nan'::DOUBLE", "'inf'", "3.25"],
    "text": ["''", "'a'", "'ab'", "'b'", "'é'", "'shop 7'", "'north'", "'note 5'", "'k3'"],
    "time": [
        "DATE '2024-03-10'", "'2024-03-11'", "TIMESTAMP '2024-03-10 07:30:00'",
        "DATE '2024-04-01' - INTERVAL 3 WEEK",
    ],
    "bool": ["true", "false"],
}  # fmt: skip
_FUNCTIONS = {
    "int": [
        "{} % 5",
        "{} // 4",
        "-{}",
        "abs({})",
        "coalesce({}, 9)",
        "{} + 1",
        "{} * 300",
        "greatest({}, 3)",
        "nullif({}, 7)",
    ],
    "decimal": ["round({})", "{} * (1 - 0.25)", "coalesce({}, 0)", "{}::DECIMAL(18,4)"],
    "float": ["{} * 2", "{} / 4", "coalesce({}, 1)", "floor({})"],
    "text": [
        "lower({})",
        "{}::VARCHAR",
        "upper({})",
        "left({}, 1)",
        "coalesce({}, 'none')",
        "{} || '!'",
    ],
    # DuckDB 2.0.1 compares date_trunc('hour', a DATE) with a TIMESTAMP wrongly.
    "time": ["date_trunc('hour', {} + INTERVAL 0 DAY)", "{}::DATE", "date_trunc('month', {})"],
    "bool": ["NOT {}"],
}
_PATTERNS = ["a%", "%b", "%1%", "%e 1%f 2%", "_b", "%", "shop 1%", "A_", "É%", "N_TE %1_", "_"]
_WINDOWS = [
    "rank() OVER (ORDER BY count(*), max(f.qty) DESC)",
    "sum(count(*)) OVER (PARTITION BY count(*) > 3)",
    "count(m0) OVER (ORDER BY min(f.id)) + count(f.tag)",
]
_UNIONS = [" UNION ALL ", " UNION ALL ", " UNION "]
_BRANCH_COLUMNS = [
    ("qty", "3"), ("qty", "NULL"), ("qty", "shop"), ("shop", "qty + 1"), ("price", "qty"),
    ("price", "1.005"), ("tag", "'ab'"), ("tag", "NULL"), ("note", "tag"), ("day", "ts"),
    ("flag", "qty > 3"), ("item", "0"),
]  # fmt: skip
_COMPARISONS = [*["=", "<>", "<", "<=", ">", ">="] * 2, "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
_WAYS = ["", " DESC", " NULLS FIRST", " DESC NULLS FIRST"]
# Two are the scan's. For the others DuckDB joins, or is given the first rows.
_ROW_EXTRAS = [
    ", min(f.qty) OVER (PARTITION BY f.big) AS n",
    ", count(*) OVER () AS n",
    ", entropy(1) OVER () AS n",
    ", row(1)::VARCHAR AS n",
]
_AND_OR = ["AND", "OR", "OR"]
_JOINS = {
    "s": "shops s ON f.shop = s.id",
    "r": "regions r ON r.id = s.region",
    "t": "items t ON t.id = f.item",
}


def build(database, fact_count):
    """The same rows in the database, in containers and the WOS, and in the oracle returned."""
    oracle = Oracle()
    # With statistics, DuckDB 2.0.1 lets some sums of BIGINTs over joins wrap at 64 bits.
    oracle.execute("SET disabled_optimizers = 'statistics_propagation'")
    for name, (columns, row) in _TABLES.items():
        count = _ROW_COUNTS.get(name, fact_count)
        row = _expand(row)
        for run in (database.run, oracle.execute):
            run(f"CREATE TABLE {name} ({columns}) /*ours*/ ORDER BY id")
            for first, end in [(0, count // 2), (count // 2, count * 9 // 10)]:
                run(f"INSERT INTO {name} SELECT {row} FROM range({first}, {end}) AS t(i)")
                database.task("moveout")
            run(f"INSERT INTO {name} SELECT {row} FROM range({end}, {count}) AS t(i)")
    for run in (database.run, oracle.execute):
        run("DELETE FROM facts WHERE qty = 7")
    return oracle


def _expand(row):
    row = re.sub(r"maybe\((\d+), ", r"if(h(\1) % 9 = 0, NULL, ", row)
    return re.sub(r"\bh\((\d+)\)", r"(hash(i, \1) >> 2)::BIGINT", row)


class QueryMaker:
    def __init__(self, random):
        self.random, self.pick = random, random.choice
        self.aliases = ["f"]

    def query(self):
        """The SQL, and whether its order is fixed."""
        source = self._source()
        conditions = [self._condition(2) for _ in range(self.pick([0, 1, 1, 2]))]
        if self.random.random() < 0.25:
            conditions.append(self._subquery_condition())
        where = f" WHERE {' AND '.join(conditions)}" if conditions else ""
        shape = self.pick(["rows", "distinct", "groups", "groups", "groups", "nested"])
        keys = [f"{self._key()} AS k{n}" for n in range(self.pick([0, 1, 1, 2, 3]))]
        if shape in ("rows", "distinct"):
            outputs = ", ".join(keys or ["f.id"])
            outputs += (extra := self.pick(["", "", *_ROW_EXTRAS]))
            if self.random.random() < 0.2:
                order = f"PARTITION BY {self._key()} ORDER BY {self._key()}{self.pick(_WAYS)}"
                where += f" QUALIFY {self.pick(['', 'dense_'])}rank() OVER ({order}) <= 2"
            sql = f"SELECT {'DISTINCT ' * (shape == 'distinct')}{outputs} FROM {source}{where}"
            return self._ordered(sql, max(1, len(keys)) + bool(extra))
        measures = [f"{self._aggregate()} AS m{n}" for n in range(self.pick([1, 2, 4]))]
        measures += [f"{self.pick(_WINDOWS)} AS w"] * (self.random.random() < 0.15)
        sql = f"SELECT {', '.join([*keys, *measures])} FROM {source}{where}"
        listed = ", ".join(str(n + 1) for n in range(len(keys)))
        is_rolled_up = bool(keys) and self.random.random() < 0.15
        sql += (f" GROUP BY ROLLUP ({listed})" if is_rolled_up else f" GROUP BY {listed}") * bool(
            keys
        )
        sql += self.pick(["", "", "", " HAVING count(*) > 2", " HAVING min(f.qty) % 2 = 0"])
        if shape == "nested":
            outer = self.pick(["count(*), count(m0)", "count(m0) OVER ()"])
            return f"WITH g AS ({sql}) SELECT {outer} FROM g", False
        return self._ordered(sql, 0 if is_rolled_up else len(keys))

    def _ordered(self, sql, key_count):
        if not key_count or self.random.random() < 0.5:
            return sql, False
        order = ", ".join(f"{n + 1}{self.pick(_WAYS)}" for n in range(key_count))
        cut = self.pick(["", " LIMIT 5", " LIMIT 40 OFFSET 3", " LIMIT 0"])
        return f"{sql} ORDER BY {order}{cut}", True

    def _source(self):
        self.aliases, source = ["f"], "facts f"
        if self.random.random() < 0.15:
            branches = [self._branch() for _ in range(self.pick([2, 2, 3]))]
            source = f"({branches[0]}{''.join(self.pick(_UNIONS) + b for b in branches[1:])}) f"
        for alias in self.pick(["", "", "", "s", "t", "sr", "st", "srt"]):
            self.aliases.append(alias)
            source += f" {self.pick(['JOIN', 'JOIN', 'LEFT JOIN'])} {_JOINS[alias]}"
            if self.random.random() < 0.2:
                source += f" AND {self._comparison([alias])}"
            elif self.random.random() < 0.2:
                own, kind = self._column(["int", "text"], [alias])
                source += f" AND {own} {self.pick(['<', '>='])} {self._value([kind], ['f'])[0]}"
        if self.aliases == ["f"] and self.random.random() < 0.1:
            self.aliases.append("s")
            return f"shops s LEFT JOIN facts f ON f.shop = s.id AND {self._comparison(['f'])}"
        return source

    def _branch(self):
        names = [name for names in _COLUMNS["f"].values() for name in names]
        changed = dict(self.random.sample(_BRANCH_COLUMNS, self.pick([0, 1, 3])))
        changed["ratio"] = "abs(ratio)"  # Either zero may stand for its group.
        columns = ", ".join(f"{changed.get(name, name)} AS {name}" for name in names)
        where = self.pick(["", f" WHERE {self._comparison(['f'])}"])
        cut = self.pick(["", "", " GROUP BY ALL", " ORDER BY ALL LIMIT 30"])
        return f"(SELECT {columns} FROM facts f{where}{cut})"

    def _column(self, kinds=None, aliases=None):
        options = [
            (f"{alias}.{name}", kind)
            for alias in aliases or self.aliases
            for kind, names in _COLUMNS[alias].items()
            for name in names
            if kinds is None or kind in kinds
        ]
        return self.pick(options)

    def _value(self, kinds=None, aliases=None):
        sql, kind = self._column(kinds, aliases)
        roll = self.random.random()
        if roll < 0.25:
            return f"({self.pick(_FUNCTIONS[kind]).format(sql)})", kind
        if roll < 0.35 and kind in ("int", "decimal"):
            other, _ = self._column(["int", "decimal"], aliases)
            return f"({sql} {self.pick('+-*')} {other})", kind
        if roll < 0.42:
            other = self.pick([self.pick(_CONSTANTS[kind]), self._column([kind], aliases)[0]])
            return f"(CASE WHEN {self._comparison(aliases)} THEN {sql} ELSE {other} END)", kind
        return sql, kind

    def _key(self):
        sql, kind = self._value()
        # Either zero, and any NaN, may stand for its group.
        return f"abs({sql}::DOUBLE)" if kind == "float" else sql

    def _comparison(self, aliases=None):
        sql, kind = self._value(aliases=aliases)
        constants, form = _CONSTANTS[kind], self.random.random()
        negation = self.pick(["", "", "NOT "])
        if form < 0.03:
            row = ", ".join(self._column(["int", "decimal"], aliases)[0] for _ in range(2))
            return f"({row}) {self.pick(['<', '>='])} (7, 20)"
        if form < 0.1:
            return f"{sql} IS {negation}NULL"
        if form < 0.25:
            listed = self.random.choices(constants, k=self.pick([1, 3, 9]))
            return f"{sql} {negation}IN ({', '.join(listed)})"
        if form < 0.32:
            return f"{sql} {negation}BETWEEN {self.pick(constants)} AND {self.pick(constants)}"
        if form < 0.6 and kind == "text":
            pattern = self.pick(_PATTERNS)
            return f"{sql} {negation}{self.pick(['LIKE', 'LIKE', 'ILIKE'])} '{pattern}'"
        other = self._value([kind], aliases)[0] if form > 0.85 else self.pick(constants)
        return f"{sql} {self.pick(_COMPARISONS)} {other}"

    def _condition(self, depth):
        if not depth or self.random.random() < 0.6:
            return self._comparison()
        sides = self._condition(depth - 1), self._condition(depth - 1)
        return f"{self.pick(['', '', 'NOT '])}({f' {self.pick(_AND_OR)} '.join(sides)})"

    def _subquery_condition(self):
        negation, test = self.pick(["", "NOT "]), self._comparison(["f"]).replace("f.", "o.")
        inequality = f"o.qty {self.pick(['<>', '<', '>='])} f.qty"
        measure = self.pick(["avg(o.qty)", "count(*)", "max(o.price) - 50"])
        key = self.pick(["id", "shop", "item"])
        return self.pick(
            [
                f"f.{key} {negation}IN (SELECT o.{key} FROM facts o WHERE {test})",
                f"f.tag {negation}IN (SELECT tag FROM shops)",
                f"{negation}EXISTS (SELECT 1 FROM facts o WHERE o.{key} = f.{key} AND {test})",
                f"{negation}EXISTS (SELECT * FROM facts o WHERE o.id = f.id AND {inequality})",
                f"f.qty < (SELECT {measure} FROM facts o WHERE o.{key} = f.{key} AND {test})",
                f"f.qty > (SELECT {measure} FROM facts o WHERE {test})",
            ]
        )

    def _aggregate(self):
        function = self.pick(["count", "distinct", "sum", "sum", "avg", "min", "max", "star"])
        if self.random.random() < 0.15:
            call = self.pick(
                [
                    f"quantile_disc({self._key()}, 0.3)",
                    "median(f.price)",
                    f"{self.pick(['first', 'last'])}(f.id % 9 ORDER BY f.id{self.pick(_WAYS)})",
                    f"sum(length({self._value(['text'])[0]}))",
                    f"sum(date_diff('{self.pick(['month', 'year'])}', f.day, f.ts))",
                    f"{self.pick(['bool_or', 'bool_and', 'count_if'])}({self._comparison()})",
                    "arg_max({0}, {0})".format(self._key()),
                ]
            )
        elif function in ("sum", "avg"):
            call = f"{function}({self._value(['int', 'decimal', 'float'])[0]})"
        elif function == "distinct":
            call = f"count(DISTINCT {self._value()[0]})"
        else:
            call = "count(*)" if function == "star" else f"{function}({self._key()})"
        return call + (f" FILTER ({self._comparison()})" if self.random.random() < 0.15 else "")
