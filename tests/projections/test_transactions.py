import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pytest

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.errors import CancelledError, ConflictError, InputError
from stylobate.runtime.cancel import CancelToken
from tests.support.stores import COLUMNS, delete, insert, ordered, read, sample


@pytest.fixture(autouse=True)
def table(rig):
    return rig.create()


def test_read_committed_sees_each_commit_and_repeatable_read_does_not(rig):
    rig.insert(sample(range(3)))
    committed, repeatable = rig.store.begin(), rig.store.begin(isolation="repeatable read")
    assert read(committed.view()) == read(repeatable.view()) == sample(range(3))
    rig.insert(sample([3]))
    rig.delete("id", "=", 0)
    rig.store.make_ahm_now()
    rig.mover.purge()
    assert read(committed.view()) == sample([1, 2, 3])
    assert read(repeatable.view()) == sample(range(3))


@pytest.mark.parametrize("row_count", [3, 30])
def test_repeatable_read_conflicts_only_on_a_row_that_another_deleted(rig, row_count):
    rig.insert(sample(range(row_count)))
    transaction = rig.store.begin(isolation="repeatable read")
    transaction.view()
    rig.delete("id", "=", 0)
    assert delete(transaction, "id", "=", 1) == 1
    with pytest.raises(ConflictError) as raised:
        delete(transaction, "id", "=", 0)
    assert raised.value.sqlstate == "40001"
    transaction.commit()
    assert rig.rows() == ordered(sample(range(2, row_count)))


def test_ddl_is_private_and_rolls_back_with_its_files(rig):
    transaction = rig.store.begin()
    transaction.drop_table(rig.table())
    transaction.create_table(TableDef("T", COLUMNS))
    insert(transaction, sample(range(40)))
    assert len(read(transaction.view())) == 40
    assert rig.rows() == []
    transaction.rollback()
    assert rig.table().name == "t"
    assert rig.files() == []


def test_two_transactions_cannot_create_one_name(rig):
    first, second = rig.store.begin(), rig.store.begin()
    for transaction in (first, second):
        transaction.create_table(TableDef("new", COLUMNS))
    first.commit()
    with pytest.raises(InputError, match="already exists"):
        second.commit()


def test_tables_can_swap_names_in_one_transaction(rig):
    rig.create("u")
    rig.insert(sample([1]), "u")
    with rig.store.begin() as transaction:
        for old, new in [("t", "spare"), ("u", "t"), ("spare", "u")]:
            table = transaction.view().table(old)
            transaction.alter_table(table, lambda table, new=new: replace(table, name=new))
    rig.restart()
    assert (rig.rows("t"), rig.rows("u")) == (sample([1]), [])


def test_an_insert_survives_a_new_column_but_not_a_drop(rig):
    early, late = rig.store.begin(), rig.store.begin()
    insert(early, sample([1]))
    insert(late, sample([2]))
    rig.alter(lambda table: table.with_column(ColumnDef(0, "x", pa.int64(), fill=pa.scalar(9))))
    early.commit()
    assert rig.rows() == [(*sample([1])[0], 9)]
    with rig.store.begin() as transaction:
        transaction.drop_table(rig.table())
    with pytest.raises(ConflictError, match="dropped"):
        late.commit()


def test_alter_writes_no_container(rig):
    rig.insert(sample(range(30)))
    files = rig.files()
    rig.alter(lambda table: table.without_column("note").with_column_changed("grp", name="g"))
    rig.alter(lambda table: table.with_column(ColumnDef(0, "note", pa.int8())))
    assert rig.files() == files
    assert rig.rows() == ordered((id_, group, None) for id_, group, _ in sample(range(30)))


def test_a_deadlock_fails_one_transaction(rig, table):
    tables = [table, rig.create("u")]
    both_hold_one = threading.Barrier(2)

    def lock_both(first, second):
        try:
            with rig.store.begin() as transaction:
                transaction.lock(first)
                both_hold_one.wait()
                transaction.lock(second)
        except ConflictError as error:
            return error.sqlstate
        return "done"

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lock_both, tables, tables[::-1])) == ["40P01", "done"]


def test_a_lock_wait_can_be_cancelled(rig, table):
    holder, waiter = rig.store.begin(), rig.store.begin()
    holder.lock(table)
    waiter.cancel = CancelToken()
    threading.Timer(0.05, waiter.cancel.cancel).start()
    with pytest.raises(CancelledError):
        waiter.lock(table)
    holder.rollback()
    assert rig.delete() == 0


def test_objects_commit_with_rows_and_conflict_when_both_change_one(rig):
    first, second = rig.store.begin(), rig.store.begin()
    for transaction in (first, second):
        insert(transaction, sample([1]))
        transaction.put_object("load", "a\udcff.csv", {"offset": 10})
    assert dict(first.view().objects("load")) == {"a\udcff.csv": {"offset": 10}}
    first.commit()
    with pytest.raises(ConflictError):
        second.commit()
    for index in range(30):
        with rig.store.begin() as transaction:
            transaction.put_object("view", str(index), [index])
            transaction.remove_object("view", str(index - 2))
    assert len(rig.store.view().objects("view")) == 2
    rig.restart()
    assert rig.rows() == sample([1])
    assert rig.store.view().get_object("load", "a\udcff.csv") == {"offset": 10}
    assert dict(rig.store.view().objects("view")) == {"28": [28], "29": [29]}


def test_concurrent_writers_and_the_background_mover_lose_nothing(open_rig, tmp_path):
    rig = open_rig(tmp_path / "busy", moveout_rows=5)
    rig.create()
    rig.project()
    rig.mover.start()

    def write(start):
        for id_ in range(start, start + 30):
            rig.insert(sample([id_]))
            rig.store.mover_wanted.set()
            if id_ % 3 == 2:
                assert rig.delete("id", "=", id_ - 2) == 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(0, 120, 30)))
    assert "moveout" in {task["task"] for task in rig.mover.status()}
    rig.restart()
    assert rig.rows() == ordered(sample(id_ for id_ in range(120) if id_ % 3))


@pytest.mark.parametrize(
    ("width", "row_count", "is_direct"), [(200, 20, True), (1024, 4, False), (1024, 20, True)]
)
def test_a_wide_table_needs_more_bytes_to_skip_the_wos(
    open_rig, tmp_path, width, row_count, is_direct
):
    rig = open_rig(tmp_path / "wide", direct_bytes=30_000)
    rig.create(columns=tuple(ColumnDef(n, f"c{n}", pa.int64()) for n in range(1, width + 1)))
    rows = [(row,) * width for row in range(row_count)]
    rig.insert(rows)
    assert bool(rig.refs()) == is_direct
    rig.restart()
    assert rig.rows() == ordered(rows)
