"""Reading, loading and exporting, through each interface and at three sizes.

No table is given a sort order. The cases that restart both systems come last.
"""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq

import stylobate
from benchmarks.interfaces import USUAL_INTERFACES, Side
from benchmarks.run import Run
from benchmarks.sweep import Case, sweep
from benchmarks.systems.duckdb import DuckDB
from benchmarks.systems.stylobate import Stylobate

_SOURCES = {
    "orders": """
        SELECT i AS id, (hash(i, 1) % ($size // 10 + 1))::INT AS customer,
          TIMESTAMP '2025-01-01' + to_milliseconds(i * 9000 + (hash(i) % 999)::INT) AS ordered_at,
          ['new', 'paid', 'sent', 'returned'][1 + (hash(i, 3) % 4)::INT] AS status,
          'City ' || hash(i, 4) % 2000 AS city,
          'Leave at door ' || hash(i, 5) % 999 || ', ref ' || hex(hash(i, 6)) AS note,
          (1 + hash(i, 7) % 20)::INT AS quantity,
          (hash(i, 8) % 99999 / 100)::DECIMAL(12, 2) AS price,
          if(hash(i, 9) % 10 > 0, hash(i, 10) % 1000000 / 7, NULL) AS weight
        FROM range($size) t(i)""",
    "customers": """
        SELECT i::INT AS customer, 'Region ' || hash(i) % 40 AS region
        FROM range($size // 10 + 1) t(i)""",
    "baskets": """
        SELECT i AS id,
          [{'sku': 'S' || hash(i, j) % 500, 'n': j} FOR j IN range((hash(i) % 5)::INT)] AS items,
          {'lat': hash(i, 1) % 9000 / 100, 'lon': hash(i, 2) % 9000 / 100} AS place
        FROM range($size) t(i)""",
    "essays": """
        SELECT i AS id, string_agg(md5(i || '.' || j), ' ' ORDER BY j) AS body
        FROM range(100) t(i), range($size // 33) u(j) GROUP BY i ORDER BY i""",
}  # fmt: skip
_WIDE_ROWS = 1000
_LIST_TABLES = """
    SELECT c.relname, c.relkind FROM pg_catalog.pg_class c
    LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p') AND c.relname LIKE 'many%' ORDER BY 2"""
_DESCRIBE_TABLE = """
    SELECT a.attname, a.attnotnull FROM pg_catalog.pg_attribute a
    JOIN pg_catalog.pg_class c ON c.oid = a.attrelid WHERE c.relname = 'many_1' AND a.attnum > 0"""
_OF_MANY = "WHERE table_name LIKE 'many%'"
_POINT = "SELECT * FROM orders WHERE id = 7"
_GROUPED = "SELECT city, count(*), sum(price) FROM orders GROUP BY city"
_DRIVERS = ("python", "psycopg")
_EVERY_INTERFACE = (*USUAL_INTERFACES, "binary")


def measure(run: Run) -> None:
    sweep(run, [*_queries(), *_files(), *_shapes(), *_many_tables(), *_starts()])


def _queries() -> list[Case]:
    case = partial(Case, setup=load_orders)
    large = partial(case, interfaces=_EVERY_INTERFACE)
    joined = "SELECT region, sum(quantity) FROM orders JOIN customers USING (customer) GROUP BY 1"
    return [
        case("connect", _connect, interfaces=_DRIVERS, work_growth=1),
        case("point", _POINT),
        case(
            "range",
            "SELECT id, price FROM orders WHERE ordered_at < '2025-01-01 02:00'",
            interfaces=_DRIVERS,
        ),
        case("grouped", _GROUPED),
        case("joined", joined, interfaces=_DRIVERS),
        large("result numbers", "SELECT id, quantity, weight FROM orders WHERE id % 4 = 0"),
        large("result text", "SELECT id, city, note FROM orders WHERE id % 4 = 0"),
        large("result times", "SELECT id, ordered_at FROM orders WHERE id % 4 = 0"),
        large("result decimals", "SELECT id, price FROM orders WHERE id % 4 = 0"),
        case("result whole", "FROM orders", interfaces=("python", "command")),
        case(
            "result as JSON",
            lambda side: side.query("FROM orders WHERE id % 4 = 0", "json"),
            interfaces=["command"],
        ),
        case("result as a table", (_print_table, None), interfaces=["command"]),
    ]


