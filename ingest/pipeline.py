"""Runs jobs ahead of the one who consumes their outcomes."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from typing import TypeVar

from stylobate.runtime import baton
from stylobate.runtime.pool import WORKER_COUNT, background_threads

Outcome = TypeVar("Outcome")

AHEAD_MAX = 2 * WORKER_COUNT
_INLINE_BYTES = 128 << 10  # Files this small are held up by the GIL, and threads only add to that.


def run_jobs(
    jobs: Iterator[Callable[[], Outcome]], file_bytes: int
) -> Generator[Outcome, None, None]:
    """`run_ahead`, if files of this size are worth it."""
    return run_ahead(jobs) if file_bytes > _INLINE_BYTES else (job() for job in jobs)


def run_ahead(jobs: Iterator[Callable[[], Outcome]]) -> Generator[Outcome, None, None]:
    """Give each job's outcome in order, with at most `AHEAD_MAX` under way or waiting.

    The workers advance `jobs` too, in turn, so reading overlaps with the consumer. They are not
    the shared pool's: a scan must not queue behind a long load.
    """
    places: deque[Future[list[Outcome]]] = deque()
    unclaimed: deque[Future[list[Outcome]]] = deque()
    claiming = threading.Lock()

    def work() -> None:
        try:
            with claiming:
                place = unclaimed.popleft()
                job = next(jobs, None)
            place.set_result([] if job is None else [job()])
        except BaseException as failure:
            place.set_exception(failure)

    baton.leave()
    pool = background_threads(WORKER_COUNT, "reader")
    try:
        while True:
            while len(places) < AHEAD_MAX:
                places.append(Future())
                unclaimed.append(places[-1])
                pool.submit(work)
            if not (outcome := places.popleft().result()):
                return
            yield outcome.pop()
    finally:
        pool.shutdown(cancel_futures=True)
