"""Respells the syntax that DuckDB's parser lacks as syntax that it has, for `lowering` to find."""

import re
from dataclasses import dataclass

from stylobate.client.quoting import quote_text
from stylobate.format.steps import path_text
from stylobate.query.select.binding import edited
from stylobate.query.tokens import Token, tokenize

KEY_FUNCTION = "__key__"

_CANDIDATE = re.compile(
    r"""(?<![\s:]):(?:[^\W\d]|")|\b(?:flatten|regexp|rlike|variant|within|explode|mapitems)\b"""
    r"""|\barray\s*\[\s*(?:[^\W\d]|")|\bmap\s*<|_construct\w*\s*\(\s*\*""",
    re.IGNORECASE,
)
_RESPELT_KEY = re.compile(rf"""\[{KEY_FUNCTION}\('((?:[^']|'')*)'\)\]""")
_FLATTEN = re.compile(r"\bflatten(?=\s*\()", re.IGNORECASE)
_OPENINGS, _ENDS = ("(", "[", "{"), (")", "]", "}")
# After these an operand begins, so a bracket opens a list and REGEXP is a name.
_BEFORE_OPERAND = {
    "ALL", "AND", "ANY", "ARRAY", "AS", "BETWEEN", "BY", "CASE", "DISTINCT", "ELSE", "FROM",
    "HAVING", "IN", "JOIN", "LIKE", "NOT", "ON", "OR", "SELECT", "THEN", "WHEN", "WHERE",
}  # fmt: skip
_CLAUSES = {"FROM", "AS", "WHERE", "GROUP", "ORDER", "ON", "JOIN", "LIMIT", "UNION", "USING"}


@dataclass(slots=True)
class _Bracket:
    opening: str
    owns_colon: bool  # The next colon at this depth is a slice's, a struct's or a lambda's.
    is_query: bool = False  # Else a FROM here is that of a call such as `trim(x FROM y)`.


def respell(sql: str) -> str | None:
    """The text for DuckDB's parser, or None if it has nothing of ours.

    >>> respell("SELECT v:a.b[0]::int, l[a:b], {a:v:b}")
    "SELECT v[__key__('a')].b[0]::int, l[a:b], {a:v[__key__('b')]}"
    >>> respell("FROM r, TABLE(FLATTEN(v)) f WHERE s NOT RLIKE 'a+'")
    "FROM r, FLATTEN(v) f WHERE s NOT SIMILAR TO 'a+'"
    >>> respell("SELECT x::ARRAY[ROW(a MAP<INT, ARRAY[INT]>)], ARRAY[y]")
    'SELECT x::ROW(a MAP(INT, INT[]))[], ARRAY[y]'
    """
    if not _CANDIDATE.search(sql):
        return None
    respeller = _Respeller(sql)
    return respeller.text() if respeller.find_edits() else None


def without_our_syntax(sql: str) -> str:
    """Text that names the same tables and passes the allow-list. It is not fit to run."""
    return _FLATTEN.sub("unnest", respell(sql) or sql)


def restore_paths(sql: str) -> str:
    """Respelt text as a user would write it, for a column's name."""
    return _RESPELT_KEY.sub(lambda key: ":" + path_text((key[1].replace("''", "'"),)), sql)


