"""Every type, through every format, as real drivers decode it."""

import asyncio
import datetime as dt
import random
import uuid
from decimal import Decimal

import asyncpg
import duckdb
import psycopg
import pytest

UTC = dt.UTC
ID = uuid.UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
AWKWARD = ["", "NULL", 'a"b', "a\\b", "a,b", " {x} ", "tab\tline\nend\r", "\\N", "\\.", "héé 日本"]
VALUES = {
    "BOOLEAN": [True, False],
    "TINYINT": [-128, 127],
    "SMALLINT": [-32768, 32767],
    "INTEGER": [-(2**31), 2**31 - 1],
    "BIGINT": [-(2**63), 2**63 - 1],
    "HUGEINT": [-(2**127) + 1, 2**127 - 1, 0, 10_000],
    "UTINYINT": [255],
    "USMALLINT": [65535],
    "UINTEGER": [2**32 - 1],
    "UBIGINT": [2**64 - 1],
    "REAL": [1.5, -0.25, float("inf")],
    "DOUBLE": [0.1, 1e-7, 12345678901.5, 1e300, 5e-324, float("-inf")],
    "DECIMAL(12,2)": [Decimal("-1234567890.12"), Decimal("0.00"), Decimal("10000.00")],
    "DECIMAL(38,9)": [Decimal("1e-9"), Decimal(0), Decimal("-" + "9" * 29 + "." + "9" * 9)],
    "VARCHAR": AWKWARD,
    "BLOB": [b"", b"\0\\\xff'"],
    "UUID": [ID],
    "DATE": [dt.date(2, 1, 1), dt.date(1969, 12, 31), dt.date(9998, 12, 31)],
    "TIME": [dt.time(0), dt.time(10, 20, 30), dt.time(23, 59, 59, 999_990)],
    "TIMESTAMP": [dt.datetime(1969, 12, 31, 23, 59, 59, 1), dt.datetime(2020, 10, 10)],
    "TIMESTAMP_S": [dt.datetime(2020, 10, 10, 10, 10, 10)],
    "TIMESTAMP_NS": [dt.datetime(1960, 1, 1, 0, 0, 0, 5)],
    "TIMESTAMPTZ": [dt.datetime(2026, 7, 1, 12, 0, 0, 500, UTC)],
    "INTERVAL": [dt.timedelta(3, 4, 5), dt.timedelta(-1, 7200), dt.timedelta(0)],
    "INTEGER[]": [[1, None, -3], []],
    "VARCHAR[]": [[*AWKWARD, None]],
    "BLOB[]": [[b"\0", None]],
    "DECIMAL(4,1)[]": [[Decimal("-0.5"), None]],
    "TIMESTAMP[]": [[dt.datetime(2020, 1, 1, 1)]],
}
ROWS = [
    (number, *(values[number] if number < len(values) else None for values in VALUES.values()))
    for number in range(len(AWKWARD) + 1)
]
COLUMNS = "n INTEGER, " + ", ".join(f"c{index} {type_}" for index, type_ in enumerate(VALUES))


def insert_sql(table, mark):
    return f"INSERT INTO {table} VALUES ({', '.join(map(mark, range(1, len(VALUES) + 2)))})"


@pytest.fixture(scope="module")
def pg(daemon):
    with daemon.psycopg() as connection:
        connection.execute(f"CREATE TABLE every_type ({COLUMNS})")
        connection.cursor().executemany(insert_sql("every_type", lambda _: "%t"), ROWS)
        yield connection


def fetch(pg, table, binary=False):
    return pg.execute(f"SELECT * FROM {table} ORDER BY n", binary=binary).fetchall()


@pytest.mark.parametrize("binary", [False, True])
def test_text_parameters_read_back(pg, binary):
    assert fetch(pg, "every_type", binary) == ROWS


