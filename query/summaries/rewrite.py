"""Answers a select from the cheapest summary that can give its rows."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from stylobate.catalog.state import Projection
from stylobate.errors import CorruptionError
from stylobate.projections.routing import price
from stylobate.query.rules.finish import Finish
from stylobate.query.rules.stages import Derived, Stage
from stylobate.query.rules.terms import TRUE, Input, Select, Term, columns_in
from stylobate.query.select.tables import TableRelation
from stylobate.query.summaries import times
from stylobate.query.summaries.matching import Match, Miss, Restater
from stylobate.query.summaries.relation import SummaryRelation, why_unusable
from stylobate.query.summaries.spelling import is_plain
from stylobate.scan.request import Aggregate, And, ScanRequest, rolled_up
from stylobate.scan.run import Declined, estimate_rows
from stylobate.scan.vectors import Relation, Vector

if TYPE_CHECKING:
    from stylobate.query.rules.runner import Runner

_UNPRICED_ROWS_MAX = 1 << 14  # Reading this many costs less than finding out what else would.


class Option(NamedTuple):
    fact: Input
    projection: Projection
    match: Match


@dataclass(slots=True)
class _Memo:
    """What earlier runs of a select found. A reason stands for no match."""

    matches: dict[Hashable, Match | str] = field(default_factory=dict)
    # The projections' ids and magnitudes; and then, for each option, its price and its table's.
    priced: tuple[Sequence[tuple[int, int]], Sequence[tuple[int, int]]] = ((), ())


def _memo(select: Select) -> _Memo:
    return select.memo.get("summaries") or select.memo.setdefault("summaries", _Memo())  # type: ignore[no-any-return]


def from_summary(runner: Runner, select: Select, filters: Sequence[Term]) -> Relation | None:
    """The select's outputs, or None if its tables should give them."""
    if filters:
        select = replace(select, where=[*select.where, *filters])
    if not (options := list(options_for(runner, select))):
        return None
    execution = runner.tables[str(options[0].fact.source)].execution
    for option in _cheapest_first(runner, select, options):
        scan_count = len(execution.scans)
        try:
            return _answer(runner, select, option)
        except (Declined, CorruptionError) as why:
            execution.passed_over.append((option.projection.definition.name, str(why)))
            del execution.scans[scan_count:]
    return None


def options_for(runner: Runner, select: Select) -> Iterator[Option]:
    for fact in select.inputs:
        if isinstance(fact.source, str) and fact.join == "inner":
            base = runner.tables[fact.source]
            for projection in base.view.snapshot(base.table).state.projections:
                summary = projection.definition.summary
                if summary is None or (summary.measures and select.keys is None):
                    continue
                found = _match(runner, select, fact, base, projection)
                if isinstance(found, Match):
                    yield Option(fact, projection, found)
                else:
                    base.execution.passed_over.append((projection.definition.name, found))


def _why_not(base: TableRelation, projection: Projection) -> str | None:
    settings = base.execution.settings
    if not settings.summaries:
        return "summaries are off"
    if settings.projection and settings.projection.lower() != projection.definition.name.lower():
        return "another projection was asked for"
    if not is_plain(base):
        return "it does not hold the rows that are read"
    return why_unusable(base, projection)


def _match(
    runner: Runner, select: Select, fact: Input, base: TableRelation, projection: Projection
) -> Match | str:
    layout, matches = projection.definition, _memo(select).matches
    assert layout.summary is not None
    key: Hashable = fact, layout.id
    if layout.summary.dimensions:  # A plan may serve other tables that have the same columns.
        key = key, *(runner.tables[s].table.id for s in _table_names(select))
    if isinstance(found := matches.get(key), str):
        return found
    if why := _why_not(base, projection):
        return why
    if found is None or not found.holds(runner.constants):
        try:
            found = Restater(select, fact, layout.summary, runner.tables, runner.constants).match()
        except Declined as why:
            found = str(why)
            if not (isinstance(why, Miss) and why.is_final):
                return found
        matches[key] = found
    return found


def _table_names(select: Select) -> Iterator[str]:
    return (each.source for each in select.inputs if isinstance(each.source, str))


