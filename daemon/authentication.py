"""Who is at the other end of a socket."""

import os
import pwd
import socket
import struct
from dataclasses import dataclass

from stylobate.daemon.wire import FatalError

_CREDENTIALS = struct.Struct("iII")  # Linux's struct ucred.


@dataclass(frozen=True, slots=True)
class Identity:
    user: str
    is_superuser: bool
    pid: int


def authenticate(client: socket.socket) -> Identity:
    """The kernel vouches for the peer's uid. The name that the client claims counts for nothing."""
    credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, uid, _ = _CREDENTIALS.unpack(credentials)
    if uid != os.geteuid():
        raise FatalError(f'system user "{_user_name(uid)}" may not use this daemon', "28000")
    return Identity(_user_name(uid), is_superuser=True, pid=pid)


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # Containers often run under a uid that has no name.
        return str(uid)
