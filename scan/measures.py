"""Each aggregate as words in a group's row, and those words as the aggregate's result."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import (
    INT64_MAX,
    Mask,
    Ordinals,
    floats_to_ordinals,
    from_buffers,
)
from stylobate.scan import numbers
from stylobate.scan.context import Declined
from stylobate.scan.floats import ANY_DOUBLE
from stylobate.scan.opcodes import Fold, Op
from stylobate.scan.prepared import PreparedScan
from stylobate.scan.program import Ids, Register, Value, unpacked
from stylobate.scan.request import TRUE, Aggregate
from stylobate.scan.vectors import Form, Vector

Finish = Callable[[Ordinals], Vector]  # From the groups' words, one row for each group.

_HALF_BITS = 32
_HALF_MASK = (1 << _HALF_BITS) - 1


class Measures:
    """The first word counts a group's rows."""

    def __init__(self, scan: PreparedScan, slots: Register, first_word: int) -> None:
        self._scan, self._program = scan, scan.program
        self._slots, self._first_word = slots, first_word
        self._words: dict[tuple[Fold, Register], int] = {}
        self._word(Fold.COUNT, 0)

    @property
    def merges(self) -> Ordinals:
        """How two partial results of each word combine."""
        return np.array([max(fold, Fold.ADD) for fold, _ in self._words], np.int64)

    def add(self, aggregate: Aggregate) -> Finish:
        compiler, program = self._scan.compiler, self._program
        counted = None if aggregate.filter == TRUE else compiler.mask(aggregate.filter)
        if aggregate.operand is None:
            return self._count(counted)
        if aggregate.by is not None:
            keys = [compiler.ids(aggregate.by), compiler.exact_ids(aggregate.operand)]
            if not aggregate.function.endswith("_null"):
                for side in (aggregate.by, aggregate.operand):
                    counted = program.both(counted, compiler.validity(side))
            elif compiler.validity(aggregate.by) is not None:
                raise Declined("a first or last value is by a key that has NULLs")
            return self._at_extreme(keys, counted, "min" in aggregate.function)
        if aggregate.function == "any":
            value = self._scan.carry(aggregate.operand)
        elif aggregate.function == "count":
            return self._count(program.both(counted, compiler.validity(aggregate.operand)))
        else:
            value = compiler.value(aggregate.operand)
        if counted is not None:
            value = replace(value, valid=program.both(value.valid, counted))
        if aggregate.function == "sum_of_counts":
            counts = numbers.exact_number(program, value, 0)
            return self._as_count(self._word(Fold.ADD, counts.register, counts.valid))
        if aggregate.function == "any_value":
            return self._only_value(numbers.as_ordinal(program, value))
        if aggregate.function != "sum":
            return self._extreme(numbers.as_ordinal(program, value), aggregate.function == "min")
        if pa.types.is_floating(type_ := aggregate.type):
            return self._sum_floats(numbers.float_bits(program, value))
        number = numbers.exact_number(program, value, numbers.scale_of(type_))
        form = Form(type_, number.form.low, number.form.high)
        return self._sum(Value(form, number.register, number.valid))

    def _word(self, fold: Fold, register: Register, valid: Register | None = None) -> int:
        register = self._program.or_else(register, valid, 0)
        if (fold, register) not in self._words:
            word = self._words[fold, register] = len(self._words)
            operands = self._slots, register, self._first_word + word, fold
            self._program.emit(Op.ACCUMULATE, *operands, target=0)
        return self._words[fold, register]

    def _count_word(self, valid: Register | None) -> int:
        return (
            0 if valid is None else self._word(Fold.ADD, self._program.emit(Op.COUNT_MASK, valid))
        )

    def _count(self, valid: Register | None) -> Finish:
        return self._as_count(self._count_word(valid))

    def _as_count(self, word: int) -> Finish:
        return lambda rows: Vector.of_ordinals(pa.int64(), rows[:, word].copy())

    def _has_values(self, valid: Register | None) -> Callable[[Ordinals], Mask | None]:
        """Every group has a row, except the one group of a scan without keys."""
        word = self._count_word(valid)
        if valid is None and self._slots >= 0:
            return lambda rows: None
        return lambda rows: rows[:, word] != 0

    def _extreme(self, value: Value, is_min: bool) -> Finish:
        sign, start = (-1, value.form.high) if is_min else (1, value.form.low)
        distance = self._program.affine(value.register, sign, -sign * start)
        word = self._word(Fold.MAX_UNSIGNED, distance, value.valid)
        has_values = self._has_values(value.valid)
        return lambda rows: Vector(value.form, rows[:, word] * sign + start, has_values(rows))

    def _only_value(self, value: Value) -> Finish:
        """Where a group has several, users count on getting the first, which is not kept."""
        least, greatest = (self._extreme(value, is_min) for is_min in (True, False))

        def finish(rows: Ordinals) -> Vector:
            found = least(rows)
            differs = found.values != greatest(rows).values
            if (differs if found.valid is None else differs & found.valid).any():
                raise Declined("any_value has several values to choose from")
            return found

        return finish

    def _at_extreme(self, keys: list[Ids], valid: Register | None, is_min: bool) -> Finish:
        """The second key where the first is least or greatest: it rides in the low digits."""
        if (count := keys[0].span * keys[1].span) > INT64_MAX:
            raise Declined("a value and what it is chosen by are wider than 63 bits together")
        pair = Value(Form(pa.int64(), 0, count - 1), self._program.packed(keys), valid)
        extreme = self._extreme(pair, is_min)

        def finish(rows: Ordinals) -> Vector:
            pairs = extreme(rows)
            chosen = unpacked(keys, 1, pairs.values)
            masks = [mask for mask in (chosen.valid, pairs.valid) if mask is not None]
            return Vector(chosen.form, chosen.values, np.all(masks, axis=0) if masks else None)

        return finish

    def _sum_floats(self, value: Value) -> Finish:
        word = self._word(Fold.ADD_FLOAT, value.register, value.valid)
        has_values = self._has_values(value.valid)
        return lambda rows: Vector(
            ANY_DOUBLE, floats_to_ordinals(rows[:, word].copy().view(np.float64)), has_values(rows)
        )

    def _sum(self, value: Value) -> Finish:
        form, has_values = value.form, self._has_values(value.valid)
        if max(-form.low, form.high) * self._scan.row_count <= INT64_MAX:
            word = self._word(Fold.ADD, value.register, value.valid)
            return lambda rows: Vector.of_ordinals(
                form.type, rows[:, word].copy(), has_values(rows)
            )
        if self._scan.row_count >= 1 << (_HALF_BITS - 1):
            raise Declined("a sum might overflow")
        low, high = (
            self._word(Fold.ADD, self._program.emit(Op.BITS, value.register, *half), value.valid)
            for half in ((0, _HALF_MASK), (_HALF_BITS, -1))
        )
        return lambda rows: _join_halves(form, rows[:, low], rows[:, high], has_values(rows))


def _join_halves(form: Form, low: Ordinals, high: Ordinals, valid: Mask | None) -> Vector:
    """Sums of the values' lower and upper 32 bits, as sums of up to 128 bits."""
    upper = high + (low >> _HALF_BITS)
    halves = np.stack([upper << _HALF_BITS | low & _HALF_MASK, upper >> _HALF_BITS], axis=1)
    if (halves[:, 1] == halves[:, 0] >> 63).all():
        return Vector.of_ordinals(form.type, halves[:, 0].copy(), valid)
    return Vector.deferred(from_buffers(form.type, len(halves), valid, halves))
