"""`stylobate sql`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stylobate.admin.frame import connected
from stylobate.admin.output import say
from stylobate.admin.results import OutputFormat, run_and_print
from stylobate.client.sql_text import split_script
from stylobate.errors import InputError, StylobateError

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

_UPLOAD_BYTES = 1 << 20


@connected
def sql(
    connection: "Connection",
    text: Annotated[
        str | None, typer.Argument(metavar="[SQL]", help="Statements, run as one transaction.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", "-f", help="A script to run, up to its first error. - is stdin."),
    ] = None,
    format_: Annotated[
        OutputFormat, typer.Option("--format", help="json is one object a line.")
    ] = OutputFormat.TABLE,
) -> None:
    """Run SQL. With none, open a prompt."""
    if text is not None and file is not None:
        raise typer.BadParameter("give SQL or --file, not both")
    upload = iter(lambda: sys.stdin.buffer.read(_UPLOAD_BYTES), b"")
    if text is not None:
        run_and_print(connection, text, format_, upload)
    elif file is None and sys.stdin.isatty():
        from stylobate.admin.prompt import Prompt

        Prompt(connection, format_).run()
    else:
        is_stdin = file is None or str(file) == "-"
        name = "stdin" if is_stdin else str(file)
        script = _decode(sys.stdin.buffer.read() if is_stdin else Path(name).read_bytes(), name)
        for line_number, statement in split_script(script):
            try:
                run_and_print(connection, statement, format_, None if is_stdin else upload)
            except StylobateError as error:
                raise StylobateError(f"{name}, statement at line {line_number}: {error}") from None
    if not connection.closed and connection.in_transaction:
        say("The transaction was still open, so it is rolled back.")


def _decode(script: bytes, name: str) -> str:
    try:
        return script.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 (byte {error.start}); save it as that") from None
