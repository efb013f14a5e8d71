import datetime as dt
from dataclasses import replace

import pyarrow as pa
import pytest

from stylobate.catalog.definitions import ColumnDef, KeyExpression, Retention
from stylobate.errors import InputError
from stylobate.format.types import VARIANT
from stylobate.projections import reports
from stylobate.projections.identity import row_codes
from stylobate.projections.runs import group_runs
from stylobate.scan.request import Aggregate, And, ScanRequest
from tests.support.stores import GROUP, ID, NOTE, insert, ordered, sample, scan_rows, where

DATED = (ColumnDef(1, "day", pa.date32()), ColumnDef(2, "n", pa.int64()))
MONTH = KeyExpression("date_trunc('month', c1)", (1,), pa.timestamp("us"), "month")


def test_the_router_picks_by_cost_and_says_why(open_rig):
    rig = open_rig(container_rows=5000)
    table = rig.create()
    rig.insert(sample(range(30_000)))
    rig.project(columns=(ID, GROUP))
    id_, group, note = (column.scan_column for column in table.columns)

    def route(*request, view=None):
        found = (view or rig.store.view()).route(table, ScanRequest(*request))
        return f"{found.projection}: {found.reason}"

    by_group = ((id_,), where(table, "grp", "=", 4))
    assert route(*by_group).startswith("by_group: pruning leaves")
    assert route((group,), where(table, "id", "<", 9)).startswith("t_super: pruning leaves")
    assert route((note,), by_group[1]) == "t_super: no other projection has all the columns"
    grouped = route((group,), where(table, "id", ">=", 0), (Aggregate("count"),))
    assert grouped.startswith("t_super: it is sorted on a filtered column")
    before = rig.store.last_epoch
    transaction = rig.store.begin()
    insert(transaction, sample([1]))
    assert "own writes" in route(*by_group, view=transaction.view())
    transaction.commit()
    assert "history" in route(*by_group, view=rig.store.view(before))


def test_sorted_input_is_one_run_that_the_mover_leaves_alone(rig):
    rig.create()
    rig.insert(sample(range(1000)))
    files = rig.files()
    assert len(files) > 10 and len(group_runs(rig.refs())) == 1
    rig.mover.mergeout()
    assert rig.files() == files


@pytest.mark.parametrize("batch_rows", [100, 10])
def test_the_order_is_picked_once_there_are_enough_rows(rig, batch_rows):
    rig.create(order=())
    for start in range(0, 100, batch_rows):
        rig.insert(sample(range(start, start + batch_rows)))
        rig.mover.moveout()
    rig.mover.mergeout()
    rig.restart()
    (layout,) = rig.store.view().projections(rig.table())
    assert layout.sort_order and {ref.order for ref in rig.refs()} == {layout.order}
    assert rig.rows() == ordered(sample(range(100)))


def test_an_expression_that_fails_on_some_rows_still_sorts_and_deletes(rig):
    rig.create()
    digit = KeyExpression("c3::INTEGER", (NOTE,), pa.int32(), "note::INTEGER")
    rig.project(columns=(ID,), order=(digit,), segment_by=(digit,))
    rig.insert([(1, 0, "9"), (2, 0, "nine"), (3, 0, "3")])
    rig.mover.moveout()
    rig.insert([(4, 0, "5")])
    rig.mover.moveout()
    rig.restart()
    rig.delete("id", "=", 2)
    rig.mover.mergeout()
    (ref,) = rig.refs(1)
    assert ref.file.container.read(ID).to_pylist() == [3, 4, 1]


def test_drop_partitions_takes_a_half_open_range_from_every_projection(rig):
    table = rig.create(columns=DATED, partition_by=MONTH)
    rig.project(columns=(2,), order=(2,))
    rows = [(dt.date(2026, 1 + n % 3, 1 + n % 28), n) for n in range(36)] + [(None, -1)]
    rig.insert(rows[6:])
    before = rig.insert(rows[:6])
    assert len({ref.partition for ref in rig.refs()}) == 4
    with rig.store.begin() as transaction:
        assert transaction.drop_partitions(table, "2026-01-01", "2026-03-01") == 24
        with pytest.raises(InputError, match="soon"):
            transaction.drop_partitions(table, "soon", "2026-03-01")
    assert rig.rows() == ordered(row for row in rows if not row[0] or row[0].month == 3)
    assert rig.rows(epoch=before) == ordered(rows)
    assert not any(len(ref.deletes) for ref in (*rig.refs(), *rig.refs(1)))


