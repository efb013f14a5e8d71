"""`stylobate projections`."""

from collections.abc import Mapping, Sequence
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stylobate.admin.frame import connected
from stylobate.admin.output import (
    JsonFlag,
    format_bytes,
    format_count,
    print_json,
    print_records,
    print_table,
)
from stylobate.client.quoting import quote_name, quote_table
from stylobate.errors import InputError, suggest_nearest

if TYPE_CHECKING:
    from stylobate.client.connection import Connection

app = typer.Typer(no_args_is_help=True, help="List, inspect, create and drop projections.")

Name = Annotated[str, typer.Argument(metavar="NAME")]

_LIST_SQL = "SELECT * FROM sys.projections ORDER BY table_name, kind <> 'super', name"
_COLUMNS_SQL = """
    SELECT column_name, encoding, used_bytes FROM sys.column_storage WHERE projection = $1
"""
_STRATA_SQL = """
    SELECT stratum, count(*) AS containers, sum(row_count)::BIGINT AS row_count,
           sum(deleted_rows)::BIGINT AS deleted_rows, sum(used_bytes)::BIGINT AS used_bytes
    FROM sys.containers WHERE projection = $1 GROUP BY 1 ORDER BY 1
"""
_PICTURE_WIDTH = 48
_KEYS_WIDTH = 32
_KEY_LISTS = ("sort_order", "segmented_by")
_SELDOM_USED = ("wos_rows", "segmented_by", "ksafe")
_HEADINGS = {"table_name": "table", "row_count": "rows", "container_count": "containers"}


@app.command("list")
@connected
def list_projections(
    connection: "Connection",
    table: Annotated[str | None, typer.Option(help="Only this table's.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the projections, with their sort orders and sizes."""
    records = connection.records(_LIST_SQL)
    if table is not None:
        records = _matching(records, "table_name", table, "table")
    print_records(records if as_json else _abridged(records), as_json)


def _abridged(records: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """To fit a terminal. `show` and --json have the rest."""
    unused = {name for name in _SELDOM_USED if not any(record[name] for record in records)}
    return [
        {
            _HEADINGS.get(name, name): _cut(value) if name in _KEY_LISTS else value
            for name, value in record.items()
            if name != "columns" and name not in unused
        }
        for record in records
    ]


def _cut(keys: str | None) -> str | None:
    return keys and shorten(keys, _KEYS_WIDTH, placeholder=" ...")


@app.command()
@connected
def show(connection: "Connection", name: Name, as_json: JsonFlag = False) -> None:
    """Show a projection's columns and strata. A table's name gives its super projection."""
    records = connection.records(_LIST_SQL)
    names = {record["name"].lower() for record in records}
    if name.lower() not in names and f"{name.lower()}_super" in names:
        name += "_super"
    projection = _matching(records, "name", name, "projection")[0]
    columns = connection.records(_COLUMNS_SQL, [projection["name"]])
    strata = connection.records(_STRATA_SQL, [projection["name"]])
    if as_json:
        print_json({**projection, "columns": columns, "strata": strata})
        return
    order = f"sorted by {projection['sort_order']}" if projection["sort_order"] else "unsorted"
    kind = "{name}: {kind} projection of {table_name}".format_map(projection)
    print(f"{kind}, {order}\n{_size(projection)}\n")
    stored_rows = sum(stratum["row_count"] for stratum in strata)
    for column in columns:
        column["bits_per_row"] = 8 * column["used_bytes"] / stored_rows if stored_rows else None
    print_records(columns)
    print()
    _print_strata(strata, projection["wos_rows"])


@app.command()
@connected
def create(
    connection: "Connection",
    name: Name,
    table: Annotated[str, typer.Option(help="The table whose rows it holds.")],
    order_by: Annotated[str, typer.Option(metavar="COL[ DESC],...", help="The sort order.")],
    columns: Annotated[
        str | None, typer.Option(metavar="COL,...", help="Its columns. Default: all.")
    ] = None,
    segment_by: Annotated[
        str | None, typer.Option(metavar="COL,...", help="Columns to hash into segments.")
    ] = None,
) -> None:
    """Create a projection and fill it, while reads and writes go on."""
    selected = _column_list(columns) if columns else "*"
    sql = (
        f"CREATE PROJECTION {quote_name(name)} AS SELECT {selected}"
        f" FROM {quote_table(table)} ORDER BY {_column_list(order_by)}"
    )
    if segment_by:
        sql += f" SEGMENTED BY HASH({_column_list(segment_by)})"
    connection.execute(sql)
    made = _matching(connection.records(_LIST_SQL), "name", name, "projection")[0]
    print(f"Created {name}: {_size(made)}")


@app.command()
@connected
def drop(connection: "Connection", name: Name) -> None:
    """Drop a projection. Its table keeps all of its rows."""
    connection.execute(f"DROP PROJECTION {quote_name(name)}")
    print(f"Dropped {name}")


def _size(projection: Mapping[str, Any]) -> str:
    rows = format_count(projection["row_count"], "row")
    return f"{rows}, {format_bytes(projection['used_bytes'])}"


def _matching(
    records: Sequence[dict[str, Any]], key: str, name: str, noun: str
) -> list[dict[str, Any]]:
    if found := [record for record in records if record[key].lower() == name.lower()]:
        return found
    hint = suggest_nearest(name, (record[key] for record in records))
    raise InputError(f'{noun} "{name}" does not exist{hint}')


def _column_list(text: str) -> str:
    """
    >>> _column_list("shop, sold at desc")
    '"shop", "sold at" DESC'
    """
    items = []
    for item in map(str.strip, text.split(",")):
        name, _, last_word = item.rpartition(" ")
        has_direction = name and last_word.upper() in ("ASC", "DESC")
        items.append(
            f"{quote_name(name.strip())} {last_word.upper()}" if has_direction else quote_name(item)
        )
    return ", ".join(items)


def _print_strata(strata: Sequence[Mapping[str, Any]], wos_rows: int) -> None:
    rows = [["WOS", "", f"{wos_rows:,}", "", "", "░" if wos_rows else ""]]
    for stratum in strata:
        counts = (f"{stratum[key]:,}" for key in ("containers", "row_count", "deleted_rows"))
        size = format_bytes(stratum["used_bytes"])
        picture = _picture(stratum["stratum"], stratum["containers"])
        rows.append([str(stratum["stratum"]), *counts, size, picture])
    names = ["stratum", "containers", "rows", "deleted", "used", "picture"]
    print_table(names, list(zip(*rows, strict=True)), [True] * 5 + [False])


def _picture(stratum: int, container_count: int) -> str:
    """A block per container, wider in higher strata.

    >>> _picture(0, 3), _picture(2, 2)
    ('█ █ █', '███ ███')
    """
    shown = min(container_count, max(1, _PICTURE_WIDTH // (stratum + 2)))
    more = f" +{container_count - shown}" if container_count > shown else ""
    return " ".join(["█" * (stratum + 1)] * shown) + more
