"""How commands print: answers to standard output, everything else to standard error."""

import datetime
import decimal
import json
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import repeat, zip_longest
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]

# A stored escape sequence must not reach the terminal. Line feeds are laid out instead.
_VISIBLE_CONTROLS = {
    code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160)) if code != 10
}


def say(message: str) -> None:
    print(message.translate(_VISIBLE_CONTROLS), file=sys.stderr, flush=True)


def format_bytes(size_bytes: float) -> str:
    """
    >>> format_bytes(900), format_bytes(2_490_000)
    ('900 B', '2.5 MB')
    """
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size_bytes < 1000 or unit == "TB":
            break
        size_bytes /= 1000
    return f"{size_bytes:.{unit != 'B':d}f} {unit}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False, default=_json_value))


def print_records(records: Sequence[Mapping[str, Any]], as_json: bool = False) -> None:
    """Print a listing. For people, a column named `x_bytes` is headed `x` and given a unit."""
    if as_json:
        print_json(records)
    elif not records:
        print("(none)")
    else:
        names = list(records[0])
        print_table(
            [name.removesuffix("_bytes") for name in names],
            [[_cell(name, record[name]) for record in records] for name in names],
            [any(_is_number(record[name]) for record in records) for name in names],
        )


def print_table(
    names: Sequence[str], columns: Sequence[Sequence[str]], right_aligned: Sequence[bool]
) -> None:
    """Print every cell whole, however wide. Large results are too slow through rich."""
    header, body = _in_lines([[name] for name in names]), _in_lines(columns)
    padded = [
        _padded([*top, *rest], right)
        for top, rest, right in zip(header, body, right_aligned, strict=True)
    ]
    lines = list(map(str.rstrip, map("  ".join, zip(*padded, strict=True))))
    lines.insert(len(header[0]), "  ".join("─" * _width(column[0]) for column in padded))
    print("\n".join(lines))


def _in_lines(columns: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """A row takes as many lines as its tallest cell."""
    if all("".join(column).isprintable() for column in columns):
        return columns
    lines: list[Sequence[str]] = []
    for row in zip(*columns, strict=True):
        cells = [cell.translate(_VISIBLE_CONTROLS).split("\n") for cell in row]
        lines += zip_longest(*cells, fillvalue="")
    return list(zip(*lines, strict=True))


def _padded(cells: Sequence[str], right_aligned: bool) -> list[str]:
    pad = str.rjust if right_aligned else str.ljust
    if "".join(cells).isascii():
        return list(map(pad, cells, repeat(max(map(len, cells)))))
    widths = list(map(_width, cells))
    widest = max(widths)
    return [pad(cell, len(cell) + widest - own) for cell, own in zip(cells, widths, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in spacing)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | decimal.Decimal) and not isinstance(value, bool)


def _cell(name: str, value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds")
    if not _is_number(value):
        return str(value)
    if name.endswith("_bytes"):
        return format_bytes(float(value))
    return f"{value:,}" if value == round(value, 0) else f"{value:,.2f}"


def _json_value(value: object) -> object:
    if isinstance(value, decimal.Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
