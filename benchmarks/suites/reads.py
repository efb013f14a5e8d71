"""Reading, loading and exporting, through each interface and at three sizes."""

from benchmarks.run import Run
from benchmarks.sweep import Case, sweep

_NUMBERS = "CREATE TABLE numbers AS SELECT i, i % 7 AS k FROM range($size) t(i)"


def measure(run: Run) -> None:
    sweep(run, [Case("grouped", "SELECT k, sum(i) FROM numbers GROUP BY k", _NUMBERS)])
