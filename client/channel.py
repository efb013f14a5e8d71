"""The client's end of the socket, as whole messages of PostgreSQL's protocol.

It is spoken here, not through libpq: importing psycopg takes as long as the rest of a short
command, and libpq would copy a large result twice more.
"""

import os
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from stylobate.client.location import SOCKET_NAME, NoDaemonError, ShortPath
from stylobate.errors import DeniedError

Bytes = bytes | bytearray | memoryview
Received = TypeVar("Received", bytes, int)

_HEADER = struct.Struct(">cI")
_RECEIVE_BYTES = 64 << 10
_READY_BYTES = 6  # The size of ReadyForQuery.


class GoneError(Exception):
    """The daemon has closed the socket, or this end has."""


def message(tag: bytes, body: Bytes) -> bytes:
    """A greeting has an empty tag."""
    return tag + (len(body) + 4).to_bytes(4) + body


class Channel:
    def __init__(self, socket_dir: Path) -> None:
        self.closed = False
        self._received, self._position = b"", 0
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            folder = ShortPath(socket_dir)
            self._socket.settimeout(None)  # Whatever default the program has set.
            self._socket.connect(f"{folder.name}/{SOCKET_NAME}")
        except OSError as error:
            self.close()
            if isinstance(error, PermissionError):
                path = socket_dir / SOCKET_NAME
                raise DeniedError(f"no permission to use the socket {path}") from None
            raise NoDaemonError(
                f"no daemon is listening in {socket_dir}; start one with `stylobate serve`"
            ) from None

    def send(self, data: Bytes) -> None:
        if self.closed:
            raise GoneError
        try:
            self._socket.sendall(data, socket.MSG_NOSIGNAL)
        except ConnectionError:
            pass  # Receiving finds out too, after any last words of the daemon's.
        except BaseException:
            self.close()  # Nothing can follow half a message.
            raise

    def receive(self, allocate: Callable[[int], Any] = bytearray) -> tuple[bytes, Any]:
        """The next message's tag and body. A large body is read straight into `allocate`'s."""
        if self.closed:
            raise GoneError
        while len(self._received) - self._position < _HEADER.size:
            self._received, self._position = self._received[self._position :] + self._more(), 0
        tag, size_bytes = _HEADER.unpack_from(self._received, self._position)
        start, self._position = self._position + _HEADER.size, self._position + 1 + size_bytes
        arrived = self._received[start : self._position]
        if self._position <= len(self._received):
            return tag, arrived
        self._received, self._position = b"", 0
        body = allocate(size_bytes - 4) if tag == b"d" else bytearray(size_bytes - 4)
        missing = memoryview(body).cast("B")
        missing[: len(arrived)] = arrived
        count = len(arrived)
        while missing := missing[count:]:
            count = _some(self._socket.recv_into, missing, 0, socket.MSG_WAITALL)
        return tag, body

    def skip_replies(self) -> bytes:
        """Drop all that the daemon still has to say, and give its transaction status.

        An interrupt may have lost some bytes, so this looks for the echo of a mark.
        """
        mark, tail = os.urandom(16), b""
        self._received, self._position = b"", 0
        self.send(message(b"f", b"the client gave up\0") + message(b"e", mark))
        while tail[:-_READY_BYTES] != mark:
            tail = (tail + self._more())[-len(mark) - _READY_BYTES :]
        return tail[-1:]

    def wait_for_end(self) -> None:
        with suppress(GoneError):
            while True:
                self._more()

    def close(self) -> None:
        self.closed = True
        self._socket.close()

    def _more(self) -> bytes:
        return _some(self._socket.recv, _RECEIVE_BYTES)


def _some(receive: Callable[..., Received], *arguments: object) -> Received:
    try:
        if received := receive(*arguments):
            return received
    except ConnectionError:
        pass
    raise GoneError
