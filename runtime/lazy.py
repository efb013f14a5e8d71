"""A cached property that takes no lock."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

Value = TypeVar("Value")


class lazy(cached_property[Value]):
    """Python 3.11's own has one lock for all instances, so one slow file would stop every table.

    Threads that race may each do the work, but all get the same value.
    """

    if not TYPE_CHECKING:  # The inherited signatures hold.

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))
