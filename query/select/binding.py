"""Gives each name in a query its meaning for one statement.

The user's text stays as it is, with two exceptions. A view is replaced by its query. A name
with a schema becomes one identifier, since DuckDB knows relations by bare names only:
`sys.queries` reads `"sys.queries" AS "queries"`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import DEFAULT_SCHEMA
from stylobate.client.quoting import quote_name
from stylobate.errors import suggest_nearest
from stylobate.query.errors import SqlError
from stylobate.query.execution import check_view_depth
from stylobate.query.relations import Relation, SystemTable, ViewText
from stylobate.query.select.analysis import Analysis, TableReference, analyse
from stylobate.query.select.epochs import parse_moment
from stylobate.query.tokens import QUERY_STARTS, TableName, Tokens, tokenize

if TYPE_CHECKING:
    from collections.abc import Mapping

    from stylobate.query.execution import Execution


@dataclass(frozen=True, slots=True)
class Query:
    """DuckDB's SQL, ready to run. `relations` goes by lower-case name."""

    sql: str
    relations: Mapping[str, Relation]
    functions: frozenset[str] = frozenset()
    parameters: frozenset[str] = frozenset()  # "1" for $1.
    estimates: Mapping[str, int] = field(default_factory=dict)  # Overrule the relations' own.
    original: str = ""  # The user's text, if literals were lifted out of `sql`.

    @property
    def has_pivot(self) -> bool:
        """Whether the data may decide the result's columns."""
        return "PIVOT" in self.sql.upper()


def resolve(execution: Execution, name: TableName) -> Relation | ViewText | None:
    extensions = execution.engine.extensions
    if name.schema == "main":  # DuckDB's name for the default schema.
        name = TableName(DEFAULT_SCHEMA, name.name)
    # Inside a view, a bare name may have been spelled out with the schema public.
    schema = "pg_catalog" if name.schema in ("", "public") else name.schema
    system = extensions.system_tables.get(f"{schema}.{name.name.lower()}")
    if system is not None:
        return system.open(execution) if isinstance(system, SystemTable) else system
    for resolver in extensions.resolvers:
        if (found := resolver(execution, name)) is not None:
            return found
    return None


def bind(
    execution: Execution, sql: str, given: Mapping[TableName, Relation] | None = None
) -> Query:
    """Lower, check and resolve a query. Relations that are `given` hide those of their names."""
    binder = _Binder(execution)
    if sql[:2].upper() == "AT" and (tokens := Tokens(sql)).accept("AT"):
        with execution.reading_at(parse_moment(tokens).epoch(execution)):
            return bind(execution, tokens.rest(), given)
    text = binder.expand(sql, given or {}, depth=0)
    functions, parameters = frozenset(binder.functions), frozenset(binder.parameters)
    return Query(text, binder.relations, functions, parameters)


class _Binder:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._resolved: dict[TableName, Relation | ViewText | None] = {}
        self.relations: dict[str, Relation] = {}
        self.functions: set[str] = set()
        self.parameters: set[str] = set()

    def expand(self, sql: str, given: Mapping[TableName, Relation], depth: int) -> str:
        check_view_depth(depth)
        engine = self._execution.engine
        for lowering in engine.extensions.lowerings:
            if (lowered := lowering(self._execution, sql)) is not None:
                sql, given = lowered.sql, {**given, **lowered.relations}
        analysis = engine.analyses.get(sql, lambda: analyse(engine.database, sql))
        if any(reference.position is None for reference in analysis.tables):
            sql = _with_explicit_from(sql)
            analysis = engine.analyses.get(sql, lambda: analyse(engine.database, sql))
        self.functions |= analysis.functions
        self.parameters |= analysis.parameters
        edits = {}
        for reference in analysis.tables:
            found = given.get(reference.name) or self._find(reference, sql)
            if text := self._replacement(reference, found, depth):
                start, end = _span(reference, sql)
                edits[start] = (end, text)
        return edited(sql, edits | _unqualified_columns(analysis, sql)) if edits else sql

    def _find(self, reference: TableReference, sql: str) -> Relation | ViewText:
        name = reference.name
        if name not in self._resolved:
            self._resolved[name] = resolve(self._execution, name)
        if (found := self._resolved[name]) is None:
            hint = suggest_nearest(str(name), self._execution.relation_names())
            message = f'relation "{name}" does not exist{hint}'
            raise SqlError(message, "42P01", sql, reference.position)
        return found

    def _replacement(
        self, reference: TableReference, found: Relation | ViewText, depth: int
    ) -> str | None:
        name = reference.name
        alias = "" if reference.has_alias else f" AS {quote_name(name.name)}"
        if isinstance(found, ViewText):
            text = f"({self.expand(found.sql, {}, depth + 1)}\n)"
            if found.column_names:
                columns = ", ".join(map(quote_name, found.column_names))
                text = f"(SELECT * FROM {text} AS {quote_name(name.name)}({columns}))"
            return text + alias
        # Inside a view the schema is spelled out, so that no outer CTE captures the name.
        spelled = f"{name.schema or 'public'}.{name.name}" if name.schema or depth else name.name
        key = spelled.lower()
        while self.relations.setdefault(key, found) is not found:
            key += "_"
        return None if key == name.name.lower() and key.isascii() else quote_name(key) + alias


def _with_explicit_from(sql: str) -> str:
    """DuckDB does not tell where the name stands in `TABLE t` or `DESCRIBE t`."""
    edits = {}
    for token, following in pairwise(tokenize(sql)):
        is_name = following.kind in ("word", "quoted", "string")
        if is_name and token.key in ("TABLE", "DESCRIBE", "SUMMARIZE", "SHOW"):
            verb = "" if token.key == "TABLE" else f"{token.text} "
            if following.key not in QUERY_STARTS:
                edits[token.start] = (token.end, f"{verb}FROM")
    return edited(sql, edits)


def _span(reference: TableReference, sql: str) -> tuple[int, int]:
    if reference.position is None:
        raise SqlError(f'write "SELECT * FROM {reference.name}" in place of the name', "0A000")
    tokens = Tokens(sql, reference.position)
    tokens.take()
    while tokens.accept("."):
        tokens.take()
    return reference.position, tokens.previous_end


def _unqualified_columns(analysis: Analysis, sql: str) -> dict[int, tuple[int, str]]:
    """Edits that make `t.a` of `public.t.a`."""
    names = [reference.name for reference in analysis.tables]
    tables = {(schema, name.name.lower()) for name in names for schema in (name.schema, "public")}
    edits = {}
    for name, position in analysis.qualified_columns:
        if (name.schema, name.name.lower()) in tables:
            tokens = Tokens(sql, position)
            tokens.take()
            edits[position] = (tokens.next.end, "")
    return edits


def edited(sql: str, edits: Mapping[int, tuple[int, str]]) -> str:
    """`edits` maps where each change starts to where it ends and what stands there instead."""
    pieces = []
    position = 0
    for start, (end, text) in sorted(edits.items()):
        pieces += [sql[position:start], text]
        position = end
    return "".join([*pieces, sql[position:]])
