"""Deletes the rows that are older than a table's retention rule allows, in one transaction."""

import time

import numpy as np

from stylobate.projections.removals import RowSet
from stylobate.projections.retention import expired
from stylobate.projections.store import Store
from stylobate.runtime.cancel import CancelToken
from stylobate.scan.request import ROW_ID, ScanRequest
from stylobate.scan.run import ScanContext, scan


def delete_expired(store: Store, table_id: int, cancel: CancelToken) -> None:
    with store.begin() as transaction:
        transaction.cancel = cancel
        transaction.lock(store.log.current.tables[table_id].last_definition)
        view = transaction.view()
        if (table := view.find_by_id(table_id)) is None or table.retention is None:
            return
        request = ScanRequest((ROW_ID,), expired(table, table.retention, time.time()))
        route = view.route(table, request)
        rows = RowSet(route.snapshot)
        for batch in scan(request, route.sources, ScanContext(cancel=cancel)):
            rows.add(np.asarray(batch[0]))
        transaction.delete(rows, "RETENTION")
