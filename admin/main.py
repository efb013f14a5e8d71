"""The `stylobate` command. Its modules import heavy libraries only inside their commands."""

import importlib
import os
import sys
from typing import Annotated

import typer

from stylobate import __version__
from stylobate.admin.frame import DataOption, SocketDirOption
from stylobate.admin.output import say
from stylobate.errors import StylobateError

# Each command's module, which has a function of its name or else a group called `app`.
_MODULES = {
    "serve": "serve", "sql": "sql", "load": "load", "export": "export", "status": "status",
    "demo": "demo", "design": "design", "check": "upkeep", "backup": "upkeep", "restore": "upkeep",
    "projections": "projections", "mover": "mover", "watch": "watch",
}  # fmt: skip


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"stylobate {__version__}")
        raise typer.Exit


def _before_command(
    data: DataOption = None,
    socket_dir: SocketDirOption = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Stylobate, a column-store daemon."""
    for variable, directory in ("STYLOBATE_DATA", data), ("STYLOBATE_SOCKET_DIR", socket_dir):
        if directory is not None:
            os.environ[variable] = str(directory)


def _application(arguments: list[str]) -> typer.Typer:
    """With only the command that comes first, if one does: loading the others takes time."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_before_command)
    for name in _MODULES.keys() & arguments[:1] or _MODULES:
        module = importlib.import_module(f"stylobate.admin.{_MODULES[name]}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command()(getattr(module, name))
    return app


def main() -> None:
    try:
        _application(sys.argv[1:])(prog_name="stylobate")
    except (StylobateError, OSError, UnicodeError) as error:
        say(f"error: {error}")
        sys.exit(1)
