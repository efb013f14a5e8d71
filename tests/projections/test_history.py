import time

import pytest

from stylobate.errors import InputError
from tests.support.stores import ordered, sample


def test_a_time_finds_its_epoch_until_the_ahm_passes_it(rig):
    before_all = time.time()
    rig.create()
    first = rig.insert(sample([1]))
    between = time.time()
    rig.mover.moveout()
    rig.insert(sample([2]))
    rig.mover.moveout()
    assert rig.store.epoch_at(between) == first
    rig.store.make_ahm_now()
    assert rig.rows(epoch=rig.store.epoch_at(time.time())) == sample([1, 2])
    for moment in (before_all, between):
        with pytest.raises(InputError, match="before the history"):
            rig.store.epoch_at(moment)
    for epoch, problem in [(first, "before the history"), (999, "future")]:
        with pytest.raises(InputError, match=problem):
            rig.store.view(epoch)


def test_the_commit_log_names_each_operation_and_is_trimmed(open_rig):
    rig = open_rig(history_seconds=0)
    rig.create()
    rig.insert(sample(range(5)))
    rig.mover.moveout()
    rig.delete("id", "<", 2)
    lines = [(line.table_name, line.operation, line.row_count) for line in rig.store.log.commits()]
    assert lines == [("t", "CREATE TABLE", 0), ("t", "INSERT", 5), ("t", "DELETE", 2)]
    rig.mover.upkeep.advance_history()
    (last,) = rig.store.log.commits()
    assert rig.store.ahm == last.epoch


def test_a_clone_copies_no_file_and_outlives_its_source(rig):
    rig.create()
    loaded = rig.insert(sample(range(30)))
    rig.delete("id", "<", 10)
    files = rig.files()
    with rig.store.begin() as transaction:
        past = transaction.view(loaded)
        transaction.clone_table(past, past.table("t"), "before")
        transaction.drop_table(rig.table())
    rig.delete("id", "=", 29, name="before")
    rig.store.make_ahm_now()
    rig.restart()
    assert rig.files() == files
    rig.mover.purge()
    assert rig.rows("before") == ordered(sample(range(29)))


def test_a_clone_keeps_files_that_are_merged_away_before_it_commits(rig):
    rig.create()
    for start in (0, 30):
        rig.insert(sample(range(start, start + 30)))
    with rig.store.begin() as transaction:
        view = transaction.view()
        transaction.clone_table(view, view.table("t"), "copy")
        rig.mover.mergeout()
    rig.restart()
    assert rig.rows("copy") == ordered(sample(range(60)))


def test_restore_replaces_a_table_that_took_the_name_and_can_be_undone(rig):
    rig.create()
    original = rig.insert(sample(range(30)))
    with rig.store.begin() as transaction:
        transaction.drop_table(rig.table())
    rig.create()
    usurped = rig.insert(sample([99]))
    for epoch, ids in [(original, range(30)), (usurped, [99])]:
        with rig.store.begin() as transaction:
            transaction.restore_table("t", epoch)
        rig.restart()
        assert rig.rows() == ordered(sample(ids))
