"""Random queries in which any flat type is a key, a measure, a filter or a join key."""

from tests.support.oracle import Oracle

_MOMENTS = ["2024-03-10 07:30:00", "1969-12-31 23:59:59.75", "2024-03-10", "2024-03-10 07:30:00.5"]
_ENDLESS = ["infinity", "-infinity"]
# Ordinary values come first, and the first container has only those.
VALUES = {
    "TINYINT": ["0", "1", "3", "-128", "127"],
    "UTINYINT": ["0", "1", "3", "255"],
    "INTEGER": ["0", "1", "3", "-2147483648", "16777217"],
    "UINTEGER": ["0", "1", "3", "4294967295"],
    "BIGINT": ["0", "1", "3", str(-(2**63)), str(2**63 - 1), str(2**53 + 1)],
    "UBIGINT": ["0", "1", "3", str(2**63), str(2**64 - 1)],
    "HUGEINT": ["0", "1", "3", str(-(2**63)), str(2**64), str(-(2**100))],
    "UHUGEINT": ["0", "1", "3", str(2**127)],
    "DECIMAL(4,1)": ["0", "1", "0.1", "-999.9"],
    "DECIMAL(18,6)": ["0", "1", "0.1", "999999999999.999999"],
    "DECIMAL(38,10)": ["0", "3", "0.1", "-12345678901234567890.5"],
    "REAL": ["0", "1", "0.1", "16777216", "nan", "-inf"],
    "DOUBLE": ["0", "1", "0.1", str(2**53), "nan", "inf"],
    "BOOLEAN": ["true", "true", "false"],
    "VARCHAR": ["1", "3", "0", "", "é" * 40, "é" * 41],
    "BLOB": ["1", "3", "", "ab"],
    "UUID": [f"{digit * 8}-0000-0000-0000-00000000000{digit}" for digit in "17f80"],
    "JSON": ["1", '"a"', "[1]", "null", "[ 1]"],
    "INTERVAL": ["1 day", "23 hours", "1 month", "31 days"],
    "TIME": ["00:00:00", "07:30:00", "07:30:00.5", "24:00:00"],
    "DATE": ["2024-03-10", "2024-03-11", "2024-02-29", "1969-12-31", *_ENDLESS],
    **dict.fromkeys(
        ["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"],
        _MOMENTS + _ENDLESS,
    ),
}
_TYPES = list(VALUES)
_FAMILIES = [_TYPES[:15], _TYPES[-6:]]
_LITERALS = [
    ["0", "1", "-1", "0.1", "2.5", "1e0", "'1'", "16777217", str(2**63), str(2**64), "NULL"],
    ["'2024-03-10'", "'2024-03-10 07:30:00.5'", "DATE '2024-03-10'", "DATE 'infinity'", "NULL"],
]
_FUNCTIONS = [
    [
        "{} + 1", "{} - {}", "{} * 0.5", "{} / 3", "-{}", "{}::DOUBLE", "TRY_CAST({} AS TINYINT)",
        # Adding 0 drops the sign of a zero, which a group of zeros need not keep.
        "floor({} / -2) + 0", "ceil({} / 2) * 2 + 0", "round({} / 2) + 0", "trunc({} - 1.5e0) + 0",
        "abs({} - 2)", "sqrt({})", "({} / 2)::INTEGER", "greatest({}, {})", "least({}, 1)",
        "nullif({}, {})", "{}::VARCHAR || {}",
    ],
    [
        "{}::DATE", "year({})", "minute({}::TIMESTAMP)",
        "date_trunc('second', {} + INTERVAL 0 DAY)",
        "date_diff('second', {}, {})", "date_diff('days', {}, {})", "epoch({})", "epoch({} - {})",
        "{} - INTERVAL 90 MINUTE", "{}::DATE + id", "{}::DATE - {}::DATE", "least({}, {})",
        "time_bucket(INTERVAL 7 HOUR, {})", "strftime({}, '%d %H')",
    ],
]  # fmt: skip
_QUERIES = [
    "SELECT id, {a} FROM {t} WHERE {test}",
    "SELECT id, {test} AS x FROM {t}",
    "SELECT {a} AS k, count(*), min({b}), max({b}) FROM {t} WHERE {test} GROUP BY 1",
    "SELECT {a} AS k, {other} AS l, count(DISTINCT {b}), count({b}) FROM {t} GROUP BY ALL",
    "SELECT {other} AS k, median({number}), quantile_disc({b}, 0.3), count(*) FROM {t} GROUP BY 1",
    "SELECT quantile_cont({number}, 0.75) FILTER ({test}), stddev({b}), var_pop({a}) FROM {t}",
    "SELECT id % 3, bool_or({test}), bool_and({test}), count_if({test}) FROM {t} GROUP BY 1",
    "SELECT {other} AS k, arg_max({a}, id), min_by({b}, -id) FILTER ({test}) FROM {t} GROUP BY 1",
    "SELECT {a} AS k, id % 2 AS l, grouping(l, k), count({b}), max({b}) FROM {t} WHERE {test}"
    " GROUP BY CUBE (k, l)",
    "SELECT id, k, n FROM {t} {join} (VALUES ({constant}, 1), (NULL, 2)) AS v(k, n) ON k = {a}",
    "SELECT x.id, y.id, count(*) OVER () FROM (SELECT id, {a} AS k FROM {t} WHERE {test}) AS x"
    " {join} (SELECT id, {b} AS k FROM {u}) AS y USING (k)",
    "SELECT sum({a}), avg({b}) FROM {t} WHERE {test}",
    "SELECT id, {b} FROM {t} WHERE {test} ORDER BY {a} {way}, id LIMIT 4",
    "SELECT id, coalesce({a}, {b}), CASE WHEN {test} THEN {b} ELSE {constant} END FROM {t}",
    "SELECT id FROM {t} WHERE {a} {no} IN (SELECT {b} FROM {u} WHERE {test})",
    "SELECT id FROM {t} WHERE id < 9 AND {no} EXISTS (FROM (SELECT {b} AS k FROM {u}) WHERE k={a})",
    "SELECT id, k, n FROM {t} {join} (SELECT {b} AS k, count(*) AS n FROM {u} GROUP BY 1)"
    " ON k = {a} WHERE {test}",
    "SELECT k, count(*), max(v) FROM {t} {join} (SELECT id AS k, {b} AS v FROM {u} WHERE {test})"
    " ON k = id // 2 GROUP BY k, v",
    "SELECT id FROM {t} WHERE {a} {comparison} (SELECT max({b}) FROM {u} WHERE {test})",
    "SELECT id, (SELECT min({b}) FROM {u} WHERE id < 7) AS x FROM {t}",
    "SELECT max(x), count(DISTINCT k) FROM (SELECT {a} AS k, min({b}) AS x FROM {t} GROUP BY 1)"
    " WHERE x {comparison} {constant}",
    "SELECT k, count(*), max(v) FROM (SELECT {a} AS k, id AS v FROM {t}"
    " UNION ALL SELECT {b}, 3 FROM {u} WHERE {test}) GROUP BY 1",
    "SELECT id FROM {t} QUALIFY rank() OVER (PARTITION BY {other} ORDER BY {a} {way}) <= 2"
    " ORDER BY id",
    "SELECT x.id, y.id FROM (SELECT id, {a} AS k FROM {t} WHERE id < 3) AS x"
    " {join} (SELECT id, {b} AS k FROM {u}) AS y ON y.k {comparison} x.k",
]
_TABLES = {"plain": [3, 3], "mixed": [3, 4, 9, 0, 9], "blank": [0], "empty": []}


