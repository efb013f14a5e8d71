"""The clock."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

Outcome = TypeVar("Outcome")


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