def _files() -> list[Case]:
    cases = []
    for extension in ("csv", "parquet", "jsonl"):
        path = f"$folder/orders.{extension}"
        case = partial(Case, setup=_order_files, interfaces=("python", "command"))
        load = partial(_load, "loaded", path)
        export = partial(_export, f"$folder/exported.{extension}")
        cases += [
            case(
                f"load {extension}",
                load,
                before="DROP TABLE IF EXISTS loaded",
                check="SELECT count(note), sum(id) FROM loaded",
                is_warmed=False,
            ),
            case(
                f"export {extension}",
                export,
                check=f"SELECT count(note), sum(id) FROM '$folder/exported.{extension}'",
            ),
            case(
                f"file {extension}",
                f"SELECT status, sum(quantity) FROM '{path}' GROUP BY 1",
                interfaces=["python"],
            ),
        ]
    emptied = "CREATE OR REPLACE TABLE loaded AS FROM orders LIMIT 0"
    filled = partial(
        Case,
        setup=_order_files,
        before=emptied,
        check="SELECT count(weight), sum(price) FROM loaded",
        is_warmed=False,
    )
    for format_ in ("text", "csv"):
        cases += [
            Case(
                f"copy out {format_}",
                partial(_copy_out, format_),
                _order_files,
                interfaces=["python"],
            ),
            filled(f"copy in {format_}", partial(_copy_in, format_), interfaces=["psycopg"]),
        ]
    return [*cases, filled("copy in Arrow", _insert_arrow, interfaces=["python"])]


def _shapes() -> list[Case]:
    wide = partial(Case, setup=_wide, tiny=2, usual=200)  # The size counts columns.
    long = partial(Case, setup=partial(_table, "essays"), tiny=1000, usual=100_000)  # Bytes each.
    nested = partial(Case, setup=partial(_table, "baskets"), usual=30_000)
    create = partial(
        Case,
        before="DROP TABLE IF EXISTS loaded",
        check="SELECT count(*) FROM loaded",
        interfaces=["python"],
    )
    return [
        create("wide create", _create_wide, **wide.keywords),
        create("wide load", partial(_load, "loaded", "$folder/wide.parquet"), **wide.keywords),
        wide("wide one column", "SELECT sum(c0) FROM wide", interfaces=_DRIVERS),
        wide("wide one row", "FROM wide WHERE c0 = 7", interfaces=_DRIVERS),
        wide("wide all", "FROM wide"),
        create("long load", partial(_load, "loaded", "$folder/essays.parquet"), **long.keywords),
        long("long one", "SELECT body FROM essays WHERE id = 7", interfaces=_DRIVERS),
        long("long all", "FROM essays"),
        long(
            "long search",
            "SELECT count(*) FROM essays WHERE body LIKE '%abcde%'",
            interfaces=["python"],
        ),
        nested("nested", "FROM baskets", interfaces=_DRIVERS),
        Case(
            "documents",
            (
                "SELECT to_json(__raw__)::VARCHAR FROM documents",
                "SELECT json::VARCHAR FROM documents",
            ),
            _documents,
            interfaces=["python"],
            usual=30_000,
        ),
    ]


def _many_tables() -> list[Case]:
    case = partial(Case, setup=_create_many, interfaces=["psycopg"], tiny=2, usual=100)
    return [
        case(
            "many create",
            partial(_create_many, prefix="more"),
            before=_drop_many,
            check="FROM more_1",
            is_warmed=False,
        ),
        case("many list", _LIST_TABLES),
        case("many describe", _DESCRIBE_TABLE),
        case(
            "many columns",
            f"SELECT table_name, column_name FROM information_schema.columns {_OF_MANY}",
        ),
        case(
            "many sizes",
            (
                "SELECT name, row_count FROM sys.tables WHERE name LIKE 'many%'",
                f"SELECT table_name, estimated_size FROM duckdb_tables() {_OF_MANY}",
            ),
        ),
        case("many projections", ("FROM sys.projections", None)),
        case("many query one", "FROM many_1", work_growth=1),
    ]


def _starts() -> list[Case]:
    case = partial(Case, setup=load_orders, interfaces=["python"], is_warmed=False)
    return [
        case("cold point", _POINT, before=_restart_cold),
        case("cold grouped", _GROUPED, before=_restart_cold),
        case("cold whole", "FROM orders", before=_restart_cold),
        case("restart", (_restart, None)),
    ]


def _written(side: Side, name: str, source: str, options: str = "") -> Path:
    """A file that both systems share."""
    path = side.folder / name
    if not path.exists():
        duckdb.connect().execute(side.fill(f"COPY ({source}) TO '{path}' {options}"))
    return path


def _table(name: str, side: Side) -> None:
    _fill(name, _written(side, f"{name}.parquet", _SOURCES[name]), side)


def _fill(name: str, path: Path, side: Side) -> None:
    _load(name, str(path), side)
    side.execute(
        f"SELECT do_tm_task('moveout', '{name}'), do_tm_task('mergeout', '{name}')"
        if side.is_ours
        else "CHECKPOINT"
    )


def load_orders(side: Side) -> None:
    for name in ("orders", "customers"):
        if not side.system.value(f"SELECT count(*) FROM pg_class WHERE relname = '{name}'"):
            _table(name, side)


