"""Lets one lowering serve a template, whatever literals of the same kinds it is run with.

The first run's literals go back into the tree, marked, so that it is lowered as the user's own
text would be. A step that reads a marked literal's value, beyond its kind, raises `NeedsLiterals`.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable

from stylobate.client.quoting import quote_text
from stylobate.query.select.analysis import Node
from stylobate.query.select.templates import Lifted
from stylobate.query.semistructured import tree

# The sizes at which an integer has another type, or is compared with a path in another.
_INTEGER_STEPS = (2**31, 2**31 + 1, 2**53 + 1)
_INTEGER_DIGITS_MAX = 18


def kind_of(literal: Lifted) -> Hashable:
    """All that a lowering may go by."""
    digits = literal.text.removeprefix("-")
    if literal.kind == "string" or not digits.isdecimal():
        return literal.kind
    if len(digits) > _INTEGER_DIGITS_MAX:
        return literal
    return bisect_right(_INTEGER_STEPS, int(digits)), digits == literal.text


def with_literals(query: Node, literal_of: Callable[[str], Lifted | None]) -> Node:
    def constant(node: Node) -> Node | None:
        if node["class"] != "PARAMETER" or (literal := literal_of(node["identifier"])) is None:
            return None
        text = quote_text(literal.text) if literal.kind == "string" else literal.text
        return tree.named(tree.expression(text), node.get("alias")) | {
            tree.LIFTED: node["identifier"]
        }

    changed: Node = tree.transform(query, constant)
    return changed


def with_parameters(query: Node) -> Node:
    def parameter(node: Node) -> Node | None:
        if tree.LIFTED not in node:
            return None
        hole = tree.parse_select("SELECT $1")["select_list"][0] | {"identifier": node[tree.LIFTED]}
        return tree.named(hole, node.get("alias"))

    changed: Node = tree.transform(query, parameter)
    return changed
