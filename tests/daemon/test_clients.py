"""Unmodified clients, doing what their users do."""

import asyncio
import datetime as dt
import threading
from decimal import Decimal

import asyncpg
import pandas as pd
import polars as pl
import psycopg
import pytest
import sqlalchemy as sa

from tests.support.daemon import wait_until

SLOW = "SELECT sum(hash(i)) FROM range(1e12::BIGINT) t(i)"


@pytest.fixture(scope="module")
def pg(daemon):
    with daemon.psycopg() as connection:
        connection.execute("""
            CREATE TABLE shops (id INTEGER PRIMARY KEY, name VARCHAR(9) NOT NULL DEFAULT 'new',
                                rent DECIMAL(8,2), tags VARCHAR[], UNIQUE (name, rent));
            INSERT INTO shops VALUES (1, 'north', 10.5, ['a']), (2, 'south', NULL, []);
            CREATE VIEW shop_names AS SELECT name FROM shops;
        """)
        yield connection


@pytest.fixture(scope="module")
def engine(daemon, pg):
    engine = sa.create_engine(f"postgresql+psycopg:///any?host={daemon.data_dir}&port=5432")
    yield engine
    engine.dispose()


def test_psql_describes_the_database(daemon, pg):
    commands = [r"\dt", r"\d", r"\l", r"\dn", r"\du", r"\di", r"\dt+", r"\dp"]
    commands += [r"\d shops", r"\d+ shops", r"\d+ shop_names", r"\d shops_pkey", r"\d sys.queries"]
    done = daemon.psql("-A", *(f"-c{command}" for command in commands))
    assert done.stderr == ""
    for expected in [
        "public|shops|table|",
        "public|shop_names|view|",
        "stylobate|",
        "name|character varying(9)||not null|'new'",
        "rent|numeric(8,2)|||",
        '"shops_pkey" PRIMARY KEY, btree (id)',
        "SELECT name FROM shops",
        "duration_ms|double precision",
    ]:
        assert expected in done.stdout


def test_psql_copies_both_ways_and_points_at_errors(daemon, pg, tmp_path):
    script = rf"""
        CREATE TABLE by_psql (id INTEGER, name VARCHAR);
        \copy (SELECT id, name FROM shops) TO '{tmp_path}/shops.csv' CSV HEADER
        \copy by_psql FROM '{tmp_path}/shops.csv' CSV HEADER
        COPY by_psql FROM STDIN;
3	\N
\.
        SELECT id, name IS NULL FROM by_psql ORDER BY id;
        SELECT id, nmae FROM by_psql;
    """
    done = daemon.psql("-qAt", stdin=script)
    assert done.stdout == "1|f\n2|f\n3|t\n"
    assert "LINE 1: SELECT id, nmae FROM by_psql;\n" + " " * 19 + "^" in done.stderr


def test_psycopg_transactions_and_savepoints(daemon, pg):
    pg.execute("CREATE TABLE ledger (n INTEGER PRIMARY KEY)")
    with daemon.psycopg(autocommit=False) as writer:
        writer.execute("INSERT INTO ledger VALUES (%s)", [1])
        with pytest.raises(psycopg.errors.UniqueViolation), writer.transaction():
            writer.execute("INSERT INTO ledger VALUES (2), (1)")
        assert pg.execute("FROM ledger").fetchall() == []
    assert pg.execute("FROM ledger").fetchall() == [(1,)]


def test_a_failure_undoes_its_whole_message_or_pipeline(pg):
    pg.execute("CREATE TABLE all_or_none (n INTEGER)")
    with pytest.raises(psycopg.DataError):
        pg.execute("INSERT INTO all_or_none VALUES (1); INSERT INTO all_or_none VALUES ('x')")
    with pytest.raises(psycopg.DataError):
        pg.cursor().executemany("INSERT INTO all_or_none VALUES (%s)", [["1"], ["x"], ["3"]])
    assert pg.execute("FROM all_or_none").fetchall() == []


def test_psycopg_prepares_repeated_queries(daemon, pg):
    with daemon.psycopg(autocommit=False, prepare_threshold=1) as connection:
        for _ in range(2):
            for _ in range(3):
                rows = connection.execute("SELECT id FROM shops WHERE name = ANY(%s)", [["south"]])
                assert rows.fetchall() == [(2,)]
            connection.rollback()  # psycopg then sends DEALLOCATE ALL.


