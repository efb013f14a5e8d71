"""Lifts the literals out of a query's comparisons, so that one plan serves whatever they are."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from stylobate.client.quoting import quote_text
from stylobate.query.tokens import rare_tokens

_STRING = r"'(?:[^']++|'')*+'"
_NUMBER = re.compile(r"[0-9]++(?:\.[0-9]++)?+")
_VALUE = re.compile(rf"{_STRING}|-?{_NUMBER.pattern}")
_LISTED = rf"\s*+(?:{_VALUE.pattern})\s*+"
_LIFTABLE = re.compile(
    rf"""{_STRING}|"(?:[^"]++|"")*+"
    | (?P<before>[<>=]|\b(?:LIKE|BETWEEN|AND|LIMIT|OFFSET)\b)\s*+(?:
        (?P<type>DATE|TIMESTAMP)\s*+(?P<moment>{_STRING})(?!\s*+')
      | (?P<value>{_VALUE.pattern})(?P<terms>(?:\s*+[-+*]\s*+{_NUMBER.pattern})*+)
        (?=\s++[a-z]|\s*+(?:[),]|\Z)))
    | (?P<assigned>\bCAST\(\(\s*+[a-z_][\w.]*+\s*+[-+*])\s*+
        (?P<operand>{_NUMBER.pattern})(?=\s*+\)\ AS\b)  # An UPDATE's `v = v + 17`.
    | \bIN\s*+\((?P<listed>{_LISTED}(?:,{_LISTED}){{0,31}})\)""",
    re.VERBOSE | re.IGNORECASE,
)
# With these in the text, a quote may not start or end a string.
_OTHER_SYNTAX = re.compile(r"--|/\*|\\|\$\D")
_TEXT_LENGTH_MAX = 16_384


class Lifted(NamedTuple):
    """A parameter that stands for a literal, and means exactly what that did."""

    kind: Literal["number", "string"]
    text: str


def lift_literals(sql: str, parameter_count: int) -> tuple[str, list[Lifted]]:
    """The text with numbered parameters in the literals' places, and their values.

    Equal literals share a parameter, so that an output still matches its GROUP BY key.

    >>> lift_literals("SELECT 'a = 1' FROM t WHERE b >= -2.5 AND c IN ('it''s', 3) LIMIT 9", 0)[0]
    "SELECT 'a = 1' FROM t WHERE b >= $1 AND c IN ($2, $3) LIMIT $4"
    """
    numbers: dict[Lifted, int] = {}

    def lift(text: str) -> str:
        is_string = text[0] == "'"
        literal = (
            Lifted("string", text[1:-1].replace("''", "'")) if is_string else Lifted("number", text)
        )
        return f"${numbers.setdefault(literal, parameter_count + len(numbers) + 1)}"

    def replace(found: re.Match[str]) -> str:
        if found["listed"]:
            return f"IN ({', '.join(map(lift, _VALUE.findall(found['listed'])))})"
        if found["assigned"]:
            return f"{found['assigned']} {lift(found['operand'])}"
        if found["moment"]:
            return f"{found['before']} CAST({lift(found['moment'])} AS {found['type']})"
        if not found["value"]:
            return found[0]
        value = lift(found["value"])
        terms = found["terms"] and _NUMBER.sub(lambda each: f" {lift(each[0])}", found["terms"])
        return f"{found['before']} {value}{terms}"

    if len(sql) > _TEXT_LENGTH_MAX or "\0" in sql or _OTHER_SYNTAX.search(sql):
        return sql, []
    return _LIFTABLE.sub(replace, sql), list(numbers)


def put_back(sql: str, parameters: Sequence[object]) -> tuple[str, frozenset[str]]:
    """The text with its lifted literals in place again, and the parameters that it still has."""
    pieces: list[str] = []
    position, left = 0, set()
    for token in rare_tokens(sql):
        if token.kind == "parameter":
            value = parameters[int(token.text[1:]) - 1]
            if not isinstance(value, Lifted):
                left.add(token.text[1:])
                continue
            text = quote_text(value.text) if value.kind == "string" else f"({value.text})"
            pieces += sql[position : token.start], text
            position = token.end
    return "".join([*pieces, sql[position:]]), frozenset(left)
