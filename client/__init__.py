"""The Python client. Importing it loads no Arrow; using it does."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stylobate.client.connection import Connection


def connect(directory: str | os.PathLike[str] | None = None) -> "Connection":
    """Connect to the daemon whose socket, or whose data, is in `directory`.

    With no directory, look where the `stylobate` command would.
    """
    from stylobate.client.connection import Connection
    from stylobate.client.location import find_socket_dir

    return Connection(find_socket_dir(directory))
