"""Turns subqueries into joins with their own grouped results, so that each runs once."""

from collections.abc import Sequence
from dataclasses import replace

from stylobate.query.rules.terms import (
    COMPARISONS,
    ZERO,
    Input,
    JoinKind,
    Origin,
    Select,
    Term,
    aggregate,
    aggregates_in,
    as_condition,
    operator,
)
from stylobate.scan.run import Declined

_Link = tuple[str, Term, Term]  # A comparison, its inner side, and its outer side.


def scalar(select: Select, inner: Select) -> Term:
    """`(SELECT avg(x) * 2 FROM b WHERE b.k = a.k)` looks up avg(x) among b's groups by k."""
    if not inner.outer_inputs():
        return Term("subquery", inner)
    keys, others = _unlink(inner)
    if inner.keys is None and not (others or inner.is_cut):  # A second row would be an error.
        joined = _join(select, inner, "left", keys, inner.outputs[:1])
        inner.keys = None
        return joined.column(len(keys))
    if others or inner.keys != [] or inner.having or inner.is_cut:
        raise Declined("a correlated subquery is not one aggregate over equal keys")
    result = inner.outputs[0]
    measures = aggregates_in([result])
    joined = _join(select, inner, "left", keys, measures)
    return result.rewritten(lambda term: looked_up(joined, term) if term in measures else None)


def existence(select: Select, inner: Select) -> Term:
    """EXISTS as a value."""
    if inner.keys is not None or inner.is_cut or not inner.outer_inputs():
        raise Declined("EXISTS is of a grouped, limited or unrelated subquery")
    found = operator(">", aggregate("count"), ZERO)
    return scalar(select, replace(inner, keys=[], outputs=[found], order=[]))


def partition_total(select: Select, totals: Select, keys: list[Term]) -> Term:
    """`totals` has the same rows grouped by the same keys, and then one aggregate."""
    totals.keys = totals.outputs[:-1]
    joined = Input(totals, join="left", is_window=True)
    joined.on = [operator("=", joined.column(i), key) for i, key in enumerate(keys)]
    select.inputs.append(joined)
    return joined.column(len(keys))


def carry_into_groups(select: Select, looked_up: Sequence[Input]) -> None:
    """What a group's subquery looks up follows from its keys, so it can be one of them."""
    assert select.keys is not None
    if select.sets or any(term.has_aggregate for each in looked_up for term in each.on):
        raise Declined("a subquery depends on a group's aggregate, or on grouping sets")
    parts = (
        part
        for term in select.results
        for part in term.outermost(lambda t: t.kind in ("column", "aggregate"))
    )
    carried = [part for part in parts if part.kind == "column" and part.name[0] in looked_up]
    if carried and not select.keys:
        raise Declined("a subquery depends on a group")
    select.keys = list(dict.fromkeys([*select.keys, *carried]))


def has_one_row(select: Select) -> bool:
    is_whole = not (select.having or select.is_cut or select.sets or select.outer_inputs())
    return is_whole and (select.keys == [] or not select.inputs)


def values_of(one_row: Select) -> list[Term]:
    """Its columns as scalar subqueries, which run it once between them."""
    one_row.origin = one_row.origin or Origin()
    source = Input(one_row)
    columns = map(source.column, range(len(one_row.outputs)))
    return [Term("subquery", Select([source], outputs=[column])) for column in columns]


def looked_up(joined: Input, measure: Term) -> Term:
    """An aggregate of a left-joined grouping, which is that of no rows where nothing matches."""
    assert isinstance(joined.source, Select)
    column = joined.column(joined.source.outputs.index(measure))
    return operator("coalesce", column, ZERO) if measure.name[0] == "count" else column


def exists(select: Select, inner: Select, negated: bool) -> None:
    """One inequality may stand beside the keys: the group's least and greatest value decide it."""
    if inner.keys is not None or inner.is_cut:
        raise Declined("EXISTS is of a grouped or limited subquery")
    inner.outputs, inner.order = [], []
    keys, others = _unlink(inner)
    if not others:
        _join(select, inner, "anti" if negated else "semi", keys)
        return
    if len(others) > 1:
        raise Declined("EXISTS has several inequalities")
    ((comparison, value, outer),) = others
    functions = {"<": ["min"], "<=": ["min"], "<>": ["min", "max"]}.get(comparison, ["max"])
    joined = _join(select, inner, "left", keys, [aggregate(name, value) for name in functions])
    bounds = [joined.column(len(keys) + offset) for offset in range(len(functions))]
    found = operator("or", *(operator(comparison, bound, outer) for bound in bounds))
    select.where.append(operator("not", as_condition(found)) if negated else found)


def member(select: Select, value: Term, inner: Select, negated: bool) -> None:
    if not value.inputs or len(inner.outputs) != 1:
        raise Declined("IN tests a constant or a row")
    if inner.outer_inputs():
        if negated or inner.keys is not None:
            raise Declined("a correlated IN is negated or grouped")
        inner.where.append(operator("=", inner.outputs[0], value))
        exists(select, inner, negated=False)
        return
    if inner.keys is None and not inner.is_cut:
        inner.keys, inner.order = list(inner.outputs), []
    joined = Input(inner, join="not in" if negated else "semi")
    joined.on.append(operator("=", joined.column(0), value))
    select.inputs.append(joined)


def _unlink(inner: Select) -> tuple[list[_Link], list[_Link]]:
    """Take out the conditions that refer to the outer query: equalities, and the others."""
    own = frozenset(inner.inputs)
    links = [_link(term, own) for term in inner.where if not term.inputs <= own]
    inner.where = [term for term in inner.where if term.inputs <= own]
    keys = [link for link in links if link[0] == "="]
    if not keys or inner.outer_inputs():
        raise Declined("a subquery is not tied to its outer query by equal keys")
    return keys, [link for link in links if link[0] != "="]


def _link(term: Term, own: frozenset[Input]) -> _Link:
    if term.is_operator(*COMPARISONS):
        left, right = term.args
        for link in [(term.name, left, right), (COMPARISONS[term.name], right, left)]:
            if link[1].inputs and link[1].inputs <= own and own.isdisjoint(link[2].inputs):
                return link
    raise Declined("a subquery's condition mixes its own columns with outer ones")


def _join(
    select: Select,
    inner: Select,
    kind: JoinKind,
    keys: list[_Link],
    measures: list[Term] | None = None,
) -> Input:
    inner.keys = [own for _, own, _ in keys]
    inner.outputs, inner.order = [*inner.keys, *(measures or ())], []
    joined = Input(inner, join=kind)
    joined.on = [operator("=", joined.column(i), outer) for i, (_, _, outer) in enumerate(keys)]
    select.inputs.append(joined)
    return joined