def test_binary_parameters_read_back(pg):
    pg.execute(f"CREATE TABLE by_binary ({COLUMNS})")
    pg.cursor().executemany(insert_sql("by_binary", lambda _: "%b"), ROWS)
    assert fetch(pg, "by_binary") == ROWS


def test_asyncpg_writes_and_reads_by_described_types(daemon, pg):
    async def round_trip():
        connection = await asyncpg.connect(host=str(daemon.data_dir), port=5432)
        await connection.execute(f"CREATE TABLE by_asyncpg ({COLUMNS})")
        await connection.executemany(insert_sql("by_asyncpg", "${}".format), ROWS)
        await connection.copy_records_to_table("by_asyncpg", records=ROWS)
        rows = await connection.fetch("SELECT * FROM by_asyncpg ORDER BY n")
        await connection.close()
        return [tuple(row) for row in rows]

    assert asyncio.run(round_trip()) == [row for row in ROWS for _ in range(2)]


@pytest.mark.parametrize("format_", ["text", "csv", "binary"])
def test_copy_out_and_in_again(pg, format_):
    pg.execute(f"CREATE TABLE by_copy_{format_} ({COLUMNS})")
    with pg.cursor().copy(f"COPY every_type TO STDOUT (FORMAT {format_})") as copy:
        data = b"".join(copy)
    with pg.cursor().copy(f"COPY by_copy_{format_} FROM STDIN (FORMAT {format_})") as copy:
        for start in range(0, len(data), 7):
            copy.write(data[start : start + 7])
    assert fetch(pg, f"by_copy_{format_}") == ROWS


@pytest.mark.parametrize("format_", ["text", "binary"])
def test_copy_sends_a_row_per_message(pg, format_):
    oids = [column.type_code for column in pg.execute("FROM every_type").description]
    sql = f"COPY (FROM every_type ORDER BY n) TO STDOUT (FORMAT {format_})"
    with pg.cursor().copy(sql) as copy:
        copy.set_types(oids)
        assert list(copy.rows()) == ROWS


# The expected texts are PostgreSQL's for the same value, or JSON where it has no such type.
TEXTS = {
    "'nan'::DOUBLE": "NaN",
    "-'inf'::REAL": "-Infinity",
    "1e10::DOUBLE": "10000000000",
    "1e-5::REAL": "1e-05",
    "0::DECIMAL(20,10)": "0.0000000000",
    "'infinity'::DATE": "infinity",
    "'-infinity'::TIMESTAMP": "-infinity",
    "'infinity'::TIMESTAMPTZ": "infinity",
    "DATE '0044-03-15 (BC)'": "0044-03-15 BC",
    "TIMESTAMP '12345-01-02 03:04:05.6'": "12345-01-02 03:04:05.6",
    "TIME '24:00:00'": "24:00:00",
    "TIMETZ '01:02:03-03:30'": "01:02:03-03:30",
    "INTERVAL '14 months 3 days 4 hours'": "1 year 2 mons 3 days 04:00:00",
    "'101'::BIT": "101",
    "'b'::ENUM('a', 'b')": "b",
    "340282366920938463463374607431768211455::UHUGEINT": "340282366920938463463374607431768211455",
    "[true, NULL]": "{t,NULL}",
    "[[1], [2, 3]]": "[[1],[2,3]]",
    "{'a': 1, 'b': ['x']}": '{"a":1,"b":["x"]}',
    "MAP {'k': 1.5}": '{"k":1.5}',
    "union_value(a := 1)": '{"a":1}',
    "'{\"a\": 1}'::JSON": '{"a": 1}',
}


def test_text_of_rare_values(pg):
    result = pg.execute(f"SELECT {', '.join(TEXTS)}").pgresult
    found = [result.get_value(0, index).decode() for index in range(len(TEXTS))]
    assert dict(zip(TEXTS, found, strict=True)) == TEXTS


