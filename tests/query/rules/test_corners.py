"""Queries at the edges of what the rules understand give stock DuckDB's rows, or its refusal."""

import duckdb
import pytest

from stylobate.errors import StylobateError
from stylobate.query.rules import reduction
from tests.query.rules.fuzzing import build
from tests.support.engine import Database, rows_of

SETUP = [
    "CREATE TABLE nothing (id INTEGER, day DATE, ts TIMESTAMP, u UHUGEINT, flag BOOLEAN)",
    "CREATE TABLE nans AS SELECT unnest([1, 'nan', -('nan'::DOUBLE)]::DOUBLE[]) AS x",
    "CREATE TABLE ends (n BIGINT, half BIGINT, one INTEGER, ts TIMESTAMP, f REAL, d DOUBLE,"
    ' names VARCHAR[], "٣" INTEGER)',
    "INSERT INTO ends VALUES (-9223372036854775808, 0, 1, 'infinity', NULL, 0, ['a'], 1),"
    " (NULL, 1, 1, 'infinity', 0.5, NULL, [], 1)",
    "INSERT INTO ends VALUES (9223372036854775807, 9223372036854775807, 1, NULL, NULL, NULL, NULL,"
    " 3)",
    "CREATE TABLE structs AS SELECT {'a': 1, 'b': 2} AS s",
    'CREATE TABLE "facts 1" AS SELECT 1 AS z',
    "INSERT INTO ends VALUES (3, 2, 1, 'infinity', 2, -0.0::DOUBLE, ['b'], 1)",
]
ONE_SHOP = "facts JOIN shops s ON s.id = shop WHERE s.name = 'shop 3'"


def nested(inner, outer, depth):
    for _ in range(depth):
        inner = outer.format(inner)
    return inner


def chain_of_ctes(count):
    step = "c{0} AS (SELECT a.id FROM c{1} a JOIN c{1} b ON a.id = b.id GROUP BY 1)"
    steps = ", ".join(step.format(n + 1, n) for n in range(count))
    return f"WITH c0 AS (SELECT id FROM regions), {steps} SELECT count(*) FROM c{count}"


def arms(count):
    return " ".join(f"WHEN qty = {n} THEN {n * 2}" for n in range(count))


