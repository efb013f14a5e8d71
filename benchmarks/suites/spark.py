"""TPC-H Q1, Q6 and the join Q14 on Spark, at three times the scale: containers against Parquet.

Both run in one session on `local-cluster` workers of one core each, with no daemon running.
A time runs from the query's text to its rows on the driver, so it includes planning and, for
Stylobate, reading the backup's catalog. Parquet's files are listed once, before any timing.
"""

import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.answers import difference
from benchmarks.databases import databases
from benchmarks.report import progress
from benchmarks.run import Run
from benchmarks.spark_session import local_cluster
from benchmarks.suites import tpch
from benchmarks.systems.base import OURS
from benchmarks.tables import Table
from benchmarks.timing import timed
from stylobate import cluster

_SCALE_FACTOR = 3  # Spark on Parquet then spends most of Q1 scanning, and the suite takes minutes.
_TARGETS = {"q1": 2, "q6": 2, "q14": None}
_PARQUET = "Spark on Parquet"
_WARM_UP_RUNS = 3  # For the JVM's compiler, and for each worker's cache.
_TIMED_RUNS = 3


def measure(run: Run) -> None:
    run = replace(run, scale=run.scale * _SCALE_FACTOR, systems=(OURS,))
    tables = [tpch.tables(run)[name] for name in ("lineitem", "part")]
    (daemon,) = databases(run, "spark", tables, among=(OURS,))
    texts = {
        query.name: query.text(OURS, {})
        for query in tpch.QUERIES
        if query.name in _TARGETS and run.wants(query.name)
    }
    with run.scratch() as folder:
        with daemon:
            daemon.command("backup", folder / "backup")
            queries = {name: (text, daemon.query(text)) for name, text in texts.items()}
        two = _time_all(run, folder, tables, queries, 2)
        for name in queries:
            run.report.compare(f"{name}, two workers", two[name], "s", _TARGETS[name])
        one = _time_all(run, folder, tables, queries, 1)
    for name in queries:
        run.report.compare(f"{name}, one worker", one[name])
        if OURS in one[name] and OURS in two[name]:
            run.report.ratio(f"{name}, two workers to one", one[name][OURS] / two[name][OURS], None)


def _time_all(
    run: Run,
    folder: Path,
    tables: list[Table],
    queries: dict[str, tuple[str, pa.Table]],
    worker_count: int,
) -> dict[str, dict[str, float]]:
    """The median times of right answers, by query and system."""
    times: dict[str, dict[str, float]] = {name: {} for name in queries}
    with local_cluster(worker_count, folder) as spark:
        for table in tables:
            spark.read.parquet(str(table.path)).createOrReplaceTempView(table.name)
        planners = {
            OURS: partial(cluster.sql, spark, source=folder / "backup"),
            _PARQUET: spark.sql,
        }
        for name, (text, expected) in queries.items():
            for system, plan in planners.items():
                progress(f"{system}: {name}, workers: {worker_count}")
                seconds, answer = _median(run, plan, text)
                wanted = expected if system == OURS else _as_spark_rounds(expected)
                if (found := difference(answer, wanted)) is None:
                    times[name][system] = seconds
                else:
                    say = run.report.fault if system == OURS else run.report.note
                    say(f"{name}: {system} differs from the daemon: {found}")
    return times


def _as_spark_rounds(rows: pa.Table) -> pa.Table:
    """Spark's own averages and quotients of these decimals keep six places."""
    columns = [pc.round(c, 6) if pa.types.is_floating(c.type) else c for c in rows.columns]
    return pa.table(columns, rows.column_names)


def _median(run: Run, plan: Callable, text: str) -> tuple[float, pa.Table]:
    count = _WARM_UP_RUNS + (run.timed_runs or _TIMED_RUNS)
    laps = [timed(lambda: plan(text).collect()) for _ in range(count)]
    answer = pa.Table.from_pylist([row.asDict() for row in laps[-1][1]])
    return statistics.median(seconds for seconds, _ in laps[_WARM_UP_RUNS:]), answer
