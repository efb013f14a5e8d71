"""Zero-copy copies of a table as it was at some epoch, for CLONE and RESTORE."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stylobate.catalog.deletes import NO_DELETES, DeleteVector
from stylobate.catalog.log import CommitLog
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
