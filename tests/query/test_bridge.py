"""The contract with DuckDB's private modules, and the sandbox."""

from contextlib import closing
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

from stylobate.catalog.options import StoreOptions
from stylobate.errors import CorruptionError, StylobateError
from stylobate.query.execution import Execution
from stylobate.query.relations import ArrowRelation
from stylobate.query.select.binding import bind
from stylobate.query.select.plan import plan
from stylobate.query.select.request_text import text_of
from stylobate.query.select.run import run_plain
from stylobate.query.tokens import TableName
from stylobate.runtime.memory import MemoryBudget
from stylobate.scan.request import conjuncts
from tests.support.engine import Database


class Spy(ArrowRelation):
    """Accepts every filter and applies none, which shows that DuckDB does not filter again."""

    def __init__(self):
        super().__init__(pa.table({"a": [1, 2, 3], "b": ["x", "y", "z"], "c": [0.5, 1.5, 2.5]}))
        self.reads = []

    def accepts(self, predicate):
        return True

    def read(self, columns, predicate):
        names = [column.name for column in columns]
        self.reads.append((names, sorted(map(text_of, conjuncts(predicate)))))
        return super().read(columns, predicate)


@pytest.fixture
def execution(database):
    with closing(Execution(database.session, ())) as execution:
        yield execution


def query_on(execution, sql, relation):
    return bind(execution, sql, {TableName("", "t"): relation})


@pytest.mark.parametrize(
    ("where", "pushed"),
    [
        ("a > 2", ["a > 2"]),
        ("5 <> a AND c IS NOT NULL", ["a <> 5", "c IS NOT NULL"]),
        ("a BETWEEN 7 AND 9", ["a <= 9", "a >= 7"]),
        ("a IN (5, 9)", ["a IN (5, 9)"]),
        ("a < 0 OR a > 7", ["(a < 0 OR a > 7)"]),
    ],
)
def test_duckdb_offers_columns_and_filters_on_every_run(execution, where, pushed):
    for _ in range(2):
        spy = Spy()
        rows = run_plain(execution, query_on(execution, f"SELECT b FROM t WHERE {where}", spy))
        assert rows.read_all().column(0).to_pylist() == ["x", "y", "z"]
        assert spy.reads == [(["b"], pushed)]


def test_the_plan_tells_each_scans_source_and_request(execution):
    given = {TableName("", "t"): Spy(), TableName("", "u"): Spy()}
    query = bind(execution, "SELECT t.a FROM t JOIN u USING (c) WHERE u.b = 'x\ny'", given)
    scans = {step.relation: step.request for step in plan(execution, query).walk() if step.request}
    assert [column.name for column in scans["t"].columns] == ["a", "c"]
    assert text_of(scans["t"].predicate) == "(true)"
    assert text_of(scans["u"].predicate) == "(b = 'x\ny')"


def test_a_batch_in_another_layout_is_not_misread(execution):
    class Coded(Spy):
        def read(self, columns, predicate):
            yield pa.record_batch([pa.array(["p", "q"]).dictionary_encode()], ["b"])

    rows = run_plain(execution, query_on(execution, "SELECT b FROM t", Coded()))
    assert rows.read_all().column(0).to_pylist() == ["p", "q"]


def test_a_stream_may_have_narrow_decimals_and_a_new_dictionary_in_each_batch(execution):
    def batch(number):
        words = pa.array([f"w{number}", None, "same"], pa.large_string()).dictionary_encode()
        prices = pa.array([Decimal(number) / 100, None, Decimal(-1)], pa.decimal32(9, 2))
        return pa.record_batch([words, prices], ["w", "p"])

    class Compact(ArrowRelation):
        def read_compact(self, columns, predicate):
            return map(batch, range(500))

    declared = pa.schema({"w": pa.large_string(), "p": pa.decimal128(9, 2)})
    query = query_on(
        execution, "SELECT w, sum(p) FROM t GROUP BY w", Compact(declared.empty_table())
    )
    found = run_plain(execution, query).read_all()
    assert found.schema.types[0] == pa.large_string()
    assert dict(zip(*found.to_pydict().values(), strict=True)) == {
        **{f"w{number}": Decimal(number) / 100 for number in range(500)},
        None: None,
        "same": -500,
    }


def test_approximate_aggregates_are_close(database):
    database.run("CREATE TABLE n AS SELECT i, i % 5000 AS k FROM range(100000) AS t(i)")
    [(middle, count)] = database.rows(
        "SELECT approx_percentile(i, 0.5), approx_count_distinct(k) FROM n"
    )
    assert middle == pytest.approx(50_000, rel=0.02)
    assert count == pytest.approx(5000, rel=0.3)


