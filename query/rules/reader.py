"""Reads a SELECT of DuckDB's parse tree as a plan. DuckDB has bound it, so it is valid."""

from __future__ import annotations

import itertools
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from stylobate.query.rules import stars, subqueries
from stylobate.query.rules.conditions import simplified
from stylobate.query.rules.expressions import (
    CLOCK,
    ExpressionReader,
    is_membership,
    listed_in,
    ordering_by,
)
from stylobate.query.rules.from_clause import FromReader
from stylobate.query.rules.names import Names
from stylobate.query.rules.scope import Scope
from stylobate.query.rules.terms import (
    NULL,
    Input,
    Select,
    Term,
    groupings_in,
    operator,
)
from stylobate.query.rules.unions import require_few_rows, whole_union
from stylobate.query.select.analysis import Node
from stylobate.query.semistructured.tree import has_subquery, has_window, parse_select
from stylobate.scan.run import Declined

_SELECT_PARTS = {
    "type", "modifiers", "cte_map", "select_list", "from_table", "where_clause",
    "group_expressions", "group_sets", "aggregate_handling", "having", "qualify",
}  # fmt: skip
_UNION_PARTS = {"type", "modifiers", "cte_map", "setop_type", "setop_all", "children"}
_JOIN_PARTS = ("type", "cte_map", "from_table", "where_clause")
OPAQUE = Term("literal", "unknown")  # Stands for an output that the scan could not read.
_INPUTS_MAX = 32
_SETS_MAX = 64
_SELECTS_MAX = 500  # A CTE is read at each use, so a chain of them can double at each link.

Clause = Literal["rows", "groups"]  # Whether an expression is computed before or after grouping.


def read_select(node: Node, names: Names, outer: Scope | None = None) -> Select:
    is_union = node.get("setop_type") == "UNION" and names.is_local
    if node["type"] != "SELECT_NODE" and not is_union:
        raise Declined("the scan has no recursion, and no set operation but UNION")
    if extra := node.keys() - (_UNION_PARTS if is_union else _SELECT_PARTS):
        raise Declined(f"the scan has no {min(extra).upper()}")
    if next(names.selects_read) >= _SELECTS_MAX:
        raise Declined("the query has too many subqueries")
    reader = _SelectReader(names.within(node), outer)
    return reader.read_union(node) if is_union else reader.read(node)


def read_joins(node: Node, names: Names) -> tuple[Select, dict[Input, Node]]:
    """A SELECT's inputs and conditions alone, and where each of the tables was read."""
    if node["type"] != "SELECT_NODE" or "sample" in node:
        raise Declined("it is no plain SELECT")
    kept = {part: node[part] for part in _JOIN_PARTS if part in node}
    names = replace(names, table_nodes={})
    joins = {**kept, "select_list": [], "aggregate_handling": "STANDARD_HANDLING"}
    return read_select(joins, names), names.table_nodes


def read_leniently(node: Node, names: Names) -> tuple[Select, dict[Input, Node]]:
    """A SELECT whose outputs may be `OPAQUE`, and where each of the tables was read."""
    if node.keys() - _SELECT_PARTS:
        raise Declined("it is no plain SELECT")
    names = replace(names.within(node), table_nodes={})
    return _SelectReader(names, None, is_lenient=True).read(node), names.table_nodes


def output_name(output: Node) -> str:
    """Empty for one that is named after its text."""
    return str(output.get("alias") or output.get("column_names", [""])[-1])


