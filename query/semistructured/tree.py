"""DuckDB's syntax tree, as JSON data: reading it, building it from templates, and typing it."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeAlias

import pyarrow as pa

from stylobate.client.quoting import quote_text
from stylobate.errors import InputError
from stylobate.format.types import VARCHAR, engine_type, sql_name
from stylobate.query.select.analysis import Node, as_sql, nodes_of
from stylobate.scan.evaluate import query_table

FindType: TypeAlias = Callable[[], pa.DataType | None]

LIFTED = "lifted"  # The key that marks a constant as a template's, with its parameter's number.
_LITERAL_TYPES = {"STRING": VARCHAR, "BOOLEAN": pa.bool_()}
_NO_ROWS = pa.table({"unused": pa.nulls(0, pa.bool_())})


class NeedsLiterals(InputError):
    """The lowering goes by a literal's value, so it cannot serve a template."""


class Typed(dict[str, Any]):
    """An expression whose type we know or can find, where DuckDB alone could not tell it."""

    def __init__(self, node: Node, type_: pa.DataType | FindType | None) -> None:
        super().__init__(node)
        self.find_type: FindType = cache(type_) if callable(type_) else lambda: type_


def ask(sql: str) -> pa.Table:
    """Run a query that reads no data."""
    return query_table(sql, _NO_ROWS)


@lru_cache(1024)
def parse_select(sql: str) -> Node:
    """The tree of our own SQL. It is shared, so `fill` must copy it."""
    options = "skip_null := true, skip_empty := true"
    report = json.loads(
        ask(f"SELECT json_serialize_sql({quote_text(sql)}, {options})")[0][0].as_py()
    )
    assert not report["error"], report
    node: Node = report["statements"][0]["node"]
    return node


def expression_text(node: Node) -> str:
    return as_sql(parse_select("SELECT 1") | {"select_list": [node]}).removeprefix("SELECT ")


def expression(template: str, *operands: Node) -> Node:
    """Our own SQL, with the operands in place of $1, $2 and so on."""
    node: Node = fill(parse_select(f"SELECT {template}")["select_list"][0], *operands)
    return node


def fill(template: Any, *operands: Node) -> Any:
    def operand(node: Node) -> Node | None:
        is_hole = node["class"] == "PARAMETER"
        return named(operands[int(node["identifier"]) - 1], node.get("alias")) if is_hole else None

    return transform(template, operand)


def transform(tree: Any, replacement: Callable[[Node], Node | None]) -> Any:
    """A copy with the outermost expressions replaced, of those for which there is a replacement."""
    if isinstance(tree, list):
        return [transform(part, replacement) for part in tree]
    if not isinstance(tree, dict):
        return tree
    if "class" in tree and (replaced := replacement(tree)) is not None:
        return replaced
    return {key: transform(part, replacement) for key, part in tree.items()}


def map_operands(node: Node, change: Callable[[Node], Node]) -> Node:
    """A copy with `change` applied to the expressions directly below."""
    return {key: transform(part, change) for key, part in node.items()}


def select_from(template: str, subquery: Node, *operands: Node) -> Node:
    """Our own SELECT, with this query in place of the one in its FROM."""
    select: Node = fill(parse_select(template), *operands)
    select["from_table"]["subquery"] = {"node": subquery}
    return select


def select_all(reference: Node) -> Node:
    return parse_select("SELECT * FROM t") | {"from_table": reference}


def table_reference(name: str) -> Node:
    return {"type": "BASE_TABLE", "table_name": name, "qualified_name": {"path": [name]}}


def rename_table(reference: Node, name: str) -> None:
    """Have it read another relation. The query still calls it as before."""
    reference.setdefault("alias", reference["table_name"])
    reference |= table_reference(name)


def cte_names(root: Node) -> set[str]:
    """Of all the common table expressions in it, in lower case."""
    return {entry["key"].lower() for node in nodes_of(root) for entry in node.get("map", ())}


