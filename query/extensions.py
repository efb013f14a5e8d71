"""The shapes of the things that plug into the engine. `registry.py` lists them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeAlias

import pyarrow as pa
from duckdb import DuckDBPyConnection

from stylobate.catalog.definitions import TableDef
from stylobate.query.relations import Relation, SystemTable, ViewText
from stylobate.query.statement import StatementParser
from stylobate.query.tokens import TableName

if TYPE_CHECKING:
    from stylobate.query.engine import Engine
    from stylobate.query.execution import Execution
    from stylobate.query.select.binding import Query
    from stylobate.query.select.run import Rows

# Gives None for a name that is not its own.
Resolver: TypeAlias = Callable[["Execution", TableName], Relation | ViewText | None]


@dataclass(frozen=True, slots=True)
class Lowered:
    """DuckDB's SQL, and relations that it names, which hide tables of the same name."""

    sql: str
    relations: Mapping[TableName, Relation] = field(default_factory=dict)


# Sees every query's text before DuckDB does, on every run: so it must give None quickly for text
# that is none of its business, and cache its own parsing.
Lowering: TypeAlias = Callable[["Execution", str], Lowered | None]

# Gives the query's rows; or a query with the same rows, of which scans have done a part; or None.
Rewrite: TypeAlias = Callable[["Execution", "Query"], "Rows | Query | None"]

# Gets a batch in the table's schema on its way in, and gives one in the same schema.
RowHook: TypeAlias = Callable[["Execution", TableDef, pa.RecordBatch], pa.RecordBatch]


@dataclass(frozen=True, slots=True)
class SessionFunction:
    """A SQL function that needs the session: `call(execution, *arguments)`.

    Arguments arrive as text or None, and `str` of the outcome is cast to the type `returns`.
    A function that is not volatile may be called once for the whole statement.
    """

    call: Callable[..., object]
    returns: str = "VARCHAR"
    arities: tuple[int, ...] = (0,)
    volatile: bool = False


class Service(Protocol):
    """Background work, started when it is made."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Extensions:
    statements: Mapping[tuple[str, ...], StatementParser]
    system_tables: Mapping[str, SystemTable | ViewText]
    resolvers: tuple[Resolver, ...]
    relation_kinds: tuple[str, ...]
    row_hooks: tuple[RowHook, ...]
    lowerings: tuple[Lowering, ...]
    rewrites: tuple[Rewrite, ...]
    recall_hooks: tuple[Callable[[Execution, Query], None], ...]
    functions: Mapping[str, SessionFunction]
    macros: Mapping[str, str]
    setups: tuple[Callable[[DuckDBPyConnection], None], ...]
    services: Mapping[str, Callable[[Engine], Service]]

    def acting_functions(self, names: Set[str]) -> list[str]:
        """Those of the names that are functions which change the store or a session."""
        return [name for name in names if name in self.functions and self.functions[name].volatile]
