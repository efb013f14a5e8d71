"""Prints the results of SQL, as a table, CSV or JSON lines."""

import sys
from collections.abc import Iterable
from enum import StrEnum

from stylobate.admin.output import print_table
from stylobate.client.connection import Connection
from stylobate.client.link import Rendering
from stylobate.client.reply import Reply

_BOOLEAN_OID = 16
_NUMBER_OIDS = {20, 21, 23, 700, 701, 1700}
_BOOLEANS = {"t": "true", "f": "false"}


class OutputFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


_RENDERINGS: dict[OutputFormat, Rendering] = {
    OutputFormat.TABLE: "text",
    OutputFormat.CSV: "csv",
    OutputFormat.JSON: "json",
}


def run_and_print(
    connection: Connection, sql: str, format_: OutputFormat, upload: Iterable[bytes] | None = None
) -> Reply | None:
    """Run statements, and give the last one's reply. The daemon writes CSV and JSON."""
    last, has_copied = None, False
    for reply in connection.script(sql, _RENDERINGS[format_], upload):
        if not isinstance(reply, Reply):
            sys.stdout.buffer.write(reply)
            has_copied = True
        else:
            if format_ is OutputFormat.TABLE and reply.names:
                columns = list(map(_readable, reply.text_columns(), reply.oids))
                print_table(reply.names, columns, [oid in _NUMBER_OIDS for oid in reply.oids])
            elif format_ is OutputFormat.TABLE and not has_copied:
                print(reply.tag)
            last, has_copied = reply, False
        sys.stdout.flush()
    return last


def _readable(texts: list[str | None], oid: int) -> list[str]:
    if oid == _BOOLEAN_OID:
        return [_BOOLEANS.get(text or "", "NULL") for text in texts]
    return ["NULL" if text is None else text for text in texts]
