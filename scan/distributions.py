"""Quantiles, modes and variances, from a count of each value in each group."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import Ordinals, ordinals_to_floats
from stylobate.scan.context import Declined
from stylobate.scan.grouping import aggregate
from stylobate.scan.moments import aggregate_with_moments, of_floats, variance_of
from stylobate.scan.numbers import scale_of
from stylobate.scan.ordering import SortKey, sorted_rows
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.request import (
    DISTRIBUTIONS,
    PICKING,
    VARIANCES,
    Aggregate,
    Expression,
    ScanRequest,
)
from stylobate.scan.vectors import Relation, Vector

_VALUES_FREE = 1 << 16  # More distinct values must repeat, or DuckDB is quicker.
_ROWS_PER_VALUE_MIN = 8
_EXACT_IN_DOUBLE = 1 << 50


def aggregate_with_distributions(
    prepare: Callable[[], PreparedScan], request: ScanRequest
) -> Relation:
    """Each scan gives every group, so sorting on the keys lines their results up."""
    keys, aggregates = request.columns, request.aggregates or ()
    # DuckDB keeps all the values for a quantile too, but nothing for a variance.
    keeps_values = any(each.function in (*PICKING, "quantile_cont") for each in aggregates)
    spread_keys = () if keeps_values else keys
    histograms: dict[object, _Histogram] = {}
    results: dict[int, Vector] = {}
    for place, each in enumerate(aggregates):
        if each.function in DISTRIBUTIONS and each.operand is not None and each.by is None:
            if (key := (each.operand, each.filter)) not in histograms:
                if _repeat(scan := prepare(), [each.operand, *spread_keys]):
                    histograms[key] = _Histogram(scan, keys, each)
                elif each.function in VARIANCES:
                    continue
                else:
                    raise Declined("a quantile or mode is of values that seldom repeat")
            results[place] = histograms[key].result(each)
    if not histograms:
        return aggregate_with_moments(prepare(), keys, aggregates)
    groups = next(iter(histograms.values())).groups
    if others := [each for place, each in enumerate(aggregates) if place not in results]:
        groups = _sorted(aggregate_with_moments(prepare(), keys, others), len(keys))
    plain = iter(groups.vectors[len(keys) :])
    measures = (results.get(place) or next(plain) for place in range(len(aggregates)))
    return Relation(groups.row_count, [*groups.vectors[: len(keys)], *measures])


def _repeat(scan: PreparedScan, values: list[Expression]) -> bool:
    count_max = max(_VALUES_FREE, scan.row_count // _ROWS_PER_VALUE_MIN)
    return (
        scan.row_count <= _VALUES_FREE or math.prod(map(scan.distinct_bound, values)) <= count_max
    )


def _sorted(relation: Relation, key_count: int) -> Relation:
    if not key_count:
        return relation
    rows = sorted_rows([SortKey(vector) for vector in relation.vectors[:key_count]])
    return Relation(relation.row_count, [vector.take(rows) for vector in relation.vectors])


class _Histogram:
    """For each group in order, its values in order and how often each counts."""

    def __init__(self, scan: PreparedScan, keys: tuple[Expression, ...], of: Aggregate) -> None:
        assert of.operand is not None
        counting = (replace(of, function="count"),)
        found = aggregate(scan, ScanRequest((*keys, of.operand), aggregates=counting))
        *keyed, values, counts = _sorted(found, len(keys) + 1).vectors
        is_first = np.arange(found.row_count) == 0
        for vector in keyed:
            for ranks in SortKey(vector).ranks():
                is_first[1:] |= False if ranks is None else ranks[1:] != ranks[:-1]
        firsts = np.flatnonzero(is_first)
        self.groups = Relation(len(firsts) if keys else 1, [each.take(firsts) for each in keyed])
        counted = np.flatnonzero(counts.comparable().values)
        self._values = values.comparable().take(counted)
        self._counts = counts.comparable().values[counted]
        self._group_of = (np.cumsum(is_first) - 1)[counted]
        self._sizes = self._sum(self._counts).astype(np.int64)

    def result(self, of: Aggregate) -> Vector:
        if not len(self._counts):
            return Vector.deferred(pa.nulls(self.groups.row_count, of.type))
        if of.function == "quantile_disc":
            share = of.fraction
            ranks = -(-self._sizes * share.numerator // share.denominator)
            return self._at(np.maximum(ranks, 1) - 1)
        if of.function == "mode":
            most_first = np.lexsort([-self._counts, self._group_of])
            starts = self._group_of.searchsorted(np.arange(self.groups.row_count))
            found = self._values.values[most_first.take(starts, mode="clip")]
            return Vector(self._values.form, found, self._sizes > 0)
        if of.function == "quantile_cont":
            return self._between(of.fraction)
        numbers = _as_floats(self._values)
        means = self._sum(numbers * self._counts) / np.maximum(self._sizes, 1)
        gaps = numbers - means[self._group_of]
        gaps[np.bincount(self._group_of)[self._group_of] == 1] = 0  # A mean of equals may round.
        return variance_of(of.function, self._sizes, self._sum(gaps * gaps * self._counts))

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._group_of, values, self.groups.row_count)

    def _at(self, ranks: Ordinals) -> Vector:
        """Each group's value of this rank, counting from 0."""
        before = np.cumsum(self._sizes) - self._sizes
        rows = np.cumsum(self._counts).searchsorted(before + ranks, "right")
        found = self._values.values.take(rows, mode="clip")
        return Vector(self._values.form, found, self._sizes > 0)

    def _between(self, fraction: Fraction) -> Vector:
        places = np.maximum(self._sizes - 1, 0) * float(fraction)
        low, high = (self._at(rank(places).astype(np.int64)) for rank in (np.floor, np.ceil))
        weights, form = places - np.floor(places), low.form
        if not pa.types.is_decimal(form.type):
            below, above = _as_floats(low).astype(np.longdouble), _as_floats(high)
            return of_floats(below * (1 - weights) + above * weights, self._sizes > 0)
        # DuckDB cuts off a DOUBLE here. Some builds round the product first, and some do not.
        is_small = form.is_ordinal and max(-form.low, form.high) < _EXACT_IN_DOUBLE
        mixed, unrounded = (
            (low.values + (high.values - low.values) * each).astype(np.float64).astype(np.int64)
            for each in (weights, weights.astype(np.longdouble))
        )
        if not is_small or (mixed != unrounded).any():
            raise Declined("a quantile between decimals would be rounded")
        return Vector(form, mixed, low.valid)


def _as_floats(vector: Vector) -> np.ndarray:
    form = vector.form
    if not form.is_ordinal or pa.types.is_uint64(form.type):
        raise Declined("some numbers have more than 63 bits")
    if not pa.types.is_floating(form.type):
        return vector.values / float(10 ** scale_of(form.type))
    numbers = ordinals_to_floats(vector.values)
    if not (np.abs(numbers) < 1e100).all():
        raise Declined("some numbers are huge, or NaN")
    return numbers
