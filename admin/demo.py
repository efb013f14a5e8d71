"""`stylobate demo`: the main job, on a scratch folder."""

import os
import tempfile
import textwrap
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stylobate.admin.design import DESIGN_SQL, print_changes
from stylobate.admin.frame import DataOption, NoSpawnFlag, SocketDirOption
from stylobate.admin.output import format_bytes, print_records
from stylobate.admin.results import OutputFormat, run_and_print

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

_CREATE = """
    CREATE TABLE sales (shop VARCHAR, ts TIMESTAMP, product VARCHAR, quantity INTEGER,
                        amount DECIMAL(12,2))
    ORDER BY shop, ts
"""
# A year of sales, the same on every run. Lower-numbered shops and products sell more.
_SAMPLE = """
    SELECT printf('shop %02d', least(hash(8 * i + 1) % 40, hash(8 * i + 2) % 40)) AS shop,
           TIMESTAMP '2026-01-01' + to_seconds(i * 31536000 // {row_count}) AS ts,
           ['coffee', 'tea', 'bread', 'cake', 'juice', 'soup', 'salad', 'honey'][item + 1]
               AS product,
           quantity,
           (quantity * (2.40 + item * 0.85))::DECIMAL(12,2) AS amount
    FROM (SELECT i, least(hash(8 * i + 3) % 8, hash(8 * i + 4) % 8)::INTEGER AS item,
                 (1 + hash(8 * i + 5) % 4)::INTEGER AS quantity
          FROM range({row_count}) AS numbers(i))
"""
_QUERIES = {
    "Every row, grouped in the scan": """
        SELECT product, count(*) AS sales, sum(amount) AS revenue
        FROM sales GROUP BY product ORDER BY revenue DESC LIMIT 5
    """,
    "A range on the sort key, which reads only its own blocks": """
        SELECT monthname(ts) AS month, sum(amount) AS revenue
        FROM sales WHERE shop = 'shop 07' AND ts >= '2026-10-01' GROUP BY 1 ORDER BY min(ts)
    """,
}
_PROJECTION = "CREATE PROJECTION by_time AS SELECT ts, amount FROM sales ORDER BY ts"
_ONE_DAY = """
    SELECT count(*) AS sales, sum(amount) AS revenue
    FROM sales WHERE ts >= '2026-07-04' AND ts < '2026-07-05'
"""
_LAST_RUN = """
    SELECT projections, rows_scanned FROM sys.queries WHERE sql = $1 ORDER BY query_id DESC LIMIT 1
"""
_DASHBOARD = {
    "revenue by day": """
        SELECT ts::DATE AS day, sum(amount) FROM sales WHERE ts >= '2026-{month:02}-03'
        GROUP BY day ORDER BY day
    """,
    "best shops for a product": """
        SELECT shop, sum(amount) AS revenue FROM sales WHERE product = '{product}'
        GROUP BY shop ORDER BY revenue DESC LIMIT 5
    """,
    "product mix by month": """
        SELECT date_trunc('month', ts) AS month, product, avg(quantity) FROM sales
        WHERE ts >= '2026-{month:02}-10' GROUP BY ALL ORDER BY ALL
    """,
}
_TIMED_RUNS = 5


def demo(
    rows: Annotated[int, typer.Option(min=1, help="The size of the sample.")] = 2_000_000,
    data: DataOption = None,
    socket_dir: SocketDirOption = None,
    no_spawn: NoSpawnFlag = False,
) -> None:
    """Load a generated sample and query it. It uses a scratch folder, whatever --data says."""
    from stylobate.admin.spawn import private_daemon

    with tempfile.TemporaryDirectory(prefix="stylobate-demo-") as scratch:
        # The user's own settings could name real directories.
        for name in [name for name in os.environ if name.startswith("STYLOBATE_")]:
            del os.environ[name]
        with private_daemon(Path(scratch)) as connection:
            _tour(connection, rows)
    print("\nThe scratch folder is gone. Try your own data: stylobate load FILE")


def _tour(connection: "Connection", row_count: int) -> None:
    connection.execute("SET result_cache = off")
    sample = connection.query(_SAMPLE.format(row_count=row_count))
    connection.execute(_show("A table, stored sorted and encoded", _CREATE))
    started = time.perf_counter()
    connection.insert("sales", sample)
    print(f"Loaded {row_count:,} generated rows, durably, in {time.perf_counter() - started:.2f} s")
    for title, sql in _QUERIES.items():
        _query(connection, title, sql)
    connection.execute(_show("A second sort order", _PROJECTION))
    _query(connection, "The daemon picks the projection that suits each query", _ONE_DAY)

    _dashboard(connection)
    print("\n# What is stored\n")
    connection.execute("SELECT do_tm_task('moveout')")
    columns = "SELECT projection, column_name, encoding, used_bytes FROM sys.column_storage"
    columns += " WHERE projection IN ('sales_super', 'by_time')"
    print_records(connection.records(columns))
    (table,) = connection.records("SELECT used_bytes FROM sys.projections WHERE kind = 'super'")
    stored = table["used_bytes"]
    print(
        f"\nThe table takes {format_bytes(stored)} on disk, {stored / row_count:.1f} bytes a row; "
        f"as Arrow it takes {format_bytes(sample.nbytes)}."
    )


def _dashboard(connection: "Connection") -> None:
    print("\n# A dashboard runs a few times, and the designer builds what pays\n", flush=True)
    queries = [sql.format(month=1, product="tea") for sql in _DASHBOARD.values()]
    before = [_milliseconds(connection, sql) for sql in queries]
    print_changes(connection.records(DESIGN_SQL, [True, 0.5, None]))
    print("# The dashboard before, and after with other dates and products\n")
    queries = [sql.format(month=2, product="cake") for sql in _DASHBOARD.values()]
    print_records(
        [
            {
                "panel": title,
                "ms_before": round(old, 1),
                "ms_after": round(_milliseconds(connection, sql), 1),
                **connection.records(_LAST_RUN, [sql.strip()])[0],
            }
            for title, sql, old in zip(_DASHBOARD, queries, before, strict=True)
        ]
    )


def _milliseconds(connection: "Connection", sql: str) -> float:
    """The median of a few runs through the socket."""
    seconds = []
    for _ in range(_TIMED_RUNS):
        started = time.perf_counter()
        connection.query(sql.strip())
        seconds.append(time.perf_counter() - started)
    return sorted(seconds)[_TIMED_RUNS // 2] * 1e3


def _show(title: str, sql: str) -> str:
    sql = textwrap.dedent(sql).strip()
    print(f"\n# {title}\n\n{sql};\n", flush=True)
    return sql


def _query(connection: "Connection", title: str, sql: str) -> None:
    sql = _show(title, sql)
    run_and_print(connection, sql, OutputFormat.TABLE)
    milliseconds = _milliseconds(connection, sql)
    (run,) = connection.records(_LAST_RUN, [sql])
    print(
        f"({milliseconds:.1f} ms through the socket, the median of "
        f"{_TIMED_RUNS}; scanned {run['rows_scanned']:,} rows of {run['projections']})"
    )