def test_psycopg_server_side_cursor(pg):
    with pg.transaction(), pg.cursor("numbers") as cursor:
        cursor.execute("SELECT i FROM range(%s) t(i)", [250])
        assert cursor.description[0].name == "i"
        assert cursor.fetchmany(2) == [(0,), (1,)]
        assert [i for (i,) in cursor] == list(range(2, 250))


def test_cancel_stops_a_statement_and_keeps_the_session(daemon, pg):
    def cancel():
        running = "SELECT 1 FROM sys.connections WHERE state = 'active' AND sql = %s"
        wait_until(lambda: pg.execute(running, [SLOW]).fetchone())
        busy.cancel_safe()

    with daemon.psycopg() as busy:
        threading.Thread(target=cancel).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            busy.execute(SLOW)
        assert busy.execute("SELECT 1").fetchone() == (1,)


def test_terminating_a_connection_tells_its_client(daemon, pg):
    with daemon.psycopg() as victim:
        ended = pg.execute("SELECT pg_terminate_backend(%s)", [victim.info.backend_pid])
        assert ended.fetchone() == (True,)
        listed = "FROM sys.connections WHERE session_id = %s"
        wait_until(lambda: not pg.execute(listed, [victim.info.backend_pid]).fetchone())
        with pytest.raises(psycopg.errors.AdminShutdown):
            victim.execute("SELECT 1")


def test_notices_and_setting_changes_reach_the_client(daemon, pg):
    with daemon.psycopg() as connection:
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        connection.execute("CREATE INDEX ON shops (name); SET TimeZone = 'Asia/Tokyo'")
        assert len(notices) == 1
        assert connection.info.parameter_status("TimeZone") == "Asia/Tokyo"


def test_information_schema_and_reference_casts(pg):
    columns = """
        SELECT column_name, data_type, is_nullable, character_maximum_length, numeric_scale
        FROM information_schema.columns WHERE table_schema = 'public' AND table_name = 'shops'
    """
    assert pg.execute(columns).fetchall() == [
        ("id", "integer", "NO", None, 0),
        ("name", "character varying", "NO", 9, None),
        ("rent", "numeric", "YES", None, 2),
        ("tags", "ARRAY", "YES", None, None),
    ]
    keys = """
        SELECT constraint_type, list(column_name ORDER BY ordinal_position)
        FROM information_schema.table_constraints JOIN information_schema.key_column_usage k
        USING (constraint_name) WHERE k.table_name = 'shops' GROUP BY 1 ORDER BY 1
    """
    assert pg.execute(keys).fetchall() == [("PRIMARY KEY", ["id"]), ("UNIQUE", ["name", "rent"])]
    views = """
        SELECT view_definition, definition FROM information_schema.views
        JOIN pg_views ON viewname = table_name WHERE table_name = 'shop_names'
    """
    assert pg.execute(views).fetchall() == [("SELECT name FROM shops",) * 2]
    assert ("shops",) in pg.execute("SELECT tablename FROM pg_tables").fetchall()
    casts = """
        SELECT attrelid::regclass, atttypid::regtype::text, 'int4'::regtype::text,
               to_regclass('nothing'), 'pg_catalog.x'
        FROM pg_attribute WHERE attrelid = 'public.shops'::regclass AND attnum = 1
    """
    assert pg.execute(casts).fetchall() == [("shops", "integer", "integer", None, "pg_catalog.x")]


def test_catalogs_survive_broken_and_circular_views(pg):
    with pg.transaction(force_rollback=True):
        pg.execute("""
            CREATE TABLE doomed (a INTEGER); CREATE VIEW orphan AS FROM doomed;
            CREATE VIEW mirror AS SELECT attname FROM pg_attribute; ALTER TABLE doomed RENAME TO d2
        """)
        sql = "SELECT column_name FROM information_schema.columns WHERE table_name = 'mirror'"
        assert pg.execute(sql).fetchall() == [("attname",)]


