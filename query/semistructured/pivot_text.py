"""The text of a PIVOT that takes its values from the data.

DuckDB neither gives nor takes a tree for one, so there it has one value, `OPEN_VALUE`.
"""

from typing import Any

from stylobate.client.quoting import quote_name
from stylobate.query.select.analysis import OPEN_VALUE, Node, as_sql
from stylobate.query.semistructured import tree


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


def _value(entry: Node) -> Node:
    """A bare name stands for its own text."""
    value = entry.get("star_expr") or tree.constant(entry["values"][0]["value"])
    return tree.named(value, entry.get("alias"))


def _statement(node: Node) -> str:
    def listed(parts: Any) -> str:
        return ", ".join(map(tree.expression_text, parts))

    columns = []
    for pivot in node["pivots"]:
        values = listed(map(_value, pivot["entries"]))
        column = f"({listed(pivot['pivot_expressions'])})"
        columns.append(column if _is_open(pivot) else f"{column} IN ({values})")
    source = as_sql(tree.select_all(node["source"]))
    groups = ", ".join(map(quote_name, node.get("groups", ())))
    return (
        f"(PIVOT {source.removeprefix('SELECT * FROM ')} ON {', '.join(columns)}"
        f" USING {listed(node['aggregates'])}{groups and f' GROUP BY {groups}'})"
    )
