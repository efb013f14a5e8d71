"""Runs a bound query. SELECT, EXPLAIN, COPY TO and every writing statement come through here."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.query.bridge.types import conform_batch, result_schema
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.connect import connected
from stylobate.query.select.plan import with_estimates

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_BATCH_ROWS = 1 << 17


@dataclass(frozen=True, slots=True)
class Rows:
    """A running query. It stops when the statement ends, if not before."""

    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema)


def select(execution: Execution, sql: str) -> Rows:
    return run(execution, bind(execution, sql))


def run(execution: Execution, query: Query) -> Rows:
    rewritten = rewrite(execution, query)
    schema = None if rewritten is query else output_schema(execution, query)
    return run_plain(execution, with_estimates(execution, rewritten), schema)


def run_plain(execution: Execution, query: Query, schema: pa.Schema | None = None) -> Rows:
    """Run the query as it stands, and give its rows in `schema` if there is one."""
    stream = _stream(execution, query, schema)
    execution.on_close(stream.close)
    return Rows(next(stream), stream)


def rewrite(execution: Execution, query: Query) -> Query:
    """The query to run in this one's place. Its names and Arrow layouts need not be the same."""
    if execution.settings.pushdown:
        for rule in execution.engine.extensions.rewrites:
            if (rewritten := rule(execution, query)) is not None:
                return rewritten
    return query


def output_schema(execution: Execution, query: Query) -> pa.Schema:
    """The names and types of the result, found without running the query."""

    def find() -> pa.Schema:
        with connected(execution, query) as (_, relation):
            return result_schema(relation.limit(0).to_arrow_table().schema)

    if query.parameters or query.has_pivot:
        return find()
    shapes = tuple(
        (name, *((column.name, column) for column in relation.columns))
        for name, relation in query.relations.items()
    )
    return execution.engine.schemas.get((query.sql, shapes), find)


def _stream(
    execution: Execution, query: Query, schema: pa.Schema | None
) -> Generator[pa.Schema | pa.RecordBatch, None, None]:
    """The schema, then the batches."""
    with (
        connected(execution, query) as (_, relation),
        closing(relation.to_arrow_reader(_BATCH_ROWS)) as reader,
    ):
        schema = schema or result_schema(reader.schema)
        yield schema
        for batch in reader:
            yield conform_batch(batch, schema)