def _cheapest_first(runner: Runner, select: Select, options: list[Option]) -> list[Option]:
    """Without those that cost more than their table. Literals seldom change that, so it is kept."""
    options.sort(key=lambda option: option.projection.live_count)
    base = runner.tables[str(options[0].fact.source)]
    if options[0].projection.live_count <= _UNPRICED_ROWS_MAX or base.execution.settings.projection:
        return options
    projections = [*base.view.snapshot(base.table).state.projections, *(o[1] for o in options)]
    sizes = [(each.definition.id, each.live_count.bit_length()) for each in projections]
    memo = _memo(select)
    known_sizes, prices = memo.priced
    if known_sizes != sizes:
        prices = [(rows_read(runner, o), _table_rows_read(runner, select, o.fact)) for o in options]
        memo.priced = sizes, prices
    kept = []
    for option, (own, other) in zip(options, prices, strict=True):
        if own <= other:
            kept.append((own, option))
        else:
            reason = f"pruning leaves {own:,} of its rows, against {other:,} of the table's"
            base.execution.passed_over.append((option.projection.definition.name, reason))
    return [option for _, option in sorted(kept, key=lambda pair: pair[0])]


def rows_read(runner: Runner, option: Option) -> int:
    """Of the summary, not counting the ragged ends of a range."""
    relation = SummaryRelation(runner.tables[str(option.fact.source)], option.projection)
    try:
        where = [*option.match.where, *time_split(runner, option.match).whole]
        return _price(runner, relation, option.match.input, where, [])
    except Declined:
        return relation.estimate_rows()


def _table_rows_read(runner: Runner, select: Select, fact: Input) -> int:
    joins = (term for each in select.inputs for term in each.on)
    terms = [*select.where, *joins, *(select.keys or ()), *select.results]
    return _price(runner, runner.tables[str(fact.source)], fact, select.where, terms)


def _price(
    runner: Runner, relation: TableRelation, source: Input, where: list[Term], terms: list[Term]
) -> int:
    lowering, predicates = Stage(relation, source, runner.constants).lowering, []
    for term in where:
        if term.inputs == {source}:
            with suppress(Declined):
                predicates.append(lowering.predicate(term))
    columns = (lowering.value(term) for term in columns_in(terms) if term.inputs == {source})
    request = ScanRequest(tuple(columns), And(tuple(predicates)))
    route = relation.route(request)
    left = estimate_rows(request.predicate, route.sources, relation.context())
    return price(route.definition, request, left).row_count


def time_split(runner: Runner, match: Match) -> times.Split:
    if match.bucket is None:
        return times.Split([], None)
    return times.split(match.bounds, *match.bucket, runner.constants)


def _answer(runner: Runner, select: Select, option: Option) -> Relation:
    match, base = option.match, runner.tables[str(option.fact.source)]
    runner.tables[str(match.input.source)] = SummaryRelation(base, option.projection)
    if match.rows is not None:
        return runner.run_as_is(replace(match.rows, inputs=match.inputs, where=match.where))
    measures = select.measures
    whole, ragged = time_split(runner, match)
    if ragged is None:
        groups = runner.run_as_is(match.groups, whole)
    else:
        replaced = {bound.condition for bound in match.bounds}
        where = [term for term in select.where if term not in replaced]
        stored = Select(match.inputs, [*whole, *match.where], match.keys, [], match.measures)
        keys = list(dict.fromkeys(select.keys or ()))
        ends = Select(select.inputs, [*where, ragged], keys, [], measures)
        groups = _combined(runner, [stored, ends], measures)
    return Finish(groups, match.terms, runner.constants, runner.context).run(select)


def _combined(runner: Runner, selects: list[Select], measures: list[Term]) -> Relation:
    """The groups of selects that share out the rows. What is counted distinct is a key of each."""
    if any(measure.name[1] and measure.args[0] != TRUE for measure in measures):
        raise Declined("a filtered count of distinct values spans the ends of the range")
    additive = [measure for measure in measures if not measure.name[1]]
    parts = []
    for select in selects:
        keys = [*(select.keys or ()), *(each.args[1] for each in select.outputs if each.name[1])]
        outputs = [each for each in select.outputs if not each.name[1]]
        parts.append(runner.run_as_is(replace(select, keys=keys, outputs=[*keys, *outputs])))
    arrays = zip(*(part.to_arrow() for part in parts), strict=True)
    vectors = [Vector.of_arrow(pa.concat_arrays(pieces)) for pieces in arrays]
    rows = Derived(Relation(sum(part.row_count for part in parts), vectors), runner.context)
    key_count, first_measure = len(selects[0].keys or ()), len(vectors) - len(additive)
    distinct, partial = iter(rows.columns[key_count:]), iter(rows.columns[first_measure:])
    aggregates = (
        Aggregate("count_distinct", next(distinct))
        if is_distinct
        else rolled_up(name, next(partial))
        for name, is_distinct in (measure.name for measure in measures)
    )
    return rows.collect(ScanRequest(tuple(rows.columns[:key_count]), aggregates=tuple(aggregates)))
