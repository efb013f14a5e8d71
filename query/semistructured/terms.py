"""A *term* is a lowered expression that has not yet been told what type it is wanted in.

`doc:age` becomes SQL only once its context is known: a BIGINT leaf beside `> 30`, JSON text alone.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import pyarrow as pa

from stylobate.format.steps import Path, Step, path_text, type_after, typed_depth
from stylobate.format.types import HUGEINT, JSON, VARCHAR, VARIANT
from stylobate.format.variant.tokeniser import NULL
from stylobate.format.variant.values import Profile
from stylobate.query.select.analysis import Node
from stylobate.query.semistructured.tree import Typed, constant, expression, type_name, type_of
from stylobate.scan.request import Column
from stylobate.scan.variant_casts import natural_type

# The scan reads a VARIANT in these types. Any other is cast from VARCHAR in SQL.
LEAF_TYPES = (
    VARIANT, VARCHAR, HUGEINT, pa.bool_(), pa.float64(), pa.int8(), pa.int16(), pa.int32(),
    pa.int64(),
)  # fmt: skip


class Provider(Protocol):
    """Gives SQL for paths into one stored table. `column` has its declared type throughout."""

    @property
    def reads_leaves(self) -> bool:
        """Whether a path becomes a column of the scan, or is worked out from whole values."""

    def provide(self, column: Column, path: Path, type_: pa.DataType) -> Node: ...

    def profile(self, column: Column, path: Path) -> Profile: ...

    def key_named(self, column: Column, path: Path, name: str) -> str:
        """The key at `path` that a flex table's user means, or an error that names the nearest."""


class Term:
    @property
    def is_variant(self) -> bool:
        return False

    def sql(self) -> Node:
        """In its own type, which for a VARIANT is JSON."""
        raise NotImplementedError

    def type(self) -> pa.DataType | None:
        return type_of(self.sql())

    def as_variant(self) -> Variant:
        return Document(Typed(expression("to_json($1)", self.sql()), JSON))


@dataclass(frozen=True)
class Plain(Term):
    node: Node

    def sql(self) -> Node:
        return self.node


class Variant(Term):
    @property
    def is_variant(self) -> bool:
        return True

    def sql(self) -> Node:
        return self.read(VARIANT)

    def type(self) -> pa.DataType | None:
        return VARIANT

    def as_variant(self) -> Variant:
        return self

    def read(self, type_: pa.DataType) -> Node:
        """In that type, and NULL where the value has no such form."""
        if type_ == JSON:
            return self.sql()
        if type_ in LEAF_TYPES:
            return Typed(self._read_leaf(type_), type_)
        source = self.read(VARIANT if pa.types.is_nested(type_) else VARCHAR)
        return Typed(expression(f"TRY_CAST($1 AS {type_name(type_)})", source), type_)

    def step(self, step: Step) -> Variant:
        raise NotImplementedError

    def profile(self) -> Profile | None:
        """What the stored documents hold here, if that is known."""
        return None

    def scalar_type(self, *, keeping_nulls: bool = False) -> pa.DataType | None:
        """The one scalar type of all the values; with `keeping_nulls`, JSON null is another."""
        profile = self.profile()
        if profile is None or (keeping_nulls and NULL in profile.kinds):
            return None
        return None if (type_ := natural_type(profile)) == VARIANT else type_

    def _read_leaf(self, type_: pa.DataType) -> Node:
        raise NotImplementedError


@dataclass(frozen=True)
class Document(Variant):
    """A path into JSON text that the query computes."""

    node: Node
    path: Path = ()

    def step(self, step: Step) -> Variant:
        return Document(self.node, (*self.path, step))

    def _read_leaf(self, type_: pa.DataType) -> Node:
        node = self.node
        if self.path:
            node = expression("variant_get($1, $2)", node, constant(path_text(self.path)))
        if type_ == VARIANT:
            return node
        cast = "variant_text($1)" if type_ == VARCHAR else "TRY_CAST(variant_text($1) AS {})"
        return expression(cast.format(type_name(type_)), node)


