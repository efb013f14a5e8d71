"""Changes a column's type. It gets a new id and every row is updated, so history stands."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import ColumnDef, Key, TableDef, key_inputs
from stylobate.errors import InputError, UnsupportedError
from stylobate.format.types import quote_name
from stylobate.query.select.binding import bind
from stylobate.query.select.run import run, select
from stylobate.query.semistructured.facts import is_flex
from stylobate.query.statements.columns import default_value
from stylobate.query.statements.new_values import NewValues, row_id_route
from stylobate.query.statements.targets import Target
from stylobate.query.tokens import TableName

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


def change_type(
    execution: Execution, table: TableDef, changed: ColumnDef, using_sql: str | None = None
) -> TableDef:
    """`changed` is one of the locked table's columns, with its new type."""
    if is_flex(table):
        raise UnsupportedError("in a flex table, drop the column and declare it again")
    _refuse_if_used(execution, table, changed)
    default_value(execution, changed)
    new = replace(changed, id=table.last_column_id + 1, fill=None)
    columns = tuple(new if column.id == changed.id else column for column in table.columns)
    altered = replace(table, columns=columns, last_column_id=new.id)
    target = Target(TableName("", table.name), table.name)
    value = f"({using_sql}\n)" if using_sql else quote_name(changed.name)
    if using_sql:  # WHERE refuses aggregates, windows and UNNEST, which would change the rows.
        sql = f"SELECT 1 FROM {quote_name(table.name)} WHERE {value} IS NULL LIMIT 0"
        select(execution, sql).read_all()
    values = NewValues(execution, row_id_route(execution.view, table), [new])
    query = bind(execution, f"SELECT {target.row_id_sql}, {value} FROM {target.from_sql}")
    for batch in run(execution, query).batches:
        values.add(batch.column(0), batch.columns[1:])
    execution.transaction.empty_and_alter(execution.view, table, altered)
    values.write(altered, "UPDATE")
    execution.refresh_view()
    return altered


def _refuse_if_used(execution: Execution, table: TableDef, column: ColumnDef) -> None:
    """What the daemon chose by itself may lose the column; what a user declared may not."""
    users: dict[str, tuple[Key, ...]] = {
        f'constraint "{key.name}"': key.column_ids for key in table.unique_keys
    }
    if table.partition_by is not None:
        users["the partition key"] = (table.partition_by,)
    if table.retention is not None:
        users["the retention rule"] = (table.retention.column_id,)
    for layout in execution.view.projections(table):
        if layout.origin == "user" and layout.summary is None:
            declared = replace(layout, sort_order=()) if layout.is_order_automatic else layout
            users[f'projection "{table.name_of(layout)}"'] = declared.keys
    for owner, layout in execution.view.summaries():
        if layout.origin == "user" and (summary := layout.summary):
            ids = [owner.id, *(joined.table_id for joined in summary.dimensions)]
            used = (each.column_id for each in summary.operands if ids[each.table] == table.id)
            users[f'projection "{layout.name}"'] = tuple(used)
    for user, keys in users.items():
        if any(column.id in key_inputs(key) for key in keys):
            raise InputError(
                f'the type of "{column.name}" cannot change while {user} uses it; '
                "drop that first, or copy the rows to a new table",
                "2BP01",
            )
