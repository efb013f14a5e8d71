"""Streams of work: gathers small items into runs, and does jobs ahead of their consumer."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from operator import attrgetter
from typing import TypeVar

from stylobate.runtime import baton
from stylobate.runtime.pool import WORKER_COUNT, background_threads

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

AHEAD_MAX = 2 * WORKER_COUNT
_INLINE_BYTES = 128 << 10  # Files this small are held up by the GIL, and threads only add to that.


def runs(
    items: Iterable[Item], size_bytes: int, size_of: Callable[[Item], int] = attrgetter("nbytes")
) -> Iterator[list[Item]]:
    """The items in groups that just reach a size."""
    run, run_bytes = [], 0
    for item in items:
        run.append(item)
        run_bytes += size_of(item)
        if run_bytes >= size_bytes:
            yield run
            run, run_bytes = [], 0
    if run:
        yield run


def run_jobs(
    jobs: Iterator[Callable[[], Outcome]], file_bytes: int
) -> Generator[Outcome, None, None]:
    """Each job's outcome in order, on other threads if files of this size are worth it."""
    return _run_ahead(jobs) if file_bytes > _INLINE_BYTES else (job() for job in jobs)


def _run_ahead(jobs: Iterator[Callable[[], Outcome]]) -> Generator[Outcome, None, None]:
    """At most `AHEAD_MAX` jobs are under way or waiting.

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
