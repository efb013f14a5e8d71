"""How commands print: answers to standard output, everything else to standard error."""

import datetime
import decimal
import json
import sys
import unicodedata
from collections.abc import Mapping, Sequence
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
            [[_cell(name, record[name]) for name in names] for record in records],
            [any(_is_number(record[name]) for record in records) for name in names],
        )


def print_table(
    names: Sequence[str], rows: Sequence[Sequence[str]], right_aligned: Sequence[bool]
) -> None:
    """Print every cell whole, however wide. Large results are too slow through rich."""
    header, body = _lines([names]), _lines(rows)
    widths = [max(map(_width, column)) for column in zip(*header, *body, strict=True)]

    def laid_out(line: Sequence[str]) -> str:
        cells = []
        for cell, width, right in zip(line, widths, right_aligned, strict=True):
            padding = " " * (width - _width(cell))
            cells.append(padding + cell if right else cell + padding)
        return "  ".join(cells).rstrip()

    rule = "  ".join("─" * width for width in widths)
    print("\n".join([*map(laid_out, header), rule, *map(laid_out, body)]))


def _lines(rows: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """A row takes as many lines as its tallest cell."""
    lines: list[Sequence[str]] = []
    for row in rows:
        if all(map(str.isprintable, row)):
            lines.append(row)
            continue
        cells = [cell.translate(_VISIBLE_CONTROLS).split("\n") for cell in row]
        for index in range(max(map(len, cells))):
            lines.append([cell[index] if index < len(cell) else "" for cell in cells])
    return lines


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
