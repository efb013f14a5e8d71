"""What stored records leave unsaid. A change here changes the meaning of existing stores."""

from dataclasses import MISSING, fields

import pyarrow as pa

from stylobate.catalog import definitions as d
from stylobate.catalog import summaries as s

DEFAULTS = {
    d.ColumnDef: {"not_null": False, "max_length": None, "default_sql": None, "fill": None},
    d.KeyExpression: {"time_zone": "UTC", "path": (), "operands": ()},
    d.SortKey: {"descending": False},
    d.UniqueKey: {"is_primary": False},
    d.ProjectionDef: {"name": "", "kind": "sorted", "origin": "user", "is_order_automatic": False},
    d.TableDef: {"schema": "public", "ksafe": 0, "partition_by": None, "retention": None},
    s.Dimension: {"epoch": 0},
    s.Summary: {"time_zone": None},
}


def test_the_defaults_that_records_leave_out_stay_as_they_are():
    for class_, expected in DEFAULTS.items():
        found = {each.name: each.default for each in fields(class_) if each.default is not MISSING}
        assert expected.items() <= found.items()


def test_expressions_and_paths_keep_their_column_ids():
    month = d.KeyExpression("date_trunc('month', c1)", (1,), pa.timestamp("us", "UTC"), "")
    path = d.KeyExpression("", (2,), pa.decimal128(9, 2), "", path=("é", 0))
    assert (month.id, path.id) == (-3731956582064938813, -452789421933335633)
