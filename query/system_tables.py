"""The tables of the schema `sys`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stylobate.catalog.definitions import TableDef
from stylobate.format.types import TIMESTAMPTZ, VARCHAR, sql_name
from stylobate.projections import reports
from stylobate.query.access.passwords import without_password
from stylobate.query.execution import VIEW_KIND
from stylobate.query.relations import SystemTable, always
from stylobate.query.settings import SETTING_NAMES

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

Rows = Iterator[tuple[object, ...]]
BIGINT, DOUBLE, BOOLEAN = pa.int64(), pa.float64(), pa.bool_()


def _report(
    report: Callable[[Execution], Iterable[Mapping[str, Any]]], **columns: pa.DataType
) -> SystemTable:
    """A table over records from below, in which times are seconds since 1970."""
    times = {name for name, type_ in columns.items() if type_ == TIMESTAMPTZ}

    def rows(execution: Execution) -> Iterator[Mapping[str, Any]]:
        records = report(execution)
        if not execution.is_superuser:  # Sizes and partitions tell of the rows.
            readable = {t.name for t in execution.view.tables() if execution.allows("SELECT", t)}
            records = (record for record in records if record["table_name"] in readable)
        for record in records:
            yield {**record, **{name: record[name] and int(record[name] * 1e6) for name in times}}

    return SystemTable(columns, rows, defaults={})


def _queries(execution: Execution) -> Rows:
    session = execution.session
    records = execution.engine.history.records()
    own = (each for each in records if session.is_superuser or each.user_name == session.user)
    return (record._replace(sql=without_password(record.sql)) for record in own)


def _commits(execution: Execution) -> Iterator[Mapping[str, Any]]:
    """Only an ordinary user's own, since a table's name may once have been another's."""
    for record in execution.engine.store.log.commits(execution.view.catalog.epoch):
        if execution.is_superuser or record.user_name == execution.user:
            yield record._asdict()


def _tables(execution: Execution) -> Rows:
    view = execution.view
    for table in view.tables():
        partition, retention = table.partition_by, table.retention
        keys = (
            f"{'PRIMARY KEY' if key.is_primary else 'UNIQUE'} "
            f"({', '.join(map(table.label, key.column_ids))})"
            for key in table.unique_keys
        )
        yield (
            table.name,
            len(table.columns),
            view.row_count(table) if execution.allows("SELECT", table) else None,
            ", ".join(keys) or None,
            None if partition is None else table.label(partition),
            table.ksafe,
            retention and f"{retention.interval} on {table.label(retention.column_id)}",
        )


def column_facts(table: TableDef) -> Rows:
    """The rows of sys.columns for one table, without its name."""
    keys = sorted(table.unique_keys, key=lambda key: key.is_primary)
    marks = {id_: "PRI" if key.is_primary else "UNI" for key in keys for id_ in key.column_ids}
    for position, column in enumerate(table.columns, start=1):
        type_name = sql_name(column.type)
        if column.max_length is not None:
            type_name += f"({column.max_length})"
        is_nullable = column.id not in table.not_null_ids
        yield (
            column.name,
            position,
            type_name,
            is_nullable,
            marks.get(column.id),
            column.default_sql,
        )


def _columns(execution: Execution) -> Rows:
    tables = execution.view.tables()
    return ((table.name, *facts) for table in tables for facts in column_facts(table))


def _views(execution: Execution) -> Rows:
    return ((view["name"], view["sql"]) for view in execution.view.objects(VIEW_KIND).values())


def _settings(execution: Execution) -> Rows:
    return ((name, execution.settings.show(name)) for name in SETTING_NAMES)


# fmt: off
SYSTEM_TABLES = {
    "sys.tables": SystemTable({
        "name": VARCHAR, "column_count": BIGINT, "row_count": BIGINT, "unique_keys": VARCHAR,
        "partition_by": VARCHAR, "ksafe": BIGINT, "retention": VARCHAR,
    }, _tables, is_of_catalog=always),
    "sys.columns": SystemTable({
        "table_name": VARCHAR, "name": VARCHAR, "position": BIGINT, "type": VARCHAR,
        "is_nullable": BOOLEAN, "key": VARCHAR, "default_sql": VARCHAR,
    }, _columns, is_of_catalog=always),
    "sys.views": SystemTable({"name": VARCHAR, "sql": VARCHAR}, _views),
    "sys.settings": SystemTable({"name": VARCHAR, "setting": VARCHAR}, _settings),
    "sys.queries": SystemTable({
        "query_id": BIGINT, "sql": VARCHAR, "user_name": VARCHAR, "started_at": TIMESTAMPTZ,
        "duration_ms": DOUBLE, "error": VARCHAR, "projections": VARCHAR, "rows_scanned": BIGINT,
        "bytes_read": BIGINT, "row_count": BIGINT,
    }, _queries),
    "sys.projections": _report(
        lambda execution: reports.projection_rows(execution.view),
        name=VARCHAR, table_name=VARCHAR, kind=VARCHAR, origin=VARCHAR, sort_order=VARCHAR,
        row_count=BIGINT, used_bytes=BIGINT, container_count=BIGINT, wos_rows=BIGINT,
        columns=VARCHAR, segmented_by=VARCHAR, ksafe=BIGINT,
    ),
    "sys.containers": _report(
        lambda execution: reports.container_rows(execution.view),
        projection=VARCHAR, table_name=VARCHAR, path=VARCHAR, partition=VARCHAR, segment=VARCHAR,
        stratum=BIGINT, row_count=BIGINT, deleted_rows=BIGINT, used_bytes=BIGINT,
    ),
    "sys.column_storage": _report(
        lambda execution: reports.column_storage_rows(execution.view),
        projection=VARCHAR, table_name=VARCHAR, column_name=VARCHAR, encoding=VARCHAR,
        used_bytes=BIGINT,
    ),
    "sys.commits": replace(_report(
        _commits,
        epoch=BIGINT, committed_at=TIMESTAMPTZ, user_name=VARCHAR, table_name=VARCHAR,
        operation=VARCHAR, row_count=BIGINT,
    ), is_streamed=True),
    "sys.mover": _report(
        lambda execution: execution.engine.mover.status() if execution.is_superuser else (),
        table_name=VARCHAR, task=VARCHAR, state=VARCHAR, runs=BIGINT, last_started_at=TIMESTAMPTZ,
        last_duration_ms=DOUBLE, rows_written=BIGINT, bytes_written=BIGINT, error=VARCHAR,
    ),
}
# fmt: on
