"""The Unix socket."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stylobate.client.location import SOCKET_DIR_LINK, SOCKET_NAME, ShortPath

_BACKLOG = 1024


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
