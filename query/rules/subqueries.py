"""Turns subqueries into joins with their own grouped results, so that each runs once."""

from collections.abc import Iterable, Sequence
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
_EXACT = ("count", "min", "max")  # These do not depend on the order of the rows.


def scalar(select: Select, inner: Select) -> Term:
    """`(SELECT avg(x) * 2 FROM b WHERE b.k = a.k)` looks up avg(x) among b's groups by k."""
    if not inner.outer_inputs():
        return Term("subquery", inner)
    keys, others = _unlink(inner)
    if inner.keys is None and not (others or inner.is_cut):
        joined = _join(select, inner, "left", keys, inner.outputs[:1])
        inner.keys, joined.is_scalar = None, True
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


def may_differ(select: Select) -> bool:
    """Whether reading it twice might give other rows, as a LIMIT may, or a union's sums."""
    inner = [each.source for each in select.inputs if isinstance(each.source, Select)]
    has_sums = any(each.name[0] not in _EXACT for part in select.branches for each in part.measures)
    return select.is_cut or has_sums or any(map(may_differ, [*inner, *select.branches]))


def share_rows(inputs: Sequence[Input], read_again: Sequence[Input]) -> None:
    """Have each subquery run once for both, or a sum of floats may not equal its own maximum."""
    for first, second in zip(inputs, read_again, strict=False):
        if isinstance(first.source, Select) and isinstance(second.source, Select):
            origin = first.source.origin or Origin(reference_count=1)
            first.source.origin = second.source.origin = origin
            origin.reference_count += 1


def carry_into_groups(select: Select, looked_up: Sequence[Input]) -> None:
    """What a group's subquery looks up follows from its keys, so it can be one of them."""
    assert select.keys is not None
    keys = dict.fromkeys(select.keys)

    def loose_columns(terms: Iterable[Term]) -> list[Term]:
        ends = ("column", "aggregate")
        parts = (p for term in terms for p in term.outermost(lambda t: t in keys or t.kind in ends))
        return [part for part in parts if part.kind == "column" and part not in keys]

    carried = [column for column in loose_columns(select.results) if column.name[0] in looked_up]
    probes = (term.args[1] for column in carried for term in column.name[0].on)
    if select.sets or (carried and not keys) or loose_columns(probes):
        raise Declined("a subquery depends on more than a group's keys, or on grouping sets")
    select.keys = list(dict.fromkeys([*keys, *carried]))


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
