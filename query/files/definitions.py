"""sys.definitions: the statements that would make the database's objects again, in order."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, Key, ProjectionDef, TableDef
from stylobate.client.quoting import quote_name, quote_text
from stylobate.format.types import VARCHAR, sql_name
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.access.listings import access_definitions
from stylobate.query.execution import VIEW_KIND, Execution
from stylobate.query.files.external import EXTERNAL_KIND
from stylobate.query.relations import SystemTable
from stylobate.query.summaries.naming import summary_ddl, tables_of
from stylobate.query.tokens import tokenize


def _listed(parts: Iterable[str]) -> str:
    return ", ".join(parts)


def _key_sql(table: TableDef, key: Key) -> str:
    return quote_name(table.label(key)) if isinstance(key, int) else table.label(key)


def _type_sql(column: ColumnDef) -> str:
    if column.max_length is not None:
        return f"VARCHAR({column.max_length})"
    if column.options.get("set"):
        return f"SET[{_sized(column.type.value_type)}]"
    return _sized(column.type)


def _sized(type_: pa.DataType) -> str:
    """In a column's definition a bare FLOAT is a double, so the single is spelled REAL."""
    text = sql_name(type_)
    for token in reversed([token for token in tokenize(text) if token.key == "FLOAT"]):
        text = f"{text[: token.start]}REAL{text[token.end :]}"
    return text


def _column_sql(column: ColumnDef, encoding: str | None) -> str:
    parts = [
        f"{quote_name(column.name)} {_type_sql(column)}",
        column.default_sql and f"DEFAULT {column.default_sql}",
        column.not_null and "NOT NULL",
        encoding and f"ENCODING {encoding}",
    ]
    return " ".join(part for part in parts if isinstance(part, str))


def _layout_sql(table: TableDef, layout: ProjectionDef) -> str:
    sql = ""
    if layout.sort_order and not layout.is_order_automatic:
        keys = (_key_sql(table, k.key) + " DESC" * k.descending for k in layout.sort_order)
        sql += f"\nORDER BY {_listed(keys)}"
    if layout.segment_by:
        sql += f"\nSEGMENTED BY HASH({_listed(_key_sql(table, key) for key in layout.segment_by)})"
    return sql


def _table_sql(table: TableDef, layout: ProjectionDef) -> str:
    is_flex = bool(table.options.get("flex"))
    columns = (c for c in table.columns if not (is_flex and c.name == DOCUMENT_COLUMN))
    elements = [_column_sql(column, layout.encodings.get(column.id)) for column in columns]
    for key in table.unique_keys:
        names = _listed(_key_sql(table, column_id) for column_id in key.column_ids)
        kind = "PRIMARY KEY" if key.is_primary else "UNIQUE"
        elements.append(f"CONSTRAINT {quote_name(key.name)} {kind} ({names})")
    body = ",".join(f"\n  {element}" for element in elements)
    sql = f"CREATE {'FLEX ' * is_flex}TABLE {quote_name(table.name)} ({body}\n)"
    sql += _layout_sql(table, layout) + (f"\nKSAFE {table.ksafe}" if table.ksafe else "")
    if table.partition_by is not None:
        sql += f"\nPARTITION BY {_key_sql(table, table.partition_by)}"
    return sql


def projection_sql(table: TableDef, layout: ProjectionDef) -> str:
    names = ""
    if layout.encodings and all(isinstance(key, int) for key in layout.columns):
        hints = {key: f" ENCODING {hint}" for key, hint in layout.encodings.items()}
        ids = (key for key in layout.columns if isinstance(key, int))
        names = f" ({_listed(_key_sql(table, id_) + hints.get(id_, '') for id_ in ids)})"
    columns = _listed(_key_sql(table, key) for key in layout.columns)
    query = f"SELECT {columns} FROM {quote_name(table.name)}{_layout_sql(table, layout)}"
    return f"CREATE PROJECTION {quote_name(layout.name)}{names} AS\n{query}"


def _view_sql(view: Mapping[str, Any]) -> str:
    names = f" ({_listed(map(quote_name, view['column_names']))})" if view["column_names"] else ""
    return f"CREATE VIEW {quote_name(view['name'])}{names} AS\n{view['sql']}"


def _in_order_of_use(views: Mapping[str, Any]) -> list[str]:
    uses = {}
    for name, view in views.items():
        words = [token.value.lower() for token in tokenize(view["sql"])]
        uses[name] = (views.keys() & words) - {name}
    with suppress(CycleError):  # A column may merely share a view's name.
        return list(TopologicalSorter(uses).static_order())
    return sorted(uses, key=lambda name: len(uses[name]))


def _definitions(execution: Execution) -> Iterator[tuple[str, str, str]]:
    view = execution.view
    for table in view.tables():
        if not execution.allows("SELECT", table):
            continue
        main, *others = view.projections(table)
        yield "table", table.name, _table_sql(table, main)
        if rule := table.retention:
            clause = f"{quote_text(rule.interval)} ON {_key_sql(table, rule.column_id)}"
            yield (
                "retention",
                table.name,
                f"ALTER TABLE {quote_name(table.name)} SET RETENTION {clause}",
            )
        for layout in others:
            if layout.origin == "user" and layout.summary is None:
                yield "projection", layout.name, projection_sql(table, layout)
    for table, layout in view.summaries():
        tables = tables_of(view, table.id, layout) if layout.origin == "user" else None
        if tables and all(execution.allows("SELECT", each) for each in tables):
            yield "projection", layout.name, summary_ddl(layout, tables)
    for external in view.objects(EXTERNAL_KIND).values():
        yield "external table", external["name"], external["sql"]
    views = view.objects(VIEW_KIND)
    for name in _in_order_of_use(views):
        yield "view", views[name]["name"], _view_sql(views[name])
    if execution.is_superuser:
        yield from access_definitions(execution)


SYS_DEFINITIONS = SystemTable(
    {"position": pa.int64(), "kind": VARCHAR, "name": VARCHAR, "sql": VARCHAR},
    lambda execution: ((n, *row) for n, row in enumerate(_definitions(execution), 1)),
)
