"""Functions of numbers and times that the scan computes itself, for any number of values."""

from __future__ import annotations

from collections.abc import Callable

import pyarrow as pa

from stylobate.query.rules.comparisons import DAY_MICROSECONDS
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import NULL, ZERO, Term, operator
from stylobate.scan.floats import DOUBLE
from stylobate.scan.numbers import is_exact_number, scale_of
from stylobate.scan.request import Arithmetic, Constant, Expression, Unary

_BIGINT, _DATE, _TIMESTAMP = pa.int64(), pa.date32(), pa.timestamp("us")
_ON_DOUBLES = {name: name for name in ("floor", "ceil", "trunc", "round", "abs", "sqrt")}
_ON_DOUBLES["ceiling"] = "ceil"
_MICROSECONDS = {
    "microsecond": 1, "millisecond": 10**3, "second": 10**6, "minute": 60 * 10**6,
    "hour": 3600 * 10**6, "day": DAY_MICROSECONDS,
}  # fmt: skip


def is_number(type_: pa.DataType) -> bool:
    return bool(is_exact_number(type_) or pa.types.is_float64(type_))


def converts(source: pa.DataType, target: pa.DataType) -> bool:
    """Whether the scan converts so without rounding, or as DuckDB rounds."""
    if pa.types.is_float64(target):
        return bool(is_exact_number(source) or pa.types.is_floating(source))
    return (
        is_exact_number(source) and is_exact_number(target) and scale_of(source) <= scale_of(target)
    )


def as_choice(term: Term, type_: pa.DataType) -> Term | None:
    """A CASE that means the same. Text is better off with a lookup table."""
    if term.kind != "call" or not (is_number(type_) or pa.types.is_temporal(type_)):
        return None
    match term.name, term.args:
        case "abs", (value,) if is_exact_number(type_):
            negated = Term("call", "-", value)
            return operator("case", operator("<", value, ZERO), negated, value)
        case "nullif", (value, other):
            return operator("case", operator("=", value, other), NULL, value)
        case "greatest" | "least", (first, second):
            wins = operator(">=" if term.name == "greatest" else "<=", first, second)
            return operator(
                "case", operator("or", operator("is null", second), wins), first, second
            )
    return None


