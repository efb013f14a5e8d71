"""Instructions for DOUBLEs.

A value's form bounds it where that is known. Rounding keeps order, so the same arithmetic on the
bounds gives the result's bounds. Those make casts to integers safe, and rounded keys dense.
"""

import math
import operator
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import (
    INT64_MAX,
    INT64_MIN,
    NEGATIVE_ZERO,
    floats_to_ordinals,
    ordinals_to_floats,
)
from stylobate.scan.context import Declined
from stylobate.scan.opcodes import FloatMath, Op
from stylobate.scan.program import Ids, Program, Register, Value
from stylobate.scan.vectors import Form

DOUBLE = pa.float64()
ANY_DOUBLE = Form(DOUBLE, INT64_MIN, INT64_MAX)

_WHOLE_MAX = 1 << 53
_DENSE_VALUES_MAX = 1 << 16
_BINARY: dict[str, tuple[FloatMath, Callable[[float, float], float]]] = {
    "+": (FloatMath.ADD, operator.add),
    "-": (FloatMath.SUBTRACT, operator.sub),
    "*": (FloatMath.MULTIPLY, operator.mul),
    "/": (FloatMath.DIVIDE, operator.truediv),
}
_ROUNDINGS = {
    "floor": FloatMath.FLOOR,
    "ceil": FloatMath.CEIL,
    "trunc": FloatMath.TRUNCATE,
    "round": FloatMath.ROUND,
}


def spanning(ends: Iterable[float]) -> Form:
    """The form of DOUBLEs between the least and greatest of these. -0 counts as less than 0."""
    ends = list(ends)
    if not (ends and all(map(math.isfinite, ends))):
        return ANY_DOUBLE
    ordinals = floats_to_ordinals(np.array(ends, np.float64)).tolist()
    return Form(DOUBLE, min(ordinals), max(ordinals))


def may_be_negative_zero(form: Form) -> bool:
    return pa.types.is_floating(form.type) and form.low <= NEGATIVE_ZERO <= form.high


def ends_of(value: Value) -> list[float]:
    """Its least and greatest possible value; none if it may be infinite or NaN."""
    ends: list[float] = ordinals_to_floats(np.array([value.form.low, value.form.high])).tolist()
    return ends if all(map(math.isfinite, ends)) else []


def calculate(program: Program, name: str, left: Value, right: Value) -> Value:
    how, compute = _BINARY[name]
    register = program.emit(Op.FLOAT_MATH, left.register, right.register, how)
    others = ends_of(right)
    if name == "/" and others and others[0] <= 0 <= others[1]:
        others = []
    form = spanning(compute(a, b) for a in ends_of(left) for b in others)
    is_whole = left.is_whole and right.is_whole and name != "/"
    return Value(form, register, program.both(left.valid, right.valid), True, is_whole=is_whole)


def apply(program: Program, function: str, value: Value) -> Value:
    ends = ends_of(value)
    if function in _ROUNDINGS:
        how, ends = _ROUNDINGS[function], ends and [np.floor(ends[0]), np.ceil(ends[1])]
    elif function == "abs":
        how, ends = FloatMath.ABSOLUTE, ends and [0.0, *map(abs, ends)]
    elif ends and ends[0] >= 0:
        how, ends = FloatMath.SQUARE_ROOT, list(map(math.sqrt, ends))
    else:
        raise Declined("statistics cannot rule out the root of a negative number")
    register = program.emit(Op.FLOAT_MATH, value.register, value.register, how)
    is_whole = function in _ROUNDINGS or (function == "abs" and value.is_whole)
    return Value(spanning(map(float, ends)), register, value.valid, True, is_whole=is_whole)


def to_integer(program: Program, value: Value) -> tuple[Register, int, int] | None:
    """The nearest integer, ties going to the even one, and its bounds; None if there are none."""
    ends = ends_of(value)
    if not ends or max(map(abs, ends)) > _WHOLE_MAX:
        return None
    register = program.emit(Op.FLOAT_MATH, value.register, value.register, FloatMath.TO_INTEGER)
    return register, round(ends[0]), round(ends[1])


def whole_ids(program: Program, value: Value) -> Ids | None:
    """Ids for DOUBLEs that are whole numbers in a narrow range."""
    found = to_integer(program, value) if value.is_whole else None
    if found is None or found[2] - found[1] >= _DENSE_VALUES_MAX:
        return None
    register, low, high = found
    entries = pa.array(floats_to_ordinals(np.arange(low, high + 1, dtype=np.float64)))
    register = program.or_else(program.affine(register, 1, -low), value.valid, len(entries))
    form = Form(DOUBLE, 0, high - low, entries)
    return Ids(form, register, len(entries), value.valid is not None)
