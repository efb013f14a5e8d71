"""Named JSON objects that commit together with tables: views, watches, load positions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class ObjectChange(NamedTuple):
    """None stands for an absent object. The commit fails unless it still finds `before`."""

    before: Any
    after: Any


class ObjectMap(Mapping[str, Any]):
    """An immutable map whose changed copy costs about the square root of its size."""

    def __init__(self, base: Mapping[str, Any], recent: Mapping[str, Any] | None = None) -> None:
        self._base = base
        self._recent = recent or {}

    def changed(self, changes: Mapping[str, Any]) -> ObjectMap:
        """With these payloads set; None removes."""
        changed = ObjectMap(self._base, {**self._recent, **changes})
        if len(changed._recent) ** 2 > len(self._base):
            merged = {**self._base, **changed._recent}
            return ObjectMap({name: value for name, value in merged.items() if value is not None})
        return changed

    def __getitem__(self, name: str) -> Any:
        payload = self._recent[name] if name in self._recent else self._base[name]
        if payload is None:
            raise KeyError(name)
        return payload

    def __iter__(self) -> Iterator[str]:
        yield from (name for name in self._base if name not in self._recent)
        yield from (name for name, payload in self._recent.items() if payload is not None)

    def __len__(self) -> int:
        recent = self._recent.items()
        return len(self._base) + sum(
            (new is not None) - (name in self._base) for name, new in recent
        )


NO_OBJECTS = ObjectMap({})