def subquery_reference(query: Node, alias: str, column_names: list[str]) -> Node:
    names = {"alias": alias, "column_name_alias": column_names}
    return {"type": "SUBQUERY", "subquery": {"node": query}, **names}


def outside_subqueries(node: Node) -> list[Node]:
    return list(nodes_of(transform(node, lambda part: {} if "subquery" in part else None)))


def has_subquery(node: Node) -> bool:
    return any("subquery" in part for part in nodes_of(node))


def has_window(node: Node) -> bool:
    return any(part.get("class") == "WINDOW" for part in nodes_of(node))


def nodes_outside(inner: Node, root: Node) -> list[Node]:
    own = set(map(id, nodes_of(inner)))
    return [part for part in nodes_of(root) if id(part) not in own]


def named(node: Node, alias: str | None) -> Node:
    if node.get("alias") == alias:
        return node
    renamed = {key: part for key, part in node.items() if key != "alias"}
    renamed |= {"alias": alias} if alias else {}
    return Typed(renamed, node.find_type) if isinstance(node, Typed) else renamed


def column_reference(*names: str) -> Node:
    """An empty qualifier, that of a subquery with no alias, is left out."""
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [*filter(None, names)]}


def constant(value: str | int) -> Node:
    kind = {str: "STRING", int: "INTEGER", bool: "BOOLEAN"}[type(value)]
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return {"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": {"kind": kind, "text": text}}


def has_lifted(node: Node) -> bool:
    return any(LIFTED in part for part in nodes_of(node))


def constant_value(node: Node) -> str | int | None:
    """A literal string, integer or boolean; None for any other expression."""
    if LIFTED in node:
        raise NeedsLiterals("a literal's value settles what the query reads")
    return sample_value(node)


def sample_value(node: Node) -> str | int | None:
    """`constant_value`, for a caller that goes by no more than `lifted.kind_of` does."""
    literal = node.get("literal", {})
    text: str = literal.get("text", "")
    match literal.get("kind"):
        case "STRING":
            return text
        case "INTEGER" if text.removeprefix("-").isdecimal():
            return int(text)
        case "BOOLEAN":
            return text == "true"
    return None


def function_name(node: Node) -> str:
    """In lower case; empty unless the node calls a function."""
    return str(node.get("function_name", "")).lower()


def arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call.get("arguments", ())]


def with_arguments(call: Node, nodes: list[Node]) -> Node:
    """The call with as many other arguments, which keep the names that the old ones had."""
    pairs = zip(call.get("arguments", ()), nodes, strict=True)
    kept = [old | {"expression": named(new, old["expression"].get("alias"))} for old, new in pairs]
    return call | {"arguments": kept} if kept else call


def list_of(nodes: list[Node]) -> Node:
    return expression("[1]") | {"arguments": [{"expression": named(n, None)} for n in nodes]}


def type_name(type_: pa.DataType) -> str:
    return sql_name(engine_type(type_))


def type_of(node: Node) -> pa.DataType | None:
    """The type of a lowered expression, if it can be told without its query."""
    if isinstance(node, Typed):
        return node.find_type()
    if type(value := sample_value(node)) is int and abs(value) < 2**31:
        return pa.int32()
    if (kind := node.get("literal", {}).get("kind")) in _LITERAL_TYPES:
        return _LITERAL_TYPES[kind]

    def stand_in(operand: Node) -> Node | None:
        type_ = operand.find_type() if isinstance(operand, Typed) else None
        return None if type_ is None else expression(f"NULL::{type_name(type_)}")

    probe = transform(named(node, None), stand_in)
    if has_subquery(probe):
        return None
    if (type_ := _type_of_text(expression_text(probe))) is None and has_lifted(probe):
        raise NeedsLiterals("another literal may give the expression a type")
    return type_


@lru_cache(1024)
def _type_of_text(sql: str) -> pa.DataType | None:
    try:
        return ask(f'SELECT {sql} FROM "rows" LIMIT 0').schema.types[0]
    except InputError:
        return None
