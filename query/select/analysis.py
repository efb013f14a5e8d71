"""What a query's text names, according to DuckDB's own parser; and the sandbox's allow-list."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from stylobate.client.quoting import quote_text
from stylobate.errors import DeniedError, LimitError, UnsupportedError
from stylobate.query.bridge.database import GATEWAYS, Database
from stylobate.query.bridge.failures import from_report
from stylobate.query.cache import TextCache
from stylobate.query.errors import SqlError
from stylobate.query.tokens import TableName, Tokens, tokenize
from stylobate.scan.evaluate import query_table

Node: TypeAlias = dict[str, Any]
Fillers: TypeAlias = list[tuple[int, str]]  # Texts, by the ascending byte offsets where they go.

OPEN_VALUE = "__open_pivot__"  # In a tree, the one value of a PIVOT that takes them from the data.
# Parsing and planning cannot be cancelled, so their work is bounded instead.
TOKENS_MAX = 250_000
JOINS_MAX = 200
_NOWHERE = 2**64 - 1
_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = {
    "duckdb_functions", "duckdb_keywords", "duckdb_types", "generate_series", "icu_calendar_names",
    "json_each", "json_tree", "pg_timezone_names", "range", "repeat", "repeat_row",
    "test_all_types", "unnest",
}  # fmt: skip
# These reach the database that all sessions share, or another session.
_DENIED_FUNCTIONS = {*GATEWAYS.values(), "json_serialize_plan", "write_log", "pg_get_viewdef"}
_NO_PIVOT_QUERY = "PIVOT takes no query after IN; list the values, or filter the rows and omit IN"
_PIVOT_STOPS = {",", "IN", "ON", "USING", "GROUP", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT"}
_SOURCE_KINDS = ("word", "quoted", "string")

_recent_trees: TextCache[tuple[str, Fillers, str]] = TextCache(32)
_recent_texts: TextCache[str] = TextCache(256)


class TableReference(NamedTuple):
    name: TableName
    position: int | None  # In characters.
    has_alias: bool


@dataclass(slots=True)
class Analysis:
    tables: list[TableReference] = field(default_factory=list)  # Those that are no CTE.
    functions: set[str] = field(default_factory=set)  # And bare names, such as current_user.
    parameters: set[str] = field(default_factory=set)
    qualified_columns: list[tuple[TableName, int]] = field(default_factory=list)  # a.b.c


def parse(database: Database, sql: str) -> tuple[Node, Fillers]:
    """DuckDB's tree, and what went into the text that it describes."""
    # Each step of planning a new query reads its tree, and may change its own copy.
    answer, fillers, text = _recent_trees.get(sql, lambda: _serialized(database, sql))
    report = json.loads(answer)
    if report["error"] and report["error_type"] == "parser":
        raise from_report("parser", report["error_message"], report, text)
    if report["error"] or len(report.get("statements", ())) != 1:
        raise SqlError("expected one query here", sql=sql, position=0)
    return report["statements"][0], fillers


def _serialized(database: Database, sql: str) -> tuple[str, Fillers, str]:
    if len(sql) > TOKENS_MAX and next(islice(tokenize(sql), TOKENS_MAX, None), None):
        advice = "send long lists as an array parameter, or load them into a table"
        raise LimitError(f"a query has at most {TOKENS_MAX:,} words and symbols; {advice}", "54001")
    encoded = bytearray(sql.encode())
    fillers = _pivot_fillers(sql) if "PIVOT" in sql.upper() else []
    for offset, filler in reversed(fillers):
        encoded[offset:offset] = filler.encode()
    text = encoded.decode()
    with database.connection(sql) as connection:
        return connection.serialized(text), fillers, text


def as_sql(query: Node) -> str:
    """The text of a query's node, such as `parse` gives inside its tree."""
    document = json.dumps({"error": False, "statements": [{"node": query}]})
    return _recent_texts.get(document, lambda: _deserialised(document))


def _deserialised(document: str) -> str:
    return str(query_table(f"SELECT json_deserialize_sql({quote_text(document)})", None)[0][0])


def nodes_of(tree: Node) -> Iterator[Node]:
    pending: list[Any] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)


def _pivot_fillers(sql: str) -> Fillers:
    """A list of values wherever PIVOT ... ON lacks one, without which DuckDB gives no tree."""
    fillers = []
    for tokens in _pivot_statements(sql):
        while tokens.accept("ON") or tokens.accept(","):
            start = tokens.next.start
            tokens.text_until(_PIVOT_STOPS)
            if tokens.at("IN"):
                listed = tokens.text_until(_PIVOT_STOPS - {"IN"})
                if any(token.key in ("SELECT", "FROM") for token in islice(tokenize(listed), 3)):
                    raise SqlError(_NO_PIVOT_QUERY, "0A000", sql=sql, position=start)
            elif not tokens.at("ON"):  # Or it was the condition of a join in the source.
                # Without brackets, `a || b IN (...)` would all be the key.
                fillers += [(start, "("), (tokens.previous_end, f") IN ('{OPEN_VALUE}')")]
    return sorted((len(sql[:place].encode()), filler) for place, filler in fillers)


