"""`stylobate mover`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from stylobate.admin.frame import connected
from stylobate.admin.output import JsonFlag, format_bytes, format_count, print_records

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

app = typer.Typer(no_args_is_help=True, help="Watch or run the tuple mover.")

_TOTALS_SQL = """
    SELECT coalesce(sum(wos_rows) FILTER (kind = 'super'), 0)::BIGINT AS wos_rows,
           coalesce(sum(container_count), 0)::BIGINT AS containers,
           coalesce(sum(used_bytes), 0)::BIGINT AS used_bytes
    FROM sys.projections WHERE $1::VARCHAR IS NULL OR lower(table_name) = lower($1)
"""


class Task(StrEnum):
    MOVEOUT = "moveout"
    MERGEOUT = "mergeout"
    PURGE = "purge"
    RETENTION = "retention"


@app.command()
@connected
def status(connection: "Connection", as_json: JsonFlag = False) -> None:
    """Show what the mover has done since the daemon started, and what waits for it."""
    print_records(connection.records("SELECT * FROM sys.mover ORDER BY table_name, task"), as_json)
    if not as_json:
        print(f"\nNow: {_totals(connection, None)}")


@app.command()
@connected
def run(
    connection: "Connection",
    task: Annotated[Task | None, typer.Argument(help="Default: moveout, then mergeout.")] = None,
    table: Annotated[str | None, typer.Option(help="Only this table.")] = None,
) -> None:
    """Run the mover now, and return when it is done."""
    before = _totals(connection, table)
    for each in [task] if task else [Task.MOVEOUT, Task.MERGEOUT]:
        if table is None:
            connection.execute("SELECT do_tm_task($1)", [each.value])
        else:
            connection.execute("SELECT do_tm_task($1, $2)", [each.value, table])
    print(f"Before: {before}\nAfter:  {_totals(connection, table)}")


def _totals(connection: "Connection", table: str | None) -> str:
    (totals,) = connection.records(_TOTALS_SQL, [table])
    stored = (
        f"{format_count(totals['containers'], 'container')}, {format_bytes(totals['used_bytes'])}"
    )
    return f"{format_count(totals['wos_rows'], 'row')} in the WOS; {stored}"
