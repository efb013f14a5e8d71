"""Terms as the scan's expressions and predicates."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import cast

import pyarrow as pa

from stylobate.query.rules.arithmetic import Calculator, as_choice, converts, is_number
from stylobate.query.rules.comparisons import (
    age_as_time,
    between_operands,
    compare_with_constant,
    in_type_of,
)
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.grain import grain_of, truncates_to_grain
from stylobate.query.rules.periods import implied_range, period_of
from stylobate.query.rules.searches import as_like
from stylobate.query.rules.terms import (
    COMPARISONS,
    DISTINCTIONS,
    NULL,
    PREDICATES,
    ZERO,
    Term,
    as_condition,
    operator,
)
from stylobate.query.rules.terms import TRUE as TRUE_TERM
from stylobate.scan.request import (
    FALSE,
    TRUE,
    And,
    Apply,
    Case,
    Column,
    Compare,
    Comparison,
    Constant,
    Expression,
    In,
    IsNull,
    Lookup,
    Matches,
    Or,
    Predicate,
    negate,
)
from stylobate.scan.run import Declined, can_filter

_YES, _NO = Constant(pa.scalar(True)), Constant(pa.scalar(False))
_UNKNOWN = Constant(pa.scalar(None, pa.bool_()))
_ONE = Term("number", "1")
_TABLE_OPERANDS_MAX = 4
_CHOICE_PARTS_MAX = 64  # A longer CASE is better off as a lookup table.


class Lowering:
    """`known` gives the expression for a column, and for the terms that are `computed` already."""

    def __init__(
        self,
        known: Callable[[Term], Expression | None],
        constants: Constants,
        may_use_tables: bool = True,
        computed: Collection[Term] = (),
    ) -> None:
        self._known, self._computed = known, computed
        self._constants = constants
        self._may_use_tables = may_use_tables

    def value(self, term: Term) -> Expression:
        if (known := self._known(term)) is not None:
            return known
        if term.is_constant:
            return Constant(self._constants.value(term))
        if term.kind == "holds":
            return Case(self.predicate(term.args[0]), _YES, _NO, pa.bool_())
        if (
            term.is_operator(*PREDICATES)
            and (predicate := self._native_predicate(term)) is not None
        ):
            otherwise = Case(negate(predicate), _NO, _UNKNOWN, pa.bool_())
            return Case(predicate, _YES, otherwise, pa.bool_())
        return self._native_value(term) or self._lookup_table(term)

    def comparable(self, term: Term) -> Expression:
        expression = self.value(term)
        if not can_filter(expression.type):
            raise Declined(f"the scan does not compare values of type {expression.type}")
        return expression

    def predicate(self, term: Term) -> Predicate:
        """Where the term is true. Unlike `_exact`, it is not fit for negation."""
        if self._computed and (known := self._known(as_condition(term))) is not None:
            return Compare("=", known, _YES)
        if term.is_operator("and", "or"):
            return (And if term.name == "and" else Or)(tuple(map(self.predicate, term.args)))
        if term.kind == "member":
            return Matches(Lookup((self.comparable(term.args[0]),), term.name))
        if term.is_constant:
            holds = term == TRUE_TERM or self._constants.value_as(term, pa.bool_()).as_py()
            return TRUE if holds else FALSE
        test = self._exact(term)
        implied = self._implied_range(term, test)
        return And((*implied, test)) if implied else test

    def _implied_range(self, term: Term, test: Predicate) -> list[Compare]:
        sides = [arg for arg in term.args if not arg.is_constant]
        is_range = term.is_operator("between") and sides == [term.args[0]]
        if len(sides) != 1 or not (is_range or term.is_operator(*COMPARISONS)):
            return []
        if (period := period_of(sides[0])) is None or self._known(sides[0]) is not None:
            return []
        column = self._known(period[0])
        return list(implied_range(column, period[1], test)) if isinstance(column, Column) else []

    def _exact(self, term: Term) -> Predicate:
        """True, false and unknown where the term is."""
        if self._known(term) is None and not term.is_constant:
            if (predicate := self._native_predicate(term)) is not None:
                return predicate
            if term.is_operator(*PREDICATES):
                return Compare("=", self._lookup_table(term), _YES)
        if (value := self.value(term)).type != pa.bool_():
            raise Declined("a condition is not a BOOLEAN")
        return Compare("=", value, _YES)

    def _native_predicate(self, term: Term) -> Predicate | None:
        if term.kind == "operator" and term.name in COMPARISONS:
            return self._compare(term.name, *term.args)
        if term.is_operator("and", "or"):
            return (And if term.name == "and" else Or)(tuple(map(self._exact, term.args)))
        if term.is_operator("not"):
            return negate(self._exact(term.args[0]))
        if term.is_operator("is null"):
            return IsNull(self.comparable(term.args[0]))
        if term.is_operator(*DISTINCTIONS):
            return self._distinction(term)
        if term.is_operator("between"):
            value, lower, upper = between_operands(term, self._constants)
            tests = operator(">=", value, lower), operator("<=", value, upper)
            return And(tuple(map(self._exact, tests)))
        if term.is_operator("in"):
            return self._is_listed(term.args[0], term.args[1:])
        if term.is_operator("= any"):
            return self._is_element(*term.args)
        if term.kind == "call" and len(term.args) == 2:
            return self._search(term)
        return None

    def _distinction(self, term: Term) -> Predicate | None:
        left, right = sorted(term.args, key=lambda side: side.is_constant)
        equal = None if left.is_constant else self._compare("=", left, right)
        if equal is None:
            return None
        first, second = (self.predicate(operator("is null", side)) for side in (left, right))
        same = Or((And((negate(first), negate(second), equal)), And((first, second))))
        return same if "NOT" in term.name else negate(same)

    def _compare(self, comparison: str, left: Term, right: Term) -> Predicate | None:
        if left.is_constant:
            comparison, left, right = COMPARISONS[comparison], right, left
        if right.is_constant and (moved := age_as_time(comparison, left, right, self._constants)):
            return self._compare(*moved)
        how, operand = cast(Comparison, comparison), self.comparable(left)
        if right.is_constant:
            found = compare_with_constant(how, left, operand, right, self._constants)
            if found is not None or self._constants.type_of(right) != pa.float64():
                return found
        other = self.comparable(right)
        if operand.type == other.type or all(is_number(side.type) for side in (operand, other)):
            return Compare(how, operand, other)
        return None

    def _is_listed(self, term: Term, listed: tuple[Term, ...]) -> Predicate | None:
        if term.is_constant or not all(each.is_constant for each in listed):
            return None
        operand = self.comparable(term)
        kinds = {self._constants.settled(each).kind == "string" for each in listed if each != NULL}
        scalars = [in_type_of(term, each, self._constants) for each in listed]
        if len(kinds) > 1 or any(scalar is None for scalar in scalars):
            return None
        return _among(operand, pa.concat_arrays([pa.repeat(scalar, 1) for scalar in scalars]))

    def _is_element(self, term: Term, list_: Term) -> Predicate | None:
        values = self._constants.elements(list_) if list_.is_constant and term.inputs else None
        if values is None:
            return None
        operand = self.comparable(term)
        if pa.types.is_integer(values.type) and pa.types.is_integer(operand.type):
            with suppress(pa.ArrowInvalid):
                values = values.cast(operand.type)
        if values.type != operand.type:
            return None
        return _among(operand, values) if len(values) else FALSE

    def _search(self, term: Term) -> Predicate | None:
        """What is not exactly a `Like` is worked out for the rows that pass a looser one."""
        found = as_like(term, self._known, self._constants)
        if found is None or found.is_exact:
            return found and found.like
        test = Compare("=", self._lookup_table(term), _YES)
        return (Or if found.like.negated else And)((found.like, test))

    def _native_value(self, term: Term) -> Expression | None:
        type_ = self._constants.type_of(term)
        if term.kind == "cast" and is_number(type_) and self._is_truth(truth := term.args[0]):
            term = operator("case", truth, _ONE, operator("not", truth), ZERO, NULL)
        if (choice := as_choice(term, type_) or term).is_operator("case", "coalesce"):
            return self._choose(choice, type_)
        return Calculator(self.value, self._constants).lower(term, type_)

    def _is_truth(self, term: Term) -> bool:
        return bool(self._constants.type_of(term) == pa.bool_())

    def _choose(self, term: Term, type_: pa.DataType) -> Expression | None:
        def arm(part: Term) -> Expression | None:
            if part.is_constant:
                return Constant(self._constants.value_as(part, type_))
            own = self._constants.type_of(part)
            return self.value(part) if own == type_ or converts(own, type_) else None

        if not can_filter(type_) or len(term.args) > _CHOICE_PARTS_MAX:
            return None
        *choices, last = term.args
        if term.name == "case":
            conditions, choices = list(map(self.predicate, choices[::2])), choices[1::2]
        else:
            conditions = [IsNull(self.comparable(each), negated=True) for each in choices]
        chosen = arm(last)
        for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
            if chosen is None or (then := arm(choice)) is None:
                return None
            chosen = Case(condition, then, chosen, type_)
        return chosen

    def _lookup_table(self, term: Term) -> Expression:
        operands = self._operands(term)
        if len(operands) > 1 and (sole := _sole_operand(term)) != term:
            operands = [sole]
        elif len(operands) > 1:  # Each has fewer values than the column that it comes from.
            operands = list(dict.fromkeys(term.outermost(lambda t: len(self._operands(t)) == 1)))
        if (
            not 0 < len(operands) <= _TABLE_OPERANDS_MAX
            or term in operands
            or not self._may_use_tables
        ):
            raise Declined("an expression combines columns in a way that only DuckDB can")
        names = {operand: f"x{place or ''}" for place, operand in enumerate(operands)}
        sql, type_ = self._constants.sql(term, names.get), self._constants.type_of(term)
        first, *others = map(self.comparable, operands)
        grain = 1 if others else grain_of(term, operands[0], first.type, self._constants)
        if grain > 1 and truncates_to_grain(term, operands[0], first.type):
            sql = "x"
        return Apply(sql, first, type_, grain, tuple(others))

    def _operands(self, term: Term) -> list[Term]:
        """A table of an aggregate would have one row, and the machine checks no bounds."""
        ends = ("column", "aggregate")
        found = term.outermost(lambda t: t.kind in ends or self._known(t) is not None)
        return list(dict.fromkeys(found))


def _among(operand: Expression, values: pa.Array) -> Predicate:
    if not values.null_count:
        return In(operand, values)
    return Or((In(operand, values.drop_null()), Compare("=", _YES, _UNKNOWN)))


def _sole_operand(term: Term) -> Term:
    """The smallest part through which alone the term depends on its columns."""
    varying = {arg for arg in term.args if not arg.is_constant}
    return _sole_operand(varying.pop()) if len(varying) == 1 else term
