"""What a table and its projections are, as immutable values.

Columns go by id, and an id is never reused, so ADD, DROP and RENAME touch no container. A
`TableDef` compares by identity: the same object means the same schema, which suits cache keys.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pyarrow as pa

from stylobate.client.quoting import quote_name
from stylobate.errors import InputError, suggest_nearest
from stylobate.format.types import sql_name
from stylobate.runtime.lazy import lazy
from stylobate.scan.paths import derived_id, path_column_id
from stylobate.scan.request import Column

if TYPE_CHECKING:
    from stylobate.catalog.summaries import Summary

DEFAULT_SCHEMA = "public"
EPOCH_COLUMN_ID = -2
ORIGIN_COLUMN_ID = -3  # Where a row came from, while the mover rewrites it. Never stored.
# Quoted text is matched only to be passed over.
_STORED_NAME = re.compile(r"""'[^']*'|"[^"]*"|(?<![.\w])c(\d+)\b""")


def field_name(column_id: int) -> str:
    """What a column is called in stored rows and in `KeyExpression.sql`."""
    return f"c{column_id}"


def field_id(name: str) -> int:
    return int(name[1:])


@dataclass(frozen=True, slots=True)
class ColumnDef:
    id: int
    name: str
    type: pa.DataType = field(hash=False)
    not_null: bool = False
    max_length: int | None = None  # VARCHAR(n), in characters.
    default_sql: str | None = None  # The query layer evaluates it.
    fill: pa.Scalar | None = field(default=None, hash=False)  # For rows older than the column.
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # JSON, for upper layers.

    @property
    def scan_column(self) -> Column:
        return Column(self.id, self.type, self.name, self.fill)

    def holds_all_of(self, other: ColumnDef) -> bool:
        """Whether it has the other's type, with no tighter limit on its length."""
        limit, others = self.max_length, other.max_length
        is_as_long = limit is None or (others is not None and others <= limit)
        return is_as_long and self.type == other.type


@dataclass(frozen=True)
class KeyExpression:
    """Deterministic SQL over the `inputs` columns, which it calls by `field_name`.

    A row on which it fails gets NULL, so a key can never block a write or the mover. With a
    `path` it is instead that part of its one input, as in `Column.path`, and `sql` only labels it.
    """

    sql: str
    inputs: tuple[int, ...]
    type: pa.DataType = field(hash=False)
    label: str  # As the user wrote it.
    time_zone: str = "UTC"
    path: tuple[str | int, ...] = ()
    operands: tuple[KeyExpression, ...] = ()  # Paths that `sql` names like columns. They label it.

    @lazy
    def id(self) -> int:
        """The column id under which containers keep its values."""
        if self.path:
            return path_column_id(Column(self.inputs[0], self.type, path=self.path))
        return derived_id(self.sql, self.inputs, sql_name(self.type), self.time_zone)


Key: TypeAlias = int | KeyExpression  # A column id, or an expression.


def key_id(key: Key) -> int:
    return key if isinstance(key, int) else key.id


def key_inputs(key: Key) -> tuple[int, ...]:
    return (key,) if isinstance(key, int) else key.inputs


@dataclass(frozen=True, slots=True)
class SortKey:
    key: Key
    descending: bool = False


@dataclass(frozen=True, slots=True)
class ProjectionDef:
    """A physical layout. The super projection has every column, whatever `columns` says."""

    name: str = ""  # The super projection goes by its table's name: see `TableDef.name_of`.
    columns: tuple[Key, ...] = ()
    sort_order: tuple[SortKey, ...] = ()
    segment_by: tuple[Key, ...] = ()
    encodings: Mapping[int, str] = field(default_factory=dict, hash=False)
    kind: Literal["super", "sorted", "summary"] = "sorted"
    origin: Literal["user", "designer"] = "user"
    is_order_automatic: bool = False
    summary: Summary | None = None  # Then `columns` are its keys and measures.
    id: int = 0  # The store assigns it.

    @property
    def keys(self) -> tuple[Key, ...]:
        """Everything that its containers hold, without repeats."""
        sort_keys = (sort_key.key for sort_key in self.sort_order)
        return tuple(dict.fromkeys((*self.columns, *sort_keys, *self.segment_by)))

    def reads_any(self, column_ids: Collection[int]) -> bool:
        """Whether its keys or operands read any. The super projection holds the others too."""
        if self.summary is not None:
            return any(each.column_id in column_ids for each in self.summary.operands_of(0))
        return any(id_ in column_ids for key in self.keys for id_ in key_inputs(key))

    @property
    def leaf_keys(self) -> list[KeyExpression]:
        """Paths into columns that it holds. Their values are not stored a second time."""
        paths = (key for key in self.keys if isinstance(key, KeyExpression) and key.path)
        return [key for key in paths if self.kind == "super" or key.inputs[0] in self.keys]

    @property
    def order(self) -> tuple[tuple[int, bool], ...]:
        """The sort order as containers record it: (column id, descending)."""
        return tuple((key_id(entry.key), entry.descending) for entry in self.sort_order)

    def narrowed_to(self, table: TableDef) -> ProjectionDef:
        """Without the columns that `table` has lost. What is left of the order still holds."""

        def survives(key: Key) -> bool:
            return all(column_id in table.columns_by_id for column_id in key_inputs(key))

        if self.summary is not None and not self.summary.fits(0, table):
            return replace(self, columns=())
        if all(map(survives, self.keys)):
            return self
        lost = (index for index, entry in enumerate(self.sort_order) if not survives(entry.key))
        return replace(
            self,
            columns=tuple(filter(survives, self.columns)),
            sort_order=self.sort_order[: next(lost, None)],
            segment_by=self.segment_by if all(map(survives, self.segment_by)) else (),
        )


