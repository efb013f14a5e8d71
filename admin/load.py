"""`stylobate load`. The daemon does the parsing; this opens the files with the caller's rights."""

import os
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from stylobate.admin.frame import connected
from stylobate.admin.load_options import with_load_options
from stylobate.admin.output import format_count, print_records
from stylobate.admin.progress import ProgressBar
from stylobate.client.quoting import quote_name, quote_table
from stylobate.errors import DeniedError, InputError, StylobateError
from stylobate.ingest import bundle
from stylobate.ingest.file_names import base_name, expand, printable

if TYPE_CHECKING:
    from stylobate.client.connection import Connection
    from stylobate.client.reply import Reply

DryRunFlag = Annotated[
    bool, typer.Option("--dry-run", help="Show the columns and their types, and load nothing.")
]
_STDIN = "-"
_NOT_THE_SAME_FILE = "58P01"


@connected
@with_load_options
def load(
    connection: "Connection",
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, folders, globs, or - for input.")
    ],
    options: list[str],
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default, each file's name.")
    ] = None,
    dry_run: DryRunFlag = False,
) -> None:
    """Load files in one commit, creating the table if it is missing."""
    any_extension = any(option.startswith("FORMAT") for option in options)
    by_table: dict[str, dict[str, None]] = {}
    for pattern in files:
        for path in [_STDIN] if pattern == _STDIN else expand(pattern, any_extension):
            name = table or quote_name(_table_for(pattern if os.path.isdir(pattern) else path))
            by_table.setdefault(name, {})[path] = None
    load_tables(
        connection, {name: list(paths) for name, paths in by_table.items()}, options, dry_run
    )


def load_tables(
    connection: "Connection",
    by_table: Mapping[str, Sequence[str]],
    options: list[str],
    dry_run: bool,
) -> None:
    started = time.perf_counter()
    clauses = ", ".join(["CREATE", "BUNDLE", "PROGRESS", *["DRY_RUN"] * dry_run, *options])
    replies = {}
    with connection.transaction():
        for name, paths in by_table.items():
            replies[name] = _send(
                connection, f"COPY {quote_table(name)} FROM STDIN ({clauses})", paths
            )
    seconds = time.perf_counter() - started
    for name, reply in replies.items():
        shown = name.strip('"')
        if dry_run:
            print(f"Table {shown}")
            print_records(
                [
                    {
                        "column": row["column_name"],
                        "type": row["type"],
                        "new": "yes" * row["is_new"],
                    }
                    for row in reply.records()
                ]
            )
        else:
            print(f"Loaded {format_count(reply.row_count, 'row')} into {shown}")
    if not dry_run and sys.stderr.isatty():
        print(f"Took {seconds:.2f} s", file=sys.stderr)


def _table_for(path: str) -> str:
    """
    >>> _table_for("/in/Sales 2026-03.csv.gz"), _table_for("2026.parquet")
    ('Sales_2026_03', '_2026')
    """
    if path == _STDIN:
        raise typer.BadParameter("standard input has no name to give a table", param_hint="--table")
    name = os.path.basename(os.path.abspath(path))
    stem = name if os.path.isdir(path) else os.path.splitext(base_name(name))[0]
    return re.sub(r"^(?=\d)|\W+", "_", printable(stem))


def _send(connection: "Connection", sql: str, paths: Sequence[str]) -> "Reply":
    """A daemon that may open the very same files does so, which saves copying them to it."""
    with ProgressBar(connection, paths) as bar:
        if _STDIN not in paths and all(map(os.path.isfile, paths)):
            connection.execute("SAVEPOINT by_reference")
            try:
                return connection.copy_in(sql, _references(paths))
            except StylobateError as error:
                if not isinstance(error, DeniedError) and error.sqlstate != _NOT_THE_SAME_FILE:
                    raise
            connection.execute("ROLLBACK TO SAVEPOINT by_reference")
        return connection.copy_in(sql, bar.sending(_contents(paths)))


def _references(paths: Sequence[str]) -> Iterator[bytes]:
    for path in paths:
        with _opened(path) as file:
            yield from bundle.by_reference(printable(path), os.path.realpath(path), file)


def _contents(paths: Sequence[str]) -> Iterator[bytes]:
    for path in paths:
        with _opened(path) as file:
            yield from bundle.by_value(
                "standard input" if path == _STDIN else printable(path), file
            )


def _opened(path: str) -> AbstractContextManager[BinaryIO]:
    try:
        return nullcontext(sys.stdin.buffer) if path == _STDIN else open(path, "rb")
    except OSError as error:
        raise InputError(f"cannot read {printable(path)}: {error.strerror}") from error