def test_values_that_python_cannot_hold_survive_copy(pg):
    sql = "SELECT 'infinity'::DATE a, '-infinity'::TIMESTAMP b, DATE '0044-03-15 (BC)' c, "
    sql += "INTERVAL '14 months -3 days 30 hours' d, 'nan'::DOUBLE e"
    pg.execute(f"CREATE TABLE rare AS {sql}")
    for format_ in ("text", "binary"):
        with pg.cursor().copy(f"COPY ({sql}) TO STDOUT (FORMAT {format_})") as copy:
            data = b"".join(copy)
        with pg.cursor().copy(f"COPY rare FROM STDIN (FORMAT {format_})") as copy:
            copy.write(data)
    assert pg.execute("SELECT count(*) FROM rare GROUP BY rare::VARCHAR").fetchall() == [(3,)]


def test_time_with_zone_in_binary(pg):
    (found,) = pg.execute("SELECT TIMETZ '01:02:03-03:30'", binary=True).fetchone()
    assert found.isoformat() == "01:02:03-03:30"


def test_timestamps_are_written_in_the_session_zone(daemon):
    with daemon.psycopg(options="-c TimeZone=America/St_Johns") as pg:
        sql = "SELECT unnest(['2026-01-01 00:00:00Z', '2026-07-01 00:00:00Z', NULL])::TIMESTAMPTZ"
        result = pg.execute(sql).pgresult
        found = [result.get_value(row, 0) for row in range(3)]
    assert found == [b"2025-12-31 20:30:00-03:30", b"2026-06-30 21:30:00-02:30", None]


@pytest.mark.parametrize("scale", [0, 3, 8, 37])
def test_random_decimals_in_both_formats(pg, scale):
    generator = random.Random(scale)
    digits = [
        generator.randrange(-(10**width), 10**width) * 10 ** generator.randrange(38 - width)
        for width in range(38)
    ]
    values = [Decimal(f"{number}e-{scale}") for number in digits]
    sql = f"SELECT unnest(%s::VARCHAR[])::DECIMAL(38,{scale})"
    for binary in (False, True):
        rows = pg.execute(sql, [[f"{value:f}" for value in values]], binary=binary).fetchall()
        assert [value for (value,) in rows] == values
    pg.execute(f"CREATE OR REPLACE TABLE decimals (v DECIMAL(38,{scale}))")
    with pg.cursor().copy("COPY decimals FROM STDIN (FORMAT binary)") as copy:
        for value in values:
            copy.write_row([value])
    assert [value for (value,) in pg.execute("FROM decimals ORDER BY v")] == sorted(values)


def test_a_large_result_is_cut_into_slices_without_loss(pg):
    sql = "SELECT i, nullif(repeat('x', i % 50), ''), [i, i] FROM range(40000) t(i)"
    expected = [(i, "x" * (i % 50) or None, [i, i]) for i in range(40_000)]
    assert pg.execute(sql).fetchall() == pg.execute(sql, binary=True).fetchall() == expected


def test_many_doubles_are_spelt_as_a_few_are(pg):
    numbers = "[i, -i / 8, i / 1e7, i * 1e8, i / 7, NULL, -0.0::DOUBLE, 'nan', i / 100]"
    sql = f"COPY (SELECT {numbers}[1 + i % 9]::DOUBLE FROM range({{}}, {{}}) r(i)) TO STDOUT"

    def lines(start, stop):
        with pg.cursor().copy(sql.format(start, stop)) as copy:
            return list(map(bytes, copy))

    assert lines(0, 6000) == lines(0, 3000) + lines(3000, 6000)


def test_large_arrow_results_arrive_whole(daemon):
    sql = """
        SELECT i, if(i % 3 > 0, md5(i::TEXT), NULL) AS s, [{'a': 'x' || i}] AS l
        FROM range(200000) r(i)
    """
    with daemon.connect() as db:
        assert db.query(sql).to_pydict() == duckdb.sql(sql).to_arrow_table().to_pydict()