def _order_files(side: Side) -> None:
    load_orders(side)
    rows = "FROM '$folder/orders.parquet'"
    _written(side, "orders.csv", rows)
    _written(side, "orders.jsonl", rows, "(FORMAT json)")
    for format_, options in _COPY_OPTIONS.items():
        _written(side, f"orders.copy-{format_}", rows, options)


def _wide(side: Side) -> None:
    kinds = [
        "i",
        "hash(i, {0}) % 999 / 8",
        "'v' || hash(i, {0}) % 50",
        "(hash(i, {0}) % 9999)::INT",
    ]
    columns = ", ".join(f"{kinds[n and 1 + n % 3].format(n)} AS c{n}" for n in range(side.size))
    source = f"SELECT {columns} FROM range({_WIDE_ROWS}) t(i)"
    _fill("wide", _written(side, "wide.parquet", source), side)


def _create_wide(side: Side) -> None:
    side.execute(f"CREATE TABLE loaded ({', '.join(f'c{n} INT' for n in range(side.size))})")


def _documents(side: Side) -> None:
    source = "SELECT id, items, {'lat': id % 90} AS place FROM (" + _SOURCES["baskets"] + ")"
    path = _written(side, "documents.jsonl", source, "(FORMAT json)")
    if side.is_ours:
        _fill("documents", path, side)
    else:
        side.execute(f"CREATE TABLE documents AS FROM read_ndjson_objects('{path}')")


def _create_many(side: Side, prefix: str = "many") -> None:
    for n in range(side.size):
        side.execute(f"CREATE TABLE {prefix}_{n} AS SELECT {n} AS id, 'a' AS name, 2.5 AS score")


def _drop_many(side: Side) -> None:
    side.execute(";".join(f"DROP TABLE IF EXISTS more_{n}" for n in range(side.size)))


def _connect(side: Side) -> None:
    system = side.system
    connection: Any
    if isinstance(system, DuckDB):
        connection = system.connection.cursor()
    elif isinstance(system, Stylobate) and side.interface == "python":
        connection = stylobate.connect(system.socket_dir)
    elif isinstance(system, Stylobate):
        connection = psycopg.connect(host=str(system.socket_dir), autocommit=True)
    with connection:
        connection.execute("SELECT 1")


def _print_table(side: Side) -> None:
    side.query("FROM orders WHERE id % 30 = 0", "table")


def _load(table: str, path: str, side: Side) -> None:
    if not isinstance(side.system, Stylobate):
        side.execute(f"CREATE TABLE {table} AS FROM '{path}'")
    elif side.interface == "command":
        side.system.command("load", side.fill(path), "--table", table)
    else:
        side.execute(f"COPY {table} FROM '{path}' (CREATE)")


def _export(path: str, side: Side) -> None:
    if isinstance(side.system, Stylobate) and side.interface == "command":
        side.system.command("export", "orders", side.fill(path))
    else:
        # Stylobate's default, which makes smaller files.
        side.execute(f"COPY orders TO '{path}'" + " (COMPRESSION zstd)" * path.endswith("parquet"))


_COPY_OPTIONS = {
    "text": r"(FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', NULL '\N')",
    "csv": "(FORMAT csv, HEADER false)",
}


def _copy_out(format_: str, side: Side) -> None:
    """DuckDB has no COPY to a client, so both write a file."""
    path = side.folder / "copied"
    if side.is_ours:
        with path.open("wb") as file:
            file.writelines(side.driver.copy_out(f"COPY orders TO STDOUT (FORMAT {format_})"))
    else:
        side.execute(f"COPY orders TO '{path}' {_COPY_OPTIONS[format_]}")


def _copy_in(format_: str, side: Side) -> None:
    path = side.folder / f"orders.copy-{format_}"
    if not side.is_ours:
        side.execute(f"COPY loaded FROM '{path}' {_COPY_OPTIONS[format_]}")
        return
    sql = f"COPY loaded FROM STDIN (FORMAT {format_})"
    with path.open("rb") as file, side.driver.cursor().copy(sql) as copy:
        while chunk := file.read(1 << 20):
            copy.write(chunk)


def _insert_arrow(side: Side) -> None:
    rows: pa.Table = pq.read_table(side.folder / "orders.parquet")
    if side.is_ours:
        side.driver.insert("loaded", rows)
    else:
        side.driver.from_arrow(rows).insert_into("loaded")


def _restart(side: Side, between: Callable[[Path], None] | None = None) -> None:
    side.system.close()
    if between:
        between(side.system.folder)
    side.system.open()


def _restart_cold(side: Side) -> None:
    _restart(side, _evict)


def _evict(folder: Path) -> None:
    """Drop the files from the operating system's cache."""
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
