"""The rules' entry: answers a whole query with scans, or failing that, the SELECTs inside it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.types import engine_type
from stylobate.query.bridge.types import batch_in, conform_batch
from stylobate.query.rules import reduction
from stylobate.query.rules.expressions import CLOCK
from stylobate.query.rules.names import Names
from stylobate.query.rules.reader import read_select
from stylobate.query.rules.remainder import Help, Remainder, find_remainder
from stylobate.query.rules.runner import Runner
from stylobate.query.rules.streams import stream
from stylobate.query.rules.terms import Select
from stylobate.query.select.analysis import parse
from stylobate.query.select.binding import Query
from stylobate.query.select.plan import with_estimates
from stylobate.query.select.run import Rows, output_schema, run_plain, shape_of, with_literals
from stylobate.query.select.tables import TableRelation
from stylobate.query.select.templates import put_back
from stylobate.query.semistructured.tree import has_window
from stylobate.runtime.lazy import lazy
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Relation

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class Plan:
    """What the text and the tables' columns settle."""

    schema: pa.Schema  # With the parameters of the first run; others may give other types.
    whole: Select | None = None
    declines: tuple[str, ...] = ()
    needs_literals: bool = False  # The text with its literals has a plan, and this has none.
    has_windows: bool = False
    # Also by whether some table is large.
    remainders: dict[tuple[Help, bool], Remainder] = field(default_factory=dict)

    @lazy
    def types(self) -> list[pa.DataType]:
        return list(self.schema.types)

    @property
    def helps(self) -> list[Help]:
        return [*[Help.WINDOWS] * self.has_windows, Help.PARTS, Help.ROWS]


Attempt = Callable[["Execution", Query, Runner, Plan], Rows | Query | None]


def answer_whole(execution: Execution, query: Query) -> Rows | None:
    answer = answer_by_scans(execution, query, may_leave_rest=False)
    return answer if isinstance(answer, Rows) else None


def answer_by_scans(
    execution: Execution, query: Query, may_leave_rest: bool = True
) -> Rows | Query | None:
    tables = {
        name: each for name, each in query.relations.items() if isinstance(each, TableRelation)
    }
    if not tables or query.has_pivot or query.sql in execution.declined_texts:
        return None
    try:
        plan = execution.engine.plans.get(
            (query.sql, shape_of(query), bool(query.original)), lambda: _plan(execution, query)
        )
    except InputError:
        return None  # Running it gives the error with its place.
    if plan.needs_literals:
        return None
    execution.declines += plan.declines
    execution.scan_context.has_other_tables = len(tables) > 1
    runner = Runner(tables, execution.parameters, execution.scan_context)
    attempts: list[Attempt] = [] if plan.whole is None else [_whole]
    attempts += [partial(_in_part, help_=each) for each in plan.helps if may_leave_rest]
    for attempt in attempts:
        scan_count = len(execution.scans)
        try:
            if (answer := attempt(execution, query, runner, plan)) is not None:
                return answer
            break
        except Declined as why:
            execution.declines.append(str(why))
            del execution.scans[scan_count:]
    execution.declined_texts.append(query.original)
    return None


def _bound_schema(execution: Execution, query: Query) -> pa.Schema:
    return output_schema(execution, with_literals(execution, query) if query.original else query)


def _schema(execution: Execution, query: Query, runner: Runner, plan: Plan) -> pa.Schema:
    assert plan.whole is not None
    types = [runner.constants.type_of(term) for term in plan.whole.outputs]
    if types == plan.types or (types := list(map(engine_type, types))) == plan.types:
        return plan.schema
    if types == (schema := _bound_schema(execution, query)).types:
        return schema
    raise Declined("the scan's types are not the query's")


def _whole(execution: Execution, query: Query, runner: Runner, plan: Plan) -> Rows:
    assert plan.whole is not None
    select, schema = plan.whole, _schema(execution, query, runner, plan)
    if streamed := stream(runner, select):
        names = schema.names
        return Rows(
            schema, (conform_batch(each.rename_columns(names), schema) for each in streamed)
        )
    return Rows(schema, (batch_in(schema, arrays) for arrays in _batches(runner.run(select))))


def _batches(relation: Relation) -> Iterator[list[pa.Array]]:
    for start in range(0, relation.row_count, _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        yield [vector.take(rows).to_arrow() for vector in relation.vectors]


def _in_part(
    execution: Execution, query: Query, runner: Runner, plan: Plan, help_: Help
) -> Query | Rows | None:
    if not query.functions.isdisjoint(CLOCK):  # DuckDB would read it at another moment.
        return None
    is_large = any(table.estimate_rows() >= reduction.ROWS_MIN for table in runner.tables.values())
    if (remainder := plan.remainders.get((help_, is_large))) is None:
        names, database = names_in(execution, query), execution.engine.database
        remainder = plan.remainders[help_, is_large] = find_remainder(
            query.sql, names, database, help_, with_joins=is_large
        )
    if remainder.has_parameter_in_name and query.original:
        return query  # It is planned again, with its literals.
    if (added := remainder.relations(runner)) is None:
        return None
    sql, used = put_back(remainder.sql, execution.parameters)
    rest = Query(sql, {**query.relations, **added}, query.functions, used)
    schema = _bound_schema(execution, query)
    try:
        is_same = output_schema(execution, rest).types == schema.types
    except InputError:
        is_same = False
    if not is_same:
        raise Declined("the outer query needs a subquery as it was written")
    return run_plain(execution, with_estimates(execution, rest), schema) if query.original else rest


def names_in(execution: Execution, query: Query, *, is_local: bool = True) -> Names:
    extensions = execution.engine.extensions
    redefined = extensions.macros.keys() | extensions.functions.keys()
    return Names(query.relations, redefined, is_local)


def _plan(execution: Execution, query: Query) -> Plan:
    schema = _bound_schema(execution, query)  # This also refuses a query that is not valid.
    tree, _ = parse(execution.engine.database, query.sql)
    try:
        select = read_select(tree["node"], names_in(execution, query))
    except Declined as why:
        return Plan(schema, declines=(str(why),), has_windows=has_window(tree))
    may_vary = bool(query.original) and _names_may_vary(select)
    return Plan(schema, None if may_vary else select, needs_literals=may_vary)


def _names_may_vary(select: Select) -> bool:
    """An output without an alias is named after its text, with any subquery's literals."""
    return any(
        term.varies or any(isinstance(each.source, Select) for each in term.inputs)
        for term, name in zip(select.outputs, select.names, strict=True)
        if not name
    )
