"""The rules' entry: answers a whole query with scans, or failing that, the SELECTs inside it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.types import engine_type, quote_name
from stylobate.query.bridge.database import Database
from stylobate.query.bridge.types import batch_in
from stylobate.query.relations import ArrowRelation
from stylobate.query.rules.expressions import CLOCK
from stylobate.query.rules.reader import Names, read_select
from stylobate.query.rules.runner import Runner
from stylobate.query.rules.terms import Select
from stylobate.query.select.analysis import Node, parse
from stylobate.query.select.binding import Query
from stylobate.query.select.plan import with_estimates
from stylobate.query.select.run import Rows, output_schema, run_plain, shape_of, with_literals
from stylobate.query.select.tables import TableRelation
from stylobate.query.select.templates import put_back
from stylobate.scan.run import Declined
from stylobate.scan.vectors import Relation

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_BATCH_ROWS = 1 << 17


@dataclass(frozen=True)
class Plan:
    """What the text and the tables' columns settle. `rest` reads each of `parts` by its name."""

    schema: pa.Schema  # With the parameters of the first run; others may give other types.
    whole: Select | None = None
    declines: tuple[str, ...] = ()
    parts: dict[str, Select] = field(default_factory=dict)
    rest: str = ""
    needs_literals: bool = False  # The text with its literals may have a better plan.

    @cached_property
    def types(self) -> list[pa.DataType]:
        return list(self.schema.types)


def answer_by_scans(execution: Execution, query: Query) -> Rows | Query | None:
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
    execution.declines += plan.declines
    runner = Runner(tables, execution.parameters, execution.scan_context)
    scan_count = len(execution.scans)
    try:
        if plan.whole is not None:
            return _whole(runner, plan.whole, _schema(execution, query, runner, plan))
        if plan.parts:
            return _in_part(execution, runner, plan, query)
        if not plan.needs_literals:
            execution.declined_texts.append(query.original)
        return None
    except Declined as why:
        execution.declines.append(str(why))
        execution.declined_texts.append(query.original)
        del execution.scans[scan_count:]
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


def _whole(runner: Runner, select: Select, schema: pa.Schema) -> Rows:
    streamed = runner.stream(select)
    batches = (batch.columns for batch in streamed) if streamed else _batches(runner.run(select))
    return Rows(schema, (batch_in(schema, arrays) for arrays in batches))


def _batches(relation: Relation) -> Iterator[list[pa.Array]]:
    for start in range(0, relation.row_count, _BATCH_ROWS):
        rows = slice(start, start + _BATCH_ROWS)
        yield [vector.take(rows).to_arrow() for vector in relation.vectors]


def _in_part(execution: Execution, runner: Runner, plan: Plan, query: Query) -> Query | Rows:
    relations = dict(query.relations)
    for name, select in plan.parts.items():
        arrays = runner.run(select).to_arrow()
        relations[name] = ArrowRelation(pa.table(arrays, _column_names(select)))
    sql, used = put_back(plan.rest, execution.parameters)
    rest, schema = Query(sql, relations, query.functions, used), _bound_schema(execution, query)
    try:
        is_same = output_schema(execution, rest).types == schema.types
    except InputError:
        is_same = False
    if not is_same:
        raise Declined("the outer query needs a subquery as it was written")
    return run_plain(execution, with_estimates(execution, rest), schema) if query.original else rest


def _column_names(select: Select) -> list[str]:
    return [f"c{position}" for position in range(len(select.outputs))]


def _plan(execution: Execution, query: Query) -> Plan:
    extensions, database = execution.engine.extensions, execution.engine.database
    redefined = extensions.macros.keys() | extensions.functions.keys()
    names = Names(query.relations, redefined, is_local=True)
    schema = _bound_schema(execution, query)  # This also refuses a query that is not valid.
    tree, _ = parse(database, query.sql)
    try:
        select = read_select(tree["node"], names)
    except Declined as why:
        plan = Plan(schema, declines=(str(why),))
    else:
        may_vary = bool(query.original) and _names_may_vary(select)
        return Plan(schema, None if may_vary else select, needs_literals=may_vary)
    if not query.functions.isdisjoint(CLOCK):  # DuckDB would read it at another moment.
        return plan
    _replace_parts(tree["node"], names, plan, database)
    return replace(plan, rest=_as_sql(tree, database)) if plan.parts else plan


def _names_may_vary(select: Select) -> bool:
    """An output without an alias is named after its text, with any subquery's literals."""
    return any(
        term.varies or any(isinstance(each.source, Select) for each in term.inputs)
        for term, name in zip(select.outputs, select.names, strict=True)
        if not name
    )


def _as_sql(tree: Node, database: Database) -> str:
    sql, statement = "SELECT json_deserialize_sql($1)", {"error": False, "statements": [tree]}
    with database.connection(sql) as connection:
        return str(connection.cursor.execute(sql, [json.dumps(statement)]).fetchall()[0][0])


def _output_names(node: Node, select: Select, database: Database) -> list[str] | None:
    """None if `*` passes on a column that has no alias."""
    unnamed = [
        each
        for each in node["select_list"]
        if "alias" not in each and each["class"] not in ("STAR", "COLUMN_REF")
    ]
    if len(unnamed) != select.names.count(""):
        return None
    tree = parse(database, "SELECT 1")[0]
    alone = ({**tree, "node": {**tree["node"], "select_list": [each]}} for each in unnamed)
    texts = (_as_sql(each, database).removeprefix("SELECT ") for each in alone)
    return [name or next(texts) for name in select.names]


def _replace_parts(node: Node, names: Names, plan: Plan, database: Database) -> None:
    """Replace each outermost SELECT below `node` that reduces its rows in a way the scan can."""
    if "cte_name" in node:  # What is recursive must be read afresh on each round.
        return
    for inner, visible in _inner_queries(node, names):
        try:
            select = read_select(inner, visible)
        except Declined:
            _replace_parts(inner, visible, plan, database)
            continue
        reduces = select.keys is not None or select.limit is not None
        if reduces and (aliases := _output_names(inner, select, database)):
            name = f"scan {len(plan.parts) + 1}"
            plan.parts[name] = select
            outputs = ", ".join(
                f"{column} AS {quote_name(alias)}"
                for column, alias in zip(_column_names(select), aliases, strict=True)
            )
            inner.clear()
            inner.update(parse(database, f"SELECT {outputs} FROM {quote_name(name)}")[0]["node"])


def _inner_queries(node: Node, names: Names) -> Iterator[tuple[Node, Names]]:
    inside = names.within(node)
    for entry in node["cte_map"].get("map", ()):
        cte, visible, _ = inside.ctes[entry["key"].lower()]
        yield cte["query_node"], visible
    pending: list[Any] = [part for key, part in node.items() if key != "cte_map"]
    while pending:
        part = pending.pop()
        if isinstance(part, dict) and "cte_map" in part:
            yield part, inside
        elif isinstance(part, dict | list):
            pending.extend(part.values() if isinstance(part, dict) else part)
