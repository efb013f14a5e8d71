"""DuckDB's lexical rules, and a cursor on which the statement parsers are written.

We parse a statement's frame. Expressions and queries inside it stay the user's text, for DuckDB.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from stylobate.query.errors import SqlError

Item = TypeVar("Item")

_WORD = r"[A-Za-z_\x80-\U0010ffff][A-Za-z_0-9$\x80-\U0010ffff]*+"
_TOKEN = re.compile(
    rf"""(?:\s++|--[^\n\r]*+)*+(?:
      (?P<string>'(?:[^']++|'')*+'|[eE]'(?:[^'\\]++|''|\\.)*+'
        |(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?P=tag))
    | (?P<word>{_WORD})
    | (?P<number>(?:\d[\d_]*+\.?[\d_]*+|\.\d[\d_]*+)(?:[eE][+-]?\d++)?)
    | (?P<quoted>"(?:[^"]++|"")*+")
    | (?P<parameter>\$\d++|\?)
    | (?P<comment>/\*)
    | (?P<symbol>::|=>|:=|<=|>=|<>|!=|.)
    | (?P<end>\Z))""",
    re.VERBOSE | re.DOTALL,
)
ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", re.DOTALL)
_ESCAPE_OR_QUOTE = re.compile(ESCAPE.pattern + b"|''", re.DOTALL)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_PLAIN_RUN = re.compile(
    rf"""(?:[\s\d,().+*=]++|(?![eE]'){_WORD}|'[^']*+'|-(?!-))*+""",
)
QUERY_STARTS = ("SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "AT", "(")
_DEPTH = {"(": 1, "[": 1, "{": 1, "CASE": 1, ")": -1, "]": -1, "}": -1, "END": -1}


class Token(NamedTuple):
    """`key` is a bare word in upper case or a symbol, and empty for any other token."""

    kind: str  # word, quoted, string, number, parameter, symbol or end
    text: str
    key: str
    start: int
    end: int

    @property
    def value(self) -> str:
        """A name or a string without its quotes."""
        if self.kind == "quoted":
            return self.text[1:-1].replace('""', '"')
        if self.kind != "string":
            return self.text
        if self.text[0] == "$":
            edge = self.text.index("$", 1) + 1
            return self.text[edge:-edge]
        if self.text[0] == "'":
            return self.text[1:-1].replace("''", "'")
        try:
            return _ESCAPE_OR_QUOTE.sub(escaped_byte, self.text[2:-1].encode()).decode()
        except UnicodeError:
            raise SqlError(f"the string {self.text[:40]} is not UTF-8", "22021") from None


def escaped_byte(escape: re.Match[bytes], controls: Mapping[bytes, bytes] = _CONTROLS) -> bytes:
    octal, hexadecimal, other = escape.groups(b"")
    if octal or hexadecimal:
        return bytes([int(octal or hexadecimal, 8 if octal else 16) & 0xFF])
    return controls.get(other, other or b"'")


_token = partial(tuple.__new__, Token)  # Half the time of a call of the class.


def token_at(sql: str, position: int) -> Token:
    """The first token at or after `position`."""
    while True:
        match = _TOKEN.match(sql, position)
        assert match is not None and match.lastgroup is not None
        kind = match.lastgroup
        if kind != "comment":
            text = match[kind]
            key = text.upper() if kind in ("word", "symbol") else ""
            return _token((kind, text, key, *match.span(kind)))
        position = _end_of_comment(sql, match.start(kind))


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(sql, start):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    raise SqlError("unterminated /* comment", sql=sql, position=start)


def tokenize(sql: str, position: int = 0) -> Iterator[Token]:
    while (token := token_at(sql, position)).kind != "end":
        yield token
        position = token.end


def split_statements(sql: str) -> list[str]:
    """The statements in a text, without their semicolons. Empty ones are left out.

    >>> split_statements("SELECT ';'; -- nothing; here\\n; SELECT 2;")
    ["SELECT ';'", 'SELECT 2']
    """
    statements = []
    position = 0
    while (first := token_at(sql, position)).kind != "end":
        end = _end_of_statement(sql, first.start)
        if end > first.start:
            statements.append(sql[first.start : end].rstrip())
        position = min(end + 1, len(sql))
    return statements


def _end_of_statement(sql: str, position: int) -> int:
    if sql.find(";", position) < 0:
        return len(sql)
    return next((token.start for token in rare_tokens(sql, position) if token.key == ";"), len(sql))


def rare_tokens(sql: str, position: int = 0) -> Iterator[Token]:
    """Some of the tokens, among them all semicolons and parameters; quick on a long text."""
    while True:
        run = _PLAIN_RUN.match(sql, position)
        assert run is not None
        if (token := token_at(sql, run.end())).kind == "end":
            return
        yield token
        position = token.end


class TableName(NamedTuple):
    """A name as the user spelled it; `schema` is in lower case, and empty when none was given."""

    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


class Tokens:
    """A cursor over one statement. Keywords are given in upper case."""

    def __init__(self, sql: str, position: int = 0) -> None:
        self.sql = sql
        self.move_to(position)

    def move_to(self, position: int) -> None:
        self.previous_end = position
        self.next = token_at(self.sql, position)

    def take(self) -> Token:
        token = self.next
        self.previous_end = token.end
        self.next = token_at(self.sql, token.end)
        return token

    def at(self, *keys: str) -> bool:
        """Whether these keywords or symbols come next, in this order."""
        token = self.next
        if token.key != keys[0]:
            return False
        for key in keys[1:]:
            token = token_at(self.sql, token.end)
            if token.key != key:
                return False
        return True

    def accept(self, *keys: str) -> bool:
        found = self.next.key == keys[0] and self.at(*keys)
        if found:
            for _ in keys:
                self.take()
        return found

    def expect(self, *keys: str) -> None:
        for key in keys:
            if not self.accept(key):
                raise self.unexpected(key)

    def choose(self, *choices: str) -> str:
        """Take one of several keywords."""
        if self.next.key not in choices:
            raise self.unexpected(" or ".join(choices))
        return self.take().key

    @property
    def at_end(self) -> bool:
        return self.next.kind == "end"

    def expect_end(self) -> None:
        if not self.at_end:
            raise self.unexpected("the end of the statement")

    def name(self) -> str:
        if self.next.kind not in ("word", "quoted") or self.next.text == '""':
            raise self.unexpected("a name")
        return self.take().value

    def folded_name(self) -> str:
        """A name by PostgreSQL's rule, in lower case unless quoted."""
        return self.name().lower() if self.next.kind == "word" else self.name()

    def table_name(self) -> TableName:
        """`name`, `schema.name` or `database.schema.name`; there is only one database."""
        parts = [self.name()]
        while len(parts) < 3 and self.accept("."):
            parts.append(self.name())
        return TableName(parts[-2].lower() if len(parts) > 1 else "", parts[-1])

    def string(self) -> str:
        if self.next.kind != "string":
            raise self.unexpected("a quoted string")
        return self.take().value

    def integer(self) -> int:
        if not self.next.text.isdecimal() or len(self.next.text) > 38:
            raise self.unexpected("a whole number")
        return int(self.take().text)

    def separated(self, item: Callable[[], Item]) -> tuple[Item, ...]:
        items = [item()]
        while self.accept(",") and not self.at(")"):
            items.append(item())
        return tuple(items)

    def parenthesized(self, item: Callable[[], Item]) -> tuple[Item, ...]:
        self.expect("(")
        items = () if self.at(")") else self.separated(item)
        self.expect(")")
        return items

    def text_until(self, stops: Collection[str] = (), what: str = "an expression") -> str:
        """The user's text up to a stop outside all brackets, a closing bracket, or the end.

        A stop is one key, or two with a space between them.
        """
        start = self.next.start
        firsts = {stop.partition(" ")[0] for stop in stops}
        depth = 0
        previous = ""
        while not self.at_end:
            key = self.next.key
            if previous == "." or (previous, key) == ("DISTINCT", "FROM"):
                key = key if self.next.kind == "symbol" else ""  # Here a keyword starts no clause.
            if depth == 0 and key in firsts and (key in stops or self._at_pair(stops)):
                break
            depth += _DEPTH.get(key, 0)
            if depth < 0:
                break
            previous = self.take().key
        if self.next.start == start:
            raise self.unexpected(what)
        return self.sql[start : self.previous_end]

    def _at_pair(self, stops: Collection[str]) -> bool:
        return f"{self.next.key} {token_at(self.sql, self.next.end).key}" in stops

    def rest(self) -> str:
        """All the remaining text, which is not tokenized."""
        text = self.sql[self.next.start :]
        self.move_to(len(self.sql))
        return text

    def error(self, message: str, sqlstate: str = "42601") -> SqlError:
        """An error that points at the next token."""
        return SqlError(message, sqlstate, self.sql, self.next.start)

    def unexpected(self, expected: str) -> SqlError:
        place = "end of input" if self.at_end else f'or near "{self.next.text[:40]}"'
        return self.error(f"syntax error at {place}: expected {expected}")
