"""`stylobate check`, `backup` and `restore`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stylobate.admin.frame import DataOption, SocketDirOption, connected
from stylobate.admin.output import (
    JsonFlag,
    format_bytes,
    format_count,
    print_json,
    print_records,
    say,
)
from stylobate.admin.serve import KeyFileOption, OldKeyFileOption
from stylobate.client.s3_url import S3Url, is_url
from stylobate.daemon.claim import is_claimed
from stylobate.daemon.config import load_config
from stylobate.errors import StylobateError

if TYPE_CHECKING:
    from stylobate.client.connection import Connection


@connected
def check(
    connection: "Connection",
    repair: Annotated[
        bool, typer.Option("--repair", help="Restore from a buddy, or rebuild a projection.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Verify every checksum, and that each table's projections agree."""
    findings = connection.records(f"SELECT * FROM check_store({repair})")
    remaining = sum(not finding["is_repaired"] for finding in findings)
    if findings or as_json:
        print_records(findings, as_json)
    else:
        print("No damage found.")
    if remaining:
        advice = "restore from a backup" if repair else "try `stylobate check --repair`"
        raise StylobateError(f"{format_count(remaining, 'problem')} found; {advice}")
    if findings:
        say(f"Repaired {format_count(len(findings), 'problem')}.")


@connected
def backup(
    connection: "Connection",
    destination: Annotated[
        str,
        typer.Argument(
            metavar="DEST",
            help="A new folder or s3://BUCKET/PREFIX, or an earlier backup to update.",
        ),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Copy the database as of now, while reads and writes go on. The daemon writes the copy."""
    if is_url(destination):
        url = S3Url.parse(destination).with_environment()
        destination, address = str(url), url.in_full()
    else:
        address = str(Path(destination).absolute())
    (report,) = connection.records("SELECT * FROM backup_store($1)", [address])
    if as_json:
        print_json(report)
        return
    copied = (
        f"{format_count(report['files_copied'], 'file')} ({format_bytes(report['bytes_copied'])})"
    )
    print(
        f"Backed up epoch {report['epoch']} to {destination}: "
        f"copied {copied}, kept {report['files_kept']:,}"
    )


def restore(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A backup's folder or S3 URL.")],
    data: DataOption = None,
    socket_dir: SocketDirOption = None,
    key_file: KeyFileOption = None,
    old_key_file: OldKeyFileOption = None,
    no_spawn: Annotated[bool, typer.Option("--no-spawn", hidden=True)] = False,
) -> None:
    """Make an empty data directory into a copy of a backup."""
    config = load_config(
        {"data": data, "socket_dir": socket_dir, "key_file": key_file, "old_key_file": old_key_file}
    )
    if is_claimed(config.data_dir):
        raise StylobateError(
            f"a daemon is running on {config.data_dir}; restore into a new directory with --data"
        )

    config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if is_url(source):
        from stylobate.projections import remote_backup
        from stylobate.runtime.folders import Folder

        folder = Folder.at(source)
        remote_backup.restore(folder, config.data_dir, config.store_options())
        source = str(folder)  # Without its keys.
    else:
        from stylobate.projections import backup

        backup.restore(Path(source), config.data_dir, config.store_options())
    print(f"Restored {source} to {config.data_dir}")
