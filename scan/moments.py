"""Variances, covariances and regressions, from sums of the values and of their products.

Such sums cancel where a group's spread is small beside its mean. Values are first moved as near to
zero as their bounds allow, and if any group would still lose digits, the scan declines.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import Mask, floats_to_ordinals, ordinals_to_floats
from stylobate.scan import floats, numbers
from stylobate.scan.context import Declined
from stylobate.scan.floats import DOUBLE
from stylobate.scan.grouping import aggregate
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.request import (
    MOMENTS,
    Aggregate,
    And,
    Arithmetic,
    Constant,
    Expression,
    IsNull,
    ScanRequest,
    conjuncts,
)
from stylobate.scan.vectors import Relation, Vector

_CANCELLATION_MAX = 256  # How many times a sum of squares may exceed that about the mean.
_ROWS_FREE, _GROUP_ROWS_MIN = 1 << 16, 32
_MAGNITUDE_MAX, _SQUARES_MIN = 1e60, 1e-120  # Past these, products overflow or vanish.


def aggregate_with_moments(
    scan: PreparedScan, keys: tuple[Expression, ...], aggregates: Sequence[Aggregate]
) -> Relation:
    is_large = scan.row_count > _ROWS_FREE and any(each.function in MOMENTS for each in aggregates)
    if is_large and math.prod(map(scan.distinct_bound, keys)) * _GROUP_ROWS_MIN > scan.row_count:
        raise Declined("among many small groups, some will have values that hardly differ")
    parts = [_sums(scan, each) if each.function in MOMENTS else [each] for each in aggregates]
    flat = tuple(part for some in parts for part in some)
    groups = aggregate(scan, ScanRequest(keys, aggregates=flat))
    found = iter(groups.vectors)
    vectors = list(islice(found, len(keys)))
    for each in aggregates:
        vectors.append(_result(each, found) if each.function in MOMENTS else next(found))
    return Relation(groups.row_count, vectors)


def _sums(scan: PreparedScan, of: Aggregate) -> list[Aggregate]:
    """The count; each operand's sum and sum of squares; and for two, the sum of products."""
    operands = [each for each in (of.operand, of.by) if each is not None]
    present = [IsNull(each, negated=True) for each in operands if _has_nulls(scan, each)]
    kept = And((*present, *conjuncts(of.filter)))
    moved = [Arithmetic("-", each, _centre(scan, each), DOUBLE) for each in operands]
    summed = [value for each in moved for value in (each, Arithmetic("*", each, each, DOUBLE))]
    summed += (Arithmetic("*", first, second, DOUBLE) for first, second in pairwise(moved))
    return [Aggregate("count", None, kept), *(Aggregate("sum", each, kept) for each in summed)]


def _has_nulls(scan: PreparedScan, operand: Expression) -> bool:
    return bool(scan.parts) and scan.compiler.validity(operand) is not None


def _centre(scan: PreparedScan, operand: Expression) -> Constant:
    ends = [0.0, 0.0]
    if scan.parts:
        ends = floats.ends_of(numbers.float_bits(scan.program, scan.compiler.value(operand)))
    if not ends or max(map(abs, ends)) > _MAGNITUDE_MAX:
        raise Declined("some numbers may be huge, or NaN")
    return Constant(pa.scalar(min(max(0.0, ends[0]), ends[1])))


@dataclass(frozen=True, slots=True)
class _Spread:
    totals: np.ndarray
    squares: np.ndarray  # About each group's mean.

    @staticmethod
    def of(counts: np.ndarray, totals: np.ndarray, raw_squares: np.ndarray) -> "_Spread":
        squares = np.where(counts > 1, raw_squares - totals * totals / np.maximum(counts, 1), 0.0)
        is_lost = (raw_squares > squares * _CANCELLATION_MAX) | (raw_squares < _SQUARES_MIN)
        if (is_lost & (counts > 1)).any():
            raise Declined("a group's values hardly differ, so sums of squares would lose digits")
        return _Spread(totals, squares)


def _result(of: Aggregate, found: Iterator[Vector]) -> Vector:
    counts, name = next(found).comparable().values, of.function
    first = _Spread.of(counts, *map(_as_floats, islice(found, 2)))
    if of.by is None:
        return variance_of(name, counts, first.squares)
    second = _Spread.of(counts, *map(_as_floats, islice(found, 2)))
    if (counts == 1).any():
        raise Declined("a group has one pair of values")
    products = _as_floats(next(found)) - first.totals * second.totals / np.maximum(counts, 1)
    degrees = counts - name.endswith("samp")
    divisors = {
        "corr": np.sqrt(first.squares * second.squares),
        "regr_slope": second.squares,
    }.get(name, degrees)
    ratios = products / np.where(degrees > 0, divisors, 1)
    return of_floats(ratios.clip(-1, 1) if name == "corr" else ratios, degrees > 0)


def _as_floats(sums: Vector) -> np.ndarray:
    sums = sums.comparable()
    values = ordinals_to_floats(sums.values)
    return values if sums.valid is None else np.where(sums.valid, values, 0.0)


def variance_of(function: str, counts: np.ndarray, squares: np.ndarray) -> Vector:
    """Any of `VARIANCES`, from each group's sum of squares about its mean."""
    degrees = counts - function.endswith("samp")
    variances = squares / np.maximum(degrees, 1)
    return of_floats(np.sqrt(variances) if "stddev" in function else variances, degrees > 0)


def of_floats(values: np.ndarray, valid: Mask) -> Vector:
    return Vector.of_ordinals(DOUBLE, floats_to_ordinals(values.astype(np.float64)), valid)
