"""A test of a column against constants, as the ranges of a leaf's codes that pass it."""

from typing import TypeAlias, TypeGuard

import numpy as np
import pyarrow as pa

from stylobate.format.leaves import CodedLeaf
from stylobate.format.ordinals import (
    INT64_MAX,
    Key,
    Ordinals,
    floats_to_ordinals,
    to_keys,
    to_ordinals,
)
from stylobate.scan.parts import CodeRanges, Part
from stylobate.scan.request import Column, Compare, Constant, In, IsNull, Matches, Predicate

RangeTest: TypeAlias = Compare | In | IsNull
KeySpan: TypeAlias = tuple[Key, Key]  # The least and greatest key that equal a constant.

_LISTED_VALUES_MAX = 6  # A longer IN list is looked up, not compared value by value.
_PRUNING_KEYS_MAX = 256  # More are likely to be in every block; vectors are skipped later.
_NEGATIVE_ZERO, _ZERO, _INFINITY = floats_to_ordinals(np.array([-0.0, 0.0, np.inf])).tolist()


def is_range_test(predicate: Predicate) -> TypeGuard[RangeTest]:
    match predicate:
        case Compare(left=Column(), right=Constant()):
            return predicate.right.type == predicate.left.type  # type: ignore[no-any-return]
        case In(operand=Column()):
            return 0 < len(predicate.values) <= _LISTED_VALUES_MAX
        case IsNull(operand=Column()):
            return True
    return False


def tested_column(test: RangeTest) -> Column:
    column = test.left if isinstance(test, Compare) else test.operand
    assert isinstance(column, Column)
    return column


def range_count(test: RangeTest) -> int:
    """How many ranges the test has, in every container."""
    if isinstance(test, In):
        return len(test.values) + test.negated
    return 2 if isinstance(test, Compare) and test.operator == "<>" else 1


def key_spans(values: pa.Array) -> list[KeySpan]:
    """In order. Floats that are equal may differ in their bits: the zeros, and the NaNs."""
    keys = sorted(to_keys(values))
    if not pa.types.is_floating(values.type):
        return [(key, key) for key in keys]
    return [
        (_NEGATIVE_ZERO, _ZERO)
        if key in (_NEGATIVE_ZERO, _ZERO)
        else (_INFINITY + 1, INT64_MAX)
        if key > _INFINITY
        else (key, key)
        for key in keys
    ]


class RangeFinder:
    """Remembers each test's keys, and each part's ranges, for one scan."""

    def __init__(self) -> None:
        self._spans: dict[int, tuple[RangeTest, list[KeySpan]]] = {}
        self._keys: dict[int, tuple[In | Matches, Ordinals | None]] = {}

    def spans(self, test: RangeTest) -> list[KeySpan]:
        if id(test) not in self._spans:
            match test:
                case In():
                    spans = key_spans(test.values)
                case Compare(right=Constant(value)) if value.is_valid:
                    spans = key_spans(pa.repeat(value, 1))
                case _:
                    spans = []
            self._spans[id(test)] = test, spans
        return self._spans[id(test)][1]

    def sorted_keys(self, test: In | Matches) -> Ordinals | None:
        """The ordinals that a column may have to pass, if they are few and identify its values."""
        if id(test) not in self._keys:
            self._keys[id(test)] = test, _sorted_keys(test)
        return self._keys[id(test)][1]

    def ranges(self, test: RangeTest, part: Part, leaf: CodedLeaf) -> CodeRanges:
        if (ranges := part.ranges.get(id(test))) is None:
            ranges = part.ranges[id(test)] = _find_ranges(test, self.spans(test), leaf)
        return ranges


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


def _find_ranges(test: RangeTest, spans: list[KeySpan], leaf: CodedLeaf) -> CodeRanges:
    end = leaf.code_count
    if isinstance(test, IsNull):
        return [(0, end) if test.negated else (end, end + bool(leaf.null_count))]
    equal = [
        (leaf.rank(low, inclusive=False), leaf.rank(high, inclusive=True)) for low, high in spans
    ]
    if not equal:
        return [(0, 0)] * range_count(test)
    operator = test.operator if isinstance(test, Compare) else "<>" if test.negated else "="
    if operator == "=":
        return equal
    if operator == "<>":
        edges = [0, *(edge for span in equal for edge in span), end]
        return list(zip(edges[::2], edges[1::2], strict=True))
    below, above = equal[0]
    return [{"<": (0, below), "<=": (0, above), ">": (above, end), ">=": (below, end)}[operator]]
