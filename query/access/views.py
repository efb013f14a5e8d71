"""A view reads with its owner's privileges, so it can show a part of a table.

Where the reader could not run the view's query, that query runs apart and only its result meets
the reader's SQL. Inlined, a filter such as `WHERE secret::INT = 0` could be tried on rows that the
view leaves out, and would show them in its error.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.client.quoting import quote_name
from stylobate.errors import DeniedError
from stylobate.query.access.rights import Guarded, access_list
from stylobate.query.relations import Relation, ViewText, columns_of_schema
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.run import output_schema, run
from stylobate.scan.request import Column, Predicate

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class SealedView(Relation):
    """It accepts no predicate, so nothing of the reader's is evaluated inside."""

    def __init__(self, as_owner: Execution, query: Query) -> None:
        self._execution = as_owner
        self._query = query
        self.columns = columns_of_schema(output_schema(as_owner, query))

    def estimate_rows(self) -> int:
        sizes = (relation.estimate_rows() or 1 for relation in self._query.relations.values())
        return max(sizes, default=1)

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        names = ", ".join(quote_name(column.name) for column in columns)
        narrowed = replace(self._query, sql=f"SELECT {names} FROM ({self._query.sql})")
        yield from run(self._execution, narrowed).batches


def open_view(execution: Execution, view: Guarded, text: ViewText) -> Relation | ViewText:
    execution.require("SELECT", view)
    owner = access_list(execution.view, view)["owner"]
    if owner == execution.user or (owner is None and execution.is_superuser):
        return text
    key = (view.key, execution.user, execution.view.epoch)
    if key not in execution.opened_views:  # Or nested views would be bound exponentially often.
        execution.opened_views[key] = _open_anothers(execution, view, text, owner)
    return execution.opened_views[key]


def _open_anothers(
    execution: Execution, view: Guarded, text: ViewText, owner: str | None
) -> Relation | ViewText:
    columns = f"({', '.join(map(quote_name, text.column_names))})" if text.column_names else ""
    sql = f"SELECT * FROM ({text.sql}\n) AS {quote_name(view.name)}{columns}"
    as_owner = execution.inside_view(owner)
    query = bind(as_owner, sql)
    if acting := execution.engine.extensions.acting_functions(query.functions):
        raise DeniedError(f"{view} calls {min(acting)}, so only its owner may read it")
    try:
        bind(execution.inside_view(None if execution.is_superuser else execution.user), sql)
    except DeniedError:
        return SealedView(as_owner, query)
    return text
