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

_FILLER = b" IN (0)"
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
_PIVOT_STOPS = {",", "IN", "USING", "GROUP", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT"}

_recent_trees: TextCache[tuple[str, list[int], str]] = TextCache(32)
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


def parse(database: Database, sql: str) -> tuple[Node, list[int]]:
    """DuckDB's tree, and the byte offsets at which filler went into the text that it describes."""
    # Each step of planning a new query reads its tree, and may change its own copy.
    answer, gaps, text = _recent_trees.get(sql, lambda: _serialized(database, sql))
    report = json.loads(answer)
    if report["error"] and report["error_type"] == "parser":
        raise from_report("parser", report["error_message"], report, text)
    if report["error"] or len(report.get("statements", ())) != 1:
        raise SqlError("expected one query here", sql=sql, position=0)
    return report["statements"][0], gaps


def _serialized(database: Database, sql: str) -> tuple[str, list[int], str]:
    if len(sql) > TOKENS_MAX and next(islice(tokenize(sql), TOKENS_MAX, None), None):
        advice = "send long lists as an array parameter, or load them into a table"
        raise LimitError(f"a query has at most {TOKENS_MAX:,} words and symbols; {advice}", "54001")
    encoded = sql.encode()
    gaps = _pivot_gaps(sql) if "PIVOT" in sql.upper() else []
    pieces = [encoded[start:end] for start, end in zip([0, *gaps], [*gaps, None], strict=True)]
    text = _FILLER.join(pieces).decode()
    with database.connection(sql) as connection:
        return connection.serialized(text), gaps, text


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


def _pivot_gaps(sql: str) -> list[int]:
    """Where PIVOT ... ON lacks a list of values, without which DuckDB gives no tree."""
    gaps = []
    for token in tokenize(sql):
        if token.key in ("PIVOT", "PIVOT_WIDER"):
            tokens = Tokens(sql, token.end)
            if tokens.next.kind in ("word", "quoted", "string") or tokens.at("("):
                tokens.text_until({"ON"})
            more = tokens.accept("ON")
            while more:
                tokens.text_until(_PIVOT_STOPS)
                if tokens.at("IN"):
                    tokens.text_until(_PIVOT_STOPS - {"IN"})
                else:
                    gaps.append(len(sql[: tokens.previous_end].encode()))
                more = tokens.accept(",")
    return sorted(gaps)


def analyse(database: Database, sql: str) -> Analysis:
    """Refuses any query that could write, or read anything but relations and values."""
    try:
        tree, gaps = parse(database, sql)
        walker = _Walker(sql, gaps)
        walker.visit(tree, frozenset())
    except RecursionError:
        raise LimitError("the query is nested too deeply", "54001") from None
    return walker.found


def _folded(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only. A table taken for a CTE would go unchecked."""
    return name.encode().lower().decode()


class _Walker:
    def __init__(self, sql: str, gaps: list[int]) -> None:
        self.found = Analysis()
        self._encoded = sql.encode()
        self._gaps = gaps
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
        for gap in self._gaps:
            offset -= len(_FILLER) if offset > gap else 0
        return len(self._encoded[:offset].decode())
