"""Prints the results of SQL, as a table, CSV or JSON lines."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from stylobate.admin.output import print_table

if TYPE_CHECKING:
    from stylobate.client.connection import Connection, Reply

_NUMBER_TYPES = {"int2", "int4", "int8", "float4", "float8", "numeric"}
_BOOLEANS = {"t": "true", "f": "false"}
_NEEDS_CSV_QUOTES = re.compile(r'[",\r\n]|^$')


class OutputFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def run_and_print(
    connection: "Connection", sql: str, format_: OutputFormat, upload: Iterable[bytes] | None = None
) -> "Reply | None":
    """Run statements, and give the last one's reply. CSV and JSON are printed as they arrive."""
    from stylobate.client.connection import Reply

    last = None
    held: list[Sequence[str]] = []  # A table's widths depend on all of its rows.
    is_first_part, has_copied = True, False
    for reply in connection.script(sql, upload, split_arrays=format_ is OutputFormat.JSON):
        if not isinstance(reply, Reply):
            sys.stdout.buffer.write(reply)
            has_copied = True
            continue
        if format_ is OutputFormat.JSON:
            sys.stdout.writelines(_json_lines(reply))
        elif format_ is OutputFormat.CSV and reply.names:
            rows = [reply.names] * is_first_part + _readable(reply, None)
            sys.stdout.writelines(",".join(map(_csv_field, row)) + "\n" for row in rows)
        elif reply.names:
            held += _readable(reply, "NULL")
            if reply.tag is not None:
                print_table(reply.names, held, [name in _NUMBER_TYPES for name in reply.types])
                held = []
        elif format_ is OutputFormat.TABLE and reply.tag and not has_copied:
            print(reply.tag)
        sys.stdout.flush()
        last, is_first_part, has_copied = reply, reply.tag is not None, False
    return last


def _readable(reply: "Reply", null: str | None) -> list[Any]:
    words = [{None: null, **(_BOOLEANS if name == "bool" else {})} for name in reply.types]
    return [list(map(dict.get, words, row, row)) for row in reply.rows]


def _csv_field(value: str | None) -> str:
    """An empty string is quoted, which tells it from NULL."""
    if value is None:
        return ""
    return '"' + value.replace('"', '""') + '"' if _NEEDS_CSV_QUOTES.search(value) else value


def _json_lines(reply: "Reply") -> Iterable[str]:
    """Numbers keep the daemon's digits, all 38 of them."""
    keys = [_json_string(name) + ": " for name in _distinct(reply.names)]
    writers = [_json_writer(name) for name in reply.types]
    for row in reply.rows:
        members = (key + write(value) for key, write, value in zip(keys, writers, row, strict=True))
        yield "{" + ", ".join(members) + "}\n"


def _distinct(names: Sequence[str]) -> Iterable[str]:
    """
    >>> list(_distinct(["a", "a", "b"]))
    ['a', 'a_1', 'b']
    """
    for index, name in enumerate(names):
        repeats = names[:index].count(name)
        yield f"{name}_{repeats}" if repeats else name


def _json_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _json_writer(type_name: str) -> Callable[[Any], str]:
    element = type_name.removesuffix("[]")

    def write(value: Any) -> str:
        if value is None:
            return "null"
        if isinstance(value, list):
            return "[" + ", ".join(map(write, value)) + "]"
        if element == "bool":
            return _BOOLEANS[value]
        if element == "json":
            return " ".join(re.split(r"[\r\n]+", value))  # These can only be between tokens.
        is_number = element in _NUMBER_TYPES and value[-1].isdigit()  # JSON has no NaN.
        return str(value) if is_number else _json_string(value)

    return write
