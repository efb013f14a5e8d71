"""A store and its mover, driven without SQL, with limits so small that a few rows reach them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from stylobate.catalog.definitions import ColumnDef, ProjectionDef, SortKey, TableDef
from stylobate.catalog.options import StoreOptions
from stylobate.projections.removals import RowSet
from stylobate.projections.store import Store
from stylobate.scan.request import ROW_ID, TRUE, Compare, Constant, ScanRequest
from stylobate.scan.run import ScanContext, scan
from stylobate.tuple_mover.mover import TupleMover

TINY = StoreOptions(direct_rows=20, automatic_order_rows=60, container_rows=32, segment_rows_min=24)
ID, GROUP, NOTE = 1, 2, 3
COLUMNS = (
    ColumnDef(ID, "id", pa.int64()),
    ColumnDef(GROUP, "grp", pa.int32()),
    ColumnDef(NOTE, "note", pa.large_string()),
)


def sample(ids):
    return [(id_, id_ * 7 % 5, None if id_ % 11 == 0 else f"note {id_ % 3}") for id_ in ids]


def ordered(rows):
    return sorted(rows, key=repr)


def batch_of(table, rows):
    columns = zip(table.columns, zip(*rows, strict=True), strict=True)
    arrays = [pa.array(values, column.type) for column, values in columns]
    return pa.record_batch(arrays, schema=table.arrow_schema)


def where(table, name, operator, value):
    column = table.column(name)
    return Compare(operator, column.scan_column, Constant(pa.scalar(value, column.type)))


def scan_rows(route, request):
    batches = scan(request, route.sources, ScanContext())
    columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
    return [row for values in columns for row in zip(*values, strict=True)]


def read(view, name="t"):
    """The table's rows, after checking that every projection that may answer agrees."""
    table = view.table(name)
    request = ScanRequest(tuple(column.scan_column for column in table.columns))
    rows = scan_rows(view.route(table, request, f"{name}_super"), request)
    for layout in view.projections(table)[1:]:
        columns = [table.columns_by_id[key] for key in layout.columns]
        request = ScanRequest(tuple(column.scan_column for column in columns))
        expected = [tuple(row[table.columns.index(column)] for column in columns) for row in rows]
        found = scan_rows(view.route(table, request, layout.name), request)
        assert list(map(repr, ordered(found))) == list(map(repr, ordered(expected))), layout.name
    assert view.row_count(table) == len(rows)
    return ordered(rows)


def insert(transaction, rows, name="t"):
    table = transaction.view().table(name)
    return transaction.insert(table, [batch_of(table, rows)])


def delete(transaction, *condition, name="t"):
    transaction.lock(transaction.view().table(name))
    view = transaction.view()
    table = view.table(name)
    request = ScanRequest((ROW_ID,), where(table, *condition) if condition else TRUE)
    route = view.route(table, request)
    rows = RowSet(route.snapshot)
    rows.add(np.array([row_id for (row_id,) in scan_rows(route, request)], np.int64))
    return transaction.delete(rows)


class Rig:
    """Each method is one transaction on table "t", unless it is given another name."""

    def __init__(self, directory, disk=None, **options):
        self.directory = directory
        self.options = replace(TINY, **options)
        self._open(disk)

    def _open(self, disk=None):
        self.store = Store.open(self.directory, self.options, disk)
        self.mover = TupleMover(self.store)

    def close(self):
        self.mover.stop()
        self.store.close()

    def restart(self):
        self.close()
        self._open()

    def create(self, name="t", columns=COLUMNS, order=(ID,), segment_by=(), **more):
        layout = ProjectionDef(sort_order=tuple(map(SortKey, order)), segment_by=segment_by)
        with self.store.begin() as transaction:
            return transaction.create_table(TableDef(name, columns, **more), layout)

    def project(self, name="by_group", columns=(GROUP, NOTE), order=(GROUP,), **more):
        layout = ProjectionDef(name, columns, tuple(map(SortKey, order)), **more)
        return self.mover.create_projection(self.table(), layout)

    def table(self, name="t"):
        return self.store.view().table(name)

    def insert(self, rows, name="t"):
        with self.store.begin() as transaction:
            insert(transaction, rows, name)
        return self.store.last_epoch

    def delete(self, *condition, name="t"):
        with self.store.begin() as transaction:
            return delete(transaction, *condition, name=name)

    def alter(self, change):
        with self.store.begin() as transaction:
            return transaction.alter_table(self.table(), change)

    def rows(self, name="t", epoch=None):
        return read(self.store.view(epoch), name)

    def refs(self, projection=0, name="t"):
        return self.store.log.current.tables[self.table(name).id].projections[projection].refs

    def files(self):
        return sorted((self.directory / "containers").iterdir())


@pytest.fixture
def open_rig(tmp_path):
    opened = []

    def open_(directory=tmp_path / "data", disk=None, **options):
        opened.append(Rig(directory, disk, **options))
        return opened[-1]

    yield open_
    for rig in opened:
        rig.close()


@pytest.fixture
def rig(open_rig):
    return open_rig()
