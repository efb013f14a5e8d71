"""Aggregates below a join, where the joined table is read only through aggregates.

    SELECT a.k, count(b.x) FROM a LEFT JOIN b ON b.k = a.k GROUP BY a.k

groups `b` by `k` first. That makes its key unique, so the join is a lookup.
"""

from dataclasses import replace

from stylobate.query.rules.subqueries import looked_up
from stylobate.query.rules.terms import (
    ZERO,
    Input,
    Select,
    Term,
    aggregate,
    aggregates_in,
    operator,
)


def group_below_joins(select: Select) -> Select:
    """The select with its one left-joined table grouped first, if that keeps its meaning."""
    measures = aggregates_in(select.results) if len(select.inputs) > 1 else []
    table = next(iter(measures[0].inputs), None) if measures else None
    if table is None or table.join != "left" or not _is_only_measured(select, table, measures):
        return select
    own = {table}
    pairs = [term.args for term in table.on if not term.inputs <= own]
    sides = [pair if pair[0].inputs == own else pair[::-1] for pair in pairs]
    if any(inner.inputs != own or table in outer.inputs for inner, outer in sides):
        return select
    base = replace(table, join="inner", on=[])

    def rebased(term: Term) -> Term:
        return term.rewritten(lambda t: base.column(t.name[1]) if t.kind == "column" else None)

    keys = [rebased(inner) for inner, _ in sides]
    where = [rebased(term) for term in table.on if term.inputs <= own]
    joined = Input(Select([base], where, keys, [], [*keys, *map(rebased, measures)]), join="left")
    joined.on = [operator("=", joined.column(i), outer) for i, (_, outer) in enumerate(sides)]

    def rolled_up(term: Term) -> Term | None:
        if term.kind != "aggregate":
            return None
        partial = looked_up(joined, rebased(term))
        if term.name[0] != "count":
            return aggregate(term.name[0], partial)
        total = operator("coalesce", aggregate("sum", partial), ZERO)
        return Term("cast", ("CAST", "BIGINT"), total)

    return replace(
        select,
        inputs=[joined if each is table else each for each in select.inputs],
        outputs=[term.rewritten(rolled_up) for term in select.outputs],
        having=[term.rewritten(rolled_up) for term in select.having],
        order=[replace(each, term=each.term.rewritten(rolled_up)) for each in select.order],
    )


def _is_only_measured(select: Select, table: Input, measures: list[Term]) -> bool:
    """Operands must be bare columns: anything else might not be NULL where nothing matches."""
    others = [term for each in select.inputs if each is not table for term in each.on]
    return (
        not (table.is_scalar or table.is_window)  # The join itself checks these.
        and all(table not in term.inputs for term in [*select.where, *others, *(select.keys or ())])
        and all(term.inputs <= {table} or term.is_operator("=") for term in table.on)
        and all(
            measure.name in [(name, False) for name in ("count", "sum", "min", "max")]
            and measure.inputs == {table}
            and measure.args[-1].kind == "column"
            and len(measure.args) == 2
            for measure in measures
        )
    )
