"""Holds the process to the memory setting.

The budgets count what each part holds. Allocators keep freed memory too, and a statement can ask
for what no budget counts, so this watches what the kernel counts. It takes the mildest step that
works: hand freed memory back, shrink the page cache, and last of all stop a statement.
"""

import logging
import threading
import time

import pyarrow as pa

from stylobate.daemon import metrics
from stylobate.query.engine import Engine
from stylobate.runtime.memory import used_bytes
from stylobate.runtime.turns import Turn

_PERIOD_SECONDS = 0.05
_IDLE_PERIOD_SECONDS = 0.25
_TRIM_SHARE = 0.8  # Of the limit. Below it, freed memory is left for the next statement.
_REST_SECONDS = 30.0  # After so long without a statement, it is handed back all the same.
_GRACE_ROUNDS = 3  # Over the limit, before a statement is stopped.

_log = logging.getLogger(__name__)


def _release_freed() -> None:
    pa.system_memory_pool().release_unused()  # It trims malloc's heap, which numpy shares.


class MemoryGuard:
    def __init__(self, engine: Engine, limit_bytes: int) -> None:
        self._engine = engine
        self._limit_bytes = limit_bytes
        self._rested_at = time.monotonic()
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
            self._release_if_resting()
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

    def _release_if_resting(self) -> None:
        """Again after each such rest, since the tuple mover frees memory too."""
        now, sessions = time.monotonic(), self._engine.sessions
        is_due = now - max(self._rested_at, self._engine.history.last_ended_at) > _REST_SECONDS
        if is_due and not any(session.running() for session in list(sessions.values())):
            _release_freed()
            self._rested_at = now

    def _give_back(self) -> int:
        _release_freed()
        if (excess_bytes := used_bytes() - self._limit_bytes) > 0:
            self._engine.store.cache.release(excess_bytes)
            _release_freed()
        return used_bytes()

    def _stop_a_statement(self) -> None:
        """The one that began last, which loses least; a heavy one if there is any."""
        turns = list(self._engine.store.turns.running) or self._slow_turns()
        if turns:
            reason = (
                f"out of memory: the daemon is past its limit of {self._limit_bytes >> 20} MB; "
                "ask for less at a time, or raise --memory"
            )
            _log.warning("stopping a statement of %s: %s", turns[-1].user, reason)
            metrics.MEMORY_STOPS.inc()
            turns[-1].cancel.cancel(reason, "53200")

    def _slow_turns(self) -> list[Turn]:
        """Of statements that have run for all the time over the limit, in the order of starting."""
        latest = time.perf_counter() - _GRACE_ROUNDS * _PERIOD_SECONDS
        sessions = list(self._engine.sessions.values())
        running = {began: each.turn for session in sessions for began, each in session.running()}
        return [
            turn
            for began, turn in sorted(running.items())
            if began < latest and not turn.cancel.flag[0]
        ]
