"""Runs a bound query. SELECT, EXPLAIN, COPY TO and every writing statement come through here."""

from __future__ import annotations

import re
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from stylobate.query.bridge.types import conform_batch, result_schema
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.connect import connected, parameter_values
from stylobate.query.select.plan import with_estimates
from stylobate.query.select.result_cache import result_key
from stylobate.query.select.template_binding import bind_template
from stylobate.query.select.templates import lift_literals
from stylobate.scan import duckdb_private as private
from stylobate.scan.evaluate import reselected, with_fitted_outputs
from stylobate.scan.intervals import fitted, holds_interval

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


_VARIANT_TYPE = re.compile(r"\bVARIANT(?=[,)[]|$)")
_MAKES_INTERVAL = re.compile(r"[-+*/]|INTERVAL|\bTO_", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Rows:
    """A running query. It stops when the statement ends, if not before."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema)


def select(execution: Execution, sql: str) -> Rows:
    given = execution.parameters
    template, literals = lift_literals(sql, len(given))
    if literals and execution.settings.pushdown:
        execution.parameters = [*given, *literals]  # A lowering goes by their kinds.
        try:
            if query := bind_template(execution, template, sql):
                return _run_or_recall(execution, query, given)
        finally:
            execution.parameters = given
    return _run_or_recall(execution, bind(execution, sql), given)


def _run_or_recall(execution: Execution, query: Query, given: Sequence[object]) -> Rows:
    results = execution.engine.results
    if (key := result_key(execution, query, given)) is None:
        return run(execution, query)
    if (cached := results.get(key)) is not None:
        execution.cached_from = cached.projections
        for hook in execution.engine.extensions.recall_hooks:
            hook(execution, query)
        return Rows(cached.schema, iter(cached.batches))
    rows = run(execution, query)
    return Rows(rows.schema, results.recording(key, execution, rows.schema, rows.batches))


def run(execution: Execution, query: Query) -> Rows:
    rewritten = rewrite(execution, query)
    if isinstance(rewritten, Rows):
        return rewritten
    if query.original:
        return run(execution, with_literals(execution, query))
    schema = None if rewritten is query else output_schema(execution, query)
    return run_plain(execution, with_estimates(execution, rewritten), schema)


def with_literals(execution: Execution, query: Query) -> Query:
    """Where binding left the template as it was, the user's own text need not be parsed again."""
    template, literals = lift_literals(query.original, 0)
    if template == query.sql and len(literals) == len(query.parameters):
        return Query(query.original, query.relations, query.functions)
    return bind(execution, query.original)


def run_plain(execution: Execution, query: Query, schema: pa.Schema | None = None) -> Rows:
    """Run the query as it stands, and give its rows in `schema` if there is one."""
    stream = _stream(execution, query, schema)
    execution.on_close(stream.close)
    rows = Rows(next(stream), stream)
    if execution.engine.extensions.acting_functions(query.functions):
        # What such a function does must be done before the session commits.
        return Rows(rows.schema, iter(list(rows.batches)))
    return rows


def rewrite(execution: Execution, query: Query) -> Rows | Query:
    """The query's rows, or the query to run in its place, whose names may differ."""
    if execution.settings.pushdown:
        for rule in execution.engine.extensions.rewrites:
            if (rewritten := rule(execution, query)) is not None:
                return rewritten
    return query


def output_schema(execution: Execution, query: Query) -> pa.Schema:
    """The names and types of the result, found without running the query."""

    def find() -> pa.Schema:
        values = parameter_values(execution, query)
        with connected(execution, query) as connection:
            signature = private.bind(connection.cursor, query.sql, values)
            if not signature.deferred:
                types = map(_exported_type, signature.types)
                return result_schema(
                    private.arrow_schema(connection.cursor, signature.names, [*types])
                )
            # PIVOT takes its columns from the data.
            with closing(private.stream(connection.cursor, query.sql, values)) as reader:
                return result_schema(reader.schema)

    if query.parameters or query.has_pivot:
        return find()
    return execution.engine.schemas.get((query.sql, shape_of(query)), find)


def shape_of(query: Query) -> Hashable:
    """All that binding learns of the query's relations, for cache keys."""
    return tuple((name, relation.shape) for name, relation in query.relations.items())


def _exported_type(type_: DuckDBPyType) -> DuckDBPyType | str:
    """DuckDB's own VARIANT has no Arrow form that clients know, so it leaves as JSON."""
    text, count = _VARIANT_TYPE.subn("JSON", str(type_))
    return text if count else type_


def _exportable(execution: Execution, query: Query) -> Query:
    """The query, with outputs that Arrow could not hold as they are converted."""
    if not ("VARIANT" in query.sql.upper() or _may_give_long_interval(execution, query)):
        return query
    with connected(execution, query) as connection:
        signature = private.bind(connection.cursor, query.sql, parameter_values(execution, query))
        if signature.deferred:
            return query
        types = list(map(_exported_type, signature.types))
        schema = private.arrow_schema(connection.cursor, signature.names, types)
    columns = [f"#{position}" for position in range(1, len(types) + 1)]
    outputs = [
        fitted(column if type_ is bound else f"{column}::{type_}", field.type)
        for column, bound, type_, field in zip(columns, signature.types, types, schema, strict=True)
    ]
    if outputs == columns:
        return query
    return replace(query, sql=reselected(query.sql, outputs, signature.names))


def _may_give_long_interval(execution: Execution, query: Query) -> bool:
    if query.has_pivot or not _MAKES_INTERVAL.search(query.sql):
        return False
    given = execution.parameters
    key = lift_literals(query.sql, len(given))[0], shape_of(query), tuple(map(type, given))
    return execution.engine.gives_intervals.get(
        key, lambda: any(map(holds_interval, output_schema(execution, query).types))
    )


def _stream(
    execution: Execution, query: Query, schema: pa.Schema | None
) -> Generator[Any, None, None]:
    """The schema, then the batches."""
    query = _exportable(execution, query)
    values = parameter_values(execution, query)
    with connected(execution, query) as connection:
        reader = private.stream(connection.cursor, query.sql, values)
        if query.has_pivot and (sql := with_fitted_outputs(query.sql, reader.schema)):
            reader.close()  # Only running it has told its types.
            reader = private.stream(connection.cursor, sql, values)
        with closing(reader):
            schema = schema or result_schema(reader.schema)
            yield schema
            for batch in reader:
                yield conform_batch(batch, schema)
