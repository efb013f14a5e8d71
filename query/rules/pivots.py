"""Groups the rows under a PIVOT with scans, so that DuckDB has only to lay the groups out.

PIVOT t ON kind USING sum(x) GROUP BY day
PIVOT (SELECT day, kind AS k, sum(x) AS m FROM t GROUP BY ALL) ON k USING first(m) GROUP BY day
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.query.relations import ArrowRelation
from stylobate.query.rules.answer import answer_whole
from stylobate.query.rules.expressions import CLOCK, is_aggregate
from stylobate.query.select.analysis import Node, as_sql, nodes_of, parse
from stylobate.query.select.binding import Query
from stylobate.query.select.run import Rows, output_schema, run_plain, shape_of
from stylobate.query.semistructured import tree
from stylobate.query.semistructured.pivot_text import text_with_pivots
from stylobate.scan.run import Declined

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_STEM = "laid out "  # Of the names that are made up, for relations and columns.

Split = tuple[str, dict[str, str]]  # The query, and by name the groupings that it reads.


def group_under_pivots(execution: Execution, query: Query) -> Rows | None:
    if not query.has_pivot or query.original or query.parameters:
        return None
    if _STEM in query.sql.lower() or not query.functions.isdisjoint(CLOCK):
        return None
    key = query.sql, shape_of(query)
    sql, groupings = execution.engine.pivots.get(key, lambda: _split(execution, query))
    relations = dict(query.relations)
    for name, grouping in groupings.items():
        groups = answer_whole(execution, replace(query, sql=grouping))
        if groups is None or any(map(_is_float_key, groups.schema)):
            return None
        relations[name] = ArrowRelation(groups.read_all())
    return run_plain(execution, replace(query, sql=sql, relations=relations)) if groupings else None


def _is_float_key(field: pa.Field) -> bool:
    """PIVOT goes by a key's text, in which the two zeros differ."""
    return bool(field.name.startswith(f"{_STEM}key") and pa.types.is_floating(field.type))


def _split(execution: Execution, query: Query) -> Split:
    root = parse(execution.engine.database, query.sql)[0]["node"]
    groupings: dict[str, str] = {}
    for pivot, ctes in list(_pivots_in(root, [])):
        if len({each["key"].lower() for each in ctes}) < len(ctes):
            continue  # One hides another, and a single WITH cannot say that.
        with suppress(Declined, InputError):
            source = tree.select_all(pivot["source"]) | {"cte_map": {"map": ctes}}
            groups = pivot.get("groups") or _other_columns(execution, query, pivot, source)
            over_groups, outputs = _over_groups(pivot)
            grouping = source | {
                "select_list": [*map(tree.column_reference, groups), *outputs],
                "aggregate_handling": "FORCE_AGGREGATES",
            }
            name = f"{_STEM}{len(groupings)}"
            groupings[name] = as_sql(grouping)
            pivot.update(over_groups, source=tree.table_reference(name))
    return text_with_pivots(root) if groupings else query.sql, groupings


def _pivots_in(node: Node, ctes: list[Node]) -> Iterator[tuple[Node, list[Node]]]:
    """The outermost ones that are read FROM, with the common table expressions that each sees."""
    if node["type"] == "SELECT_NODE":
        for entry in node["cte_map"].get("map", ()):
            yield from _pivots_in(entry["value"]["query_node"], ctes)
            ctes = [*ctes, entry]
        table = node["from_table"]
        if table["type"] == "SUBQUERY":
            yield from _pivots_in(table["subquery"]["node"], ctes)
        elif table["type"] == "PIVOT" and "aggregates" in table:
            yield table, ctes


def _other_columns(execution: Execution, query: Query, pivot: Node, source: Node) -> list[str]:
    """What a PIVOT without GROUP BY is grouped by."""
    read = [*pivot["aggregates"], *(e for p in pivot["pivots"] for e in p["pivot_expressions"])]
    used = {name.lower() for part in nodes_of({"": read}) for name in part.get("column_names", ())}
    rows = replace(query, sql=as_sql(source))
    if rows.has_pivot:
        raise Declined("its columns come from the data")
    return [name for name in output_schema(execution, rows).names if name.lower() not in used]


def _over_groups(pivot: Node) -> tuple[dict[str, Any], list[Node]]:
    """The pivot's parts as they read the groups, and what the groups must hold for that."""
    outputs: list[Node] = []
    numbers = count()

    def hoisted(part: Node, kind: str) -> Node:
        if any(len(each.get("column_names", ())) > 1 for each in nodes_of(part)):
            raise Declined("PIVOT takes no qualified names")
        name = f"{_STEM}{kind} {next(numbers)}"
        outputs.append(tree.named(part, name))
        return tree.column_reference(name)

    def of_its_group(part: Node) -> Node | None:
        if not is_aggregate(name := tree.function_name(part)):
            return None
        if "filter" in part:
            raise Declined("PIVOT has filters of its own")
        template = "coalesce(first($1), 0)" if name in ("count", "count_star") else "first($1)"
        return tree.expression(template, hoisted(part, "measure"))

    aggregates = []
    for written in pivot["aggregates"]:
        before, aggregate = len(outputs), tree.transform(written, of_its_group)
        if len(outputs) != before + 1:
            raise Declined("the scan has no such aggregate")
        shows_name = len(pivot["aggregates"]) > 1 and "alias" not in written
        name = tree.expression_text(written) if shows_name else written.get("alias")
        aggregates.append(tree.named(aggregate, name))
    pivots = [
        each | {"pivot_expressions": [hoisted(key, "key") for key in each["pivot_expressions"]]}
        for each in pivot["pivots"]
    ]
    return {"aggregates": aggregates, "pivots": pivots}, outputs
