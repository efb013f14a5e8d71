"""Lets many clients' short statements run one after another, on one core.

Python code runs on one thread at a time in any case. But a statement lets go of the GIL in dozens
of small Arrow and numpy calls, and with several clients each of those would switch threads and
cores, which costs more than the statement does. So a connection's thread takes the baton before it
works and puts it down before it waits, and threads that have had to queue for it stay on one core,
where the interpreter's data is in the cache. The baton guards nothing: if held long, it is ignored.
"""

import os
import threading
import time
from contextlib import suppress

from stylobate.runtime import slices

_HOLD_SECONDS_MAX = 0.002
_CROWDED_SECONDS = 0.1  # After the last wait for the baton, threads stay on their core this long.
_REST_SECONDS = 0.002  # Long work gives way only to a statement that follows such a pause.
_ALL_CORES = os.sched_getaffinity(0)
_HOME_CORE = {sorted(_ALL_CORES)[os.getpid() % len(_ALL_CORES)]}
_USUAL_POLICY, _PRIORITY = os.sched_getscheduler(0), os.sched_getparam(0)
# A batch thread that wakes does not push the baton's holder off the core.
_HOME_POLICY = os.SCHED_BATCH if _USUAL_POLICY == os.SCHED_OTHER else _USUAL_POLICY

_baton = threading.Lock()
_at_home: set[int] = set()  # Threads go by their native ids.
_holder = 0
_taken_at = _put_down_at = _crowded_until = 0.0
_unheld = threading.Event()


def take() -> None:
    global _holder, _taken_at, _crowded_until
    me = threading.get_native_id()
    if _holder == me:
        return
    slices.set_long(False)
    wait_seconds = 0.0
    while not _baton.acquire(timeout=wait_seconds):
        wait_seconds = _HOLD_SECONDS_MAX - (time.monotonic() - _taken_at)
        if wait_seconds <= 0:
            _let_roam(_holder)
            _let_roam(me)
            return
    _holder, _taken_at = me, time.monotonic()
    _unheld.clear()
    if wait_seconds:
        _crowded_until = _taken_at + _CROWDED_SECONDS
    if _taken_at > _crowded_until:
        _let_roam(me)
    elif me not in _at_home:
        _at_home.add(me)
        _move(me, _HOME_CORE, _HOME_POLICY)


def put_down() -> None:
    """Call this before waiting."""
    global _holder, _put_down_at
    if _holder == threading.get_native_id():
        _holder, _put_down_at = 0, time.monotonic()
        _unheld.set()
        _baton.release()


def leave() -> None:
    """Call this before long work, and before starting a thread, which would inherit the core."""
    put_down()
    _let_roam(threading.get_native_id())
    slices.set_long(True)


def give_way() -> None:
    """Call this between steps of long work: it lets a lone short statement have the GIL."""
    if _holder and _holder != threading.get_native_id() and _taken_at > _crowded_until:
        left_seconds = _HOLD_SECONDS_MAX - (time.monotonic() - _taken_at)
        if left_seconds > 0 and _taken_at > _put_down_at + _REST_SECONDS:
            _unheld.wait(left_seconds)


def _let_roam(thread: int) -> None:
    if thread in _at_home:
        _at_home.discard(thread)
        _move(thread, _ALL_CORES, _USUAL_POLICY)


def _move(thread: int, cores: set[int], policy: int) -> None:
    with suppress(OSError):  # The thread may have ended, or a sandbox may forbid it.
        os.sched_setaffinity(thread, cores)
        os.sched_setscheduler(thread, policy, _PRIORITY)
