import gzip
import os
import random
import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stylobate.catalog.keys import KeyFileError
from stylobate.catalog.options import StoreOptions
from stylobate.errors import CorruptionError
from stylobate.projections.backup import restore
from stylobate.runtime.memory import MemoryBudget
from stylobate.runtime.scratch import ScratchFile, ScratchSpace
from tests.support.engine import Database, key_file, sqlstate_of

MARKER = "qz7planted9xk"
EVERYTHING = f"SELECT * FROM {MARKER}_view ORDER BY ALL"


def plant(database):
    """In containers, the WOS, deletes, a partition, a default, names and a view's text."""
    database.run(f"""
        CREATE TABLE {MARKER} (a VARCHAR, {MARKER} VARCHAR DEFAULT '{MARKER}') PARTITION BY a;
        INSERT INTO {MARKER} SELECT '{MARKER}', '{MARKER}' || md5(i::VARCHAR) FROM range(9000) t(i);
        ALTER TABLE {MARKER} ADD COLUMN c VARCHAR DEFAULT '{MARKER}';
        INSERT INTO {MARKER} (a) VALUES ('{MARKER}'), ('gone');
        DELETE FROM {MARKER} WHERE a = 'gone' OR {MARKER} LIKE '%00';
        CREATE VIEW {MARKER}_view AS SELECT *, '{MARKER}' FROM {MARKER};
        CREATE USER {MARKER}
    """)
    return database.rows(EVERYTHING)


def files_with_marker(*folders):
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {path.suffix for path in paths if MARKER.encode() in path.read_bytes()}


def scratch_contents(folder):
    """Temporary files have no name, so they are found by their descriptors."""
    contents = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            target = os.readlink(link)
            if target.startswith(str(folder)) and target.endswith("(deleted)"):
                contents.append(link.read_bytes())
    return contents


def test_a_marker_is_nowhere_in_an_encrypted_store_or_its_backup(tmp_path):
    plain = Database(tmp_path / "plain")
    rows = plant(plain)
    plain.run(f"FROM backup_store('{tmp_path}/plain-backup')")
    plain.close()
    assert {".db", ".ros"} <= files_with_marker(tmp_path / "plain")

    options = StoreOptions(key_file=key_file(tmp_path, "key"))
    database = Database(tmp_path / "data", options)
    assert plant(database) == rows
    for copied in (1, 0):
        assert database.value(f"SELECT files_copied FROM backup_store('{tmp_path}/b')") == copied
    assert not files_with_marker(tmp_path / "data", tmp_path / "b")
    database.restart()
    assert database.rows(EVERYTHING) == rows
    assert MARKER in database.run("FROM sys.commits")["table_name"].to_pylist()
    assert database.rows("FROM check_store()") == []
    database.close()

    # A restore encrypts, changes the data key, or decrypts.
    with pytest.raises(KeyFileError, match="is encrypted"):
        restore(tmp_path / "b", tmp_path / "none")
    new_key = key_file(tmp_path, "new")
    for name, source, key in (
        ("1", "plain-backup", new_key),
        ("2", "b", new_key),
        ("3", "b", None),
    ):
        changed = StoreOptions(key_file=key, old_key_file=options.key_file)
        restore(tmp_path / source, tmp_path / name, changed)
        assert bool(files_with_marker(tmp_path / name)) == (key is None)
        restored = Database(tmp_path / name, replace(changed, old_key_file=None))
        assert restored.rows(EVERYTHING) == rows
        restored.run(f"DROP VIEW {MARKER}_view")
        restored.restart()
        assert sqlstate_of(restored.session, EVERYTHING) == "42P01"
        restored.close()


