"""Hands a bound query to DuckDB."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from duckdb import DuckDBPyRelation

from stylobate.query.bridge.database import Connection
from stylobate.query.errors import SqlError
from stylobate.query.select.binding import Query

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class Connected(NamedTuple):
    connection: Connection
    relation: DuckDBPyRelation  # Bound, and run when it is read.


@contextmanager
def connected(execution: Execution, query: Query) -> Iterator[Connected]:
    """The query on a connection of its own, which a cancel interrupts."""
    with execution.engine.database.connection(query.sql) as connection:
        connection.prepare(execution, query.relations, query.estimates, query.functions)
        with execution.cancel.interrupting(connection.interrupt):
            values = _parameter_values(execution, query)
            yield Connected(connection, connection.cursor.sql(query.sql, params=values))


def _parameter_values(execution: Execution, query: Query) -> dict[str, object] | None:
    """By name, since a part of a statement may use only some of them."""
    values = {}
    for name in query.parameters:
        if not name.isdecimal() or not 1 <= int(name) <= len(execution.parameters):
            raise SqlError(f"there is no value for parameter ${name}", "42P02")
        values[name] = execution.parameters[int(name) - 1]
    return values or None
