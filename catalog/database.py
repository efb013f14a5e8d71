"""The SQLite database that is both catalog and log: making, opening and reading it."""

import json
import sqlite3
import zlib
from collections import defaultdict
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from stylobate.catalog import records
from stylobate.catalog.borrowing import Borrowing, Loan
from stylobate.catalog.deletes import NO_DELETES, DeleteVector
from stylobate.catalog.files import ContainerFile, ContainerFiles
from stylobate.catalog.keys import new_data_key
from stylobate.catalog.objects import ObjectMap
from stylobate.catalog.options import StoreOptions
from stylobate.catalog.state import Catalog, ContainerRef, Projection, Table, Version
from stylobate.catalog.wos import EMPTY_WOS, LoggedRows, Wos
from stylobate.errors import CorruptionError, UnsupportedError
from stylobate.runtime.cipher import Cipher

FILE_NAME = "catalog.db"
VERSION = 1


def create(path: Path, store_id: str, options: StoreOptions) -> None:
    database = sqlite3.connect(path, isolation_level=None)
    try:
        database.executescript(resources.files(__package__).joinpath("schema.sql").read_text())
        database.execute("INSERT INTO store VALUES (?, 0, 0, 0)", (store_id,))
        new_data_key(database, options)
    finally:
        database.close()


def connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        database.execute("PRAGMA synchronous = FULL")
        # A short WAL is soon overwritten, which syncs quicker than growing it.
        database.execute("PRAGMA wal_autocheckpoint = 1000")
        database.execute(f"PRAGMA journal_size_limit = {8 << 20}")
    except Exception:
        database.close()
        raise
    return database


def check_version(database: sqlite3.Connection, path: Path) -> None:
    """Call it before reading anything, since a later version may have other tables."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise UnsupportedError(
            f"{path} has format version {version} and this release reads {VERSION}; upgrade"
        )


def pack(cipher: Cipher, record: Any) -> bytes:
    """SQLite has no checksums; zlib's covers the record."""
    return cipher.seal(zlib.compress(json.dumps(record, default=records.to_json).encode(), 1))


def unpack(cipher: Cipher, blob: bytes) -> Any:
    try:
        return json.loads(zlib.decompress(cipher.unseal(blob)))
    except zlib.error as error:
        raise CorruptionError(f"a catalog record is damaged ({error}); restore a backup") from error


def object_key(cipher: Cipher, name: str) -> str:
    return cipher.blind(json.dumps(name))  # A file's name need not be valid UTF-8.


def reseal(database: sqlite3.Connection, old: Cipher, new: Cipher) -> None:
    """Rewrite every record for another cipher. The old bytes may stay in free pages."""
    database.create_function("reseal", 1, lambda blob: new.seal(old.unseal(blob)))
    database.create_function("object_key", 1, lambda blob: object_key(new, unpack(old, blob)[0]))
    database.execute("UPDATE objects SET name = object_key(record)")
    blobs = database.execute(
        "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c"
        " WHERE c.type = 'BLOB' AND t.name <> 'data_key'"
    )
    for table, column in blobs.fetchall():
        database.execute(f"UPDATE {table} SET {column} = reseal({column})")


def load(database: sqlite3.Connection, files: ContainerFiles) -> Catalog:
    epoch, ahm = database.execute("SELECT epoch, ahm FROM store").fetchone()
    cipher = files.disk.cipher
    deletes = _load_deletes(database, cipher)
    refs = _load_refs(database, files, deletes)
    versions: dict[int, list[Version]] = defaultdict(list)
    for table_id, since, blob in database.execute("SELECT * FROM versions ORDER BY 1, 2"):
        record = unpack(cipher, blob)
        versions[table_id].append(Version(since, record and records.parse_table(record)))
    tables = {}
    for table_id, blob, changed_epoch in database.execute("SELECT * FROM tables").fetchall():
        layouts = map(records.parse_projection, unpack(cipher, blob))
        projections = tuple(Projection(layout, tuple(refs[layout.id])) for layout in layouts)
        wos = _load_wos(database, cipher, table_id, deletes.get(table_id, NO_DELETES))
        changed_epoch = max([changed_epoch, *(int(chunk.epochs[-1]) for chunk in wos.chunks)])
        tables[table_id] = Table(
            table_id, tuple(versions[table_id]), projections, wos, changed_epoch
        )
    live = (table.definition for table in tables.values() if table.definition is not None)
    table_ids = {definition.lookup_name: definition.id for definition in live}
    projected_ids = frozenset(id_ for id_, table in tables.items() if len(table.projections) > 1)
    return Catalog(epoch, ahm, tables, table_ids, _load_objects(database, cipher), projected_ids)


def _load_deletes(database: sqlite3.Connection, cipher: Cipher) -> dict[int, DeleteVector]:
    vectors: dict[int, list[DeleteVector]] = defaultdict(list)
    for owner_id, _, blob in database.execute("SELECT * FROM deletes ORDER BY 1, 2"):
        vectors[owner_id].append(DeleteVector.from_bytes(cipher.unseal(blob)))
    return {owner_id: DeleteVector.join(parts) for owner_id, parts in vectors.items()}


def _load_refs(
    database: sqlite3.Connection, files: ContainerFiles, deletes: dict[int, DeleteVector]
) -> dict[int, list[ContainerRef]]:
    """By projection."""
    shared: dict[str, ContainerFile] = {}
    refs = defaultdict(list)
    for ref_id, projection_id, blob in database.execute("SELECT * FROM refs ORDER BY id"):
        record = unpack(files.disk.cipher, blob)
        named = (ContainerFile(files, *each) for each in records.file_records(record))
        file, *lenders = (shared.setdefault(each.name, each) for each in named)
        ref = records.parse_ref(ref_id, record, file, deletes.get(ref_id, NO_DELETES))
        if lenders:
            loans = map(Loan, lenders, (tuple(column_ids) for _, column_ids in record["loans"]))
            ref = replace(ref, borrowing=Borrowing(file, tuple(loans)))
        refs[projection_id].append(ref)
    return refs


def _load_objects(database: sqlite3.Connection, cipher: Cipher) -> dict[str, ObjectMap]:
    objects: dict[str, dict[str, Any]] = defaultdict(dict)
    for kind, _, blob in database.execute("SELECT * FROM objects"):
        name, payload = unpack(cipher, blob)
        objects[kind][name] = payload
    return {kind: ObjectMap(payloads) for kind, payloads in objects.items()}


def _load_wos(
    database: sqlite3.Connection, cipher: Cipher, table_id: int, deletes: DeleteVector
) -> Wos:
    wos = EMPTY_WOS
    query = "SELECT start, epoch, rows FROM wos WHERE table_id = ? ORDER BY start"
    for start, epoch, blob in database.execute(query, (table_id,)):
        if wos is EMPTY_WOS:
            wos = Wos(start, start)
        if start != wos.stop:
            raise CorruptionError("rows are missing from the catalog's log; restore a backup")
        wos = wos.appended(LoggedRows.parse(cipher.unseal(blob)).rows, epoch, len(blob))
    return replace(wos, deletes=deletes)
