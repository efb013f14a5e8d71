"""The client's side of COPY FROM STDIN, as the engine reads it."""

import threading
from collections.abc import Iterator

from stylobate.daemon import messages
from stylobate.daemon.wire import FatalError, Wire
from stylobate.errors import CancelledError


class CopyIn:
    """One statement's channel. `preamble` is what the client is owed before the request."""

    def __init__(self, wire: Wire, preamble: bytes = b"") -> None:
        self.was_used = False
        self._wire = wire
        self._preamble = preamble
        self._is_open = False
        self._reading = threading.Lock()  # A loader may read ahead on a thread of its own.

    def receive(self, *, binary: bool, column_count: int) -> Iterator[bytes]:
        self.was_used = self._is_open = True
        self._wire.send(self._preamble + messages.copy_response(b"G", binary, column_count))
        self._wire.flush()
        return iter(self._next_chunk, None)

    def close(self) -> None:
        """Take the socket back. The connection ignores the data that was left unread."""
        with self._reading:
            self._is_open = False

    def _next_chunk(self) -> bytes | None:
        with self._reading:
            while self._is_open:
                tag, body = self._wire.receive()
                if tag == b"d" and body:
                    return body
                if tag == b"c":
                    self._is_open = False
                elif tag == b"f":
                    reason = body.rstrip(b"\0").decode(errors="replace")
                    raise CancelledError(f"COPY from stdin failed: {reason}")
                elif tag not in b"dHS":
                    raise FatalError(f"unexpected message type 0x{tag.hex()} during COPY")
            return None