def build(database):
    """Each table has a container for each number, which is how many of the values it draws on."""
    oracle = Oracle()
    columns = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(_TYPES))
    for table, reaches in _TABLES.items():
        statements = [f"CREATE TABLE {table} (id INTEGER, {columns})"]
        for part, reach in enumerate(reaches):
            row = ", ".join(_drawn(VALUES[t][:reach], n) for n, t in enumerate(_TYPES))
            source = f"range({part * 12}, {part * 12 + 12}) AS t(i)"
            statements.append(f"INSERT INTO {table} SELECT i, {row} FROM {source}")
        for sql in statements:
            database.task("moveout")
            oracle.execute(sql)
            database.run(sql)
        for position in (5, 10, 14, 20):  # Columns that the containers lack.
            type_ = _TYPES[position]
            sql = f"ALTER TABLE {table} ADD COLUMN d{position} {type_} DEFAULT '{VALUES[type_][3]}'"
            oracle.execute(sql)
            database.run(sql)
    return oracle


def _drawn(values, salt):
    """SQL for one of the values, or NULL."""
    return f"({values}::VARCHAR[])[(hash(i, {salt}) % {len(values) + 1})::INTEGER]"


def make_query(random):
    pick = random.choice
    type_ = pick(_TYPES)
    family = next((n for n, types in enumerate(_FAMILIES) if type_ in types), None)

    def related():
        return type_ if family is None or random.random() < 0.6 else pick(_FAMILIES[family])

    def column(of):
        position = _TYPES.index(of)
        return f"{pick('cd') if position in (5, 10, 14, 20) else 'c'}{position}"

    def value(of):
        if family is None or random.random() < 0.6:
            return column(of)
        return f"({pick(_FUNCTIONS[family]).format(column(of), column(related()))})"

    def constant():
        if family is not None and random.random() < 0.4:
            return pick(_LITERALS[family])
        of = related()
        return f"'{pick(VALUES[of])}'{pick(['', f'::{of}'])}"

    no, comparison = pick(["", "NOT"]), pick(["=", "<>", "<", "<=", ">", ">="])
    tests = [
        f"{comparison} {constant()}",
        f"{comparison} {value(related())}",
        f"{no} IN ({', '.join(constant() for _ in range(pick([1, 2, 8])))})",
        f"{no} BETWEEN {constant()} AND {constant()}",
        f"IS {no} NULL",
        f"= ANY([{', '.join(constant() for _ in range(pick([0, 1, 2, 8])))}]) IS {no} TRUE",
        f"= ANY([{constant()}, {constant()}])",
    ]
    tables = ["plain"] * 5 + ["mixed"] * 5 + ["blank", "empty"]
    return pick(_QUERIES).format(
        number=column(pick(_FAMILIES[0])),
        a=value(type_), b=value(related()), other=column(pick(_TYPES)), constant=constant(),
        test=f"{value(type_)} {pick(tests)}", no=no, comparison=comparison,
        t=pick(tables), u=pick(tables), join=pick(["JOIN", "LEFT JOIN"]),
        way=pick(["", "DESC", "NULLS FIRST", "DESC NULLS FIRST"]),
    )  # fmt: skip