# Several queries in one entry share a plan.
QUERIES = [
    "SELECT qty > 5 AS k, count(*) FROM facts GROUP BY qty > 5"
    "; SELECT qty > 5 AS k, count(*) FROM facts GROUP BY qty > 6",
    "SELECT count(*) FROM facts GROUP BY qty BETWEEN 1 AND 50"
    " HAVING qty BETWEEN 1 AND 50 AND count(*) > 1",
    "SELECT shop + sum(qty) FROM facts GROUP BY ALL",
    "FROM (SELECT count(*) > 5 FROM facts); FROM (SELECT count(*) > 6 FROM facts)",
    "SELECT (SELECT max(id) FROM shops WHERE region = r.id AND id > 5) FROM regions r"
    "; SELECT (SELECT max(id) FROM shops WHERE region = r.id AND id > 6) FROM regions r",
    "SELECT c FROM (FROM regions JOIN (SELECT id, id AS x, tag FROM shops) USING (id)) t(a, b, c)",
    "SELECT count(*) AS n FROM ends WHERE one = ٣",
    "SELECT * FROM regions JOIN (SELECT id, id AS again FROM shops) USING (id)",
    "SELECT * FROM (SELECT id, id AS again FROM regions) JOIN shops USING (id)",
    "SELECT to_json(t)::VARCHAR FROM (SELECT count(*), max(qty) + 1 FROM facts) t",
    "SELECT t::VARCHAR FROM (SELECT count(*) > 5 FROM facts) t"
    "; SELECT t::VARCHAR FROM (SELECT count(*) > 6 FROM facts) t",
    "SELECT t::VARCHAR FROM (SELECT (SELECT max(id) FROM shops)) t",
    f"SELECT t::VARCHAR FROM (SELECT (SELECT entropy(shop) FROM {ONE_SHOP})) t",
    "SELECT t::VARCHAR FROM (SELECT COLUMNS('id') + (SELECT max(id) FROM shops) FROM regions) t",
    'WITH "Scan 1"(c0) AS (FROM range(1)) SELECT n, rank() OVER ()'
    " FROM (SELECT count(*) AS n FROM facts)",
    f'SELECT count(*), (SELECT entropy(1) + count(*) FROM "facts 1") FROM {ONE_SHOP}',
    "SELECT ts + INTERVAL 3000000 HOUR, ts - INTERVAL '1 day -3 microseconds' FROM facts",
    "SELECT time_bucket(to_seconds(1e10), ts) FROM facts",
    "SELECT ts + span FROM facts, (VALUES (1, to_hours(3000000))) v(k, span) WHERE k = id",
    "SELECT count(*) FROM facts UNION ALL BY NAME SELECT max(id) FROM facts",
    *(
        "SELECT max(x) = 149, count(*) OVER (ORDER BY 1) FROM (SELECT qty AS x FROM facts"
        f" UNION ALL (SELECT {nothing} FROM shops ORDER BY id LIMIT 3))"
        for nothing in ("NULL", "CASE WHEN id > 3 THEN NULL END", "(SELECT max(NULL) FROM shops)")
    ),
    "SELECT max(x) = 149 FROM (SELECT qty AS x FROM facts"
    " UNION ALL SELECT n FROM (SELECT NULL AS n FROM shops LIMIT 3))",
    "SELECT id, (SELECT qty FROM facts WHERE shop = s.id) AS q FROM shops s",
    "SELECT count(*) AS c, 1 FROM ((SELECT min(id) FROM shops) NATURAL JOIN"
    " (SELECT min(id), 5 FROM regions))",
    "SELECT CASE WHEN id = 1 THEN 0.25 WHEN id = 2 THEN '1.5' ELSE 2 END FROM regions",
    "SELECT CASE WHEN n = 3 THEN d WHEN half = 1 THEN f ELSE 0.1 END FROM ends",
    "SELECT coalesce(d + 1, f, 0.1) FROM ends",
    "SELECT count(*) FROM facts WHERE qty BETWEEN '1.4' AND 20.5",
    "SELECT count(*) FROM facts WHERE day BETWEEN '2024-03-10 12:00' AND TIMESTAMP '2024-04-01'",
    "SELECT count(*) FROM facts WHERE big BETWEEN 4611686018427387905 AND 1e30",
    "SELECT count(*) FROM facts WHERE qty IN ('1.4', 20.5)",
    "SELECT [1, 2], {'a': 1}, INTERVAL 1 DAY, NULL, id FROM regions",
    "SELECT count(*) FROM facts WHERE '5.4' BETWEEN price AND shop",
    "SELECT isnan(sum(x)), count(DISTINCT x), count(*) FILTER (x * 2 > 5) FROM nans WHERE x > 1",
    "SELECT count(*) FROM nans GROUP BY x",
    "SELECT 1 FROM regions HAVING true",
    "SELECT shop, count(*) FROM facts GROUP BY 1 HAVING 1 = 1",
    "SELECT id AS r FROM regions r WHERE r::VARCHAR <> '1'",
    "SELECT to_json(struct_pack(id, name))::VARCHAR FROM regions",
    "SELECT row(id, 1)::VARCHAR, x::VARCHAR FROM (SELECT id, row(id) AS x FROM regions LIMIT 9)",
    "SELECT typeof(x) FROM (SELECT NULL AS x FROM regions)",
    "SELECT x::VARCHAR FROM (SELECT format('POINT(1 {})', id)::GEOMETRY x FROM regions LIMIT 9)",
    "SELECT [1, 2], count(*) FROM regions",
    "SELECT id, map([1], [2]), (SELECT names FROM ends WHERE n = 3) FROM regions",
    "SELECT '101'::BIT::VARCHAR, '101'::BIT IS NULL, id FROM regions",
    "SELECT min(id::BIGNUM)::VARCHAR, max(id::BIT)::VARCHAR FROM regions",
    "SELECT count(DISTINCT id::VARIANT), max(('12:00:00+0' || id)::TIMETZ)::VARCHAR FROM regions",
    "SELECT typeof(x) FROM (SELECT array_value(id, id) AS x FROM regions LIMIT 2)",
    "SELECT count(NULL), sum(NULL), min(NULL), avg(NULL), min('a'), sum(1) FROM facts",
    "SELECT count(*) FROM (SELECT NULL AS x, id FROM regions) WHERE x = 'a' OR x IS NULL",
    "SELECT avg(day), avg(ts) FROM nothing",
    "SELECT sum(u), sum(flag) FROM nothing",
    "SELECT avg(ts) FROM facts WHERE id < 0",
    "SELECT 200, max(qty)::TINYINT FROM facts WHERE qty < 99 GROUP BY 1",
    "SELECT 1, (max(qty) - 22)::TINYINT + 1 FROM facts GROUP BY 1",
    "SELECT n, count(*) FROM ends GROUP BY 1",
    "SELECT count(DISTINCT n) FROM ends",
    "SELECT one, half, count(*) FROM ends GROUP BY 1, 2",
    "SELECT ts::DATE, year(ts), count(*) FROM ends GROUP BY ALL",
    "SELECT count(*) FROM ends GROUP BY d, d::VARCHAR",
    "SELECT half * 0.0::DOUBLE, half * -0.0::DOUBLE FROM ends",
    "SELECT id / 0, id // 0, id % 0, id / 0.0 FROM regions",
    "SELECT id / (id - 1) FROM regions",
    "SELECT weight * 1e308 FROM items",
    "SELECT count(*) FROM facts JOIN ends ON '[' || tag || ']' = names",
    "SELECT count(*) FROM facts WHERE '[' || tag || ']' IN (SELECT names FROM ends LIMIT 9)",
    f"SELECT sum(CASE {arms(400)} END) FROM facts",
    f"SELECT sum(coalesce({', '.join(['qty', 'shop'] * 600)})) FROM facts",
    f"SELECT count(*) FROM facts WHERE {' OR '.join(f'qty = {n * 3}' for n in range(300))}",
    f"SELECT sum({' + '.join(['id'] * 150)}) FROM facts",
    f"SELECT sum(id) FROM ({nested('FROM regions', 'SELECT id + id AS id FROM ({})', 30)})",
    f"SELECT {nested('id > 2', '({}) = (id > 1)', 30)} AS x FROM regions",
    f"SELECT sum({nested('qty', 'abs({} - 1)', 30)}) FROM facts",
    f"SELECT sum({nested('qty', 'greatest(shop, {})', 30)}) FROM facts",
    chain_of_ctes(18),
    # An aggregate makes its SELECT one group, wherever it stands.
    "SELECT count(*) OVER (PARTITION BY max(qty)) FROM facts",
    "SELECT max(max(qty)) OVER () FROM facts WHERE id < 0",
    "SELECT count(*) OVER () FROM facts QUALIFY max(id) > 0",
    "SELECT (SELECT name FROM shops WHERE id = max(f.shop)) AS n FROM facts f",
    "SELECT (SELECT sum(n) FROM shops) AS x FROM regions, (SELECT 2 AS n)",
    "SELECT count(*) OVER () FROM shops UNION ALL SELECT 1 ORDER BY count(*) OVER ()",
    "SELECT max(COLUMNS(*)) OVER () FROM regions",
    "SELECT COLUMNS(*) + (SELECT max(COLUMNS(*)) FROM range(3)) FROM (SELECT id FROM regions)",
    "SELECT sum(n) FROM (SELECT count(*) OVER (PARTITION BY tag) AS n FROM facts)",
    "SELECT tag, sum((SELECT qty FROM facts WHERE shop = s.id)) AS x FROM shops s GROUP BY 1",
    "SELECT (SELECT count(*) FROM facts WHERE shop = s.id) > 3 AS busy, count(*) FROM shops s"
    " GROUP BY (SELECT count(*) FROM facts WHERE shop = s.id) > 3",
    "SELECT reverse(tag) AS tag FROM facts GROUP BY facts.tag"
    " ORDER BY tag COLLATE NOCASE DESC, count(*) LIMIT 2",
    "SELECT * FROM regions ANTI JOIN structs ON s.a = id",
]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("corners"))
    oracle = build(database, 600)
    for sql in SETUP:
        oracle.execute(sql)
        database.run(sql)
        database.task("moveout")
    yield database, oracle
    database.close()


