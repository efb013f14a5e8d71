"""Reads the expressions of DuckDB's parse tree as terms."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass

from stylobate.query.rules.conditions import compare_rows
from stylobate.query.rules.functions import deterministic_functions
from stylobate.query.rules.terms import NULL, TRUE, Ordering, Term, operator
from stylobate.query.select.analysis import Node
from stylobate.scan.request import UNMERGEABLE
from stylobate.scan.run import Declined

_OPERATORS = {
    "COMPARE_EQUAL": "=", "COMPARE_NOTEQUAL": "<>", "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=", "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=", "COMPARE_DISTINCT_FROM": "IS DISTINCT FROM",
    "COMPARE_NOT_DISTINCT_FROM": "IS NOT DISTINCT FROM", "CONJUNCTION_AND": "and",
    "CONJUNCTION_OR": "or", "OPERATOR_NOT": "not", "OPERATOR_IS_NULL": "is null",
    "COMPARE_IN": "in", "OPERATOR_COALESCE": "coalesce", "ARRAY_EXTRACT": "subscript",
}  # fmt: skip
_NEGATED = {"OPERATOR_IS_NOT_NULL": "is null", "COMPARE_NOT_IN": "in"}
_AGGREGATES = {
    "count": "count", "count_star": "count", "sum": "sum", "min": "min", "max": "max",
    "avg": "avg", "mean": "avg",
}  # fmt: skip
_OF_TRUTHS = {"bool_or": "max", "bool_and": "min", "count_if": "sum", "countif": "sum"}
_UNMERGEABLE = {name: name for name in UNMERGEABLE} | {
    "max_by": "arg_max", "argmax": "arg_max", "min_by": "arg_min", "argmin": "arg_min",
    "median": "quantile_cont", "quantile": "quantile_disc", "stddev": "stddev_samp",
    "variance": "var_samp",
}  # fmt: skip
_QUANTILES = ("quantile_cont", "quantile_disc")
_ORDERINGS = [kind for kind, name in _OPERATORS.items() if name in ("<", "<=", ">", ">=")]
_WHOLE_WINDOW = {
    "start": "UNBOUNDED_PRECEDING", "end": "CURRENT_ROW_RANGE", "exclude_clause": "NO_OTHER",
    "orders": None, "arg_orders": None, "filter_expr": None,
    "distinct": False, "has_ignore_nulls": False, "schema": None,
}  # fmt: skip
_BARE_SELECT_PARTS = {"type", "cte_map", "select_list", "from_table", "aggregate_handling"}
_HALF = Term("number", "0.5")
NOW = Term("now")
_TODAY = Term("cast", ("CAST", "DATE"), NOW)
CLOCK = {
    "now": NOW, "current_timestamp": NOW, "get_current_timestamp": NOW,
    "transaction_timestamp": NOW, "current_date": _TODAY, "today": _TODAY,
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class ExpressionReader:
    column: Callable[[list[str], bool], Term]  # From a name's parts, and whether in an aggregate.
    subquery: Callable[[Node], Term]
    total: Callable[[Node], Term]  # Of a window over whole partitions.
    redefined: Container[str]  # Functions to which the session gives another meaning.
    is_local: bool

    def read(self, node: Node, in_aggregate: bool = False) -> Term:
        def read(*nodes: Node) -> list[Term]:
            return [self.read(each, in_aggregate) for each in nodes]

        kind = node["type"]
        match node["class"]:
            case "TERM":  # Ours, for what has been read already.
                return node["term"]  # type: ignore[no-any-return]
            case "WINDOW" if node["type"] == "WINDOW_AGGREGATE" and _is_unframed(node):
                return self.total(node)
            case "COMPARISON" if kind in _ORDERINGS and (rows := _rows_of(node)):
                return compare_rows(_OPERATORS[kind], read(*rows[0]), read(*rows[1]))
            case "COLUMN_REF":
                return self.column(node["column_names"], in_aggregate)
            case "CONSTANT" if "literal" in node:
                return _literal(node["literal"])
            case "PARAMETER" if node["identifier"].isdecimal():
                return Term("parameter", int(node["identifier"]))
            case "COMPARISON" if kind in _OPERATORS:
                return operator(_OPERATORS[kind], *read(node["left"], node["right"]))
            case "CONJUNCTION" | "OPERATOR" if kind in _OPERATORS:
                return operator(_OPERATORS[kind], *read(*node["children"]))
            case "OPERATOR" if kind == "GROUPING_FUNCTION" and node.get("children"):
                return Term("grouping", None, *read(*node["children"]))
            case "OPERATOR" if kind in _NEGATED:
                return operator("not", operator(_NEGATED[kind], *read(*node["children"])))
            case "BETWEEN" if kind == "COMPARE_BETWEEN":
                return operator("between", *read(node["input"], node["lower"], node["upper"]))
            case "CASE":
                arms = (c[part] for c in node["case_checks"] for part in ("when_expr", "then_expr"))
                return operator("case", *read(*arms, node["else_expr"]))
            case "CAST" if "type_expr" in node:
                target = "TRY_CAST" if node["try_cast"] else "CAST", _type_sql(node["type_expr"])
                return Term("cast", target, *read(node["child"]))
            case "FUNCTION":
                return self._function(node, in_aggregate)
            case "SUBQUERY" if is_membership(node) and (listed := listed_in(node)):
                return operator("= any", *read(node["child"], listed))
            case "SUBQUERY" if node["subquery_type"] in ("SCALAR", "EXISTS"):
                return self.subquery(node)
        raise Declined(f"the scan has no {kind.lower().replace('_', ' ')}")

    def _function(self, node: Node, in_aggregate: bool) -> Term:
        name, arguments = node["function_name"].lower(), node.get("arguments", [])
        orders = node["order_bys"].get("orders", [])
        if name in _QUANTILES and len(arguments) == len(orders) == 1 and _ascends(orders[0]):
            arguments, orders = [orders[0], *arguments], []  # WITHIN GROUP.
        if name in ("first", "last") and len(arguments) == len(orders) == 1:
            is_least = _ascends(orders[0]) == (name == "first")
            name = "arg_min_null" if is_least else "arg_max_null"
            arguments, orders = [*arguments, orders[0]], []
        is_plain = not (
            name in self.redefined
            or node.get("schema", "main") != "main"
            or node["export_state"]
            or orders
            or any("name" in argument for argument in arguments)
        )
        in_aggregate |= is_aggregate(name)
        args = [self.read(argument["expression"], in_aggregate) for argument in arguments]
        if is_plain and is_aggregate(name) and not any(arg.has_aggregate for arg in args):
            distinct = node["distinct"] and name not in ("min", "max")
            found = self._as_known(name, args) if name == "count" or not distinct else None
            if found is not None:
                kept = self.read(node["filter"], True) if "filter" in node else TRUE
                return Term("aggregate", (found[0], distinct), kept, *found[1])
        if is_plain and name in CLOCK:
            return CLOCK[name]
        if is_plain and name == "if" and len(args) == 3:
            return operator("case", *args)
        if is_plain and name in deterministic_functions():
            return Term("call", name, *args)
        raise Declined(f"the scan does not compute {name}")

    def _as_known(self, name: str, args: list[Term]) -> tuple[str, list[Term]] | None:
        """The scan's aggregate that gives this one, and its arguments."""
        if name in _UNMERGEABLE:
            found = _UNMERGEABLE[name], [*args, _HALF] if name == "median" else args
            return found if self.is_local and len(args) <= 2 else None
        if name in _OF_TRUTHS:
            truth = Term("cast", ("CAST", "BOOLEAN"), args[0])
            is_counted = _OF_TRUTHS[name] == "sum"
            return _OF_TRUTHS[name], [
                Term("cast", ("CAST", "TINYINT"), truth) if is_counted else truth
            ]
        return (_AGGREGATES[name], args) if len(args) <= 1 else None


