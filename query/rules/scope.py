"""The columns that one SELECT can name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from stylobate.query.rules.terms import Term
from stylobate.scan.run import Declined


@dataclass(slots=True)
class Scope:
    """Names go in lower case. What is ambiguous is declined, for DuckDB to settle or refuse."""

    outer: Scope | None = None
    tables: list[tuple[str, list[tuple[str, Term]]]] = field(default_factory=list)
    _by_name: dict[str, list[tuple[str, Term]]] = field(default_factory=dict)
    _merged: set[tuple[str, Term]] = field(default_factory=set)  # Right-hand columns of USING.

    def add(self, alias: str, names: Iterable[str], terms: Iterable[Term]) -> None:
        columns = list(zip(names, terms, strict=True))
        self.tables.append((alias.lower(), columns))
        for name, term in columns:
            self._by_name.setdefault(name.lower(), []).append((alias.lower(), term))

    def merge_using(self, name: str) -> tuple[Term, Term]:
        """The two columns that USING equates; the name now means the left one."""
        candidates = self._by_name.get(name.lower(), ())
        found = [term for _, term in candidates if self._is_shown(name, term)]
        if len(found) != 2 or any(term.kind != "column" for term in found):
            raise Declined(f"USING ({name}) is not of two columns")
        self._merged.add((name.lower(), found[1]))
        return found[0], found[1]

    def is_merged(self, name: str) -> bool:
        return any(merged == name.lower() for merged, _ in self._merged)

    def _is_shown(self, name: str, term: Term) -> bool:
        return (name.lower(), term) not in self._merged

    def find(self, parts: list[str]) -> Term | None:
        """A column of this SELECT's own tables."""
        candidates = self._by_name.get(parts[-1].lower(), ())
        if len(parts) == 1:
            found = [term for _, term in candidates if self._is_shown(parts[0], term)]
        else:
            found = [
                term for alias, term in candidates if [alias] == [p.lower() for p in parts[:-1]]
            ]
        if len(found) > 1:
            raise Declined(f"{'.'.join(parts)} is ambiguous")
        return found[0] if found else None

    def find_outside(self, parts: list[str]) -> Term | None:
        if self.outer is None or self.claims(parts[0]):
            return None
        return self.outer.find(parts) or self.outer.find_outside(parts)

    def claims(self, name: str) -> bool:
        """Whether a name that starts so may be a whole row here, or a field of a column."""
        return name.lower() in self._by_name or any(name.lower() == a for a, _ in self.tables)

    def star(self, alias: str | None) -> list[tuple[str, Term]]:
        if alias is None:
            return [c for _, columns in self.tables for c in columns if self._is_shown(*c)]
        for name, columns in self.tables:
            if name == alias.lower():
                return columns
        raise Declined(f"{alias}.* is not a table's")
