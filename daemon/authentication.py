"""Who is at the other end: by its uid on the Unix socket, and by SCRAM-SHA-256 over TCP."""

import hmac
import os
import secrets
import socket
import struct
from dataclasses import dataclass

from stylobate.catalog.storage import Storage
from stylobate.daemon import messages
from stylobate.daemon.messages import Body
from stylobate.daemon.wire import FatalError, Wire
from stylobate.query.access import passwords
from stylobate.query.access.roles import find_role, system_user

_CREDENTIALS = struct.Struct("iII")  # Linux's struct ucred.
_SASL_START, _SASL_CONTINUE, _SASL_FINAL = 10, 11, 12
_SASL_BYTES_MAX = 4096
_DECOY_SECRET = secrets.token_bytes(32)


class RefusedError(FatalError):
    sqlstate = "28000"


@dataclass(frozen=True, slots=True)
class Identity:
    user: str
    is_daemon_user: bool = False
    pid: int | None = None


def identify_peer(client: socket.socket, store: Storage) -> Identity:
    """The kernel vouches for the peer's uid. The name that the client claims counts for nothing."""
    credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, uid, _ = _CREDENTIALS.unpack(credentials)
    identity = Identity(system_user(uid), uid == os.geteuid(), pid)
    role = find_role(store, identity.user)
    if not (identity.is_daemon_user or (role is not None and role["can_login"])):
        raise RefusedError(
            f'system user "{identity.user}" may not use this daemon; '
            "its superuser can allow that with CREATE USER"
        )
    return identity


def check_password(wire: Wire, store: Storage, user: str) -> Identity:
    """An unknown user and a wrong password get the same exchange and the same error."""
    from scramp import ScramException, ScramMechanism  # Slow to import, and seldom needed.

    def exchange(code: int, text: str) -> bytes:
        wire.send(messages.authentication(code, text))
        wire.flush()
        tag, body = wire.receive(_SASL_BYTES_MAX)
        if tag != b"p":
            raise FatalError("expected an answer to the password challenge")
        return body

    server = ScramMechanism(passwords.MECHANISM).make_server(lambda _: _verifier(store, user))
    start = Body(exchange(_SASL_START, f"{passwords.MECHANISM}\0\0"))
    if start.text() != passwords.MECHANISM:
        raise RefusedError(f"the only way to log in is {passwords.MECHANISM}")
    first = messages.decode_text(start.value() or b"")
    try:
        # PostgreSQL's clients leave the name out here. The library wants one, but the proof
        # covers the message as it was sent.
        server.set_client_first(first.replace(",n=,", ",n=*,", 1))
        server.client_first_bare = first.split(",", 2)[2]
        final = exchange(_SASL_CONTINUE, server.get_server_first())
        server.set_client_final(messages.decode_text(final))
        wire.send(messages.authentication(_SASL_FINAL, server.get_server_final()))
    except ScramException:
        raise RefusedError(f'password authentication failed for user "{user}"', "28P01") from None
    return Identity(user)


def _verifier(store: Storage, user: str) -> passwords.Verifier:
    role = find_role(store, user)
    if role is not None and role["can_login"] and role["verifier"] is not None:
        return passwords.parse_verifier(role["verifier"])
    salt = hmac.digest(_DECOY_SECRET, user.encode(), "sha256")[:16]
    return passwords.Verifier(salt, secrets.token_bytes(32), bytes(32), passwords.ITERATION_COUNT)
