"""`stylobate design`."""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stylobate.admin.frame import connected
from stylobate.admin.output import JsonFlag, format_bytes, format_count, print_json

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

DESIGN_SQL = "SELECT * FROM design_store($1::BOOLEAN, $2::DOUBLE, $3::VARCHAR)"
_QUERY_WIDTH = 160


@connected
def design(
    connection: "Connection",
    apply: Annotated[bool, typer.Option("--apply", help="Build them, and wait.")] = False,
    budget: Annotated[
        str, typer.Option(metavar="PERCENT", help="Disk space, as a share of each table's.")
    ] = "50%",
    workload: Annotated[
        Path | None,
        typer.Option(metavar="FILE.sql", help="Design for these queries, not the recorded ones."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Propose the projections that would pay for the daemon's queries."""
    if not (percent := re.fullmatch(r"(\d{1,4}(?:\.\d*)?)\s*%", budget)):
        raise typer.BadParameter("give a percentage, such as 50%", param_hint="--budget")
    text = workload and workload.read_text("utf-8-sig")
    changes = connection.records(DESIGN_SQL, [apply, float(percent[1]) / 100, text])
    if as_json:
        print_json(changes)
    else:
        print_changes(changes)
        print(_conclusion(changes, has_workload=workload is not None))
    if any(change["state"] == "failed" for change in changes):
        raise typer.Exit(1)


def print_changes(changes: list[dict[str, Any]]) -> None:
    """As a script that `stylobate sql` can run."""
    for change in changes:
        for line in _comments(change):
            print(f"-- {' '.join(line.split())}")
        print(change["ddl"] + ";" * (change["action"] != "sort"), end="\n\n")


def _comments(change: Mapping[str, Any]) -> list[str]:
    size = format_bytes(change["estimated_bytes"])
    if change["state"] == "failed":
        return [f"Failed: {change['reason']}"]
    if change["action"] == "drop":
        return [f"Frees {size}: {change['reason']}."]
    return [
        f"About {format_count(change['estimated_rows'], 'row')} and {size}"
        f"{' more' * (change['action'] == 'sort')}; expected gain {change['gain']:,.0f}x:",
        f"{change['reason']}.",
        *(f"Helps: {textwrap.shorten(sql, _QUERY_WIDTH)}" for sql in change["queries"]),
    ]


def _conclusion(changes: list[dict[str, Any]], has_workload: bool) -> str:
    if not changes:
        hint = (
            ""
            if has_workload
            else " It knows the queries since the daemon started; see --workload."
        )
        return f"-- The designer has nothing to propose.{hint}"
    if changes[0]["state"] == "proposed":
        return f"-- {format_count(len(changes), 'proposal')}. To build them, add --apply."
    return f"-- Made {format_count(sum(each['state'] == 'done' for each in changes), 'change')}."
