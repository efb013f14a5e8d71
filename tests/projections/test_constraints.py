from dataclasses import replace

import pyarrow as pa
import pytest

from stylobate.catalog.definitions import ColumnDef, UniqueKey
from stylobate.errors import ConflictError, InputError
from stylobate.projections import constraints
from stylobate.runtime.memory import MemoryBudget
from tests.support.stores import GROUP, ID, NOTE, batch_of, delete, insert, ordered, sample

PRIMARY = (UniqueKey("t_pkey", (ID,), is_primary=True),)


def refused(sqlstate):
    return pytest.raises(InputError, check=lambda error: error.sqlstate == sqlstate)


@pytest.mark.parametrize("stored", [range(5), range(50)])
@pytest.mark.parametrize("added", [[4], [100, 100], [*range(100, 150), 4], [120, *range(100, 200)]])
def test_a_duplicate_key_is_refused_wherever_its_twin_is(rig, monkeypatch, stored, added):
    monkeypatch.setattr(constraints, "_LISTED_KEYS_MAX", 30)
    rig.create(unique_keys=PRIMARY)
    rig.insert(sample(stored))
    files = rig.files()
    with pytest.raises(InputError, match=r'duplicate key \(id\)=\((4|100|120)\).*"t_pkey"'):
        rig.insert(sample(added))
    assert (rig.rows(), rig.files()) == (ordered(sample(stored)), files)


@pytest.mark.parametrize("row_count", [1, 30])
def test_of_two_transactions_with_one_key_the_second_to_commit_fails(rig, row_count):
    rig.create(unique_keys=PRIMARY)
    first, second, third = (rig.store.begin() for _ in range(3))
    insert(first, sample(range(row_count)))
    insert(second, sample(range(0, -row_count, -1)))
    insert(third, sample([500]))
    first.commit()
    rig.mover.moveout()
    with refused("23505"):
        second.commit()
    third.commit()
    assert len(rig.rows()) == row_count + 1


def test_a_deleted_key_is_free_and_an_own_key_is_not(rig):
    rig.create(unique_keys=PRIMARY)
    rig.insert(sample(range(30)))
    with rig.store.begin() as transaction:
        delete(transaction, "id", "=", 3)
        insert(transaction, [(3, 0, "new")])
        with refused("23505"):
            insert(transaction, [(3, 0, "again")])
        rig.insert(sample(range(30, 60)))
        rig.mover.mergeout()
    assert [row for row in rig.rows() if row[0] == 3] == [(3, 0, "new")]


def test_keys_use_sql_equality(rig):
    columns = (ColumnDef(1, "x", pa.float64()), ColumnDef(2, "y", pa.int8()))
    rig.create(columns=columns, unique_keys=(UniqueKey("k", (1, 2)),))
    rig.insert([(0.0, 1), (0.0, 2), (float("nan"), 1), (None, 1), (None, 1), (0.0, None)])
    for _ in range(2):
        rig.insert([(0.0, None)])
        for twin in (-0.0, -float("nan")):
            with refused("23505"):
                rig.insert([(twin, 1)])
        rig.mover.moveout()


def test_not_null_and_length(rig):
    columns = (ColumnDef(1, "a", pa.int8()), ColumnDef(2, "s", pa.large_string(), True, 3))
    rig.create(columns=columns, unique_keys=PRIMARY)
    rig.insert([(1, "äöü")])
    for row, sqlstate in [((None, ""), "23502"), ((2, None), "23502"), ((2, "four"), "22001")]:
        with refused(sqlstate):
            rig.insert([row])


def test_a_bad_row_late_in_a_load_leaves_no_file(rig):
    table = rig.create(unique_keys=PRIMARY)
    batches = [batch_of(table, sample(range(300))), batch_of(table, [(None, 1, "")])]
    with rig.store.begin() as transaction, refused("23502"):
        transaction.insert(table, batches)
    assert (rig.rows(), rig.files()) == ([], [])


def test_a_new_constraint_is_checked_against_stored_and_concurrent_rows(rig):
    rig.create()
    rig.insert(sample(range(30)))
    with refused("23502"):
        rig.alter(lambda table: table.with_column_changed("note", not_null=True))
    with refused("23502"):
        rig.alter(lambda table: table.with_column(ColumnDef(0, "x", pa.int8(), not_null=True)))
    with refused("23505"):
        rig.alter(lambda table: replace(table, unique_keys=(UniqueKey("k", (GROUP, NOTE)),)))
    straggler = rig.store.begin()
    insert(straggler, sample([1]))
    rig.alter(lambda table: replace(table, unique_keys=PRIMARY))
    with pytest.raises(ConflictError):
        straggler.commit()
    with refused("2BP01"):
        rig.alter(lambda table: table.without_column("id"))


@pytest.mark.parametrize("memory_bytes", [64 << 10, 1 << 30])
@pytest.mark.parametrize("twin", [0, 399, 799])
def test_a_new_key_is_checked_in_few_passes(open_rig, monkeypatch, memory_bytes, twin):
    rig = open_rig(memory=MemoryBudget(memory_bytes), direct_rows=1)
    rig.create()
    rig.insert(sample(range(800)))
    rig.insert([(twin, 9, "twin")])
    with refused("23505"):
        rig.alter(lambda table: replace(table, unique_keys=PRIMARY))
    rig.delete("grp", "=", 9)
    scans, scan = [], constraints.scan
    monkeypatch.setattr(constraints, "scan", lambda *given: scans.append(given) or scan(*given))
    rig.alter(lambda table: replace(table, unique_keys=PRIMARY))
    assert len(scans) <= 800 * 8 // (rig.options.memory.run_bytes // 4) < len(rig.refs())
