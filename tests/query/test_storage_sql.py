"""The SQL that DuckDB does not have: layouts, projections, history, EXPLAIN and system tables."""

import re
from datetime import UTC, datetime

import pytest
from prometheus_client import REGISTRY

from tests.support.engine import rows_of, sqlstate_of


@pytest.fixture
def sales(database):
    database.run(
        """CREATE TABLE sales (id BIGINT, shop VARCHAR, ts TIMESTAMP) ORDER BY id;
        INSERT INTO sales SELECT i, 'shop ' || i % 50,
          TIMESTAMP '2026-01-01' + to_seconds(i * 7919 % 200000) FROM range(200000) t(i)"""
    )
    return database


def test_column_types_lose_nothing_silently(database):
    database.run(
        "CREATE TABLE t (a FLOAT, b NUMERIC, c CHARACTER VARYING(3), d REAL, e INT8, f NUMERIC(5), "
        "g TIMESTAMP(3) WITHOUT TIME ZONE, h FLOAT(10))"
    )
    assert database.value("SELECT list(type ORDER BY position) FROM sys.columns") == [
        "DOUBLE", "DECIMAL(38,9)", "VARCHAR(3)", "FLOAT", "BIGINT", "DECIMAL(5,0)", "TIMESTAMP_MS",
        "FLOAT",
    ]  # fmt: skip


def test_names_with_a_schema(database):
    database.run('CREATE TABLE public."sys.tables" AS SELECT 1 AS a')
    sql = 'SELECT public."sys.tables".a, name FROM db.public."sys.tables", sys . tables'
    assert database.rows(sql) == [(1, "sys.tables")]
    assert database.rows('SELECT a, name FROM "sys.tables", sys.tables') == [(1, "sys.tables")]
    database.run('UPDATE public."sys.tables" SET a = public."sys.tables".a + 1')
    assert database.rows('TABLE public."sys.tables"') == [(2,)]


def test_describe_shows_constraints(database, oracle):
    for run in (database.run, oracle.execute):
        run("CREATE TABLE t (a INT PRIMARY KEY, b TEXT UNIQUE, c INT NOT NULL DEFAULT 7)")
    oracle.assert_same(database.run("DESCRIBE t"), "DESCRIBE t", ordered=True)


def test_long_and_deep_queries(database):
    assert database.value("SELECT " + " + ".join(["1"] * 900)) == 900
    assert len(database.run(" UNION ALL ".join(["SELECT 1"] * 900))) == 900


def test_duckdbs_own_variant_leaves_as_json(database):
    sql = "SELECT variant_extract({'a': [1]}::VARIANT, 'a') AS v"
    assert database.rows(sql) == [("[1]",)]


def test_explain_shows_the_projection_the_filters_and_the_pruning(sales):
    query = "SELECT id FROM sales WHERE ts < '2026-01-01 00:10:00'"
    assert "projection: sales_super" in sales.explain(query)
    sales.run(
        "CREATE PROJECTION by_ts (at ENCODING AUTO, id) AS SELECT s.ts, id FROM sales s ORDER BY at"
    )
    text = sales.explain(f"ANALYZE {query}")
    assert "projection: by_ts (" in text
    assert "pushed down: ts < '2026-01-01 00:10:00'" in text
    assert int(re.search(r"pruned: ([\d,]+) of 200,000 rows", text)[1].replace(",", "")) > 130_000
    assert "scanned: " in text
    assert len(sales.run(query)) == 600
    [(names, scanned, size)] = sales.rows(
        "SELECT projections, rows_scanned, bytes_read FROM sys.queries WHERE sql = $1", query
    )
    assert names == "by_ts" and 600 <= scanned < 70_000 and size > 0
    sales.run("SET pushdown = off")
    assert "pushed down: no filter" in sales.explain(query)
    sales.run("DROP PROJECTION by_ts; DROP PROJECTION IF EXISTS by_ts")
    assert sales.rows("SELECT name FROM sys.projections") == [("sales_super",)]


def test_join_estimates_allow_for_filters(sales):
    sales.run("CREATE TABLE other AS FROM range(50000) t(id)")
    text = sales.explain(
        "SELECT *, random() FROM sales JOIN other USING (id) WHERE shop = 'shop 7'"
    )
    estimate = re.search(r"Scan sales \(about ([\d,]+) rows", text)[1]
    assert 2_000 < int(estimate.replace(",", "")) < 8_000


