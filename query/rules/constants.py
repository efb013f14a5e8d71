"""Types and constant values of terms in one run. DuckDB is asked once for each text."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.ordinals import INT64_MAX, INT64_MIN, to_keys
from stylobate.format.types import INTERVAL, TIMESTAMPTZ, VARCHAR, sql_name
from stylobate.query.rules.listed_rows import elements_of
from stylobate.query.rules.terms import NULL, PREDICATES, Select, Term, columns_in
from stylobate.query.select.templates import Lifted
from stylobate.runtime.lazy import lazy
from stylobate.scan.evaluate import query_table
from stylobate.scan.numbers import is_exact_number, scale_of
from stylobate.scan.run import Declined

_SHORT_NUMBER = re.compile(r"-?\d{1,18}(\.\d{0,15})?|-?\.\d{1,15}")
_ISO_MOMENT = re.compile(r"[12]\d{3}-\d\d-\d\d( \d\d:\d\d:\d\d)?")
_MOMENT_TYPES = {"DATE": pa.date32(), "TIMESTAMP": pa.timestamp("us")}
_EPOCH = datetime.datetime(1970, 1, 1)
_DAYS_MAX = 10**7
_TEXT_LENGTH_MAX = 4096  # Longer expressions are not cached.


class Constants:
    def __init__(
        self, parameters: Sequence[object], time_zone: str, run: Callable[[Select], pa.Scalar]
    ) -> None:
        self._parameters = parameters
        self.time_zone = time_zone
        self._run = run
        self._subqueries: dict[Select, pa.Scalar] = {}
        self._literals: dict[int, Term] = {}
        self._values: dict[Term, pa.Scalar] = {}

    @lazy
    def _now(self) -> pa.Scalar:
        return pa.scalar(datetime.datetime.now(datetime.UTC), TIMESTAMPTZ)

    def settled(self, term: Term) -> Term:
        """This run's literal for a parameter, the clock or a subquery; else the term itself."""
        if term.kind == "parameter":
            if (literal := self._literals.get(term.name)) is None:
                literal = self._literals[term.name] = _parameter(self._parameters[term.name - 1])
            return literal
        if term.kind in ("now", "subquery"):
            scalar = self.value(term)
            return _typed(_as_python(scalar), scalar.type)
        return term

    def sql(self, term: Term, spell: Callable[[Term], str | None]) -> str:
        def spell_all(part: Term) -> str | None:
            settled = self.settled(part)
            return spell(part) if settled is part else settled.sql(lambda _: None)

        return term.sql(spell_all)

    def type_of(self, term: Term) -> pa.DataType:
        if term.type is not None:
            return term.type
        type_ = self._find_type(term)
        if not (term.varies or (term.inputs and reads_varying(term))):
            term.type = type_
        return type_

    def value(self, term: Term) -> pa.Scalar:
        """A constant term's value."""
        if (value := self._values.get(term)) is None:
            value = self._values[term] = self._find_value(term)
        return value

    def _find_value(self, term: Term) -> pa.Scalar:
        if term.kind == "now":
            return self._now
        if term.kind == "subquery":
            if term.name not in self._subqueries:
                self._subqueries[term.name] = self._run(term.name)
            return self._subqueries[term.name]
        settled = self.settled(term)
        if settled.kind == "string":
            return pa.scalar(settled.name, VARCHAR)
        if settled.kind == "cast" and (text := self.settled(settled.args[0])).kind == "string":
            quick = _MOMENT_TYPES.get(settled.name[1])
            if quick is not None and (moment := _iso_moment(text.name, quick)) is not None:
                return moment
        return _ask(f"SELECT {self.sql(settled, lambda _: None)}", self.time_zone)[0]

    def value_as(self, term: Term, type_: pa.DataType) -> pa.Scalar:
        if (text := self.settled(term)).kind == "string":
            if type_ == VARCHAR:
                return self.value(term)
            moment = _iso_moment(text.name, type_) if type_ in _MOMENT_TYPES.values() else None
            if moment is not None:
                return moment
        return self.value(Term("cast", ("CAST", sql_name(type_)), term))

    def exact(self, term: Term) -> Fraction | int | None:
        """A constant's value, if it is an integer or a decimal."""
        if term.kind == "parameter" and type(given := self._parameters[term.name - 1]) is int:
            self.settled(term)  # It declines one that is too large.
            return given
        settled = self.settled(term)
        if settled.kind == "number" and _SHORT_NUMBER.fullmatch(settled.name):
            return Fraction(settled.name) if "." in settled.name else int(settled.name)
        if settled.kind == "string":
            return None
        scalar = self.value(term)
        if not (scalar.is_valid and is_exact_number(scalar.type)):
            return None
        if pa.types.is_integer(scalar.type):
            return int(scalar.as_py())
        (digits,) = to_keys(pa.repeat(scalar, 1))
        return Fraction(int(digits), 10 ** scale_of(scalar.type))

    def microseconds(self, term: Term) -> int | None:
        """A constant interval's length, if it has no months. Arrow's own wraps at 292 years."""
        is_known = term.is_constant and self.type_of(term) == INTERVAL
        span = self.value(term).as_py() if is_known else None
        if span is None or span.months or abs(span.days) > _DAYS_MAX:
            return None
        return int(self.value(Term("call", "epoch_us", term)).as_py())

    def elements(self, term: Term) -> pa.Array | None:
        """A constant list's values."""
        given = self._parameters[term.name - 1] if term.kind == "parameter" else None
        if isinstance(given, list):
            return elements_of(given)
        scalar = self.value(term)
        return scalar.values if pa.types.is_list(scalar.type) else None

    def count(self, term: Term | None) -> int | None:
        """The value of a LIMIT or OFFSET."""
        if term is None:
            return None
        number = self.exact(term) if term.is_constant else None
        if number is None or number.denominator != 1 or not 0 <= number < 1 << 62:
            raise Declined("LIMIT or OFFSET is not a plain count")
        return int(number)

    def _find_type(self, term: Term) -> pa.DataType:
        if term.kind == "column":
            source, position = term.name
            if source.types is not None:
                return source.types[position]
            return self._common_type(source.origins(position))
        if term.kind == "holds" or term.is_operator(*PREDICATES):
            return pa.bool_()
        if term.kind == "grouping" or (term.kind == "aggregate" and "count" in term.name[0]):
            return pa.int64()
        if term.is_constant:
            return self.value(term).type
        operands = ["1"]  # An aggregate of a constant has no others.

        def spell(part: Term) -> str | None:
            if part.is_constant or (part is term and part.kind != "column"):
                return None
            operands.append(f"NULL::{sql_name(self.type_of(part))} AS c{len(operands)}")
            return f"c{len(operands) - 1}"

        sql = self.sql(term, spell)
        return _ask(f"SELECT {sql} FROM (SELECT {', '.join(operands)}) LIMIT 0", "UTC").type

    def may_lack_type(self, term: Term) -> bool:
        """Whether it may be NULL's own type, which adapts in a union but is text in Arrow."""
        type_ = self.type_of(term)
        return (type_ == VARCHAR or pa.types.is_nested(type_)) and self._is_of_nulls(term)

    def _is_of_nulls(self, term: Term) -> bool:
        if term.kind == "column":
            source, position = term.name
            origins = source.origins(position) if source.types is None else []
            is_listed = source.types is not None and not isinstance(source.source, str)
            return is_listed or (bool(origins) and all(map(self._is_of_nulls, origins)))
        if term.kind == "subquery":
            return self._is_of_nulls(term.name.outputs[0])
        if term.kind == "parameter":
            return self._parameters[term.name - 1] in (None, [])
        if term.is_operator("case", "coalesce"):
            arms = [*term.args[1::2], term.args[-1]] if term.name == "case" else term.args
            return all(map(self._is_of_nulls, arms))
        is_empty_list = term.name == "list_value" and not term.args
        has_null = term.kind != "cast" and any(map(self._is_of_nulls, term.args))
        return term == NULL or is_empty_list or has_null

    def _common_type(self, terms: list[Term]) -> pa.DataType:
        """What UNION makes of them."""
        types = list(map(self.type_of, terms))
        if all(type_ == types[0] for type_ in types):
            return types[0]
        if any(self.may_lack_type(term) for term in terms if self.settled(term) != NULL):
            raise Declined("a branch of a union has a column of NULLs without a type")
        arms = (
            self.sql(term, lambda _: None) if term.is_constant else f"NULL::{sql_name(type_)}"
            for term, type_ in zip(terms, types, strict=True)
        )
        return _ask(f"SELECT {' UNION ALL SELECT '.join(arms)} LIMIT 0", "UTC").type


