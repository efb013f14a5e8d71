"""The set of connections: admits them, watches over them and drains them."""

import hmac
import logging
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from stylobate.daemon import messages, metrics
from stylobate.daemon.authentication import Identity
from stylobate.daemon.config import Config
from stylobate.daemon.connection import Connection
from stylobate.daemon.startup import CancelRequest
from stylobate.daemon.tls import load_certificate
from stylobate.daemon.wire import FatalError
from stylobate.query.engine import Engine
from stylobate.query.session import Session

# Beyond max_connections, this many may be greeting us: a cancel request must get through.
_SPARE_CONNECTIONS = 64
_SOCKET_BUFFER_BYTES = 2 << 20
_CANCEL_SECONDS_MAX = 10.0
_DRAIN_POLL_SECONDS = 0.01

_log = logging.getLogger(__name__)


class Server:
    engine: Engine  # Set once it is open: its system tables refer to this server.

    def __init__(self, config: Config) -> None:
        self.config = config
        self.tls = load_certificate(config)
        self.is_draining = False
        self._connections: set[Connection] = set()
        self._admitting = threading.Lock()
        metrics.CONNECTIONS.set_function(lambda: len(self._connections))
        metrics.CONNECTIONS_MAX.set_function(lambda: self.config.max_connections)

    @property
    def connections(self) -> list[Connection]:
        return list(self._connections)

    def problem(self) -> str | None:
        """Why the daemon is unhealthy, if it is."""
        if not hasattr(self, "engine"):
            return "starting"
        return "stopping" if self.is_draining else self.engine.store.disk.failure

    def find(self, session_id: int) -> Connection | None:
        matches = (c for c in self.connections if c.session and c.session.id == session_id)
        return next(matches, None)

    def accept(self, listener: socket.socket) -> None:
        try:
            client, _ = listener.accept()
        except OSError as error:
            _log.warning("cannot accept a connection: %s", error)
            time.sleep(0.1)  # Out of descriptors, the listener stays readable.
            return
        if client.family == socket.AF_UNIX:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
        if len(self._connections) < self.config.max_connections + _SPARE_CONNECTIONS:
            connection = Connection(self, client)
            self._connections.add(connection)
            with suppress(RuntimeError):  # The system has no more threads.
                connection.thread.start()
                return
            self.forget(connection)
        refusal = self._too_many()
        with client, suppress(OSError):
            client.send(messages.report("FATAL", refusal.sqlstate, str(refusal)))

    def admit(
        self, connection: Connection, identity: Identity, settings: dict[str, str]
    ) -> Session:
        if self.config.statement_timeout:
            settings = {"statement_timeout": f"{self.config.statement_timeout:f}s", **settings}
        with self._admitting:
            if len(self.engine.sessions) >= self.config.max_connections:
                raise self._too_many()
            return self.engine.open_session(
                identity.user,
                is_superuser=identity.is_daemon_user,
                settings=settings,
                on_notice=connection.send_notice,
            )

    def _too_many(self) -> FatalError:
        metrics.REFUSED.labels("limit").inc()
        limit = self.config.max_connections
        return FatalError(f"too many connections: max_connections is {limit}", "53300")

    def forget(self, connection: Connection) -> None:
        self._connections.discard(connection)

    def cancel(self, request: CancelRequest) -> None:
        target = self.find(request.session_id)
        if target and target.session and hmac.compare_digest(target.secret, request.secret):
            target.session.cancel()

    def enforce_limits(self) -> None:
        descriptors = {c: c.wire.socket.fileno() for c in self.connections}
        hang_ups = select.poll()
        for connection, descriptor in descriptors.items():
            if descriptor >= 0:  # TCP tells only that the peer will send no more.
                hang_ups.register(
                    descriptor, select.POLLRDHUP if connection.wire.is_tcp else select.POLLHUP
                )
        gone = {descriptor for descriptor, _ in hang_ups.poll(0)}
        for connection, descriptor in descriptors.items():
            connection.enforce_limits(has_hung_up=descriptor in gone)

    def drain(self, is_hurried: Callable[[], bool]) -> bool:
        """Let statements and transactions finish for a while, then end them.

        Says whether every connection's thread is done.
        """
        self.is_draining = True
        reason = FatalError("terminating connection because the daemon is stopping", "57P01")
        patience_ends = time.monotonic() + self.config.drain_timeout
        while self._connections and time.monotonic() < patience_ends + _CANCEL_SECONDS_MAX:
            self.enforce_limits()
            is_late = time.monotonic() > patience_ends or is_hurried()
            for connection in self.connections:
                if is_late or connection.state in ("starting", "idle"):
                    connection.end(reason)
            time.sleep(_DRAIN_POLL_SECONDS)
        return not self._connections
