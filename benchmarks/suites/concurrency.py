"""Lookups by sort key, eight clients, and a short query beside other work, on TPC-H's tables."""

import random
import time
from collections.abc import Sequence
from dataclasses import replace

import pyarrow.parquet as pq

from benchmarks.clients import CLIENT_COUNT
from benchmarks.interference import report_slowdown
from benchmarks.queries import Query
from benchmarks.race import DrawLiterals, Laps, Targets, judge, race
from benchmarks.run import Run
from benchmarks.suites import tpch
from benchmarks.systems.base import OURS, System
from benchmarks.systems.duckdb import DuckDB
from benchmarks.systems.stylobate import Stylobate
from stylobate.client.quoting import quote_text

_LOOKUP = Query("lookup", "SELECT * FROM orders WHERE o_orderkey = $key")
_ITEMS = Query(
    "lookup_items",
    "SELECT count(*), sum(l_extendedprice) FROM lineitem WHERE l_orderkey = $key",
)
_REPORTS = ("q1", "q3", "q4", "q5", "q6", "q10", "q12", "q14", "q18", "q19")
_LONG = (
    "SELECT l_partkey, count(DISTINCT l_comment) AS n FROM lineitem GROUP BY 1 ORDER BY n LIMIT 5"
)


def measure(run: Run) -> None:
    systems = tpch.loaded(run, OURS, DuckDB.name)
    keys = pq.read_table(tpch.tables(run)["orders"].path, columns=["o_orderkey"])[0]

    def draw(rng: random.Random) -> dict[str, object]:
        return {"key": rng.choice(keys).as_py()}

    targets = Targets(None, None, {_LOOKUP.name: 1, _ITEMS.name: 1})
    race(run, systems, [_LOOKUP, _ITEMS], targets, draw, timed_runs=run.scaled(500, 20))
    if run.wants("clients"):
        lookups = [_LOOKUP, _ITEMS] * run.scaled(200)
        _throughput(run, "8 clients, lookups", systems, lookups, draw)
        reports = [query for query in tpch.QUERIES if query.name in _REPORTS]
        _throughput(run, "8 clients, TPC-H queries", systems, reports, draw)
    for system in systems:
        if isinstance(system, Stylobate) and run.wants("beside"):
            with system:
                _beside(run, system, draw)


def _throughput(
    run: Run, name: str, systems: Sequence[System], queries: Sequence[Query], draw: DrawLiterals
) -> None:
    """Each client runs all of the queries, in an order of its own."""
    laps = {}
    for system in systems:
        rng = random.Random(run.seed)
        warm_up, *scripts = (
            [query.text(system.name, draw(rng)) for query in rng.sample(queries, len(queries))]
            for _ in range(1 + CLIENT_COUNT)
        )
        with system:
            for sql in warm_up:
                system.query(sql)
            laps[system.name] = Laps(*system.run_clients("query", scripts))
    run.report.compare(name, judge(run.report, replace(queries[0], name=name), laps), "/s", 1)


def _beside(run: Run, daemon: Stylobate, draw: DrawLiterals) -> None:
    rng = random.Random(run.seed)
    lineitem = quote_text(str(tpch.tables(run)["lineitem"].path))

    def short() -> None:
        daemon.query(_LOOKUP.text(OURS, draw(rng)))

    def long_queries() -> None:
        deadline = time.monotonic() + run.duration(4)
        while time.monotonic() < deadline:
            other.query(_LONG)

    def load() -> None:
        # Rolled back, so that the database is left as other suites expect it.
        other.execute("BEGIN")
        other.execute("CREATE TABLE arrivals AS FROM lineitem LIMIT 0")
        other.execute(f"COPY arrivals FROM {lineitem}")
        other.execute("ROLLBACK")

    daemon.query("FROM orders")  # Or the idle time would be that of cold reads, and easy to match.
    with daemon.new_client() as other:
        report_slowdown(run, "lookup beside a long query", short, long_queries, 3)
        report_slowdown(run, "lookup beside a load", short, load, 3)
