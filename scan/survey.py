"""What containers hold at a path into a VARIANT: from their layouts, or once from the remainder.

Deleted rows count until they are purged.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeVar

import pyarrow as pa

from stylobate.format.container import Container
from stylobate.format.shredding import assemble
from stylobate.format.steps import Mark, typed_depth
from stylobate.format.variant.stored import Stored
from stylobate.format.variant.values import Profile, Values
from stylobate.format.variant.walks import Census, count_values
from stylobate.runtime.lazy import lazy
from stylobate.scan.paths import leaf_reader
from stylobate.scan.request import Column

Finding = TypeVar("Finding")

_KEY_BYTES = 200


@dataclass
class _Keys:
    names: list[str]

    @property
    def nbytes(self) -> int:
        return _KEY_BYTES * len(self.names)

    @lazy
    def by_lower_case(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(name.lower(), []).append(name)
        return spellings


@dataclass
class _Profiled:
    profile: Profile
    nbytes: int = 0


def profile_at(containers: Iterable[Container], column: Column) -> Profile:
    """Of the values at the column's path. An index stands for every element."""

    def find(container: Container) -> _Profiled:
        profiles = _visit(container, column, lambda values: values.profile())
        return _Profiled(reduce(Profile.__or__, profiles, Profile()))

    total = Profile()
    for container in containers:
        total |= container.shelf.get(("profile", column), partial(find, container)).profile
    return total


def keys_at(containers: Iterable[Container], column: Column) -> tuple[str, ...]:
    """Every key of the objects at the column's path, in the order of their first use."""
    return tuple(dict.fromkeys(key for each in containers for key in _keys(each, column).names))


def spellings_at(containers: Iterable[Container], column: Column, name: str) -> tuple[str, ...]:
    """Those of `keys_at` that are this name, in any case."""
    found = (_keys(container, column).by_lower_case for container in containers)
    return tuple(sorted({key for keys in found for key in keys.get(name.lower(), ())}))


def census_of(container: Container, column_id: int) -> Census:
    """Every path in a VARIANT column. It reads all the leaves, so it is not kept."""
    census: Census = Counter()
    if column_id in container.column_types:
        read_leaf = leaf_reader(container, column_id)
        count_values(Stored(container.layout(column_id), read_leaf, 0, container.row_count), census)
    return census


def _keys(container: Container, column: Column) -> _Keys:
    def find() -> _Keys:
        listed = _visit(container, column, lambda values: values.keys())
        return _Keys(list(dict.fromkeys(key for keys in listed for key in keys)))

    return container.shelf.get(("keys", column), find)


def _visit(
    container: Container, column: Column, look: Callable[[Values], Finding]
) -> list[Finding]:
    """What `look` finds in each run of values at the path."""
    if column.id not in container.column_types:
        if column.fill is None or not column.fill.is_valid:
            return []
        container = Container.in_memory({column.id: pa.repeat(column.fill, 1)})
    findings = []

    def convert(values: Values) -> pa.Array:
        findings.append(look(values))
        return pa.nulls(values.count)

    type_, layout = container.column_types[column.id], container.layout(column.id)
    depth = typed_depth(type_, column.path)
    steps = (Mark.EACH if isinstance(step, int) else step for step in column.path[depth:])
    path = (*column.path[:depth], *steps)
    assemble(
        type_, layout, leaf_reader(container, column.id), 0, container.row_count, path, convert
    )
    return findings
