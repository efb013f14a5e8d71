"""Works out from its first lines how a delimited file is laid out."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from stylobate.errors import InputError
from stylobate.ingest.names import distinct_names, name_key
from stylobate.ingest.options import LoadOptions
from stylobate.ingest.reader import FILE_START, Position

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_TITLE_ROWS_MAX = 50
_NUMBER_OR_DATE = re.compile(r"\s*[-+]?\.?\d[\d.,:/ TZ+-]*")
_EXCEL_DELIMITER = re.compile(rb'"?sep=([,;\t|])"?\s*')
NOT_UTF8 = "the text is not UTF-8; name its encoding, as in --encoding windows-1252"

csv.field_size_limit(1 << 30)


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    quote: str
    escape: str | None
    names: Sequence[str] = ()
    width: int = 0  # Fields in a record. Those past the names come from trailing delimiters.
    named: bool = False
    body: Position = FILE_START
    title_lines: int = 0
    quotes_all: bool = False  # Then "" is the only way that the file has to write a NULL.
    is_spaced: bool = False  # Whether a space follows every delimiter, as in "1, 2, 3".


@dataclass(frozen=True, slots=True)
class _Row:
    cells: list[str]
    first_line: int  # From 0.
    end_line: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def has_values(self) -> bool:
        return any(map(_NUMBER_OR_DATE.fullmatch, self.cells))


def find_layout(
    head: bytes, is_whole: bool, options: LoadOptions, table_names: Sequence[str] | None
) -> Layout:
    """`head` is the file's first lines, or all of it. `table_names` are those of its table."""
    mark_bytes = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    lines = head[mark_bytes:].splitlines(keepends=True)
    skip = options.skip or 0
    if not options.literal and lines and (stated := _EXCEL_DELIMITER.fullmatch(lines[0])):
        options = replace(options, delimiter=options.delimiter or stated[1].decode())
        skip = skip or 1
    escape = None if options.escape == options.quote else options.escape
    layouts = [Layout(mark, options.quote, escape) for mark in options.delimiter or _DELIMITERS]
    readings = [(layout, _split(lines, skip, layout, options.literal)) for layout in layouts]
    layout, rows = max(readings, key=lambda reading: _regularity(reading[1]))
    if not rows:
        return layout
    titles = _title_count(rows) if options.skip is None and not options.literal else 0
    first, *others = rows[titles:]
    has_header = _has_header(first, others, options, table_names)
    body_line = first.end_line if has_header else first.first_line if titles else skip
    _check_utf8(b"".join(lines[first.first_line : body_line]), first.first_line)
    named = has_header and not (options.literal and _by_position(first.cells, table_names or ()))
    names, width = first.cells if named else [""] * len(first.cells), len(first.cells)
    is_spaced = named and not options.literal and _is_spaced(first)
    if is_spaced:
        names = [name.strip().strip(layout.quote) for name in names]
    if options.literal:
        width = len(names := names if named else [""] * len(table_names or names))
    else:
        sees_all = is_whole and rows[-1].end_line >= len(lines) - 1
        spare_names = sees_all and named if table_names is None else True
        names, width = _without_trailing_delimiters(names, rows[titles:], named, spare_names)
        if not named and table_names is not None and width > len(table_names) > len(names):
            names = [""] * len(table_names)
    return replace(
        layout,
        names=distinct_names(names),
        width=width,
        named=named,
        body=Position(mark_bytes + sum(map(len, lines[:body_line])), body_line),
        title_lines=first.first_line if titles else 0,
        quotes_all=not options.literal and _quotes_all(lines, rows[titles:], layout),
        is_spaced=is_spaced,
    )


def _check_utf8(header: bytes, line: int) -> None:
    """NUL bytes are what UTF-16 without a mark looks like."""
    if b"\0" in header or header.decode(errors="ignore").encode() != header:
        raise InputError(f"line {line + 1}: {NOT_UTF8}", "22021")