def test_system_tables_agree(sales):
    sales.run("INSERT INTO sales (id) VALUES (-1); DELETE FROM sales WHERE id IN (1, 2)")
    [projection] = sales.run("FROM sys.projections").to_pylist()
    wanted = {"name": "sales_super", "kind": "super", "sort_order": "id", "wos_rows": 1}
    assert wanted.items() <= projection.items()
    assert sales.rows(
        "SELECT count(*), sum(used_bytes)::BIGINT, sum(deleted_rows)::INT FROM sys.containers"
    ) == [(projection["container_count"], projection["used_bytes"], 2)]
    assert sales.value("SELECT count(DISTINCT column_name) FROM sys.column_storage") == 3
    assert sales.rows("SELECT user_name, operation, row_count FROM sys.commits ORDER BY epoch")[
        -2:
    ] == [
        ("tester", "INSERT", 1),
        ("tester", "DELETE", 2),
    ]
    sales.task("moveout")
    assert sales.value("SELECT max(runs) FROM sys.mover WHERE task = 'moveout'") == 1
    assert sales.rows("SHOW TABLES") == [("sales",)]


def test_queries_are_recorded_and_private(database):
    labels = {"kind": "select", "outcome": "error"}
    before = REGISTRY.get_sample_value("stylobate_queries_total", labels) or 0
    sqlstate_of(database.session, "SELECT missing")
    guest = database.connect("guest", is_superuser=False)
    assert rows_of(guest.run("SELECT current_user")) == [("guest",)]
    listing = "SELECT sql, error IS NOT NULL FROM sys.queries ORDER BY query_id"
    assert database.rows(listing) == [("SELECT missing", True), ("SELECT current_user", False)]
    assert rows_of(guest.run(listing)) == [("SELECT current_user", False)]
    assert REGISTRY.get_sample_value("stylobate_queries_total", labels) == before + 1


def test_history(database):
    database.run("CREATE TABLE t AS FROM range(3) r(a); CREATE VIEW v AS SELECT count(*) FROM t")
    epoch, then = database.value("SELECT last_epoch()"), datetime.now(UTC)
    database.run("DELETE FROM t WHERE a = 0; ALTER TABLE t ADD b INT")
    assert database.value(f"AT EPOCH {epoch} FROM v") == 3
    assert database.value(f"AT TIME '{then}' FROM v") == 3
    assert database.value("AT EPOCH LATEST FROM v") == 2
    database.run("INSERT INTO t (a) AT EPOCH $1 SELECT * FROM t WHERE a = 0", epoch)
    database.run(f"CREATE TABLE before CLONE t AT EPOCH {epoch}; DELETE FROM before WHERE a > 0")
    assert (database.rows("FROM before"), database.value("FROM v")) == ([(0,)], 3)
    database.run(f"DROP TABLE t; RESTORE TABLE t TO EPOCH {epoch}")
    assert database.rows("FROM t ORDER BY a") == [(0,), (1,), (2,)]
    database.run("SELECT make_ahm_now(); SELECT purge_table('public.before')")
    assert database.value("SELECT coalesce(sum(deleted_rows), 0)::INT FROM sys.containers") == 0
    assert sqlstate_of(database.session, f"AT EPOCH {epoch} FROM t").startswith(("22", "55", "72"))


def test_partitions_and_retention(database):
    database.run(
        """CREATE TABLE t (ts TIMESTAMP) PARTITION BY date_trunc('month', ts);
        INSERT INTO t VALUES ('2001-01-31'), ('2001-02-01'), ('2001-03-01'), (now());
        ALTER TABLE t RENAME ts TO seen; SELECT do_tm_task('moveout', 't')"""
    )
    assert database.value("SELECT count(DISTINCT partition) FROM sys.containers") == 4
    assert database.value("SELECT drop_partitions('t', '2001-01-01', '2001-02-01')") == 1
    assert database.value("SELECT min(seen) FROM t") == datetime(2001, 2, 1)
    database.run("ALTER TABLE t SET RETENTION '90 days' ON seen")
    database.task("retention")
    assert database.rows("SELECT row_count, retention FROM sys.tables") == [(1, "90 days on seen")]


