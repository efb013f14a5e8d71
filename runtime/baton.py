"""Lets short statements run one after another, and not interleaved.

Python code runs on one thread at a time in any case. But a statement lets go of the GIL in dozens
of small Arrow and numpy calls, and with several clients each of those became a switch of threads,
which halved the total throughput. So a connection's thread takes the baton before it works, and
puts it down before it waits. The baton guards nothing: one that has been held for long is ignored.
"""

import threading
import time

_HOLD_SECONDS_MAX = 0.002

_baton = threading.Lock()
_holder: int | None = None
_taken_at = 0.0


def take() -> None:
    global _holder, _taken_at
    me = threading.get_ident()
    if _holder == me:
        return
    wait_seconds = 0.0
    while not _baton.acquire(timeout=wait_seconds):
        wait_seconds = _HOLD_SECONDS_MAX - (time.monotonic() - _taken_at)
        if wait_seconds <= 0:
            return
    _holder, _taken_at = me, time.monotonic()


def put_down() -> None:
    """Call this before waiting, or before long work without the GIL."""
    global _holder
    if _holder == threading.get_ident():
        _holder = None
        _baton.release()
