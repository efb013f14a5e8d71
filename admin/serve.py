"""`stylobate serve`."""

from pathlib import Path
from typing import Annotated

import typer

from stylobate.admin.frame import DataOption, SocketDirOption

KeyFileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The key with which the data is encrypted.")
]
OldKeyFileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The previous key, when changing keys.")
]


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
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Also serve TCP, with passwords. Default: off."),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A PEM certificate; needed off loopback.")
    ] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    key_file: KeyFileOption = None,
    old_key_file: OldKeyFileOption = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")
    ] = None,
) -> None:
    """Run the daemon, until SIGTERM or Ctrl-C."""
    flags = dict(locals())

    from stylobate.daemon import process

    process.serve(flags)
