"""Accept the placeholders of PostgreSQL, DuckDB and psycopg alike."""

import functools
import re

# Text in which a placeholder or a semicolon means nothing: strings, quoted names and comments.
OPAQUE_SQL = r"""
    \b[eE]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/
  | \$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$
"""
_FLAGS = re.VERBOSE | re.DOTALL
_NATIVE = re.compile(OPAQUE_SQL + r"| (?P<mark> \? | (?<!\w)\$(?P<name>\w+) )", _FLAGS)
_PERCENT = re.compile(OPAQUE_SQL + r"| (?P<mark> %(?:\((?P<name>\w+)\))?s\b )", _FLAGS)


@functools.lru_cache(maxsize=256)
def number_placeholders(sql: str) -> tuple[str, tuple[str, ...]]:
    """Rewrite placeholders as `$1`, `$2`, ..., and give the named ones' names in that order.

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
