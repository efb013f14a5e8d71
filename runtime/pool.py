"""The one pool of worker threads, for work that releases the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from stylobate.runtime import baton

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

WORKER_COUNT = len(os.sched_getaffinity(0))
_BACKGROUND_NICENESS = 10

_pool = ThreadPoolExecutor(WORKER_COUNT, thread_name_prefix="stylobate-worker")


def background_threads(count: int, name: str) -> ThreadPoolExecutor:
    """Threads of one load or export. They leave the cores to statements that want them."""
    return ThreadPoolExecutor(count, f"stylobate-{name}", _lower_priority)


def _lower_priority() -> None:
    with suppress(OSError):  # A sandbox may forbid it. On Linux it applies to this thread alone.
        os.nice(_BACKGROUND_NICENESS)


def parallel_map(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Run `work` on each item on all cores, and give the outcomes in order.

    The caller works too and never waits for a helper that has not started, so calls may nest
    and a short job is not held up behind a long one. The first failure is raised once nothing
    is running any more.
    """
    if len(items) < 2 or WORKER_COUNT == 1:
        return [work(item) for item in items]
    baton.leave()
    outcomes: dict[int, Outcome] = {}
    failures: list[BaseException] = []
    unclaimed = iter(range(len(items)))
    claiming = threading.Lock()

    def drain() -> None:
        while not failures:
            with claiming:
                index = next(unclaimed, None)
            if index is None:
                return
            try:
                outcomes[index] = work(items[index])
            except BaseException as failure:
                failures.append(failure)

    helpers = [_pool.submit(drain) for _ in range(min(WORKER_COUNT, len(items)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if failures:
        raise failures[0]
    return [outcomes[index] for index in range(len(items))]
