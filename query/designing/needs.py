"""Works out what a recorded query needs of a table, by planning it again without running it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import Key, KeyExpression, TableDef
from stylobate.catalog.summaries import Operand
from stylobate.designer.needs import Cost, Filter, Grouping, Need
from stylobate.designer.workload import Pattern, Seen
from stylobate.errors import InputError
from stylobate.projections.routing import price_each
from stylobate.query.cache import TEXT_LENGTH_MAX
from stylobate.query.designing.groupings import RAGGED_SHARES, groupings_of
from stylobate.query.execution import Execution
from stylobate.query.rules.answer import names_in
from stylobate.query.rules.reader import read_select
from stylobate.query.rules.runner import Runner
from stylobate.query.rules.terms import Input, Select
from stylobate.query.rules.windows import split_windows
from stylobate.query.select.analysis import analyse, nodes_of, parse
from stylobate.query.select.binding import Query
from stylobate.query.select.plan import plan
from stylobate.query.select.tables import TableRelation
from stylobate.query.summaries.rewrite import options_for, rows_read, time_split
from stylobate.query.summaries.spelling import is_plain
from stylobate.scan.request import (
    And,
    Column,
    Compare,
    In,
    Predicate,
    ScanRequest,
    columns_of,
    conjuncts,
)
from stylobate.scan.run import Declined

if TYPE_CHECKING:
    from stylobate.query.session import Session


def seen_of(execution: Execution, query: Query) -> Seen | None:
    """None unless it reads stored tables only. This runs for every query, so it is quick."""
    relations = {}
    for name, relation in query.relations.items():
        if not (isinstance(relation, TableRelation) and is_plain(relation)):
            return None
        relations[name] = relation.table, relation.columns
    sql, zone = query.original or query.sql, execution.settings.time_zone
    return (
        Seen(sql, execution.parameters, zone, relations)
        if relations and len(sql) <= TEXT_LENGTH_MAX
        else None
    )


def needs_of(session: Session, pattern: Pattern, weight: float, table_id: int) -> Iterator[Need]:
    """A query that no longer fits its tables has none."""
    samples = list(pattern.samples)
    for seen in samples:
        settings = replace(session.initial_settings, time_zone=seen.time_zone)
        with closing(Execution(session, seen.parameters, settings=settings)) as execution:
            found = []
            with suppress(InputError, Declined):
                found = list(_needs(execution, seen, table_id, pattern.first_row_count))
        for need in found:
            yield replace(
                need, weight=weight / len(samples), run_count=pattern.run_count / len(samples)
            )


def _needs(execution: Execution, seen: Seen, table_id: int, first_row_count: int) -> Iterator[Need]:
    tables = {}
    for name, (table, columns) in seen.relations.items():
        present = execution.view.find_by_id(table.id)
        if present is None or not present.columns_by_id.keys() >= {each.id for each in columns}:
            return
        tables[name] = TableRelation(execution, present, columns)
    analysis = analyse(execution.engine.database, seen.sql)
    query = Query(seen.sql, tables, frozenset(analysis.functions), frozenset(analysis.parameters))
    runner = Runner(tables, execution.parameters, execution.scan_context)
    grouped = [
        (select, fact)
        for select in _grouped_selects(execution, query)
        for fact in select.inputs
        if fact.join == "inner"
    ]
    for step in plan(execution, query).walk():
        if step.relation is None or step.request is None:
            continue
        relation, request = tables[step.relation], step.request
        if relation.table.id != table_id:
            continue
        snapshot = relation.view.snapshot(relation.table)
        priced = price_each(snapshot, request, relation.context())
        costs = {projection.definition.id: Cost(price.row_count) for price, projection in priced}
        groupings: tuple[Grouping, ...] = ()
        # Where a table is read twice, either scan may get either select: the costs add up alike.
        if pair := next((each for each in grouped if each[1].source == step.relation), None):
            grouped.remove(pair)
            costs.update(_summary_costs(runner, *pair))
            groupings = tuple(groupings_of(runner, *pair))
        yield Need(
            seen.sql,
            weight=1,
            run_count=1,
            loaded_rows=max(0, snapshot.state.super.live_count - first_row_count),
            request=request,
            columns=tuple(
                dict.fromkeys(_key(each, relation.table) for each in columns_of(request))
            ),
            filters=_filters(relation, request),
            groupings=groupings,
            costs=costs,
        )


def _grouped_selects(execution: Execution, query: Query) -> Iterator[Select]:
    root = parse(execution.engine.database, query.sql)[0]["node"]
    names = names_in(execution, query)
    for node in nodes_of(root):
        if node.get("type") == "SELECT_NODE":
            visible = names if node is root else names.within(root)
            with suppress(Declined):
                split = split_windows(node, visible)
                select = split[1] if split else read_select(node, visible)
                if select.keys is not None:
                    yield select


def _summary_costs(runner: Runner, select: Select, fact: Input) -> Iterator[tuple[int, Cost]]:
    for option in options_for(runner, select):
        bucket, share = option.match.bucket, 0.0
        with suppress(Declined):
            if bucket and time_split(runner, option.match).ragged is not None:
                share = RAGGED_SHARES.get(bucket[1], RAGGED_SHARES["day"])
            if option.fact is fact:
                yield option.projection.definition.id, Cost(rows_read(runner, option), share)


def _key(column: Column, table: TableDef) -> Key:
    """What a sorted projection must hold to give the column."""
    path = tuple(step for step in column.path if isinstance(step, str | int))
    if not path or path != column.path:
        return column.id
    label = Operand(0, column.id, column.type, path).label(table)
    return KeyExpression("", (column.id,), column.type, label, path=path)


def _filters(relation: TableRelation, request: ScanRequest) -> dict[str, Filter]:
    tests: dict[Column, list[Predicate]] = defaultdict(list)
    for term in conjuncts(request.predicate):
        match term:
            case Compare(how, Column() as column) if how != "<>":
                tests[column].append(term)
            case In(Column() as column, negated=False):
                tests[column].append(term)
    filters = {}
    for column, terms in tests.items():
        key = _key(column, relation.table)
        if isinstance(key, int) and column.path:
            continue
        is_equality = any(not isinstance(term, Compare) or term.operator == "=" for term in terms)
        share = relation.estimate_matches(And(tuple(terms))) / max(1, relation.estimate_rows())
        name = Operand(0, column.id, column.type, () if isinstance(key, int) else key.path).name
        filters[name] = Filter(key, is_equality, share)
    return dict(sorted(filters.items(), key=lambda item: (not item[1].is_equality, item[1].share)))
