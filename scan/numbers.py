"""Instructions for arithmetic and comparison.

Integers and decimals are scaled int64s. Bounds from statistics prove that no step overflows the
register or the SQL type; where they cannot, the request is declined, and DuckDB has the last word.
"""

from dataclasses import replace

import pyarrow as pa

from stylobate.format.ordinals import INT64_MAX, INT64_MIN, is_wide_number
from stylobate.format.types import HUGEINT, sql_name
from stylobate.scan import floats
from stylobate.scan.context import Declined
from stylobate.scan.floats import DOUBLE
from stylobate.scan.opcodes import Op
from stylobate.scan.program import Program, Register, Value
from stylobate.scan.request import Comparison
from stylobate.scan.vectors import Form

_EXACT_IN_DOUBLE = 1 << 53
_QUICK_QUOTIENT_MAX = 1 << 50
_DAYS_MAX, _TICKS_MAX = 10**7, 1 << 61
_SCALED = [pa.decimal128(38, scale) for scale in range(39)]
_INTEGERS = pa.int8(), pa.int16(), pa.int32(), pa.int64()
_UNSIGNED = pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()
_INTEGER_LIMITS = {
    **{t.id: (-(1 << t.bit_width - 1), (1 << t.bit_width - 1) - 1) for t in _INTEGERS},
    **{t.id: (0, (1 << t.bit_width) - 1) for t in _UNSIGNED},
}


def is_exact_number(type_: pa.DataType) -> bool:
    return type_.id in _INTEGER_LIMITS or is_wide_number(type_)


def scale_of(type_: pa.DataType) -> int:
    return getattr(type_, "scale", 0)


def integer_limits(type_: pa.DataType) -> tuple[int, int]:
    return _INTEGER_LIMITS[type_.id]


def constant(program: Program, type_: pa.DataType, ordinal: int) -> Value:
    register = program.emit(Op.CONSTANT, ordinal)
    return Value(Form(type_, ordinal, ordinal), register, constant=ordinal)


def exact_number(program: Program, value: Value, scale: int) -> Value:
    """The value times 10**scale, as a plain int64."""
    form = value.form
    if not (is_exact_number(form.type) and form.is_ordinal and scale >= scale_of(form.type)):
        raise Declined(f"{sql_name(form.type)} values are not small exact numbers")
    offset = -INT64_MIN if pa.types.is_uint64(form.type) else 0
    factor = 10 ** (scale - scale_of(form.type))
    low, high = (form.low + offset) * factor, (form.high + offset) * factor
    scaled = _checked(_SCALED[scale], low, high)
    if value.constant is not None:
        return constant(program, scaled.type, low)
    return Value(scaled, program.affine(value.register, factor, offset * factor), value.valid)


def float_bits(program: Program, value: Value) -> Value:
    """The value as a DOUBLE, ready for arithmetic."""
    if value.is_float_bits:
        return value
    if pa.types.is_floating(value.form.type):
        register = program.emit(Op.ORDINAL_TO_FLOAT, value.register)
        return Value(Form(DOUBLE, value.form.low, value.form.high), register, value.valid, True)
    scale = scale_of(value.form.type)
    number = exact_number(program, value, scale)
    if scale and (max(-number.form.low, number.form.high) > _EXACT_IN_DOUBLE or scale > 18):
        raise Declined("a decimal has more digits than a DOUBLE")
    register = program.emit(Op.TO_FLOAT, number.register, 10**scale)
    form = floats.spanning(float(end) / float(10**scale) for end in _ends(number))
    return Value(form, register, value.valid, True, is_whole=not scale)


def as_ordinal(program: Program, value: Value, *, equating: bool = False) -> Value:
    """The value in a form that sorts; with `equating`, equal floats are also the same."""
    if not (value.is_float_bits or (equating and pa.types.is_floating(value.form.type))):
        return value
    register = program.emit(Op.FLOAT_TO_ORDINAL, float_bits(program, value).register, equating)
    form = Form(value.form.type, INT64_MIN, INT64_MAX) if equating else value.form
    return Value(form, register, value.valid)


def apply(program: Program, function: str, value: Value, type_: pa.DataType) -> Value:
    """A `Unary` expression."""
    form = value.form
    if function in ("ticks", "time"):
        time = form.type if function == "ticks" else type_
        if max(-form.low, form.high) > (_DAYS_MAX if pa.types.is_date(time) else _TICKS_MAX):
            raise Declined("a time may be infinite, or nearly")
        return Value(Form(type_, form.low, form.high), value.register, value.valid)
    if function != "integer":
        return floats.apply(program, function, float_bits(program, value))
    if (found := floats.to_integer(program, float_bits(program, value))) is None:
        raise Declined(f"statistics cannot rule out an overflow of {sql_name(type_)}")
    return Value(_checked(type_, *found[1:]), found[0], value.valid)


