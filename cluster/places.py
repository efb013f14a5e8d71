"""Where a snapshot's containers are, as plain data that a worker can read from."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import stylobate
from stylobate.client.quoting import quote_text
from stylobate.errors import StorageError
from stylobate.runtime.folders import Folder

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

_CONTAINERS = "containers"
_connections: dict[str, "Connection"] = {}
_connecting = threading.Lock()


@dataclass(frozen=True, slots=True)
class Backup:
    folder: Folder

    def read(self, name: str, offset: int, size_bytes: int) -> bytes:
        return self.folder.read_range(f"{_CONTAINERS}/{name}", offset, size_bytes)


@dataclass(frozen=True, slots=True)
class Leased:
    """A daemon's files. A process that may not open them reads through the daemon."""

    folder: Folder | None  # None if they are encrypted.
    socket_dir: str
    lease_id: str

    def read(self, name: str, offset: int, size_bytes: int) -> bytes:
        if self.folder is not None:
            with suppress(StorageError):
                return Backup(self.folder).read(name, offset, size_bytes)
        rows = _connection(self.socket_dir).query(
            f"READ LEASE {quote_text(self.lease_id)} FILE {quote_text(name)} "
            f"OFFSET {offset} LIMIT {size_bytes}"
        )
        return bytes(rows[0][0].as_py())


Place = Backup | Leased


def _connection(socket_dir: str) -> "Connection":
    with _connecting:
        if socket_dir not in _connections or _connections[socket_dir].closed:
            _connections[socket_dir] = stylobate.connect(socket_dir)
        return _connections[socket_dir]