def _split(lines: list[bytes], skip: int, layout: Layout, keeps_blank: bool) -> list[_Row]:
    reader = csv.reader(
        (line.decode(errors="replace") for line in islice(lines, skip, None)),
        delimiter=layout.delimiter,
        quotechar=layout.quote or None,
        quoting=csv.QUOTE_MINIMAL if layout.quote else csv.QUOTE_NONE,
        escapechar=layout.escape,
    )
    rows: list[_Row] = []
    line = skip
    for cells in reader:
        if len(rows) == _SAMPLE_ROWS:
            break
        if keeps_blank or "".join(cells).strip():
            rows.append(_Row(cells or [""], line, skip + reader.line_num))
        line = skip + reader.line_num
    return rows


def _usual_width(rows: Sequence[_Row]) -> int:
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _regularity(rows: Sequence[_Row]) -> tuple[bool, float, int]:
    """How well a delimiter explains the rows."""
    if not rows:  # It shows them all to be empty.
        return True, 1.0, 0
    width = _usual_width(rows)
    if width < 2:
        return False, 0.0, len(rows[0].cells)
    first_fits = len(rows[_title_count(rows)].cells) > 1
    return first_fits, sum(len(row.cells) == width for row in rows) / len(rows), width


def _title_count(rows: Sequence[_Row]) -> int:
    """How many rows stand above the header. When in doubt none, and a misfit is then reported."""
    width = _usual_width(rows)
    for index, row in enumerate(rows[:_TITLE_ROWS_MAX]):
        could_be_header = row.filled > 1 or not row.cells[0].strip()
        if len(row.cells) == width and could_be_header and not _groups_columns(rows[index:]):
            above = rows[:index]
            set_apart = bool(above) and above[-1].end_line < row.first_line
            sparse = all(
                title.filled == 1 or title.filled * 2 <= width > 4 or title.cells[0].startswith("#")
                for title in above
            )
            is_header = not row.has_values or (set_apart and sparse)
            return index if is_header and (sparse or set_apart) else 0
    return 0


def _groups_columns(rows: Sequence[_Row]) -> bool:
    """Whether the first row only heads groups of the columns that the second one names."""
    if len(rows) < 3:
        return False
    groups, names, first = rows[:3]
    is_sparse = groups.filled * 2 <= names.filled == len(names.cells) > 4
    return is_sparse and not names.has_values and first.has_values


def _has_header(
    first: _Row, others: Sequence[_Row], options: LoadOptions, table_names: Sequence[str] | None
) -> bool:
    if options.header is not None or options.literal:
        return bool(options.header)
    if table_names is not None:
        known = set(map(name_key, table_names))
        return not first.has_values or any(name_key(cell) in known for cell in first.cells)
    if all(_NUMBER_OR_DATE.fullmatch(row.cells[0]) for row in (first, *others[:1])):
        raise InputError(
            f'line {first.first_line + 1} starts with "{first.cells[0]}", which looks like data '
            "and not like a column's name; say which it is with --no-header or --header"
        )
    return True


def _by_position(header: Sequence[str], table_names: Sequence[str]) -> bool:
    """PostgreSQL ignores a header. So do we, unless that would put a column in the wrong place."""
    places = {name_key(name): place for place, name in enumerate(table_names)}
    return len(header) == len(table_names) and all(
        places.get(name_key(name), place) == place for place, name in enumerate(header)
    )


def _without_trailing_delimiters(
    names: list[str], rows: Sequence[_Row], named: bool, spare_names: bool
) -> tuple[list[str], int]:
    """The names and the width, where every line ends in delimiters that separate nothing."""
    body = rows[1:] if named else rows
    width = max(len(names), _usual_width(body))
    if any("".join(row.cells[len(names) :]).strip() for row in body):
        width = len(names)
    count = len(names)
    while spare_names and count > 1 and not any("".join(row.cells[count - 1 :]) for row in rows):
        count -= 1
    return names[:count], width


def _quotes_all(lines: Sequence[bytes], rows: Sequence[_Row], layout: Layout) -> bool:
    quote = layout.quote.encode()
    joint = quote + layout.delimiter.encode() + quote
    texts = ((row, b"".join(lines[row.first_line : row.end_line])) for row in rows)
    return bool(quote) and all(
        text.startswith(quote) and text.count(joint) >= len(row.cells) - 1 for row, text in texts
    )


def _is_spaced(header: _Row) -> bool:
    """Nobody starts every name with a space, so it belongs to the delimiter."""
    later_cells = header.cells[1:]
    return bool(later_cells) and all(cell.startswith(" ") for cell in later_cells)
