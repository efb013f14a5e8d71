"""CREATE TABLE: from a list of columns, from a query, or as a clone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stylobate.catalog.definitions import DEFAULT_SCHEMA, ColumnDef, ProjectionDef, TableDef
from stylobate.errors import InputError
from stylobate.format.types import VARIANT, canonical_type, engine_type
from stylobate.projections.rows import is_flat
from stylobate.query.access.ownership import take_ownership
from stylobate.query.errors import SqlError
from stylobate.query.result import Description, Result
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.epochs import Moment, parse_moment
from stylobate.query.select.parameters import describe_query
from stylobate.query.select.run import run
from stylobate.query.semistructured.lowering import with_variants
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.statements.columns import Elements, default_value
from stylobate.query.statements.keys import LAYOUT_STARTS, Layout, bare_name, bind_key
from stylobate.query.tokens import TableName, Tokens, token_at
from stylobate.query.writing import insert_rows

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_QUERY_ENDS = {*LAYOUT_STARTS - {"ORDER BY"}, "WITH NO", "WITH DATA"}


@dataclass(frozen=True, slots=True)
class NewName:
    """A name to create, and what to do if it is taken."""

    name: TableName
    or_replace: bool = False
    if_not_exists: bool = False

    def is_skipped(self, execution: Execution) -> bool:
        is_skipped = self.if_not_exists and execution.is_name_taken(self.name)
        if is_skipped:
            execution.notice(f'relation "{self.name.name}" already exists, skipping')
        return is_skipped

    def make_room_for_table(self, execution: Execution) -> None:
        if self.or_replace and (old := execution.find_table(self.name)):
            execution.require("OWN", old)
            execution.stand_aside()
            execution.transaction.drop_table(old)
            execution.refresh_view()
        execution.check_new_name(self.name)


def parse_new_name(tokens: Tokens, *kind: str) -> NewName:
    """CREATE [OR REPLACE] kind [IF NOT EXISTS] name"""
    tokens.expect("CREATE")
    or_replace = tokens.accept("OR", "REPLACE")
    tokens.expect(*kind)
    if_not_exists = tokens.accept("IF", "NOT", "EXISTS")
    return NewName(tokens.table_name(), or_replace, if_not_exists)


@dataclass(slots=True)
class TableBody:
    elements: Elements = field(default_factory=Elements)
    layout: Layout = field(default_factory=Layout)

    def create(
        self, execution: Execution, new: NewName, options: Mapping[str, Any] | None = None
    ) -> TableDef:
        columns, layout = tuple(self.elements.columns), self.layout
        table = TableDef(new.name.name, columns, ksafe=layout.ksafe or 0, options=options or {})
        for column in columns:
            default_value(execution, column)
        for key in self.elements.keys:
            table = key.added_to(table)
        if layout.partition_by is not None:
            table = replace(table, partition_by=bind_key(execution, table, layout.partition_by))
        projection = ProjectionDef(
            sort_order=layout.sort_order(execution, table),
            segment_by=layout.segment_keys(execution, table),
            encodings=self.elements.encodings,
        )
        new.make_room_for_table(execution)
        table = execution.transaction.create_table(table, projection)
        take_ownership(execution, table)
        return table


def parse_table_body(tokens: Tokens) -> TableBody:
    """The columns in brackets, if they come next, and the physical clauses."""
    body = TableBody()
    if tokens.at("("):
        tokens.parenthesized(lambda: body.elements.parse_element(tokens))
    body.layout.parse(tokens)
    return body


@dataclass(frozen=True)
class CreateTable(Statement):
    new: NewName
    body: TableBody
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        if not self.new.is_skipped(execution):
            self.body.create(execution, self.new)
        return Result("CREATE TABLE")


@dataclass(frozen=True)
class CreateTableAs(Statement):
    new: NewName
    body: TableBody
    column_names: tuple[str, ...]
    sql: str
    with_data: bool
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        if self.new.is_skipped(execution):
            return Result("CREATE TABLE")
        if not self.new.or_replace:
            execution.check_new_name(self.new.name)
        query = bind(execution, self.sql if self.with_data else f"FROM ({self.sql}) LIMIT 0")
        rows = run(execution, query)
        body = self.body
        if not body.elements.columns:
            schema = _with_nested_variants(rows.schema, query)
            columns = self._columns(with_variants(execution, self.sql, schema))
            body = replace(body, elements=Elements(columns, body.elements.keys))
        if not body.layout.order_by:
            order_by = _final_order(self.sql, body.elements.columns)
            body = replace(body, layout=replace(body.layout, order_by=order_by))
        table = body.create(execution, self.new)
        return Result("SELECT", insert_rows(execution, table, rows.batches))

    def describe(self, execution: Execution) -> Description:
        return Description(describe_query(execution, bind(execution, self.sql)).parameter_types)

    def _columns(self, schema: pa.Schema) -> list[ColumnDef]:
        if len(self.column_names) > len(schema):
            raise InputError("more column names were given than the query has columns", "42601")
        names = [*self.column_names, *schema.names[len(self.column_names) :]]
        columns: dict[str, ColumnDef] = {}
        for name, type_ in zip(names, schema.types, strict=True):
            candidates = (f"{name}_{number}" if number else name for number in count())
            free = next(candidate for candidate in candidates if candidate.lower() not in columns)
            columns[free.lower()] = ColumnDef(len(columns) + 1, free, canonical_type(type_))
        return list(columns.values())


def _with_nested_variants(schema: pa.Schema, query: Query) -> pa.Schema:
    """A VARIANT passes through DuckDB as JSON. A column with one inside is known by its name."""
    read = [column for relation in query.relations.values() for column in relation.columns]
    stored = {
        (column.name, str(engine_type(column.type))): column.type
        for column in read
        if column.type != VARIANT
    }
    return pa.schema([(f.name, stored.get((f.name, str(f.type)), f.type)) for f in schema])


def _final_order(sql: str, columns: list[ColumnDef]) -> tuple[tuple[str, bool], ...]:
    """The query's own ORDER BY, where it is a plain list of the table's columns."""
    tokens, layout = Tokens(sql), Layout()
    tokens.text_until({"ORDER BY"})
    try:
        layout.parse(tokens)
    except SqlError:
        return ()
    names = {column.name.lower() for column in columns if is_flat(column.type)}
    is_plain = all((bare_name(text) or "").lower() in names for text, _ in layout.order_by)
    return layout.order_by if is_plain else ()


@dataclass(frozen=True)
class CloneTable(Statement):
    new: NewName
    source: TableName
    moment: Moment | None
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        if not self.new.is_skipped(execution):
            epoch = self.moment.epoch(execution) if self.moment else None
            self.new.make_room_for_table(execution)
            with execution.reading_at(epoch):
                source = execution.view.table(
                    self.source.name, self.source.schema or DEFAULT_SCHEMA
                )
                execution.require("SELECT", source)
                clone = execution.transaction.clone_table(
                    execution.view, source, self.new.name.name
                )
            take_ownership(execution, clone)
        return Result("CREATE TABLE")


def _parse_create(tokens: Tokens) -> Statement:
    new = parse_new_name(tokens, "TABLE")
    if tokens.accept("CLONE"):
        source = tokens.table_name()
        return CloneTable(new, source, parse_moment(tokens) if tokens.accept("AT") else None)
    after_first_name = token_at(tokens.sql, token_at(tokens.sql, tokens.next.end).end)
    has_only_names = tokens.at("(") and after_first_name.key in (",", ")")
    names = tokens.parenthesized(tokens.name) if has_only_names else ()
    body = parse_table_body(tokens)
    if not tokens.accept("AS"):
        if not body.elements.columns:
            raise tokens.unexpected("columns with their types, or AS and a query")
        return CreateTable(new, body)
    sql = tokens.text_until(_QUERY_ENDS, "a query")
    body.layout.parse(tokens)
    with_data = tokens.accept("WITH", "DATA") or not tokens.accept("WITH", "NO", "DATA")
    return CreateTableAs(new, body, names, sql, with_data)


STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("CREATE", "TABLE"): _parse_create,
    ("CREATE", "OR", "REPLACE", "TABLE"): _parse_create,
}
