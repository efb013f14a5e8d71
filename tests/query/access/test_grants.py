"""What an ordinary user can and cannot do. Every refusal is checked beside a use that works."""

import pytest

from stylobate.errors import StylobateError
from tests.support.engine import Database, rows_of, sqlstate_of

DENIED = "42501"


class Channel:
    def __init__(self, data):
        self.data = data

    def receive(self, *, binary, column_count):
        return iter([self.data])


@pytest.fixture
def ann(database):
    database.run("""
        CREATE USER ann; CREATE USER bob;
        CREATE TABLE payroll (id INT PRIMARY KEY, who VARCHAR, secret VARCHAR DEFAULT 'hush');
        INSERT INTO payroll VALUES (1, 'ann', '7'), (2, 'bob', 'hush-hush');
        CREATE VIEW every_salary AS SELECT * FROM payroll;
    """)
    return database.connect("ann", is_superuser=False)


def test_a_user_without_grants_can_do_nothing_to_a_table(database, ann):
    database.run("CREATE PROJECTION by_who AS SELECT who, id FROM payroll ORDER BY who")
    epoch = database.value("SELECT last_epoch()")
    for sql in [
        "FROM payroll",
        "FROM every_salary",
        "SELECT count(*) FROM public.payroll",
        "FROM __target__.payroll",
        "DESCRIBE payroll",
        "SUMMARIZE payroll",
        "EXPLAIN FROM payroll",
        f"AT EPOCH {epoch} FROM payroll",
        "COPY payroll TO STDOUT",
        "COPY payroll FROM STDIN",
        "DECLARE c CURSOR WITH HOLD FOR FROM payroll",
        "WITH RECURSIVE payroll AS (FROM payroll UNION FROM payroll) FROM payroll",
        "INSERT INTO payroll VALUES (3, '', '')",
        "UPDATE payroll SET who = '' WHERE false",
        "DELETE FROM payroll",
        "MERGE INTO payroll USING (SELECT 1 AS id) s ON true WHEN MATCHED THEN DO NOTHING",
        "TRUNCATE payroll",
        "DROP TABLE payroll",
        "DROP VIEW every_salary",
        "ALTER TABLE payroll ADD COLUMN x INT",
        "ALTER TABLE payroll OWNER TO ann",
        "CREATE OR REPLACE TABLE payroll (a INT)",
        "CREATE OR REPLACE VIEW every_salary AS SELECT 1",
        "CREATE TABLE mine (a INT)",
        "CREATE VIEW mine AS SELECT 1",
        "CREATE PROJECTION p AS SELECT who FROM payroll",
        f"RESTORE TABLE payroll TO EPOCH {epoch}",
        "SELECT do_tm_task('moveout')",
        "SELECT purge_table('payroll')",
        "SELECT drop_partitions('payroll', 'a', 'b')",
        "SELECT make_ahm_now()",
        "GRANT SELECT ON payroll TO ann",
        "GRANT CREATE ON SCHEMA public TO ann",
        "GRANT bob TO ann",
        "CREATE USER eve",
        "ALTER USER ann SUPERUSER",
        "ALTER USER bob PASSWORD 'x'",
        "DROP USER bob",
    ]:
        assert sqlstate_of(ann, sql) == DENIED, sql
    assert sqlstate_of(ann, "DROP PROJECTION by_who") == "42704"
    assert database.value("SELECT last_epoch()") == epoch


@pytest.mark.parametrize(
    ("needed", "sql"),
    [
        ("INSERT", "INSERT INTO payroll VALUES (3, '', '')"),
        ("INSERT SELECT", "INSERT INTO payroll VALUES (3, '', '') RETURNING secret"),
        ("INSERT SELECT UPDATE", "INSERT OR REPLACE INTO payroll VALUES (1, '', '')"),
        ("SELECT UPDATE", "UPDATE payroll SET who = ''"),
        ("SELECT DELETE", "DELETE FROM payroll WHERE id = 1"),
        ("SELECT DELETE", "MERGE INTO payroll USING (SELECT 1) s ON true WHEN MATCHED THEN DELETE"),
        ("TRUNCATE", "TRUNCATE payroll"),
    ],
)
def test_a_write_needs_exactly_its_privileges(database, ann, needed, sql):
    for missing in needed.split():
        database.run(f"GRANT ALL ON payroll TO ann; REVOKE {missing} ON payroll FROM ann")
        assert sqlstate_of(ann, sql) == DENIED
    database.run("REVOKE ALL ON payroll FROM ann")
    database.run(f"GRANT {needed.replace(' ', ', ')} ON payroll TO ann")
    ann.run(sql)