def test_retention_deletes_only_old_rows(rig):
    rig.create(columns=DATED)
    today = dt.datetime.now(dt.UTC).date()
    rows = [(today - dt.timedelta(days), days) for days in (0, 80, 100, 400)] + [(None, 0)]
    rig.insert(rows)
    for bad in (Retention(1, "-1 day"), Retention(1, "a while"), Retention(2, "1 day")):
        with pytest.raises(InputError):
            rig.alter(lambda table, bad=bad: replace(table, retention=bad))
    rig.alter(lambda table: replace(table, retention=Retention(1, "90 days")))
    rig.restart()
    rig.mover.apply_retention()
    assert rig.rows() == ordered([*rows[:2], rows[-1]])


def test_projection_names_are_unique_and_the_super_projection_stays(rig):
    rig.create()
    rig.project()
    for name in ("BY_GROUP", "t_super"):
        with pytest.raises(InputError, match="already exists"):
            rig.project(name)
    with pytest.raises(InputError, match='did you mean "by_group"'):
        rig.mover.drop_projection("by_grop")
    with pytest.raises(InputError, match="super projection"):
        rig.mover.drop_projection("t_super")


def test_reports_add_up(rig):
    rig.create()
    rig.project(encodings={GROUP: "RLE"})
    rig.insert(sample(range(30)))
    rig.insert(sample([30]))
    rig.delete("id", "<", 2)
    view = rig.store.view()
    projections, containers = reports.projection_rows(view), reports.container_rows(view)
    summary = [
        (row["name"], row["sort_order"], row["row_count"], row["wos_rows"]) for row in projections
    ]
    assert summary == [("t_super", "id", 29, 1), ("by_group", "grp", 29, 1)]
    assert [row["deleted_rows"] for row in containers] == [2, 2]
    assert sum(row["used_bytes"] for row in projections) == sum(
        f.stat().st_size for f in rig.files()
    )
    stored = [row["column_name"] for row in reports.column_storage_rows(view) if row["used_bytes"]]
    assert stored == ["id", "grp", "note", "grp", "note"]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([0.0, -0.0, None, float("nan"), 0.0]),
        pa.array([[1, None], [], None, [None], [1, None]]),
        pa.array([{"a": None}, None, {"a": [1]}, {"a": []}, {"a": None}]),
        pa.array([[("k", 1)], [("k", 2)], [], None, [("k", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array(['{"a":1.0,"b":2}', "null", None, '{"b":2,"a":1}', '{"a":1.0,"b":2}'], VARIANT),
    ],
)
def test_rows_are_matched_by_identity(values):
    codes = row_codes([values]).tolist()
    assert codes[0] == codes[4] and len(set(codes)) == 4


def test_fixing_the_segmentation_keys_reads_one_segment(rig):
    table = rig.create(segment_by=(GROUP, ID))
    rig.insert(sample(range(60)))
    rig.insert(sample(range(20)))
    columns = tuple(column.scan_column for column in table.columns)
    for row in sample(range(60)):
        terms = (where(table, "id", "=", row[0]), where(table, "grp", "=", row[1]))
        for predicate, source_count in [(And(terms), 2), (terms[0], 3)]:
            request = ScanRequest(columns, predicate)
            route = rig.store.view().route(table, request)
            assert len(route.sources) == source_count
            assert scan_rows(route, request) == [row] * (2 if row[0] < 20 else 1)


def test_an_expression_is_labelled_with_its_columns_present_names(rig):
    key = KeyExpression("c3 || 'c3'", (NOTE,), pa.large_string(), "Note || 'c3'")
    assert rig.create(order=(key,)).label(key) == "Note || 'c3'"
    renamed = rig.alter(lambda table: table.with_column_changed("note", name="a b"))
    assert renamed.label(key) == "\"a b\" || 'c3'"
