"""The `stylobate` command. Its modules import heavy libraries only inside their commands."""

import os
import sys
from typing import Annotated

import typer

from stylobate import __version__
from stylobate.admin import (
    demo,
    design,
    export,
    load,
    mover,
    projections,
    serve,
    sql,
    status,
    upkeep,
    watch,
)
from stylobate.admin.frame import DataOption, SocketDirOption
from stylobate.admin.output import say
from stylobate.errors import StylobateError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(serve.serve)
app.command()(sql.sql)
app.command()(load.load)
app.command()(export.export)
app.command()(status.status)
app.command()(demo.demo)
app.command()(design.design)
app.command()(upkeep.check)
app.command()(upkeep.backup)
app.command()(upkeep.restore)
app.add_typer(projections.app, name="projections")
app.add_typer(mover.app, name="mover")
app.add_typer(watch.app, name="watch")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"stylobate {__version__}")
        raise typer.Exit


@app.callback()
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


def main() -> None:
    try:
        app(prog_name="stylobate")
    except (StylobateError, OSError, UnicodeError) as error:
        say(f"error: {error}")
        sys.exit(1)
