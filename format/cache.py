"""A bounded cache of decoded columns and of what is derived from them."""

import itertools
import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")

_ENTRY_OVERHEAD_BYTES = 512
_owner_ids = itertools.count()


class PageCache:
    """Least recently used goes first. Values have an `nbytes`, and outlive eviction if in use."""

    def __init__(self, capacity_bytes: int) -> None:
        self.capacity_bytes = capacity_bytes
        self.used_bytes = self.hit_count = self.miss_count = 0
        self._entries: OrderedDict[tuple[int, Hashable], tuple[Any, int]] = OrderedDict()
        self._keys_by_owner: dict[int, set[Hashable]] = {}
        self._dead_owners: deque[int] = deque()  # Finalizers may run under the lock, so they queue.
        self._lock = threading.Lock()

    def register(self, owner: object) -> int:
        """An id under which entries are kept for no longer than `owner` lives."""
        owner_id = next(_owner_ids)
        weakref.finalize(owner, self._dead_owners.append, owner_id).atexit = False
        return owner_id

    def get(self, owner_id: int, key: Hashable, build: Callable[[], Value]) -> Value:
        """The cached value, built if need be. Threads that race to build it all get one value."""
        full_key = owner_id, key
        with self._lock:
            if (entry := self._entries.get(full_key)) is not None:
                self._entries.move_to_end(full_key)
                self.hit_count += 1
                return entry[0]  # type: ignore[no-any-return]
        value: Any = build()
        with self._lock:
            self.miss_count += 1
            if full_key in self._entries:
                value = self._entries[full_key][0]
            else:
                size_bytes = value.nbytes + _ENTRY_OVERHEAD_BYTES
                self._entries[full_key] = value, size_bytes
                self._keys_by_owner.setdefault(owner_id, set()).add(key)
                self.used_bytes += size_bytes
                self._evict(self.capacity_bytes)
        return value  # type: ignore[no-any-return]

    def has(self, owner_id: int, key: Hashable) -> bool:
        return (owner_id, key) in self._entries

    def release(self, size_bytes: int) -> None:
        with self._lock:
            self._evict(max(0, self.used_bytes - size_bytes))

    def _evict(self, kept_bytes: int) -> None:
        while self._dead_owners:
            owner_id = self._dead_owners.popleft()
            for key in self._keys_by_owner.pop(owner_id, ()):
                self.used_bytes -= self._entries.pop((owner_id, key))[1]
        while self.used_bytes > kept_bytes:
            (owner_id, key), (_, size_bytes) = self._entries.popitem(last=False)
            self._keys_by_owner[owner_id].discard(key)
            self.used_bytes -= size_bytes


class Shelf:
    """One owner's part of a cache; without a cache, a plain dictionary."""

    def __init__(self, cache: PageCache | None) -> None:
        self.cache = cache
        self._owner_id = cache.register(self) if cache else 0
        self._kept: dict[Hashable, Any] = {}

    def get(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if self.cache is not None:
            return self.cache.get(self._owner_id, key, build)
        if key not in self._kept:
            self._kept.setdefault(key, build())
        return self._kept[key]  # type: ignore[no-any-return]

    def has(self, key: Hashable) -> bool:
        return key in self._kept if self.cache is None else self.cache.has(self._owner_id, key)