class _SelectReader:
    def __init__(self, names: Names, outer: Scope | None, is_lenient: bool = False) -> None:
        self._names, self._is_lenient = names, is_lenient
        self._node: Node = {}
        self._from_inputs: list[Input] = []
        self._has_totals = False
        self._scope = Scope(outer)
        self._select = Select()
        self._aliases: dict[str, Term] = {}
        self._clause: Clause = "rows"
        self._expressions = ExpressionReader(
            self._column, self._scalar, self._total, names.redefined, names.is_local
        )
        self._from = FromReader(self._select, self._scope, names, self._expressions, read_select)

    def read(self, node: Node) -> Select:
        select, self._node = self._select, node
        if node["from_table"]["type"] != "EMPTY" or not self._names.is_local:
            self._from.read(node["from_table"])
        self._from_inputs = list(select.inputs)
        for output in node["select_list"]:
            self._read_output(output)
        looked_up = select.inputs[len(self._from_inputs) :]
        if "where_clause" in node:
            self._read_condition(node["where_clause"])
        select.where = simplified(select.where)
        self._read_keys(node)
        self._clause, before_groups = "groups", len(select.inputs)
        if "having" in node:
            select.having = simplified([self._expressions.read(node["having"])])
        if "qualify" in node:  # Windows are subqueries here, so they do not see this filter.
            select.where += simplified([self._expressions.read(node["qualify"])])
        is_distinct = self._read_modifiers(node.get("modifiers", ()), "having" in node)
        if any(term.has_aggregate for term in select.row_terms):
            raise Declined("an aggregate is in a window, in QUALIFY or in a subquery's condition")
        if select.keys is not None and not is_distinct:
            if self._has_totals or "qualify" in node:
                raise Declined("the scan has no windows over groups")
            if looked_up := [*looked_up, *select.inputs[before_groups:]]:
                subqueries.carry_into_groups(select, looked_up)
        if any(
            not (select.sets and {*each.args} <= {*(select.keys or ())})
            for each in groupings_in(select.results)
        ):
            raise Declined("GROUPING is not of the keys of grouping sets")
        if (select.where or select.keys is not None) and not select.inputs:
            raise Declined("the scan filters and groups only tables")
        if len(select.inputs) > _INPUTS_MAX:
            raise Declined(f"more than {_INPUTS_MAX} tables are joined")
        require_few_rows(select)
        return select

    def read_union(self, node: Node) -> Select:
        """As all the columns of one input, which has the branches."""
        branches = [read_select(each, self._names, self._scope.outer) for each in node["children"]]
        if any(branch.outer_inputs() for branch in branches):
            raise Declined("a union depends on an outer query")
        names = branches[0].names
        union = Input(Select(outputs=[NULL] * len(names), branches=branches))
        select = self._select = whole_union(union, len(names))
        select.names, select.keys = names, None if node["setop_all"] else list(select.outputs)
        self._read_modifiers(node.get("modifiers", ()), has_having=False)
        if len(select.inputs) > 1 or any(each.term not in select.outputs for each in select.order):
            raise Declined("a union is sorted by something other than its first branch's names")
        return select

    def _column(self, parts: list[str], in_aggregate: bool) -> Term:
        column = self._scope.find(parts)
        alias = self._aliases.get(parts[0].lower()) if len(parts) == 1 else None
        if column and alias and column != alias and self._clause == "groups" and not in_aggregate:
            raise Declined(f"{parts[0]} is both a column and an alias")
        if (
            not column
            and alias
            and (self._scope.claims(parts[0]) or self._scope.find_outside(parts))
        ):
            raise Declined(f"{parts[0]} is an alias, and also a table or an outer column")
        found = column or alias or self._scope.find_outside(parts)
        if found and found.is_constant and in_aggregate and not (column or alias):
            raise Declined("an aggregate may belong to an outer query")
        if found is None and len(parts) == 1 and parts[0].lower().startswith("current_"):
            found = CLOCK.get(parts[0].lower())
        if found is None:
            raise Declined(f"{'.'.join(parts)} is not a plain column")
        return found

    def _subquery(self, node: Node) -> Select:
        return self._from.subquery(node["subquery"]["node"])

    def _scalar(self, node: Node) -> Term:
        inner = self._subquery(node)
        if node["subquery_type"] == "EXISTS":
            return subqueries.existence(self._select, inner)
        if inner.keys is None and inner.outer_inputs() and not self._names.is_local:
            raise Declined("a correlated subquery may give several rows")
        return subqueries.scalar(self._select, inner)

    def _total(self, window: Node) -> Term:
        """`sum(x) OVER (PARTITION BY k)` is a subquery over the same rows."""
        if not (self._node and self._names.is_local):
            raise Declined("the scan has no window over these rows")
        call = parse_select("SELECT count(1)")["select_list"][0] | {
            "function_name": window["function_name"],
            "arguments": window.get("arguments", []),
        }
        kept = {part: self._node[part] for part in _JOIN_PARTS if part in self._node}
        partitions = window.get("partitions", [])
        rows = {
            **kept,
            "select_list": [*partitions, call],
            "aggregate_handling": "STANDARD_HANDLING",
        }
        total = read_select({**rows, "cte_map": {}}, self._names)
        keys = list(map(self._expressions.read, partitions))
        is_plain = total.outputs[-1].kind == "aggregate" and all(key.inputs for key in keys)
        if not is_plain or subqueries.may_differ(total):
            raise Declined("the scan has no window over these rows")
        subqueries.share_rows(self._from_inputs, total.inputs)
        self._has_totals = True
        if not keys:
            return Term("subquery", total)
        return subqueries.partition_total(self._select, total, keys)

    def _read_output(self, node: Node) -> None:
        read = self._read_or_opaque if self._is_lenient else self._expressions.read
        if (outputs := stars.expanded(node, self._scope, read)) is None:
            term = read(node)
            outputs = [(output_name(node), term)]
            if "alias" in node and self._aliases.setdefault(node["alias"].lower(), term) != term:
                raise Declined(f"the alias {node['alias']} is given twice")
        self._select.names += (name for name, _ in outputs)
        self._select.outputs += (term for _, term in outputs)

    def _read_or_opaque(self, node: Node) -> Term:
        with suppress(Declined):
            if not (has_subquery(node) or has_window(node)):
                return self._expressions.read(node)
        return OPAQUE

    def _read_condition(self, node: Node, negated: bool = False) -> None:
        if node["type"] == "CONJUNCTION_AND" and not negated:
            for child in node["children"]:
                self._read_condition(child)
        elif node["type"] == "OPERATOR_NOT":
            self._read_condition(node["children"][0], not negated)
        elif node.get("subquery_type") == "EXISTS":
            subqueries.exists(self._select, self._subquery(node), negated)
        elif is_membership(node) and listed_in(node) is None:
            value = self._expressions.read(node["child"])
            subqueries.member(self._select, value, self._subquery(node), negated)
        else:
            term = self._expressions.read(node)
            self._select.where.append(operator("not", term) if negated else term)

    def _read_keys(self, node: Node) -> None:
        select, keys = self._select, node.get("group_expressions", [])
        if node["aggregate_handling"] == "FORCE_AGGREGATES":
            select.keys = [t for t in select.outputs if t.inputs and not t.has_aggregate]
            if not select.keys and not any(term.has_aggregate for term in select.outputs):
                raise Declined("GROUP BY ALL has nothing to group by")
            if self._from.has_single_rows and not select.keys:
                raise Declined("GROUP BY ALL may be by the columns of a subquery of one row")
        elif "group_sets" in node:
            select.keys = [self._position(key) or self._expressions.read(key) for key in keys]
            if node["group_sets"] != [list(range(len(keys)))]:
                self._read_sets(node["group_sets"], select.keys)

    def _read_sets(self, sets: list[list[int]], keys: list[Term]) -> None:
        """An output must leave no doubt about which key it is computed from."""
        are_apart = not any(any(a.outermost(b.__eq__)) for a, b in itertools.permutations(keys, 2))
        is_plain = are_apart and all(key.inputs and not key.varies for key in keys)
        if not (self._names.is_local and is_plain and len(sets) <= _SETS_MAX):
            raise Declined("the scan has no grouping sets of these keys")
        self._select.sets = sets

    def _position(self, node: Node) -> Term | None:
        """The output that a number stands for."""
        if node["class"] in ("CONSTANT", "PARAMETER"):
            if node.get("literal", {}).get("kind") != "INTEGER":
                raise Declined("a constant is sorted or grouped by")
            return self._select.outputs[int(node["literal"]["text"]) - 1]
        return None

    def _read_modifiers(self, modifiers: list[Node], has_having: bool) -> bool:
        """Gives whether the keys are DISTINCT's."""
        select, is_distinct = self._select, False
        for node in modifiers:
            if node["type"] == "DISTINCT_MODIFIER" and node.keys() == {"type"}:
                is_distinct = True
            elif node["type"] == "ORDER_MODIFIER":
                select.order = [
                    ordering_by(term, each)
                    for each in node["orders"]
                    for term in self._sorted_by(each["expression"])
                ]
            elif node["type"] == "LIMIT_MODIFIER" and node["limit_type"] == "ROW_COUNT":
                select.limit, select.offset = (
                    self._expressions.read(node[part]) if part in node else None
                    for part in ("limit", "offset")
                )
            else:
                raise Declined("the scan has no DISTINCT ON or LIMIT PERCENT")
        if select.keys is None and (has_having or any(t.has_aggregate for t in select.results)):
            select.keys = []
        if is_distinct:
            if select.keys is not None or any(o.term not in select.outputs for o in select.order):
                raise Declined("DISTINCT comes on top of grouping, or hides a sort key")
            select.keys = list(select.outputs)
        return is_distinct

    def _sorted_by(self, node: Node) -> list[Term]:
        select, parts = self._select, node.get("column_names", ())
        if stars.is_all(node):
            return select.outputs
        if len(parts) == 1:
            pairs = zip(select.names, select.outputs, strict=True)
            named = {term for name, term in pairs if name.lower() == parts[0].lower()}
            if len(named) > 1:
                raise Declined(f"{parts[0]} names several outputs")
            if named:
                return list(named)
        return [self._position(node) or self._expressions.read(node)]
