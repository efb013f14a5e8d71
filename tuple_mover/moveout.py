"""Moveout: a table's WOS becomes containers in every projection."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from stylobate.catalog.relocation import Relocation
from stylobate.catalog.state import WOS_ID, Projection, Table
from stylobate.projections.gathering import gather
from stylobate.projections.rows import read_all, read_rows
from stylobate.projections.secondary import derive
from stylobate.projections.workspace import Workspace
from stylobate.projections.writer import (
    EPOCHS,
    ORIGINS,
    ProjectionWriter,
    needs_order,
    pick_order,
    sortable_columns,
)
from stylobate.tuple_mover.publish import catch_up, publish

_SAMPLE_ROWS = 1 << 18


def move_out(workspace: Workspace, table: Table, ahm: int) -> int:
    """Gives the number of rows written. No other moveout of the table may be running."""
    wos, definition = table.wos, table.last_definition
    relocation = Relocation({WOS_ID: range(wos.start, wos.stop)})
    writer = ProjectionWriter(workspace, definition, table.super.definition, relocation)
    writer.write(_wos_rows(table, ahm))
    written = relocation.carry({WOS_ID: wos.deletes}, writer.refs)
    derived = {
        other.definition.id: derive(workspace, definition, other.definition, written)
        for other in table.projections[1:]
    }

    def build(now: Table) -> Table:
        refs = relocation.carry({WOS_ID: now.wos.deletes}, writer.refs)
        projections = [now.super.replacing((), refs)]
        for other in now.projections[1:]:
            layout = other.definition
            addition = Projection(layout, tuple(derived.get(layout.id, ())))
            addition = catch_up(
                workspace, now, addition, written if layout.id in derived else (), refs
            )
            projections.append(other.replacing((), addition.refs))
        return replace(now, projections=tuple(projections))

    publish(workspace, table.id, build, relocation, wos_start=wos.stop)
    return sum(ref.row_count for refs in (written, *derived.values()) for ref in refs)


def _wos_rows(table: Table, ahm: int) -> pa.Table:
    wos, columns = table.wos, table.remembered_columns.values()
    rows = pa.concat_tables(read_rows(chunk.container, columns) for chunk in wos.chunks)
    epochs = np.concatenate([chunk.epochs for chunk in wos.chunks])
    rows = rows.append_column(EPOCHS, pa.array(np.maximum(epochs, ahm)))
    rows = rows.append_column(ORIGINS, pa.array(np.arange(wos.row_count)))
    forgotten = wos.deletes.mask(wos.start, wos.stop, ahm)
    return rows if forgotten is None else rows.filter(~forgotten)


def settle_order(workspace: Workspace, table: Table) -> bool:
    """Pick a sort order for a table that has grown by small inserts. Says whether it did."""
    options, definition = workspace.storage.options, table.last_definition
    columns = sortable_columns(definition)
    row_count = table.super.live_count + table.wos.live_count
    if not (columns and needs_order(table.super.definition, row_count, options)):
        return False
    pieces = read_all(columns, table.super.live_refs, [table.wos])
    order = pick_order(definition, next(gather(pieces, options.memory.run_bytes, _SAMPLE_ROWS)))

    def build(now: Table) -> Table:
        return now.sorted_by(now.super.definition.sort_order or order)

    if order:
        publish(workspace, table.id, build)
    return bool(order)
