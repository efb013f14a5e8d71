"""How much other work slows a short query."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.report import quantity
from benchmarks.run import Run
from benchmarks.timing import seconds

_PAUSE_SECONDS = 0.02  # A reader that never paused would be the larger load itself.


def report_slowdown(
    run: Run, name: str, short: Callable[[], object], work: Callable[[], object], at_most: float
) -> None:
    """Report the median time of `short` while `work` runs, over its median before."""
    short()
    idle = statistics.median(_latencies(short, lambda: time.sleep(run.duration(2))))
    busy = sorted(_latencies(short, work))
    median, tail = statistics.median(busy), busy[len(busy) * 95 // 100]
    times = f"idle {quantity(idle, 's')}, busy {quantity(median, 's')}, p95 {quantity(tail, 's')}"
    run.report.figure(name, median / idle, "x", at_most, times)


def _latencies(short: Callable[[], object], work: Callable[[], object]) -> list[float]:
    latencies: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not (latencies and working.done()):
            time.sleep(_PAUSE_SECONDS)
            latencies.append(seconds(short))
        working.result()
    return latencies
