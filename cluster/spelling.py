"""Terms as Spark SQL with DuckDB's meaning. What is not listed here is declined by name.

Each operand is cast to the type that DuckDB would use, so none of Spark's coercions apply.
No name or text of the user's reaches the SQL: strings are written in hexadecimal.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from stylobate.cluster.types import spark_form, spark_schema, to_spark
from stylobate.format.types import HUGEINT, UHUGEINT, UUID, VARCHAR, sql_name
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import COMPARISONS, TRUE, Term, operator, parts_of
from stylobate.scan.numbers import is_exact_number, scale_of
from stylobate.scan.run import Declined

_DIGITS_MAX = 38
_SCALE_KEPT = 6  # Spark rounds a decimal result that needs over 38 digits, but not below this.
_INTEGER_DIGITS = {8: 3, 16: 5, 32: 10, 64: 19}
_COMPARING = (*COMPARISONS, "IS DISTINCT FROM", "IS NOT DISTINCT FROM")
_BOOLEAN, _DOUBLE = pa.bool_(), pa.float64()


class Speller:
    """`known` has the SQL for columns, and for whatever else is computed already."""

    def __init__(self, known: Mapping[Term, str], constants: Constants) -> None:
        self._known = known
        self._constants = constants
        self._type = constants.type_of

    def sql(self, term: Term) -> str:
        """Its value has the Spark form of the term's type."""
        if term in self._known:
            return self._known[term]
        if term.is_constant:
            return _literal(self._constants.value(term))
        match term.kind:
            case "holds":
                return f"coalesce({self.condition(term.args[0])}, false)"
            case "cast" if term.name[0] == "CAST":
                return self.typed(term.args[0], self._type(term))
            case "operator":
                return self._operator(term)
            case "aggregate":
                return self._aggregate(term)
            case "call":
                return _cast(self._call(term), self._type(term))
        raise _no_equal(term.name[0])

    def condition(self, term: Term) -> str:
        return self.typed(term, _BOOLEAN)

    def comparable(self, term: Term) -> str:
        _require_flat(self._type(term))
        return self.sql(term)

    def typed(self, term: Term, type_: pa.DataType) -> str:
        if term.is_constant:
            return _literal(self._constants.value_as(term, type_))
        own = self._type(term)
        if own == type_:
            return self.sql(term)
        if not _casts_alike(own, type_):
            raise _no_equal(f"a cast from {sql_name(own)} to {sql_name(type_)}")
        if is_exact_number(own) and is_exact_number(type_) and scale_of(type_) < scale_of(own):
            return _cast(f"round({self.sql(term)}, {scale_of(type_)})", type_)
        return _cast(self.sql(term), type_)

    def _alike(self, terms: Sequence[Term]) -> list[str]:
        """In the type in which DuckDB compares them."""
        common = self._type(operator("coalesce", *terms))
        _require_flat(common)
        if pa.types.is_decimal(common) and common.precision == _DIGITS_MAX:
            exact = filter(is_exact_number, map(self._type, terms))
            common = pa.decimal128(_DIGITS_MAX, max(map(scale_of, exact)))
        return [self.typed(term, common) for term in terms]

    def _operator(self, term: Term) -> str:
        name, args = term.name, term.args
        if name in ("and", "or"):
            return f"({f' {name} '.join(map(self.condition, args))})"
        if name in _COMPARING:
            return f"({f' {name} '.join(self._alike(args))})"
        match name:
            case "not":
                return f"(NOT {self.condition(args[0])})"
            case "is null":
                return f"({self.sql(args[0])} IS NULL)"
            case "in":
                value, *listed = self._alike(args)
                return f"({value} IN ({', '.join(listed)}))"
            case "case":
                then, otherwise = (self.typed(arg, self._type(term)) for arg in args[1:])
                return f"if({self.condition(args[0])}, {then}, {otherwise})"
            case "coalesce":
                return f"coalesce({', '.join(self.typed(arg, self._type(term)) for arg in args)})"
        raise _no_equal(f"a {name}")

    def _aggregate(self, term: Term) -> str:
        (function, distinct), (kept, *operands) = term.name, term.args
        if function == "avg":
            total, count = (self.typed(part, _DOUBLE) for part in parts_of(term))
            return f"({total} / nullif({count}, 0))"
        if function == "sum":
            operand = self.typed(operands[0], self._type(term))
        elif function == "count" and not distinct:
            operand = self.sql(operands[0]) if operands else "*"
        else:
            operand = "DISTINCT " * distinct + self.comparable(operands[0])
        where = "" if kept == TRUE else f" FILTER (WHERE {self.condition(kept)})"
        return f"{function}({operand}){where}"

    def _call(self, term: Term) -> str:
        name, args, type_ = term.name, term.args, self._type(term)
        is_number = _is_number(type_) and all(_is_number(self._type(arg)) for arg in args)
        if is_number and not _is_unsigned(type_):
            if name in ("+", "-", "*", "/", "//", "%") and len(args) == 2:
                return self._arithmetic(name, args, type_)
            if name in ("-", "abs"):
                return f"{name}({self.typed(args[0], type_)})"
            if name == "round" and all(arg.is_constant for arg in args[1:]):
                return self._round(args[0], self._constants.count(*args[1:] or [None]) or 0)
        if name in ("greatest", "least") and len(args) > 1:
            return f"{name}({', '.join(self._alike(args))})"
        if name == "nullif":
            return f"if({' = '.join(self._alike(args))}, NULL, {self.sql(args[0])})"
        if name == "||" and type_ == VARCHAR:
            return f"concat({', '.join(self.typed(arg, VARCHAR) for arg in args)})"
        if name == "-" and [self._type(arg) for arg in args] == [pa.date32()] * 2:
            return f"datediff({', '.join(map(self.sql, args))})"
        raise _no_equal(f"{name}({', '.join(sql_name(self._type(arg)) for arg in args)})")

    def _arithmetic(self, name: str, args: Sequence[Term], type_: pa.DataType) -> str:
        types = [type_, type_]
        if pa.types.is_decimal(type_) and name in ("+", "-", "*"):
            types = _unrounded(name, [self._type(arg) for arg in args])
        left, right = map(self.typed, args, types)
        if name == "/":  # Spark raises on a zero, where DuckDB gives an infinity or NaN.
            return f"if({right} = 0, {left} * pow({right}, -1), {left} / {right})"
        if name in ("//", "%") and not pa.types.is_integer(type_):
            raise _no_equal(f"{name} on {sql_name(type_)}")
        return f"({left} {name.replace('//', 'div')} {right})"

    def _round(self, term: Term, digits: int) -> str:
        if is_exact_number(self._type(term)):
            return f"round({self.sql(term)}, {digits})"
        value, factor = self.typed(term, _DOUBLE), f"1e{min(digits, 308)}D"
        is_fractional = f"abs({value} * {factor}) < 1e16D"
        return f"if({is_fractional}, round({value} * {factor}) / {factor}, {value})"


