"""A statement's answer, with its rows as text."""

import re
from collections.abc import Iterator
from typing import Any

from stylobate.client.channel import Bytes

_FIELD = re.compile(rb"([^\0]*)\0.{6}(.{4}).{8}", re.DOTALL)  # Its name and its type's oid.
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = dict(zip("nrtbfv", "\n\r\t\b\f\v", strict=True))


class Reply:
    """`tag` is PostgreSQL's command tag, and `oids` are its types."""

    def __init__(self, tag: Bytes, description: Bytes = b"", lines: Bytes = b"") -> None:
        self.tag = str(tag[:-1], "utf-8")
        fields = _FIELD.findall(description, 2)
        self.names = [str(name, "utf-8") for name, _ in fields]
        self.oids = [int.from_bytes(oid) for _, oid in fields]
        self._lines = lines

    @property
    def row_count(self) -> int:
        """Rows that the statement returned or changed."""
        count = self.tag.rpartition(" ")[2]
        return int(count) if count.isdigit() else 0

    def text_columns(self) -> list[list[Any]]:
        """Each value in PostgreSQL's text format, or None."""
        cells = str(self._lines, "utf-8").replace("\n", "\t").split("\t")
        count = len(self.names)
        columns = [cells[start:-1:count] for start in range(count)]
        return [list(_unescaped(c)) if "\\" in "".join(c) else c for c in columns]

    def records(self) -> list[dict[str, Any]]:
        if not self._lines:
            return []
        from stylobate.client.values import python_values

        rows = zip(*map(python_values, self.text_columns(), self.oids), strict=True)
        return [dict(zip(self.names, row, strict=True)) for row in rows]


def _unescaped(cells: list[str]) -> Iterator[str | None]:
    for cell in cells:
        if "\\" not in cell:
            yield cell
        elif cell == "\\N":
            yield None
        else:
            yield _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), cell)
