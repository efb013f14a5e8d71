"""Ordered windows over a SELECT's rows, computed from one sort of the encoded rows.

    SELECT k, x - lag(x) OVER (PARTITION BY k ORDER BY at) FROM t
    SELECT c0, c2 - c6 FROM (the rows, with the window's values as c6)

DuckDB runs what is left of the SELECT.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.format.types import BLOB
from stylobate.query.rules.expressions import ordering_by
from stylobate.query.rules.terms import NULL, Ordering, Select, Term, columns_in
from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.semistructured.tree import (
    arguments,
    column_reference,
    function_name,
    has_window,
    nodes_outside,
)
from stylobate.runtime.pool import parallel_map
from stylobate.scan.ordering import SortKey
from stylobate.scan.request import Aggregate, Column
from stylobate.scan.run import Declined, can_filter
from stylobate.scan.sequences import Sequenced
from stylobate.scan.vectors import Vector

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

# By function: whether it takes a column, and then whether a whole number may follow.
_SHAPES = {
    **dict.fromkeys(("row_number", "rank", "dense_rank"), ((False, False),)),
    **dict.fromkeys(("lag", "lead"), ((True, False), (True, True))),
    "ntile": ((False, True),),
    "sum": ((True, False),),
    "count": ((False, False), (True, False)),
}
_UNKNOWN_PARTS = ("filter_expr", "arg_orders", "distinct", "ignore_nulls", "schema")
_NUMBER_MAX = 1 << 31


@dataclass(frozen=True, slots=True)
class _Call:
    function: str
    operand: Term | None
    number: int
    with_peers: bool  # Whether the frame takes in the rows that tie with its last.


@dataclass(frozen=True, slots=True)
class Windowed:
    rows: Select
    partition: tuple[Term, ...]
    order: tuple[Ordering, ...]
    columns: dict[str, Term | _Call]  # Those that the rest of the SELECT reads.

    def table(self, runner: Runner) -> pa.Table:
        """In the windows' order, as DuckDB would give it."""
        self._check_types(runner)
        relation = runner.run(self.rows)
        vectors = dict(zip(self.rows.outputs, relation.vectors, strict=True))
        sequenced = Sequenced(
            [SortKey(vectors[term]) for term in self.partition],
            [SortKey(vectors[each.term], each.descending, each.nulls_first) for each in self.order],
        )

        def column(of: Term | _Call) -> pa.Array:
            runner.context.cancel.check()
            if isinstance(of, Term):
                return sequenced.ordered(vectors[of]).to_arrow()
            return _computed(sequenced, of, vectors[of.operand] if of.operand else None).to_arrow()

        wanted = list(dict.fromkeys(self.columns.values()))
        read = (each if isinstance(each, Term) else each.operand for each in wanted)
        parallel_map(
            sequenced.ordered, [vectors[term] for term in {*read, *self.partition} if term]
        )
        arrays = dict(zip(wanted, parallel_map(column, wanted), strict=True))
        return pa.table({name: arrays[each] for name, each in self.columns.items()})

    def _check_types(self, runner: Runner) -> None:
        type_of, read = runner.constants.type_of, [t for t in self.rows.outputs if t != NULL]
        calls = (each for each in self.columns.values() if isinstance(each, _Call))
        summed = [type_of(c.operand) for c in calls if c.function == "sum" and c.operand]
        are_exact = all(pa.types.is_signed_integer(t) or pa.types.is_decimal(t) for t in summed)
        if not (are_exact and all(can_filter(t) and t != BLOB for t in map(type_of, read))):
            raise Declined("the scan has no window over values of this type")
        if any(map(runner.is_unique_text, columns_in(read))):
            raise Declined("a window's rows have much text, which DuckDB can spill")


def _computed(rows: Sequenced, call: _Call, operand: Vector | None) -> Vector:
    match call.function:
        case "lag" | "lead" if operand:
            return rows.neighbour(operand, -call.number if call.function == "lag" else call.number)
        case "sum" if operand:
            type_ = Aggregate("sum", Column(0, operand.form.type, "")).type
            return rows.sum(operand, type_, call.with_peers)
        case "count":
            return rows.count(operand, call.with_peers)
        case "ntile":
            return rows.ntile(call.number)
        case "row_number":
            return rows.row_number()
    return rows.rank() if call.function == "rank" else rows.dense_rank()