def test_arrow_results_are_what_duckdb_exports(daemon):
    sql = f"""
        SELECT true AS a, sum(1) AS b, UUID '{ID}' AS c, '{{}}'::JSON AS d, 'x' AS e,
               'y'::BLOB AS f,
               TIMESTAMPTZ '2026-01-01 00:00:00Z' AS g, [UUID '{ID}'] AS h, {{'n': sum(2)}} AS i,
               MAP {{'k': [true]}} AS j, 1.5 AS k, INTERVAL 1 DAY AS l, 1::UHUGEINT AS m
    """
    oracle = duckdb.connect()
    oracle.execute("SET TimeZone = 'UTC'")
    expected = oracle.sql(sql).to_arrow_table()
    with daemon.connect() as connection:
        found = connection.query(sql)
    assert found.schema.types == expected.schema.types
    assert found.to_pylist() == expected.to_pylist()


@pytest.mark.parametrize(
    ("format_", "data", "complaint"),
    [
        ("text", b"1\ta\n2\n", "line 2 .* 1 fields, not 2"),
        ("text", b"1\ta\n\n2\tb\n", "line 2 .* 1 fields, not 2"),
        ("text", b"1\t\xff\n", "line 1 .* not UTF-8"),
        ("binary", b"1\ta\n", "header"),
        ("binary", b"PGCOPY\n\xff\r\n\0" + bytes(8) + b"\0\1", "1 fields, not 2"),
        ("binary", b"PGCOPY\n\xff\r\n\0" + bytes(8) + b"\0\2\0\0\0\4\0", "ends inside row 1"),
        ("binary", b"PGCOPY\n\xff\r\n\0" + bytes(8) + b"\0\2\0\0\0\1x\0\0\0\0", "binary integer"),
    ],
)
def test_bad_copy_data_is_named_and_loads_nothing(pg, format_, data, complaint):
    pg.execute("CREATE OR REPLACE TABLE bad_copy (a INTEGER, b VARCHAR)")
    with (
        pytest.raises(psycopg.DataError, match=complaint),
        pg.cursor().copy(f"COPY bad_copy FROM STDIN (FORMAT {format_})") as copy,
    ):
        copy.write(data)
    assert pg.execute("SELECT count(*) FROM bad_copy").fetchone() == (0,)


def test_copy_text_escapes(pg):
    pg.execute("CREATE TABLE escapes (a VARCHAR, b VARCHAR)")
    with pg.cursor().copy("COPY escapes FROM STDIN (DELIMITER ',')") as copy:
        copy.write(b"a\\,b,\\101\\x42\\\\\r\nx\\\ny,\\N\n\\.\n")
    rows = pg.execute("FROM escapes ORDER BY a").fetchall()
    assert rows == [("a,b", "AB\\"), ("x\ny", None)]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        "(hash(i) % 3)::HUGEINT * (10 ** (i % 15))::HUGEINT - i % 2",
        *(
            f"((hash(i) % 2001)::INT * 10 ** (i % 19 - 12) - 1)::DECIMAL(30, {s})"
            for s in range(11)
        ),
        "((hash(i) % 3)::INT * 10 ** (i % 19 - 12))::DECIMAL(30, 12)",
        "(hash(i) % 999 - 0.0)::DOUBLE * 10 ** (i % 60 - 30)",
    ],
)
def test_numbers_of_every_size_keep_their_values(pg, value, binary):
    sql = f"SELECT {value} FROM range(3000) t(i) ORDER BY i"
    assert pg.execute(sql, binary=binary).fetchall() == duckdb.sql(sql).fetchall()


@pytest.mark.parametrize("binary", [False, True])
def test_a_wide_result_keeps_its_columns_apart(pg, binary):
    names = ", ".join(f"c{index}" for index in range(len(VALUES)))
    found = pg.execute(f"SELECT {names}, {names} FROM every_type ORDER BY n", binary=binary)
    assert found.fetchall() == [row[1:] * 2 for row in ROWS]