def _pivot_statements(sql: str) -> Iterator[Tokens]:
    """Each at its first ON. After a column named pivot, or `t PIVOT (... FOR`, that is a join's."""
    previous = ""
    for token in tokenize(sql):
        if token.key in ("PIVOT", "PIVOT_WIDER") and previous != ".":
            tokens, inside = Tokens(sql, token.end), Tokens(sql, token.end)
            if inside.accept("("):
                inside.text_until({"FOR"})
                is_statement = not inside.at("FOR")
            else:
                is_statement = tokens.next.kind in _SOURCE_KINDS and not tokens.at("FROM")
            if is_statement:
                tokens.text_until({"ON"})
                yield tokens
        previous = token.key


def analyse(database: Database, sql: str) -> Analysis:
    """Refuses any query that could write, or read anything but relations and values."""
    try:
        tree, fillers = parse(database, sql)
        walker = _Walker(sql, fillers)
        walker.visit(tree, frozenset())
    except RecursionError:
        raise LimitError("the query is nested too deeply", "54001") from None
    return walker.found


def _folded(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only. A table taken for a CTE would go unchecked."""
    return name.encode().lower().decode()


class _Walker:
    def __init__(self, sql: str, fillers: Fillers) -> None:
        self.found = Analysis()
        self._encoded = sql.encode()
        self._fillers = fillers
        self._join_count = 0

    def visit(self, root: Node, ctes: frozenset[str]) -> None:
        pending: list[Any] = [root]
        while pending:
            node = pending.pop()
            if isinstance(node, list):
                pending.extend(reversed(node))
            elif isinstance(node, dict):
                if node is not root and "cte_map" in node:
                    self.visit(node, ctes)
                    continue
                entered = ("cte_map", "left") if "cte_name" in node else ("cte_map",)
                if "cte_map" in node:
                    ctes = self._enter_query(node, ctes)
                self._note(node, ctes)
                pending.extend(part for key, part in reversed(node.items()) if key not in entered)

    def _enter_query(self, node: Node, ctes: frozenset[str]) -> frozenset[str]:
        if node["type"] not in _QUERY_NODES:
            kind = node["type"].partition("_")[0]
            raise UnsupportedError(f"{kind} inside a query is not supported; run it on its own")
        for entry in node["cte_map"].get("map", ()):
            self.visit(entry["value"], ctes)
            ctes |= {_folded(entry["key"])}
        if "cte_name" not in node:
            return ctes
        self.visit(
            node.get("left", {}), ctes
        )  # In a recursive query's start, its name is a table's.
        return ctes | {_folded(node["cte_name"])}

    def _note(self, node: Node, ctes: frozenset[str]) -> None:
        kind = node.get("type")
        if kind == "BASE_TABLE":
            name = TableName(node.get("schema_name", "").lower(), node.get("table_name", ""))
            if _folded(name.name) not in ctes or name.schema not in ("", "recurring"):
                self.found.tables.append(TableReference(name, self._place(node), "alias" in node))
        elif kind == "JOIN":
            self._join_count += 1
            if self._join_count > JOINS_MAX:
                raise LimitError(f"a query has at most {JOINS_MAX} joins", "54001")
        elif kind == "TABLE_FUNCTION":
            function = node["function"].get("function_name", "").lower()
            if function == "flatten":  # A lowering replaces it wherever it is allowed.
                raise UnsupportedError("FLATTEN cannot be used here")
            if function not in _TABLE_FUNCTIONS:
                raise DeniedError(
                    f"table function {function} is not available; read files with COPY or "
                    f"FROM 'path'. These are: {', '.join(sorted(_TABLE_FUNCTIONS))}"
                )
        elif kind == "SHOW_REF" and "query" not in node:
            raise UnsupportedError("SHOW inside a query is not supported; read sys.tables")
        elif kind == "COLUMN_REF":
            self._note_column(node)
        elif kind == "VALUE_PARAMETER":
            self.found.parameters.add(node["identifier"])
        elif "function_name" in node:
            function = node["function_name"].lower()
            if function in _DENIED_FUNCTIONS:
                raise DeniedError(f"function {function} is not available")
            self.found.functions.add(function)

    def _note_column(self, node: Node) -> None:
        parts = node.get("column_names", ())
        if len(parts) == 1:
            self.found.functions.add(parts[0].lower())
        elif len(parts) > 2 and (position := self._place(node)) is not None:
            self.found.qualified_columns.append((TableName(parts[0].lower(), parts[1]), position))

    def _place(self, node: Node) -> int | None:
        offset = node.get("query_location", _NOWHERE)
        if offset == _NOWHERE:
            return None
        for start, filler in self._fillers:
            offset -= len(filler) if offset > start else 0
        return len(self._encoded[:offset].decode())
