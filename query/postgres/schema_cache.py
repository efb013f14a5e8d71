"""Remembers what was worked out from a result's schema, which a cached plan gives again."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar

import pyarrow as pa

Key = TypeVar("Key", bound=Hashable)
Outcome = TypeVar("Outcome")

_ENTRIES_MAX = 256


def cached_by_schema(
    work: Callable[[pa.Schema, Key], Outcome],
) -> Callable[[pa.Schema, Key], Outcome]:
    """Schemas go by identity, since hashing one costs as much as the work does."""
    entries: dict[tuple[int, Key], tuple[pa.Schema, Outcome]] = {}

    @functools.wraps(work)
    def recall(schema: pa.Schema, key: Key) -> Outcome:
        if (entry := entries.get((id(schema), key))) is None:
            if len(entries) >= _ENTRIES_MAX:
                entries.clear()
            entry = entries[id(schema), key] = schema, work(schema, key)  # Holds on to the id.
        return entry[1]

    return recall
