"""A session's settings: immutable and hashable, so that they can be part of a cache key."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import duckdb

from stylobate.errors import InputError, suggest_nearest
from stylobate.projections.transaction import Isolation

_MILLISECONDS = {"": 1, "us": 0.001, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000}
_ISOLATION_LEVELS: dict[str, Isolation] = {
    "read uncommitted": "read committed",
    "read committed": "read committed",
    "repeatable read": "repeatable read",
}


@dataclass(frozen=True, slots=True)
class Settings:
    """Each field has the name under which SET knows it, except for `time_zone`."""

    pushdown: bool = True
    summaries: bool = True
    result_cache: bool = True
    projection: str = ""  # Read through this one wherever it can answer.
    statement_timeout: int = 0  # Milliseconds; 0 is none.
    time_zone: str = "UTC"
    default_transaction_isolation: Isolation = "read committed"
    default_transaction_read_only: bool = False
    application_name: str = ""
    client_min_messages: str = "notice"
    extra_float_digits: str = "1"  # Floats always print in their shortest exact form.
    search_path: str = "public"
    jit: bool = False  # Drivers turn it off and on; it changes nothing.

    def show(self, name: str) -> str:
        key = _known_key(name)
        if key in _FIXED:
            return _FIXED[key][0]
        value = getattr(self, _field(key))
        if isinstance(value, bool):
            return "on" if value else "off"
        if isinstance(value, int) and value:
            return f"{value}ms" if value % 1000 else f"{value // 1000}s"
        return str(value)

    def changed(self, name: str, text: str) -> "Settings":
        key = _known_key(name)
        try:
            if key in _FIXED:
                if not re.fullmatch(_FIXED[key][1], text, re.IGNORECASE):
                    raise ValueError(f"it is always {_FIXED[key][0]}")
                return self
            return replace(self, **{_field(key): _PARSERS[key](text)})
        except ValueError as error:
            raise InputError(f'invalid value "{text}" for "{name}": {error}', "22023") from None


def _boolean(text: str) -> bool:
    if text.lower() in ("on", "true", "yes", "1"):
        return True
    if text.lower() in ("off", "false", "no", "0"):
        return False
    raise ValueError("use on or off")


def _milliseconds(text: str) -> int:
    match = re.fullmatch(r"\s*(\d{1,10}(?:\.\d*)?)\s*([a-z]*)\s*", text)
    if match is None or match[2] not in _MILLISECONDS:
        raise ValueError("use a number and one of the units ms, s, min and h")
    milliseconds = math.ceil(float(match[1]) * _MILLISECONDS[match[2]])
    if milliseconds >= 2**31:
        raise ValueError("the longest is 24 days; 0 is no limit")
    return milliseconds


@cache
def _time_zones() -> dict[str, str]:
    with duckdb.connect() as connection:
        names = connection.sql("SELECT name FROM pg_timezone_names()").fetchall()
    return {name.lower(): name for (name,) in names}


def _time_zone(text: str) -> str:
    if text.upper() == "UTC":
        return "UTC"
    zones = _time_zones()
    if text.lower() not in zones:
        raise ValueError("no such time zone" + suggest_nearest(text, zones.values()))
    return zones[text.lower()]


def _isolation_level(text: str) -> Isolation:
    if text.lower() not in _ISOLATION_LEVELS:
        raise ValueError("the isolation levels are READ COMMITTED and REPEATABLE READ")
    return _ISOLATION_LEVELS[text.lower()]


def _search_path(text: str) -> str:
    schemas = {part.strip(' "').lower() for part in text.split(",")}
    if not schemas <= {"public", "pg_catalog", "$user", ""}:
        raise ValueError("tables live in the schema public")
    return text


_PARSERS: dict[str, Callable[[str], Any]] = {
    "pushdown": _boolean,
    "summaries": _boolean,
    "result_cache": _boolean,
    "projection": str,
    "statement_timeout": _milliseconds,
    "timezone": _time_zone,
    "default_transaction_isolation": _isolation_level,
    "default_transaction_read_only": _boolean,
    "application_name": str,
    "client_min_messages": str.lower,
    "extra_float_digits": str,
    "search_path": _search_path,
    "jit": _boolean,
}

# What PostgreSQL's clients ask about: the value, and the spellings of it that SET accepts.
_FIXED = {
    "server_version": ("16.0", "(?!)"),
    "server_version_num": ("160000", "(?!)"),
    "server_encoding": ("UTF8", "(?!)"),
    "client_encoding": ("UTF8", "'?(utf-?8|unicode|sql_ascii)'?"),
    "datestyle": ("ISO, MDY", r"iso(\s*,\s*(mdy|ymd))?"),
    "intervalstyle": ("postgres", "postgres"),
    "integer_datetimes": ("on", "(?!)"),
    "standard_conforming_strings": ("on", "on|true"),
    "bytea_output": ("hex", "hex"),
    "max_identifier_length": ("255", "(?!)"),
}

SETTING_NAMES = tuple(sorted([*_PARSERS, *_FIXED]))


def _field(key: str) -> str:
    return "time_zone" if key == "timezone" else key


def _known_key(name: str) -> str:
    key = name.lower()
    if key not in _PARSERS and key not in _FIXED:
        hint = suggest_nearest(name, SETTING_NAMES)
        raise InputError(f'unrecognized configuration parameter "{name}"{hint}', "42704")
    return key