@dataclass(frozen=True, slots=True)
class UniqueKey:
    name: str
    column_ids: tuple[int, ...]
    is_primary: bool = False


@dataclass(frozen=True, slots=True)
class Retention:
    column_id: int
    interval: str  # Such as "90 days".


@dataclass(frozen=True, eq=False)
class TableDef:
    name: str
    columns: tuple[ColumnDef, ...]
    schema: str = DEFAULT_SCHEMA
    unique_keys: tuple[UniqueKey, ...] = ()
    partition_by: Key | None = None
    ksafe: int = 0
    retention: Retention | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # JSON, for upper layers.
    last_column_id: int = 0  # The highest id ever used; the store keeps it up to date.
    id: int = 0  # The store assigns it.

    @lazy
    def columns_by_id(self) -> dict[int, ColumnDef]:
        return {column.id: column for column in self.columns}

    @lazy
    def _columns_by_name(self) -> dict[str, ColumnDef]:
        return {column.name.lower(): column for column in self.columns}

    @lazy
    def scan_columns(self) -> tuple[Column, ...]:
        return tuple(column.scan_column for column in self.columns)

    @lazy
    def arrow_schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    @lazy
    def stored_schema(self) -> pa.Schema:
        return pa.schema([(field_name(column.id), column.type) for column in self.columns])

    @lazy
    def not_null_ids(self) -> frozenset[int]:
        primary = (key.column_ids for key in self.unique_keys if key.is_primary)
        return frozenset(column.id for column in self.columns if column.not_null).union(*primary)

    @lazy
    def without_keys(self) -> TableDef:
        return replace(self, unique_keys=())

    @lazy
    def key_column_ids(self) -> frozenset[int]:
        return frozenset(id_ for key in self.unique_keys for id_ in key.column_ids)

    @property
    def lookup_name(self) -> tuple[str, str]:
        return self.schema.lower(), self.name.lower()

    def find_column(self, name: str) -> ColumnDef | None:
        return self._columns_by_name.get(name.lower())

    def column(self, name: str) -> ColumnDef:
        if found := self.find_column(name):
            return found
        hint = suggest_nearest(name, (column.name for column in self.columns))
        raise InputError(f'table "{self.name}" has no column "{name}"{hint}', "42703")

    def name_of(self, projection: ProjectionDef) -> str:
        return f"{self.name}_super" if projection.kind == "super" else projection.name

    def label(self, key: Key) -> str:
        """A column's name, or an expression as written but for columns renamed since."""
        if isinstance(key, int):
            return self.columns_by_id[key].name
        if not key.inputs:
            return key.label

        def present_name(token: re.Match[str]) -> str:
            is_input = token[1] is not None and int(token[1]) in key.inputs
            return quote_name(self.columns_by_id[int(token[1])].name) if is_input else token[0]

        template = key.operands[0].sql if key.operands else key.sql
        spelled = _STORED_NAME.sub(present_name, template) or key.label
        is_same = spelled.replace('"', "").lower() == key.label.replace('"', "").lower()
        return key.label if is_same else spelled

    def key_type(self, key: Key) -> pa.DataType:
        return self.columns_by_id[key].type if isinstance(key, int) else key.type

    def describe_order(self, projection: ProjectionDef) -> str:
        return ", ".join(
            self.label(entry.key) + (" DESC" if entry.descending else "")
            for entry in projection.sort_order
        )

    def with_column(self, column: ColumnDef) -> TableDef:
        """With one more column, under a fresh id whatever `column.id` says."""
        added = replace(column, id=self.last_column_id + 1)
        return replace(self, columns=(*self.columns, added), last_column_id=added.id)

    def without_column(self, name: str) -> TableDef:
        dropped = self.column(name)
        return replace(self, columns=tuple(kept for kept in self.columns if kept is not dropped))

    def with_column_changed(self, name: str, /, **changes: Any) -> TableDef:
        """With a column's name, default, NOT NULL or options changed."""
        old = self.column(name)
        columns = (replace(old, **changes) if kept is old else kept for kept in self.columns)
        return replace(self, columns=tuple(columns))