def test_a_sources_error_keeps_its_type(execution):
    class Damaged(Spy):
        def read(self, columns, predicate):
            yield from super().read(columns, predicate)
            raise CorruptionError("page 7 is damaged")

    with pytest.raises(CorruptionError, match=r"^page 7 is damaged$"):
        run_plain(execution, query_on(execution, "SELECT sum(a) FROM t", Damaged())).read_all()


def test_a_fatal_error_in_duckdb_ends_only_its_statement(database):
    with pytest.raises(StylobateError), database.engine.database.connection("") as connection:
        connection.cursor.execute("CREATE TABLE marker (a INTEGER)")
        raise duckdb.FatalException("FATAL Error: simulated")
    with database.engine.database.connection("") as connection:
        assert connection.cursor.execute("SHOW TABLES").fetchall() == []
    assert database.value("SELECT current_user") == "tester"


@pytest.mark.parametrize("source", ["t a, t b", "range(1500) a(i), t b"])
def test_both_duckdbs_spill_and_clean_up(tmp_path, source):
    with closing(Database(tmp_path, StoreOptions(MemoryBudget(200 << 20)))) as database:
        database.run("CREATE TABLE t AS FROM range(1500) r(i)")
        ranks = f"SELECT row_number() OVER (ORDER BY hash(a.i, b.i), a.i, b.i) AS n FROM {source}"
        assert database.value(f"SELECT max(n) FROM ({ranks})") == 1500**2
        assert len(list((tmp_path / "spill").iterdir())) == 1
    assert not list((tmp_path / "spill").iterdir())


def test_sql_reaches_no_file_and_no_shared_state(database, tmp_path):
    secret, written = tmp_path / "secret.csv", tmp_path / "written.csv"
    secret.write_text("a\n1\n")
    database.run("CREATE TABLE t (a INTEGER); FROM t")
    session = database.connect("guest", is_superuser=False)
    for sql in [
        f"FROM read_csv('{secret}')",
        f"FROM '{secret}'",
        f"SELECT (SELECT count(*) FROM glob('{tmp_path}/*'))",
        f"WITH a AS (COPY (SELECT 1) TO '{written}') SELECT 1",
        "WITH a AS (DELETE FROM t RETURNING *) SELECT 1",
        "FROM query('SELECT 1')",
        "FROM query_table('t')",
        "FROM duckdb_settings()",
        "FROM duckdb_views",
        "FROM temp.main.t",
        "FROM (SHOW ALL TABLES)",
        "SELECT stylobate_volatile_call(0, ['make_ahm_now'])",
        "SELECT make_ahm_now()",
        "FROM check_store()",
        f"FROM backup_store('{written}')",
        f"ATTACH '{written}'",
        "SET enable_external_access = true",
        "PRAGMA version",
        "CREATE MACRO sum(x) AS 0",
    ]:
        with pytest.raises(StylobateError):
            session.run(sql)
    with pytest.raises(StylobateError, match="one query"):
        session.execute("SELECT 1; CREATE TABLE u (a INTEGER)")
    assert not written.exists()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT INTERVAL 3000001 HOUR",
        "PIVOT (SELECT 'a' AS k, max(hours) AS h FROM spans) ON k USING max(to_hours(h + 1))",
        "SELECT to_hours(sum(hours)::BIGINT) FROM spans",
        "SELECT max(hour) * 3000001 FROM (SELECT INTERVAL 1 HOUR AS hour FROM spans)",
        "SELECT (SELECT max(span) FROM (SELECT to_hours(hours + 1) AS span FROM spans))",
    ],
)
def test_an_interval_of_centuries_of_hours_keeps_its_length(database, sql):
    database.run("CREATE TABLE spans AS SELECT unnest([3000000, 1]) AS hours")
    database.run(f"CREATE TABLE kept AS {sql}")
    for query in (sql, "FROM kept"):
        assert database.value(query) == pa.MonthDayNano([0, 125_000, 3600 * 10**9])


@pytest.mark.parametrize(
    "shape",
    [
        "[[{}, NULL], NULL, []]",
        "[{}]::INTERVAL[1]",
        "[{{'a': 1, 'b': [{{'c': {}}}]}}, NULL]",
        "(1, {})",
        "map {{{0}: [{0}]}}",
        "union_value(b := {})::UNION(a INTEGER, b INTERVAL)",
    ],
)
def test_so_does_one_inside_a_nested_value(database, shape):
    long, equal = "to_hours(3000001)", "INTERVAL '125000 days 1 hour'"
    expected = duckdb.sql(f"SELECT {shape.format(equal)}").to_arrow_table()[0][0].as_py()
    assert database.value(f"SELECT {shape.format(long)}") == expected
