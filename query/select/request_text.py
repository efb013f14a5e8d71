"""A scan request in words, for EXPLAIN."""

from typing import assert_never

import pyarrow as pa

from stylobate.client.quoting import quote_text
from stylobate.scan import request as nodes
from stylobate.scan.evaluate import evaluate
from stylobate.scan.request import TRUE, Aggregate, Expression, Predicate, ScanRequest

_VALUES_SHOWN = 8


def describe_request(request: ScanRequest) -> dict[str, str]:
    is_grouped = request.aggregates is not None
    terms = nodes.conjuncts(request.predicate)
    return {
        "grouped by" if is_grouped else "columns": ", ".join(map(text_of, request.columns)),
        "aggregates": ", ".join(map(_aggregate_text, request.aggregates or ())),
        "pushed down": " AND ".join(map(text_of, terms)) or "no filter",
        "limit": "" if request.limit is None else str(request.limit) + _top_text(request.top),
    }


def _top_text(top: nodes.Top | None) -> str:
    return "" if top is None else f", first by {text_of(top.key)}{' DESC' * top.descending}"


def _aggregate_text(aggregate: Aggregate) -> str:
    operands = ", ".join(map(text_of, filter(None, (aggregate.operand, aggregate.by))))
    call = f"{aggregate.function}({operands or '*'})"
    return call if aggregate.filter == TRUE else f"{call} FILTER {text_of(aggregate.filter)}"


def _value_text(value: pa.Scalar) -> str:
    is_number = pa.types.is_integer(value.type) or pa.types.is_floating(value.type)
    is_bare = is_number or pa.types.is_decimal(value.type) or not value.is_valid
    try:
        text = str(value)
    except (OverflowError, ValueError):  # Python's years end at 1 and at 9999.
        text = evaluate(["x::VARCHAR"], pa.table({"x": pa.repeat(value, 1)}))[0][0].as_py()
    return text if is_bare else quote_text(text)


def _keys_text(lookup: nodes.Lookup) -> str:
    return f"({', '.join(map(text_of, lookup.keys))})"


def text_of(node: Expression | Predicate) -> str:
    match node:
        case nodes.Column():
            return node.name
        case nodes.Constant():
            return _value_text(node.value)
        case nodes.Arithmetic():
            return f"({text_of(node.left)} {node.operator} {text_of(node.right)})"
        case nodes.Unary():
            return f"{node.function}({text_of(node.operand)})"
        case nodes.Case():
            when, then, otherwise = map(text_of, (node.when, node.then, node.otherwise))
            return f"CASE WHEN {when} THEN {then} ELSE {otherwise} END"
        case nodes.Apply():
            return f"[{node.sql} for x = {', '.join(map(text_of, (node.operand, *node.others)))}]"
        case nodes.Compare():
            return f"{text_of(node.left)} {node.operator} {text_of(node.right)}"
        case nodes.In():
            is_short = len(node.values) <= _VALUES_SHOWN
            values = map(_value_text, node.values) if is_short else [f"{len(node.values):,} values"]
            return f"{text_of(node.operand)} {'NOT ' * node.negated}IN ({', '.join(values)})"
        case nodes.Like():
            pattern = quote_text("%".join(node.parts))
            text = f"lower({node.operand.name})" if node.is_lowered else node.operand.name
            return f"{text} {'NOT ' * node.negated}LIKE {pattern}"
        case nodes.Matches():
            return f"{_keys_text(node.lookup)} {'NOT ' * node.negated}IN joined rows"
        case nodes.Attribute():
            return f"[column {node.position + 1} of the row joined by {_keys_text(node.lookup)}]"
        case nodes.IsNull():
            return f"{text_of(node.operand)} IS {'NOT ' * node.negated}NULL"
        case nodes.And():
            return f"({' AND '.join(map(text_of, node.terms)) or 'true'})"
        case nodes.Or():
            return f"({' OR '.join(map(text_of, node.terms)) or 'false'})"
        case _:
            assert_never(node)
