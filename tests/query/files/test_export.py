import gzip

import pytest

from tests.support.engine import sqlstate_of
from tests.support.files import refusal

COLUMNS = {
    "BIGINT": "-9223372036854775807",
    "HUGEINT": "170141183460469231731687303715884105727",
    "REAL": "0.1",
    "DOUBLE": "'nan'",
    "DECIMAL(38,9)": "12345678901234567890.123456789",
    "BOOLEAN": "true",
    "VARCHAR": """' a,"b"\r\né\\'""",
    "BLOB": r"'\x00\xFFa'",
    "DATE": "'0999-01-02'",
    "TIME": "'10:11:12.5'",
    "TIMESTAMP_S": "'2026-01-02 03:04:05'",
    "TIMESTAMP_NS": "'2026-01-02 03:04:05.123456789'",
    "TIMESTAMPTZ": "'2026-01-02 03:04:05.5+02'",
    "INTERVAL": "'1 month 2 days 3 seconds'",
    "UUID": "'fe7bc30b-4ce8-4c5e-b67c-2234a2d38e66'",
    "VARIANT": """'{"a":[1,null]}'""",
    "VARCHAR[]": "['a,b', NULL, '', 'NULL']",
    "STRUCT(a INTERVAL, b INT)": "{'a': INTERVAL 1 DAY, 'b': 2}",
    "MAP(VARCHAR, INT)": "MAP {'k': 1}",
}
DEFINITION = ", ".join(f"c{n} {type_}" for n, type_ in enumerate(COLUMNS))


def texts(files, table):
    return files.database.rows(f"SELECT COLUMNS(*)::VARCHAR FROM {table}")


@pytest.fixture(scope="module")
def original(files):
    files.create(DEFINITION)
    files.database.run(f"INSERT INTO {files.table} VALUES ({', '.join(COLUMNS.values())})")
    files.database.run(f"INSERT INTO {files.table} (c6) VALUES (''), (NULL), ('NA')")
    return files.table, files.types()


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.csv", "t.tsv.gz", "t.jsonl.zst"])
def test_export_then_load_gives_the_same_table(files, original, name):
    table, types = original
    path = files.write("", name)
    files.database.run(f"COPY {table} TO '{path}'")
    files.rows = lambda: None
    if name in ("t.parquet", "t.arrow"):
        files.load(path)
    else:
        files.create(DEFINITION)
        files.append(path)
    assert files.types() == types
    assert texts(files, files.table) == texts(files, table)


@pytest.mark.parametrize("name", ["out.txt.GZ", "out.txt.gzip"])
def test_the_format_and_the_name_are_followed(files, name):
    path = files.write("", name)
    files.database.run(f"COPY (SELECT 1 AS a, 2 AS b) TO '{path}' (FORMAT tsv)")
    assert gzip.decompress(path.read_bytes()) == b"a\tb\n1\t2\n"


def test_a_failed_export_leaves_the_old_file(files):
    path = files.write("old", "out.csv")
    refusal(files.database.run, f"COPY (SELECT error('no') FROM range(9)) TO '{path}'")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_only_the_superuser_touches_server_files(files, original):
    path, (table, _) = files.write("c0\n1\n"), original
    guest = files.database.connect("guest", is_superuser=False)
    for sql in (
        f"COPY {table} FROM '{path}'",
        f"COPY {table} TO '{path}'",
        f"FROM '{path}'",
        f"CREATE EXTERNAL TABLE e AS COPY FROM '{path}'",
        f"CREATE WATCH '{path.parent}' INTO w",
    ):
        assert sqlstate_of(guest, sql) == "42501"
    inside = f"COPY {table} TO '{files.database.directory}/catalog.csv'"
    assert "inside the data directory" in refusal(files.database.run, inside)


def test_definitions_rebuild_the_same_objects(database, tmp_path):
    database.run(
        """
        CREATE TABLE "a ""b"
          (id INT PRIMARY KEY, r REAL[], s VARCHAR(3) DEFAULT 'x' NOT NULL, ts DATE)
          ORDER BY s DESC, id SEGMENTED BY HASH(id) PARTITION BY year(ts);
        ALTER TABLE "a ""b" SET RETENTION '90 days' ON ts;
        CREATE PROJECTION p (s ENCODING RLE, ts) AS SELECT s, ts FROM "a ""b" ORDER BY ts;
        CREATE VIEW z AS FROM "a ""b";  CREATE VIEW y (n) AS SELECT id FROM z;
        """
    )
    definitions = database.rows("SELECT kind, sql FROM sys.definitions")
    assert [kind for kind, _ in definitions] == ["table", "retention", "projection", "view", "view"]
    before = database.engine.store.view().tables()[0].columns
    database.run('DROP VIEW y, z; DROP TABLE "a ""b"')
    database.run(";".join(sql for _, sql in definitions))
    assert database.rows("SELECT kind, sql FROM sys.definitions") == definitions
    assert database.engine.store.view().tables()[0].columns == before


@pytest.mark.parametrize(
    "key", ["{n} % 4", "{doc}:c1::int", "({doc}:a::int)", "{doc}:doc::int + {n}", "lower({doc}:a)"]
)
def test_definitions_follow_renamed_columns(database, key):
    old, new = key.format(doc="doc", n="n"), key.format(doc='"body"', n='"m"')
    listing = "SELECT sql FROM sys.definitions WHERE kind = 'table'"
    database.run(f"CREATE TABLE t (doc VARIANT, n INT) ORDER BY {old}")
    assert database.value(listing).endswith(f"ORDER BY {old}")
    database.run("ALTER TABLE t RENAME doc TO body; ALTER TABLE t RENAME n TO m")
    definition = database.value(listing)
    assert definition.endswith(f"ORDER BY {new}".replace("c1", '"c1"'))
    database.run(f"DROP TABLE t; {definition}")
    assert database.value(listing) == definition


def test_a_row_of_marked_nulls_is_loaded_back(files):
    path, rows = files.write("", "nulls.csv"), [(None, None), ("", ""), ("a", None)]
    files.database.run(
        "CREATE TABLE blanks AS VALUES (NULL, NULL), ('', ''), ('a', NULL);"
        f"COPY blanks TO '{path}' (NULL '\\N'); COPY copied FROM '{path}' (CREATE, NULL '\\N')"
    )
    assert files.database.rows("FROM copied") == rows
