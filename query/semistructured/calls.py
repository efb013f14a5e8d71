"""Calls of DuckDB's own functions, aggregates and operators that are given a VARIANT."""

from collections.abc import Sequence

from stylobate.query.select.analysis import Node
from stylobate.query.semistructured import contexts
from stylobate.query.semistructured.functions import document
from stylobate.query.semistructured.terms import Plain, Term, Variant
from stylobate.query.semistructured.tree import (
    arguments,
    expression,
    expression_text,
    function_name,
    with_arguments,
)

_CHOOSE_BY_ORDER = {"arg_max", "arg_min", "argmax", "argmin", "max_by", "min_by"}
# Each gives one of the values of its first argument.
_CHOOSE = _CHOOSE_BY_ORDER | {
    "any_value", "arbitrary", "first", "first_value", "lag", "last", "last_value", "lead", "mode",
    "nth_value",
}  # fmt: skip
_COUNT = {"approx_count_distinct", "count"}


def lower_call(call: Node, terms: Sequence[Term]) -> Term:
    name = function_name(call)
    first = terms[0] if terms and isinstance(terms[0], Variant) else None
    if first and name in ("min", "max") and len(terms) == 1:
        return _extreme(call, first)
    if first and name in _COUNT:
        return Plain(with_arguments(call, [contexts.as_value(term) for term in terms]))
    nodes = [contexts.as_argument(name, terms, position) for position in range(len(terms))]
    if name in _CHOOSE_BY_ORDER and len(terms) > 1:
        nodes[1] = contexts.as_order_key(terms[1])
    if first and name == "array_agg" and _is_sorted_set(call, first):
        nodes[0] = expression("{'key': variant_order($1), 'value': $1}", first.sql())
        present = "[e['value'] FOR e IN $1 IF e['value'] IS NOT NULL]"
        collected = with_arguments(_ordered_by(call, nodes[0]), nodes)
        return document(expression(f"variant_array(coalesce({present}, []))", collected))
    if first and name in contexts.TAKES_TEXT and _is_sorted_set(call, first):
        call = _ordered_by(call, nodes[0])
    if first and (name == "array_agg" or name in _CHOOSE):
        nodes[0] = first.sql()
        if name in ("lag", "lead") and len(terms) == 3:
            nodes[2] = terms[2].as_variant().sql()
        node = with_arguments(call, nodes)
        present = "variant_array(list_filter(coalesce($1, []), lambda e: e IS NOT NULL))"
        return document(expression(present, node) if name == "array_agg" else node)
    return Plain(with_arguments(_with_field_names(call) if name == "struct_pack" else call, nodes))


def _is_sorted_set(call: Node, variant: Variant) -> bool:
    """`f(DISTINCT v ORDER BY v)`, where DuckDB wants both lowered to the very same expression."""
    orders = call.get("order_bys", {}).get("orders", ()) if call.get("distinct") else ()
    keys = [expression_text(order["expression"]) for order in orders]
    return bool(keys) and keys == [expression_text(contexts.as_order_key(variant))]


def _ordered_by(call: Node, key: Node) -> Node:
    [order] = call["order_bys"]["orders"]
    return call | {"order_bys": call["order_bys"] | {"orders": [order | {"expression": key}]}}


def _extreme(call: Node, variant: Variant) -> Term:
    """MIN or MAX, which skip JSON null."""
    if (type_ := variant.scalar_type()) is not None:
        return Plain(with_arguments(call, [variant.read(type_)]))
    [key] = contexts.compared([variant], keeping_nulls=False)
    name = f"arg_{function_name(call)}"
    operands = [{"expression": node} for node in (variant.sql(), key)]
    return document(
        call | {"function_name": name, "qualified_name": {"path": [name]}, "arguments": operands}
    )


def _with_field_names(call: Node) -> Node:
    """A field is named after a bare column, whose lowered form may have another name."""
    fields = []
    for argument, node in zip(call.get("arguments", ()), arguments(call), strict=True):
        names = node.get("column_names", ())
        name = names[0] if len(names) == 1 and "name" not in argument else None
        fields.append({"name": name, "expression": node | {"alias": name}} if name else argument)
    return call | {"arguments": fields}
