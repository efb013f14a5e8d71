"""Passes key filters along a join that DuckDB will run, since its own never reach the scans."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.query.rules.stages import Stage
from stylobate.query.rules.terms import Input, Select, Term
from stylobate.scan.request import Column, In
from stylobate.scan.run import Declined, can_filter

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

ROWS_MIN = 100_000  # A smaller table is as quick to hand over whole.
_KEYS_MAX = 1 << 17
_REDUCTION_MIN = 16


def key_filters(runner: Runner, joins: Select) -> dict[Input, list[In]]:
    """For large tables, tests that every row passes which has a part in the join's result."""
    conditions = {
        each: [term for term in joins.where if term.inputs == {each} and _is_steady(term)]
        for each in joins.inputs
    }
    waiting = [pair for pair in _pairs(joins) if runner.size(pair[1].name[0]) >= ROWS_MIN]
    filters: dict[Input, list[In]] = {}
    while ready := [pair for pair in waiting if _is_narrowed(conditions, *pair[0].inputs)]:
        key, column = min(ready, key=lambda pair: runner.size(*pair[0].inputs))
        waiting.remove((key, column))
        (source,), (target, position) = key.inputs, column.name
        with suppress(Declined, pa.ArrowInvalid):  # An integer may be out of the column's range.
            rows_max = min(_KEYS_MAX, runner.size(target) // _REDUCTION_MIN)
            if _estimate(runner, source, conditions[source]) <= rows_max:
                keys = runner.run(Select([source], conditions[source], None, [], [key]))
                stored = runner.tables[target.source].columns[position]
                filters.setdefault(target, []).append(_among(stored, *keys.to_arrow()))
                conditions[target].append(Term("member", keys, column))
                waiting = [pair for pair in waiting if pair != (column, key)]
    return filters


def _pairs(joins: Select) -> Iterator[tuple[Term, Term]]:
    """A key of one input, and a table's column that is of no use unless it equals one of those."""
    equalities = [(term, None) for term in joins.where]
    for term, owner in [*equalities, *((term, each) for each in joins.inputs for term in each.on)]:
        for key, column in (term.args, term.args[::-1]) if term.is_operator("=") else ():
            if column.kind != "column" or len(key.inputs) != 1 or key.inputs == column.inputs:
                continue
            (source,), target = key.inputs, column.name[0]
            is_inner = owner is None and source.join == target.join == "inner"
            is_semi = source.join == "semi" and owner is source and target.join == "inner"
            is_left = target.join == "left" and owner is target and source.join == "inner"
            if (
                isinstance(target.source, str)
                and _is_steady(key)
                and (is_inner or is_semi or is_left)
            ):
                yield key, column


def _is_narrowed(conditions: dict[Input, list[Term]], source: Input) -> bool:
    return bool(conditions[source]) or isinstance(source.source, Select)


def _is_steady(term: Term) -> bool:
    """A subquery with a LIMIT may give another value when it is run again."""
    return not any(term.outermost(lambda part: part.kind == "subquery"))


def _estimate(runner: Runner, source: Input, conditions: list[Term]) -> int:
    """The rows that are read for it. DuckDB will read them again, so they must be few."""
    if isinstance(inner := source.source, Select):
        if inner.listed:
            return runner.size(source)
        is_filter = len(inner.inputs) == 1 and not (inner.is_cut or inner.measures)
        if not (is_filter and all(map(_is_steady, [*inner.where, *inner.outputs]))):
            raise Declined("a subquery may give DuckDB other rows")
        return _estimate(runner, inner.inputs[0], inner.where)
    stage = Stage(runner.tables[inner], source, runner.constants)
    for term in conditions:
        stage.filter(stage.lowering.predicate(term), 0)
    return stage.estimate_matches()


def _among(column: Column, keys: pa.Array) -> In:
    are_integers = pa.types.is_integer(column.type) and pa.types.is_integer(keys.type)
    is_plain = can_filter(column.type) and not isinstance(column.type, pa.BaseExtensionType)
    if not (are_integers or (is_plain and keys.type == column.type)):
        raise Declined("the keys are compared in another type")
    if pa.types.is_floating(column.type):
        raise Declined("equal floats may differ in their bits")
    return In(column, keys.drop_null().unique().cast(column.type))
