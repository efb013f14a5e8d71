"""The grammar of COPY."""

from stylobate.query.files.copy_from import CopyFrom
from stylobate.query.files.copy_to import COPY_TO_OPTIONS, CopyTo
from stylobate.query.files.options import LOAD_OPTIONS, parse_options
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import Tokens

# FREEZE is a hint for PostgreSQL's storage, which tools such as pgbench send.
_FROM_OPTIONS = LOAD_OPTIONS | {
    "validation_mode", "dry_run", "create", "dialect", "bundle", "progress", "freeze",
}  # fmt: skip


def parse_paths(tokens: Tokens) -> tuple[str, ...]:
    if tokens.at("PROGRAM"):
        raise tokens.error("COPY runs no programs; pipe through `stylobate load -`", "0A000")
    return tokens.separated(tokens.string)


def _parse_copy(tokens: Tokens) -> Statement:
    tokens.expect("COPY")
    if tokens.accept("("):
        sql = tokens.text_until(what="a query")
        tokens.expect(")", "TO")
        return CopyTo(sql, None, _parse_destination(tokens), parse_options(tokens, COPY_TO_OPTIONS))
    name = tokens.table_name()
    names = tokens.parenthesized(tokens.name) or None if tokens.at("(") else None
    if tokens.choose("FROM", "TO") == "TO":
        return CopyTo(
            name, names, _parse_destination(tokens), parse_options(tokens, COPY_TO_OPTIONS)
        )
    paths = () if tokens.accept("STDIN") else parse_paths(tokens)
    return CopyFrom(name, names, paths, parse_options(tokens, _FROM_OPTIONS))


def _parse_destination(tokens: Tokens) -> str | None:
    if tokens.accept("STDOUT"):
        return None
    path, *others = parse_paths(tokens)
    if others:
        raise tokens.error("COPY writes one file")
    return path


STATEMENTS: dict[tuple[str, ...], StatementParser] = {("COPY",): _parse_copy}
