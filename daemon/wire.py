"""A client's socket, as whole messages: one recv and one send for a short exchange.

The socket blocks and has no timeout, which would cost a poll per call. The server's watchdog
reads `waiting_since` instead, and shuts the socket down under a client that stalls.
"""

import socket
import ssl
import struct
import threading
import time
from contextlib import suppress
from typing import Any

from stylobate.daemon import metrics
from stylobate.daemon.tls import TlsStream
from stylobate.errors import StylobateError
from stylobate.runtime import baton

MESSAGE_BYTES_MAX = 256 << 20
_STARTUP_BYTES_MAX = 10_000
_RECEIVE_BYTES = 64 << 10
_RECEIVE_BYTES_MAX = 1 << 20  # A length that a client merely claims allocates no more.
_BUFFERED_BYTES_MAX = 64 << 10
_HEADER = struct.Struct(">cI")


class FatalError(StylobateError):
    """The connection cannot go on. The client is told why, if it still listens."""

    sqlstate = "08P01"


class ClientGoneError(FatalError):
    sqlstate = "08006"


class Wire:
    def __init__(self, client: socket.socket) -> None:
        self.socket = client
        self.is_tcp = client.family != socket.AF_UNIX
        self._stream: socket.socket | TlsStream = client
        self.waiting_since: float | None = None  # On the client, to send or to receive.
        self.is_between_messages = False
        self._received = b""
        self._position = 0
        self._unsent = bytearray()
        self._sending = threading.RLock()  # Notices come from other threads.

    @property
    def has_tls(self) -> bool:
        return self._stream is not self.socket

    def start_tls(self, context: ssl.SSLContext) -> None:
        if self.peek(1):  # Anyone on the path could have put it there.
            raise FatalError("unencrypted data came after the request for TLS")
        self.send(b"S")
        self.flush()
        self._stream = TlsStream(self.socket, context)
        try:
            self._stream.shake_hands()
        except OSError as error:
            raise ClientGoneError(f"the TLS handshake failed: {error}") from None

    def receive_startup(self) -> bytes:
        size_bytes = int.from_bytes(self._take(4))
        if not 8 <= size_bytes <= _STARTUP_BYTES_MAX:
            raise FatalError("this socket speaks the PostgreSQL protocol; that was no greeting")
        return self._take(size_bytes - 4)

    def receive(self, bytes_max: int = MESSAGE_BYTES_MAX) -> tuple[bytes, bytes]:
        """The next message's tag and body."""
        self.is_between_messages = self._position == len(self._received)
        tag, size_bytes = _HEADER.unpack(self._take(_HEADER.size))
        if not 4 <= size_bytes <= bytes_max:
            raise FatalError(
                f"a message claims {size_bytes} bytes, of at most {bytes_max}", "54000"
            )
        return tag, self._take(size_bytes - 4)

    def peek(self, size_bytes: int) -> bytes:
        """The start of what has already arrived after the last message."""
        return self._received[self._position : self._position + size_bytes]

    def _take(self, size_bytes: int) -> bytes:
        start, self._position = self._position, self._position + size_bytes
        if self._position <= len(self._received):
            return self._received[start : self._position]
        parts = [self._received[start:]]
        missing = size_bytes - len(parts[0])
        while missing > 0:
            self._received = self._receive_some(missing)
            self._position = missing
            parts.append(self._received[:missing])
            missing -= len(self._received)
        return b"".join(parts)

    def _receive_some(self, wanted_bytes: int) -> bytes:
        baton.put_down()
        self.waiting_since = time.monotonic()
        try:
            if wanted_bytes < _RECEIVE_BYTES:
                data = self._stream.recv(_RECEIVE_BYTES)
            else:
                data = self._stream.recv(min(wanted_bytes, _RECEIVE_BYTES_MAX), socket.MSG_WAITALL)
        except OSError:
            data = b""
        self.waiting_since = None
        self.is_between_messages = False
        if not data:
            raise ClientGoneError("the client closed the connection")
        metrics.TRAFFIC.received_bytes += len(data)
        return data

    def send(self, *parts: Any) -> None:
        """Queue whole messages, or a header and its body. Large parts go at once, uncopied."""
        with self._sending:
            for part in parts:
                if len(part) > _BUFFERED_BYTES_MAX:
                    self.flush()
                    self._send_now(part)
                else:
                    self._unsent += part
            if len(self._unsent) > _BUFFERED_BYTES_MAX:
                self.flush()

    def flush(self) -> None:
        with self._sending:
            if self._unsent:
                unsent, self._unsent = self._unsent, bytearray()
                self._send_now(unsent)

    def _send_now(self, data: Any) -> None:
        baton.put_down()
        before, self.waiting_since = self.waiting_since, time.monotonic()
        try:
            self._stream.sendall(data)
        except OSError:
            raise ClientGoneError("the client closed the connection") from None
        finally:
            self.waiting_since = before
        metrics.TRAFFIC.sent_bytes += len(data)

    def close(self) -> None:
        if isinstance(self._stream, TlsStream):
            self._stream.say_goodbye()
        self.socket.close()

    def shut_down(self, how: int) -> None:
        """Wake a thread that waits on the client."""
        with suppress(OSError):
            self.socket.shutdown(how)
