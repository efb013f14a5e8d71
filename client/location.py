"""Where a daemon's data and socket are, by convention."""

import os
from pathlib import Path

from stylobate.errors import StylobateError

PORT = 5432
SOCKET_NAME = f".s.PGSQL.{PORT}"
# In a data directory whose daemon listens elsewhere: a link to that socket directory.
SOCKET_DIR_LINK = "socket-dir"
# systemd makes this folder for the unit in deploy/, and keeps it while the service is stopped.
SYSTEM_SOCKET_DIR = Path("/run/stylobate")
SYSTEM_UNITS = tuple(
    Path(folder, "systemd/system/stylobate.service") for folder in ("/etc", "/usr/lib")
)


class NoDaemonError(StylobateError):
    """Nothing answers on the socket; start the daemon."""

    sqlstate = "08001"


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "stylobate")


def system_service_installed() -> bool:
    return SYSTEM_SOCKET_DIR.exists() or any(unit.exists() for unit in SYSTEM_UNITS)


def find_socket_dir(directory: str | os.PathLike[str] | None) -> Path:
    """The socket directory that a socket or data directory, or else the environment, names."""
    directory = (
        directory
        or os.environ.get("STYLOBATE_SOCKET_DIR")
        or os.environ.get("STYLOBATE_DATA")
        or (SYSTEM_SOCKET_DIR if system_service_installed() else default_data_dir())
    )
    link = Path(directory, SOCKET_DIR_LINK)
    return link.resolve() if os.path.exists(link / SOCKET_NAME) else Path(directory)


class ShortPath:
    """A name for a directory that fits a socket address (107 bytes) and has no odd characters."""

    def __init__(self, directory: Path) -> None:
        self._descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
        self.name = f"/proc/self/fd/{self._descriptor}"

    def __del__(self) -> None:
        if hasattr(self, "name"):
            os.close(self._descriptor)
