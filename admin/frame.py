"""What commands share: the options that find the daemon, and a connection to it."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stylobate.admin.output import say
from stylobate.client import connect
from stylobate.client.location import NoDaemonError, system_service_installed
from stylobate.daemon.config import load_config

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

_PANEL = "Finding the daemon"
DataOption = Annotated[
    Path | None,
    typer.Option(
        "--data", metavar="DIR", help="The data directory (STYLOBATE_DATA).", rich_help_panel=_PANEL
    ),
]
SocketDirOption = Annotated[
    Path | None,
    typer.Option(
        "--socket-dir",
        metavar="DIR",
        help="The socket's directory (STYLOBATE_SOCKET_DIR).",
        rich_help_panel=_PANEL,
    ),
]
NoSpawnFlag = Annotated[
    bool,
    typer.Option("--no-spawn", help="Never start a private daemon.", rich_help_panel=_PANEL),
]


@contextmanager
def open_connection(
    data: DataOption = None, socket_dir: SocketDirOption = None, no_spawn: NoSpawnFlag = False
) -> Iterator["Connection"]:
    """Connect to the daemon, or to a private one that lasts as long as the block."""
    config = load_config({"data": data, "socket_dir": socket_dir}, reads_data_dir=False)
    try:
        connection = connect(config.socket_dir or config.data)
    except NoDaemonError:
        # A socket that was named alone, or the service's, belongs to data that we do not know.
        if no_spawn or (not config.data and (config.socket_dir or system_service_installed())):
            raise
    else:
        with connection:
            yield connection
        return

    from stylobate.admin.spawn import private_daemon

    with private_daemon(config.data_dir, socket_dir=config.socket_dir) as connection:
        yield connection


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, and a connection as its first argument."""
    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(open_connection).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        with open_connection(**{name: arguments.pop(name) for name in shared}) as connection:
            connection.on_notice = say
            command(connection, **arguments)

    # typer reads a command's options from these two.
    options = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run
