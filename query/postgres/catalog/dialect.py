"""Rewrites the PostgreSQL spellings that queries on the catalogs use, and DuckDB does not know.

A query that names nothing of the catalogs is left exactly as it is.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

from stylobate.query.cache import TextCache
from stylobate.query.extensions import Lowered
from stylobate.query.postgres.catalog.tables import SYSTEM_TABLES
from stylobate.query.tokens import Token, tokenize

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_REFERENCE_TYPES = {"REGCLASS", "REGTYPE", "REGNAMESPACE"}
_CATALOG_WORDS = {
    "PG_CATALOG",
    "PG_GET_VIEWDEF",
    *_REFERENCE_TYPES,
    *(name.partition(".")[2].upper() for name in SYSTEM_TABLES),
}
_MENTIONS = ("pg_", *(name.lower() for name in _REFERENCE_TYPES))
_TEXT_TYPES = {"TEXT", "VARCHAR", "NAME", "REGPROC"}
# Columns that are compared with a constant of a type that only PostgreSQL has.
_CONSTANTS = {("TYPRECEIVE", "0"): "'-'", ("TYPSEND", "0"): "'-'", ("POLROLES", "'{0}'"): "[0]"}

# asyncpg's own query for array types would need codecs for arrays of oids, which are plain
# integers here. With no domains, ranges or composite types, this gives the same rows.
_ASYNCPG_MARK = "WITH RECURSIVE typeinfo_tree("
_ASYNCPG_TYPES = """
    SELECT oid, 'pg_catalog' AS ns, typname AS name, typtype AS kind, NULL AS basetype,
           typelem AS elemtype, typdelim AS elemdelim, NULL AS range_subtype, NULL AS attrtypoids,
           NULL AS attrnames, 0 AS depth, NULL AS basetype_name,
           regtype_name(typelem) AS elemtype_name, NULL AS range_subtype_name
    FROM pg_type WHERE list_contains($1::BIGINT[], oid)
"""

_rewritten: TextCache[Lowered | None] = TextCache(256)


def lower_catalog_query(_: Execution, sql: str) -> Lowered | None:
    folded = sql.lower()
    if not any(mention in folded for mention in _MENTIONS):
        return None
    return _rewritten.get(sql, lambda: None if (text := rewrite(sql)) == sql else Lowered(text))


def rewrite(sql: str) -> str:
    """
    >>> rewrite("SELECT c.oid::regclass FROM pg_catalog.pg_class c WHERE oid = 't'::regclass")
    "SELECT regclass_name(c.oid) FROM pg_class c WHERE oid = regclass_oid('t')"
    """
    if sql.startswith(_ASYNCPG_MARK):
        return _ASYNCPG_TYPES
    tokens = list(tokenize(sql))
    if not any(token.key in _CATALOG_WORDS for token in tokens):
        return sql
    return _Rewriter(sql, tokens).run()


class _Rewriter:
    def __init__(self, sql: str, tokens: list[Token]) -> None:
        # Each piece of the output is a token's text, after the space that went before it.
        spaces = (sql[a.end : b.start] for a, b in pairwise(tokens))
        self._spaces = ["", *spaces]
        self._tokens = tokens
        self._texts = [token.text for token in tokens]
        self._openers: dict[int, int] = {}

    def run(self) -> str:
        self._drop_qualifiers()
        opened = []
        for index, token in enumerate(self._tokens):
            if token.key == "(":
                opened.append(index)
            elif token.key == ")" and opened:
                self._openers[index] = opened.pop()
            self._rewrite_token(index, token, opened[-1] if opened else 0)
        return "".join(map(str.__add__, self._spaces, self._texts))

    def _key(self, index: int) -> str:
        return self._tokens[index].key if 0 <= index < len(self._tokens) else ""

    def _drop_qualifiers(self) -> None:
        for index in reversed(range(len(self._tokens) - 2)):
            if self._key(index) == "PG_CATALOG" and self._key(index + 1) == ".":
                del self._tokens[index : index + 2], self._texts[index : index + 2]
                del self._spaces[index + 1 : index + 3]

    def _erase(self, *indexes: int) -> None:
        for index in indexes:
            self._texts[index] = ""

    def _rewrite_token(self, index: int, token: Token, opener: int) -> None:
        is_cast = self._key(index - 1) == "::"
        is_long_cast = self._key(index - 1) == "AS" and self._key(opener - 1) == "CAST"
        if token.key in _REFERENCE_TYPES and is_cast:
            start = self._operand_start(index - 2)
            self._texts[start] = self._reference_call(start, index) + self._texts[start]
            self._texts[index - 1 : index + 1] = ["", self._reference_end(start, index)]
        elif token.key in _REFERENCE_TYPES and is_long_cast:
            self._texts[opener - 1] = f"{token.key.lower()}_{self._direction(opener + 1, index)}"
            self._erase(index - 1, index)
        elif token.key in _TEXT_TYPES and (is_cast or is_long_cast):
            self._texts[index] = "VARCHAR"
        elif token.key == ")" and self._key(self._openers.get(index, 0) - 1) == "OPERATOR":
            self._erase(self._openers[index] - 1, self._openers[index], index)
        elif token.key == "DEFAULT" and self._key(index - 1) == "COLLATE":
            self._erase(index - 1, index)
        elif token.key == "PG_GET_VIEWDEF":  # The sandbox refuses DuckDB's function of this name.
            self._texts[index] = "pg_view_text"
        elif self._key(index - 1) in ("=", "<>", "!="):
            self._texts[index] = _CONSTANTS.get((self._key(index - 2), token.text), token.text)

    def _direction(self, start: int, type_index: int) -> str:
        """A cast of a name finds its oid; a cast of anything else is there to show a name."""
        is_name = self._tokens[start].kind in ("string", "parameter") and start == type_index - 2
        return "oid" if is_name else "name"

    def _shows_name_again(self, start: int, type_index: int) -> bool:
        is_cast_to_text = (
            self._key(type_index + 1) == "::" and self._key(type_index + 2) in _TEXT_TYPES
        )
        return is_cast_to_text and self._direction(start, type_index) == "oid"

    def _reference_call(self, start: int, type_index: int) -> str:
        name = self._key(type_index).lower()
        outer = f"{name}_name(" if self._shows_name_again(start, type_index) else ""
        return f"{outer}{name}_{self._direction(start, type_index)}("

    def _reference_end(self, start: int, type_index: int) -> str:
        return "))" if self._shows_name_again(start, type_index) else ")"

    def _operand_start(self, end: int) -> int:
        """Where the operand of `::` begins: a name, a constant, a call, brackets, or a cast."""
        start = self._openers.get(max(end, 0), max(end, 0))
        before = self._tokens[start - 1]
        if (
            start not in (end, 0)
            and before.kind == "word"
            and before.end == self._tokens[start].start
        ):
            start -= 1
        return self._operand_start(start - 2) if self._key(start - 1) in (".", "::") else start
