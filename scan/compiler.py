"""Compiles a request's expressions and predicates to the vector machine's instructions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import filterfalse
from typing import TypeGuard, TypeVar, assert_never

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import INT64_MAX, INT64_MIN, has_ordinals, to_ordinals
from stylobate.format.types import VARCHAR
from stylobate.scan import checks, columns, floats, numbers
from stylobate.scan.context import Declined, ScanContext
from stylobate.scan.dictionaries import extended
from stylobate.scan.lookup_tables import tabulate
from stylobate.scan.lookups import KeyIndex, gather, key_index, with_miss
from stylobate.scan.opcodes import Merge, Op
from stylobate.scan.parts import Part
from stylobate.scan.program import Ids, Program, Register, Value
from stylobate.scan.ranges import RangeFinder
from stylobate.scan.request import (
    ROW_ID,
    And,
    Apply,
    Arithmetic,
    Attribute,
    Case,
    Column,
    Compare,
    Constant,
    Expression,
    In,
    IsNull,
    Like,
    Lookup,
    Matches,
    Or,
    Predicate,
    Unary,
    is_row_id,
)
from stylobate.scan.unique_text import apply_unmerged, is_mostly_unique
from stylobate.scan.vectors import Form, Relation, Vector

Known = TypeVar("Known")

_BYTE_LENGTH = '"strlen"(x)'  # The offsets have it, with no look at the text.


class Compiler:
    def __init__(self, parts: Sequence[Part], finder: RangeFinder, context: ScanContext) -> None:
        self.program = Program()
        self.parts = parts
        self.row_count = sum(part.row_count for part in parts)
        self._finder = finder
        self._context = context
        self._matched: set[Lookup] = set()  # Every selected row finds a row in these.

    def filter(self, terms: Sequence[Predicate]) -> None:
        """Keep the visible rows that pass. Range tests go first, on whole vectors at once."""
        program, mask = self.program, None
        tests = list(map(self._finder.test, terms))
        simple = list(filter(None, tests))
        for test in simple:
            checks.skip_vectors(program, test)
        for test in filter(checks.is_conjunctive, simple):
            mask = checks.check_ranges(program, test, into=mask)
        if any(part.hidden is not None for part in self.parts):
            mask = checks.check_visible(program, into=mask)
        for test in filterfalse(checks.is_conjunctive, simple):
            mask = program.both(mask, self.mask(test.predicate))
        if mask is not None:
            program.narrow(mask)
        for term, found in zip(terms, tests, strict=True):
            if found is None:
                self._filter_by(term)

    def mask(self, predicate: Predicate) -> Register:
        """Where the predicate is true."""
        return self._once(id(predicate), lambda: (predicate, self._mask(predicate)))[1]

    def value(self, expression: Expression) -> Value:
        if (value := self.program.known.get(expression)) is None:
            value = self.program.known[expression] = self._value(expression)
        return value

    def ids(self, expression: Expression) -> Ids:
        """Numbers that are equal exactly where the expression's values are."""
        is_float = pa.types.is_floating(expression.type)
        return self._once(("ids", expression), lambda: self._ids(expression, equating=is_float))

    def exact_ids(self, expression: Expression) -> Ids:
        """Like `ids`, but floats that differ in any bit have different ones."""
        return self._ids(expression, equating=False)

    def attribute(self, attribute: Attribute, *, comparable: bool) -> Value:
        lookup = attribute.lookup
        index, keys = self._probe(lookup)
        vector = index.attribute(lookup.relation.vectors[attribute.position])
        vector = vector.comparable() if comparable else vector
        vector = with_miss(vector, is_null=lookup not in self._matched)
        return gather(self.program, vector, index.find(self.program, keys))

    def validity(self, expression: Expression) -> Register | None:
        """Where the expression is not NULL; None if that is everywhere."""
        if not isinstance(expression, Column) or is_row_id(expression):
            return self.value(expression).valid
        if not any(part.leaf(expression).null_count for part in self.parts):
            return None
        return self._once(("valid", expression), lambda: self.mask(IsNull(expression, True)))

    def _once(self, key: object, compute: Callable[[], Known]) -> Known:
        if (found := self.program.known.get(key)) is None:
            found = self.program.known[key] = compute()
        return found

    def _filter_by(self, term: Predicate) -> None:
        if isinstance(term, Matches) and not term.negated:
            lookup, key = term.lookup, term.lookup.keys[0]
            if _is_plain_integer(key) and len(lookup.keys) == 1:
                assert isinstance(key, Column)
                key_index(lookup.relation, [Form(key.type)]).skip_vectors(self.program, key)
            self.program.narrow(self.mask(term))
            self._matched.add(lookup)
        else:
            self.program.narrow(self.mask(term))

    def _mask(self, predicate: Predicate) -> Register:
        program = self.program
        if test := self._finder.test(predicate):
            return checks.check_ranges(program, test)
        match predicate:
            case And(terms) | Or(terms):
                how = Merge.AND if isinstance(predicate, And) else Merge.OR
                masks = [self.mask(term) for term in terms]
                mask = masks[0] if masks else program.emit(Op.FILL_MASK, how == Merge.AND)
                for other in masks[1:]:
                    mask = program.emit(Op.MERGE_MASKS, mask, other, how)
                return mask
            case Compare(_, left, Constant() as right) if not has_ordinals(right.type):
                return self._check_entries(predicate, self.value(left))
            case Compare(operator, left, right):
                sides = [self.value(left), self.value(right)]
                if left.type == right.type and not has_ordinals(left.type):
                    return numbers.compare(program, operator, *self._in_one_dictionary(sides))
                return numbers.compare(program, operator, *numbers.align(program, *sides))
            case IsNull(operand, negated):
                valid = self.validity(operand) or program.emit(Op.FILL_MASK, 1)
                return valid if negated else program.invert(valid)
            case Like():
                return checks.check_entries(program, predicate, predicate.operand)
            case In():
                return self._is_listed(predicate)
            case Matches(lookup, negated):
                index, keys = self._probe(lookup)
                found = index.matches(program, keys)
                return program.invert(found) if negated else found
            case _:
                assert_never(predicate)

    def _is_listed(self, test: In) -> Register:
        operand = test.operand
        if operand != ROW_ID and isinstance(operand, Column) and not (
            columns.holds_ordinals(operand, self.parts) and to_ordinals(test.values) is not None
        ):  # fmt: skip
            return checks.check_entries(self.program, test, operand)
        listed = Relation(len(test.values), [Vector.of_arrow(test.values)])
        found = self.mask(Matches(Lookup((operand,), listed), test.negated))
        return self.program.both(found, self.value(operand).valid) or found

    def _check_entries(self, test: Compare, value: Value) -> Register:
        entries = value.form.entries
        if entries is None or value.form.type != test.right.type:
            raise Declined("text is compared that has no dictionary")
        table = self.program.hold(np.append(checks.check_strings(test, entries), False))
        places = self.program.or_else(value.register, value.valid, len(entries))
        return self.program.emit(Op.GATHER_MASK, places, table)

    def _probe(self, lookup: Lookup) -> tuple[KeyIndex, list[Value]]:
        keys = [
            numbers.as_ordinal(self.program, self.value(key), equating=True) for key in lookup.keys
        ]
        return key_index(lookup.relation, [key.form for key in keys]), keys

    def _value(self, expression: Expression) -> Value:
        program = self.program
        match expression:
            case Column() if is_row_id(expression):
                register = program.row_ids()
                last = self.parts[-1].source_index if self.parts else 0
                return Value(Form(ROW_ID.type, 0, (last + 1) << 32), register)
            case Column():
                return columns.load_value(program, expression, self.parts)
            case Constant(scalar):
                vector = Vector.of_arrow(pa.repeat(scalar, 1))
                value = numbers.constant(program, scalar.type, vector.form.low)
                if not scalar.is_valid:
                    return Value(vector.form, value.register, program.emit(Op.FILL_MASK, 0))
                return value if vector.form.is_ordinal else Value(vector.form, value.register)
            case Arithmetic(operator, left, right, type_):
                sides = self.value(left), self.value(right)
                return numbers.calculate(program, operator, *sides, type_)
            case Unary(function, operand, type_):
                return numbers.apply(program, function, self.value(operand), type_)
            case Case():
                return self._choose(expression)
            case Apply():
                return self._apply(expression)
            case Attribute():
                return self.attribute(expression, comparable=True)
            case _:
                assert_never(expression)

    def _choose(self, case: Case) -> Value:
        program, when = self.program, self.mask(case.when)
        arms = [
            numbers.as_ordinal(program, numbers.convert(program, self.value(arm), case.type))
            for arm in (case.then, case.otherwise)
        ]
        if any(arm.form.entries is not None for arm in arms):
            arms = self._in_one_dictionary(arms)
        then, otherwise = arms
        valid = None
        if then.valid or otherwise.valid:
            chosen = (
                program.both(when, then.valid),
                program.both(program.invert(when), otherwise.valid),
            )
            valid = program.emit(Op.MERGE_MASKS, chosen[0] or 0, chosen[1] or 0, Merge.OR)
        low, high = min(arm.form.low for arm in arms), max(arm.form.high for arm in arms)
        register = program.emit(Op.CHOOSE, when, then.register, otherwise.register)
        return Value(Form(case.type, low, high, then.form.entries), register, valid)

    def _in_one_dictionary(self, values: list[Value]) -> list[Value]:
        first, second = (value.form.entries for value in values)
        if first is None or second is None:
            raise Declined("some numbers have more than 64 bits")
        entries, *moves = extended(first, second)
        form = replace(values[0].form, low=0, high=max(0, len(entries) - 1), entries=entries)
        program, registers = self.program, []
        for value, move in zip(values, moves, strict=True):
            place = program.or_else(value.register, value.valid, 0)
            registers.append(
                place if move is None else program.emit(Op.GATHER, place, program.hold(move))
            )
        return [Value(form, each, v.valid) for each, v in zip(registers, values, strict=True)]

    def _apply(self, apply: Apply) -> Value:
        if apply.sql == _BYTE_LENGTH and _is_text_column(apply.operand):
            sizes = columns.load_sizes(self.program, apply.operand, self.parts)
            return Value(sizes.form, sizes.register, self.validity(apply.operand))
        if not apply.others and is_mostly_unique(apply.operand, self.parts):
            return apply_unmerged(self.program, apply, self.parts, self._context)
        if apply.grain == 1:
            ids = self.exact_ids(apply.operand)
        else:
            operand = self.value(apply.operand)
            ids = self._grain_ids(operand, apply.grain)
            if apply.is_truncation:
                starts = self.program.affine(ids.register, ids.step, ids.form.low)
                return Value(ids.form, starts, operand.valid)
        operands = [ids, *map(self.exact_ids, apply.others)]
        table = tabulate(apply, operands, self.row_count, self._context)
        return gather(self.program, table, self.program.packed(operands))

    def _grain_ids(self, value: Value, grain: int) -> Ids:
        low = value.form.low // grain * grain
        size = (value.form.high - low) // grain + 1
        if size * grain >= -INT64_MIN or low < INT64_MIN:
            raise Declined("times span too many units")
        if value.form.high == INT64_MAX:
            raise Declined("infinity lies in no unit of time")
        program = self.program
        ticks = program.affine(value.register, 1, -low)
        units = numbers.quotient(program, ticks, 0, size * grain, grain)
        register = program.or_else(units, value.valid, size)
        return Ids(
            Form(value.form.type, low, value.form.high),
            register,
            size,
            value.valid is not None,
            grain,
        )

    def _ids(self, expression: Expression, *, equating: bool) -> Ids:
        program = self.program
        if (
            isinstance(expression, Column)
            and not (equating or is_row_id(expression))
            and (ids := columns.load_ids(program, expression, self.parts))
        ):
            return ids
        if isinstance(expression, Apply) and expression.is_truncation:
            return self._grain_ids(self.value(expression.operand), expression.grain)
        if equating and (ids := floats.whole_ids(program, self.value(expression))):
            return ids
        value = numbers.as_ordinal(program, self.value(expression), equating=equating)
        form = value.form
        if equating:  # No canonical float has the greatest ordinal, which leaves room for NULL.
            form = replace(form, high=form.high - 1)
        size = form.high - form.low + 1 if form.entries is None else len(form.entries)
        if size + (value.valid is not None) > 1 << 64:
            raise Declined("a key has every 64-bit value and NULL")
        register = program.or_else(program.affine(value.register, 1, -form.low), value.valid, size)
        return Ids(form, register, size, value.valid is not None)


def _is_text_column(expression: Expression) -> TypeGuard[Column]:
    return isinstance(expression, Column) and expression.type == VARCHAR


def _is_plain_integer(key: Expression) -> bool:
    return isinstance(key, Column) and key != ROW_ID and pa.types.is_integer(key.type)