@pytest.mark.parametrize("queries", QUERIES, ids=lambda sql: sql[:70])
def test_corner(both, queries, monkeypatch):
    monkeypatch.setattr(reduction, "ROWS_MIN", 0)
    monkeypatch.setattr(reduction, "_REDUCTION_MIN", 1)
    database, oracle = both
    for sql in queries.split("; "):
        try:
            oracle.execute(f"CREATE OR REPLACE TEMP TABLE tried AS {sql}")
        except duckdb.Error:
            with pytest.raises(StylobateError):
                database.run(sql)
        else:
            oracle.assert_same(database.run(sql), sql)


def test_an_integer_parameter_keeps_its_type_as_a_literal_does_not(both):
    database, oracle = both
    sql = "SELECT coalesce(qty, $1) AS x FROM facts"
    for value in (None, 1, -(2**31), 2**31, 2**63):
        oracle.assert_same(database.run(sql, value), sql, [value], note=repr(value))


@pytest.mark.parametrize("pushdown", ["on", "off"])
def test_a_date_cut_to_the_hour_is_its_midnight(database, pushdown):
    database.run("CREATE TABLE d AS SELECT DATE '2024-03-09' + i::INT AS day FROM range(3) AS t(i)")
    database.run(f"SET pushdown = {pushdown}")
    for test, count in {"> DATE": 1, "<= TIMESTAMP": 2, "= TIMESTAMP": 1}.items():
        sql = f"SELECT count(*) FROM d WHERE date_trunc('hour', day) {test} '2024-03-10'"
        assert database.value(sql) == count