def test_a_plain_index_is_accepted_with_a_notice(database):
    database.run('CREATE TABLE t (a INT); CREATE INDEX "ix_t_a" ON t (a)')
    assert "CREATE PROJECTION" in database.notices[-1]


def test_check_and_backup(sales, tmp_path):
    assert sales.rows("SELECT * FROM check_store(true)") == []
    assert sales.value("SELECT files_copied FROM backup_store($1)", str(tmp_path / "copy")) > 0
    [path] = sales.directory.rglob("*.ros")
    path.write_bytes(path.read_bytes()[:-1])
    sales.restart()
    assert sales.rows("SELECT table_name, is_repaired FROM check_store()") == [("sales", False)]
    assert sqlstate_of(sales.session, "SELECT sum(id) FROM sales") == "XX001"


def test_a_column_added_to_a_clone_shows_none_of_the_sources_later_columns(database):
    database.run("CREATE TABLE t (a INT)")
    database.run("INSERT INTO t VALUES (1)")
    epoch = database.value("SELECT last_epoch()")
    database.run("ALTER TABLE t ADD later VARCHAR DEFAULT 'of t'")
    database.task("moveout")
    database.run(f"CREATE TABLE c CLONE t AT EPOCH {epoch}; ALTER TABLE c ADD own VARCHAR")
    assert database.rows("FROM c") == [(1, None)]


def test_the_commit_log_is_read_in_pages(database, monkeypatch):
    monkeypatch.setattr("stylobate.catalog.log._PAGE_ROWS", 2)
    monkeypatch.setattr("stylobate.query.relations._STREAMED_ROWS", 2)
    database.run("BEGIN; CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2)")
    database.run("DELETE FROM t WHERE a = 1; COMMIT")
    database.run("INSERT INTO t VALUES (3)")
    database.run("TRUNCATE t")
    assert database.rows("SELECT epoch, row_count FROM sys.commits") == [
        (1, 0), (1, 2), (1, 1), (2, 1), (3, 2),
    ]  # fmt: skip
    assert database.value("SELECT count(*) FROM sys.commits a JOIN sys.commits USING (epoch)") == 11


def test_many_values_of_one_shape_keep_their_own_literals_and_are_all_checked(database):
    database.run("CREATE TABLE t (a DOUBLE, b VARCHAR); CREATE TABLE one AS SELECT 1 AS n")
    rows = ", ".join(f"({n}.5 + 1, upper('it''s {n}'))" for n in range(50))
    database.run(f"INSERT INTO t VALUES {rows}")
    assert database.rows("FROM t ORDER BY a") == [(n + 1.5, f"IT'S {n}") for n in range(50)]
    database.run(f"INSERT INTO t VALUES {rows}, ((FROM one), 'read')")
    assert database.value("SELECT a FROM t WHERE b = 'read'") == 1
    refused = f"INSERT INTO t VALUES {rows}, (0, (SELECT min(name) FROM duckdb_settings()))"
    assert sqlstate_of(database.session, refused) == "42501"


def test_a_clone_keeps_rows_that_its_sources_retention_removes(database):
    database.run("CREATE TABLE t AS SELECT DATE '2001-01-01' AS day")
    database.run("ALTER TABLE t SET RETENTION '1 day' ON day; CREATE TABLE kept CLONE t")
    database.task("retention")
    assert [database.value(f"SELECT count(*) FROM {name}") for name in ("t", "kept")] == [0, 1]


@pytest.mark.parametrize("schema", ["public", "main"])
def test_a_schema_reaches_the_table_behind_a_cte(database, schema):
    database.run("CREATE TABLE regions AS SELECT 7 AS n")
    sql = f"WITH regions AS (SELECT 1 AS n) SELECT {schema}.regions.n FROM {schema}.regions"
    assert database.rows(sql) == [(7,)]


def test_a_default_may_spell_its_type_as_a_column_does(database):
    database.run("CREATE TABLE d (k INT, a INT[] DEFAULT [1]::ARRAY[INT])")
    assert database.rows("INSERT INTO d (k) VALUES (0) RETURNING a") == [([1],)]


def test_a_querys_order_by_a_document_is_not_taken_for_the_sort_order(database):
    database.run("CREATE TABLE d (doc VARIANT); INSERT INTO d VALUES ('1')")
    assert database.rows("CREATE TABLE e AS FROM d ORDER BY doc; FROM e") == [("1",)]
