"""The queue for heavy work. A few statements run it at a time, and share one memory budget."""

import threading
from collections import Counter

from stylobate.runtime.cancel import CancelToken


class Turn:
    """One statement's place. Any of its threads may ask for it, any number of times."""

    __slots__ = ("cancel", "is_waived", "user")

    def __init__(self, user: str, cancel: CancelToken) -> None:
        self.user = user
        self.cancel = cancel
        self.is_waived = False  # Then it neither waits nor counts.


class Turns:
    """The user with the fewest statements running goes next, and then whoever came first."""

    def __init__(self, running_max: int) -> None:
        self.running: list[Turn] = []  # In the order of starting.
        self.waiting: list[Turn] = []
        self._running_max = running_max
        self._changed = threading.Condition()

    def sharers(self) -> int:
        return len(self.running) or 1

    def take(self, turn: Turn) -> None:
        """Wait until the statement may run, or is cancelled."""
        if turn.is_waived or turn in self.running:
            return
        with turn.cancel.interrupting(lambda: self.leave(turn, if_waiting=True)), self._changed:
            if not (turn.is_waived or turn.cancel.flag[0] or turn in self.running + self.waiting):
                self.waiting.append(turn)
                self._admit()
            self._changed.wait_for(lambda: turn not in self.waiting)
        turn.cancel.check()

    def leave(self, turn: Turn, if_waiting: bool = False) -> None:
        with self._changed:
            if turn in self.waiting:
                self.waiting.remove(turn)
            elif turn in self.running and not if_waiting:
                self.running.remove(turn)
            self._admit()

    def waive(self, turn: Turn) -> None:
        """Leave for good. What goes at a client's pace must not hold up others."""
        turn.is_waived = True
        if self.running or self.waiting:
            self.leave(turn)

    def _admit(self) -> None:
        while self.waiting and len(self.running) < self._running_max:
            counts = Counter(turn.user for turn in self.running)
            chosen = min(self.waiting, key=lambda turn: counts[turn.user])
            self.running.append(chosen)
            self.waiting.remove(chosen)
        self._changed.notify_all()
