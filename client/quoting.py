"""Put users' text into SQL so that it stays text."""

import re

_NAME = r'"(?:[^"]|"")+"|[^".]+'


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_table(name: str) -> str:
    """Quote `table` or `schema.table`. Parts that are already quoted stay as they are.

    >>> print(quote_table("public.sales"), quote_table('"v1.2"'), quote_table('a"; b'))
    "public"."sales" "v1.2" "a""; b"
    """
    parts = re.fullmatch(rf"(?:({_NAME})\.)?({_NAME})", name)
    if parts is None:
        return quote_name(name)
    return ".".join(p if p[0] == '"' else quote_name(p) for p in parts.groups() if p)
