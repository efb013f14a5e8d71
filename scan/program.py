"""Builds a program for the vector machine. Operands that differ by container are bound later."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stylobate.format.ordinals import INT64_MAX, INT64_MIN, Ordinals
from stylobate.scan.opcodes import INSTRUCTION_WORDS, REGISTER_BYTES, RESERVED_REGISTERS, Merge, Op
from stylobate.scan.parts import Loader, Part
from stylobate.scan.vectors import Form, Vector

Register: TypeAlias = int  # A byte offset in the worker's scratch memory.
Binder: TypeAlias = Callable[[Part, Loader], Sequence[int]]

_PADDING = [[0] * (INSTRUCTION_WORDS - 2 - used) for used in range(INSTRUCTION_WORDS - 1)]


def signed(number: int) -> int:
    """The int64 with the same low 64 bits; the machine's arithmetic wraps."""
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


@dataclass(slots=True)
class Value:
    """An expression in a register. Rows outside `valid` are NULL, and hold anything."""

    form: Form
    register: Register
    valid: Register | None = None
    is_float_bits: bool = False  # IEEE bits, for arithmetic, and not an ordinal.
    constant: int | None = None
    is_whole: bool = False  # Of float bits: no value has a fraction.


@dataclass(slots=True)
class Ids:
    """An expression as numbers below `size`, one for each value; NULL is `size`.

    Times `step` and plus `form.low`, an id is what `form` describes.
    """

    form: Form
    register: Register
    size: int
    nullable: bool
    step: int = 1

    @property
    def span(self) -> int:
        """How many numbers it takes up, at least one."""
        return max(1, self.size + self.nullable)

    def vector(self, numbers: Ordinals) -> Vector:
        """The values that these ids stand for."""
        valid = numbers != signed(self.size) if self.nullable else None
        values = numbers * signed(self.step) if self.step != 1 else numbers
        return Vector(self.form, values + self.form.low, valid)


def unpacked(keys: Sequence[Ids], position: int, numbers: Ordinals) -> Vector:
    """One key's values, from numbers that `Program.packed` made of them all."""
    ids = keys[position]
    if position + 1 < len(keys):
        numbers = numbers // math.prod(later.span for later in keys[position + 1 :])
    if position:
        numbers = numbers - numbers // ids.span * ids.span  # Quicker than numpy's remainder.
    return ids.vector(numbers)


class Program:
    def __init__(self) -> None:
        self.register_count = RESERVED_REGISTERS
        self.known: dict[Any, Any] = {}  # What has been computed for the selected rows.
        self._words: list[int] = []
        self._binders: list[tuple[int, Binder]] = []
        self._held: list[Any] = []
        self._last_narrow: int | None = None

    def copy(self) -> "Program":
        other = Program()
        other.register_count, other._last_narrow = self.register_count, self._last_narrow
        other.known, other._held = dict(self.known), list(self._held)
        other._words, other._binders = list(self._words), list(self._binders)
        return other

    def emit(self, op: Op, *operands: int, target: Register | None = None) -> Register:
        """Add an instruction, or give the register of an equal one that has run already."""
        if target is None:
            key = op, *operands
            if (target := self.known.get(key)) is not None:
                return target  # type: ignore[no-any-return]
            target = self.known[key] = self.new_register()
        words = (word if INT64_MIN <= word <= INT64_MAX else signed(word) for word in operands)
        self._words += op, target, *words, *_PADDING[len(operands)]
        return target

    def emit_bound(self, op: Op, binder: Binder, target: Register | None = None) -> Register:
        """Add an instruction whose operands, which must fit int64, depend on the container."""
        self._binders.append((len(self._words) + 2, binder))
        target = self.new_register() if target is None else target
        self._words += op, target, *_PADDING[0]
        return target

    def row_ids(self) -> Register:
        return self.emit_bound(Op.ROW_IDS, lambda part, _: [part.source_index << 32])

    def new_register(self) -> Register:
        self.register_count += 1
        return (self.register_count - 1) * REGISTER_BYTES

    def keep(self, owner: object) -> None:
        """Keep alive, as long as the program, something whose memory instructions point to."""
        self._held.append(owner)

    def hold(self, array: NDArray[Any]) -> int:
        """Keep a table alive, and give its address."""
        self.keep(array := np.ascontiguousarray(array))
        return array.ctypes.data

    def narrow(self, mask: Register) -> None:
        self._last_narrow = len(self._words)
        self.emit(Op.NARROW, mask, target=0)
        self.known.clear()

    @property
    def narrows(self) -> bool:
        return self._last_narrow is not None

    def filters(self) -> "Program":
        """A copy that ends with the last filter. What follows it may write to a group table."""
        other = self.copy()
        end = 0 if self._last_narrow is None else self._last_narrow + INSTRUCTION_WORDS
        del other._words[end:]
        other._binders = [each for each in self._binders if each[0] < end]
        other.known.clear()
        return other

    def narrow_lazily(self) -> None:
        """Let the last filter leave its rows in place for DENSE_SLOTS, when most of them pass."""
        if self._last_narrow is not None:
            self._words[self._last_narrow + 3] = 1

    def both(self, first: Register | None, second: Register | None) -> Register | None:
        """Two masks together, where None is all rows."""
        if first is None or second is None or first == second:
            return second if first is None else first
        return self.emit(Op.MERGE_MASKS, first, second, Merge.AND)

    def invert(self, mask: Register) -> Register:
        return self.emit(Op.MERGE_MASKS, self.emit(Op.FILL_MASK, 1), mask, Merge.AND_NOT)

    def or_else(self, register: Register, valid: Register | None, default: int) -> Register:
        if valid is None:
            return register
        return self.emit(Op.CHOOSE, valid, register, self.emit(Op.CONSTANT, default))

    def affine(self, register: Register, factor: int, offset: int) -> Register:
        if factor == 1 and offset == 0:
            return register
        return self.emit(Op.AFFINE, register, factor, offset)

    def packed(self, keys: Sequence[Ids]) -> Register:
        """One number for each combination of the ids, the first being the most significant."""
        register = keys[0].register
        for ids in keys[1:]:
            register = self.emit(Op.SCALE_ADD, register, ids.span, ids.register)
        return register

    def bind(self, part: Part, loader: Loader) -> list[int]:
        words = self._words.copy()
        for position, binder in self._binders:
            operands = binder(part, loader)
            words[position : position + len(operands)] = operands
        return words
