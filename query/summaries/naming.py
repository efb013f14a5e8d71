"""A summary's name in FROM stands for its query, which the summary then answers where it can.

So the name gives the right rows at any epoch, within a transaction, and while it is out of use.
The query reads each table as `__summary__."name 0"`, with columns named by id, which no RENAME
disturbs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from stylobate.catalog.definitions import DEFAULT_SCHEMA, ProjectionDef, TableDef
from stylobate.catalog.summaries import Summary
from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.projections.view import View
from stylobate.query.relations import ArrowRelation, Relation, ViewText
from stylobate.query.select.run import select
from stylobate.query.select.tables import TableRelation
from stylobate.query.tokens import TableName

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_SCHEMA = "__summary__"


def tables_of(view: View, table_id: int, layout: ProjectionDef) -> list[TableDef] | None:
    """Its own table and its dimensions, if they still have all that it reads."""
    summary = layout.summary
    assert summary is not None
    ids = [table_id, *(dimension.table_id for dimension in summary.dimensions)]
    tables = list(filter(None, map(view.find_by_id, ids)))
    fit = len(tables) == len(ids) and all(summary.fits(*pair) for pair in enumerate(tables))
    return tables if fit else None


def resolve_summary(execution: Execution, name: TableName) -> Relation | ViewText | None:
    summary_name, _, place = (
        name.name.rpartition(" ") if name.schema == _SCHEMA else (name.name, "", "")
    )
    if name.schema not in ("", DEFAULT_SCHEMA, _SCHEMA):
        return None
    if (found := execution.view.find_summary(summary_name)) is None:
        return None
    table, layout = found
    summary = layout.summary
    assert summary is not None
    if (tables := tables_of(execution.view, table.id, layout)) is None:
        raise InputError(f'"{layout.name}" reads a table or column that does not exist', "42P01")
    places = {str(index): index for index in range(len(tables))}
    if name.schema == _SCHEMA:
        return _operands(execution, summary, tables, places[place]) if place in places else None
    sql = summary.query_sql([f"{_SCHEMA}.{quote_name(f'{layout.name} {at}')}" for at in places])
    if summary.time_zone is None or summary.time_zone == execution.settings.time_zone:
        return ViewText(sql)
    return ArrowRelation(select(execution.in_zone(summary.time_zone), sql).read_all())


def _operands(
    execution: Execution, summary: Summary, tables: list[TableDef], index: int
) -> TableRelation:
    columns = tuple(each.column(tables[index]) for each in summary.operands_of(index))
    return TableRelation(execution, tables[index], columns or None)


def summary_ddl(layout: ProjectionDef, tables: list[TableDef]) -> str:
    """`tables` are its own and its dimensions."""
    summary = layout.summary
    assert summary is not None
    aliases = [f" t{index}" * bool(summary.dimensions) for index in range(len(tables))]
    places = [f"\0{index}\0" for index in range(len(tables))]
    order = ", ".join(
        entry.key.sql + " DESC" * entry.descending
        for entry in layout.sort_order
        if not isinstance(entry.key, int)
        and (entry.key.sql in summary.group_by or not summary.measures)
    )
    sql = summary.labeller(tables)(summary.query_sql(places) + f" ORDER BY {order}" * bool(order))
    for place, table, alias in zip(places, tables, aliases, strict=True):
        sql = sql.replace(place, quote_name(table.name) + alias)
    return f"CREATE PROJECTION {quote_name(layout.name)} AS\n{sql}"
