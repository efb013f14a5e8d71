"""The clock."""

import os
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Outcome = TypeVar("Outcome")

wall_seconds = time.perf_counter


def processor_seconds() -> float:
    """Of this process and its children, running or ended. Steadier than time on a busy machine."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    running = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    clocks = [~int(pid) << 3 | 2 for pid in running]  # As clock_getcpuclockid(3) gives them.
    return (
        time.process_time() + ended.ru_utime + ended.ru_stime + sum(map(time.clock_gettime, clocks))
    )


def timed(work: Callable[..., Outcome], *arguments: object) -> tuple[float, Outcome]:
    started = time.perf_counter()
    outcome = work(*arguments)
    return time.perf_counter() - started, outcome


def seconds(work: Callable[..., object], *arguments: object) -> float:
    return timed(work, *arguments)[0]


def median_seconds(work: Callable[[], object], run_count: int) -> float:
    """Of `run_count` runs, after one that warms the caches."""
    work()
    return statistics.median(seconds(work) for _ in range(run_count))