def test_a_revoke_reaches_prepared_statements_caches_and_open_transactions(database, ann):
    database.run("CREATE ROLE staff; CREATE ROLE readers; GRANT readers TO staff")
    database.run("GRANT staff TO ann; GRANT SELECT ON ALL TABLES IN SCHEMA public TO readers")
    database.restart()
    ann = database.connect("ann", is_superuser=False)
    ann.run("PREPARE p AS SELECT count(*) FROM payroll; BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert rows_of(ann.run("EXECUTE p")) == rows_of(ann.run("EXECUTE p")) == [(2,)]
    assert sqlstate_of(database.session, "GRANT ann TO readers") == "0LP01"
    database.run("REVOKE staff FROM ann")
    assert sqlstate_of(ann, "EXECUTE p") == DENIED


def test_grants_follow_the_table_and_not_its_name(database, ann):
    database.run("GRANT SELECT ON payroll, every_salary TO PUBLIC")
    database.run("ALTER TABLE payroll RENAME TO old; CREATE TABLE payroll AS SELECT 1 AS a")
    database.run("DROP VIEW every_salary; CREATE VIEW every_salary AS SELECT 1")
    epoch = database.value("SELECT last_epoch()")
    assert len(ann.run(f"AT EPOCH {epoch} FROM old")) == 2
    assert sqlstate_of(database.connect("nobody", is_superuser=False), "FROM old") == DENIED
    database.run("DROP TABLE old")
    for sql in ("FROM payroll", "FROM every_salary", f"AT EPOCH {epoch} FROM old"):
        assert sqlstate_of(ann, sql) == DENIED


def test_owners_clones_and_dropped_roles(database, ann):
    database.run("GRANT CREATE ON SCHEMA public TO ann")
    bob = database.connect("bob", is_superuser=False)
    assert sqlstate_of(ann, "CREATE TABLE mine CLONE payroll") == DENIED
    assert sqlstate_of(ann, "CREATE VIEW mine AS FROM payroll") == DENIED
    database.run("GRANT SELECT ON payroll TO ann, bob")
    ann.run("BEGIN; CREATE TABLE mine CLONE payroll; DELETE FROM mine WHERE id = 1; COMMIT")
    assert sqlstate_of(bob, "FROM mine") == DENIED
    ann.run("GRANT SELECT ON mine TO bob; CREATE PROJECTION p AS SELECT who FROM mine")
    assert len(bob.run("FROM mine")) == 1
    assert sqlstate_of(bob, "DROP PROJECTION p") == DENIED

    epoch = database.value("SELECT last_epoch()")
    database.run("DROP TABLE payroll")
    ann.run("CREATE TABLE payroll (a INT)")
    assert sqlstate_of(ann, f"RESTORE TABLE payroll TO EPOCH {epoch}") == DENIED

    assert sqlstate_of(database.session, "DROP USER ann") == "2BP01"
    database.run("DROP USER bob; CREATE USER bob; ALTER TABLE payroll OWNER TO bob")
    assert sqlstate_of(bob, "FROM mine") == sqlstate_of(ann, "FROM payroll") == DENIED
    bob.run("DROP TABLE payroll")


@pytest.mark.parametrize("pushdown", ["on", "off"])
def test_a_view_shows_its_rows_and_no_others(database, ann, pushdown):
    database.run("""
        CREATE VIEW own (n, pay) AS SELECT id, secret FROM payroll WHERE lower(who) = current_user;
        GRANT SELECT ON own TO ann; SELECT do_tm_task('moveout')
    """)
    ann.run(f"SET pushdown = {pushdown}")
    # Either filter would fail, and tell the value, if it met bob's row.
    assert rows_of(ann.run("FROM own WHERE pay::INT = 7")) == [(1, "7")]
    assert len(ann.run("FROM own WHERE CASE WHEN n = 2 THEN error(pay) ELSE true END")) == 1
    assert rows_of(ann.run("SELECT count(*) FROM own a JOIN own b USING (n)")) == [(1,)]
    assert "hush" not in str(rows_of(ann.run("EXPLAIN ANALYZE FROM own WHERE pay::INT = 7")))
    assert sqlstate_of(ann, "FROM own, payroll") == DENIED
    epoch = database.value("SELECT last_epoch()")
    database.run("UPDATE payroll SET secret = '8'")
    ann.run(f"PREPARE past AS AT EPOCH {epoch} SELECT pay, $1 FROM own")
    assert rows_of(ann.run("EXECUTE past((SELECT pay FROM own))")) == [("7", "8")]


def test_what_a_user_defines_does_not_borrow_the_superusers_rights(database, ann):
    database.run("GRANT CREATE ON SCHEMA public TO ann; GRANT SELECT ON payroll TO ann")
    ann.run("CREATE VIEW bait AS SELECT make_ahm_now(); CREATE VIEW copied AS FROM payroll")
    assert sqlstate_of(database.session, "FROM bait") == DENIED
    assert sqlstate_of(ann, "CREATE TABLE t (a BIGINT DEFAULT make_ahm_now())") == "42P17"
    assert len(database.run("FROM copied")) == 2
    database.run("REVOKE SELECT ON payroll FROM ann")
    assert sqlstate_of(database.session, "FROM copied") == sqlstate_of(ann, "FROM copied") == DENIED


def test_listings_and_errors_tell_nothing_of_other_users(database, ann):
    database.run("ALTER USER bob PASSWORD 'sesame'; SELECT do_tm_task('moveout'); FROM payroll")
    assert "sesame" not in str(database.rows("FROM sys.queries"))

    def everything_listed():
        names = database.engine.extensions.system_tables
        return str([rows_of(ann.run(f"FROM {name}")) for name in names])

    listed = everything_listed()
    assert [word for word in ("payroll", "every_salary", "hush", "bob") if word in listed] == []
    oid = database.value("SELECT 'payroll'::regclass")
    assert rows_of(ann.run(f"SELECT {oid}::regclass")) == [(None,)]
    for sql in (
        "FROM payrol",
        "DROP TABLE payrol",
        "DROP VIEW every_salar",
        "DROP PROJECTION payrol_super",
        "FROM sys.tables, payrol",
        'WITH "\u212aey" AS (SELECT 1) FROM key',
    ):
        with pytest.raises(StylobateError) as failure:
            ann.run(sql)
        assert "does not exist" in str(failure.value)
        assert "payroll" not in str(failure.value) and "salary" not in str(failure.value)
    database.run("GRANT SELECT ON payroll TO ann")
    assert "payroll" in everything_listed()


def test_no_sql_of_an_ordinary_user_reaches_a_file(database, ann, tmp_path):
    path = tmp_path / "server.csv"
    path.write_text("id,who,secret\n9,x,y\n")
    database.run("GRANT CREATE ON SCHEMA public TO ann; GRANT ALL ON payroll TO ann")
    database.run(f"CREATE EXTERNAL TABLE outside AS COPY FROM '{path}'")
    before = set(tmp_path.iterdir())
    for sql in [
        f"FROM '{path}'",
        "FROM outside",
        f"FROM read_csv('{path}')",
        f"FROM glob('{tmp_path}/*')",
        f"COPY payroll FROM '{path}'",
        f"COPY payroll TO '{tmp_path}/out.csv'",
        f"CREATE EXTERNAL TABLE e AS COPY FROM '{path}'",
        f"CREATE VIEW v AS FROM '{path}'",
        f"FROM backup_store('{tmp_path}/backup')",
    ]:
        assert sqlstate_of(ann, sql) == DENIED, sql
    assert set(tmp_path.iterdir()) == before
    database.run("GRANT SELECT ON outside TO ann")
    assert rows_of(ann.run("SELECT id FROM outside")) == [(9,)]


def test_a_load_cannot_widen_or_fill_another_users_table(database, ann):
    database.run("GRANT INSERT ON payroll TO ann; CREATE TABLE bad (file VARCHAR)")
    copy = "COPY payroll FROM STDIN (FORMAT csv, DIALECT file, HEADER true{})"
    assert ann.execute(copy.format(""), (), Channel(b"id\n5\n")).row_count == 1
    for options, data in ((", NEW_COLUMNS add", b"id,x\n6,1\n"), (", REJECTS bad", b"id\n7\nz\n")):
        with pytest.raises(StylobateError, match="permission denied"):
            ann.execute(copy.format(options), (), Channel(data))


def test_odd_names_stay_names(database):
    odd = "x\"'; DROP TABLE t; --\n../{0}"
    quoted = '"' + odd.replace('"', '""')
    database.run(f"""
        CREATE USER {quoted}"; CREATE TABLE {quoted}" ({quoted}" INT);
        INSERT INTO {quoted}" VALUES (1);
        CREATE VIEW {quoted}v" ({quoted}c") AS FROM {quoted}";
        GRANT SELECT ON {quoted}v" TO {quoted}"
    """)
    session = database.connect(odd, is_superuser=False)
    assert session.run(f'FROM {quoted}v"').to_pylist() == [{odd + "c": 1}]
    grants = session.run("SELECT name, grantee FROM sys.grants WHERE privilege = 'SELECT'")
    assert rows_of(grants) == [(odd + "v", odd)]


def test_definitions_make_the_same_roles_and_grants_again(database, ann, tmp_path):
    database.run("""
        CREATE ROLE "a""b"; GRANT "a""b" TO ann; GRANT CREATE ON SCHEMA public TO bob;
        GRANT SELECT, INSERT ON payroll TO PUBLIC; ALTER VIEW every_salary OWNER TO bob
    """)
    copy = Database(tmp_path / "copy")
    for (sql,) in database.rows("SELECT sql FROM sys.definitions ORDER BY position"):
        copy.run(sql)
    for listing in ("FROM sys.roles", "FROM sys.grants ORDER BY ALL"):
        assert copy.rows(listing) == database.rows(listing)
    copy.close()
    owner = "SELECT viewowner FROM pg_views WHERE viewname = 'every_salary'"
    assert database.value(owner) == "bob"


def test_a_flex_table_keeps_its_keys_to_its_readers(database, ann):
    database.run("""
        CREATE FLEX TABLE docs (); INSERT INTO docs VALUES ('{"hidden_key": 1, "shown": 2}');
        CREATE VIEW part AS SELECT shown FROM docs;
        GRANT SELECT ON part TO ann; GRANT INSERT ON docs TO ann
    """)
    assert database.value("SELECT hidden_key FROM docs") == 1
    for sql in (
        "SELECT hidden_key FROM docs",
        "DESCRIBE docs",
        "SELECT compute_flextable_keys('docs')",
    ):
        assert sqlstate_of(ann, sql) == DENIED
    assert rows_of(ann.run("FROM sys.paths")) == []
    assert rows_of(ann.run("FROM part")) == [(2,)]


def test_a_summary_needs_each_of_its_tables(database, ann):
    database.run("""
        CREATE TABLE teams (who VARCHAR PRIMARY KEY, team VARCHAR);
        INSERT INTO teams VALUES ('ann', 'red');
        CREATE PROJECTION sizes AS
            SELECT team, count(*) AS n FROM payroll JOIN teams ON payroll.who = teams.who GROUP BY 1
    """)
    for table in ("payroll", "teams"):
        assert sqlstate_of(ann, "FROM sizes") in (DENIED, "42P01")
        assert "teams" not in str(rows_of(ann.run("FROM sys.definitions")))
        database.run(f"GRANT SELECT ON {table} TO ann")
    assert rows_of(ann.run("FROM sizes")) == [("red", 1)]
    for sql in ("DROP PROJECTION sizes", "DROP MATERIALIZED VIEW sizes", "FROM design_store()"):
        assert sqlstate_of(ann, sql) == DENIED
    database.run("REVOKE SELECT ON teams FROM ann")
    assert sqlstate_of(ann, "FROM sizes") == DENIED