def convert(program: Program, value: Value, type_: pa.DataType) -> Value:
    """An implicit cast, which changes no exact number."""
    if value.form.type == type_:
        return value
    if pa.types.is_float64(type_):
        return float_bits(program, value)
    number = exact_number(program, value, scale_of(type_))
    return replace(number, form=_checked(type_, number.form.low, number.form.high))


def calculate(
    program: Program, operator: str, left: Value, right: Value, type_: pa.DataType
) -> Value:
    valid = program.both(left.valid, right.valid)
    if pa.types.is_float64(type_):
        return floats.calculate(program, operator, *(float_bits(program, v) for v in (left, right)))
    if operator in ("//", "%", "floor /"):
        return _divide(program, operator, exact_number(program, left, 0), right, type_)
    scales = [scale_of(side.form.type) for side in (left, right)]
    if operator != "*":
        scales = [scale_of(type_)] * 2
    elif sum(scales) != scale_of(type_):
        raise Declined("a product is rounded")
    left, right = exact_number(program, left, scales[0]), exact_number(program, right, scales[1])
    register, ends = _multiply(program, left, right) if operator == "*" else _add(
        program, left, right, 1 if operator == "+" else -1
    )  # fmt: skip
    return Value(_checked(type_, min(ends), max(ends)), register, valid)


def align(program: Program, left: Value, right: Value) -> tuple[Value, Value]:
    """Both values in one form, in which they compare as they do in SQL."""
    types = left.form.type, right.form.type
    if any(map(pa.types.is_float64, types)) or all(map(pa.types.is_floating, types)):
        left, right = float_bits(program, left), float_bits(program, right)
        return as_ordinal(program, left, equating=True), as_ordinal(program, right, equating=True)
    if types[0] == types[1] and left.form.is_ordinal and right.form.is_ordinal:
        return left, right
    scale = max(map(scale_of, types))
    return exact_number(program, left, scale), exact_number(program, right, scale)


def compare(program: Program, operator: Comparison, left: Value, right: Value) -> Register:
    """Where the comparison of two aligned values is true."""
    if operator in (">", "<="):
        left, right = right, left
    equal, inverted = operator in ("=", "<>"), operator in ("<>", ">=", "<=")
    mask = program.emit(Op.COMPARE, left.register, right.register, equal, inverted)
    return program.both(mask, program.both(left.valid, right.valid)) or mask


def _add(program: Program, left: Value, right: Value, sign: int) -> tuple[Register, list[int]]:
    ends = [a + sign * b for a in _ends(left) for b in _ends(right)]
    if right.constant is not None:
        return program.affine(left.register, 1, sign * right.constant), ends
    if left.constant is not None:
        return program.affine(right.register, sign, left.constant), ends
    return program.emit(Op.SCALE_ADD, right.register, sign, left.register), ends


def _multiply(program: Program, left: Value, right: Value) -> tuple[Register, list[int]]:
    ends = [a * b for a in _ends(left) for b in _ends(right)]
    return program.emit(Op.MULTIPLY, left.register, right.register), ends


def _divide(
    program: Program, operator: str, left: Value, right: Value, type_: pa.DataType
) -> Value:
    divisor, (low, high) = exact_number(program, right, 0).constant, _ends(left)
    assert divisor is not None and divisor > 0
    _checked(type_, low, high)  # SQL converts the dividend first.
    if operator == "floor /":
        least = low // divisor
        rest = program.affine(left.register, 1, -least * divisor)
        register = quotient(program, rest, 0, high - least * divisor, divisor)
        form = Form(type_, least, high // divisor)
        return Value(form, program.affine(register, 1, least), left.valid)
    register = quotient(program, left.register, low, high, divisor)
    if operator == "%":
        register = program.emit(Op.SCALE_ADD, register, -divisor, left.register)
        low, high = min(0, max(low, 1 - divisor)), max(0, min(high, divisor - 1))
    else:
        low, high = (end // divisor if end >= 0 else -(-end // divisor) for end in (low, high))
    return Value(Form(type_, low, high), register, left.valid)


def quotient(program: Program, dividend: Register, low: int, high: int, divisor: int) -> Register:
    return program.emit(
        Op.DIVIDE, dividend, divisor, low >= 0 and high // divisor < _QUICK_QUOTIENT_MAX
    )


def _ends(value: Value) -> tuple[int, int]:
    return value.form.low, value.form.high


def _checked(type_: pa.DataType, low: int, high: int) -> Form:
    least, most = INT64_MIN, INT64_MAX
    if pa.types.is_decimal(type_):
        least, most = max(least, 1 - 10**type_.precision), min(most, 10**type_.precision - 1)
    elif pa.types.is_integer(type_) and not pa.types.is_uint64(type_):
        least, most = integer_limits(type_)
    elif type_ != HUGEINT:
        raise Declined(f"there is no arithmetic on {sql_name(type_)} in the scan")
    if low < least or high > most:
        raise Declined(f"statistics cannot rule out an overflow of {sql_name(type_)}")
    return Form(type_, low, high)
