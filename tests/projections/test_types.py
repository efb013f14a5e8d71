"""Every type as a key of every kind, through the log, moveout, mergeout and a matched delete."""

import pyarrow as pa
import pytest

from stylobate.catalog.definitions import ColumnDef, UniqueKey
from stylobate.errors import InputError
from stylobate.projections.rows import is_flat
from stylobate.scan.evaluate import query_table
from stylobate.scan.run import can_filter
from stylobate.tuple_mover.check import check

VALUES = [
    "n > 1",
    "(n - 2)::TINYINT",
    "18446744073709551615::UBIGINT - n::UBIGINT",
    "(n - 2)::HUGEINT",
    "n::UHUGEINT << 100",
    "(n / 4)::FLOAT",
    "(['0', 'nan', '-inf', '0.1']::DOUBLE[])[n + 1]",
    "((n - 2) * 1e30)::DECIMAL(38, 2)",
    "repeat('é', n)",
    "encode(repeat('x', n))",
    "md5(n::VARCHAR)::UUID",
    "to_json(n)",
    "DATE '2026-01-01' + n::INTEGER",
    "TIME '10:00' + to_hours(n)",
    "(TIMESTAMP '2026-01-01' + to_hours(n))::TIMESTAMP_NS",
    "TIMESTAMPTZ '2026-01-01' + to_hours(n)",
    "to_days(n::INTEGER)",
    "[[n], NULL]",
    "{'a': n, 'b': MAP {'k': [n]}}",
]


def values_of(sql):
    numbers = pa.table({"n": [0, 1, 2, 3, None, 2]})
    return query_table(f'SELECT CASE WHEN n >= 0 THEN {sql} END AS v FROM "rows"', numbers)[
        0
    ].chunk(0)


def add(rig, values, start):
    ids = pa.array(range(start, start + len(values)))
    with rig.store.begin() as transaction:
        transaction.insert(rig.table(), [pa.record_batch([ids, values], ["id", "v"])])


@pytest.mark.parametrize("sql", VALUES)
def test_a_type_survives_every_step(open_rig, sql):
    rig, values = open_rig(segment_rows_min=1), values_of(sql)
    keys = (2,) if is_flat(values.type) else ()
    columns = (ColumnDef(1, "id", pa.int64()), ColumnDef(2, "v", values.type))
    rig.create(columns=columns, order=keys, segment_by=keys)
    rig.project(columns=(2,), order=keys)
    for start in (0, 6):
        add(rig, values, start)
        rig.restart()
        rig.mover.moveout()
    rig.delete("id", "<", 5)
    rig.mover.mergeout()
    rig.alter(lambda table: table.with_column(ColumnDef(0, "w", values.type, fill=values[1])))
    rig.restart()
    plain = values.to_pylist()
    expected = [(id_, plain[id_ % 6], plain[1]) for id_ in range(5, 12)]
    assert repr(sorted(rig.rows(), key=lambda row: row[0])) == repr(expected)
    assert check(rig.mover) == []


@pytest.mark.parametrize("sql", VALUES)
def test_a_type_is_a_unique_and_partition_key_or_is_refused(rig, sql):
    values = values_of(sql)
    columns = (ColumnDef(1, "id", pa.int64()), ColumnDef(2, "v", values.type))
    keys = {"unique_keys": (UniqueKey("k", (2,)),), "partition_by": 2}
    if not (is_flat(values.type) and can_filter(values.type)):
        with pytest.raises(InputError, match="cannot be"):
            rig.create(columns=columns, **keys)
        return
    rig.create(columns=columns, **keys)
    add(rig, values[1:3], 0)
    for _ in range(2):
        with pytest.raises(InputError, match="duplicate key"):
            add(rig, values[1:2], 9)
        rig.mover.moveout()
    assert len({ref.partition for ref in rig.refs()}) == 2
