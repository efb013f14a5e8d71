"""Runs a select over UNION ALL once in each branch, and puts the results together.

    SELECT k, avg(x) FROM (FROM a UNION ALL FROM b) WHERE x > 0 GROUP BY k

filters and groups `a` and `b` apart, then adds up their groups' sums and counts. UNION is the same
with every column as a key.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.format.types import sql_name
from stylobate.query.rules.constants import Constants, reads_varying
from stylobate.query.rules.finish import Finish
from stylobate.query.rules.partials import Pieces, add_up, regroup
from stylobate.query.rules.stages import Derived
from stylobate.query.rules.terms import NULL, Input, Select, Term, columns_in
from stylobate.scan.run import Declined, can_filter
from stylobate.scan.vectors import Relation

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

_ROWS_MAX = 1 << 16  # DuckDB streams more of a branch's rows than this, with less copying.
_PAST_ROWS_MAX = Term("number", str(_ROWS_MAX + 1))


def runs_in_branches(select: Select) -> bool:
    if len(select.inputs) != 1 or not select.inputs[0].branches or select.sets:
        return False
    return add_up(select.measures)


def require_few_rows(select: Select) -> None:
    """Any other select reads all of a union's columns, so its branches must have cut them down."""
    if not runs_in_branches(select) and not all(
        _reduces(branch) for each in select.inputs for branch in each.branches
    ):
        raise Declined("the rows of a UNION ALL are joined, or needed one by one")


def whole_union(union: Input, width: int) -> Select:
    return Select([union], outputs=list(map(union.column, range(width))))


def run_in_branches(runner: Runner, select: Select, filters: Sequence[Term]) -> Relation:
    keys = None if select.keys is None else list(dict.fromkeys(select.keys))
    terms = columns_in(select.results) if keys is None else [*keys, *select.measures]
    if filters or (parts := select.memo.get("branches")) is None:
        whole = replace(select, where=[*select.where, *filters], keys=keys, outputs=terms)
        parts = [_within(each, whole, runner.constants) for each in select.inputs[0].branches]
        if not filters and not any(map(reads_varying, columns_in([*select.where, *terms]))):
            select.memo["branches"] = parts
    relation = _joined(runner, parts)
    if keys is not None:
        relation = regroup(Derived(relation, runner.context), select.measures, range(len(keys)))
    return Finish(relation, terms, runner.constants, runner.context).run(select)


def _reduces(branch: Select) -> bool:
    return branch.keys is not None or branch.limit is not None or not branch.inputs


def _within(branch: Select, whole: Select, constants: Constants) -> Select:
    """What the branch adds to the whole's rows or groups."""
    inputs, where, columns = branch.inputs, branch.where, branch.outputs
    if branch.keys is not None or branch.is_cut or branch.order or not inputs:
        inputs, where = [Input(branch)], []
        columns = list(map(inputs[0].column, range(len(columns))))

    def own_column(term: Term) -> Term | None:
        if term.kind != "column":
            return None
        position = term.name[1]
        return _as_type(columns[position], constants.type_of(term), constants)

    def own(terms: Sequence[Term]) -> list[Term]:
        return [term.rewritten(own_column) for term in terms]

    part = Select(inputs, [*where, *own(whole.where)], outputs=own(whole.outputs))
    if whole.keys is not None:
        part.keys = own(whole.keys)
    elif whole.limit is not None:
        part.order = [replace(each, term=each.term.rewritten(own_column)) for each in whole.order]
        part.limit = Term("call", "+", whole.limit, whole.offset) if whole.offset else whole.limit
    elif not _reduces(branch):
        part.limit = _PAST_ROWS_MAX
    return part


def _as_type(term: Term, type_: pa.DataType, constants: Constants) -> Term:
    """A literal is cast even to its own type, since bare it would adapt to what it meets."""
    own_type = constants.type_of(term)
    if own_type == type_ and not term.is_constant:
        return term
    if own_type != type_ and term != NULL and not (can_filter(own_type) and can_filter(type_)):
        raise Declined("the branches of a union differ in type")
    return Term("cast", ("CAST", sql_name(type_)), term)


def _joined(runner: Runner, parts: list[Select]) -> Relation:
    pieces = Pieces("the branches of a union", runner.context.memory_bytes)
    for part in parts:
        rows = runner.run(part)
        if part.limit is _PAST_ROWS_MAX and rows.row_count > _ROWS_MAX:
            raise Declined("a branch of a UNION ALL has many rows")
        pieces.add(rows.row_count, rows.to_arrow())
    return pieces.joined()
