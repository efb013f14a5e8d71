"""What a summary projection holds: partial aggregates of a table's rows, perhaps joined to others.

    SELECT shop, ts::date, avg(amount) FROM sales GROUP BY 1, 2

has the keys `c2` and `CAST(c3 AS DATE)`, and the measures `count(*)`, `sum(c4)` and `count(c4)`.
A group may have any number of stored rows, which readers add up. Expressions are SQL in one
canonical spelling, so equal text is equal meaning, and they name columns by id.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from stylobate.catalog.definitions import (
    KeyExpression,
    ProjectionDef,
    SortKey,
    TableDef,
    field_name,
)
from stylobate.client.quoting import quote_name
from stylobate.format.steps import path_text
from stylobate.format.types import sql_name
from stylobate.runtime.lazy import lazy
from stylobate.scan.paths import path_column_id
from stylobate.scan.request import Column

ROW_COUNT = KeyExpression("count(*)", (), pa.int64(), "count(*)")
# The most seconds that each unit lasts.
UNIT_SECONDS = {
    "second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 7 * 86_400,
    "month": 31 * 86_400, "quarter": 92 * 86_400, "year": 366 * 86_400,
}  # fmt: skip
_BUCKET = re.compile(r"CAST\((\w+) AS DATE\)|date_trunc\('(\w+)', (\w+)\)")
# Quoted text is matched only to be passed over.
_WORD = re.compile(r"""'[^']*'|"[^"]*"|\w+""")


@dataclass(frozen=True, slots=True)
class Operand:
    """A column or path that is read. Table 0 is the summary's own, and 1 its first dimension."""

    table: int
    column_id: int
    type: pa.DataType = field(hash=False)
    path: tuple[str | int, ...] = ()

    @property
    def name(self) -> str:
        name = field_name(self.column_id)
        if self.path:
            name += f"_{-path_column_id(Column(self.column_id, self.type, path=self.path))}"
        return f"d{self.table}_{name}" if self.table else name

    def column(self, table: TableDef) -> Column:
        fill = table.columns_by_id[self.column_id].fill
        return Column(self.column_id, self.type, self.name, fill, self.path)

    def label(self, table: TableDef) -> str:
        name = quote_name(table.columns_by_id[self.column_id].name)
        return f"({name}:{path_text(self.path)}::{sql_name(self.type)})" if self.path else name


@dataclass(frozen=True, slots=True)
class Dimension:
    """A table joined on a unique key. The summary holds while its last change is at `epoch`."""

    table_id: int
    is_left: bool
    conditions: tuple[str, ...]
    epoch: int = 0


class Bucket(NamedTuple):
    """A key that cuts a time column into units."""

    key: KeyExpression
    operand: Operand
    unit: str


@dataclass(frozen=True)
class Summary:
    operands: tuple[Operand, ...]
    keys: tuple[KeyExpression, ...]
    # `ROW_COUNT` first, and a count beside each sum. With none, rows are kept ungrouped.
    measures: tuple[KeyExpression, ...] = ()
    conditions: tuple[str, ...] = ()
    dimensions: tuple[Dimension, ...] = ()
    time_zone: str | None = None  # Only where values depend on it.
    # The query that its name stands for.
    outputs: tuple[tuple[str, str], ...] = ()  # A name, and its SQL.
    group_by: tuple[str, ...] = ()
    having: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[KeyExpression, ...]:
        return (*self.keys, *self.measures)

    @lazy
    def scan_columns(self) -> tuple[Column, ...]:
        return tuple(Column(each.id, each.type, each.label) for each in self.columns)

    @lazy
    def buckets(self) -> list[Bucket]:
        """Finest first."""
        times = {each.name: each for each in self.operands if is_time(each.type)}
        found = []
        for key in self.keys:
            if match := _BUCKET.fullmatch(key.sql):
                operand, unit = times.get(match[1] or match[3]), match[2] or "day"
                if operand is not None and unit in UNIT_SECONDS:
                    found.append(Bucket(key, operand, unit))
        return sorted(found, key=lambda bucket: UNIT_SECONDS[bucket.unit])

    def operands_of(self, table_index: int) -> list[Operand]:
        return [each for each in self.operands if each.table == table_index]

    def fits(self, table_index: int, table: TableDef) -> bool:
        return all(each.column_id in table.columns_by_id for each in self.operands_of(table_index))

    def from_sql(self, table_names: Sequence[str]) -> str:
        """FROM and WHERE."""
        sql = f"FROM {table_names[0]}"
        for name, joined in zip(table_names[1:], self.dimensions, strict=True):
            sql += f" {'LEFT ' * joined.is_left}JOIN {name} ON {' AND '.join(joined.conditions)}"
        return sql + _clause("WHERE", " AND ", self.conditions)

    def query_sql(self, table_names: Sequence[str]) -> str:
        outputs = ", ".join(f"{sql} AS {quote_name(name)}" for name, sql in self.outputs)
        grouping = _clause("GROUP BY", ", ", self.group_by)
        having = _clause("HAVING", " AND ", self.having)
        return f"SELECT {outputs} {self.from_sql(table_names)}{grouping}{having}"

    def labeller(self, tables: Sequence[TableDef]) -> Callable[[str], str]:
        """Gives SQL the present names of its columns."""
        labels = {each.name: each.label(tables[each.table]) for each in self.operands}
        if self.dimensions:
            labels = {each.name: _qualified(each, labels[each.name]) for each in self.operands}
        return lambda sql: renamed(sql, labels)

    def as_of(self, epochs: Iterable[int]) -> Summary:
        pairs = zip(self.dimensions, epochs, strict=True)
        return replace(self, dimensions=tuple(replace(each, epoch=at) for each, at in pairs))

    def layout(self, name: str, first: Iterable[SortKey] = ()) -> ProjectionDef:
        """Sorted by all its keys, so that a merge brings a group's rows together."""
        order = {entry.key: entry for entry in first}
        order |= {key: SortKey(key) for key in self.keys if key not in order}
        return ProjectionDef(
            name, self.columns, tuple(order.values()), kind="summary", summary=self
        )


def renamed(sql: str, names: Mapping[str, str]) -> str:
    """With other text in place of those operands."""
    return _WORD.sub(lambda word: names.get(word[0], word[0]), sql)


def function_of(measure: KeyExpression) -> str:
    return measure.sql.partition("(")[0]


def is_float_sum(measure: KeyExpression) -> bool:
    """Its last digits depend on the order of adding."""
    return function_of(measure) == "sum" and pa.types.is_floating(measure.type)


def is_time(type_: pa.DataType) -> bool:
    return bool(type_ == pa.date32() or (pa.types.is_timestamp(type_) and type_.unit == "us"))


def _qualified(operand: Operand, label: str) -> str:
    return label.replace('"', f't{operand.table}."', 1)


def _clause(keyword: str, separator: str, parts: Sequence[str]) -> str:
    return f" {keyword} {separator.join(parts)}" if parts else ""
