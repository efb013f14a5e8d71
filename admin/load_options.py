"""The options that `load` and `watch add` share, and their spelling in SQL."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from stylobate.client.quoting import quote_name, quote_text


def _option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading the files")


def sql_options(
    format: Annotated[
        str | None,
        _option(help="csv, tsv, json, parquet, orc, avro, xml or arrow.", metavar="NAME"),
    ] = None,
    delimiter: Annotated[str | None, _option(help="One character, or tab.", metavar="C")] = None,
    quote: Annotated[str | None, _option(help="The quote, or '' for none.", metavar="C")] = None,
    null: Annotated[str | None, _option(help="What stands for NULL in any column.")] = None,
    header: Annotated[
        bool | None, _option("--header/--no-header", help="Whether a line names the columns.")
    ] = None,
    skip: Annotated[int | None, _option(help="Lines above the header.", metavar="N")] = None,
    encoding: Annotated[str | None, _option(help="Such as windows-1252.", metavar="NAME")] = None,
    decimal: Annotated[Literal[".", ","] | None, _option(help="The decimal mark.")] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, _option(help="Of 01/02/2026.")] = None,
    types: Annotated[
        list[str] | None, _option("--type", help="A new column's type.", metavar="COL=TYPE")
    ] = None,
    records: Annotated[
        str | None, _option(help="Where a JSON or XML document has its rows.", metavar="PATH")
    ] = None,
    new_columns: Annotated[
        Literal["add", "ignore", "fail"] | None, _option(help="For columns that the table lacks.")
    ] = None,
    on_conflict: Annotated[
        Literal["skip", "fail"] | None, _option(help="For rows whose key is taken.")
    ] = None,
    rejects: Annotated[
        str | None, _option(help="Put bad rows in this table, and load the rest.", metavar="TABLE")
    ] = None,
) -> list[str]:
    texts = {
        "FORMAT": format,
        "DELIMITER": delimiter,
        "QUOTE": quote,
        "NULL": null,
        "ENCODING": encoding,
        "DECIMAL": decimal,
        "DATE_ORDER": date_order,
        "RECORDS": records,
        "NEW_COLUMNS": new_columns,
        "ON_CONFLICT": on_conflict,
        "REJECTS": rejects,
    }
    options = [f"{name} {quote_text(text)}" for name, text in texts.items() if text is not None]
    options += [
        f"{name} {value}"
        for name, value in (("HEADER", header), ("SKIP", skip))
        if value is not None
    ]
    return options + ([f"TYPES ({', '.join(map(_type_sql, types))})"] if types else [])


def _type_sql(declaration: str) -> str:
    name, _, type_ = declaration.rpartition("=")
    if not name or not type_:
        raise typer.BadParameter(f'write "{declaration}" as COL=TYPE', param_hint="--type")
    return f"{quote_name(name)} {quote_text(type_)}"


def with_load_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, which reach it as `options`, a list of SQL clauses."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    shared = inspect.signature(sql_options).parameters

    @functools.wraps(command)
    def run(*connection: Any, **arguments: Any) -> None:
        options = sql_options(**{name: arguments.pop(name) for name in shared})
        command(*connection, options=options, **arguments)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
