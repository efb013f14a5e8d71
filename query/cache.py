"""A small cache for what was worked out from a statement's text."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")

TEXT_LENGTH_MAX = 16_384  # Longer statements carry data, and seldom come twice.


class TextCache(Generic[Value]):
    """Least recently used, thread-safe. A key is a text, or a tuple that starts with one."""

    def __init__(self, entries_max: int = 2048) -> None:
        self._entries: OrderedDict[Hashable, Value] = OrderedDict()
        self._entries_max = entries_max
        self._lock = threading.Lock()

    def get(self, key: str | tuple[str, *tuple[Hashable, ...]], make: Callable[[], Value]) -> Value:
        if len(key if isinstance(key, str) else key[0]) > TEXT_LENGTH_MAX:
            return make()
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
        value = make()
        with self._lock:
            self._entries[key] = value
            if len(self._entries) > self._entries_max:
                self._entries.popitem(last=False)
        return value
