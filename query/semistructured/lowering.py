"""Turns a query on nested or semi-structured data into DuckDB's SQL over plain columns.

    SELECT doc:user.id::int FROM events WHERE doc:age > 30

reads two typed columns that the scan takes straight from their leaves:

    SELECT "doc:user.id" AS ... FROM "events#1" AS events WHERE "doc:age" > 30
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from stylobate.errors import LimitError
from stylobate.format.types import JSON, VARIANT
from stylobate.query.cache import TextCache
from stylobate.query.extensions import Lowered
from stylobate.query.relations import ViewText
from stylobate.query.select.analysis import analyse
from stylobate.query.select.tables import TableRelation
from stylobate.query.semistructured.facts import Facts, Question
from stylobate.query.semistructured.functions import OWN_FUNCTIONS
from stylobate.query.semistructured.lifted import with_parameters
from stylobate.query.semistructured.pivot_text import text_with_pivots
from stylobate.query.semistructured.queries import Queries
from stylobate.query.semistructured.scopes import NeedsWholeRows
from stylobate.query.semistructured.select_list import EXPANDING_FUNCTIONS
from stylobate.query.semistructured.sources import TableSource
from stylobate.query.semistructured.syntax import respell
from stylobate.query.semistructured.tree import NeedsLiterals
from stylobate.query.semistructured.unnested import UnnestedRelation
from stylobate.query.tokens import TableName, token_at
from stylobate.scan.request import Column
from stylobate.scan.unnesting import Level

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_TRIGGERS = {*OWN_FUNCTIONS, *EXPANDING_FUNCTIONS, "regexp_replace", "unnest"}
_PLANS_MAX = 4  # For one text: its literals may be of several kinds.


class _Scan(NamedTuple):
    table: TableName
    columns: tuple[Column, ...]
    levels: tuple[Level, ...]


@dataclass(frozen=True, slots=True)
class _Plan:
    """Plain data: it keeps no snapshot alive."""

    record: Mapping[Question, Any]
    sql: str | None = None  # None if the query stays as it is.
    tables: Mapping[TableName, _Scan] = field(default_factory=dict)
    variant_outputs: frozenset[int] = frozenset()
    needs_literals: bool = False


_latest_plans: TextCache[list[_Plan]] = TextCache()


def lower(execution: Execution, sql: str) -> Lowered | None:
    facts = Facts(execution)
    plan = _plan(facts, sql)
    if plan.needs_literals:
        raise NeedsLiterals("the template cannot be lowered")
    relations = facts.opened_relations()
    for name, (stored, columns, levels) in plan.tables.items():
        relation = facts.relation(stored)
        assert isinstance(relation, TableRelation)
        relations[name] = (
            UnnestedRelation(relation, columns, levels)
            if levels
            else TableRelation(execution, relation.table, columns)
        )
    return Lowered(plan.sql or sql, relations) if plan.sql or relations else None


def with_variants(execution: Execution, sql: str, schema: pa.Schema) -> pa.Schema:
    """A query's schema with its VARIANT columns as such, where DuckDB has JSON."""
    if JSON in schema.types and token_at(sql, 0).key != "AT":
        for place in _plan(Facts(execution), sql).variant_outputs:
            if schema.types[place : place + 1] == [JSON]:
                schema = schema.set(place, schema.field(place).with_type(VARIANT))
    return schema


def _plan(facts: Facts, sql: str) -> _Plan:
    latest = _latest_plans.get(sql, list)
    for plan in latest[:]:
        if facts.agree_with(plan.record):
            return plan
    try:
        plan = _make_plan(facts, sql) if _concerns(facts, sql) else _Plan(facts.record)
    except NeedsLiterals:
        plan = _Plan(facts.record, needs_literals=True)
    except RecursionError:
        raise LimitError("the query is nested too deeply", "54001") from None
    latest[:] = [plan, *latest[: _PLANS_MAX - 1]]
    return plan


def _concerns(facts: Facts, sql: str, views: frozenset[str] = frozenset()) -> bool:
    """Whether the query has our syntax or functions, or reads a nested or VARIANT column."""
    if respell(sql) is not None:
        return True
    engine = facts.execution.engine
    analysis = engine.analyses.get(sql, lambda: analyse(engine.database, sql))
    if analysis.functions & _TRIGGERS:
        return True
    for reference in analysis.tables:
        shape = facts.shape(reference.name)
        if isinstance(shape, ViewText):
            if shape.sql not in views and _concerns(facts, shape.sql, views | {shape.sql}):
                return True
        elif shape and (shape.has_paths or VARIANT in [column.type for column in shape.columns]):
            return True
    return False


def _make_plan(facts: Facts, sql: str) -> _Plan:
    written = facts.parse(sql)
    try:
        queries = Queries(facts, whole_rows=False)
        query = queries.lower(written, None)
    except NeedsWholeRows:
        queries = Queries(facts, whole_rows=True)
        query = queries.lower(written, None)
    tables = {name: _scan_of(table) for name, table in queries.finish().items()}
    is_same = query.node == written
    text = respell(sql) if is_same else text_with_pivots(with_parameters(query.node))
    variants = (place for place, (_, term) in enumerate(query.outputs) if term.is_variant)
    return _Plan(facts.record, text, tables, frozenset(() if query.is_open else variants))


def _scan_of(table: TableSource) -> _Scan:
    return _Scan(table.name, table.scanned_columns(), table.levels)