@dataclass(frozen=True)
class Location:
    """A stored column, or a path into one."""

    provider: Provider
    column: Column
    path: Path = ()
    written: Typed | None = field(default=None, compare=False)  # The user's own name for it.

    @property
    def type(self) -> pa.DataType:
        type_ = self.column.type
        for step in self.path:
            type_ = type_after(type_, step)
        return type_

    def below(self, step: Step) -> Location:
        return Location(self.provider, self.column, (*self.path, step))

    def read(self, type_: pa.DataType) -> Node:
        if self.written is not None and type_ == self.written.find_type():
            return self.written
        return Typed(self.provider.provide(self.column, self.path, type_), type_)


@dataclass(frozen=True)
class StoredVariant(Variant):
    location: Location

    def step(self, step: Step) -> Variant:
        return StoredVariant(self.location.below(step))

    def profile(self) -> Profile:
        return self.location.provider.profile(self.location.column, self.location.path)

    def _read_leaf(self, type_: pa.DataType) -> Node:
        return self.location.read(type_)


@dataclass(frozen=True)
class FlexVariant(StoredVariant):
    """A flex table's key that holds no one scalar type. Its members are columns too."""

    def member(self, step: str | int) -> Term:
        where = self.location
        if isinstance(step, str):
            step = where.provider.key_named(where.column, where.path, step)
        return flex_term(where.below(step))


@dataclass(frozen=True)
class StoredValue(Term):
    """A typed column or a part of one, or a flex table's key that holds one scalar type."""

    location: Location
    own_type: pa.DataType = field(hash=False)

    def sql(self) -> Node:
        return self.location.read(self.own_type)

    def type(self) -> pa.DataType:
        return self.own_type

    def as_variant(self) -> Variant:
        is_flex = self.location.type == VARIANT
        return StoredVariant(self.location) if is_flex else super().as_variant()


def stored_term(location: Location) -> StoredVariant | StoredValue:
    type_ = location.type
    return StoredVariant(location) if type_ == VARIANT else StoredValue(location, type_)


def flex_term(location: Location) -> FlexVariant | StoredValue:
    variant = FlexVariant(location)
    type_ = variant.scalar_type()
    return variant if type_ is None else StoredValue(location, type_)


def location_of(term: Term) -> Location | None:
    return term.location if isinstance(term, StoredVariant | StoredValue) else None


def relocated(term: Term, **changes: Any) -> Term:
    """A stored term with its location changed."""
    assert isinstance(term, StoredVariant | StoredValue)
    return replace(term, location=replace(term.location, **changes))


def _compute_path(node: Node, node_type: pa.DataType, path: Path, type_: pa.DataType) -> Node:
    """SQL that takes a path from a whole value."""
    depth = typed_depth(node_type, path)
    for step in path[:depth]:
        assert isinstance(step, str | int)
        node, node_type = expression("$1[$2]", node, constant(step)), type_after(node_type, step)
    return Document(node, path[depth:]).read(type_) if node_type == VARIANT else node


@dataclass(frozen=True, eq=False)
class Carried:
    """Provides paths below a stored term, from `node`, which has its value.

    For a GROUP BY key, or a subquery's column, where the leaves are out of reach.
    """

    term: StoredVariant | StoredValue
    node: Node
    reads_leaves = False

    def provide(self, column: Column, path: Path, type_: pa.DataType) -> Node:
        where, own_type = self.term.location, self.term.type()
        rest = path[len(where.path) :]
        if not rest and type_ == own_type:
            return self.node
        node = self.node if own_type == where.type else Plain(self.node).as_variant().sql()
        return _compute_path(node, where.type, rest, type_)

    def profile(self, column: Column, path: Path) -> Profile:
        return self.term.location.provider.profile(column, path)

    def key_named(self, column: Column, path: Path, name: str) -> str:
        return self.term.location.provider.key_named(column, path, name)
