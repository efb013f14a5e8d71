"""A column of JSON values, seen one kind at a time, whether it is text or shredded leaves."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.steps import Path
from stylobate.format.types import VARCHAR
from stylobate.format.variant.tokeniser import (
    ARRAY,
    BIG,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    NULL,
    OBJECT,
    STRING,
)
from stylobate.format.variant.writer import quote, text_scalar

# The names are stored: they key a shredded node's leaves.
KIND_NAMES = {
    NULL: "null", BOOLEAN: "boolean", INTEGER: "integer", BIG: "big", DOUBLE: "double",
    STRING: "string", OBJECT: "object", ARRAY: "array",
}  # fmt: skip

_DOUBLE_EXACT_MAX = 2**53
_HUGEINT_DIGITS = 38


@dataclass(frozen=True, slots=True)
class Profile:
    """What a path holds: enough to choose a SQL type that changes no value."""

    kinds: frozenset[int] = frozenset()
    past_double: bool = False  # An integer that a DOUBLE would round.
    past_hugeint: bool = False

    def __or__(self, other: Profile) -> Profile:
        return Profile(
            self.kinds | other.kinds,
            self.past_double or other.past_double,
            self.past_hugeint or other.past_hugeint,
        )

    @staticmethod
    def of(kinds: frozenset[int], part: Callable[[int], pa.Array]) -> Profile:
        past_double = BIG in kinds
        if INTEGER in kinds:
            bounds = pc.min_max(part(INTEGER)).as_py()
            past_double |= max(-bounds["min"], bounds["max"]) > _DOUBLE_EXACT_MAX
        digits = pc.max(pc.binary_length(part(BIG))).as_py() if BIG in kinds else 0
        return Profile(kinds, past_double, digits > _HUGEINT_DIGITS)


class Values(ABC):
    """`count` entries, each a value of one of `kinds` or absent."""

    count: int
    kinds: frozenset[int]

    @abstractmethod
    def part(self, kind: int) -> pa.Array:
        """The entries of one of `kinds`, and NULL elsewhere.

        NULL and BOOLEAN give booleans, INTEGER int64, STRING the string and the rest JSON text.
        """

    @abstractmethod
    def lengths(self) -> pa.Array:
        """The number of elements in each array."""

    @abstractmethod
    def keys(self) -> list[str]:
        """Every key of the objects."""

    @abstractmethod
    def select(self, path: Path, convert: Convert) -> pa.Array:
        """`convert` of the values at `path`, entry for entry; each EACH adds a level of lists."""

    def doubles(self) -> pa.Array:
        """The DOUBLE part as numbers."""
        return self.part(DOUBLE).cast(pa.float64())

    def profile(self) -> Profile:
        return Profile.of(self.kinds, self.part)

    @abstractmethod
    def json(self) -> pa.Array:
        """Each value's canonical text."""


def as_json(part: pa.Array, kind: int) -> pa.Array:
    if kind == NULL:
        return pc.if_else(part, text_scalar("null"), text_scalar("null"))
    return quote(part) if kind == STRING else part.cast(VARCHAR)


Convert: TypeAlias = Callable[[Values], pa.Array]


def first_valid(parts: Sequence[pa.Array], count: int, type_: pa.DataType) -> pa.Array:
    """In each row, the value of the first column that has one."""
    if not parts:
        return pa.nulls(count, type_)
    if isinstance(type_, pa.BaseExtensionType):
        storage = first_valid([part.storage for part in parts], count, type_.storage_type)
        return pa.ExtensionArray.from_storage(type_, storage)
    return parts[0] if len(parts) == 1 else pc.coalesce(*parts)
