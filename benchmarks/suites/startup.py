"""How long the daemon takes to accept a statement, and the command to answer one."""

import statistics

from benchmarks.run import Run
from benchmarks.systems.base import OURS
from benchmarks.systems.stylobate import Stylobate
from benchmarks.timing import median_seconds, seconds

_FIRST_WORK = """
CREATE OR REPLACE TABLE numbers AS
  SELECT i, i % 7 AS k, 'n' || i % 100 AS label FROM range(100000) t(i);
SELECT k, label, sum(i) FROM numbers WHERE i > 5 GROUP BY ALL
"""


def measure(run: Run) -> None:
    if run.among(OURS):
        run.parts(first=_first, warm=_warm)


def _first(run: Run) -> None:
    with run.scratch() as folder:
        start, work = _start_and_work(Stylobate(folder, NUMBA_CACHE_DIR=str(folder / "kernels")))
    run.report.figure("first start, nothing compiled", start, "s", 30)
    run.report.figure("  then a first load and query", work, "s")


def _warm(run: Run) -> None:
    with run.scratch() as folder:
        daemon = Stylobate(folder)
        _, *starts = (_start_and_work(daemon) for _ in range(1 + (run.timed_runs or 3)))
        start, work = map(statistics.median, zip(*starts, strict=True))
        run.report.figure("warm start", start, "s", 2)
        run.report.figure("  then a first load and query", work, "s")
        with daemon:
            command = median_seconds(lambda: daemon.command("sql", "SELECT 1"), run.timed_runs or 5)
        run.report.figure('stylobate sql "SELECT 1"', command, "s", 0.5)


def _start_and_work(daemon: Stylobate) -> tuple[float, float]:
    """The work is timed too, since whatever a start puts off is paid for there."""
    start = seconds(daemon.open)
    try:
        return start, seconds(daemon.execute, _FIRST_WORK)
    finally:
        daemon.close()
