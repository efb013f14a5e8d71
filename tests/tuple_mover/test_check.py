import shutil
from dataclasses import replace

import pytest

from stylobate.catalog.state import Edit
from stylobate.errors import CorruptionError, InputError, UnsupportedError
from stylobate.tuple_mover.check import check
from tests.support.stores import ordered, sample

ROWS = ordered(sample(range(30)))


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 0x10
    path.write_bytes(data)


def test_a_flipped_byte_anywhere_is_found_and_never_read_as_data(rig):
    for name in ("t", "other"):
        rig.create(name)
        rig.insert(ROWS, name)
    (ref,) = rig.refs()
    path = ref.file.path
    for offset in range(ref.file.size_bytes):
        flip(path, offset)
        with pytest.raises((CorruptionError, UnsupportedError)):
            ref.file.copies[0].verify()
        if offset % 50 == 0:
            rig.restart()
            with pytest.raises((CorruptionError, UnsupportedError)):
                rig.rows()
            assert rig.rows("other") == ROWS
            assert [(found.path, found.is_repaired) for found in check(rig.mover, repair=True)] == [
                (str(path), False)
            ]
        flip(path, offset)
    assert check(rig.mover) == []


def test_ksafe_needs_a_buddy_directory(open_rig, tmp_path):
    rig = open_rig(buddy_dir=tmp_path / "buddy")
    rig.create("safe", ksafe=1)
    rig.insert(ROWS, "safe")
    rig.close()
    rig = open_rig()
    assert rig.rows("safe") == ROWS
    with pytest.raises(InputError, match="buddy_dir"):
        rig.insert(sample([1]), "safe")
    with pytest.raises(InputError, match="buddy_dir"):
        rig.create(ksafe=1)


@pytest.mark.parametrize("damage", ["flipped", "missing", "folder"])
def test_the_buddy_serves_and_repairs(open_rig, tmp_path, damage):
    rig = open_rig(buddy_dir=tmp_path / "buddy")
    rig.create(ksafe=1)
    rig.insert(ROWS)
    rig.close()
    (path,) = rig.files()
    sound = path.read_bytes()
    if damage == "flipped":
        flip(path, 40)
    else:
        path.unlink() if damage == "missing" else shutil.rmtree(path.parent)
    rig.restart()
    assert rig.rows() == ROWS
    assert [finding.path for finding in check(rig.mover)] == [str(path)]
    rig.mover.upkeep.mend_buddies()
    assert path.read_bytes() == sound
    rig.refs()[0].file.copies[1].path.unlink()
    assert [finding.is_repaired for finding in check(rig.mover, repair=True)] == [True]
    assert check(rig.mover) == []


def test_a_damaged_projection_is_rebuilt_from_the_super_projection(rig):
    rig.create()
    rig.project()
    rig.insert(ROWS)
    rig.refs(1)[0].file.path.unlink()
    assert [(f.projection, f.is_repaired) for f in check(rig.mover, repair=True)] == [
        ("by_group", True)
    ]
    rig.restart()
    assert check(rig.mover) == [] and rig.rows() == ROWS


def test_projections_that_disagree_are_found_and_stop_deletes(rig):
    table = rig.create()
    rig.project()
    rig.insert(ROWS)
    rig.create("other")
    rig.insert([(id_, 9, note) for id_, _, note in ROWS], "other")

    def with_wrong_rows(state, epoch):
        other = state.projections[1]
        wrong = replace(rig.refs(name="other")[0], id=rig.store.log.new_id())
        return state.with_projection(other.replacing(other.refs, [wrong]))

    rig.store.log.commit(Edit({table.id: with_wrong_rows}))
    with pytest.raises(CorruptionError, match="nothing was deleted"):
        rig.delete("id", "=", 1)
    assert ["differ" in finding.problem for finding in check(rig.mover, repair=True)] == [True]
    assert rig.rows() == ROWS
