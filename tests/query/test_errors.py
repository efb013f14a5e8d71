"""Bad statements get a code, a cause, a place and the nearest name, and change nothing."""

import pytest

from stylobate.errors import StylobateError
from tests.support.engine import Database

# The statement, the SQLSTATE, a part of the message, and the text at which the error points.
CASES = [
    ("SELECT * FROM slaes", "42P01", 'did you mean "sales"', "slaes"),
    ("SELECT 'é', amuont FROM sales", "42703", '"amount"', "amuont"),
    ("FROM sys.projection", "42P01", 'did you mean "sys.projections"', "sys.projection"),
    ("SELECT nmae FROM sys.tables", "42703", '"name"', "nmae"),
    ("DELETE FROM sales WHERE amuont > 1", "42703", '"amount"', "amuont"),
    ("UPDATE sales SET amuont = 1", "42703", 'did you mean "amount"', None),
    ("INSERT INTO slaes VALUES (1)", "42P01", 'did you mean "sales"', None),
    ("INSERT INTO sales (amount) VALUES (1), ('lots')", "22P02", 'column "amount"', None),
    ("INSERT INTO sales (shop) VALUES ('much too long')", "22001", "shop", None),
    ("INSERT INTO sales (id) VALUES (1", "42601", "end of input", ""),
    ("INSERT INTO sys.tables VALUES (1)", "42501", "system table", None),
    ("SELECT 1 FORM sales s", "42601", "syntax error", "sales s"),
    ("SELCT 1", "42601", 'did you mean "SELECT"', "SELCT"),
    ("SELECT 'open", "42601", "unterminated", "'open"),
    ("SELECT " + "(" * 5000 + "1" + ")" * 5000, "54001", "depth", None),
    ("CREATE TABEL t (a INT)", "0A000", 'did you mean "CREATE TABLE"', "CREATE"),
    ("CREATE SEQUENCE s", "0A000", "CREATE SEQUENCE is not supported", "CREATE"),
    ("CREATE TEMP TABLE t (a INT)", "0A000", "no temporary tables", "CREATE"),
    ("CREATE OR REPLACE TEMPORARY VIEW w AS SELECT 1", "0A000", "no temporary", "CREATE"),
    ("CREATE SCHEMA s", "0A000", "the one schema public", "CREATE"),
    ("CREATE TABLE t (LIKE sales)", "0A000", "CLONE", "LIKE"),
    ("VACUUM", "0A000", "tuple mover", "VACUUM"),
    ("ALTER TABLE sales SET RETENTION '90' ON id", "22023", "spell the unit", None),
    ("ALTER TABLE sales SET RETENTION '6 M' ON id", "22023", "spell the unit", None),
    ("CREATE TABLE t (a INTGER)", "42704", 'did you mean "INTEGER"', "INTGER"),
    ("CREATE TABLE t (a TIMETZ)", "0A000", "TIMETZ", "TIMETZ"),
    ("CREATE TABLE t (a ENUM('x'))", "0A000", "ENUM", "ENUM"),
    ("CREATE TABLE t (a INT CHECK (a > 0))", "0A000", "CHECK", "CHECK"),
    ("CREATE TABLE t (a INT, FOREIGN KEY (a) REFERENCES u)", "0A000", "foreign", "FOREIGN"),
    ("CREATE TABLE t (a VARCHAR(3)[])", "0A000", "VARCHAR(n)", None),
    ("CREATE TABLE t (a INT DEFAULT 'x')", "22P02", "'x'", None),
    ("CREATE TABLE t (a INT DEFAULT (FROM sales))", "42P17", "cannot read a table", None),
    ("CREATE TABLE t (abc INT) ORDER BY abd", "42703", 'did you mean "abc"', None),
    ("CREATE TABLE t (a INT) PARTITION BY a + random()", "42P17", "random", None),
    ("CREATE TABLE t (a INT) ORDER BY sum(a)", "42803", "a key cannot contain aggregates", None),
    ("CREATE TABLE t AS SELECT '10:00:00+01'::TIMETZ", "0A000", "cannot be stored", None),
    ("CREATE TABLE t (__row_id__ INT)", "42939", "reserved", None),
    ("CREATE TABLE t AS SELECT 1 AS __ROW_ID__", "42939", "reserved", None),
    ("ALTER TABLE sales RENAME id TO __row_id__", "42939", "reserved", None),
    ("CREATE TABLE other.t (a INT)", "0A000", "schema public", None),
    ("CREATE OR REPLACE VIEW v AS FROM v", "54000", "circle", None),
    ("ALTER TABLE sales ADD a VARCHAR(2) DEFAULT 'long'", "22001", "default", None),
    ("AT TIME 'noon' FROM sales", "22007", "noon", None),
    ("DROP TABLE v", "42809", "view", None),
    ("DROP VIEW sales", "42809", "DROP TABLE", None),
    ("ALTER TABLE sales SET RETENTION '1 day' ON id", "42804", "date or timestamp", None),
    ("MERGE INTO sales USING range(2) ON true WHEN MATCHED THEN DELETE", "21000", "twice", None),
    ("BEGIN ISOLATION LEVEL SERIALIZABLE", "0A000", "REPEATABLE READ", "SERIALIZABLE"),
    (r"SET application_name = E'\xe9'", "22021", "not UTF-8", None),
    (f"CREATE TABLE t (a VARCHAR({'9' * 5000}))", "42601", "a whole number", None),
    ("SET pushdwn = off", "42704", 'did you mean "pushdown"', None),
    ("SELECT do_tm_task('move_out')", "22023", 'did you mean "moveout"', None),
    ("SELECT purge_table('slaes')", "42P01", 'did you mean "sales"', None),
]


@pytest.fixture(scope="module")
def shared_database(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("errors"))
    database.run("CREATE TABLE sales (id INT, shop VARCHAR(8), amount DECIMAL(6,2))")
    database.run("INSERT INTO sales VALUES (1, 'east', 2); CREATE VIEW v AS FROM sales")
    yield database
    database.close()


@pytest.mark.parametrize(("sql", "sqlstate", "cause", "place"), CASES, ids=lambda x: str(x)[:30])
def test_error(shared_database, sql, sqlstate, cause, place):
    epoch = shared_database.value("SELECT last_epoch()")
    with pytest.raises(StylobateError) as failure:
        shared_database.run(sql)
    assert cause in str(failure.value)
    assert failure.value.sqlstate == sqlstate
    if place is not None:
        assert failure.value.position_in(sql) == sql.rindex(place)
    assert shared_database.value("SELECT last_epoch()") == epoch
