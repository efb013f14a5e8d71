"""Paths in PIVOT and UNPIVOT."""

import pyarrow as pa

from stylobate.format.types import VARCHAR
from stylobate.query.select.analysis import Node
from stylobate.query.semistructured import contexts, tree
from stylobate.query.semistructured.expressions import Expressions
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
