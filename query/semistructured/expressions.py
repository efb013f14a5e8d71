"""Lowers one expression: finds its paths, and types each by its context."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from stylobate.errors import UnsupportedError
from stylobate.format.types import JSON, VARCHAR
from stylobate.query.rules.expressions import is_membership, listed_in
from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.semistructured import contexts, tree
from stylobate.query.semistructured.calls import lower_call
from stylobate.query.semistructured.facts import Facts
from stylobate.query.semistructured.functions import (
    CONSTRUCTORS,
    FUNCTIONS,
    document,
    get,
    holds_exactly,
    path_operand,
    stored_contains,
)
from stylobate.query.semistructured.scopes import NeedsWholeRows, Scope
from stylobate.query.semistructured.sources import (
    LoweredQuery,
    Output,
    QuerySource,
    Source,
    shown_by_star,
)
from stylobate.query.semistructured.syntax import KEY_FUNCTION
from stylobate.query.semistructured.terms import (
    Carried,
    FlexVariant,
    Location,
    Plain,
    StoredValue,
    Term,
    Variant,
    location_of,
    relocated,
    stored_term,
)
from stylobate.query.semistructured.tree import Typed, constant_value, expression

_EQUALITIES = {
    "COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM",
}  # fmt: skip


@dataclass(frozen=True)
class Expressions:
    facts: Facts
    scope: Scope
    lower_query: Callable[[Node, Scope], LoweredQuery]
    whole_rows: bool
    # The GROUP BY keys that are paths, once the clauses being lowered are past the grouping.
    grouped: dict[Location, Carried] = field(default_factory=dict)

    def term(self, node: Node) -> Term:
        lower = getattr(self, f"_{node['class'].lower()}", self._operands)
        term: Term = lower(node)
        return self._past_grouping(term)

    def sql(self, node: Node) -> Node:
        return tree.named(self.term(node).sql(), node.get("alias"))

    def condition(self, node: Node) -> Node:
        return contexts.read_as(self.term(node), pa.bool_())

    def filter(self, node: Node) -> Node:
        """A condition for which NULL and false are alike, as in WHERE."""
        if node["class"] == "CONJUNCTION":
            return node | {"children": [self.filter(child) for child in node["children"]]}
        listed = listed_in(node) if is_membership(node) else None
        if listed and listed["class"] == "COLUMN_REF" and node["child"]["class"] == "CONSTANT":
            test = stored_contains("list_contains", self.term(listed), Plain(node["child"]))
            if test is not None:
                return test.sql()
        return self.condition(node)

    def orders(self, orders: list[Node]) -> list[Node]:
        keys = (contexts.as_order_key(self.term(order["expression"])) for order in orders)
        return [order | {"expression": key} for order, key in zip(orders, keys, strict=True)]

    def take_whole_rows(self) -> None:
        if not self.whole_rows:
            raise NeedsWholeRows
        for source in self.scope.sources:
            source.outputs()

    def _past_grouping(self, term: Term) -> Term:
        grouped = (location := location_of(term)) and self.grouped.get(location)
        return relocated(term, provider=grouped) if grouped else term

    def _operands(self, node: Node) -> Term:
        return Plain(tree.map_operands(node, self.sql))

    def _star(self, node: Node) -> Term:
        self.take_whole_rows()
        return Plain(node)

    _positional_reference = _star

    def _column_ref(self, node: Node) -> Term:
        found = self.scope.resolve(node["column_names"], self.whole_rows)
        if found is None:
            return Plain(node)
        term, fields = found
        is_as_written = isinstance(term, Plain) and term.node["class"] == "COLUMN_REF"
        for name in fields:
            term = self._subscript(self._past_grouping(term), Plain(tree.constant(name)))
        return Plain(Typed(node, term.type)) if is_as_written and fields else term

    def _subscript(self, base: Term, key: Term, node: Node | None = None) -> Term:
        value = None if key.is_variant else constant_value(key.sql())
        if isinstance(base, FlexVariant) and value is not None and not isinstance(value, bool):
            return base.member(value)
        if isinstance(base, Variant):
            return get(base, key)
        if isinstance(base, StoredValue) and value is not None and (part := _part(base, value)):
            return part
        children = [base.sql(), contexts.as_value(key)]
        return Plain(node | {"children": children} if node else expression("$1[$2]", *children))

    def _operator(self, node: Node) -> Term:
        kind, children = node["type"], node.get("children", [])
        if kind == "ARRAY_EXTRACT" and tree.function_name(children[1]) == KEY_FUNCTION:
            key = constant_value(tree.arguments(children[1])[0])
            base = self.term(children[0])
            part = isinstance(base, StoredValue) and key is not None and _part(base, key)
            return part or path_operand(base).step(str(key))
        terms = [self.term(child) for child in children]
        if kind in ("ARRAY_EXTRACT", "STRUCT_EXTRACT"):
            return self._subscript(terms[0], terms[1], node)
        if kind == "OPERATOR_COALESCE":
            return self._choice(terms, lambda nodes: node | {"children": nodes})
        if kind == "ARRAY_SLICE" and terms[0].is_variant:
            raise UnsupportedError("a VARIANT has no slices; use array_slice, or cast it first")
        if kind in ("COMPARE_IN", "COMPARE_NOT_IN"):
            nodes = contexts.aligned(terms, self.facts, for_equality=True)
        elif kind == "OPERATOR_NOT":
            nodes = [contexts.read_as(terms[0], pa.bool_())]
        elif kind in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            nodes = [contexts.as_value(terms[0])]
        else:
            nodes = [term.sql() for term in terms]
        return Plain(node | {"children": nodes} if nodes else node)

    def _choice(self, terms: list[Term], build: Callable[[list[Node]], Node]) -> Term:
        """One of the terms: a VARIANT if they all are."""
        if any(term.is_variant for term in terms) and not contexts.typed_terms(terms):
            return document(build([term.sql() for term in terms]))
        return Plain(build(contexts.aligned(terms, self.facts)))

    def _case(self, node: Node) -> Term:
        checks = node["case_checks"]
        conditions = [self.condition(check["when_expr"]) for check in checks]
        outcomes = [*(check["then_expr"] for check in checks), node["else_expr"]]

        def build(nodes: list[Node]) -> Node:
            pairs = zip(conditions, nodes, strict=False)
            lowered = [{"when_expr": when, "then_expr": then} for when, then in pairs]
            return node | {"case_checks": lowered, "else_expr": nodes[-1]}

        return self._choice([self.term(outcome) for outcome in outcomes], build)

    def _conjunction(self, node: Node) -> Term:
        return Plain(node | {"children": [self.condition(child) for child in node["children"]]})

    def _comparison(self, node: Node) -> Term:
        return self._aligned(node, "left", "right")

    def _between(self, node: Node) -> Term:
        return self._aligned(node, "input", "lower", "upper")

    def _aligned(self, node: Node, *roles: str) -> Term:
        terms = [self.term(node[role]) for role in roles]
        nodes = contexts.aligned(terms, self.facts, for_equality=node["type"] in _EQUALITIES)
        return Plain(node | dict(zip(roles, nodes, strict=True)))

    def _cast(self, node: Node) -> Term:
        operand, written = self.term(node["child"]), node["type_expr"]
        if written.get("type_name", "").upper() == "VARIANT":
            return operand.as_variant()
        node = node | {"type_expr": _without_variants(written)}
        if not isinstance(operand, Variant):
            return Plain(node | {"child": operand.sql()})
        type_ = tree.type_of(node | {"child": expression("NULL")})
        if type_ is not None and not written.get("children"):
            return Plain(operand.read(type_))
        is_nested = type_ is not None and pa.types.is_nested(type_)
        return Plain(
            node | {"child": operand.read(JSON if is_nested else VARCHAR), "try_cast": True}
        )

    def _collate(self, node: Node) -> Term:
        return Plain(node | {"child": contexts.read_as(self.term(node["child"]), VARCHAR)})

    def _lambda(self, node: Node) -> Term:
        if node.get("syntax_type") != "LAMBDA_KEYWORD":  # The JSON operator.
            return self._operands(node)
        names = [
            part["column_names"][0] for part in nodes_of(node["lhs"]) if "column_names" in part
        ]
        parameters = Source(
            "", [Output(name, Plain(tree.column_reference(name))) for name in names]
        )
        inner = replace(self, scope=Scope(self.scope, [parameters]))
        return Plain(node | {"expr": inner.sql(node["expr"])})

    def _function(self, node: Node) -> Term:
        name = tree.function_name(node)
        operands = tree.arguments(node)
        if name in CONSTRUCTORS and [each["class"] for each in operands] == ["STAR"]:
            terms = self._spread(name, operands[0])
        else:
            terms = [self.term(operand) for operand in operands]
        if name in FUNCTIONS and (term := FUNCTIONS[name](name, terms)) is not None:
            return term
        if name == "struct_extract" and len(terms) == 2 and isinstance(terms[0], StoredValue):
            return self._subscript(terms[0], terms[1])
        if name in ("ifnull", "nullif") or (
            name in ("greatest", "least") and contexts.typed_terms(terms)
        ):
            return self._choice(terms, lambda nodes: tree.with_arguments(node, nodes))
        return lower_call(self._clauses(node), terms)

    _window = _function

    def _spread(self, function: str, star: Node) -> list[Term]:
        """The columns of `*` or `t.*` as arguments; for an object, each after its name."""
        qualifier = star.get("relation_name")
        sources = self.scope.starred(qualifier)
        is_plain = not any(key.endswith(("_list", "expr")) for key in star)
        if not (sources and is_plain) or any(source.is_open for source in sources):
            raise UnsupportedError(f"{function} cannot take this *; list the columns")
        return [
            term
            for name, value in shown_by_star(sources, qualifier)
            for term in ([Plain(tree.constant(name)), value] if "object" in function else [value])
        ]

    def _clauses(self, call: Node) -> Node:
        """The call with all but its arguments lowered."""
        lowered = dict(call)
        for key, part in call.items():
            if key in ("filter", "filter_expr"):
                lowered[key] = self.condition(part)
            elif key in ("orders", "arg_orders"):
                lowered[key] = self.orders(part)
            elif key == "order_bys" and "orders" in part:
                lowered[key] = part | {"orders": self.orders(part["orders"])}
            elif key == "partitions":
                lowered[key] = [contexts.as_value(self.term(each)) for each in part]
            elif key != "arguments":
                lowered[key] = tree.transform(part, self.sql)
        return lowered

    def _subquery(self, node: Node) -> Term:
        query = self.lower_query(node["subquery"]["node"], self.scope)
        node = node | {"subquery": node["subquery"] | {"node": query.node}}
        first = query.outputs[0].term if query.outputs else None
        if node["subquery_type"] == "SCALAR" and first:
            return document(node) if first.is_variant else Plain(Typed(node, first.type))
        if "child" not in node:
            return Plain(Typed(node, pa.bool_()) if node["subquery_type"] != "SCALAR" else node)
        operand = self.term(node["child"])
        if first is None or not (operand.is_variant or first.is_variant):
            return Plain(Typed(node | {"child": operand.sql()}, pa.bool_()))
        candidate = QuerySource("candidates", query, ["candidate"]).outputs()[0].term
        for_equality = node["comparison_type"] in _EQUALITIES
        left, right = contexts.aligned([operand, candidate], self.facts, for_equality=for_equality)
        wrapper = tree.select_from(
            "SELECT $1 FROM (SELECT 1) candidates(candidate)", query.node, right
        )
        return Plain(Typed(node | {"child": left, "subquery": {"node": wrapper}}, pa.bool_()))


def _part(base: StoredValue, step: str | int) -> Term | None:
    """A field, an element or a map's value of a stored column, if the scan can read just that."""
    type_ = base.location.type
    if pa.types.is_struct(type_):
        names = (
            [field.name for field in type_ if field.name.lower() == step.lower()]
            if isinstance(step, str)
            else []
        )
        return stored_term(base.location.below(names[0])) if names else None
    is_key = pa.types.is_map(type_) and holds_exactly(type_.key_type, step)
    is_index = pa.types.is_list(type_) and holds_exactly(pa.int32(), step)
    return stored_term(base.location.below(step)) if is_key or is_index else None


def _without_variants(type_expression: Node) -> Node:
    """Inside a list or struct too, DuckDB holds a VARIANT as JSON."""

    def change(node: Node) -> Node | None:
        if node.get("type_name", "").upper() != "VARIANT":
            return None
        return node | {"type_name": "JSON", "qualified_name": {"path": ["JSON"]}}

    changed: Node = tree.transform(type_expression, change)
    return changed
