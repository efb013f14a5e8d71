"""Adds rows again that an update has deleted and whose unique keys it leaves as they were.

A *patch* gives all of a container's rows new values in some columns, without decoding the others.
To readers and to history it is a delete of those rows and an insert, like any other update.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import ProjectionDef, TableDef, key_id, key_inputs
from stylobate.catalog.deletes import NO_DELETES, DeleteVector
from stylobate.catalog.state import ContainerRef
from stylobate.format.splicing import splice_container
from stylobate.projections.constraints import checked_values
from stylobate.projections.loading import add_rows
from stylobate.projections.pending import UNCOMMITTED, PendingTable, TableSnapshot
from stylobate.projections.workspace import Workspace


class Patch(NamedTuple):
    ref: ContainerRef
    values: dict[int, pa.Array]  # By column id, for each live row in order.


def can_patch(
    table: TableDef, layout: ProjectionDef, ref: ContainerRef, column_ids: Collection[int]
) -> bool:
    """Whether the rows keep their places and keys, and few dead rows would be copied along."""
    keys = (*layout.keys, *(() if table.partition_by is None else (table.partition_by,)))
    fixed = table.key_column_ids.union(*map(key_inputs, keys))
    return fixed.isdisjoint(column_ids) and ref.is_in(layout) and 2 * ref.live_count > ref.row_count


def add_again(
    workspace: Workspace,
    pending: PendingTable,
    seen: TableSnapshot,
    batches: Iterable[pa.RecordBatch],
) -> tuple[PendingTable, int]:
    """Their keys need no check: until the commit, the old rows keep others from taking them."""
    unchecked = replace(pending, definition=pending.definition.without_keys)
    added, row_count = add_rows(workspace, unchecked, seen, batches)
    return replace(added, definition=pending.definition), row_count


def add_patched(
    workspace: Workspace, pending: PendingTable, seen: TableSnapshot, patches: Iterable[Patch]
) -> tuple[PendingTable, int]:
    """Gives the new state and the number of rows added."""
    table, layout = pending.definition, seen.state.super.definition
    runs: dict[int, int] = defaultdict(workspace.storage.log.new_id)
    refs = [
        replace(_write(workspace, table, layout, *patch), run=runs[patch.ref.run])
        for patch in patches
    ]
    return replace(pending, refs=(*pending.refs, *refs)), sum(ref.live_count for ref in refs)


def _write(
    workspace: Workspace,
    table: TableDef,
    layout: ProjectionDef,
    ref: ContainerRef,
    values: dict[int, pa.Array],
) -> ContainerRef:
    workspace.cancel.check()
    storage, old, deletes = workspace.storage, ref.file.container, NO_DELETES
    values = {id_: checked_values(table, table.columns_by_id[id_], v) for id_, v in values.items()}
    if ref.hidden is not None:  # A dead row repeats a neighbour's value, which costs least.
        neighbours = np.maximum(np.cumsum(~ref.hidden) - 1, 0)
        values = {id_: array.take(neighbours) for id_, array in values.items()}
        deletes = DeleteVector.at(np.flatnonzero(ref.hidden), UNCOMMITTED)
    wanted_ids = {*table.columns_by_id, *map(key_id, layout.keys)}
    kept_ids = (wanted_ids & old.column_types.keys()) - values.keys()
    names = {str(c.id): c.name for c in table.columns if c.id in kept_ids or c.id in values}
    properties = {**old.properties, "names": names, "sort_order": layout.order}
    parts = splice_container(
        old, ref.file.source, kept_ids, values, properties=properties, encodings=layout.encodings
    )
    file = storage.files.write(parts, has_buddy=table.ksafe > 0)
    workspace.written.append(file)
    return replace(
        ref,
        id=storage.log.new_id(),
        file=file,
        raw_bytes=max(ref.raw_bytes, sum(array.nbytes for array in values.values())),
        order=layout.order,
        epoch_min=UNCOMMITTED,
        epoch_max=UNCOMMITTED,
        deletes=deletes,
    )
