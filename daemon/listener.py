"""The Unix socket, and the TCP port."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stylobate.client.location import SOCKET_DIR_LINK, SOCKET_NAME, ShortPath
from stylobate.errors import StylobateError

_BACKLOG = 1024
# Accepted sockets inherit these. A peer that has vanished is noticed within two minutes.
_TCP_OPTIONS = {
    socket.TCP_NODELAY: 1,
    socket.TCP_KEEPIDLE: 60,
    socket.TCP_KEEPINTVL: 10,
    socket.TCP_KEEPCNT: 6,
}


def listen_on_tcp(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise StylobateError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _TCP_OPTIONS.items():
        listener.setsockopt(socket.IPPROTO_TCP, option, value)
    return listener


@contextmanager
def listen(socket_dir: Path, data_dir: Path) -> Iterator[socket.socket]:
    """The caller has claimed both directories, so what lies there is a dead daemon's."""
    path, link = socket_dir / SOCKET_NAME, data_dir / SOCKET_DIR_LINK
    path.unlink(missing_ok=True)
    link.unlink(missing_ok=True)
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        short_dir = ShortPath(socket_dir)
        listener.bind(f"{short_dir.name}/{SOCKET_NAME}")
        stack.callback(path.unlink, missing_ok=True)
        os.chmod(path, 0o666)  # The peer's uid decides who gets in.
        if not socket_dir.samefile(data_dir):
            link.symlink_to(socket_dir)
            stack.callback(link.unlink, missing_ok=True)
        listener.listen(_BACKLOG)
        yield listener
