"""Online, incremental backup to a folder, and restore from it.

A backup is a catalog and the containers that it names. Containers never change, so a later
backup to the same folder copies only the new ones. The catalog is replaced last, so an
interrupted backup leaves the previous one whole.
"""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from stylobate.catalog import database, keys
from stylobate.catalog.directory import (
    BACKUP_MARK_NAME,
    LOCK_NAME,
    MARK_NAME,
    damaged_catalog,
    lock_directory,
)
from stylobate.catalog.files import FOLDER_NAME, FileCopy
from stylobate.catalog.options import StoreOptions
from stylobate.catalog.records import file_records
from stylobate.catalog.state import files_of
from stylobate.catalog.storage import Storage
from stylobate.errors import CorruptionError, InputError, StorageError
from stylobate.runtime.cancel import CancelToken
from stylobate.runtime.cipher import Cipher
from stylobate.runtime.disk import Disk


class BackupReport(NamedTuple):
    epoch: int
    files_copied: int
    files_kept: int
    bytes_copied: int


def backup(storage: Storage, dest: Path, cancel: CancelToken | None = None) -> BackupReport:
    """Back up the last epoch, with its history, while reads and writes go on."""
    dest = dest.absolute()
    if dest.resolve().is_relative_to(storage.directory.resolve()):
        raise InputError(f"{dest} is inside the data directory; back up to another place")
    disk = Disk()  # Its own, so that a failing backup disk does not stop the store's writes.
    disk.cipher = storage.disk.cipher
    folder, draft = dest / FOLDER_NAME, dest / "catalog.draft"
    _claim(disk, dest, storage.id)
    with _locked(dest), storage.pinned():
        with storage.log.reading() as (reader, pin):
            catalog = pin.catalog
            _copy_catalog(disk, reader, draft)
        files = files_of(catalog.refs())
        disk.make_folder(folder)
        present = {path.name: path.stat().st_size for path in folder.iterdir()}
        missing = [
            file for file in files.values() if present.get(file.name) != file.copies[0].stored_bytes
        ]
        for file in missing:
            if cancel is not None:
                cancel.check()
            _copy_container(disk, file.chunks(), file.copies[0], folder / file.name)
        disk.sync(folder)
        disk.rename(draft, dest / database.FILE_NAME)
        disk.sync(dest)
        for name in present.keys() - files.keys():
            disk.remove(folder / name)
    copied_bytes = sum(file.size_bytes for file in missing)
    return BackupReport(catalog.epoch, len(missing), len(files) - len(missing), copied_bytes)


def restore(
    source: Path,
    data_dir: Path,
    options: StoreOptions | None = None,
    source_disk: Disk | None = None,
) -> BackupReport:
    """Make a new store from a backup, in a directory that holds none.

    It gets a new id, so that it cannot disturb the original's buddy copies or backups. With a key
    file it is encrypted under a new data key. Either key file may open the backup.
    """
    source, data_dir, disk = source.absolute(), data_dir.absolute(), Disk()
    options, source_disk = options or StoreOptions(), source_disk or Disk()
    source_catalog = source / database.FILE_NAME
    if not ((source / BACKUP_MARK_NAME).is_file() and source_catalog.is_file()):
        raise InputError(f"{source} does not hold a finished Stylobate backup")
    folder, draft = data_dir / FOLDER_NAME, data_dir / "catalog.draft"
    disk.make_folder(data_dir)
    with _locked(data_dir):
        if any((data_dir / name).exists() for name in (database.FILE_NAME, MARK_NAME)):
            raise InputError(f"{data_dir} already holds a store; restore into an empty directory")
        try:
            uri = f"{source_catalog.as_uri()}?immutable=1"
            with closing(sqlite3.connect(uri, uri=True)) as reader:
                database.check_version(reader, source_catalog)
                records = reader.execute("SELECT record FROM refs").fetchall()
                source_disk.cipher = keys.find_cipher(reader, options, source)
                _copy_as_new_store(disk, reader, source_disk.cipher, draft, options)
        except sqlite3.Error as error:
            raise damaged_catalog(source_catalog, error) from error
        refs = (database.unpack(source_disk.cipher, record) for (record,) in records)
        sizes = {name: size_bytes for ref in refs for name, size_bytes, _ in file_records(ref)}
        disk.make_folder(folder)
        for name, size_bytes in sizes.items():
            original = FileCopy(source_disk, source / FOLDER_NAME / name, size_bytes)
            _copy_container(disk, original.chunks(), original, folder / name)
        disk.sync(folder)
        disk.rename(draft, data_dir / database.FILE_NAME)
        disk.sync(data_dir)
    with closing(Storage(data_dir, options, disk)) as storage:
        for file in files_of(storage.log.current.refs()).values():
            for buddy in file.copies[1:]:
                storage.files.mend(file, buddy)
        return BackupReport(storage.last_epoch, len(sizes), 0, sum(sizes.values()))


def _claim(disk: Disk, dest: Path, store_id: str) -> None:
    mark = dest / BACKUP_MARK_NAME
    disk.make_folder(dest)
    claim = json.dumps({"store": store_id}).encode()
    if mark.exists():
        if mark.read_bytes() != claim:
            raise InputError(f"{dest} holds a backup of another store; choose another folder")
    elif {path.name for path in dest.iterdir()} - {"lost+found", LOCK_NAME}:
        raise InputError(f"{dest} is neither empty nor a backup of this store")
    else:
        disk.replace_file(mark, [claim])


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = lock_directory(path)
    try:
        yield
    finally:
        os.close(descriptor)


def _copy_catalog(disk: Disk, reader: sqlite3.Connection, draft: Path) -> None:
    disk.write_file(draft, [])
    try:
        with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
            reader.backup(copy)
    except sqlite3.OperationalError as error:
        raise StorageError(f"cannot write {draft}: {error}") from error
    disk.sync(draft)


def _copy_as_new_store(
    disk: Disk, reader: sqlite3.Connection, cipher: Cipher, draft: Path, options: StoreOptions
) -> None:
    """Gives `disk` the new cipher. The work is done in memory, so no old record is written."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as memory:
        reader.backup(memory)
        memory.execute("UPDATE store SET id = ?", (secrets.token_hex(8),))
        disk.cipher = keys.new_data_key(memory, options)
        if cipher.is_on or disk.cipher.is_on:
            database.reseal(memory, cipher, disk.cipher)
            memory.executescript("PRAGMA temp_store = MEMORY; VACUUM")
        _copy_catalog(disk, memory, draft)
    with closing(sqlite3.connect(draft)) as copy:
        copy.execute("PRAGMA journal_mode = WAL")


def _copy_container(disk: Disk, chunks: Iterable[bytes], source: FileCopy, target: Path) -> None:
    """A file under its final name has been verified."""
    draft = target.with_suffix(".draft")
    disk.write_file(draft, disk.sealed(draft, chunks))
    try:
        FileCopy(disk, draft, source.size_bytes).verify()
    except CorruptionError as error:
        disk.remove(draft)
        raise CorruptionError(str(error).replace(str(draft), str(source.path))) from error
    disk.rename(draft, target)