def test_wrong_keys_are_refused_and_a_changed_key_is_gone(tmp_path):
    old, new, data = key_file(tmp_path, "old"), key_file(tmp_path, "new"), tmp_path / "data"
    database = Database(data, StoreOptions(key_file=old))
    database.run("CREATE TABLE t AS SELECT 7")
    with database.engine.store.log.reading() as (reader, _):
        [(sealed_under_old,)] = reader.execute("SELECT sealed FROM data_key").fetchall()
    database.close()
    for key, message in (
        (None, "is encrypted"),
        (new, "wrong key"),
        (tmp_path / "x", "cannot read"),
    ):
        with pytest.raises(KeyFileError, match=message):
            Database(data, StoreOptions(key_file=key))

    database = Database(data, StoreOptions(key_file=new, old_key_file=old))
    assert not any(sealed_under_old in path.read_bytes() for path in data.glob("catalog.db*"))
    database.close()
    with pytest.raises(KeyFileError, match="wrong key"):
        Database(data, StoreOptions(key_file=old))
    database = Database(data, StoreOptions(key_file=new))
    assert database.value("FROM t") == 7
    database.close()

    Database(tmp_path / "plain").close()
    with pytest.raises(KeyFileError, match="is not encrypted"):
        Database(tmp_path / "plain", StoreOptions(key_file=new))
    new.write_text("short")
    with pytest.raises(KeyFileError, match="random bytes"):
        Database(tmp_path / "fresh", StoreOptions(key_file=new))
    old.chmod(0o644)
    with pytest.raises(KeyFileError, match="chmod 600"):
        Database(tmp_path / "fresh", StoreOptions(key_file=old))


def test_damage_to_an_encrypted_container_is_named_or_mended(tmp_path):
    options = StoreOptions(key_file=key_file(tmp_path, "key"), buddy_dir=tmp_path / "buddy")
    database = Database(tmp_path / "data", options)
    for name, clause in (("safe", "KSAFE 1"), ("lone", "")):
        database.run(f"CREATE TABLE {name} {clause} AS SELECT hash(i) AS h FROM range(40000) t(i)")
    expected = database.value("SELECT bit_xor(h) FROM safe")
    for path in (tmp_path / "data" / "containers").iterdir():
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    database.restart()
    assert database.value("SELECT bit_xor(h) FROM safe") == expected
    with pytest.raises(CorruptionError, match=r"container .*\.ros"):
        database.run("SELECT bit_xor(h) FROM lone")
    database.run("DROP TABLE lone; FROM check_store(true)")
    assert database.rows("FROM check_store() WHERE table_name = 'safe'") == []
    database.close()


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_uploads_are_held_encrypted_and_load_whole(tmp_path, is_encrypted):
    key = key_file(tmp_path, "key") if is_encrypted else None
    database = Database(tmp_path / "data", StoreOptions(MemoryBudget(64 << 20), key_file=key))
    database.run("CREATE TABLE t (a VARCHAR)")
    values = [MARKER + secrets.token_hex(50) for _ in range(20_000)]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"a": values}), sink, compression="none", row_group_size=3000)
    parquet = sink.getvalue().to_pybytes()
    held = []

    class Channel:
        def __init__(self, data):
            self.data = data

        def receive(self, **_):
            yield self.data
            held.extend(scratch_contents(tmp_path))

    uploads = (("csv", "\n".join(values).encode()), ("parquet", gzip.compress(parquet, 1)))
    for format_, data in uploads:
        database.session.execute(f"COPY t FROM STDIN (FORMAT {format_})", (), Channel(data))
    assert held and any(MARKER.encode() in content for content in held) != is_encrypted
    database.run("UPDATE t SET a = a || '!'")
    assert sorted(database.rows("FROM t")) == sorted((value + "!",) for value in values * 2)
    assert scratch_contents(tmp_path) == []
    database.close()


def test_an_encrypted_scratch_file_reads_back_from_any_offset(tmp_path):
    chance = random.Random(1)
    for size_bytes in (0, 1, 16_384, 16_385, 3 << 20):
        content = chance.randbytes(size_bytes)
        file = ScratchFile(ScratchSpace(tmp_path, is_encrypted=True), room_bytes=0)
        for start in range(0, size_bytes, 70_001):
            file.write(content[start : start + 70_001])
        with file.open() as reader:
            assert reader.size() == size_bytes
            for _ in range(30):
                start, count = chance.randint(0, size_bytes), chance.randint(0, 50_000)
                assert reader.read_at(count, start) == content[start : start + count]
        file.close()
