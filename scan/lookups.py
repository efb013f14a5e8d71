"""Joins inside the scan: an index on a relation's keys, and the instructions that probe it.

Keys in a narrow range are a bitmap, in which a key's rank is its row. Others are hashed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.leaves import CodedLeaf
from stylobate.format.ordering import sort_codes
from stylobate.format.ordinals import (
    INT64_MIN,
    Mask,
    Ordinals,
    equated_floats,
    to_bytes,
    valid_mask,
)
from stylobate.scan import machine
from stylobate.scan.context import Declined
from stylobate.scan.numbers import is_exact_number, scale_of
from stylobate.scan.opcodes import Op, State
from stylobate.scan.parts import Loader, Part
from stylobate.scan.program import Program, Register, Value
from stylobate.scan.request import Column
from stylobate.scan.tables import Table
from stylobate.scan.vectors import Form, Relation, Rows, Vector

_BITMAP_BITS_FREE = 1 << 23  # Past this, a bitmap must be no larger than a hash table.
_BITMAP_BITS_PER_KEY = 256
_OFFSET_MAX = 1 << 61


@dataclass(frozen=True, slots=True)
class _KeyRange:
    low: int
    size: int


class KeyIndex:
    """Numbers a relation's distinct keys from 0; `key_count` stands for no match."""

    def __init__(self, relation: Relation, probe_forms: Sequence[Form]) -> None:
        self._rows, columns = _matchable_keys(relation, probe_forms)
        self._ranges = [
            _KeyRange(low := int(keys.min()), int(keys.max()) - low + 1)
            if len(keys)
            else _KeyRange(0, 1)
            for keys in columns
        ]
        self._keys, self._size = columns[0] - self._ranges[0].low, self._ranges[0].size
        for keys, span in zip(columns[1:], self._ranges[1:], strict=True):
            self._size *= span.size
            if self._size >= 1 << 63:
                raise Declined("the join keys are wider than 63 bits together")
            self._keys = self._keys * span.size + (keys - span.low)
        self._table: Table | None = None
        if self._size <= max(_BITMAP_BITS_FREE, _BITMAP_BITS_PER_KEY * len(self._keys)):
            self._bitmap = np.zeros(self._size // 64 + 1, np.uint64)
            self._ranks = np.empty(len(self._bitmap) + 1, np.uint32)
            self.key_count = machine.mark_keys(self._keys, 0, self._bitmap, self._ranks)
        else:
            self._table = Table(1, len(self._keys), indexed=True)
            self._table.absorb(self._keys.reshape(-1, 1), 1, np.empty(0, np.int64))
            self.key_count = len(self._table.rows)
        self._order: Rows | slice | None = None

    def require_unique(self) -> None:
        if self.key_count != len(self._keys):
            raise Declined("a join key repeats on both sides")

    def attribute(self, vector: Vector) -> Vector:
        """One of the relation's columns, in the order of the keys' numbers."""
        self.require_unique()
        if self._order is None:
            self._order = self._rows
            if self._table is None and not (self._keys[1:] > self._keys[:-1]).all():
                order = sort_codes([self._keys.view(np.uint64)])
                assert order is not None
                self._order = order if isinstance(self._rows, slice) else self._rows[order]
        return vector.take(self._order)

    def matches(self, program: Program, keys: Sequence[Value]) -> Register:
        if self._table is not None:
            return self.is_found(program, self.find(program, keys))
        key, valid = self._pack(program, keys)
        mask = program.emit(Op.HAS_KEY, key, self._bitmap.ctypes.data, self._size)
        return program.both(mask, valid) or mask

    def find(self, program: Program, keys: Sequence[Value]) -> Register:
        key, valid = self._pack(program, keys)
        if self._table is None:
            op, operands = (
                Op.KEY_RANK,
                (self._bitmap.ctypes.data, self._size, self._ranks.ctypes.data),
            )
        else:
            state = self._table.state.tolist()
            op, operands = (
                Op.FIND_KEY,
                (state[State.INDEX], state[State.INDEX_BITS], state[State.TABLE]),
            )
        found = program.emit(op, key, *operands, self.key_count)
        return program.or_else(found, valid, self.key_count)

    def is_found(self, program: Program, numbers: Register) -> Register:
        return program.invert(program.emit(Op.IN_RANGE, numbers, self.key_count, 0))

    def skip_vectors(self, program: Program, column: Column) -> None:
        """Leave a vector at once if no key lies in its range, as when both sides are sorted."""

        def bind(part: Part, loader: Loader) -> tuple[int, ...]:
            leaf = part.leaf(column)
            if not isinstance(leaf, CodedLeaf) or leaf.linear is None:
                return ()
            step, offset = leaf.linear.step, leaf.linear.base - self._ranges[0].low
            if abs(offset) + step * (leaf.code_count + 1) > _OFFSET_MAX:
                return ()
            zones = loader.codes(leaf, part.blocks).zones_address
            return zones, step, offset, self._ranks.ctypes.data, self._size

        if self._table is None and len(self._ranges) == 1:
            program.keep(self)
            program.emit_bound(Op.SKIP_KEYS, bind, target=0)

    def _pack(self, program: Program, keys: Sequence[Value]) -> tuple[Register, Register | None]:
        program.keep(self)
        packed, valid = 0, None
        for key, span in zip(keys, self._ranges, strict=True):
            offset = program.affine(key.register, 1, -span.low)
            packed = program.emit(Op.SCALE_ADD, packed, span.size, offset) if packed else offset
            valid = program.both(valid, key.valid)
            if len(keys) > 1:  # One part out of range could pass for another key.
                valid = program.both(valid, program.emit(Op.IN_RANGE, offset, 0, span.size - 1))
        return packed, valid


def key_index(relation: Relation, probe_forms: Sequence[Form]) -> KeyIndex:
    """The relation keeps its index, for as long as probes come in the same forms."""
    forms = [
        (pa.types.is_signed_integer(form.type) or form.type, id(form.entries))
        for form in probe_forms
    ]
    if not relation.index or relation.index[0] != forms:
        # The forms are kept so that no other dictionary takes the id of one of theirs.
        relation.index[:] = forms, probe_forms, KeyIndex(relation, probe_forms)
    return relation.index[-1]  # type: ignore[no-any-return]


def require_unique(relation: Relation, key_count: int) -> None:
    keys = relation.vectors[:key_count]
    key_index(relation, [vector.comparable().form for vector in keys]).require_unique()


def gather(program: Program, vector: Vector, places: Register) -> Value:
    """The vector's value at each place."""
    valid = None
    if vector.valid is not None:
        valid = program.emit(Op.GATHER_MASK, places, program.hold(vector.valid))
    return Value(vector.form, program.emit(Op.GATHER, places, program.hold(vector.values)), valid)


def with_miss(vector: Vector, is_null: bool) -> Vector:
    """With one more value, for rows that match nothing; it need not be NULL if they are dropped."""
    valid = vector.valid
    if valid is not None or is_null:
        valid = np.append(np.ones(len(vector.values), np.bool_) if valid is None else valid, False)
    return Vector(vector.form, np.append(vector.values, vector.form.low), valid)


def _matchable_keys(
    relation: Relation, forms: Sequence[Form]
) -> tuple[Rows | slice, list[Ordinals]]:
    """The rows whose keys can match at all, and those keys in the probing side's forms."""
    converted = [
        _in_form(vector, form) for vector, form in zip(relation.vectors, forms, strict=False)
    ]
    masks = [valid for _, valid in converted if valid is not None]
    rows = np.flatnonzero(np.logical_and.reduce(masks)) if masks else slice(None)
    return rows, [keys[rows] for keys, _ in converted]


def _in_form(vector: Vector, form: Form) -> tuple[Ordinals, Mask | None]:
    own_type = vector.form.type
    if form.entries is not None and own_type == form.type:
        if vector.form.entries is form.entries:
            return vector.values, vector.valid
        places = pc.index_in(to_bytes(vector.to_arrow()), form.entries)
        return places.fill_null(0).to_numpy().astype(np.int64), valid_mask(places)
    vector = vector.comparable()
    if vector.form.is_ordinal and form.is_ordinal:
        if own_type == form.type and pa.types.is_floating(own_type):
            return equated_floats(vector.values), vector.valid
        if own_type == form.type:
            return vector.values, vector.valid
        types = own_type, form.type
        if all(map(is_exact_number, types)) and scale_of(own_type) == scale_of(form.type):
            if not any(map(pa.types.is_uint64, types)):
                return vector.values, vector.valid
            # UBIGINT's ordinals are shifted, and only half of its values have a signed twin.
            shifted = vector.values ^ INT64_MIN
            fits = (shifted if pa.types.is_uint64(own_type) else vector.values) >= 0
            return shifted, fits if vector.valid is None else fits & vector.valid
    raise Declined("the join keys are of different types")
