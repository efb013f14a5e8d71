import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from stylobate.catalog.state import Edit
from stylobate.errors import CorruptionError, StorageError, UnsupportedError
from tests.support.faulty_disk import FaultyDisk
from tests.support.stores import ordered, read, sample

WRITERS = """
import os, sys, threading
from pathlib import Path
from tests.support.stores import Rig, sample
rig = Rig(Path(sys.argv[1]), moveout_rows=10)
rig.mover.start()
def write(start):
    for id_ in range(start, start + 100_000):
        rig.insert(sample([id_]))
        os.write(1, b"%d\\n" % id_)
        rig.store.mover_wanted.set()
for start in range(4):
    threading.Thread(target=write, args=(start * 100_000,)).start()
"""


def test_kill_under_concurrent_writers_keeps_every_acknowledged_row(rig):
    rig.create()
    rig.project()
    rig.close()
    command = [sys.executable, "-c", WRITERS, rig.directory]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]
    ) as writers:
        acknowledged = [int(writers.stdout.readline()) for _ in range(400)]
        writers.kill()
        acknowledged += map(int, writers.stdout)
    rig.restart()
    ids = [row[0] for row in rig.rows()]
    assert set(acknowledged) <= set(ids)
    assert len(set(ids)) == len(ids) <= len(acknowledged) + 4


@pytest.mark.parametrize("damage", ["lost", "flipped"])
def test_a_bad_wal_is_refused_and_no_container_is_deleted(rig, open_rig, tmp_path, damage):
    rig.create()
    rig.restart()
    rig.insert(sample(range(30)))
    crashed = shutil.copytree(
        rig.directory, tmp_path / "crashed", ignore=shutil.ignore_patterns("*-shm")
    )
    wal = crashed / "catalog.db-wal"
    sound = wal.read_bytes()
    if damage == "lost":
        wal.unlink()
    else:
        wal.write_bytes(sound[:100] + bytes([sound[100] ^ 1]) + sound[101:])
    with pytest.raises(CorruptionError, match="ends at epoch 1 but epoch 2 was committed"):
        open_rig(crashed)
    assert len(list((crashed / "containers").iterdir())) == 1
    repaired = shutil.copytree(
        crashed, tmp_path / "repaired", ignore=shutil.ignore_patterns("*-shm")
    )
    (repaired / wal.name).write_bytes(sound)
    assert open_rig(repaired).rows() == ordered(sample(range(30)))
    (crashed / "high-water").unlink()
    accepted = open_rig(crashed)
    assert accepted.rows() == []
    for age_seconds, file_count in [(60, 1), (-1, 0)]:
        accepted.store.files.expire_quarantine(age_seconds)
        assert len(list((crashed / "quarantine").iterdir())) == file_count


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("UPDATE wos SET rows = zeroblob(length(rows))", CorruptionError),
        ("UPDATE deletes SET vector = substr(vector, 1, length(vector) - 1)", CorruptionError),
        ("UPDATE refs SET record = substr(record, 2)", CorruptionError),
        ("UPDATE store SET id = 'another'", CorruptionError),
        ("DROP TABLE tables", CorruptionError),
        ("PRAGMA user_version = 99", UnsupportedError),
    ],
)
def test_a_damaged_or_newer_catalog_is_refused(rig, statement, error):
    rig.create()
    rig.insert(sample(range(30)))
    rig.insert(sample([30]))
    rig.delete("id", "=", 1)
    rig.close()
    with closing(sqlite3.connect(rig.directory / "catalog.db", isolation_level=None)) as database:
        database.execute(statement)
    with pytest.raises(error):
        rig.restart()
    assert len(rig.files()) == 1


def test_no_catalog_is_created_beside_containers(rig):
    rig.create()
    rig.insert(sample(range(30)))
    rig.close()
    for name in ("catalog.db", "high-water"):
        (rig.directory / name).unlink()
    with pytest.raises(CorruptionError, match="missing"):
        rig.restart()


def test_one_directory_opens_once(rig, open_rig):
    with pytest.raises(StorageError, match="in use"):
        open_rig(rig.directory)


def test_a_clean_stop_leaves_little_besides_containers(rig):
    rig.create()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda id_: rig.insert(sample(range(id_, id_ + 10))), range(100)))
    rig.mover.moveout()
    rig.close()
    assert sum(path.stat().st_size for path in rig.directory.iterdir() if path.is_file()) < 24_000


def test_queued_commits_share_one_write_and_fail_together(open_rig):
    disk = FaultyDisk()
    log = open_rig(disk=disk).store.log
    tickets = [log.submit(Edit()) for _ in range(3)]
    with disk.failing(0, "full"):
        for ticket in tickets:
            with pytest.raises(StorageError, match="full"):
                log.wait(ticket)
    tickets, first_step = [log.submit(Edit()) for _ in range(10)], disk.step_count
    assert [log.wait(ticket) for ticket in tickets] == list(range(1, 11))
    assert disk.step_count - first_step == 3


def test_a_view_keeps_its_files_until_it_is_closed(rig):
    rig.create()
    for start in (0, 20):
        rig.insert(sample(range(start, start + 20)))
    view = rig.store.view()
    rig.mover.mergeout()
    assert len(rig.files()) == 3
    assert read(view) == ordered(sample(range(40)))
    view.close()
    rig.store.log.collect_files()
    assert len(rig.files()) == 1


def test_thousands_of_small_inserts_are_a_few_chunks(rig):
    table = rig.create()
    rig.insert(sample([1]))
    wos = rig.store.log.current.tables[table.id].wos
    for epoch in range(3000):
        wos = wos.appended(wos.tail[0].rows, epoch, 1)
        assert len(wos.sealed) <= 3
    assert sum(source.container.row_count for source in wos.sources()) == 3001


def test_a_slow_file_holds_up_no_other_table(rig, monkeypatch):
    for name in ("t", "slow"):
        rig.create(name)
        rig.insert(sample(range(30)), name)
    rig.restart()
    slow_path, read_file = rig.refs(name="slow")[0].file.path, rig.store.disk.read
    is_reading, may_finish = threading.Event(), threading.Event()

    def read_slowly(path, *part):
        if path == slow_path:
            is_reading.set()
            assert may_finish.wait(10)
        return read_file(path, *part)

    monkeypatch.setattr(rig.store.disk, "read", read_slowly)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(rig.rows, "slow")
        assert is_reading.wait(10)
        rows = rig.rows()
        may_finish.set()
        assert slow.result() == rows == ordered(sample(range(30)))
