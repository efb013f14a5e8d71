"""Per-table locks for transactions that delete rows or change definitions."""

import threading
import time
from collections import deque

from stylobate.catalog import metrics
from stylobate.errors import ConflictError
from stylobate.runtime.cancel import CancelToken

_CANCEL_POLL_SECONDS = 0.05


class TableLocks:
    """First come, first served. The transaction that would close a cycle of waits fails."""

    def __init__(self) -> None:
        self._queues: dict[int, deque[object]] = {}  # The first in a queue holds the lock.
        self._awaited: dict[object, int] = {}
        self._changed = threading.Condition()

    def acquire(self, table_id: int, table_name: str, owner: object, cancel: CancelToken) -> None:
        with self._changed:
            queue = self._queues.setdefault(table_id, deque())
            queue.append(owner)
            self._awaited[owner] = table_id
            started = time.monotonic()
            try:
                while queue[0] is not owner:
                    cancel.check()
                    if self._waits_for(queue[0], owner):
                        raise ConflictError(
                            f'deadlock while waiting for table "{table_name}"; retry', "40P01"
                        )
                    self._changed.wait(_CANCEL_POLL_SECONDS)
            except BaseException:
                self.release(table_id, owner)
                raise
            finally:
                del self._awaited[owner]
                metrics.LOCK_WAIT_SECONDS.inc(time.monotonic() - started)

    def release(self, table_id: int, owner: object) -> None:
        with self._changed:
            self._queues[table_id].remove(owner)
            if not self._queues[table_id]:
                del self._queues[table_id]
            self._changed.notify_all()

    def _waits_for(self, waiter: object, owner: object) -> bool:
        for _ in self._awaited:
            if waiter not in self._awaited:
                break
            waiter = self._queues[self._awaited[waiter]][0]
            if waiter is owner:
                return True
        return False
