"""Cancellation that reaches Python loops, kernels and DuckDB alike."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from stylobate.errors import CancelledError


class CancelToken:
    """One statement's or task's stop signal. Any thread may cancel it."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.uint8)  # Kernels poll this byte without the GIL.
        self._reason: tuple[str, str | None] | None = None
        self._callbacks: list[Callable[[], object]] = []
        self._lock = threading.Lock()

    def cancel(
        self, reason: str = "canceling statement due to user request", sqlstate: str | None = None
    ) -> None:
        with self._lock:
            self._reason = self._reason or (reason, sqlstate)
            self.flag[0] = 1
            for callback in self._callbacks:
                callback()

    def check(self) -> None:
        if self._reason is not None:
            raise CancelledError(*self._reason)

    @contextmanager
    def interrupting(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` if the token is cancelled while the block runs."""
        with self._lock:
            self.check()
            self._callbacks.append(callback)
        try:
            yield
        finally:
            with self._lock:
                self._callbacks.remove(callback)
