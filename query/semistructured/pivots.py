"""Paths in PIVOT and UNPIVOT, and the text of a PIVOT that takes its values from the data.

DuckDB neither gives nor takes a tree for the latter, so there it has one value, `OPEN_VALUE`.
"""

from typing import Any

import pyarrow as pa

from stylobate.client.quoting import quote_name
from stylobate.format.types import VARCHAR
from stylobate.query.select.analysis import Node, as_sql
from stylobate.query.semistructured import contexts, tree
from stylobate.query.semistructured.expressions import Expressions
from stylobate.query.semistructured.facts import OPEN_VALUE
from stylobate.query.semistructured.select_list import name_of


def lower_pivot(node: Node, expressions: Expressions) -> Node:
    """Its source is in scope, with whole rows."""

    def lower(written: Node, as_type: pa.DataType | None = None) -> Node:
        term = expressions.term(written)
        if as_type is None or not term.is_variant:
            lowered = term.sql()
        else:
            lowered = contexts.read_as(term, contexts.value_type(term) or as_type)
        bare: Node = tree.transform(lowered, unqualified)
        return tree.named(bare, written.get("alias"))

    def unqualified(part: Node) -> Node | None:
        """PIVOT takes no names of tables."""
        names = part.get("column_names", ())
        is_qualified = len(names) > 1 and expressions.scope.source(names[0])
        return part | {"column_names": names[1:]} if is_qualified else None

    def named(written: Node, shows_name: bool = True) -> Node:
        """Under the name that the user's spelling would get."""
        lowered = lower(written)
        if not shows_name or "alias" in written or lowered == written:
            return lowered
        return tree.named(lowered, name_of(written))

    if "aggregates" not in node:  # UNPIVOT.
        [columns] = node["pivots"]
        entries = [entry | {"star_expr": named(entry["star_expr"])} for entry in columns["entries"]]
        entries = [entry | {"alias": entry["star_expr"].get("alias", "")} for entry in entries]
        return node | {"pivots": [columns | {"entries": entries}]}
    pivots = [
        pivot | {"pivot_expressions": [lower(part, VARCHAR) for part in pivot["pivot_expressions"]]}
        for pivot in node["pivots"]
    ]
    aggregates = [named(part, len(node["aggregates"]) > 1) for part in node["aggregates"]]
    return node | {"pivots": pivots, "aggregates": aggregates}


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
        return {"type": "BASE_TABLE", "table_name": name, "qualified_name": {"path": [name]}}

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
