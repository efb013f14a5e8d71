"""Turns subqueries into joins with their own grouped results, so that each runs once."""

from stylobate.query.rules.terms import (
    COMPARISONS,
    ZERO,
    Input,
    JoinKind,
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
    if others or inner.keys != [] or inner.having or inner.is_cut:
        raise Declined("a correlated subquery is not one aggregate over equal keys")
    result = inner.outputs[0]
    measures = aggregates_in([result])
    joined = _join(select, inner, "left", keys, measures)
    return result.rewritten(lambda term: looked_up(joined, term) if term in measures else None)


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
