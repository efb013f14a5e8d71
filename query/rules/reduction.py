"""Passes keys and bounds along a join that DuckDB will run: its own never reach the scans."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from stylobate.query.rules.stages import Stage
from stylobate.query.rules.terms import COMPARISONS, Input, Select, Term, aggregate, operator
from stylobate.scan.request import FALSE, And, Column, Compare, Comparison, Constant, In, Predicate
from stylobate.scan.run import Declined, can_filter

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

ROWS_MIN = 100_000  # A smaller table is as quick to hand over whole.
_KEYS_MAX = 1 << 17
_REDUCTION_MIN = 16
_BOUNDED_SHARE_MIN = 4  # A bound is worth finding among this many times fewer rows.
_EXTREMES = {"<": "max", "<=": "max", ">": "min", ">=": "min"}


def key_filters(runner: Runner, joins: Select) -> dict[Input, list[Predicate]]:
    """For large tables, tests that every row passes which has a part in the join's result."""
    conditions = {
        each: [term for term in joins.where if term.inputs == {each} and _is_steady(term)]
        for each in joins.inputs
    }
    links = [link for link in _links(runner, joins) if runner.size(link[2].name[0]) >= ROWS_MIN]
    waiting = [(key, column) for how, key, column in links if how == "="]
    bounds: dict[Input, list[Predicate]] = {}
    for how, key, column in links:
        (source,), (target, position) = key.inputs, column.name
        stored = runner.tables[target.source].columns[position]
        with suppress(Declined):
            if how in _EXTREMES and _is_ordered_alike(stored, runner.constants.type_of(key)):
                bound = _bound(runner, key, conditions[source], how, runner.size(target))
                test = Compare(cast(Comparison, how), stored, Constant(bound))
                bounds.setdefault(target, []).append(test if bound.is_valid else FALSE)
    filters = {target: list(tests) for target, tests in bounds.items()}
    while ready := [pair for pair in waiting if _is_narrowed(conditions, *pair[0].inputs)]:
        key, column = min(ready, key=lambda pair: runner.size(*pair[0].inputs))
        waiting.remove((key, column))
        (source,), (target, position) = key.inputs, column.name
        with suppress(Declined, pa.ArrowInvalid):  # An integer may be out of the column's range.
            table = runner.tables[target.source]
            left = table.estimate_matches(And(tuple(bounds.get(target, ()))))
            rows_max = min(_KEYS_MAX, left // _REDUCTION_MIN)
            if _estimate(runner, source, conditions[source]) <= rows_max:
                keys = runner.run(Select([source], conditions[source], None, [], [key]))
                among = _among(table.columns[position], *keys.to_arrow())
                filters.setdefault(target, []).append(among)
                conditions[target].append(Term("member", keys, column))
                waiting = [pair for pair in waiting if pair != (column, key)]
    return filters


def _bound(runner: Runner, key: Term, conditions: list[Term], how: str, size: int) -> pa.Scalar:
    """The value of the key that lets the most rows through."""
    (source,) = key.inputs
    if _estimate(runner, source, conditions) * _BOUNDED_SHARE_MIN > size:
        raise Declined("the bound would cost as much as it saves")
    extreme = aggregate(_EXTREMES[how], key)
    return runner.run(Select([source], conditions, [], [], [extreme])).to_arrow()[0][0]


def _is_ordered_alike(column: Column, type_: pa.DataType) -> bool:
    return bool(type_ == column.type and _is_plain(type_) and not pa.types.is_floating(type_))


def _is_plain(type_: pa.DataType) -> bool:
    return can_filter(type_) and not isinstance(type_, pa.BaseExtensionType)


def _comparisons(runner: Runner, term: Term) -> Iterator[tuple[str, Term, Term]]:
    """Those that the term implies, each both ways round."""
    if term.is_operator(*COMPARISONS):
        left, right = term.args
        yield from ((term.name, left, right), (COMPARISONS[term.name], right, left))
    elif term.is_operator("between") and len(term.inputs) > 1:
        value, low, high = term.args
        with suppress(Declined):
            first, *others = map(runner.constants.type_of, term.args)
            if others == [first, first]:  # Or all three would be compared in another type.
                yield from _comparisons(runner, operator(">=", value, low))
                yield from _comparisons(runner, operator("<=", value, high))


def _links(runner: Runner, joins: Select) -> Iterator[tuple[str, Term, Term]]:
    """A comparison, a key of one input, and a table's column that must compare so with one."""
    where = [(term, None) for term in joins.where]
    for term, owner in [*where, *((term, each) for each in joins.inputs for term in each.on)]:
        for how, column, key in _comparisons(runner, term):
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
                yield how, key, column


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
    if not (are_integers or (_is_plain(column.type) and keys.type == column.type)):
        raise Declined("the keys are compared in another type")
    if pa.types.is_floating(column.type):
        raise Declined("equal floats may differ in their bits")
    return In(column, keys.drop_null().unique().cast(column.type))
