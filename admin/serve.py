"""`stylobate serve`."""

from pathlib import Path
from typing import Annotated

import typer

from stylobate.admin.frame import DataOption, SocketDirOption


def serve(
    data: DataOption = None,
    socket_dir: SocketDirOption = None,
    metrics: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT|off", help="Where /metrics is. Default: 127.0.0.1:9433."),
    ] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most memory to use. Default: 4GB.")
    ] = None,
    designer: Annotated[
        str | None,
        typer.Option(metavar="auto|advise|off", help="Whether to design projections unasked."),
    ] = None,
    buddy_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A second storage directory, for KSAFE 1.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")
    ] = None,
) -> None:
    """Run the daemon, until SIGTERM or Ctrl-C."""
    flags = dict(locals())

    from stylobate.daemon import process

    process.serve(flags)
