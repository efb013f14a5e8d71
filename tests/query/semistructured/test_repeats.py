"""What is kept between queries: lowered templates, and values that were put together."""

import json

import pytest

from stylobate.errors import InputError
from stylobate.query.semistructured import lowering
from stylobate.scan import assembled

BIG = 2**53
VALUES = [1, 2, 2.5, -3, BIG, BIG + 1, 2**31, 2**70, "2", "x", "2024-01-02", None, True, [1, 3]]
LITERALS = [
    "1", "2", "-3", "2.5", "2.50", "'2'", "'x'", "'it''s'", "2147483648", "-2147483648",
    f"{BIG}", f"{BIG + 1}", f"{BIG + 2}", f"{2**70}", f"{2**70 + 1}",
]  # fmt: skip
QUERIES = [
    "SELECT doc:id FROM t WHERE doc:v = #",
    "SELECT doc:id FROM t WHERE doc:v >= # AND doc:id < 12",
    "SELECT doc:id FROM t WHERE doc:v IN (#, #)",
    "SELECT doc:id FROM t WHERE doc:v BETWEEN # AND #",
    "SELECT doc:id, doc:v > # FROM t",
    "SELECT doc:v = # AS same, count(*) FROM t GROUP BY 1",
    "SELECT count(*) FILTER (WHERE doc:v = #) FROM t",
    "SELECT doc:id FROM t WHERE doc:id > 3 AND doc:id IN (SELECT doc:id FROM t WHERE doc:v <> #)",
    "SELECT doc:id, f.value FROM t, FLATTEN(doc:v) f WHERE f.value > #",
    "SELECT doc:id, row_number() OVER (ORDER BY doc:id) AS n FROM t WHERE doc:v < #",
]


@pytest.fixture
def mixed(database):
    database.run("CREATE TABLE t (doc VARIANT); SET result_cache = off")
    for number, value in enumerate(VALUES):
        database.run("INSERT INTO t SELECT parse_json($1)", json.dumps({"id": number, "v": value}))
    database.task("moveout")
    return database


def outcome(database, sql):
    try:
        rows = database.run(sql)
    except InputError as error:
        return error.sqlstate
    return rows.schema, sorted(map(repr, rows.to_pylist()))


@pytest.mark.parametrize("query", QUERIES)
def test_a_template_answers_as_the_text_itself_does(mixed, query):
    for literal in LITERALS:
        sql = query.replace("#", literal)
        # No literal is lifted from a text with a comment.
        assert outcome(mixed, sql) == outcome(mixed, f"{sql} /**/"), sql


def test_other_literals_of_a_kind_are_not_lowered_again(mixed, monkeypatch):
    sql = "SELECT doc:id::int FROM t WHERE doc:id = {}"
    assert mixed.rows(sql.format(3)) == [(3,)]
    monkeypatch.delattr(lowering, "Queries")
    assert mixed.rows(sql.format(4)) == [(4,)]


def test_literals_whose_values_count_are_not_shared(mixed):
    sql = "SELECT count(*) FROM t, FLATTEN(doc, path => '{}')"
    assert [mixed.value(sql.format(path)) for path in ("v", "id", "v")] == [2, 0, 2]
    sql = "SELECT doc:id::int FROM t WHERE doc:v = DATE '{}'"
    assert outcome(mixed, sql.format("never")) == outcome(mixed, sql.format("never") + " /**/")
    assert mixed.rows(sql.format("2024-01-02")) == [(10,)]


def test_kept_runs_give_any_range_of_rows(database, monkeypatch):
    monkeypatch.setattr(assembled, "RUN_ROWS", 16)
    database.run("""
        CREATE TABLE t (id INT, l TEXT[], doc VARIANT) ORDER BY id;
        INSERT INTO t SELECT i, if(i % 7 > 0, ['a' || i], NULL), {n: i} FROM range(100) r(i)
    """)
    database.task("moveout")
    for low, high, gap in ((0, 99, 101), (5, 70, 4), (17, 31, 101), (90, 99, 3), (40, 41, 101)):
        sql = f"FROM t WHERE id BETWEEN {low} AND {high} AND id % {gap} <> 1"
        wanted = [i for i in range(low, high + 1) if i % gap != 1]
        expected = [(i, [f"a{i}"] if i % 7 else None, f'{{"n":{i}}}') for i in wanted]
        assert database.rows(sql) == expected


def test_any_of_a_stored_list_is_tested_by_the_scan(database):
    database.run("""
        CREATE TABLE t (id INT, tags TEXT[]) ORDER BY id;
        INSERT INTO t VALUES (1, ['x', NULL]), (2, ['y', NULL]), (3, []), (4, NULL), (5, ['y'])
    """)
    database.task("moveout")
    sql = "SELECT id FROM t WHERE 'x' = ANY(tags) OR id = 5"
    assert database.rows(sql) == [(1,), (5,)]
    assert database.explain(sql).startswith("Scan t")
    assert database.rows("SELECT id FROM t WHERE NOT 'x' = ANY(tags) ORDER BY 1") == [
        (3,), (4,), (5,),
    ]  # fmt: skip
