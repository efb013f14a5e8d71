"""A dashboard on 20M sales with no hand tuning, after the designer has seen it.

DuckDB keeps the file's order, which is by time. ClickHouse gets hand-written projections.
"""

import random
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from benchmarks.databases import timed_load
from benchmarks.generate import generate
from benchmarks.queries import read_queries
from benchmarks.race import NO_TARGETS, Literals, Targets, draw_rounds, report_times, time_queries
from benchmarks.run import Run
from benchmarks.systems import SYSTEMS
from benchmarks.systems.base import OURS, System
from benchmarks.systems.clickhouse import ClickHouse
from benchmarks.systems.duckdb import DuckDB
from benchmarks.systems.stylobate import Stylobate
from benchmarks.tables import Table, parquet_table
from benchmarks.timing import seconds

_ROW_COUNT = 20_000_000
_FIRST_DAY = date(2025, 1, 1)
_QUERIES = read_queries(__file__)
_SALES = f"""
SELECT i AS sale_id, moment('{_FIRST_DAY}', 730, i) AS sold_at,
  ceil(pow(chance(i, 1), 2) * (row_count() // 40))::INTEGER AS customer_id,
  zipf(i, 2, 2000)::INTEGER AS product_id, 'Category ' || uniform(product_id, 3, 24) AS category,
  'Country ' || zipf(customer_id, 4, 30) AS country,
  pick(i, 5, ['web', 'app', 'shop', 'phone']) AS channel, zipf(i, 6, 8)::INTEGER AS quantity,
  (quantity * uniform(product_id, 7, 20000) * (1 - zipf(i, 8, 20) / 100) / 100)::DECIMAL(12, 2)
    AS amount
FROM numbers
"""
_HAND_WRITTEN = {
    "daily": "SELECT toDate(sold_at), country, channel, category, count(), sum(amount), "
    "sum(quantity) GROUP BY toDate(sold_at), country, channel, category",
    "products": "SELECT toDate(sold_at), product_id, sum(amount) "
    "GROUP BY toDate(sold_at), product_id",
    "spenders": "SELECT country, customer_id, sum(amount), count() GROUP BY country, customer_id",
    "customers": "SELECT customer_id, sold_at, sale_id, product_id, category, amount "
    "ORDER BY customer_id, sold_at",
}


def measure(run: Run) -> None:
    sales, more_sales = _tables(run)
    with run.scratch() as folder:
        # `advise` records the workload but builds nothing unasked, so no task overlaps a timing.
        daemon = Stylobate(folder / OURS, designer="advise")
        peers = [SYSTEMS[name](folder / name) for name in run.among(DuckDB.name, ClickHouse.name)]
        for peer in peers:
            with peer:
                _prepare_peer(run, peer, sales, more_sales)
        systems = [daemon, *peers] if run.among(OURS) else peers
        if daemon in systems:
            with daemon:
                timed_load(run, daemon, [sales])
                plain_load = seconds(daemon.load, [more_sales])
                _design(run, daemon, sales)
        times = time_queries(run, systems, _QUERIES, _draw, timed_runs=7)
        for rival, targets in ((DuckDB.name, Targets(20, None)), (ClickHouse.name, NO_TARGETS)):
            run.report.note(f"Against {rival}:")
            pairs = {
                query: {name: took for name, took in by_system.items() if name in (OURS, rival)}
                for query, by_system in times.items()
            }
            report_times(run.report, pairs, targets)
        if daemon in systems:
            with daemon:
                slowdown = seconds(daemon.load, [more_sales]) / plain_load
            run.report.figure("load time, with design / without", slowdown, "x")


def _tables(run: Run) -> tuple[Table, Table]:
    """Most of the sales, and the last twentieth, which arrives later."""
    row_count = run.scaled(_ROW_COUNT)

    def write(folder: Path) -> None:
        (folder / "more").mkdir()
        first_late = row_count * 19 // 20
        generate(folder / "sales.parquet", f"{_SALES} WHERE i < {first_late}", row_count)
        generate(folder / "more/sales.parquet", f"{_SALES} WHERE i >= {first_late}", row_count)

    folder = run.generated("dashboard", write)
    sales = parquet_table(folder / "sales.parquet", few_values="category country channel")
    return sales, replace(sales, path=folder / "more/sales.parquet")


def _prepare_peer(run: Run, peer: System, sales: Table, more_sales: Table) -> None:
    timed_load(run, peer, [replace(sales, order=("sold_at",), is_sorted=True)])
    peer.load([more_sales])
    peer.settle([sales])
    if isinstance(peer, ClickHouse):
        before = peer.stored_bytes()
        for name, select in _HAND_WRITTEN.items():
            peer.execute(f"ALTER TABLE sales ADD PROJECTION {name} ({select})")
            peer.execute(
                f"ALTER TABLE sales MATERIALIZE PROJECTION {name} SETTINGS mutations_sync = 1"
            )
        growth = {peer.name: peer.stored_bytes() / before}
        run.report.compare("disk, with projections / without", growth, "x")


def _design(run: Run, daemon: Stylobate, sales: Table) -> None:
    daemon.settle([sales])
    before = daemon.stored_bytes()
    for literals in draw_rounds(replace(run, seed=run.seed + 1), _draw, 3):
        for query in _QUERIES:
            daemon.query(query.text(OURS, literals))
    run.report.figure("design", seconds(daemon.command, "design"), "s", 10)
    run.report.figure("design and build", seconds(daemon.command, "design", "--apply"), "s")
    daemon.settle([sales])
    run.report.figure("disk, with design / without", daemon.stored_bytes() / before, "x", 1.5)


def _draw(rng: random.Random) -> Literals:
    start = _FIRST_DAY + timedelta(rng.randrange(360))
    return {
        "start": start,
        "quarter_end": start + timedelta(90),
        "year_end": start + timedelta(365),
        "country": f"Country {rng.randint(1, 10)}",
        "channel": rng.choice(["web", "app", "shop", "phone"]),
        "customer": rng.randint(100, 5000),
    }
