"""The tree and the text of a PIVOT that takes its values from the data.

DuckDB neither gives nor takes a tree for one, so there it has one value, `OPEN_VALUE`.
"""

from itertools import pairwise
from typing import Any

from stylobate.client.quoting import quote_name
from stylobate.query.bridge.database import Database
from stylobate.query.select.analysis import Node, as_sql, parse
from stylobate.query.semistructured import tree

OPEN_VALUE = "__open_pivot__"


def parse_with_pivots(database: Database, sql: str) -> Node:
    statement, gaps = parse(database, sql)
    if gaps:
        pieces = [sql.encode()[a:b].decode() for a, b in pairwise([0, *gaps, None])]
        statement, _ = parse(database, f" IN ('{OPEN_VALUE}')".join(pieces))
    query: Node = statement["node"]
    return query


def text_with_pivots(query: Node) -> str:
    """`as_sql`, in which an open PIVOT is a statement in brackets."""
    statements: dict[str, str] = {}

    def replace(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(replace, part))
        if not isinstance(part, dict):
            return part
        part = {key: replace(below) for key, below in part.items()}
        if part.get("type") != "PIVOT" or not any(map(_is_open, part["pivots"])):
            return part
        name = f"{OPEN_VALUE}{len(statements)}_"
        statements[name] = _statement(part)
        return tree.table_reference(name)

    text = as_sql(replace(query))
    for name, statement in reversed(statements.items()):  # The outer ones first.
        text = text.replace(name, statement)
    return text


def _is_open(pivot: Node) -> bool:
    values = [tree.constant_value(entry.get("star_expr", {})) for entry in pivot.get("entries", ())]
    return values == [OPEN_VALUE]


def _statement(node: Node) -> str:
    def listed(parts: Any) -> str:
        return ", ".join(map(tree.expression_text, parts))

    columns = []
    for pivot in node["pivots"]:
        values = listed(entry["star_expr"] for entry in pivot["entries"])
        column = f"({listed(pivot['pivot_expressions'])})"
        columns.append(column if _is_open(pivot) else f"{column} IN ({values})")
    source = as_sql(tree.select_all(node["source"]))
    groups = ", ".join(map(quote_name, node.get("groups", ())))
    return (
        f"(PIVOT {source.removeprefix('SELECT * FROM ')} ON {', '.join(columns)}"
        f" USING {listed(node['aggregates'])}{groups and f' GROUP BY {groups}'})"
    )