def reads_varying(term: Term) -> bool:
    """Whether the type may change between runs, perhaps through a subquery in FROM."""
    return term.varies or any(
        source.types is None and any(map(reads_varying, source.origins(position)))
        for source, position in (column.name for column in columns_in([term]))
    )


def _ask(sql: str, time_zone: str) -> pa.ChunkedArray:
    return (_evaluate if len(sql) <= _TEXT_LENGTH_MAX else _evaluate.__wrapped__)(sql, time_zone)


@lru_cache(maxsize=8192)
def _evaluate(sql: str, time_zone: str) -> pa.ChunkedArray:
    try:
        return query_table(sql, None, time_zone).column(0)
    except InputError as error:
        raise Declined(f"DuckDB must settle {sql}") from error


def _iso_moment(text: str, type_: pa.DataType) -> pa.Scalar | None:
    if not _ISO_MOMENT.fullmatch(text):
        return None
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        return None
    since = moment - _EPOCH
    is_date = pa.types.is_date32(type_)
    return pa.scalar(
        since.days if is_date else (since.days * 86_400 + since.seconds) * 10**6, type_
    )


def _parameter(value: object) -> Term:
    """The literal that DuckDB would take this Python value for."""
    match value:
        case Lifted(kind, text):
            return Term(kind, text)
        case None | bool():
            return Term("literal", "NULL" if value is None else str(value).lower())
        case int() if INT64_MIN <= value <= INT64_MAX:
            return _typed(value, pa.int32() if -(1 << 31) <= value < 1 << 31 else pa.int64())
        case str() if "\0" not in value:
            return Term("string", value)
        case Decimal() if value.is_finite() and _SHORT_NUMBER.fullmatch(f"{value:f}"):
            return _typed(value, pa.scalar(value).type)
        case float():
            return _typed(value, pa.float64())
        case datetime.datetime():
            return _typed(value, TIMESTAMPTZ if value.tzinfo else pa.timestamp("us"))
        case datetime.date():
            return _typed(value, pa.date32())
    raise Declined(f"a parameter is of type {type(value).__name__}")


def _as_python(scalar: pa.Scalar) -> object:
    if not scalar.is_valid:
        return None
    if is_exact_number(scalar.type) and not pa.types.is_integer(scalar.type):
        return Decimal(f"{to_keys(pa.repeat(scalar, 1))[0]!r}e-{scale_of(scalar.type)}")
    try:
        return scalar.as_py()
    except (OverflowError, ValueError) as error:
        raise Declined("a subquery gives a time that Python cannot hold") from error


def _typed(value: object, type_: pa.DataType) -> Term:
    if not isinstance(value, None | int | float | str | Decimal | datetime.date) or (
        isinstance(value, str) and "\0" in value
    ):
        raise Declined(f"a subquery gives a value of type {sql_name(type_)}")
    text = f"{value:f}" if isinstance(value, Decimal) else str(value)
    literal = Term("literal", "NULL") if value is None else Term("string", text)
    return Term("cast", ("CAST", sql_name(type_)), literal)
