"""The options of COPY, external tables and watches, in PostgreSQL's spellings and Vertica's."""

import codecs
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any, TypeAlias

from stylobate.errors import InputError, suggest_nearest
from stylobate.ingest.file_names import DELIMITERS, format_named
from stylobate.ingest.options import LoadOptions
from stylobate.query.tokens import Tokens

Options: TypeAlias = dict[str, Any]  # By lower-case name. Holds only what JSON can.

POSTGRES_FORMATS = ("text", "binary")
LOAD_OPTIONS = frozenset(field.name for field in fields(LoadOptions)) - {"literal"}
_SYNONYMS = {
    "delim": "delimiter",
    "sep": "delimiter",
    "nullstr": "null",
    "rejectmax": "rejects_max",
}
_TRUTHS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


def parse_options(tokens: Tokens, allowed: Collection[str]) -> Options:
    """`[WITH] (name value, ...)` and bare `name [AS|=] value` clauses, in any order."""
    options: Options = {}

    def option() -> None:
        if tokens.next.key in ("CSV", "BINARY"):
            options["format"] = tokens.take().key.lower()
            return
        if tokens.accept("REJECTED", "DATA", "AS", "TABLE"):
            name = "rejects"
        elif tokens.accept("FORCE", "QUOTE"):
            name = "force_quote"
        else:
            name = tokens.name().lower()
            name = _SYNONYMS.get(name, name)
            if not tokens.accept("="):
                tokens.accept("AS")
        if name not in allowed:
            hint = suggest_nearest(name, allowed)
            raise tokens.error(f'there is no option "{name}" here{hint}')
        if name == "format" and (delimiter := DELIMITERS.get(tokens.next.value.lower())):
            options.setdefault("delimiter", delimiter)
        options[name] = _VALUES[name](tokens)

    tokens.accept("WITH")
    while not tokens.at_end:
        if tokens.at("("):
            tokens.parenthesized(option)
        elif tokens.at("WHERE"):
            raise tokens.error("COPY has no WHERE; use INSERT ... SELECT from the path", "0A000")
        else:
            option()
    if "rejects_max" in options and "rejects" not in options:
        raise tokens.error("REJECTMAX needs REJECTED DATA AS TABLE, so that no row is lost unseen")
    if options.get("delimiter", ",") == options.get("quote", '"'):
        raise tokens.error("the delimiter and the quote must differ", "22023")
    return options


def load_options(options: Options, **defaults: Any) -> LoadOptions:
    return LoadOptions(**defaults | {k: v for k, v in options.items() if k in LOAD_OPTIONS})


def _word(tokens: Tokens) -> str:
    if tokens.next.kind not in ("word", "string", "quoted"):
        raise tokens.unexpected("a value")
    return tokens.take().value


def _flag(tokens: Tokens) -> bool:
    """True when it stands alone."""
    if tokens.accept("MATCH"):
        return True
    return _TRUTHS[tokens.take().value.lower()] if tokens.next.value.lower() in _TRUTHS else True


def _one_of(*choices: str) -> Callable[[Tokens], str]:
    def parse(tokens: Tokens) -> str:
        if tokens.next.value.lower() not in choices:
            raise tokens.unexpected(" or ".join(f"'{choice}'" for choice in choices))
        return tokens.take().value.lower()

    return parse


def _format(tokens: Tokens) -> str:
    name = _word(tokens).lower()
    return name if name in POSTGRES_FORMATS else format_named(name)


def _mark(tokens: Tokens) -> str:
    mark = tokens.string()
    mark = "\t" if mark.lower() in ("\\t", "tab") else mark
    if len(mark) != 1 or not mark.isascii() or mark in "\0\r\n":
        raise InputError(
            f"a delimiter, quote or escape is one ASCII character, not {mark!r}", "22023"
        )
    return mark


def _quote(tokens: Tokens) -> str:
    return tokens.string() if tokens.next.text == "''" else _mark(tokens)


def _encoding(tokens: Tokens) -> str:
    name = _word(tokens)
    try:
        codec = codecs.lookup(name.lower().replace("win125", "cp125"))
        "a".encode(codec.name)  # Refuses codecs that are not for text, such as zlib.
    except (LookupError, ValueError):
        raise InputError(f'unknown encoding "{name}"', "22023") from None
    return codec.name


def _table(tokens: Tokens) -> str:
    return tokens.string() if tokens.next.kind == "string" else tokens.table_name().name


def _types(tokens: Tokens) -> dict[str, str]:
    def type_text() -> str:
        return (
            tokens.string() if tokens.next.kind == "string" else tokens.text_until({","}, "a type")
        )

    return dict(tokens.parenthesized(lambda: (tokens.name(), type_text())))


def _names(tokens: Tokens) -> list[str]:
    if tokens.accept("*"):
        return ["*"]
    return list(
        tokens.parenthesized(tokens.name) if tokens.at("(") else tokens.separated(tokens.name)
    )


_VALUES: dict[str, Callable[[Tokens], Any]] = {
    "format": _format,
    "encoding": _encoding,
    "records": _word,
    "types": _types,
    "delimiter": _mark,
    "header": _flag,
    "skip": Tokens.integer,
    "quote": _quote,
    "escape": _mark,
    "null": Tokens.string,
    "decimal": _one_of(".", ","),
    "date_order": _one_of("dmy", "mdy"),
    "new_columns": _one_of("add", "ignore", "fail"),
    "on_conflict": _one_of("skip", "fail"),
    "rejects": _table,
    "rejects_max": Tokens.integer,
    "validation_mode": _one_of("return_errors"),
    "create": _flag,
    "dry_run": _flag,
    "bundle": _flag,
    "progress": _flag,
    "freeze": _flag,
    "force_quote": _names,
    "dialect": _one_of("postgres", "file"),
    "compression": _one_of("none", "gzip", "zstd"),
    "pattern": Tokens.string,
}
