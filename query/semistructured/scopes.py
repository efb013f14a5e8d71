"""Finds what a name means in a query, as DuckDB will."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from stylobate.query.semistructured.sources import LoweredQuery, Source
from stylobate.query.semistructured.terms import Plain, Term, location_of, relocated
from stylobate.query.semistructured.tree import Typed, column_reference

# DuckDB reads these as calls when no column has their name.
_BARE_FUNCTIONS = {
    "current_catalog", "current_date", "current_role", "current_schema", "current_time",
    "current_timestamp", "current_user", "localtime", "localtimestamp", "session_user", "user",
}  # fmt: skip


class NeedsWholeRows(Exception):
    """The query takes a source's columns all at once, so it would see any that we added."""


@dataclass(slots=True)
class Scope:
    parent: Scope | None = None
    sources: list[Source] = field(default_factory=list)
    ctes: dict[str, tuple[LoweredQuery, list[str]]] = field(default_factory=dict)
    aliases: dict[str, Callable[[], Term | None]] = field(default_factory=dict)

    def chain(self) -> Iterator[Scope]:
        yield self
        if self.parent is not None:
            yield from self.parent.chain()

    def source(self, alias: str) -> Source | None:
        return next((each for each in self.sources if each.alias.lower() == alias.lower()), None)

    def starred(self, qualifier: str | None) -> list[Source]:
        """The sources of `*`, or of `qualifier.*`."""
        return [each for each in self.sources if not qualifier or each is self.source(qualifier)]

    def resolve(self, names: list[str], whole_rows: bool) -> tuple[Term, list[str]] | None:
        """The column that a dotted name starts with, and the names left over."""
        for scope in self.chain():
            if found := scope._resolve_here(names):
                return found
            if len(names) == 1 and (source := scope.source(names[0])):
                if not whole_rows:
                    raise NeedsWholeRows
                source.outputs()
                return None
        sources = [source for scope in self.chain() for source in scope.sources]
        owners = [source for source in sources if source.alias.lower() == names[0].lower()]
        is_explained = names[0].lower() in _BARE_FUNCTIONS or any(s.is_open for s in sources)
        for source in owners[:1] or ([] if is_explained else sources):
            if error := source.missing(names[1] if owners else names[0]):
                raise error
        return None

    def _resolve_here(self, names: list[str]) -> tuple[Term, list[str]] | None:
        for depth in range(min(len(names) - 1, 3)):  # After any database and schema.
            is_qualifier = depth == 0 or names[depth - 1].lower() == "public"
            source = self.source(names[depth]) if is_qualifier else None
            if source and (term := source.find(names[depth + 1])):
                return _as_written(term, names[depth : depth + 2]), names[depth + 2 :]
        found = [term for source in self.sources if (term := source.find(names[0]))]
        if len(found) == 1:
            return _as_written(found[0], names[:1]), names[1:]
        if found:  # Joined with USING, or ambiguous: DuckDB decides, once each has the column.
            for term in found:
                term.sql()
            return Plain(Typed(column_reference(names[0]), found[0].type)), names[1:]
        find_alias = self.aliases.get(names[0].lower())
        return (term, names[1:]) if find_alias and (term := find_alias()) else None


def _as_written(term: Term, names: list[str]) -> Term:
    """Keep the user's spelling where it means the same, so that most queries do not change."""
    location = location_of(term)
    if term.is_variant and (location is None or location.path):
        return term
    if term.sql().get("column_names", [""])[-1].lower() != names[-1].lower():
        return term
    written = Typed(column_reference(*names), term.type)
    return Plain(written) if location is None else relocated(term, written=written)
