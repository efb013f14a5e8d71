"""TLS for TCP clients.

It runs on memory buffers beside the plain socket. An `SSLSocket` cannot be read and written by two
threads, as notices need, and sends in the clear once the watchdog has shut one direction down.
"""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from stylobate.daemon.config import Config
from stylobate.errors import InputError

Outcome = TypeVar("Outcome")
_STEP_BYTES = 256 << 10


def load_certificate(config: Config) -> ssl.SSLContext | None:
    if config.listen is None or config.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.options |= ssl.OP_NO_RENEGOTIATION
    try:
        context.load_cert_chain(config.tls_cert, config.tls_key, password=b"")
    except OSError as error:
        files = f"tls_cert {config.tls_cert} and tls_key {config.tls_key or config.tls_cert}"
        raise InputError(f"cannot use {files}: {error.strerror}") from None
    return context


class TlsStream:
    """One thread may receive while another sends. Failures are `OSError`s."""

    def __init__(self, client: socket.socket, context: ssl.SSLContext) -> None:
        self._socket = client
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._lock = threading.Lock()

    def shake_hands(self) -> None:
        def step() -> None:
            try:
                self._tls.do_handshake()
            finally:
                self._socket.sendall(self._outgoing.read())

        self._with_input(step)

    def recv(self, size_bytes: int, flags: int = 0) -> bytes:
        return self._with_input(lambda: self._tls.read(size_bytes))

    def sendall(self, data: Any) -> None:
        view = memoryview(data)
        for start in range(0, len(view), _STEP_BYTES):
            with self._lock:
                self._tls.write(view[start : start + _STEP_BYTES])
                sealed = self._outgoing.read()
            self._socket.sendall(sealed)

    def say_goodbye(self) -> None:
        """Without waiting. libpq takes an end that is not announced for a failure."""
        with self._lock:
            with suppress(OSError):
                self._tls.unwrap()
            sealed = self._outgoing.read()
        with suppress(OSError):
            self._socket.send(sealed, socket.MSG_DONTWAIT)

    def _with_input(self, attempt: Callable[[], Outcome]) -> Outcome:
        while True:
            try:
                with self._lock:
                    return attempt()
            except ssl.SSLWantReadError:
                if not (sealed := self._socket.recv(_STEP_BYTES)):
                    raise ConnectionResetError from None
                with self._lock:
                    self._incoming.write(sealed)
