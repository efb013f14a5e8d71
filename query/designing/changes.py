"""A change of design in words, and carried out by the tuple mover."""

from __future__ import annotations

import time

from stylobate.catalog.definitions import TableDef
from stylobate.client.quoting import quote_name
from stylobate.designer.design import Change, designed, used_bytes
from stylobate.designer.journal import Entry
from stylobate.errors import CancelledError, StylobateError
from stylobate.projections.view import View
from stylobate.query.files.definitions import projection_sql
from stylobate.query.summaries.naming import summary_ddl, tables_of
from stylobate.runtime.cancel import CancelToken
from stylobate.tuple_mover.mover import TupleMover

_USER = "designer"


def entry_of(view: View, table: TableDef, change: Change) -> Entry:
    layout = change.layout
    if change.action == "drop":
        ddl = f"DROP PROJECTION {quote_name(layout.name)}"
    elif change.action == "sort":
        ddl = f"-- Sort {quote_name(table.name_of(layout))} by {table.describe_order(layout)}"
    elif layout.summary is None:
        ddl = projection_sql(table, layout)
    else:
        tables = tables_of(view, table.id, layout)
        ddl = summary_ddl(layout, tables) if tables else ""
    facts = change.action, "proposed", change.reason, ddl, *change.size, change.gain
    return Entry(time.time(), table.name, table.name_of(layout), *facts, list(change.queries))


def carry_out(
    mover: TupleMover, table: TableDef, change: Change, budget: float, cancel: CancelToken
) -> str | None:
    """Gives the reason if it fails. A projection that turns out not to fit is dropped again."""
    layout = change.layout
    try:
        if change.action == "drop":
            mover.drop_projection(layout.name, _USER)
        elif change.action == "sort":
            mover.change_order(table, layout.sort_order, cancel)
        else:
            mover.create_projection(table, layout, cancel, _USER)
            # One run, since a lookup reads a block of each.
            mover.upkeep.sweep(table.id, cancel, merges_all=True, only=layout.name)
            state = mover.store.log.current.tables[table.id]
            if sum(map(used_bytes, designed(state))) > budget * used_bytes(state.super):
                mover.drop_projection(layout.name, _USER)
                return "it turned out larger than the budget allows"
    except CancelledError:
        raise
    except StylobateError as error:
        return str(error)
    return None
