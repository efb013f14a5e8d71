"""Holds the process to the memory setting.

The budgets count what each part holds. Allocators keep freed memory too, and a statement can ask
for what no budget counts, so this watches what the kernel counts. It takes the mildest step that
works: hand freed memory back, shrink the page cache, and last of all stop a statement.
"""

import ctypes
import logging
import threading

import pyarrow as pa

from stylobate.daemon import metrics
from stylobate.query.engine import Engine
from stylobate.runtime.memory import used_bytes

_PERIOD_SECONDS = 0.05
_IDLE_PERIOD_SECONDS = 0.25
_TRIM_SHARE = 0.8  # Of the limit. Below it, freed memory is left for the next statement.
_GRACE_ROUNDS = 3  # Over the limit, before a statement is stopped.

_log = logging.getLogger(__name__)


def _release_freed() -> None:
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
        trim(0)


class MemoryGuard:
    def __init__(self, engine: Engine, limit_bytes: int) -> None:
        self._engine = engine
        self._limit_bytes = limit_bytes
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="stylobate-memory", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _watch(self) -> None:
        rounds_over = settled_bytes = 0
        while not self._stopping.wait(
            _PERIOD_SECONDS if self._engine.sessions else _IDLE_PERIOD_SECONDS
        ):
            used = used_bytes()
            if used > self._limit_bytes or used > max(
                settled_bytes, self._limit_bytes * _TRIM_SHARE
            ):
                used = self._give_back()
            settled_bytes = used
            rounds_over = rounds_over + 1 if used > self._limit_bytes else 0
            if rounds_over >= _GRACE_ROUNDS:
                self._stop_a_statement()
                rounds_over = -_GRACE_ROUNDS  # It needs time to let go.

    def _give_back(self) -> int:
        _release_freed()
        if (excess_bytes := used_bytes() - self._limit_bytes) > 0:
            self._engine.store.cache.release(excess_bytes)
            _release_freed()
        return used_bytes()

    def _stop_a_statement(self) -> None:
        """The heavy one that began last, which loses least; else the one that has run longest."""
        heavy = list(self._engine.store.turns.running)[-1:]
        sessions = list(self._engine.sessions.values())
        oldest_first = sorted(
            (each for session in sessions for each in session.running()), key=lambda each: each[0]
        )
        for turn in heavy or [execution.turn for _, execution in oldest_first[:1]]:
            reason = (
                f"out of memory: the daemon is past its limit of {self._limit_bytes >> 20} MB; "
                "ask for less at a time, or raise --memory"
            )
            _log.warning("stopping a statement of %s: %s", turn.user, reason)
            metrics.MEMORY_STOPS.inc()
            turn.cancel.cancel(reason, "53200")
