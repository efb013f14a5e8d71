"""The little that a client must know of SQL text: placeholders, and where statements end."""

import functools
import re
from collections.abc import Iterator

# Text in which a placeholder or a semicolon means nothing: strings, quoted names and comments.
_OPAQUE = r"""
    \b[eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/
  | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$
"""
_FLAGS = re.VERBOSE | re.DOTALL
_NATIVE = re.compile(_OPAQUE + r"| (?P<mark> \? | (?<!\w)\$(?P<name>\w+) )", _FLAGS)
_PERCENT = re.compile(_OPAQUE + r"| (?P<mark> %(?:\((?P<name>\w+)\))?s\b )", _FLAGS)
_MARKS = re.compile(_OPAQUE + r"""| (?P<mark> ; | ['"] | /\* | \$\$ )""", _FLAGS)
_BLANK = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*+", re.DOTALL)


@functools.lru_cache(maxsize=256)
def number_placeholders(sql: str) -> tuple[str, tuple[str, ...]]:
    """Rewrite DuckDB's or psycopg's placeholders as `$1`, `$2`, ...; give any names in that order.

    >>> number_placeholders("SELECT ?, '?', ?")
    ("SELECT $1, '?', $2", ())
    >>> number_placeholders("SELECT %(b)s, %(a)s %% %(b)s")
    ('SELECT $1, $2 % $1', ('b', 'a'))
    """
    is_native = any(found["mark"] for found in _NATIVE.finditer(sql))
    names: list[str] = []
    unnamed_count = 0

    def number(found: re.Match[str]) -> str:
        nonlocal unnamed_count
        name = found["name"]
        if not found["mark"] or (name and name.isdigit()):
            return found[0]
        if name is None:
            unnamed_count += 1
            return f"${unnamed_count}"
        if name not in names:
            names.append(name)
        return f"${names.index(name) + 1}"

    if is_native:
        return _NATIVE.sub(number, sql), tuple(names)
    return _PERCENT.sub(number, sql).replace("%%", "%"), tuple(names)


def split_script(script: str) -> Iterator[tuple[int, str]]:
    """Each statement, with its semicolon if it has one, and the line on which it starts.

    >>> list(split_script("SELECT ';'; -- a;\\n\\nSELECT 2"))
    [(1, "SELECT ';';"), (3, 'SELECT 2')]
    """
    end, line_number = 0, 1
    while True:
        blank = _BLANK.match(script, end)
        assert blank is not None
        start = blank.end()
        if start == len(script):
            return
        line_number += script.count("\n", end, start)
        end = _end_of_statement(script, start) or len(script)
        yield line_number, script[start:end]
        line_number += script.count("\n", start, end)


def is_finished(script: str) -> bool:
    """Whether every statement has its semicolon.

    >>> is_finished("SELECT 1; -- done"), is_finished("SELECT ';")
    (True, False)
    """
    return all(_end_of_statement(statement, 0) for _, statement in split_script(script))


def _end_of_statement(script: str, start: int) -> int | None:
    """None if it runs to the end of the script, as one with an unclosed quote does."""
    found = next((found for found in _MARKS.finditer(script, start) if found["mark"]), None)
    return found.end() if found and found["mark"] == ";" else None
