"""Hands a bound query to DuckDB."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from stylobate.query.bridge.database import Connection
from stylobate.query.errors import SqlError
from stylobate.query.select.binding import Query
from stylobate.scan.duckdb_private import Values

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_SMALL_ROWS_MAX = 2048  # One vector, which DuckDB never shares out.
_MAKING_ROWS = ("range", "generate_series", "repeat", "repeat_row", "unnest")


@contextmanager
def connected(execution: Execution, query: Query) -> Iterator[Connection]:
    """A connection that knows the query's names, and that a cancel interrupts."""
    with execution.engine.database.connection(query.sql, _is_small(query)) as connection:
        connection.prepare(execution, query.relations, query.estimates, query.functions)
        # A seed, and the types that PIVOT makes of its values, would pass to the next user.
        connection.is_spent = "setseed" in query.functions or query.has_pivot
        with execution.cancel.interrupting(connection.interrupt):
            yield connection


def _is_small(query: Query) -> bool:
    if not query.functions.isdisjoint(_MAKING_ROWS):
        return False
    counts = (relation.estimate_rows() for relation in query.relations.values())
    return all(count is not None and count <= _SMALL_ROWS_MAX for count in counts)


def parameter_values(execution: Execution, query: Query) -> Values:
    """By name, since a part of a statement may use only some of them."""
    values = {}
    for name in query.parameters:
        if not name.isdecimal() or not 1 <= int(name) <= len(execution.parameters):
            raise SqlError(f"there is no value for parameter ${name}", "42P02")
        values[name] = execution.parameters[int(name) - 1]
    return values or None
