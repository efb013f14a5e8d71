"""Reads a FROM clause into a plan's inputs, its join conditions and its scope."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from stylobate.query.rules import subqueries
from stylobate.query.rules.conditions import simplified
from stylobate.query.rules.expressions import ExpressionReader
from stylobate.query.rules.listed_rows import listed_input
from stylobate.query.rules.names import Names
from stylobate.query.rules.scope import Scope
from stylobate.query.rules.terms import Input, Select, Term, operator
from stylobate.query.select.analysis import Node, as_sql
from stylobate.query.select.tables import TableRelation
from stylobate.query.semistructured.tree import column_reference, select_all
from stylobate.scan.run import Declined

_TABLE_PARTS = {
    "type", "alias", "query_location", "query_location_length", "table_name", "qualified_name",
    "column_name_alias", "subquery",
}  # fmt: skip
_SERIES = ("range", "generate_series", "unnest")


@dataclass(slots=True)
class FromReader:
    _select: Select
    _scope: Scope
    _names: Names
    _expressions: ExpressionReader
    _read_select: Callable[[Node, Names, Scope | None], Select]
    has_single_rows: bool = False  # Whether a subquery of one row became constants.

    def subquery(self, node: Node) -> Select:
        """One that gives a condition or a value, and may name these inputs' columns."""
        inner = self._read_select(node, self._names, self._scope)
        if inner.sets:
            raise Declined("a condition or value comes from grouping sets")
        return inner

    def read(self, node: Node, is_crossed: bool = False) -> None:
        """If it `is_crossed` with some other input, a subquery of one row becomes constants."""
        if node["type"] != "JOIN":
            self._read_table(node, is_outer=False, is_crossed=is_crossed)
            return
        kind, left, right = node["join_type"], node["left"], node["right"]
        is_plain = (
            node["ref_type"] in ("REGULAR", "CROSS") and not {"alias", "sample"} & node.keys()
        )
        if is_plain and self._names.is_local and kind in ("SEMI", "ANTI"):
            self.read(left)
            self._read_existence(node)
            return
        is_simple = self._names.is_local and "condition" in node
        if not is_plain or kind not in ("INNER", "LEFT", *["RIGHT"] * is_simple):
            raise Declined(
                f"the scan has no {node['ref_type']} {kind} join".replace("REGULAR ", "")
            )
        if kind == "INNER":
            may_cross = self._names.is_local and "using_columns" not in node
            self.read(left, may_cross)
            self.read(right, may_cross and bool(self._select.inputs))
            conditions = self._select.where
        elif kind == "RIGHT":
            self._read_table(left, is_outer=True)
            outer = self._select.inputs.pop()
            self.read(right)
            self._select.inputs.append(outer)
            conditions = outer.on
        else:
            self.read(left)
            self._read_table(right, is_outer=True)
            conditions = self._select.inputs[-1].on
        for name in node.get("using_columns", ()):
            conditions.append(operator("=", *self._scope.merge_using(name)))
        if "condition" in node:
            conditions += simplified([self._expressions.read(node["condition"])])

    def _read_existence(self, join: Node) -> None:
        """A SEMI or ANTI join's right side, as EXISTS."""
        shared = join.get("using_columns", [])
        test = select_all(join["right"]) | {"select_list": list(map(column_reference, shared))}
        test |= {"where_clause": join["condition"]} if "condition" in join else {}
        inner = self.subquery(test)
        for name, own in zip(shared, inner.outputs, strict=True):
            inner.where.append(operator("=", own, self._expressions.read(column_reference(name))))
        subqueries.exists(self._select, inner, negated=join["join_type"] == "ANTI")

    def _read_table(self, node: Node, is_outer: bool, is_crossed: bool = False) -> None:
        is_function = node["type"] == "TABLE_FUNCTION" and self._names.is_local
        is_plain = node["type"] in ("BASE_TABLE", "SUBQUERY") and node.keys() <= _TABLE_PARTS
        if not (is_plain or is_function):
            raise Declined("FROM has more than stored tables and subqueries")
        name, renamed = node.get("table_name", ""), node.get("column_name_alias", [])
        source: Input | Select
        if is_function:
            name, (source, names) = node["function"]["function_name"], self._series(node)
        elif "subquery" in node and (listed := self._listed_rows(node["subquery"])):
            source, names = listed
        elif "subquery" in node:
            source = self._read_select(node["subquery"]["node"], self._names, self._scope)
            names = source.names
        elif name.lower() in self._names.ctes:
            cte, visible, origin = self._names.ctes[name.lower()]
            source = self._read_select(cte["query_node"], visible, self._scope.outer)
            source.origin = origin
            origin.reference_count += 1
            names = _renamed(source.names, cte.get("aliases", []))
        elif isinstance(table := self._names.relations.get(name.lower()), TableRelation):
            source = Input(name.lower(), [column.type for column in table.columns])
            names, self._names.table_nodes[source] = [each.name for each in table.columns], node
        else:
            raise Declined(f"{name} is not a stored table")
        if is_crossed and isinstance(source, Select) and subqueries.has_one_row(source):
            terms, self.has_single_rows = subqueries.values_of(source), True
        else:
            terms = self._join(source, len(names), is_outer)
        self._scope.add(str(node.get("alias", name)), _renamed(names, renamed), terms)

    def _listed_rows(self, query: Node) -> tuple[Input, list[str]] | None:
        """VALUES of constants, which DuckDB evaluates."""
        rows = query["node"].get("from_table", {})
        if rows.get("type") != "EXPRESSION_LIST" or not self._names.is_local:
            return None
        if query["node"]["select_list"][0]["class"] != "STAR" or "modifiers" in query["node"]:
            return None
        self._require_fixed(cell for row in rows["values"] for cell in row)
        return listed_input(as_sql(query["node"]))

    def _series(self, node: Node) -> tuple[Input, list[str]]:
        """A table function of constants, if it gives few rows."""
        function = node["function"]
        if function["function_name"].lower() not in _SERIES or "sample" in node:
            raise Declined("FROM has more than stored tables and subqueries")
        self._require_fixed(each["expression"] for each in function.get("arguments", ()))
        return listed_input(as_sql(select_all(node)))

    def _require_fixed(self, expressions: Iterable[Node]) -> None:
        terms = map(self._expressions.read, expressions)
        if any(term.varies or not term.is_constant for term in terms):
            raise Declined("VALUES or a table function has more than constants")

    def _join(self, source: Input | Select, width: int, is_outer: bool) -> list[Term]:
        if isinstance(source, Select):
            if source.outer_inputs():
                raise Declined("the scan has no lateral subqueries")
            # A constant would turn back into a literal, which adapts its type.
            is_simple = source.keys is None and all(term.inputs for term in source.outputs)
            if is_simple and not (is_outer or source.is_cut or source.order):
                self._select.inputs += source.inputs
                self._select.where += source.where
                return source.outputs
            source = Input(source)
        source.join = "left" if is_outer else "inner"
        self._select.inputs.append(source)
        return [source.column(position) for position in range(width)]


def _renamed(names: list[str], aliases: list[str]) -> list[str]:
    return [*aliases, *names[len(aliases) :]][: len(names)]
