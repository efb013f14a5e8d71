"""Searches and functions on text that seldom repeats give stock DuckDB's rows."""

import duckdb
import pytest

from stylobate.scan import unique_text
from tests.support.engine import Database
from tests.support.oracle import Oracle

NOTES = """CREATE TABLE notes AS SELECT i AS id, i % 50 AS kind, if(i % 13 = 0, NULL,
  ['Kelvin', '\u212aELVIN', 'İzmir', 'IZMIR', 'Münster', 'MÜNSTER', 'a_b', '@[`{'][1 + i % 8]
    || ' ' || i) AS note FROM range(200000) AS t(i)"""
PATTERNS = ["kel%", "%\u212aEL%", "iZ%7", "%ÜN%", "m_nster 1_", "a_b%", "@[`{ 7", "`{@[%", "%", ""]
TESTS = ["note ILIKE {}", "note NOT ILIKE {}", "lower(note) LIKE {}", "NOT note LIKE {}"]
MATCHES = "regexp_matches(note, '[MI].*77')"


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    database, oracle = Database(tmp_path_factory.mktemp("text")), Oracle()
    for run in (database.run, oracle.execute):
        run(NOTES)
        run("INSERT INTO notes VALUES (-1, 7, 'kelvin'), (-2, 7, ''), (-3, 7, 'İ 77')")
    yield database, oracle
    database.close()


def test_only_two_letters_past_ascii_have_their_lower_case_in_it():
    letters = "SELECT chr(if(i // 2048 = 27, 128, i)::INT) c FROM range(128, 1114112) t(i)"
    found = duckdb.sql(f"SELECT c, lower(c) FROM ({letters}) WHERE unicode(lower(c)) < 128")
    assert dict(found.fetchall()) == {"\u212a": "k", "İ": "i"}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_search(both, pattern):
    database, oracle = both
    for test in TESTS:
        sql = f"SELECT count(*), sum(id) FROM notes WHERE {test.format(repr(pattern))}"
        oracle.assert_same(database.run(sql), sql)


@pytest.mark.parametrize(
    ("sql", "values_max"),
    [
        (f"SELECT count(*) FROM notes WHERE kind = 7 AND {MATCHES}", 4100),
        (f"SELECT count(*) FROM notes WHERE kind = 7 AND id % 2 = 0 AND {MATCHES}", 4100),
        ("SELECT left(note, 2), max(length(note)) FROM notes WHERE kind < 3 GROUP BY 1", 25_000),
        ("SELECT sum(id), sum(length(note)) FROM notes WHERE kind < 3", 12_100),
        ("SELECT id % 9973, sum(id), max(length(note)) FROM notes WHERE kind = 7 GROUP BY 1", 4100),
        (f"SELECT id * id, count(*) FILTER ({MATCHES}) FROM notes WHERE kind = 7 GROUP BY 1", 4100),
        ("SELECT max(id), arg_max(kind, length(note)) FROM notes WHERE kind = 7", 4100),
        ("SELECT count(*) FROM notes WHERE note LIKE '%ster 1_7%'", 60_000),
        (f"SELECT id FROM notes WHERE {MATCHES} ORDER BY id DESC LIMIT 3", 70_000),
        (f"SELECT count(*) FROM (FROM notes WHERE {MATCHES} LIMIT 3)", 0),
        (f"SELECT count(*) FROM notes WHERE kind = 7 OR {MATCHES}", 200_003),
    ],
)
def test_a_function_is_worked_out_only_for_the_rows_that_need_it(
    both, sql, values_max, monkeypatch
):
    def counting(*arguments):
        results.append(results_for(*arguments))
        return results[-1]

    (database, oracle), results, results_for = both, [], unique_text.results_for
    monkeypatch.setattr(unique_text, "results_for", counting)
    oracle.assert_same(database.run(sql), sql)
    assert sum(map(len, results)) <= values_max


def test_a_function_of_unique_text_does_not_send_a_join_to_duckdb(both):
    database, oracle = both
    for run in (database.run, oracle.execute):
        run("CREATE TABLE kinds AS SELECT i AS kind, i % 3 AS family FROM range(40) t(i)")
    sql = "SELECT left(note, 2), family, count(*) FROM notes JOIN kinds USING (kind) GROUP BY ALL"
    oracle.assert_same(database.run(sql), sql)
    assert "DuckDB" not in database.explain(sql)
