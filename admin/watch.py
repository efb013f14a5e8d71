"""`stylobate watch`: folders whose files the daemon loads as they arrive."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from stylobate.admin.frame import connected
from stylobate.admin.load import DryRunFlag, load_tables
from stylobate.admin.load_options import with_load_options
from stylobate.admin.output import JsonFlag, print_records, say
from stylobate.client.quoting import quote_table, quote_text
from stylobate.errors import InputError
from stylobate.ingest.file_names import files_under, is_watched

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

app = typer.Typer(no_args_is_help=True, help="Load what lands in a folder, exactly once.")

Folder = Annotated[str, typer.Argument(metavar="FOLDER")]
OnlyTable = Annotated[
    str | None,
    typer.Option("--table", metavar="NAME", help="Only the watch that fills this table."),
]


def _watch_sql(folder: str | None, table: str | None) -> str:
    which = "ALL" if folder is None else quote_text(os.path.abspath(folder))
    return f"WATCH {which}" + (f" INTO {quote_table(table)}" if table else "")


@app.command()
@connected
@with_load_options
def add(
    connection: "Connection",
    folder: Folder,
    table: Annotated[str, typer.Option(metavar="NAME", help="Created if it is missing.")],
    options: list[str],
    pattern: Annotated[
        str | None, typer.Option(metavar="GLOB", help="By default, any file of a known format.")
    ] = None,
    dry_run: DryRunFlag = False,
) -> None:
    """Load a folder's files, and all that is added to it from now on."""
    if dry_run:
        has_format = any(option.startswith("FORMAT") for option in options)
        found = files_under(folder)
        paths = sorted(
            p for p in found if is_watched(os.path.relpath(p, folder), pattern, has_format)
        )
        if not paths:
            raise InputError(f"{folder} has no files yet that the watch would load")
        load_tables(connection, {table: paths}, ["NEW_COLUMNS add", *options], dry_run)
        return
    options += [f"PATTERN {quote_text(pattern)}"] if pattern else []
    connection.execute(f"CREATE {_watch_sql(folder, table)} ({', '.join(options)})")
    print(f"Watching {os.path.abspath(folder)} for {table}")
    say("Files load while `stylobate serve` runs; `stylobate watch list` shows how far they are.")


@app.command("list")
@connected
def list_watches(connection: "Connection", as_json: JsonFlag = False) -> None:
    """List the watched folders, and the files that failed."""
    print_records(connection.records("SELECT * FROM sys.watches"), as_json)
    failed = (
        "SELECT error FROM sys.loads SEMI JOIN sys.watches USING (folder, table_name) "
        "WHERE state = 'failed' ORDER BY loaded_at DESC LIMIT 20"
    )
    for record in [] if as_json else connection.records(failed):
        say(f"failed: {record['error']}")


@app.command()
@connected
def retry(
    connection: "Connection",
    folder: Annotated[str | None, typer.Argument(metavar="[FOLDER]")] = None,
    table: OnlyTable = None,
) -> None:
    """Try the files that failed again, as after changing the table."""
    connection.execute(f"ALTER {_watch_sql(folder, table)} RETRY")
    print("The failed files are being tried again")


@app.command()
@connected
def remove(connection: "Connection", folder: Folder, table: OnlyTable = None) -> None:
    """Stop watching a folder. Its files and the table stay as they are."""
    connection.execute(f"DROP {_watch_sql(folder, table)}")
    print(f"No longer watching {os.path.abspath(folder)}")
