"""All that a lowering learns about the catalog and the data, on record.

A lowered query is reused for as long as the same questions get the same answers.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

import pyarrow as pa

from stylobate.catalog.definitions import DEFAULT_SCHEMA, TableDef
from stylobate.format.container import Container
from stylobate.format.types import VARIANT
from stylobate.format.variant.values import Profile
from stylobate.query.relations import Relation, ViewText
from stylobate.query.select.analysis import Node, parse
from stylobate.query.select.binding import resolve
from stylobate.query.select.tables import TableRelation
from stylobate.query.select.templates import Lifted
from stylobate.query.semistructured import lifted
from stylobate.query.semistructured.syntax import respell
from stylobate.query.tokens import TableName
from stylobate.scan import survey
from stylobate.scan.request import Column, ScanRequest

if TYPE_CHECKING:
    from collections.abc import Mapping

    from stylobate.query.execution import Execution

Answer = TypeVar("Answer")
Keys = tuple[str, ...]
Question = tuple[Callable[..., Any], tuple[Hashable, ...]]

_PARAMETER_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


@dataclass(frozen=True, slots=True)
class Shape:
    names: tuple[str, ...]  # Columns compare equal whatever their names and fills.
    columns: tuple[Column, ...]
    fills: tuple[pa.Scalar | None, ...]
    has_paths: bool  # Stored, with a nested or VARIANT column.
    is_flex: bool

    @staticmethod
    def of(columns: tuple[Column, ...], table: TableDef | None) -> Shape:
        names, fills = tuple(c.name for c in columns), tuple(c.fill for c in columns)
        has_paths = table is not None and any(has_parts(column.type) for column in columns)
        return Shape(names, columns, fills, has_paths, is_flex(table))


@lru_cache(maxsize=1024)
def _stored_shape(table: TableDef) -> Shape:
    return Shape.of(table.scan_columns, table)


def has_parts(type_: pa.DataType) -> bool:
    return bool(type_ == VARIANT or pa.types.is_nested(type_))


def is_flex(table: TableDef | None) -> bool:
    return table is not None and bool(table.options.get("flex"))


class Facts:
    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.record: dict[Question, Any] = {}
        self._resolved: dict[TableName, Relation | ViewText | None] = {}
        self._containers: dict[TableName, list[Container]] = {}

    def agree_with(self, record: Mapping[Question, Any]) -> bool:
        """In the order of asking, so that a table is known to exist before it is looked into."""
        return all(self._ask(find, *about) == answer for (find, about), answer in record.items())

    def relation(self, name: TableName) -> Relation | ViewText | None:
        if name not in self._resolved:
            self._resolved[name] = resolve(self.execution, name)
        return self._resolved[name]

    def opened_relations(self) -> dict[TableName, Relation]:
        """Files and system tables, which would be costly to open again."""
        return {
            name: found
            for name, found in self._resolved.items()
            if isinstance(found, Relation) and not isinstance(found, TableRelation)
        }

    def parse(self, sql: str) -> Node:
        query = parse(self.execution.engine.database, respell(sql) or sql)[0]["node"]
        return lifted.with_literals(query, self._literal) if "$" in sql else query

    def is_in_catalog(self, name: TableName) -> bool:
        """Whether users made it: not so a system table or a file."""
        return name.schema in ("", DEFAULT_SCHEMA) and self.execution.is_name_taken(name)

    def shape(self, name: TableName) -> Shape | ViewText | None:
        return self._ask(Facts._shape, name)

    def pushdown(self) -> bool:
        return self._ask(Facts._pushdown)

    def parameter_type(self, identifier: str) -> pa.DataType | None:
        return self._ask(Facts._parameter_type, identifier)

    def profile(self, name: TableName, column: Column) -> Profile:
        return cast(Profile, self._ask(Facts._survey, survey.profile_at, name, column))

    def keys(self, name: TableName, column: Column) -> Keys:
        return cast(Keys, self._ask(Facts._survey, survey.keys_at, name, column))

    def spellings(self, name: TableName, column: Column, key: str) -> Keys:
        return cast(Keys, self._ask(Facts._survey, survey.spellings_at, name, column, key))

    def _ask(self, find: Callable[..., Answer], *about: Hashable) -> Answer:
        if (find, about) not in self.record:
            self.record[find, about] = find(self, *about)
        answer: Answer = self.record[find, about]
        return answer

    def _shape(self, name: TableName) -> Shape | ViewText | None:
        found = self.relation(name)
        if not isinstance(found, Relation):  # System views hold nothing of ours.
            return found if found and self.is_in_catalog(name) else None
        table = found.table if isinstance(found, TableRelation) else None
        if table is not None and found.columns is table.scan_columns:
            return _stored_shape(table)
        return Shape.of(found.columns, table)

    def _pushdown(self) -> bool:
        return bool(self.execution.settings.pushdown)

    def _parameter(self, identifier: str) -> object:
        values = self.execution.parameters
        is_given = identifier.isdecimal() and 0 < int(identifier) <= len(values)
        return values[int(identifier) - 1] if is_given else None

    def _parameter_type(self, identifier: str) -> pa.DataType | None:
        return _PARAMETER_TYPES.get(type(self._parameter(identifier)))

    def _literal(self, identifier: str) -> Lifted | None:
        self._ask(Facts._literal_kind, identifier)
        return value if isinstance(value := self._parameter(identifier), Lifted) else None

    def _literal_kind(self, identifier: str) -> Hashable:
        value = self._parameter(identifier)
        return lifted.kind_of(value) if isinstance(value, Lifted) else None

    def _survey(self, look: Callable[..., Any], name: TableName, column: Column, *more: str) -> Any:
        if name not in self._containers:
            relation = self.relation(name)
            assert isinstance(relation, TableRelation)
            self._containers[name] = whole_containers(relation)
        return look(self._containers[name], column, *more)


def whole_containers(relation: TableRelation) -> list[Container]:
    """Those of the super projection."""
    table = relation.table
    route = relation.view.route(table, ScanRequest(()), f"{table.name}_super")
    return [source.container for source in route.sources]
