"""`stylobate export`. The daemon encodes; this writes the files with the caller's rights."""

import os
import re
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stylobate.admin.frame import connected
from stylobate.admin.output import format_bytes, format_count
from stylobate.client.quoting import quote_name, quote_table, quote_text
from stylobate.ingest.file_names import options_in_name
from stylobate.ingest.replacing import replacing

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

_STDOUT = "-"
_QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|from|values|table|pivot|unpivot|at)\b\s*\W)", re.I)


@connected
def export(
    connection: "Connection",
    source: Annotated[str | None, typer.Argument(metavar="[TABLE|SQL]")] = None,
    file: Annotated[
        str | None,
        typer.Argument(metavar="[FILE]", help="Such as out.parquet or out.csv.gz, or -."),
    ] = None,
    folder: Annotated[
        str | None,
        typer.Option(
            "--all", metavar="DIR", help="Every table as Parquet, with SQL to rebuild them."
        ),
    ] = None,
    format: Annotated[
        Literal["parquet", "csv", "tsv", "json", "arrow"] | None,
        typer.Option(help="By default, what the file's name says."),
    ] = None,
) -> None:
    """Write a table or a query to a file, or the whole database to a folder."""
    if folder is not None and source is None and format is None:
        _export_all(connection, folder)
        return
    if folder is not None or source is None or file is None:
        raise typer.BadParameter("give a table or a query and a file, or else only --all DIR")
    options = options_in_name(file) | ({"format": format} if format else {})
    if file != _STDOUT and "format" not in options:
        raise typer.BadParameter(f"the name {file} does not tell the format", param_hint="--format")
    what = f"({source.strip().rstrip(';')}\n)" if _QUERY.match(source) else quote_table(source)
    size_bytes = _write(connection, what, file, {"format": "csv"} | options)
    if file != _STDOUT:
        print(f"Wrote {format_bytes(size_bytes)} to {file}", file=sys.stderr)


def _write(connection: "Connection", what: str, path: str, options: dict[str, str]) -> int:
    clauses = "".join(f", {name} {quote_text(value)}" for name, value in options.items())
    with nullcontext(sys.stdout.buffer) if path == _STDOUT else replacing(path) as file:
        return sum(
            map(file.write, connection.copy_out(f"COPY {what} TO STDOUT (DIALECT file{clauses})"))
        )


def _export_all(connection: "Connection", folder: str) -> None:
    """All from one snapshot. The SQL is written last, so a folder that has it is complete."""
    os.makedirs(folder, exist_ok=True)
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        definitions = connection.records("SELECT * FROM sys.definitions ORDER BY position")
        tables = [entry["name"] for entry in definitions if entry["kind"] == "table"]
        paths = {name: os.path.abspath(os.path.join(folder, _file_name(name))) for name in tables}
        size_bytes = sum(
            _write(connection, quote_name(name), path, {"format": "parquet"})
            for name, path in paths.items()
        )
    scripts = {
        "load.sql": [
            f"COPY {quote_name(name)} FROM {quote_text(path)}" for name, path in paths.items()
        ],
        "schema.sql": [entry["sql"] for entry in definitions],
    }
    for name, statements in scripts.items():
        with replacing(os.path.join(folder, name)) as file:
            file.writelines(_terminated(sql).encode() for sql in statements)
    count = format_count(len(tables), "table")
    print(f"Wrote {count} ({format_bytes(size_bytes)}), schema.sql and load.sql to {folder}")


def _file_name(table: str) -> str:
    """
    >>> _file_name("../odd name")
    '%2E%2E%2Fodd%20name.parquet'
    """
    escaped = re.sub(r"\W", lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), table)
    return f"{escaped}.parquet"


def _terminated(sql: str) -> str:
    """A view's text may end in a comment."""
    return sql + ("\n;\n" if "--" in sql.rpartition("\n")[2] else ";\n")