def ordering_by(term: Term, order: Node) -> Ordering:
    """With the direction, and the place of NULLs, that this key of an ORDER BY has."""
    return Ordering(term, not _ascends(order), order["null_order"] == "NULLS FIRST")


def _ascends(order: Node) -> bool:
    return bool(order["type"] != "DESCENDING")


def _is_unframed(window: Node) -> bool:
    return all(window.get(part) == value for part, value in _WHOLE_WINDOW.items())


def _rows_of(comparison: Node) -> list[list[Node]] | None:
    """The fields of both sides of `(a, b) < (x, y)`."""
    sides = comparison["left"], comparison["right"]
    if any(side.get("function_name") != "row" for side in sides):
        return None
    rows = [[each["expression"] for each in side.get("arguments", ())] for side in sides]
    return rows if len(rows[0]) == len(rows[1]) > 0 else None


def is_aggregate(name: str) -> bool:
    """Whether it is one that the scan has."""
    return name in _AGGREGATES or name in _OF_TRUTHS or name in _UNMERGEABLE


def is_membership(node: Node) -> bool:
    return node.get("subquery_type") == "ANY" and node["comparison_type"] == "COMPARE_EQUAL"


def listed_in(membership: Node) -> Node | None:
    """The list of `x = ANY(list)`, which the parser has made into SELECT unnest(list)."""
    query = membership["subquery"]["node"]
    if query.keys() != _BARE_SELECT_PARTS or query["from_table"]["type"] != "EMPTY":
        return None
    output, *others = query["select_list"]
    is_unnest = output.get("function_name") == "unnest" and len(output["arguments"]) == 1
    is_bare = is_unnest and not others and not query["cte_map"]
    return output["arguments"][0]["expression"] if is_bare else None


def _literal(literal: Node) -> Term:
    text = literal.get("text", "")
    match literal["kind"]:
        case "INTEGER" | "NUMERIC":
            return Term("number", text.replace("_", ""))
        case "STRING" if "\0" not in text:
            return Term("string", text)
        case "BOOLEAN":
            return Term("literal", text)
        case "NULL_LITERAL":
            return NULL
    raise Declined(f"the scan has no {literal['kind'].lower()} literal")


def _type_sql(node: Node) -> str:
    name, sizes = node.get("type_name", ""), node.get("children", ())
    is_plain = name.replace(" ", "").replace("_", "").isalnum() and name.isascii()
    is_plain &= name.upper() != "GEOMETRY"  # It would come back from Arrow as a BLOB.
    if not is_plain or any(size.get("literal", {}).get("kind") != "INTEGER" for size in sizes):
        raise Declined(f"the scan has no cast to {name}")
    digits = ", ".join(size["literal"]["text"] for size in sizes)
    return str(name).upper() + (f"({digits})" if sizes else "")
