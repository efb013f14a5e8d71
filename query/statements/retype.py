"""Changes a column's type. It gets a new id and every row is updated, so history stands."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.catalog.deletes import LATEST
from stylobate.client.quoting import quote_name
from stylobate.errors import InputError, UnsupportedError
from stylobate.format.splicing import widening_factor
from stylobate.projections.patching import Widening, can_patch
from stylobate.projections.validation import column_users
from stylobate.projections.view import Route
from stylobate.query.select.binding import bind
from stylobate.query.select.run import run, select
from stylobate.query.semistructured.facts import is_flex
from stylobate.query.statements.columns import default_value
from stylobate.query.statements.new_values import NewValues, row_id_route
from stylobate.query.statements.targets import Target
from stylobate.query.tokens import TableName
from stylobate.scan.fetching import fetch_sorted
from stylobate.scan.request import ROW_ID

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


def change_type(
    execution: Execution, table: TableDef, changed: ColumnDef, using_sql: str | None = None
) -> TableDef:
    """`changed` is one of the locked table's columns, with its new type."""
    if is_flex(table):
        raise UnsupportedError("in a flex table, drop the column and declare it again")
    old = table.columns_by_id[changed.id]
    if using_sql is None and old.options == changed.options and changed.holds_all_of(old):
        return _change_limit(execution, table, changed)
    _refuse_if_used(execution, table, changed)
    default_value(execution, changed)
    new = replace(changed, id=table.last_column_id + 1, fill=None)
    columns = tuple(new if column.id == changed.id else column for column in table.columns)
    altered = replace(table, columns=columns, last_column_id=new.id)
    route = row_id_route(execution.view, table)
    values = NewValues(execution, route, [new])
    widenings = {} if using_sql else _widenings(route, altered, old, new)
    if widenings:
        batches = _other_values(execution, route, old, widenings)
    else:
        batches = _queried_values(execution, table, old, using_sql)
    for row_ids, array in batches:
        values.add(row_ids, [array])
    values.choose_patches(altered)
    execution.transaction.empty_and_alter(execution.view, table, altered)
    if widenings:
        execution.transaction.patch(route.view, altered, widenings.values(), "UPDATE")
    values.write(altered, "UPDATE")
    execution.refresh_view()
    return altered


def _change_limit(execution: Execution, table: TableDef, changed: ColumnDef) -> TableDef:
    altered = execution.transaction.alter_table(
        table, lambda now: now.with_column_changed(changed.name, max_length=changed.max_length)
    )
    execution.refresh_view()
    return altered


def _widenings(
    route: Route, altered: TableDef, old: ColumnDef, new: ColumnDef
) -> dict[int, Widening]:
    """By source, for the containers whose pages serve the new type as they are."""
    snapshot = route.snapshot
    if widening_factor(old.type, new.type) is None or snapshot.epoch != LATEST:
        return {}
    layout = snapshot.state.super.definition.narrowed_to(altered)
    return {
        index: Widening(ref, old.id, new.id)
        for index, ref in enumerate(snapshot.refs(snapshot.state.super))
        if old.id in ref.container.column_types and can_patch(altered, layout, ref, [new.id])
    }


def _other_values(
    execution: Execution, route: Route, old: ColumnDef, skipped: Collection[int]
) -> Iterator[Sequence[pa.Array]]:
    """Row ids and the column's values, from the sources that are not skipped."""
    for index, source in enumerate(route.sources):
        if index not in skipped:
            row_ids = np.arange(source.container.row_count) + (index << 32)
            row_ids = row_ids if source.hidden is None else row_ids[~source.hidden]
            columns = [ROW_ID, old.scan_column]
            yield fetch_sorted(columns, route.sources, row_ids, execution.scan_context)


def _queried_values(
    execution: Execution, table: TableDef, old: ColumnDef, using_sql: str | None
) -> Iterator[Sequence[pa.Array]]:
    """Row ids and the values to cast."""
    target = Target(TableName("", table.name), table.name)
    value = f"({using_sql}\n)" if using_sql else quote_name(old.name)
    if using_sql:  # WHERE refuses aggregates, windows and UNNEST, which would change the rows.
        sql = f"SELECT 1 FROM {quote_name(table.name)} WHERE {value} IS NULL LIMIT 0"
        select(execution, sql).read_all()
    query = bind(execution, f"SELECT {target.row_id_sql}, {value} FROM {target.from_sql}")
    return (batch.columns for batch in run(execution, query).batches)


def _refuse_if_used(execution: Execution, table: TableDef, column: ColumnDef) -> None:
    """What the daemon chose by itself may lose the column; what a user declared may not."""
    users = column_users(table)
    for layout in execution.view.projections(table):
        declared = replace(layout, sort_order=()) if layout.is_order_automatic else layout
        if layout.origin == "user" and layout.summary is None and declared.reads_any([column.id]):
            users.setdefault(column.id, f'projection "{table.name_of(layout)}"')
    for owner, layout in execution.view.summaries():
        if layout.origin == "user" and (summary := layout.summary):
            ids = [owner.id, *(joined.table_id for joined in summary.dimensions)]
            for operand in summary.operands:
                if ids[operand.table] == table.id:
                    users.setdefault(operand.column_id, f'projection "{layout.name}"')
    if user := users.get(column.id):
        raise InputError(
            f'the type of "{column.name}" cannot change while {user} uses it; '
            "drop that first, or copy the rows to a new table",
            "2BP01",
        )