def _no_equal(what: str) -> Declined:
    return Declined(
        f"Spark SQL has no exact equal of {what}, which is needed after a join or a grouping"
    )


def _require_flat(type_: pa.DataType) -> None:
    if pa.types.is_nested(type_):
        raise Declined(f"Spark SQL compares values of {sql_name(type_)} in another way")


def _is_number(type_: pa.DataType) -> bool:
    return bool(is_exact_number(type_) or pa.types.is_floating(type_))


def _is_unsigned(type_: pa.DataType) -> bool:
    """Spark's wider type would not overflow where these do."""
    return bool(pa.types.is_unsigned_integer(type_) or type_ == UHUGEINT)


def _casts_alike(source: pa.DataType, target: pa.DataType) -> bool:
    if pa.types.is_floating(target):
        return _is_number(source)
    if is_exact_number(target):
        is_widening = _is_unsigned(source) and _digits(source) <= _digits(target)
        is_exact = is_exact_number(source) or source == _BOOLEAN
        return is_exact and (is_widening or not _is_unsigned(target))
    if target == VARCHAR:
        return source in (_BOOLEAN, UUID, HUGEINT) or pa.types.is_integer(source)
    moments = (pa.date32(), pa.timestamp("us"))
    return target in moments and source in (*moments, pa.timestamp("s"), pa.timestamp("ms"))


def _digits(type_: pa.DataType) -> int:
    """Before the point."""
    form = spark_form(type_)
    if pa.types.is_decimal(form):
        return int(form.precision - form.scale)
    return _INTEGER_DIGITS[form.bit_width]


def _unrounded(name: str, types: list[pa.DataType]) -> list[pa.DataType]:
    """Decimal operands so narrow that Spark keeps the result's scale. Too large a one raises."""
    digits, scales = [_digits(type_) for type_ in types], [scale_of(type_) for type_ in types]
    combine = sum if name == "*" else max
    while combine(scales) > _SCALE_KEPT and combine(digits) + combine(scales) >= _DIGITS_MAX:
        if max(digits) <= 1:
            raise _no_equal(f"{name} with {combine(scales)} decimal places")
        digits[digits.index(max(digits))] -= 1
    return [pa.decimal128(d + scale, scale) for d, scale in zip(digits, scales, strict=True)]


def _cast(sql: str, type_: pa.DataType) -> str:
    _require_flat(type_)
    (field,) = spark_schema(pa.schema({"x": spark_form(type_)}))
    return f"CAST({sql} AS {field.dataType.simpleString()})"


def _literal(scalar: pa.Scalar) -> str:
    type_ = scalar.type
    if pa.types.is_nested(type_):
        raise _no_equal(f"a constant of {sql_name(type_)}")
    values = to_spark(pa.repeat(scalar, 1), spark_form(type_))
    if not scalar.is_valid:
        return _cast("NULL", type_)
    if pa.types.is_floating(type_):
        return _cast(f"'{values[0].as_py()!r}'", type_)
    if not pa.types.is_binary(values.type):
        values = values.cast(pa.string()).cast(pa.binary())
    data = f"X'{values[0].as_py().hex()}'"
    return data if spark_form(type_) == pa.binary() else _cast(f"CAST({data} AS STRING)", type_)
