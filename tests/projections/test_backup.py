import pytest

from stylobate.errors import CorruptionError, InputError, StorageError
from stylobate.projections.backup import backup, restore
from stylobate.tuple_mover.check import check
from tests.support.stores import ordered, sample


def test_backups_are_incremental_and_restore_everything(open_rig, tmp_path):
    rig = open_rig(buddy_dir=tmp_path / "buddy")
    rig.create(ksafe=1)
    rig.project()
    loaded = rig.insert(sample(range(30)))
    assert backup(rig.store, tmp_path / "backup").files_copied == 2
    rig.insert(sample(range(30, 60)))
    rig.insert(sample([60]))
    rig.delete("id", "<", 5)
    report = backup(rig.store, tmp_path / "backup")
    assert (report.files_copied, report.files_kept) == (2, 2)
    rig.mover.mergeout()
    backup(rig.store, tmp_path / "backup")
    assert len(list((tmp_path / "backup/containers").iterdir())) == len(rig.files())
    restore(tmp_path / "backup", tmp_path / "restored", rig.options)
    restored = open_rig(tmp_path / "restored", buddy_dir=tmp_path / "buddy")
    assert restored.rows() == ordered(sample(range(5, 61)))
    assert restored.rows(epoch=loaded) == ordered(sample(range(30)))
    assert check(restored.mover) == check(rig.mover) == []


def test_backup_and_restore_overwrite_nothing_and_spread_no_damage(rig, open_rig, tmp_path):
    rig.create()
    rig.insert(sample(range(30)))
    dest = tmp_path / "backup"
    backup(rig.store, dest)
    other = open_rig(tmp_path / "other")
    with pytest.raises(InputError, match="another store"):
        backup(other.store, dest)
    other.close()
    with pytest.raises(InputError, match="neither empty"):
        backup(rig.store, other.directory)
    with pytest.raises(InputError, match="already holds a store"):
        restore(dest, other.directory)
    with pytest.raises(StorageError, match="is a backup"):
        open_rig(dest)
    rig.insert(sample(range(30, 60)))
    damaged = rig.refs()[1].file.path
    damaged.write_bytes(damaged.read_bytes()[::-1])
    with pytest.raises(CorruptionError, match=str(damaged)):
        backup(rig.store, dest)
    restore(dest, tmp_path / "restored")
    assert open_rig(tmp_path / "restored").rows() == ordered(sample(range(30)))
