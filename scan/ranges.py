"""A test of a column against constants, as the ranges of a leaf's codes that pass it."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa

from stylobate.format.leaves import CodedLeaf
from stylobate.format.ordinals import (
    INT64_MAX,
    NEGATIVE_ZERO,
    Key,
    Ordinals,
    floats_to_ordinals,
    key_of,
    to_keys,
    to_ordinals,
)
from stylobate.scan.parts import CodeRanges, Part
from stylobate.scan.request import (
    ROW_ID,
    Column,
    Compare,
    Constant,
    In,
    IsNull,
    Matches,
    Predicate,
)

KeySpan: TypeAlias = tuple[Key, Key]  # The least and greatest key that equal a constant.

_LISTED_VALUES_MAX = 6  # A longer IN list is looked up, not compared value by value.
_PRUNING_KEYS_MAX = 256  # More are likely to be in every block; vectors are skipped later.
_ZERO, _INFINITY = floats_to_ordinals(np.array([0.0, np.inf])).tolist()
_UNBOUNDED = 1 << 128


class RangeTest:
    """`operator` is a comparison, or `null` or `not null`. A list is `=` or `<>` several keys."""

    __slots__ = ("column", "operator", "predicate", "spans")

    def __init__(
        self, predicate: Compare | In | IsNull, column: Column, operator: str, keys: list[Key]
    ) -> None:
        self.predicate, self.column, self.operator = predicate, column, operator
        is_float = pa.types.is_floating(column.type)
        self.spans = [_float_span(key) if is_float else (key, key) for key in sorted(keys)]

    @property
    def range_count(self) -> int:
        """How many ranges it has, in every container."""
        return len(self.spans) + (self.operator == "<>") if self.spans else 1

    def hull(self) -> tuple[int, int] | None:
        """Ordinals outside which no value passes."""
        if not self.spans or self.operator == "<>":
            return None
        low, high = self.spans[0][0], self.spans[-1][1]
        if not (isinstance(low, int) and isinstance(high, int)):
            return None
        side = self.operator[0]
        return -_UNBOUNDED if side == "<" else low, _UNBOUNDED if side == ">" else high

    def ranges(self, part: Part, leaf: CodedLeaf) -> CodeRanges:
        """In order. For `<>`, the codes between two of them equal a key."""
        if (ranges := part.ranges.get(self)) is None:
            ranges = part.ranges[self] = self._find_ranges(leaf)
        return ranges

    def _find_ranges(self, leaf: CodedLeaf) -> CodeRanges:
        operator, end, rank = self.operator, leaf.code_count, leaf.rank
        if operator == "null":
            return [(end, end + bool(leaf.null_count))]
        if not self.spans:
            return [(0, end if operator == "not null" else 0)]
        if operator in ("=", "<>"):
            equal = [(rank(a, inclusive=False), rank(b, inclusive=True)) for a, b in self.spans]
            if operator == "=":
                return equal
            edges = [0, *(edge for span in equal for edge in span), end]
            return list(zip(edges[::2], edges[1::2], strict=True))
        is_after = operator in ("<=", ">")
        edge = rank(self.spans[0][is_after], inclusive=is_after)
        return [(0, edge) if operator[0] == "<" else (edge, end)]


class RangeFinder:
    """Remembers what it found out about each predicate, for one scan."""

    def __init__(self) -> None:
        self._tests: dict[int, tuple[Predicate, RangeTest | None]] = {}
        self._keys: dict[int, tuple[In | Matches, Ordinals | None]] = {}

    def test(self, predicate: Predicate) -> RangeTest | None:
        """The predicate as a range test, if it is one."""
        if (found := self._tests.get(id(predicate))) is None:
            found = self._tests[id(predicate)] = predicate, _as_range_test(predicate)
        return found[1]

    def sorted_keys(self, test: In | Matches) -> Ordinals | None:
        """The ordinals that a column may have to pass, if they are few and identify its values."""
        if id(test) not in self._keys:
            self._keys[id(test)] = test, _sorted_keys(test)
        return self._keys[id(test)][1]


def _as_range_test(predicate: Predicate) -> RangeTest | None:
    if not isinstance(predicate, Compare | In | IsNull):
        return None
    column = predicate.left if isinstance(predicate, Compare) else predicate.operand
    if not isinstance(column, Column) or column.id == ROW_ID.id:
        return None
    if isinstance(predicate, IsNull):
        return RangeTest(predicate, column, "not null" if predicate.negated else "null", [])
    if isinstance(predicate, In):
        if not 0 < len(predicate.values) <= _LISTED_VALUES_MAX:
            return None
        operator = "<>" if predicate.negated else "="
        return RangeTest(predicate, column, operator, to_keys(predicate.values))
    if not isinstance(predicate.right, Constant) or predicate.right.type != column.type:
        return None
    value = predicate.right.value
    return RangeTest(
        predicate, column, predicate.operator, [key_of(value)] if value.is_valid else []
    )


def _float_span(key: Key) -> KeySpan:
    """Floats that are equal may differ in their bits: the zeros, and the NaNs."""
    if key in (NEGATIVE_ZERO, _ZERO):
        return NEGATIVE_ZERO, _ZERO
    return (_INFINITY + 1, INT64_MAX) if key > _INFINITY else (key, key)


def _sorted_keys(test: In | Matches) -> Ordinals | None:
    if isinstance(test, In):
        keys = None if pa.types.is_floating(test.values.type) else to_ordinals(test.values)
    else:
        vector, probe = test.lookup.relation.vectors[0], test.lookup.keys[0]
        are_integers = all(map(pa.types.is_signed_integer, (vector.form.type, probe.type)))
        is_usable = (
            are_integers and vector.form.is_ordinal and len(vector.values) <= _PRUNING_KEYS_MAX
        )
        keys = vector.values if is_usable else None
    return None if keys is None else np.sort(keys)
