"""Finds the few rows of a table that a SELECT can use, where DuckDB must run the SELECT itself.

It then runs unchanged on just those. They are the first by ORDER BY, for a LIMIT; or the first few
of each partition, for DISTINCT ON or for a window that ranks them:

    SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY at DESC) = 1

needs only the rows whose `at` is their `k`'s greatest.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from stylobate.query.rules.expressions import ordering_by
from stylobate.query.rules.functions import unnesting_functions
from stylobate.query.rules.names import Names
from stylobate.query.rules.reader import OPAQUE, read_leniently
from stylobate.query.rules.terms import Input, Select, Term, aggregate, operator
from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.select.tables import ChosenRows, with_row_ids
from stylobate.query.semistructured.tree import function_name, outside_subqueries
from stylobate.scan.request import ROW_ID
from stylobate.scan.run import Declined

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

_RANKINGS = ("row_number", "rank", "dense_rank")
_AT_MOST = ("COMPARE_EQUAL", "COMPARE_LESSTHAN", "COMPARE_LESSTHANOREQUALTO", "COMPARE_BETWEEN")
_GROUPING_PARTS = ("group_sets", "having", "sample")
_RANKS_MAX = 10  # Each takes a pass over the table.
_REDUCTION_MIN = 4
_ROWS_MAX = 1 << 22


@dataclass(frozen=True, slots=True)
class Pick:
    """`rows` has the table, its conditions and the order; or for ranks, the first sort key."""

    table_name: str
    rows: Select
    place: Node  # Where the table is named.
    partition: list[Term] | None = None
    rank_max: Term | None = None  # None is 1.
    is_dense: bool = False

    def chosen(self, runner: Runner) -> ChosenRows:
        table = runner.tables[self.table_name]
        (source,) = self.rows.inputs
        runner.tables[str(source.source)] = with_row_ids(table)
        rows_max = min(_ROWS_MAX, table.estimate_rows() // _REDUCTION_MIN)
        if self.partition == []:
            count, rows = 0, self._first_of_all(runner, rows_max)
        elif self.partition is None:
            count = sum(runner.constants.count(n) or 0 for n in (self.rows.limit, self.rows.offset))
            rows = replace(self.rows, limit=_number(count), offset=None)
        else:
            count, rows = 0, self._first_of_each(runner, self.partition, rows_max)
        if count > rows_max or (found := runner.run(rows)).row_count > rows_max:
            raise Declined("it needs too many of the table's rows")
        return ChosenRows(table, found.to_arrow()[0].sort().to_numpy())

    def _first_of_each(self, runner: Runner, partition: list[Term], rows_max: int) -> Select:
        """A partition with a NULL key, or with too few values, is kept whole."""
        rank_count = runner.constants.count(self.rank_max) or 1
        if rank_count > _RANKS_MAX or min(map(runner.distinct_bound, partition)) > rows_max:
            raise Declined("it needs too many of the table's rows")
        (first,), (source,) = self.rows.order, self.rows.inputs
        extreme = aggregate("max" if first.descending else "min", first.term)
        after = "<" if first.descending else ">"
        inputs, later = [source], list[Term]()
        for _ in range(rank_count):
            edges = Select(inputs, [*self.rows.where, *later], partition, [], [*partition, extreme])
            joined = Input(edges, join="left")
            joined.on = [operator("=", joined.column(i), key) for i, key in enumerate(partition)]
            inputs, edge = [source, joined], joined.column(len(partition))
            later = [operator(after, first.term, edge)]
        return self._up_to(edge, inputs, rows_max)

    def _first_of_all(self, runner: Runner, rows_max: int) -> Select:
        if (rank_count := runner.constants.count(self.rank_max) or 1) > rows_max:
            raise Declined("it needs too many of the table's rows")
        rows, key = self.rows, self.rows.order[0].term
        edge = replace(rows, outputs=[key], limit=_number(1), offset=_number(rank_count - 1))
        edge.keys = [key] if self.is_dense else None
        return self._up_to(Term("subquery", edge), rows.inputs, rows_max)

    def _up_to(self, edge: Term, inputs: list[Input], rows_max: int) -> Select:
        first = self.rows.order[0]
        kept = [operator(">=" if first.descending else "<=", first.term, edge)]
        kept += [operator("is null", edge)]
        kept += [operator("is null", first.term)] * first.nulls_first
        where = [*self.rows.where, operator("or", *kept)]
        return Select(inputs, where, outputs=self.rows.outputs, limit=_number(rows_max + 1))


def _number(count: int) -> Term:
    return Term("number", str(count))


def outer_conditions(tree: Node) -> dict[int, list[Node]]:
    """By a SELECT's id, the conditions of the one query that reads it, and nothing else."""
    nodes = list(nodes_of(tree))
    ctes = [entry for node in nodes for entry in node.get("cte_map", {}).get("map", ())]
    uses = Counter(node.get("table_name", "").lower() for node in nodes)
    uses.update(entry["key"].lower() for entry in ctes)
    used_once = {
        entry["key"].lower(): entry["value"]["query_node"]
        for entry in ctes
        if uses[entry["key"].lower()] == 2 and "aliases" not in entry["value"]
    }
    found = {}
    for node in nodes:
        table = node.get("from_table", {})
        if "where_clause" in node and not {"sample", "column_name_alias"} & {*node, *table}:
            inner = table.get("subquery", {}).get("node")
            if inner := inner or used_once.get(table.get("table_name", "").lower()):
                found[id(inner)] = list(_conjuncts(node["where_clause"]))
    return found


