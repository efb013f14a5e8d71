"""Documents and nested tables through the whole engine: loaded, moved, merged and read back."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stylobate.errors import InputError
from stylobate.format.types import canonical_type, conform, sql_name
from stylobate.format.variant import shredder, tape
from stylobate.format.variant.plan import Limits
from tests.support import documents
from tests.support.documents import exact

NESTED_FILES = [
    path
    for path in sorted((documents.SHARED / "corpus" / "parquet-testing").glob("*.parquet"))
    if any(word in path.name for word in ("list", "nested", "impala", "repeated", "nulls.snappy"))
]


def write_lines(path, texts):
    path.write_text("".join(f"{text}\n" for text in texts))
    return path


def in_each_place(database, table, load):
    """Loads rows; gives how many copies there are, in memory, in a container and once merged."""
    load()
    yield 1
    database.task("moveout")
    yield 1
    load()
    database.task("moveout")
    database.task("mergeout")
    assert (
        database.value(f"SELECT count(*) FROM sys.containers WHERE projection = '{table}_super'")
        == 1
    )
    yield 2


def assert_documents_survive(database, path, texts):
    for copies in in_each_place(database, "t", lambda: database.run(f"COPY t FROM '{path}'")):
        found = database.run("SELECT to_json(__raw__) FROM t")[0].to_pylist()
        assert sorted(map(_key, found)) == sorted(map(_key, texts * copies))


def _key(text):
    return json.dumps(exact(text), sort_keys=True, default=str)


@pytest.mark.parametrize("case", documents.JSON_CASES, ids=lambda path: path.stem)
def test_cases_read_back_equal(database, case):
    database.run("CREATE FLEX TABLE t ()")
    assert_documents_survive(database, case, case.read_text().splitlines())
    assert database.run("SELECT * FROM t").num_columns > 0


def test_random_documents_read_back_equal(database, tmp_path):
    rng = random.Random(5)
    texts = [json.dumps({"a": documents.random_value(rng, 4)}) for _ in range(1500)]
    database.run("CREATE FLEX TABLE t () ORDER BY a.b, a")
    assert_documents_survive(database, write_lines(tmp_path / "t.jsonl", texts), texts)


def test_a_path_gives_the_same_answer_shredded_or_not(database, tmp_path, monkeypatch):
    rng = random.Random(6)
    texts = [json.dumps({"id": n, "v": documents.random_value(rng)}) for n in range(600)]
    path = write_lines(tmp_path / "t.jsonl", texts)
    for table, limits in (("whole", Limits(depth_max=0)), ("split", Limits(occurrences_min=2))):
        monkeypatch.setattr(shredder, "LIMITS", limits)
        database.run(f"CREATE TABLE {table} (doc VARIANT); COPY {table} FROM '{path}'")
        database.task("moveout")
    queries = []
    for steps in ("v", "v.a", 'v[""]', "v[0]", "v[-1].b", 'v."a.b"[1]'):
        p = f"doc:{steps}".replace('[""]', "['']")
        casts = ", ".join(f"{p}::{name}" for name in ("text", "int", "bigint", "double", "boolean"))
        queries += [
            f"SELECT doc:id, {p}, {casts}, {p}::hugeint, {p}::decimal(9,2), typeof({p}) FROM $t",
            f"SELECT doc:id FROM $t WHERE {p} > 0 OR {p} = 'x' OR {p} IS NULL",
            f"SELECT {p}, count(*), max(doc:id) FROM $t GROUP BY 1",
            f"SELECT doc:id, f.index, f.path, f.value, f.value:a::text"
            f" FROM $t, FLATTEN({p}, mode => 'array', outer => true) f",
        ]
    for sql in queries:
        answers = []
        for table, pushdown in (("whole", "on"), ("split", "on"), ("split", "off")):
            database.run(f"SET pushdown = {pushdown}")
            answers.append(sorted(map(repr, database.rows(sql.replace("$t", table)))))
        assert answers[0] and answers[0] == answers[1] == answers[2], sql


def assert_table_survives(database, path):
    expected = pq.read_table(path)
    types = [canonical_type(type_) for type_ in expected.schema.types]
    columns = ", ".join(
        f'"{n}" {sql_name(t)}' for n, t in zip(expected.column_names, types, strict=True)
    )
    database.run(f"CREATE OR REPLACE TABLE t ({columns.replace('FLOAT', 'REAL')})")
    conformed = pa.table(list(map(conform, expected.columns, types)), expected.column_names)
    for copies in in_each_place(database, "t", lambda: database.run(f"COPY t FROM '{path}'")):
        found = database.run("SELECT * FROM t")
        assert found.equals(pa.concat_tables([conformed] * copies))


@pytest.mark.parametrize("path", NESTED_FILES, ids=lambda path: path.stem)
def test_nested_parquet_files_read_back_equal(database, path):
    assert_table_survives(database, path)


def test_random_nested_tables_read_back_equal(database, tmp_path):
    rng = random.Random(7)
    types = [documents.random_type(rng, depth=4) for _ in range(8)]
    columns = [pa.array([documents.random_of_type(rng, t) for _ in range(60)], t) for t in types]
    pq.write_table(pa.table(columns, list("abcdefgh")), tmp_path / "t.parquet")
    assert_table_survives(database, tmp_path / "t.parquet")


def test_invalid_json_names_its_place_and_loads_nothing(database, tmp_path):
    path = write_lines(tmp_path / "bad.jsonl", ['{"a":1}', '{"a":2,}'])
    database.run("CREATE FLEX TABLE t ()")
    with pytest.raises(InputError, match=r"bad.jsonl, line 2.*column 8: invalid JSON"):
        database.run(f"COPY t FROM '{path}'")
    assert database.value("SELECT count(*) FROM t") == 0


def test_json_fills_the_columns_of_a_typed_table(database, tmp_path):
    texts = ['{"ID":1,"s":"","d":1.10,"l":[{"x":1}],"v":null}', '{"ID":"2","s":"NULL","v":{"k":1}}']
    path = write_lines(tmp_path / "t.jsonl", texts)
    database.run("CREATE TABLE t (id INT, s TEXT, d DECIMAL(3,2), l STRUCT(x INT)[], v VARIANT)")
    database.run(f"COPY t FROM '{path}'")
    assert database.rows("SELECT id, s, d::text, l, v FROM t ORDER BY id") == [
        (1, "", "1.10", [{"x": 1}], "null"),
        (2, "NULL", None, None, '{"k":1}'),
    ]
    assert database.rows(f"SELECT v:k::int FROM '{path}' WHERE s = 'NULL'") == [(1,)]


def test_a_load_creates_a_flex_table_with_the_given_types(database, tmp_path):
    path = write_lines(tmp_path / "t.json", ['[{"id":"7","k":1},', '{"k":2}]'])
    database.run(f"COPY t FROM '{path}' (CREATE, TYPES (id INT))")
    assert database.rows("SELECT * FROM t ORDER BY k") == [(7, 1), (None, 2)]


def test_100_000_different_keys(database, tmp_path):
    texts = [f'{{"id":{n},"key{n}":{n}}}' for n in range(100_000)]
    database.run(
        f"CREATE FLEX TABLE t (); COPY t FROM '{write_lines(tmp_path / 't.jsonl', texts)}'"
    )
    database.task("moveout")
    assert database.rows("SELECT id FROM t WHERE key77777 > 0") == [(77777,)]
    assert database.value("SELECT sum(used_bytes)::int FROM sys.containers") < sum(map(len, texts))
    with pytest.raises(InputError, match="100001 different keys"):
        database.run("SELECT * FROM t")


@pytest.fixture
def events(database):
    """Three blocks of rows, sorted by a path whose type was not known when it was named."""
    database.run("CREATE FLEX TABLE t () ORDER BY user.n")
    database.run("""
        INSERT INTO t SELECT {user: {n: i * 7919 % 150000}, text: md5(i::text), tags: [{k: i % 3}]}
        FROM range(150000) r(i)
    """)
    database.task("moveout")
    return database


def test_paths_prune_and_read_only_their_leaves(events):
    events.run("SELECT max(length(to_json(__raw__)::text)) FROM t")
    whole_bytes = events.last_query.bytes_read
    assert events.value("SELECT count(*) FROM t WHERE user.n BETWEEN 10 AND 99") == 90
    assert events.last_query.rows_scanned <= 65_536
    sql = "SELECT f.value:k::int, count(*) FROM t, FLATTEN(tags) f GROUP BY 1 ORDER BY 1"
    assert events.rows(sql) == [(0, 50_000), (1, 50_000), (2, 50_000)]
    assert 0 < events.last_query.bytes_read < whole_bytes / 10
    stored = events.rows("SELECT column_name FROM sys.column_storage WHERE used_bytes > 0")
    assert stored == [("__raw__",)]  # The sort key is one of its leaves.


def test_a_projection_of_paths_answers_queries(events):
    events.run("CREATE PROJECTION by_text AS SELECT text, user.n FROM t ORDER BY text")
    sql = "SELECT user.n FROM t WHERE text = md5('1')"
    assert events.rows(sql) == [(7919,)]
    assert events.last_query.projections == "by_text"
    events.run("""INSERT INTO t VALUES ('{"text":"new","user":{"n":-1}}')""")
    events.run("DELETE FROM t WHERE user.n = 7919")
    events.restart()
    assert events.rows("SELECT user.n FROM t WHERE text IN ('new', md5('1'))") == [(-1,)]
    assert events.last_query.projections == "by_text"


def test_expressions_of_paths_as_keys(database):
    database.run("""
        CREATE TABLE t (doc VARIANT, s STRUCT(a INT)) ORDER BY s.a DESC, doc:n::int
            SEGMENTED BY HASH(doc:n) PARTITION BY date_trunc('month', doc:ts::timestamp);
        INSERT INTO t VALUES ('{"ts":"2026-01-05","n":2}', {a: 1}), ('{"ts":"2026-02-05"}', NULL),
            ('{"ts":"2026-01-06","n":1}', {a: 1}), ('{"ts":"soon"}', {a: 0}),
            ('{"ts":"2026-01-07","n":3}', {a: 2})
    """)
    database.restart()
    database.task("moveout")
    assert database.value("SELECT count(DISTINCT partition) FROM sys.containers") >= 2
    assert database.value("SELECT drop_partitions('t', '2026-02-01', '2026-03-01')") == 1
    assert database.rows("SELECT doc:n::int FROM t WHERE s.a > 0") == [(3,), (1,), (2,)]


def test_fields_keys_and_membership_are_tested_in_the_scan(database):
    database.run("CREATE TABLE t (s STRUCT(a INT, b TEXT), m MAP(TEXT, INT), l TEXT[])")
    for condition in ("s.a = 1", "m['k'] > 1", "list_contains(l, 'x')", "'x' IN l"):
        plan = database.explain(f"SELECT s.b FROM t WHERE {condition}")
        assert "Left to DuckDB" not in plan and "pushed down: no filter" not in plan


def test_a_parameter_types_the_path_beside_it(database):
    database.run(
        """CREATE TABLE t (doc VARIANT); INSERT INTO t VALUES ('{"v":9}'), ('{"v":"x"}')"""
    )
    sql = "SELECT doc:v FROM t WHERE doc:v < $1"
    assert (database.rows(sql, 10), database.rows(sql, "10")) == ([("9",)], [])


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_a_sorted_load_reads_its_keys_from_the_readers_tokens(
    database, tmp_path, monkeypatch, separators
):
    values = [
        {"k": n * 7919 % 40_000, "l": [n / 4] * (n % 3), f"r{n % 999}": n} for n in range(40_000)
    ]
    texts = [json.dumps(value, separators=separators) for value in values]
    path = write_lines(tmp_path / "a.jsonl", texts)
    counts, tokenise = [], tape.Tape.__init__

    def counting(self, text, starts, ends):
        counts.append(len(starts))
        tokenise(self, text, starts, ends)

    monkeypatch.setattr(tape.Tape, "__init__", counting)
    database.run(f"CREATE FLEX TABLE t () ORDER BY k; COPY t FROM '{path}'")
    assert 2 <= sum(counts) / len(texts) < 2.2
    expected = [(documents.compact(value),) for value in sorted(values, key=lambda v: v["k"])]
    assert database.rows("SELECT __raw__ FROM t") == expected
    assert database.rows("SELECT __raw__ FROM t WHERE k % 1000 = 7") == expected[7::1000]
    rare = [(value.get("r5"),) for value in values if value["k"] % 2]
    assert sorted(database.rows("SELECT r5 FROM t WHERE k % 2 = 1"), key=str) == sorted(
        rare, key=str
    )
