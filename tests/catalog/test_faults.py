"""Each operation is cut short at every one of its steps, in each way that a disk fails."""

import shutil
from contextlib import suppress
from itertools import count

import pytest

from stylobate.errors import StorageError
from stylobate.tuple_mover.check import check
from tests.support.faulty_disk import FaultyDisk, PowerLoss
from tests.support.stores import ID, Rig, ordered, sample

STORED = range(3, 53)
# What to do, and the ids that the table holds afterwards.
OPERATIONS = {
    "insert": (lambda rig: rig.insert(sample([99])), [*STORED, 99]),
    "load": (lambda rig: rig.insert(sample(range(53, 80))), range(3, 80)),
    "delete": (lambda rig: rig.delete("id", ">", 40), range(3, 41)),
    "moveout": (lambda rig: rig.mover.moveout(), STORED),
    "mergeout": (lambda rig: rig.mover.mergeout(), STORED),
    "purge": (lambda rig: rig.mover.purge(), STORED),
    "fill": (lambda rig: rig.project("by_id", (ID,), (ID,)), STORED),
}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("prepared"))
    rig.create()
    rig.project()
    for ids in (range(0, 48, 2), range(1, 48, 2), range(48, 53)):
        rig.insert(sample(ids))
    rig.delete("id", "<", 3)
    rig.store.make_ahm_now()
    rig.close()
    return rig.directory


def attempts(prepared, tmp_path, operation, fault):
    """The rig, its disk and the error (if any), for a fault at each step in turn."""
    for step in count():
        disk = FaultyDisk()
        rig = Rig(shutil.copytree(prepared, tmp_path / str(step)), disk)
        first_step, failure = disk.step_count, None
        with disk.failing(step, fault):
            try:
                OPERATIONS[operation][0](rig)
            except (PowerLoss, StorageError) as error:
                failure = error
        is_past_the_end = disk.step_count - first_step <= step
        assert step >= 3 or not is_past_the_end
        yield rig, disk, failure
        with suppress(PowerLoss):
            rig.close()
        if is_past_the_end:
            return


def assert_recovers(directory, operation, is_acknowledged):
    rig = Rig(directory)
    after = ordered(sample(OPERATIONS[operation][1]))
    assert rig.rows() in ([after] if is_acknowledged else [after, ordered(sample(STORED))])
    assert check(rig.mover) == []
    rig.close()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_power_loss_keeps_every_acknowledged_row(prepared, tmp_path, operation):
    for rig, disk, failure in attempts(prepared, tmp_path, operation, "power"):
        survivors = disk.survivors(rig.directory, rig.directory.with_suffix(".cut"))
        assert_recovers(survivors, operation, failure is None)


@pytest.mark.parametrize("operation", ["insert", "load", "mergeout"])
def test_a_full_disk_changes_nothing_and_writes_resume(prepared, tmp_path, operation):
    failure_count = 0
    for rig, _, failure in attempts(prepared, tmp_path, operation, "full"):
        if failure is not None:
            failure_count += 1
            assert failure.sqlstate == "53100"
            assert rig.rows() == ordered(sample(STORED))
            rig.store.log.collect_files()
            assert set(rig.files()) == {ref.file.path for ref in (*rig.refs(0), *rig.refs(1))}
            OPERATIONS[operation][0](rig)
        assert rig.rows() == ordered(sample(OPERATIONS[operation][1]))
    assert failure_count


@pytest.mark.parametrize("operation", ["insert", "load", "moveout"])
def test_a_failed_fsync_stops_writes_but_not_reads(prepared, tmp_path, operation):
    failure_count = 0
    for rig, disk, failure in attempts(prepared, tmp_path, operation, "fsync"):
        if failure is not None:
            failure_count += 1
            with pytest.raises(StorageError, match="writes are stopped"):
                rig.insert(sample([1]))
            assert rig.rows() == ordered(sample(STORED))
            rig.close()
            survivors = disk.survivors(rig.directory, rig.directory.with_suffix(".cut"))
            assert_recovers(survivors, operation, is_acknowledged=False)
    assert failure_count
