"""DuckDB's exceptions as ours, with PostgreSQL's SQLSTATE."""

import json
import re
from collections.abc import Mapping
from typing import Any

import duckdb

from stylobate.errors import StylobateError
from stylobate.query.errors import SqlError

_BY_KIND = {
    "binder": "42000",
    "catalog": "42704",
    "conversion": "22P02",
    "divide by zero": "22012",
    "fatal": "XX000",
    "internal": "XX000",
    "interrupt": "57014",
    "io": "58030",
    "not implemented": "0A000",
    "out of memory": "53200",
    "out of range": "22003",
    "parser": "42601",
    "permission": "42501",
    "syntax": "42601",
}
# DuckDB's kinds are coarser than SQLSTATE, so the message refines them.
_BY_MESSAGE = (
    (re.compile(r"^Max expression depth"), "54001"),
    (re.compile(r"^Referenced column|does not have a column named"), "42703"),
    (re.compile(r"^Referenced table"), "42P01"),
    (re.compile(r"^Ambiguous reference"), "42702"),
    (re.compile(r"Function with name .* does not exist|^No function matches"), "42883"),
    (re.compile(r"must appear in the GROUP BY|cannot contain aggregates"), "42803"),
    (re.compile(r"^Division by zero"), "22012"),
    (re.compile(r"out of range for the destination|^Could not cast value|^Casting value"), "22003"),
    (re.compile(r"^More than one row returned"), "21000"),
    (re.compile(r"^invalid (date|time|timestamp) field format"), "22007"),
    (re.compile(r"^(date|time|timestamp) field value out of range"), "22008"),
)
# Advice that users cannot take, and the wrapping round what one of our functions raised.
_NOISE = re.compile(
    r'\s+(Use "SET |Possible solutions:|At:\n).*|^Python exception occurred[^:]*: (\w*Error: )?',
    re.DOTALL,
)


def from_report(kind: str, message: str, details: Mapping[str, Any], sql: str) -> SqlError:
    message = _NOISE.sub("", message)
    refined = (state for pattern, state in _BY_MESSAGE if pattern.search(message))
    sqlstate = next(refined, _BY_KIND.get(kind.lower(), "22000"))
    if sqlstate == _BY_KIND["out of memory"]:
        message = (
            f"out of memory: {message.splitlines()[0]}; ask for less at a time, or raise --memory"
        )
    position = None
    if "position" in details:
        position = len(sql.encode()[: int(details["position"])].decode(errors="ignore"))
    return SqlError(message, sqlstate, sql, position)


def translate(error: duckdb.Error | OSError, sql: str) -> StylobateError:
    """An OSError is what Arrow makes of a failure in the middle of a stream."""
    text = str(error)
    try:
        report, _ = json.JSONDecoder().raw_decode(text, text.index('{"exception_type"'))
    except ValueError:
        kind, _, message = text.partition(" Error: ")
        return from_report(kind, message or text, {}, sql)
    return from_report(report["exception_type"], report["exception_message"], report, sql)
