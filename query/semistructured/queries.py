"""Lowers a whole query, clause by clause, and then names the relations that it reads."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from stylobate.query.select.analysis import Node
from stylobate.query.select.tables import TARGET_SCHEMA
from stylobate.query.semistructured import contexts, tree
from stylobate.query.semistructured.expressions import Expressions
from stylobate.query.semistructured.facts import Facts
from stylobate.query.semistructured.from_clause import FromClause
from stylobate.query.semistructured.scopes import Scope
from stylobate.query.semistructured.select_list import SelectList
from stylobate.query.semistructured.sources import (
    LoweredQuery,
    Output,
    Source,
    TableSource,
    referring_term,
)
from stylobate.query.semistructured.terms import (
    Carried,
    Location,
    StoredValue,
    StoredVariant,
    Term,
)
from stylobate.query.tokens import TableName


class Queries:
    """One pass over one statement's tree."""

    def __init__(self, facts: Facts, whole_rows: bool) -> None:
        self.facts, self.whole_rows = facts, whole_rows
        self.tables: list[tuple[Node, TableSource]] = []
        self.stars: list[tuple[Node, list[Source]]] = []
        self.view_depth = 0
        self._grouped: dict[Location, Carried] = {}
        self._serials = itertools.count()

    def expressions(self, scope: Scope) -> Expressions:
        return Expressions(self.facts, scope, self.lower, self.whole_rows, self._grouped)

    def lower(self, node: Node, outer: Scope | None) -> LoweredQuery:
        scope = Scope(outer)
        node = dict(node)
        entries = []
        for entry in node["cte_map"].get("map", ()):
            query = self.lower(entry["value"]["query_node"], Scope(outer, ctes=dict(scope.ctes)))
            scope.ctes[entry["key"].lower()] = query, entry["value"].get("aliases", [])
            entries.append(entry | {"value": entry["value"] | {"query_node": query.node}})
        if entries:
            node["cte_map"] = {"map": entries}
        if node["type"] == "SELECT_NODE":
            return self._select(node, scope)
        if node["type"] in ("SET_OPERATION_NODE", "RECURSIVE_CTE_NODE"):
            return self._set_operation(node, scope)
        return LoweredQuery(node, [], is_open=True)

    def finish(self) -> dict[TableName, TableSource]:
        """Hide the columns that were added, and rename the tables that have them."""
        for star, sources in self.stars:
            hidden = (
                (s, column) for s in sources for column in (*s.hidden, s.row_number) if column
            )
            for source, column in hidden:
                key = "qualified_exclude_list" if source.alias else "exclude_list"
                entry = {"table": source.alias, "column": column} if source.alias else column
                star[key] = [*star.get(key, ()), entry]
        renamed = {}
        for node, table in self.tables:
            if table.name.schema == TARGET_SCHEMA:  # The statement finds it by this name.
                renamed[table.name] = table
            elif table.is_changed:
                # The same query gets the same names, so DuckDB need not register them afresh.
                shape = repr((table.name, table.columns, table.levels)).encode()
                name = f"{table.name.name}#{zlib.crc32(shape):08x}{len(renamed)}".lower()
                node.pop("schema_name", None)
                node.pop("catalog_name", None)
                node |= tree.table_reference(name)
                node["alias"], renamed[TableName("", name)] = table.alias, table
        return renamed

    def _set_operation(self, node: Node, scope: Scope) -> LoweredQuery:
        if "children" in node:
            branches = [self.lower(child, scope) for child in node["children"]]
            node["children"] = [branch.node for branch in branches]
        else:
            start = self.lower(node["left"], scope)
            so_far = replace(start, passes_paths=False, added=[]), node.get("aliases", [])
            step = self.lower(node["right"], Scope(scope, ctes={node["cte_name"].lower(): so_far}))
            branches = [start, step]
            node |= {"left": start.node, "right": step.node}
        outputs = []
        for position, (name, term) in enumerate(branches[0].outputs):
            peers = [other for branch in branches for _, other in branch.outputs[position:][:1]]
            typed = contexts.typed_terms(peers) or [peer for peer in peers if peer.is_variant]
            reference = tree.column_reference(name)
            outputs.append(Output(name, referring_term(reference, typed[0] if typed else term)))
        by_name = node.get("setop_type") == "UNION_BY_NAME"
        query = LoweredQuery(node, outputs, by_name or any(b.is_open for b in branches))
        return self._ordered_outside(query) if any(t.is_variant for _, t in outputs) else query

    def _ordered_outside(self, query: LoweredQuery) -> LoweredQuery:
        """A set operation orders by its columns alone, but a VARIANT needs a key."""
        modifiers = query.node.get("modifiers", [])
        if not any("orders" in modifier for modifier in modifiers):
            return query
        inner = {key: part for key, part in query.node.items() if key != "modifiers"}
        node = tree.select_from("SELECT * FROM (SELECT 1)", inner) | {"modifiers": modifiers}
        expressions = self.expressions(Scope(None, [Source("", query.outputs)]))
        self._modifiers(node, query.outputs, expressions)
        return replace(query, node=node)

    def _select(self, node: Node, scope: Scope) -> LoweredQuery:
        expressions = self.expressions(scope)
        FromClause(self, node, scope).lower()
        items = SelectList(node["select_list"], expressions, self.stars)
        scope.aliases = items.aliases()
        if "where_clause" in node:
            node["where_clause"] = expressions.filter(node["where_clause"])
        self._group(node, items, expressions)
        scope.aliases = items.aliases()
        node["select_list"], outputs, is_open = items.lower()
        for clause in node.keys() & {"having", "qualify"}:
            node[clause] = expressions.condition(node[clause])
        self._modifiers(node, outputs, expressions)
        is_distinct = any(m["type"] == "DISTINCT_MODIFIER" for m in node.get("modifiers", ()))
        is_grouped = "group_sets" in node or node["aggregate_handling"] != "STANDARD_HANDLING"
        passes_paths = not (is_distinct or is_grouped or is_open or _orders_by_all(node))
        return LoweredQuery(node, outputs, is_open, passes_paths, next(self._serials))

    def _group(self, node: Node, items: SelectList, expressions: Expressions) -> None:
        """Lower the keys. From here on, a path below one of them is taken from that key."""
        if node["aggregate_handling"] == "FORCE_AGGREGATES" and (places := items.variant_keys()):
            node["aggregate_handling"] = "STANDARD_HANDLING"
            node["group_expressions"] = [tree.constant(place + 1) for place in places]
            node["group_sets"] = [list(range(len(places)))]
        keys: list[Term | None] = []
        if node["aggregate_handling"] == "FORCE_AGGREGATES":
            keys = [items.path_at(position) for position in range(len(items.written))]
        lowered = []
        for written in node.get("group_expressions", ()):
            position = tree.constant_value(written)
            is_position = isinstance(position, int)
            term = (
                items.path_at(int(position or 0) - 1) if is_position else expressions.term(written)
            )
            if isinstance(term, StoredVariant) and (type_ := contexts.value_type(term)):
                term, is_position = StoredValue(term.location, type_), False  # Grouped by the scan.
            keys.append(term)
            lowered.append(written if term is None or is_position else term.sql())
        if lowered:
            node["group_expressions"] = lowered
        for key in keys:
            if isinstance(key, StoredVariant | StoredValue):
                self._grouped[key.location] = Carried(key, key.sql())

    def _modifiers(self, node: Node, outputs: list[Output], expressions: Expressions) -> None:
        def key(written: Node, form: Callable[[Term], Node]) -> Node:
            """A position or a bare name means an output before it means a column."""
            position, names = tree.constant_value(written), written.get("column_names", ())
            if isinstance(position, int):
                meant = outputs[position - 1 : position] if position > 0 else []
            else:
                meant = [o for o in outputs if [o.name.lower()] == [n.lower() for n in names]]
                if not meant:
                    return form(expressions.term(written))
            return form(meant[0].term) if meant and meant[0].term.is_variant else written

        modifiers = []
        for modifier in node.get("modifiers", ()):
            if "orders" in modifier:
                orders = modifier["orders"]
                if _orders_by_all(node):
                    positions = [tree.constant(place + 1) for place in range(len(outputs))]
                    has_variant = any(term.is_variant for _, term in outputs)
                    orders = [orders[0] | {"expression": p} for p in positions if has_variant]
                by_order = partial(key, form=contexts.as_order_key)
                lowered = [
                    order | {"expression": by_order(order["expression"])} for order in orders
                ]
                modifiers.append(modifier | {"orders": lowered or modifier["orders"]})
            elif modifier["type"] == "DISTINCT_MODIFIER":
                modifiers.append(tree.map_operands(modifier, partial(key, form=contexts.as_value)))
            else:
                modifiers.append(tree.map_operands(modifier, expressions.sql))
        if modifiers:
            node["modifiers"] = modifiers


def _orders_by_all(node: Node) -> bool:
    orders = [
        order for modifier in node.get("modifiers", ()) for order in modifier.get("orders", ())
    ]
    only = orders[0]["expression"] if len(orders) == 1 else {}
    return only.get("class") == "STAR" and "expr" not in only
