"""From one statement's text to its parsed form."""

from collections.abc import Mapping
from dataclasses import dataclass

from stylobate.errors import suggest_nearest
from stylobate.query.errors import SqlError
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import Tokens, rare_tokens, token_at

_KEYWORDS_MAX = 5
_PARAMETERS_MAX = 65_535
# Statements of DuckDB or PostgreSQL that are refused as unsupported, and not as typos.
_KNOWN_ELSEWHERE = {
    "ANALYZE", "ATTACH", "CALL", "CHECKPOINT", "COMMENT", "DETACH", "DO", "EXPORT",
    "IMPORT", "INSTALL", "LISTEN", "LOAD", "LOCK", "NOTIFY", "PRAGMA", "USE", "VACUUM",
}  # fmt: skip
_NO_TEMPORARY = "there are no temporary tables or views; create an ordinary one and DROP it"
_BY_THE_MOVER = "the tuple mover does this by itself, or at once on SELECT do_tm_task('mergeout')"
# What to do instead, by the word that names the statement or its kind of object.
_ADVICE = {
    **dict.fromkeys(("TEMP", "TEMPORARY", "LOCAL", "GLOBAL"), _NO_TEMPORARY),
    **dict.fromkeys(("VACUUM", "ANALYZE", "CHECKPOINT"), _BY_THE_MOVER),
    **dict.fromkeys(("MACRO", "FUNCTION", "PROCEDURE"), "a view can give a query a name"),
    **dict.fromkeys(("SCHEMA", "DATABASE"), "all tables live in the one schema public"),
    **dict.fromkeys(("TYPE", "DOMAIN"), "use a built-in type, such as VARCHAR for an enum"),
    "SEQUENCE": "for generated keys, use a UUID column with DEFAULT uuid()",
    "UNLOGGED": "every table is durable, so leave the word out",
    "TRIGGER": "nothing runs on a write but defaults and constraints",
}


@dataclass(frozen=True, slots=True)
class Prepared:
    """Holds no resources, and stays valid through any change to the catalog."""

    sql: str
    statement: Statement
    parameter_count: int


def prepare(sql: str, parsers: Mapping[tuple[str, ...], StatementParser]) -> Prepared:
    numbered, parameter_count = _number_parameters(sql)
    tokens = Tokens(numbered)
    if tokens.at("PREPARE"):
        parameter_count = 0  # They belong to the statement inside.
    return Prepared(sql, parse_statement(tokens, parsers), parameter_count)


def parse_statement(
    tokens: Tokens, parsers: Mapping[tuple[str, ...], StatementParser]
) -> Statement:
    token = tokens.next
    keys = [token.key]
    # No other statement starts with SELECT, and that one is the most frequent.
    while token.kind == "word" and len(keys) < _KEYWORDS_MAX and keys[0] != "SELECT":
        token = token_at(tokens.sql, token.end)
        keys.append(token.key)
    for length in range(len(keys), 0, -1):
        if parser := parsers.get(tuple(keys[:length])):
            statement = parser(tokens)
            tokens.expect_end()
            return statement
    raise _unknown(tokens, keys, parsers)


def _unknown(
    tokens: Tokens, keys: list[str], parsers: Mapping[tuple[str, ...], StatementParser]
) -> SqlError:
    if keys[0] in _KNOWN_ELSEWHERE:
        hint = f"; {_ADVICE[keys[0]]}" if keys[0] in _ADVICE else ""
        return tokens.error(f"{keys[0]} is not supported{hint}", "0A000")
    firsts = {words[0] for words in parsers}
    if keys[0] in firsts:
        *before, last = keys[: 4 if keys[1:3] == ["OR", "REPLACE"] else 2]
        start, place = " ".join([*before, last]).strip(), len(before)
        rivals = {words[place] for words in parsers if list(words[:-1][:place]) == before != []}
        hint = suggest_nearest(last, rivals).replace(' "', f' "{" ".join(before)} ')
        hint = f"; {_ADVICE[last]}" if last in _ADVICE else hint
        return tokens.error(f"{start} is not supported{hint}", "0A000")
    hint = suggest_nearest(keys[0], firsts)
    return tokens.error(f'syntax error at or near "{tokens.next.text[:40]}"{hint}')


def _number_parameters(sql: str) -> tuple[str, int]:
    """The text with each `?` as `$n`, since its parts run apart; and the highest number."""
    if "$" not in sql and "?" not in sql:
        return sql, 0
    pieces = []
    position = highest = 0
    for token in rare_tokens(sql):
        if token.text == "?":
            highest += 1
            pieces += [sql[position : token.start], f"${highest} "]
            position = token.end
        elif token.kind == "parameter":
            highest = max(highest, int(token.text[1:12]))
        if highest > _PARAMETERS_MAX:
            message = f"a statement takes at most {_PARAMETERS_MAX} parameters"
            raise SqlError(message, "54000", sql, token.start)
    return "".join([*pieces, sql[position:]]), highest
