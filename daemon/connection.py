"""One client, on a thread of its own, from its greeting to its end."""

from __future__ import annotations

import logging
import secrets
import socket
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from stylobate.daemon import messages, metrics
from stylobate.daemon.authentication import Identity, RefusedError, check_password, identify_peer
from stylobate.daemon.protocol import Protocol
from stylobate.daemon.startup import CancelRequest, read_greeting
from stylobate.daemon.wire import ClientGoneError, FatalError, Wire
from stylobate.errors import StylobateError
from stylobate.query.block import Status
from stylobate.query.session import Session
from stylobate.runtime import baton

if TYPE_CHECKING:
    from stylobate.daemon.server import Server

_GREETING_SECONDS_MAX = 10.0
_FAREWELL_SECONDS_MAX = 1.0

_log = logging.getLogger(__name__)


class Connection:
    """Apart from `run`, its methods are for other threads."""

    def __init__(self, server: Server, client: socket.socket) -> None:
        self.wire = Wire(client)
        self.connected_at = time.time()
        self.secret = secrets.token_bytes(4)
        self.identity: Identity | None = None
        self.session: Session | None = None
        self.protocol: Protocol | None = None
        self.thread = threading.Thread(target=self.run, name="stylobate-client", daemon=True)
        self._server = server
        self._greeting_deadline = time.monotonic() + _GREETING_SECONDS_MAX
        self._ending: FatalError | None = None
        self._ending_since = 0.0

    def run(self) -> None:
        try:
            self._converse()
        except StylobateError as error:
            self._say_farewell(self._ending or error)
        except Exception:
            _log.exception("internal error on a connection")
        finally:
            baton.leave()
            try:
                if self.session is not None:
                    self.session.close()
            finally:
                self._server.forget(self)
                self.wire.close()

    def _converse(self) -> None:
        wire, store = self.wire, self._server.engine.store
        greeting = read_greeting(wire, self._server.tls if wire.is_tcp else None)
        if isinstance(greeting, CancelRequest):
            self._server.cancel(greeting)
            return
        try:
            self.identity = identity = (
                check_password(wire, store, greeting.claimed_user)
                if wire.is_tcp
                else identify_peer(wire.socket, store)
            )
        except RefusedError:
            metrics.REFUSED.labels("user").inc()
            raise
        self.session = session = self._server.admit(self, identity, greeting.settings)
        superuser = "on" if session.is_superuser else "off"
        self.wire.send(
            messages.AUTHENTICATION_OK
            + messages.parameter_status("session_authorization", identity.user)
            + messages.parameter_status("is_superuser", superuser)
            + messages.backend_key(session.id, self.secret)
        )
        self.protocol = Protocol(self.wire, session)
        self.protocol.serve()

    def _say_farewell(self, error: StylobateError) -> None:
        if isinstance(error, ClientGoneError):
            return
        if error is not self._ending:
            _log.warning("closing a connection: %s", error)
            if error.sqlstate in ("08P01", "54000"):
                metrics.DROPPED.labels("protocol").inc()
        self.end(FatalError(str(error)))  # The watchdog bounds this send.
        with suppress(ClientGoneError):
            self.wire.send(messages.report("FATAL", error.sqlstate, str(error)))
            self.wire.flush()

    def send_notice(self, text: str) -> None:
        with suppress(ClientGoneError):  # The connection's own thread will find out.
            self.wire.send(messages.report("NOTICE", "00000", text))
            self.wire.flush()

    @property
    def state(self) -> str:
        if self.protocol is None or self.session is None:
            return "starting"
        if not self.protocol.is_idle:
            return "active"
        return "idle" if self.session.status is Status.IDLE else "idle in transaction"

    def end(self, reason: FatalError) -> None:
        """Stop the statement, roll back, tell the client and close."""
        if self._ending is None:
            self._ending_since, self._ending = time.monotonic(), reason
        if self.session is not None:
            self.session.cancel(str(self._ending))
        self.wire.shut_down(socket.SHUT_RD)

    def enforce_limits(self, has_hung_up: bool) -> None:
        """Called a few times a second, so that no client holds anything for ever."""
        config, state = self._server.config, self.state
        now = time.monotonic()
        waited = now - (self.wire.waiting_since or now)
        if self._ending is not None:
            self.end(self._ending)  # A statement may have started since the last cancel.
            if min(waited, now - self._ending_since) > _FAREWELL_SECONDS_MAX:
                self.wire.shut_down(socket.SHUT_RDWR)
        elif has_hung_up and state == "active":
            self._drop("vanished", "the client went away", "08006")
        elif state == "starting" and now > self._greeting_deadline:
            self._drop("stalled", "the client did not finish its greeting", "08P01")
        elif state == "active" or not self.wire.is_between_messages:
            if 0 < config.stalled_client_timeout < waited:
                self._drop("stalled", "the client stalled for stalled_client_timeout", "57P05")
        elif state != "idle" and 0 < config.idle_in_transaction_timeout < waited:
            self._drop("stalled", "the transaction idled for idle_in_transaction_timeout", "25P03")

    def _drop(self, label: str, why: str, sqlstate: str) -> None:
        _log.info("closing a connection: %s", why)
        metrics.DROPPED.labels(label).inc()
        self.end(FatalError(f"terminating connection: {why}", sqlstate))
