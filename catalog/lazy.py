"""A cached property for slow work, such as opening a container."""

from functools import cached_property
from typing import Any, TypeVar

Value = TypeVar("Value")


class lazy(cached_property[Value]):
    """Python 3.11's own has one lock for all instances, so one slow file would stop every table.

    Threads that race may each do the work, but all get the same value.
    """

    def __get__(self, instance: Any, owner: type | None = None) -> Value:  # type: ignore[override]
        if instance is None:
            return super().__get__(instance, owner)
        value: Value = vars(instance).setdefault(self.attrname, self.func(instance))
        return value
