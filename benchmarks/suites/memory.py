"""60M rows loaded, merged and counted under --memory 1GB."""

import duckdb

from benchmarks.databases import timed_load
from benchmarks.generate import generate
from benchmarks.run import Run
from benchmarks.systems.stylobate import Stylobate
from benchmarks.tables import parquet_table
from benchmarks.timing import timed

_ROW_COUNT = 60_000_000
_PEAK_BYTES_MAX = 1_500_000_000
_VISITS = """
SELECT uniform(i, 1, 5000)::INTEGER AS site, moment('2026-01-01', 90, i) AS visited_at,
  (bits(uniform(i, 2, row_count() // 2), 3) >> 1)::BIGINT AS visitor
FROM numbers
"""
_DISTINCT = "SELECT count(DISTINCT visitor) FROM visits"


def measure(run: Run) -> None:
    row_count = run.scaled(_ROW_COUNT)
    folder = run.generated("memory", lambda to: generate(to / "visits.parquet", _VISITS, row_count))
    visits = parquet_table(folder / "visits.parquet", "site visited_at")
    with run.scratch() as home, Stylobate(home, memory_bytes=10**9) as daemon:
        load = timed_load(run, daemon, [visits])
        seconds, count = timed(daemon.value, _DISTINCT)
        peak_bytes = daemon.peak_memory_bytes()
    with duckdb.connect() as oracle:
        oracle.read_parquet(str(visits.path)).to_view("visits")
        if oracle.sql(_DISTINCT).fetchall() != [(count,)]:
            run.report.fault(f"{count} is not DuckDB's count of visitors")
    steps = f"load {load.seconds:.1f} s, merge {load.settle_seconds:.1f} s"
    note = f"{steps}, {count:,} visitors counted in {seconds:.1f} s"
    run.report.figure("peak memory", peak_bytes, "bytes", _PEAK_BYTES_MAX, note)