class Calculator:
    def __init__(self, value: Callable[[Term], Expression], constants: Constants) -> None:
        self._value, self._constants = value, constants

    def lower(self, term: Term, type_: pa.DataType) -> Expression | None:
        if term.kind not in ("call", "cast"):
            return None
        types = [self._constants.type_of(arg) for arg in term.args]
        if term.kind == "cast" and types == [type_]:
            return self._value(term.args[0])
        if _TIMESTAMP in types or _DATE in types:
            return self._of_times(term, types, type_)
        if term.kind == "cast":
            return self._cast(term.args[0], types[0], type_)
        if term.name in ("//", "%"):
            return self._divide(term, type_)
        if term.name == "epoch" and term.args[0].kind == "call" and term.args[0].name == "-":
            return self._seconds_between(*term.args[0].args)
        if not is_number(type_) or not all(converts(each, type_) for each in types):
            return None
        if term.name in ("+", "-", "*", "/") and len(types) == 2:
            left, right = map(self._value, term.args)
            return Arithmetic(term.name, left, right, type_)
        if term.name == "-" and is_exact_number(type_):
            return Arithmetic("-", _integer(0), self._value(term.args[0]), type_)
        if term.name in _ON_DOUBLES and type_ == DOUBLE and len(types) == 1:
            return Unary(_ON_DOUBLES[term.name], self._value(term.args[0]), type_)
        return None

    def _cast(self, term: Term, source: pa.DataType, type_: pa.DataType) -> Expression | None:
        if source == DOUBLE and pa.types.is_signed_integer(type_):
            return Unary("integer", self._value(term), type_)
        if not (is_number(type_) and converts(source, type_)):
            return None
        if type_ == DOUBLE:
            return Arithmetic("*", self._value(term), Constant(pa.scalar(1.0)), type_)
        return Arithmetic("+", self._value(term), _integer(0), type_)

    def _divide(self, term: Term, type_: pa.DataType) -> Expression | None:
        dividend, divisor = term.args
        is_whole = all(map(pa.types.is_integer, (type_, self._constants.type_of(dividend))))
        number = self._constants.exact(divisor) if is_whole and divisor.is_constant else None
        if number is None or not 0 < number < 1 << 31:
            return None
        return Arithmetic(term.name, self._value(dividend), _integer(int(number)), type_)

    def _of_times(
        self, term: Term, types: list[pa.DataType], type_: pa.DataType
    ) -> Expression | None:
        args = term.args
        if term.kind == "cast":
            is_day = types == [_TIMESTAMP] and type_ == _DATE
            return Unary("time", self._units(args[0], DAY_MICROSECONDS), type_) if is_day else None
        if term.name in ("date_diff", "datediff") and args[0].kind == "string":
            unit = _MICROSECONDS.get(part := args[0].name.lower().removesuffix("s"))
            if (
                unit
                and types[1] == types[2]
                and (types[1] == _TIMESTAMP or unit == DAY_MICROSECONDS)
            ):
                step = unit if types[1] == _TIMESTAMP else 1
                return _difference(self._units(args[2], step), self._units(args[1], step))
            if part in ("month", "year") and all(t in (_DATE, _TIMESTAMP) for t in types[1:]):
                return _difference(self._periods(args[2], part), self._periods(args[1], part))
        if types == [_TIMESTAMP] and term.name in ("epoch", "epoch_us"):
            ticks = self._units(args[0], 1)
            return ticks if term.name == "epoch_us" else _in_seconds(ticks)
        if types == [_DATE, _DATE] and term.name == "-":
            return _difference(self._units(args[0], 1), self._units(args[1], 1))
        if term.name in ("+", "-") and types[0] == type_ and (shift := self._shift(args[1], type_)):
            moved = Arithmetic(term.name, self._units(args[0], 1), shift, _BIGINT)
            return Unary("time", moved, type_)
        return None

    def _shift(self, term: Term, type_: pa.DataType) -> Expression | None:
        """What is added to a time, in the time's own units."""
        if type_ == _DATE:
            is_days = pa.types.is_signed_integer(self._constants.type_of(term))
            return self._value(term) if is_days else None
        span = self._constants.microseconds(term)
        return None if span is None else _integer(span)

    def _seconds_between(self, *ends: Term) -> Expression | None:
        """An interval's whole days and its remainder become seconds apart."""
        if [self._constants.type_of(end) for end in ends] != [_TIMESTAMP, _TIMESTAMP]:
            return None
        span = _difference(*(self._units(end, 1) for end in ends))
        days = Arithmetic("//", span, _integer(DAY_MICROSECONDS), _BIGINT)
        rest = Arithmetic("%", span, _integer(DAY_MICROSECONDS), _BIGINT)
        whole = Arithmetic("*", days, _integer(86_400), _BIGINT)
        return Arithmetic("+", whole, _in_seconds(rest), DOUBLE)

    def _periods(self, time: Term, part: str) -> Expression:
        """Counts calendar months or years, by a lookup table of the time's days."""
        year = Term("call", "year", time)
        if part == "month":
            january = Term("call", "*", year, Term("number", "12"))
            return self._value(Term("call", "+", january, Term("call", "month", time)))
        return self._value(year)

    def _units(self, time: Term, step: int) -> Expression:
        """How many whole steps of its stored units have passed since 1970."""
        ticks = Unary("ticks", self._value(time), _BIGINT)
        return ticks if step == 1 else Arithmetic("floor /", ticks, _integer(step), _BIGINT)


def _integer(number: int) -> Constant:
    return Constant(pa.scalar(number, _BIGINT))


def _difference(left: Expression, right: Expression) -> Expression:
    return Arithmetic("-", left, right, _BIGINT)


def _in_seconds(microseconds: Expression) -> Expression:
    return Arithmetic("/", microseconds, Constant(pa.scalar(1e6)), DOUBLE)