def test_a_query_left_partly_to_duckdb_has_its_own_literals_on_each_run(database):
    database.run("CREATE TABLE r AS SELECT i, i % 5 AS k FROM range(100) AS t(i)")
    sql = """SELECT k, n > {0}, '$1' = '{1}', rank() OVER (ORDER BY k) + $1 AS place
        FROM (SELECT k, count(*) AS n FROM r WHERE i < {2} GROUP BY k) WHERE k >= -{0} AND k < 1"""
    first = database.run(sql.format(3, "it''s", 10), 7)
    second = database.run(sql.format(4, "$1", 50), 8)
    assert rows_of(first) == [(0, False, False, 8)]
    assert rows_of(second) == [(0, True, True, 9)]
    assert second.column_names[1] == "(n > 4)"


@pytest.mark.parametrize(
    ("type_", "first", "second", "read"),
    [
        ("INTEGER", "1", "2", "q"),
        ("INTEGER", "NULL", "2", "q"),
        ("INTEGER[]", "[1]", "[2]", "q[1]"),
        ("VARIANT", """'{"a": "x"}'::JSON""", """'{"a": 2}'::JSON""", "q.a::VARCHAR"),
    ],
)
def test_a_column_that_was_rolled_back_leaves_no_default(database, type_, first, second, read):
    database.run("CREATE TABLE r AS FROM range(3)")
    database.task("moveout")
    sql = f"SELECT {read}, count(*) FROM r GROUP BY 1"
    database.run(f"BEGIN; ALTER TABLE r ADD q {type_} DEFAULT {first}; {sql}; ROLLBACK")
    database.run(f"ALTER TABLE r ADD q {type_} DEFAULT {second}")
    assert [(int(value), count) for value, count in database.rows(sql)] == [(2, 3)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT x FROM z WHERE x <= 0 GROUP BY x",
        "SELECT DISTINCT x::REAL FROM z",
        "SELECT round(x), count(*) FROM z WHERE x <= 0 GROUP BY 1",
        "SELECT ceil(x - 0.5), count(DISTINCT k) FROM z WHERE x <= 0 GROUP BY 1",
        "SELECT k * -0.0::DOUBLE, median(k) FROM z GROUP BY 1",
        "SELECT round(k / -100, 1) FROM z GROUP BY 1",
        "SELECT round(k / 100) FROM z GROUP BY 1",
    ],
)
def test_a_group_of_zeros_keeps_their_sign(database, sql):
    setup = "CREATE TABLE z AS FROM (VALUES (1, -0.0::DOUBLE), (2, -0.25), (3, 7)) AS v(k, x)"
    database.run(setup)
    expected = duckdb.connect().execute(setup).execute(sql).fetchall()
    assert sorted(map(repr, database.rows(sql))) == sorted(map(repr, expected))