def test_asyncpg_pool(daemon, pg):
    async def work():
        async with asyncpg.create_pool(
            host=str(daemon.data_dir), port=5432, min_size=1, max_size=3
        ) as pool:
            name_of = "SELECT name FROM shops WHERE id = $1"
            names = await asyncio.gather(*(pool.fetchval(name_of, 1 + n % 2) for n in range(6)))
            assert names == ["north", "south"] * 3
            assert await pool.fetchval("SELECT count(*) FROM shops WHERE id = ANY($1)", [2, 9]) == 1
            assert await pool.fetchval("SELECT $1::BIGINT + 1", 1) == 2
            assert await pool.fetchval("SELECT $1::VARCHAR", None) is None
            async with pool.acquire() as connection, connection.transaction():
                cursor = connection.cursor("SELECT i FROM range(120) t(i)", prefetch=50)
                assert [row["i"] async for row in cursor] == list(range(120))
            with pytest.raises(TimeoutError):
                await pool.fetch(SLOW, timeout=0.1)
            # A statement that asyncpg has cached is prepared again when its columns change.
            await pool.execute("CREATE TABLE grows AS SELECT 1 AS a")
            async with pool.acquire() as connection:
                assert tuple(await connection.fetchrow("FROM grows")) == (1,)
                await connection.execute("ALTER TABLE grows ADD COLUMN b VARCHAR DEFAULT 'x'")
                assert tuple(await connection.fetchrow("FROM grows")) == (1, "x")

    asyncio.run(work())


def test_sqlalchemy_reflects_and_writes(engine):
    inspector = sa.inspect(engine)
    assert "shops" in inspector.get_table_names()
    assert "shop_names" in inspector.get_view_names()
    assert "public" in inspector.get_schema_names()
    assert inspector.get_view_definition("shop_names") == "SELECT name FROM shops"
    (unique,) = inspector.get_unique_constraints("shops")
    assert unique["column_names"] == ["name", "rent"]
    shops = sa.Table("shops", sa.MetaData(), autoload_with=engine)
    assert [(c.name, str(c.type), c.nullable, c.primary_key) for c in shops.columns] == [
        ("id", "INTEGER", False, True),
        ("name", "VARCHAR(9)", False, False),
        ("rent", "NUMERIC(8, 2)", True, False),
        ("tags", "ARRAY", True, False),
    ]
    with engine.connect() as connection:
        connection.execute(shops.insert(), [{"id": 3, "rent": Decimal(1)}, {"id": 4, "rent": 2}])
        connection.execute(shops.update().where(shops.c.id == 4).values(tags=["x y"]))
        chosen = sa.select(shops.c.name, shops.c.tags).where(shops.c.id > 2).order_by(shops.c.id)
        assert connection.execute(chosen).all() == [("new", None), ("new", ["x y"])]


def test_pandas_round_trip(engine):
    frame = pd.DataFrame({
        "n": [1, 2],
        "share %": [0.1, None],
        "name": ["it's", None],
        "flag": [True, False],
        "at": pd.to_datetime(["2026-01-01 10:00:00.5", None]).as_unit("us"),
    })  # fmt: skip
    frame.to_sql("by_pandas", engine)
    frame.to_sql("by_pandas", engine, if_exists="replace", index=False)
    pd.testing.assert_frame_equal(pd.read_sql("SELECT * FROM by_pandas ORDER BY n", engine), frame)
    assert sorted(pd.read_sql_table("by_pandas", engine)["n"]) == [1, 2]


def test_polars_round_trip_through_adbc(daemon):
    uri = f"postgresql:///any?host={daemon.data_dir}&port=5432"
    frame = pl.DataFrame({
        "n": [1, 2],
        "x": [0.5, None],
        "name": ["é", None],
        "flag": [True, None],
        "day": [dt.date(2026, 1, 2), None],
        "at": [dt.datetime(2026, 1, 2, 3, 4, 5, 6), None],
        "utc": [dt.datetime(2026, 1, 2, tzinfo=dt.UTC), None],
        "raw": [b"\0", None],
        "items": [[1, None], []],
    })  # fmt: skip
    frame.write_database("by_polars", uri, engine="adbc")
    assert pl.read_database_uri("FROM by_polars ORDER BY n", uri, engine="adbc").equals(frame)
    assert pl.read_database_uri("FROM by_polars LIMIT 0", uri, engine="adbc").schema == frame.schema
