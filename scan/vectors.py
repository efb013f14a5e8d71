"""A scan's output before it is decoded, which can be joined to, cut down or scanned again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.format.cache import Shelf
from stylobate.format.coding import Coding, Linear, dictionary_coding, order_codes
from stylobate.format.container import Container
from stylobate.format.leaves import CodedLeaf, Leaf
from stylobate.format.ordinals import (
    Mask,
    Ordinals,
    from_bytes,
    from_ordinals,
    to_bytes,
    to_ordinals,
    valid_mask,
)
from stylobate.format.string_kernels import take_strings
from stylobate.format.types import BLOB
from stylobate.scan import machine
from stylobate.scan.context import Declined, Source

Rows = NDArray[np.integer[Any]]

_LEAST_SHARE_IGNORED = 16  # Values that start this near zero are their own codes.


@dataclass(slots=True)
class Form:
    """What an int64 between `low` and `high` stands for.

    It is the value's ordinal; or its index in the sorted `entries`; or a ticket that `fetch`
    exchanges for the value, and that says nothing about order or equality.
    """

    type: pa.DataType
    low: int = 0
    high: int = 0
    entries: pa.Array | None = None
    fetch: Callable[[Ordinals], pa.Array] | None = None

    @property
    def is_ordinal(self) -> bool:
        return self.entries is None and self.fetch is None


@dataclass(slots=True)
class Vector:
    form: Form
    values: Ordinals  # Arbitrary at NULLs.
    valid: Mask | None = None

    @staticmethod
    def of_ordinals(type_: pa.DataType, values: Ordinals, valid: Mask | None = None) -> "Vector":
        present = np.ascontiguousarray(values) if valid is None else values[valid]
        return Vector(Form(type_, *machine.bounds(present)), values, valid)

    @staticmethod
    def of_arrow(array: pa.Array) -> "Vector":
        """Values that can be compared and grouped."""
        if pa.types.is_nested(array.type):
            raise Declined("the scan does not compute with nested values")
        if (ordinals := to_ordinals(array)) is not None:
            return Vector.of_ordinals(array.type, ordinals, valid_mask(array))
        if len(array) == 1:  # A constant, for which coding would be most of a short scan's time.
            entries = to_bytes(array)[: 1 - array.null_count]
            return Vector(Form(array.type, 0, 0, entries), np.zeros(1, np.int64), valid_mask(array))
        coding = dictionary_coding(to_bytes(array))
        form = Form(array.type, 0, max(0, coding.code_count - 1), coding.dictionary)
        return Vector(form, coding.codes.view(np.int64), valid_mask(array))

    @staticmethod
    def deferred(array: pa.Array) -> "Vector":
        """Values that are only carried along."""
        form = Form(array.type, 0, max(0, len(array) - 1), fetch=array.take)
        return Vector(form, np.arange(len(array)))

    @property
    def nbytes(self) -> int:
        return int(
            self.values.nbytes + (0 if self.form.entries is None else self.form.entries.nbytes)
        )

    def take(self, rows: Rows | slice) -> "Vector":
        return Vector(
            self.form, self.values[rows], None if self.valid is None else self.valid[rows]
        )

    def comparable(self) -> "Vector":
        """The same values as ordinals, or failing that as indexes in sorted byte strings."""
        entries = self.form.entries
        if self.form.fetch is not None:
            return Vector.of_arrow(self.to_arrow())
        if entries is None or entries.type == BLOB:
            return self
        ordinals = entries.to_numpy() if len(entries) else np.zeros(1, np.int64)
        form = Form(self.form.type, int(ordinals[0]), int(ordinals[-1]))
        return Vector(form, ordinals.take(self.values, mode="clip"), self.valid)

    def to_arrow(self) -> pa.Array:
        form = self.form
        if form.fetch is not None:
            if self.valid is None:
                return form.fetch(self.values)
            places = pa.array(np.cumsum(self.valid) - 1, mask=~self.valid)
            return form.fetch(self.values[self.valid]).take(places)
        if form.entries is None:
            return from_ordinals(self.values, self.valid, form.type)
        if form.entries.type != BLOB:
            return from_ordinals(self.comparable().values, self.valid, form.type)
        return from_bytes(
            take_strings(form.entries, np.ascontiguousarray(self.values), self.valid), form.type
        )


@dataclass(slots=True, eq=False)
class Relation:
    row_count: int
    vectors: Sequence[Vector]
    index: list[Any] = field(default_factory=list)  # Kept by `lookups.key_index`.
    skipped: int = 0  # How many of the rows that `Top.offset` allows for are left out.

    @staticmethod
    def of_pieces(row_count: int, pieces: Sequence[Sequence[pa.Array]]) -> "Relation":
        """Each piece has some rows of every column."""
        columns = map(pa.concat_arrays, zip(*pieces, strict=True))
        return Relation(row_count, list(map(Vector.deferred, columns)))

    def to_arrow(self) -> list[pa.Array]:
        return [vector.to_arrow() for vector in self.vectors]

    def as_source(self) -> Source:
        """Something to scan, in which a column's id is its position."""
        return Source(RelationContainer(self))


class RelationContainer(Container):
    def __init__(self, relation: Relation) -> None:
        self.name = "derived"
        self.row_count = relation.row_count
        self.vectors = relation.vectors
        self.column_types = dict(enumerate(vector.form.type for vector in self.vectors))
        self.shelf = Shelf(None)

    def layout(self, column_id: int) -> Any:
        return None

    def leaf(self, column_id: int, index: int = 0) -> Leaf:
        return self.shelf.get(column_id, lambda: _as_leaf(self.vectors[column_id]))

    def read(self, column_id: int, start: int = 0, stop: int | None = None) -> pa.Array:
        return self.vectors[column_id].take(slice(start, stop)).to_arrow()


def _as_leaf(vector: Vector) -> CodedLeaf:
    form = vector.form
    code_count = form.high - form.low + 1 if form.entries is None else len(form.entries)
    if form.fetch is not None or code_count >= 1 << 63:
        return CodedLeaf.in_memory(form.type, order_codes(vector.to_arrow()))
    base = form.low
    if form.entries is not None or 0 < base * _LEAST_SHARE_IGNORED < code_count:
        base, code_count = 0, code_count + base * (form.entries is None)
    codes = vector.values - base if base else np.ascontiguousarray(vector.values)
    has_nulls = vector.valid is not None and not vector.valid.all()
    if vector.valid is not None and has_nulls:
        codes = np.where(vector.valid, codes, code_count)
    linear = Linear(base, 1) if form.entries is None else None
    coding = Coding(codes.view(np.uint64), code_count, linear, form.entries)
    return CodedLeaf.for_one_scan(form.type, coding, has_nulls)
