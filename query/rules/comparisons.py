"""A comparison with a constant, restated in the other side's own type so that it can prune."""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import INT64_MAX, from_ordinals
from stylobate.format.types import HUGEINT, TIMESTAMPTZ, sql_name
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import COMPARISONS, NULL, Term, operator
from stylobate.scan.numbers import integer_limits, is_exact_number, scale_of
from stylobate.scan.request import And, Compare, Comparison, Constant, Expression, Or, Predicate

DAY_MICROSECONDS = 86_400_000_000
_DAYS_MAX = (1 << 31) - 2  # The next day is infinity.
_SHORT_NUMBER_LENGTH_MAX = 16  # Python and DuckDB round such a literal to the same DOUBLE.


def compare_with_constant(
    comparison: Comparison, term: Term, operand: Expression, constant: Term, constants: Constants
) -> Predicate | None:
    """None where SQL would convert the operand, and not the constant."""
    if (steps := _steps(operand.type, constant, constants)) is not None:
        return _compare_steps(comparison, operand, steps)
    scalar = in_type_of(term, constant, constants)
    return None if scalar is None else Compare(comparison, operand, Constant(scalar))


def in_type_of(term: Term, constant: Term, constants: Constants) -> pa.Scalar | None:
    """The constant that `term` is compared with, if the comparison takes place in `term`'s type."""
    type_, settled = constants.type_of(term), constants.settled(constant)
    if settled.kind == "string" or settled == NULL:
        return constants.value_as(constant, type_)
    if (steps := _steps(type_, constant, constants)) is not None:
        least, most = _limits(type_)
        return (
            _scalar(int(steps), type_)
            if steps.denominator == 1 and least <= steps <= most
            else None
        )
    if pa.types.is_float64(type_) and settled.kind == "number":
        number = constants.exact(constant)
        if number is not None and len(settled.name) <= _SHORT_NUMBER_LENGTH_MAX:
            return pa.scalar(float(number))
    if constants.type_of(constant) == type_:
        return constants.value(constant)
    if constants.type_of(operator("coalesce", term, constant)) == type_:
        return constants.value_as(constant, type_)
    return None


def age_as_time(
    comparison: str, age: Term, span: Term, constants: Constants
) -> tuple[str, Term, Term] | None:
    """`now() - t < INTERVAL 1 DAY` as `t > now() - INTERVAL 1 DAY`, where a day is 24 hours."""
    if not (age.kind == "call" and age.name == "-" and len(age.args) == 2):
        return None
    later, earlier = age.args
    if not later.is_constant or (length := constants.microseconds(span)) is None:
        return None
    zoned = [TIMESTAMPTZ] if constants.time_zone == "UTC" else []
    if any(constants.type_of(time) not in (pa.timestamp("us"), *zoned) for time in age.args):
        return None
    value = constants.value(span).as_py()
    if value.days * value.nanoseconds < 0:  # Intervals of mixed signs do not compare by length.
        return None
    before = Term("call", "-", later, Term("call", "to_microseconds", Term("number", str(length))))
    target = "CAST", sql_name(constants.type_of(earlier))
    return COMPARISONS[comparison], earlier, Term("cast", target, before)


def between_operands(between: Term, constants: Constants) -> Sequence[Term]:
    """The value and its bounds, fit to compare in pairs though SQL brings all to one type."""
    value, lower, upper = between.args

    def family(bound: Term) -> object:
        if constants.settled(bound).kind == "string":
            return "string"
        if bound.is_constant and constants.exact(bound) is not None:
            return "exact"
        return "exact" if is_exact_number(type_ := constants.type_of(bound)) else str(type_)

    if family(lower) == family(upper) and not value.is_constant:
        return between.args
    target = "CAST", sql_name(constants.type_of(operator("coalesce", *between.args)))
    value = Term("cast", target, value) if value.is_constant else value
    return value, Term("cast", target, lower), Term("cast", target, upper)


def _steps(type_: pa.DataType, constant: Term, constants: Constants) -> Fraction | int | None:
    """The constant in units of the type's smallest step, where both are exact."""
    if is_exact_number(type_):
        number = constants.exact(constant)
        if number is None or (not -INT64_MAX < number < INT64_MAX and type_ == HUGEINT):
            return None
        return number * int(10 ** scale_of(type_))
    if pa.types.is_date32(type_) and constants.settled(constant).kind != "string":
        moment = constants.value(constant)
        if moment.type == pa.timestamp("us") and moment.is_valid and abs(moment.value) < INT64_MAX:
            return Fraction(moment.value, DAY_MICROSECONDS)
    return None


def _compare_steps(comparison: Comparison, operand: Expression, steps: Fraction | int) -> Predicate:
    """What is never or always true must still be unknown for NULL, so it stays a comparison."""
    type_ = operand.type
    least, most = _limits(type_)

    def compare(how: Comparison, bound: int) -> Predicate:
        return Compare(how, operand, Constant(_scalar(bound, type_)))

    if steps.denominator == 1 and least <= steps <= most:
        return compare(comparison, int(steps))
    below, above = compare("<", least), compare(">=", least)
    if steps > least:
        floor = min(math.floor(steps), most)
        below, above = compare("<=", floor), compare(">", floor)
    if comparison in ("=", "<>"):
        return And((below, above)) if comparison == "=" else Or((below, above))
    return below if comparison in ("<", "<=") else above


def _limits(type_: pa.DataType) -> tuple[int, int]:
    if pa.types.is_decimal(type_):
        return 1 - 10**type_.precision, 10**type_.precision - 1
    if pa.types.is_integer(type_):
        return integer_limits(type_)
    return (-INT64_MAX, INT64_MAX) if type_ == HUGEINT else (-_DAYS_MAX, _DAYS_MAX)


def _scalar(steps: int, type_: pa.DataType) -> pa.Scalar:
    if pa.types.is_decimal(type_):
        return pa.scalar(Decimal(f"{steps}e-{type_.scale}"), type_)
    if type_ == HUGEINT:
        return from_ordinals(np.array([steps]), None, type_)[0]
    return pa.scalar(steps, type_)