def take_windows(outer: Node, rows: Select) -> Windowed:
    """Turns the windows of `outer`, which reads the rows as c0, c1 and so on, into more columns."""
    terms = {f"c{place}": term for place, term in enumerate(rows.outputs)}
    known: dict[str, Term | _Call] = dict(terms)

    def term_of(node: Node) -> Term:
        if (term := terms.get(".".join(node.get("column_names", ())))) is None:
            raise Declined("a window is of a constant, or of what only DuckDB can compute")
        return term

    orders = set()
    for window in [part for part in _own_nodes(outer) if part.get("class") == "WINDOW"]:
        partition = tuple(map(term_of, window.get("partitions", ())))
        order = tuple(
            ordering_by(term_of(each["expression"]), each) for each in window.get("orders", ())
        )
        orders.add((partition, order))
        operands = arguments(window)
        number = _number(operands.pop()) if operands and "literal" in operands[-1] else None
        if not (order and _is_known(window, len(operands), number is not None)):
            raise Declined("the scan has no such window")
        name = f"c{len(known)}"
        known[name] = _Call(
            function_name(window),
            term_of(operands[0]) if operands else None,
            number or 1,
            window["end"] == "CURRENT_ROW_RANGE",
        )
        replacement = column_reference(name) | {"alias": window.get("alias", "")}
        window.clear()
        window.update(replacement)
    if len(orders) != 1:
        raise Declined("the windows have different orders")
    if "qualify" in outer:
        outer["where_clause"] = outer.pop("qualify")
    read = {part["column_names"][-1] for part in _own_nodes(outer) if "column_names" in part}
    return Windowed(rows, *orders.pop(), {n: each for n, each in known.items() if n in read})


def _own_nodes(select: Node) -> Iterator[Node]:
    return nodes_of({**select, "cte_map": {}})


def _number(constant: Node) -> int:
    literal = constant["literal"]
    is_digits = literal["kind"] == "INTEGER" and literal["text"].isdecimal()
    if not (is_digits and 0 < int(literal["text"]) < _NUMBER_MAX):
        raise Declined("a window function takes a constant other than a small count")
    return int(literal["text"])


def _is_known(window: Node, column_count: int, has_number: bool) -> bool:
    return (
        (column_count, has_number) in _SHAPES.get(function_name(window), ())
        and not any(map(window.get, _UNKNOWN_PARTS))
        and not any("name" in each for each in window.get("arguments", ()))
        and (window["start"], window["exclude_clause"]) == ("UNBOUNDED_PRECEDING", "NO_OTHER")
        and window["end"] in ("CURRENT_ROW_RANGE", "CURRENT_ROW_ROWS")
    )


def is_worth_taking(node: Node, windowed: Windowed, root: Node) -> bool:
    """DuckDB drops a window that nothing reads, and filters on its partition's key before it."""
    if node is root:
        return True
    outside = nodes_outside(node, root)
    late = {output.get("alias", "").lower() for output in node["select_list"] if has_window(output)}
    is_read = "qualify" in node or any(part.get("class") == "STAR" for part in outside)
    if not is_read and late.isdisjoint(_names_in(outside)):
        return False
    names = [name.lower() for name in windowed.rows.names[: len(node["select_list"])]]
    pairs = zip(names, windowed.rows.outputs, strict=False)
    keys = {name for name, term in pairs if term in windowed.partition}
    clauses = [part.get(key, {}) for part in outside for key in ("where_clause", "having")]
    tested = _names_in([part for clause in clauses for part in nodes_of(clause)])
    is_joined = any(part.get("type") == "JOIN" for part in outside)
    return not keys or (tested <= {*late, *names} - keys and not is_joined)


def _names_in(parts: list[Node]) -> set[str]:
    return {part["column_names"][-1].lower() for part in parts if part.get("column_names")}
