"""Zero-copy copies of a table as it was at some epoch, for CLONE and RESTORE."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import TableDef
from stylobate.catalog.deletes import NO_DELETES, DeleteVector
from stylobate.catalog.log import CommitLog
from stylobate.catalog.storage import Storage
from stylobate.errors import InputError
from stylobate.projections import removals
from stylobate.projections.constraints import is_stricter
from stylobate.projections.pending import UNCOMMITTED, PendingTable, TableSnapshot
from stylobate.projections.rows import read_wos


def with_rows_of(pending: PendingTable, source: TableSnapshot, log: CommitLog) -> PendingTable:
    """Add the source's rows: new references to its files, and a copy of what is in memory."""
    runs: dict[int, int] = defaultdict(log.new_id)
    refs = list(pending.refs)
    for ref in source.refs(source.state.super):
        hidden = ref.source_at(source.epoch).hidden
        deletes = (
            NO_DELETES if hidden is None else DeleteVector.at(np.flatnonzero(hidden), UNCOMMITTED)
        )
        if len(deletes) < ref.row_count:
            copy = replace(
                ref, id=log.new_id(), run=runs[ref.run], deletes=deletes, retired_epoch=None
            )
            refs.append(copy.committed_at(UNCOMMITTED))
    wos = pending.wos
    for held in source.woses:
        for rows in read_wos(held, source.definition.columns, source.epoch):
            if rows.num_rows:
                wos = wos.appended(pa.concat_batches(rows.to_batches()), UNCOMMITTED, rows.nbytes)
    return replace(pending, refs=tuple(refs), wos=wos)


def restored(
    storage: Storage, own: PendingTable | None, definition: TableDef, past: TableSnapshot
) -> PendingTable:
    """Changes that give a locked table an earlier definition, and the rows of `past` alone."""
    catalog = storage.log.current
    if (state := catalog.tables.get(definition.id)) is None:
        raise InputError(f'the history of table "{definition.name}" is gone', "42P01")
    present = own.definition if own else state.last_definition
    definition = replace(definition, last_column_id=present.last_column_id)
    everything, _ = removals.of_all_rows(TableSnapshot(present, state))
    # Rows that others add from now on are checked for the present definition only.
    needs_quiet = is_stricter(state.last_definition, definition)
    pending = PendingTable(
        definition,
        state.definition,
        removals=everything,
        keys_checked_epoch=catalog.epoch,
        rows_checked_epoch=catalog.epoch if needs_quiet else None,
    )
    return with_rows_of(pending, past, storage.log)
