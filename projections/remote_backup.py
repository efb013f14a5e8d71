"""Backup to an S3-compatible store, and restore from it. The objects are a folder backup's files.

An object appears whole or not at all, and the catalog goes last, so a reader always finds a whole
snapshot. The containers of the catalog that is replaced stay until the next backup, so that
queries which are reading them can finish.
"""

import json
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stylobate.catalog import database
from stylobate.catalog.directory import BACKUP_MARK_NAME
from stylobate.catalog.files import FOLDER_NAME, ContainerFile
from stylobate.catalog.options import StoreOptions
from stylobate.catalog.state import files_of
from stylobate.catalog.storage import Storage
from stylobate.errors import InputError
from stylobate.projections import backup as local
from stylobate.projections.backup import BackupReport
from stylobate.runtime.cancel import CancelToken
from stylobate.runtime.disk import Disk
from stylobate.runtime.folders import Folder

_PUBLISHED_NAME = "published.json"  # The containers that the last finished backup named.
_UPLOADS_MAX = 4
_running = threading.Lock()  # Only one daemon has the store's id, so this excludes all others.


class RemoteContainers(Disk):
    """A disk that finds every container elsewhere, by its name."""

    def __init__(self, fetch: Callable[[str, int, int], bytes]) -> None:
        super().__init__()
        self.fetch = fetch

    def read(self, path: Path, offset: int, size_bytes: int) -> bytes:
        return self.fetch(path.name, offset, size_bytes)


def backup(storage: Storage, dest: Folder, cancel: CancelToken) -> BackupReport:
    """Back up the last epoch, with its history, while reads and writes go on."""

    def upload(file: ContainerFile) -> None:
        cancel.check()
        file.container.verify()
        dest.write(
            f"{FOLDER_NAME}/{file.name}", b"".join(storage.disk.sealed(file.path, file.chunks()))
        )

    with _running, storage.pinned():
        replaced = _claim(dest, storage.id)
        with storage.log.reading() as (reader, pin):
            catalog, catalog_bytes = pin.catalog, reader.serialize()
        files = files_of(catalog.refs())
        present = dest.sizes(FOLDER_NAME)
        missing = [
            file for file in files.values() if present.get(file.name) != file.copies[0].stored_bytes
        ]
        with ThreadPoolExecutor(_UPLOADS_MAX, "stylobate-upload") as uploads:
            list(uploads.map(upload, missing))
        dest.write(database.FILE_NAME, catalog_bytes)
        dest.write(_PUBLISHED_NAME, json.dumps(list(files)).encode())
        for name in present.keys() - files.keys() - replaced:
            dest.remove(f"{FOLDER_NAME}/{name}")
    copied_bytes = sum(file.size_bytes for file in missing)
    return BackupReport(catalog.epoch, len(missing), len(files) - len(missing), copied_bytes)


def restore(source: Folder, data_dir: Path, options: StoreOptions | None = None) -> BackupReport:
    """Make a new store from a backup, in a directory that holds none."""
    disk = RemoteContainers(lambda name, *part: source.read_range(f"{FOLDER_NAME}/{name}", *part))
    with tempfile.TemporaryDirectory(prefix="stylobate-") as directory:
        Path(directory, database.FILE_NAME).write_bytes(read_catalog(source))
        Path(directory, BACKUP_MARK_NAME).write_bytes(source.read(BACKUP_MARK_NAME))
        return local.restore(Path(directory), data_dir, options, disk)


def read_catalog(source: Folder) -> bytes:
    if not source.sizes().keys() >= {BACKUP_MARK_NAME, database.FILE_NAME}:
        raise InputError(f"{source} does not hold a finished Stylobate backup")
    return source.read(database.FILE_NAME)


def _claim(dest: Folder, store_id: str) -> set[str]:
    """Gives the containers that readers of the backup may be using."""
    names, claim = dest.sizes(), json.dumps({"store": store_id}).encode()
    if BACKUP_MARK_NAME in names:
        if dest.read(BACKUP_MARK_NAME) != claim:
            raise InputError(f"{dest} holds a backup of another store; choose another prefix")
    elif names:
        raise InputError(f"{dest} is neither empty nor a backup of this store")
    else:
        dest.make()
        dest.write(BACKUP_MARK_NAME, claim)
    return set(json.loads(dest.read(_PUBLISHED_NAME))) if _PUBLISHED_NAME in names else set()
