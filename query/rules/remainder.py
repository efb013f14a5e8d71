"""What is left to DuckDB of a query that the scan cannot run whole, and how the scan helps.

SELECTs inside it that reduce their rows are run first, key filters narrow its joins' tables, and
a table of which it needs only the first few rows is cut down to those.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count, filterfalse
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stylobate.client.quoting import quote_name
from stylobate.query.bridge.database import Database
from stylobate.query.relations import ArrowRelation, Relation
from stylobate.query.rules.names import Names
from stylobate.query.rules.picking import Pick, find_pick, outer_conditions
from stylobate.query.rules.reader import read_joins, read_select
from stylobate.query.rules.recursion import hold_repeated_tables
from stylobate.query.rules.reduction import key_filters
from stylobate.query.rules.sequences import Windowed, is_worth_taking, take_windows
from stylobate.query.rules.shadows import shadowed_selects
from stylobate.query.rules.terms import NULL, Input, Select
from stylobate.query.rules.windows import split_windows
from stylobate.query.select.analysis import Node, as_sql, nodes_of, parse
from stylobate.query.select.tables import TableRelation
from stylobate.query.semistructured.tree import expression_text, rename_table, table_reference
from stylobate.scan.request import And
from stylobate.scan.run import Declined

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner


class Help(IntEnum):
    """How much the scan does. If it declines, it is asked for less."""

    ROWS = 0
    PARTS = 1
    WINDOWS = 2


@dataclass(slots=True)
class Remainder:
    """`sql` reads each of `parts`, `picks`, `windows` and `renamed` by its new name."""

    sql: str = ""
    parts: dict[str, Select] = field(default_factory=dict)
    joins: list[Select] = field(default_factory=list)
    renamed: dict[Input, str] = field(default_factory=dict)
    picks: dict[str, Pick] = field(default_factory=dict)
    windows: dict[str, Windowed] = field(default_factory=dict)
    holds_tables: bool = False  # For the rounds of a recursion.
    has_parameter_in_name: bool = False  # An inner column is named after a text that has one.

    def relations(self, runner: Runner) -> dict[str, Relation] | None:
        """What the new names stand for in this run. None if the scan has nothing to add."""
        filters = {
            t: found for each in self.joins for t, found in key_filters(runner, each).items()
        }
        relations: dict[str, Relation] = {}
        for name, pick in self.picks.items():
            with suppress(Declined):
                relations[name] = pick.chosen(runner)
        # Under names of their own, the sides of a self-join get their own estimates.
        has_twins = len({table.source for table in self.renamed}) < len(self.renamed)
        adds = self.parts or self.windows or relations or self.holds_tables or has_twins
        if not adds and self.renamed.keys().isdisjoint(filters):
            return None
        for name, pick in self.picks.items():
            relations.setdefault(name, runner.tables[pick.table_name])
        for table, name in self.renamed.items():
            relations[name] = narrowed = copy.copy(runner.tables[str(table.source)])
            narrowed.restriction = And((*narrowed.restriction.terms, *filters.get(table, ())))
        for select in [*self.parts.values(), *(each.rows for each in self.windows.values())]:
            if any(runner.constants.may_lack_type(t) for t in select.outputs if t != NULL):
                raise Declined("a subquery has a column of NULLs without a type")
        for name, windowed in self.windows.items():
            relations[name] = ArrowRelation(windowed.table(runner))
        for name, select in self.parts.items():
            arrays = runner.run(select).to_arrow()
            relations[name] = ArrowRelation(pa.table(arrays, _column_names(select)))
        return relations


def find_remainder(
    sql: str, names: Names, database: Database, help_: Help, *, with_joins: bool
) -> Remainder:
    tree, _ = parse(database, sql)
    finder = _Finder(tree, names, database, help_, with_joins)
    finder.visit(tree["node"], names)
    remainder = finder.remainder
    for table, node in finder.table_nodes.items():
        remainder.renamed[table] = finder.rename(node, str(table.source))
    for pick in finder.picks:
        remainder.picks[finder.rename(pick.place, pick.table_name)] = pick
    remainder.holds_tables = with_joins and hold_repeated_tables(tree["node"], names, finder.rename)
    is_changed = remainder.parts or remainder.renamed or remainder.picks or remainder.windows
    if is_changed or remainder.holds_tables:
        remainder.sql = as_sql(tree["node"])
    return remainder


class _Finder:
    def __init__(
        self, tree: Node, names: Names, database: Database, help_: Help, with_joins: bool
    ) -> None:
        self.remainder = Remainder()
        self.table_nodes: dict[Input, Node] = {}
        self.picks: list[Pick] = []
        self._outer_conditions = outer_conditions(tree) if with_joins else {}
        self._database, self._with_joins = database, with_joins
        self._with_parts, self._with_windows = help_ >= Help.PARTS, help_ >= Help.WINDOWS
        self._root = tree["node"]
        self._shadowed = shadowed_selects(self._root, names)
        self._taken = {  # The names of tables and of common table expressions.
            name.lower()
            for node in nodes_of(tree)
            if isinstance(name := node.get("table_name") or node.get("key"), str)
        }

    def new_name(self, stem: str) -> str:
        name = next(filterfalse(self._taken.__contains__, (f"{stem} {n}" for n in count(1))))
        self._taken.add(name)
        return name

    def rename(self, table: Node, stem: str) -> str:
        rename_table(table, name := self.new_name(stem))
        return name

    def visit(self, node: Node, names: Names) -> None:
        if "cte_name" in node:  # What is recursive must be read afresh on each round.
            return
        if id(node) in self._shadowed:
            return
        if node is not self._root:  # An output is named after its subqueries, which may change.
            for output in filter(_has_subquery, _unnamed_outputs(node)):
                output["alias"] = self._name_of(output)
        if self._with_parts and self._split_under_windows(node, names):
            return
        has_joins = self._with_joins and (self._note_joins(node, names) or self._pick(node, names))
        for inner, visible in _inner_queries(node, names):
            if has_joins and not self._is_apart(inner):
                continue
            if not (self._with_parts and self._replace_by_part(inner, visible)):
                self.visit(inner, visible)

    def _note_joins(self, node: Node, names: Names) -> bool:
        try:
            joins, places = read_joins(node, names)
        except Declined:
            return False
        # A table in a common table expression may be read for others too.
        own = {id(each) for each in nodes_of(node["from_table"])}
        uses = Counter(map(id, places.values()))
        tables = {
            table: place
            for table, place in places.items()
            if table in joins.inputs and id(place) in own and uses[id(place)] == 1
            if type(names.relations[str(table.source)]) is TableRelation
        }
        if len(joins.inputs) > 1 and tables:
            self.remainder.joins.append(joins)
            self.table_nodes |= tables
        return len(joins.inputs) > 1

    def _pick(self, node: Node, names: Names) -> bool:
        if pick := self._find_pick(node, names):
            self.picks.append(pick)
        return pick is not None

    def _find_pick(self, node: Node, names: Names) -> Pick | None:
        with suppress(Declined):
            pick = find_pick(node, names, self._outer_conditions.get(id(node), []))
            if type(names.relations[pick.table_name]) is TableRelation:
                return pick
        return None

    def _is_apart(self, node: Node) -> bool:
        """Whether it has none of the tables that were noted."""
        places = [*self.table_nodes.values(), *(pick.place for pick in self.picks)]
        return set(map(id, places)).isdisjoint(map(id, nodes_of(node)))

    def _replace_by_part(self, node: Node, names: Names) -> bool:
        if not self._shadowed.isdisjoint(map(id, nodes_of(node))):
            return False
        with suppress(Declined):
            select = read_select(node, names)
            reduces = select.keys is not None or select.limit is not None
            if reduces and (aliases := self._output_names(node, select)):
                name = self.new_name("scan")
                self.remainder.parts[name] = select
                columns = [  # A bare NULL takes its type from what it meets.
                    "NULL" if term == NULL else column
                    for column, term in zip(_column_names(select), select.outputs, strict=True)
                ]
                pairs = zip(columns, map(quote_name, aliases), strict=True)
                outputs = ", ".join(f"{column} AS {alias}" for column, alias in pairs)
                tree, _ = parse(self._database, f"SELECT {outputs} FROM {quote_name(name)}")
                node.clear()
                node.update(tree["node"])
                return True
        return False

    def _split_under_windows(self, node: Node, names: Names) -> bool:
        if (split := split_windows(node, names)) is None:
            return False
        outer, inner = split
        windowed = self._windows_over(node, names, outer, inner) if inner.keys is None else None
        if inner.keys is None and windowed is None:
            return False
        for output, original in zip(outer["select_list"], node["select_list"], strict=True):
            if not output["alias"] and node is not self._root:
                output["alias"] = self._name_of(original)
        name = self.new_name("scan")
        if windowed is None:
            self.remainder.parts[name] = inner
        else:
            self.remainder.windows[name] = windowed
        node.clear()
        node.update(outer, from_table=table_reference(name), cte_map={})
        return True

    def _windows_over(self, node: Node, names: Names, outer: Node, rows: Select) -> Windowed | None:
        if not (self._with_windows and self._with_joins) or self._find_pick(node, names):
            return None
        with suppress(Declined):
            windowed = take_windows(outer, rows)
            return windowed if is_worth_taking(node, windowed, self._root) else None
        return None

    def _output_names(self, node: Node, select: Select) -> list[str] | None:
        """None if `*` passes on a column that has no alias."""
        unnamed = _unnamed_outputs(node)
        if len(unnamed) != select.names.count(""):
            return None
        texts = map(self._name_of, unnamed)
        return [name or next(texts) for name in select.names]

    def _name_of(self, output: Node) -> str:
        self.remainder.has_parameter_in_name |= any(
            part.get("class") == "PARAMETER" for part in nodes_of(output)
        )
        return expression_text(output)


def _unnamed_outputs(node: Node) -> list[Node]:
    return [
        each
        for each in node.get("select_list", ())
        if "alias" not in each and each["class"] not in ("STAR", "COLUMN_REF")
    ]


def _has_subquery(output: Node) -> bool:
    """COLUMNS makes several outputs, which take their columns' names."""
    parts = list(nodes_of(output))
    return any("subquery" in part for part in parts) and not any(p.get("columns") for p in parts)


def _column_names(select: Select) -> list[str]:
    return [f"c{position}" for position in range(len(select.outputs))]


def _inner_queries(node: Node, names: Names) -> Iterator[tuple[Node, Names]]:
    inside = names.within(node)
    for entry in node["cte_map"].get("map", ()):
        cte, visible, _ = inside.ctes[entry["key"].lower()]
        yield cte["query_node"], visible
    pending: list[Any] = [part for key, part in node.items() if key != "cte_map"]
    while pending:
        part = pending.pop()
        if isinstance(part, dict) and "cte_map" in part:
            yield part, inside
        elif isinstance(part, dict | list):
            pending.extend(part.values() if isinstance(part, dict) else part)