class _Respeller:
    def __init__(self, sql: str) -> None:
        self._sql = sql
        self._tokens = list(tokenize(sql))
        self._edits: dict[int, str] = {}  # New text, by the token's place.

    def text(self) -> str:
        changed = ((self._tokens[index], text) for index, text in self._edits.items())
        return edited(self._sql, {token.start: (token.end, text) for token, text in changed})

    def find_edits(self) -> bool:
        """Also true if the text casts to VARIANT, which needs lowering but no respelling."""
        brackets = [_Bracket("", owns_colon=False, is_query=True)]
        names_variant = False
        for index, token in enumerate(self._tokens):
            key, inner = token.key, brackets[-1]
            if key in _OPENINGS:
                is_subscript = key == "[" and self._ends_operand(index - 1)
                brackets.append(_Bracket("[]" if is_subscript else key, is_subscript or key == "{"))
            elif key in _ENDS and len(brackets) > 1:
                brackets.pop()
            elif key == "LAMBDA" and self._key(index - 1) in ("(", ","):
                inner.owns_colon |= self._at(index + 1).kind in ("word", "quoted")
            elif key == "," and inner.opening == "{":
                inner.owns_colon = True
            elif key == ":" and inner.owns_colon:
                inner.owns_colon = inner.opening == "[]"
            elif key == ":":
                self._colon(index, inner.is_query)
            elif token.kind == "word" and self._key(index - 1) not in (".", ":"):
                self._keyword(index)
                inner.is_query |= key == "SELECT" or (key, self._key(index - 1)) == ("FROM", "(")
                names_variant |= key == "VARIANT"
        return names_variant or bool(self._edits)

    def _colon(self, index: int, in_query: bool) -> None:
        """DuckDB's `name:expression` stays an alias when spaced, before a call, or in FROM."""
        before, colon, name = (self._at(index + offset) for offset in (-1, 0, 1))
        if (
            self._ends_operand(index - 1)
            and (before.end, colon.end) == (colon.start, name.start)
            and name.kind in ("word", "quoted")
            and not (self._key(index + 2) == "(" and self._at(index + 2).start == name.end)
            and not (in_query and self._introduces_table(index - 2))
        ):
            self._edits[index] = f"[{KEY_FUNCTION}({quote_text(name.value)})]"
            self._edits[index + 1] = ""

    def _introduces_table(self, index: int) -> bool:
        return self._key(index) in ("FROM", "JOIN") and self._key(index - 1) != "DISTINCT"

    def _keyword(self, index: int) -> None:
        key, following = self._key(index), self._key(index + 1)
        if key in ("ARRAY", "MAP", "ROW", "STRUCT") and self._key(index - 1) in ("::", "AS"):
            self._type(index)
        elif key in ("REGEXP", "RLIKE"):
            left = index - 1 - (self._key(index - 1) == "NOT")
            right = self._at(index + 1)
            has_right = right.key == "(" or right.kind not in ("symbol", "end")
            if self._ends_operand(left) and has_right and following not in _CLAUSES:
                self._edits[index] = "SIMILAR TO"  # In DuckDB, a whole-string regular expression.
        elif key == "TABLE" and following == "(" and self._key(index + 2) == "FLATTEN":
            self._erase(index, index + 1)
            self._erase(self._closer(index + 1))
        elif key == "FLATTEN" and following == "(":
            if self._key(index - 1) in ("LATERAL", ",", "JOIN", "FROM"):
                self._edits[index] = self._at(index).text
        elif key in ("EXPLODE", "MAPITEMS") and following == "(":
            end = self._closer(index + 1)
            if (self._key(end + 1), self._key(end + 2)) == ("OVER", "("):  # As Vertica has it.
                self._erase(end + 1, self._closer(end + 2))
        elif key.startswith(("OBJECT_CONSTRUCT", "ARRAY_CONSTRUCT")) and following == "(":
            if (self._key(index + 2), self._key(index + 3)) == ("*", ")"):
                self._edits[index + 2] = "COLUMNS(*)"  # DuckDB's parser drops a bare star.
        elif key == "ARRAY_AGG" and following == "(":
            end = self._closer(index + 1)
            if [self._key(end + step) for step in (1, 2, 3)] == ["WITHIN", "GROUP", "("]:
                self._erase(end, end + 3)
                self._edits[end] = " "

    def _type(self, first: int) -> None:
        """`ARRAY[T]` and `MAP<K, V>`, at any depth in the type that a cast names."""
        closers: list[str | None] = []  # For each open bracket, how to respell its end.
        for index in range(first + 1, len(self._tokens)):
            before, key = self._key(index - 1), self._key(index)
            if (before, key) == ("ARRAY", "[") and self._at(index + 1).kind in ("word", "quoted"):
                self._erase(index - 1, index)
                closers.append("[]")
            elif (before, key) == ("MAP", "<"):
                self._edits[index] = "("
                closers.append(")")
            elif key in _OPENINGS:
                closers.append(None)
            elif closers and (key in _ENDS or key == ">") and (closer := closers.pop()):
                self._edits[index] = closer
            if not closers:
                return

    def _erase(self, first: int, last: int | None = None) -> None:
        indexes = range(first, min((last or first) + 1, len(self._tokens)))
        self._edits.update(dict.fromkeys(indexes, ""))

    def _closer(self, index: int) -> int:
        depth = 0
        for place in range(index, len(self._tokens)):
            depth += (self._key(place) == "(") - (self._key(place) == ")")
            if depth == 0:
                return place
        return len(self._tokens)

    def _ends_operand(self, index: int) -> bool:
        token = self._at(index)
        if token.kind == "word":
            return token.key not in _BEFORE_OPERAND or self._key(index - 1) in (".", ":")
        return token.kind in ("quoted", "string", "parameter", "number") or token.key in _ENDS

    def _at(self, index: int) -> Token:
        return self._tokens[index] if 0 <= index < len(self._tokens) else _NO_TOKEN

    def _key(self, index: int) -> str:
        return self._at(index).key


_NO_TOKEN = Token("end", "", "", -1, -1)
