"""An encrypted store's data key, which its catalog holds sealed under the key file's key.

So a backup carries its own key, and changing the key file rewrites one record.
"""

import hashlib
import secrets
import sqlite3
import stat
from pathlib import Path

from stylobate.catalog.options import StoreOptions
from stylobate.errors import CorruptionError, InputError
from stylobate.runtime.cipher import KEY_BYTES, PLAIN, AesCipher, Cipher
from stylobate.runtime.disk import Disk

_KEY_FILE_BYTES_MAX = 4096


class KeyFileError(InputError):
    sqlstate = "F0000"


def _read_key_file(path: Path) -> Cipher:
    try:
        with path.open("rb") as file:
            secret = file.read(_KEY_FILE_BYTES_MAX + 1).strip()  # An editor may add a line end.
        is_public = path.stat().st_mode & stat.S_IROTH
    except OSError as error:
        raise KeyFileError(f"cannot read the key file {path}: {error.strerror}") from None
    if is_public:
        raise KeyFileError(f"every user can read the key file {path}; run chmod 600 on it")
    if not KEY_BYTES <= len(secret) <= _KEY_FILE_BYTES_MAX:
        raise KeyFileError(
            f"{path} must hold {KEY_BYTES} to {_KEY_FILE_BYTES_MAX} random bytes; "
            "make it with `openssl rand -hex 32`"
        )
    return AesCipher(hashlib.sha256(secret).digest())


def new_data_key(database: sqlite3.Connection, options: StoreOptions) -> Cipher:
    """Give a catalog that is being made a key of its own, or none without a key file."""
    database.execute("DROP TABLE IF EXISTS data_key")
    if options.key_file is None:
        return PLAIN
    key = secrets.token_bytes(KEY_BYTES)
    sealed = _read_key_file(options.key_file).seal(key)
    database.execute("CREATE TABLE data_key (sealed BLOB)")
    database.execute("INSERT INTO data_key VALUES (?)", (sealed,))
    return AesCipher(key)


def find_cipher(database: sqlite3.Connection, options: StoreOptions, place: Path) -> Cipher:
    """The cipher of the store or backup at `place`, by either key file."""
    found = _unseal_data_key(database, options, place)
    return PLAIN if found is None else AesCipher(found[0])


def unlock(database: sqlite3.Connection, options: StoreOptions, place: Path, disk: Disk) -> Cipher:
    """A store's cipher. From then on only `key_file` opens it, and `old_key_file` does not."""
    found = _unseal_data_key(database, options, place)
    if (found is None) != (options.key_file is None):
        raise KeyFileError(
            f"{place} is {'not ' * (found is None)}encrypted, but key_file is "
            f"{'not ' * (options.key_file is None)}set; to change that, back the store up and "
            "restore it to a new directory"
        )
    if found is None or options.key_file is None:
        return PLAIN
    key, opened_by = found
    if opened_by != options.key_file:
        sealed = _read_key_file(options.key_file).seal(key)
        database.execute("PRAGMA secure_delete = ON")
        with disk.transaction(database):
            database.execute("UPDATE data_key SET sealed = ?", (sealed,))
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    return AesCipher(key)


def _unseal_data_key(
    database: sqlite3.Connection, options: StoreOptions, place: Path
) -> tuple[bytes, Path] | None:
    if not database.execute("SELECT 1 FROM sqlite_schema WHERE name = 'data_key'").fetchall():
        return None
    rows = database.execute("SELECT sealed FROM data_key").fetchall()
    paths = [path for path in (options.key_file, options.old_key_file) if path is not None]
    if not paths:
        raise KeyFileError(f"{place} is encrypted; name its key with --key-file")
    for path in paths:
        try:
            return _read_key_file(path).unseal(rows[0][0]), path
        except CorruptionError:
            continue
    tried = " or ".join(map(str, paths))
    raise KeyFileError(f"wrong key: {place} was not encrypted with {tried}")