def _conjuncts(condition: Node) -> Iterator[Node]:
    if condition["type"] == "CONJUNCTION_AND":
        for child in condition["children"]:
            yield from _conjuncts(child)
    else:
        yield condition


def find_pick(node: Node, names: Names, from_outside: list[Node]) -> Pick:
    is_plain = node["type"] == "SELECT_NODE" and node["aggregate_handling"] == "STANDARD_HANDLING"
    if not is_plain or not node.keys().isdisjoint(_GROUPING_PARTS):
        raise Declined("its rows are not a table's")
    parts = outside_subqueries({**node, "cte_map": {}, "from_table": {}})
    if any(function_name(part) in unnesting_functions() for part in parts):
        raise Declined("a row may give several, or none")
    modifiers = {each["type"]: each for each in node.get("modifiers", ())}
    distinct = modifiers.pop("DISTINCT_MODIFIER", None)
    targets = (distinct or {}).get("distinct_on_targets", ())
    windows = [part for part in parts if part.get("class") == "WINDOW"]
    if len(windows) == 1:
        is_cut = bool(targets) or not modifiers.keys() <= {"ORDER_MODIFIER"}
        return _of_ranking(node, names, windows[0], [] if is_cut else from_outside)
    if windows or "ORDER_MODIFIER" not in modifiers:
        raise Declined("it needs all the rows")
    if targets:
        orders = [*map(_ascending, targets), *modifiers["ORDER_MODIFIER"]["orders"]]
        pick = _read(node, names, [], [{"type": "ORDER_MODIFIER", "orders": orders}])
        return _partitioned(pick, [each.term for each in pick.rows.order[: len(targets)]])
    pick = _read(node, names, [], list(modifiers.values()))
    if distinct or pick.rows.limit is None or not pick.rows.order[0].term.inputs:
        raise Declined("it needs all the rows")
    return replace(pick, rows=replace(pick.rows, outputs=pick.rows.outputs[-1:]))


def _ascending(key: Node) -> Node:
    return {"type": "ASCENDING", "null_order": "NULLS LAST", "expression": key}


def _of_ranking(node: Node, names: Names, window: Node, from_outside: list[Node]) -> Pick:
    keys, orders = window.get("partitions", []), window.get("orders")
    if function_name(window) not in _RANKINGS or "arg_orders" in window or not orders:
        raise Declined("its window needs all the rows")
    outputs = [each for each in node["select_list"] if each == window]
    alias = outputs[0].get("alias", "").lower() if outputs else ""
    tests = [*from_outside, *(_conjuncts(node["qualify"]) if "qualify" in node else ())]
    for test in tests:
        if test["type"] not in _AT_MOST:
            continue
        ranked, most = test.get("left") or test["input"], test.get("right") or test["upper"]
        is_named = [name.lower() for name in ranked.get("column_names", ())] == [alias]
        if (ranked == window or is_named) and most["class"] in ("CONSTANT", "PARAMETER"):
            pick = _read(node, names, [*keys, orders[0]["expression"], most], [])
            rows, table = pick.rows, names.relations[pick.table_name]
            known = [*rows.names, *(column.name for column in table.columns)]
            if is_named and [name.lower() for name in known].count(alias) > 1:
                break
            *partition, key, rank_max, _ = rows.outputs[-len(keys) - 3 :]
            ranking = replace(rows, order=[ordering_by(key, orders[0])])
            is_dense = function_name(window) == "dense_rank"
            pick = replace(pick, rows=ranking, rank_max=rank_max, is_dense=is_dense)
            return _partitioned(pick, partition)
    raise Declined("nothing limits the rank")


def _partitioned(pick: Pick, partition: list[Term]) -> Pick:
    rows = pick.rows
    order = [each for each in rows.order if each.term not in partition][:1]
    if not (order and all(term.inputs for term in [*partition, order[0].term])):
        raise Declined("its partitions have no order")
    ranked = replace(rows, outputs=rows.outputs[-1:], order=order)
    return replace(pick, rows=ranked, partition=list(dict.fromkeys(partition)))


def _read(node: Node, names: Names, needed: list[Node], modifiers: list[Node]) -> Pick:
    """The outputs end with those `needed`, and then the row's id."""
    kept = {key: part for key, part in node.items() if key != "qualify"}
    probe = {**kept, "select_list": [*node["select_list"], *needed], "modifiers": modifiers}
    rows, places = read_leniently(probe, names)
    own = {id(each) for each in nodes_of(node["from_table"])}
    if len(rows.inputs) != 1 or id(places.get(rows.inputs[0])) not in own or rows.keys is not None:
        raise Declined("its rows are not a table's")
    if sum(each is places[rows.inputs[0]] for each in places.values()) > 1:
        raise Declined("a window or a subquery reads the same rows, and needs them all")
    used = [*rows.where, *(each.term for each in rows.order)]
    used += rows.outputs[len(rows.outputs) - len(needed) :]
    if any(any(term.outermost(_is_unsure)) for term in used):
        raise Declined("the scan cannot tell which rows come first")
    (source,), table_name = rows.inputs, str(rows.inputs[0].source)
    assert source.types is not None
    source.source, source.types = f"{table_name} with ids", [*source.types, ROW_ID.type]
    rows.outputs.append(source.column(len(source.types) - 1))
    return Pick(table_name, rows, places[source])


def _is_unsure(term: Term) -> bool:
    """A subquery with a LIMIT may give DuckDB another value."""
    return term == OPAQUE or term.kind == "subquery"
