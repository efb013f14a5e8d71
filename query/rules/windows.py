"""Takes the grouping out from under what only DuckDB can do, so that the scan can do it.

That is a window, a collation, a struct, or DISTINCT.

    SELECT day, sum(sum(x)) OVER (ORDER BY day) FROM t GROUP BY day
    SELECT c0, sum(c2) OVER (ORDER BY c3) FROM (SELECT day, NULL, sum(x), day FROM t GROUP BY day)

The inner SELECT keeps the outputs' places and aliases, which GROUP BY and HAVING may refer to.
"""

import copy
import re
from contextlib import suppress
from typing import Any

from stylobate.query.rules.functions import deterministic_functions
from stylobate.query.rules.names import Names
from stylobate.query.rules.reader import output_name, read_select
from stylobate.query.rules.terms import Select
from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.semistructured.tree import column_reference, named
from stylobate.scan.run import Declined

_GROUPING_PARTS = ("from_table", "where_clause", "group_expressions", "group_sets", "having")
_OPAQUE = ("STAR", "SUBQUERY", "LAMBDA", "POSITIONAL_REFERENCE")
_NULL = {"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": {"kind": "NULL_LITERAL"}}


def split_windows(node: Node, names: Names) -> tuple[Node, Select] | None:
    """The SELECT without its FROM, which reads groups or rows as c0, c1 and so on; and those."""
    if node["type"] != "SELECT_NODE":
        return None
    outer = {key: part for key, part in node.items() if key not in _GROUPING_PARTS}
    parts = list(nodes_of({**outer, "cte_map": {}}))
    is_plain = node["aggregate_handling"] == "STANDARD_HANDLING" and "sample" not in node
    is_distinct = any(each["type"] == "DISTINCT_MODIFIER" for each in node.get("modifiers", ()))
    has_late_part = is_distinct or any(map(_is_for_duckdb, parts))
    if not has_late_part or any(part.get("class") in _OPAQUE for part in parts) or not is_plain:
        return None
    inner = {key: part for key, part in node.items() if key not in ("qualify", "modifiers")}
    splitter = _Splitter(outputs := node["select_list"])
    with suppress(Declined):
        outer = splitter.outer(copy.deepcopy(outer))
        groups = read_select({**inner, "select_list": splitter.hoisted}, names)
        is_ambiguous = any(_is_taken(name, inner, names) for name in splitter.late_aliases)
        # A literal that is reached through its alias adapts its type, as a column would not.
        has_literal = any(term.is_constant for term in groups.outputs[len(outputs) :])
        if not (is_ambiguous or has_literal):
            return outer, groups
    return None


class _Splitter:
    def __init__(self, outputs: list[Node]) -> None:
        self.late_aliases: set[str] = set()  # Of the outputs that need the windows.
        self.hoisted: list[Node] = []
        self._aliases = list(map(output_name, outputs))
        for output in outputs:
            is_late = self._is_late(output)
            self.hoisted.append(_NULL if is_late else output)
            if is_late and "alias" in output:
                self.late_aliases.add(output["alias"].lower())

    def outer(self, node: Node) -> Node:
        if any(re.fullmatch(r"[cC]\d+", name) for name in self._aliases):
            raise Declined("an output is named like a column of the groups")
        for place, (output, alias) in enumerate(
            zip(node["select_list"], self._aliases, strict=True)
        ):
            is_early = self.hoisted[place] is not _NULL and not _is_constant(output)
            reading = column_reference(f"c{place}") if is_early else self._over_groups(output)
            node["select_list"][place] = {**reading, "alias": alias}
        if "qualify" in node:
            node["qualify"] = self._over_groups(node["qualify"])
        for modifier in node.get("modifiers", ()):
            if "distinct_on_targets" in modifier:
                raise Declined("the scan has no DISTINCT ON")
            for order in modifier.get("orders", ()):
                order["expression"] = self._sort_key(order["expression"])
        if any(map(_goes_by_names, nodes_of({**node, "cte_map": {}}))):
            raise Declined("a function would see that the columns are renamed")
        return node

    def _sort_key(self, key: Node) -> Any:
        name = _bare_name(key["child"] if key["class"] == "COLLATE" else key)
        named_count = sum(alias.lower() == name for alias in self._aliases)
        if named_count > 1:  # A given alias comes first, and afterwards all are given.
            raise Declined("a sort key names several outputs")
        return key if named_count else self._over_groups(key)

    def _over_groups(self, part: Any) -> Any:
        """With columns of the groups for its largest pieces that need no window."""
        if isinstance(part, list):
            return list(map(self._over_groups, part))
        if not isinstance(part, dict):
            return part
        if "class" not in part or self._is_late(part):
            return {key: self._over_groups(inner) for key, inner in part.items()}
        if _is_constant(part):
            return part
        self.hoisted.append(named(part, None))
        return named(column_reference(f"c{len(self.hoisted) - 1}"), part.get("alias"))

    def _is_late(self, expression: Node) -> bool:
        return any(
            _is_for_duckdb(part) or _bare_name(part) in self.late_aliases
            for part in nodes_of(expression)
        )


def _is_for_duckdb(part: Node) -> bool:
    return part.get("class") in ("WINDOW", "COLLATE") or _is_named_struct(part)


def _is_named_struct(part: Node) -> bool:
    is_struct = part.get("function_name") == "struct_pack"
    return is_struct and all("name" in each for each in part.get("arguments", ()))


def _goes_by_names(part: Node) -> bool:
    """As `struct_pack(x)` does, and `x.upper()`, whose `x` is parsed as a schema."""
    is_call = part.get("class") == "FUNCTION" and not _is_named_struct(part)
    is_unknown = is_call and part["function_name"].lower() not in deterministic_functions()
    return is_unknown or part.get("schema", "main") != "main"


def _is_constant(expression: Node) -> bool:
    return all(
        part.get("class") != "COLUMN_REF"
        and ("function_name" not in part or part["function_name"] in deterministic_functions())
        for part in nodes_of(expression)
    )


def _is_taken(name: str, select: Node, names: Names) -> bool:
    """Whether FROM has such a column or whole row, which would hide an alias."""
    for part in nodes_of(select["from_table"]):
        table = str(part.get("alias") or part.get("table_name", ""))
        if "class" not in part and name == table.lower():
            return True
    kept = {key: select[key] for key in ("type", "cte_map", "from_table", "aggregate_handling")}
    with suppress(Declined):
        return bool(read_select({**kept, "select_list": [column_reference(name)]}, names))
    return False


def _bare_name(node: Node) -> str | None:
    parts = node.get("column_names", ())
    return parts[0].lower() if len(parts) == 1 else None
