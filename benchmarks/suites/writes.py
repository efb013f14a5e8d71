"""Small commits, a second sort order, deletes and merges, on 10M sensor readings."""

import math
import random
import statistics
import time
from datetime import datetime, timedelta

import pyarrow.parquet as pq

from benchmarks.clients import CLIENT_COUNT
from benchmarks.databases import TIGHT_MEMORY_BYTES, report_memory, timed_load
from benchmarks.generate import generate
from benchmarks.interference import report_slowdown
from benchmarks.queries import Query
from benchmarks.race import Literals, Targets, race
from benchmarks.run import Run
from benchmarks.systems import SYSTEMS
from benchmarks.systems.base import OURS
from benchmarks.systems.duckdb import DuckDB
from benchmarks.systems.stylobate import Stylobate
from benchmarks.tables import Table, parquet_table
from benchmarks.timing import seconds
from stylobate.client.quoting import quote_text

_ROW_COUNT = 10_000_000
_START = datetime(2026, 1, 1)
_READINGS = f"""
SELECT i AS id, uniform(i, 1, 10000)::INTEGER AS sensor, moment('{_START}', 100, i) AS taken_at,
  round(chance(i, 2) * 100, 2) AS level, pick(i, 3, ['ok', 'low', 'high', 'stale']) AS state
FROM numbers
"""
_RANGE = Query(
    "range",
    "SELECT state, count(*), avg(level) FROM readings "
    "WHERE taken_at >= '$start' AND taken_at < '$end' GROUP BY state ORDER BY state",
)
_BATCH_ROWS = 1000
_BATCHES_A_SECOND = 50


def measure(run: Run) -> None:
    run.parts(commits=_commits, range=_second_projection)
    if run.among(OURS):
        run.parts(delete=_delete, steady=_steady_inserts, merge=_merge)


def _readings(run: Run) -> Table:
    name, row_count = "readings.parquet", run.scaled(_ROW_COUNT)
    folder = run.generated("readings", lambda to: generate(to / name, _READINGS, row_count))
    return parquet_table(folder / name, "sensor taken_at")


def _commits(run: Run) -> None:
    count = run.scaled(600, 10)
    scripts = [
        [f"INSERT INTO log VALUES ({client}, {n}, 'event {n}')" for n in range(count)]
        for client in range(CLIENT_COUNT)
    ]
    rates = {}
    for name in run.among(OURS, DuckDB.name):
        with run.scratch() as folder, SYSTEMS[name](folder) as system:
            system.execute("CREATE TABLE log (client INTEGER, n BIGINT, message VARCHAR)")
            rates[name], _ = system.run_clients("execute", scripts)
            system.expect_rows("log", count * CLIENT_COUNT)
    run.report.compare("one-row commits, 8 clients", rates, "/s", 1)


def _second_projection(run: Run) -> None:
    def draw(rng: random.Random) -> Literals:
        start = _START + timedelta(minutes=rng.randrange(99 * 24 * 60))
        return {"start": start, "end": start + timedelta(hours=6)}

    with run.scratch() as folder:
        systems = [SYSTEMS[name](folder / name) for name in run.among(OURS, DuckDB.name)]
        for system in systems:
            with system:
                timed_load(run, system, [_readings(run)])
                if system.name == OURS:
                    system.execute(
                        "CREATE PROJECTION by_time AS SELECT * FROM readings ORDER BY taken_at"
                    )
                    system.settle([_readings(run)])
        race(run, systems, [_RANGE], Targets(by_query={_RANGE.name: 5}), draw, timed_runs=31)


def _delete(run: Run) -> None:
    readings = _readings(run)
    rows = pq.read_table(readings.path)
    run_count = 1 + (run.timed_runs or 7)
    doomed = rows.take(random.Random(run.seed).sample(range(len(rows)), 2 * run_count)).to_pylist()
    conditions = {
        "by sort key": "sensor = {sensor} AND taken_at = '{taken_at}' AND id = {id}",
        "by another column": "id = {id}",
    }
    with run.scratch() as folder, Stylobate(folder) as daemon:
        timed_load(run, daemon, [readings])
        for name, condition in conditions.items():
            _, *times = (
                seconds(
                    daemon.execute, f"DELETE FROM readings WHERE {condition.format(**doomed.pop())}"
                )
                for _ in range(run_count)
            )
            run.report.figure(f"delete one row {name}", statistics.median(times), "s", 0.05)
        daemon.expect_rows(readings.name, len(rows) - 2 * run_count)


def _steady_inserts(run: Run) -> None:
    readings = _readings(run)
    rows = pq.read_table(readings.path)
    batches = rows.to_batches(_BATCH_ROWS)[: round(run.duration(30) * _BATCHES_A_SECOND)]
    container_counts: list[int] = []

    def insert_steadily() -> None:
        with daemon.new_client() as writer:
            started = time.monotonic()
            for number, batch in enumerate(batches):
                time.sleep(max(0, started + number / _BATCHES_A_SECOND - time.monotonic()))
                writer.insert(readings.name, batch)
                if number % _BATCHES_A_SECOND == 0:
                    container_counts.append(writer.query("FROM sys.containers").num_rows)

    def short() -> None:
        daemon.query("SELECT state, avg(level) FROM readings WHERE sensor <= 1000 GROUP BY state")

    with run.scratch() as folder, Stylobate(folder) as daemon:
        timed_load(run, daemon, [readings])
        moved_before = _rows_moved(daemon)
        report_slowdown(run, "query beside steady inserts", short, insert_steadily, 2)
        daemon.execute("SELECT do_tm_task('moveout')")
        moved = _rows_moved(daemon) - moved_before
        inserted = sum(map(len, batches))
        daemon.expect_rows(readings.name, len(rows) + inserted)
    # A merge that at least doubles its inputs rewrites a row, and keeps a run, once per doubling.
    doublings = math.ceil(math.log2(len(batches)))
    note = f"{inserted:,} rows in {len(batches):,} commits"
    run.report.figure("rows written per row inserted", moved / inserted, "x", doublings, note)
    growth = max(container_counts) - container_counts[0]
    run.report.figure("containers added, at most", growth, "", 2 * doublings, note)


def _merge(run: Run) -> None:
    readings = _readings(run)
    with run.scratch() as folder:
        daemon = Stylobate(folder, TIGHT_MEMORY_BYTES)
        # One commit and then a stop, so that the merging is left to a daemon that does no more.
        with daemon, daemon.connection.transaction():
            daemon.create(readings)
            for _ in range(4):
                daemon.execute(f"COPY readings FROM {quote_text(str(readings.path))}")
        with daemon:
            took = seconds(daemon.settle, [readings])
            note = f"{_rows_moved(daemon):,} rows written in {took:.1f} s"
            report_memory(run, "peak memory of a merge", daemon, note)
            daemon.expect_rows(readings.name, 4 * run.scaled(_ROW_COUNT))


def _rows_moved(daemon: Stylobate) -> int:
    return int(daemon.value("SELECT coalesce(sum(rows_written), 0) FROM sys.mover"))
