"""What the names in a FROM clause offer: stored tables, and queries over them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from stylobate.errors import InputError, LimitError, suggest_nearest
from stylobate.format.steps import Mark, Path, path_text
from stylobate.format.types import JSON, VARIANT
from stylobate.format.variant.values import Profile
from stylobate.ingest.json_keys import KEY_COLUMNS_MAX
from stylobate.ingest.reader import DOCUMENT_COLUMN
from stylobate.query.select.analysis import Node
from stylobate.query.semistructured.facts import Facts, Shape
from stylobate.query.semistructured.terms import (
    Carried,
    Document,
    Location,
    Plain,
    Provider,
    StoredValue,
    StoredVariant,
    Term,
    flex_term,
    location_of,
    relocated,
    stored_term,
)
from stylobate.query.semistructured.tree import Typed, column_reference, named
from stylobate.query.tokens import TableName
from stylobate.scan.request import Column
from stylobate.scan.unnesting import Level


class Output(NamedTuple):
    name: str
    term: Term


class Source:
    """`is_open` if it may have columns that we cannot name."""

    def __init__(self, alias: str, outputs: Iterable[Output] = (), is_open: bool = False) -> None:
        self.alias, self.is_open = alias, is_open
        self.hidden: list[str] = []  # Columns that we added, which `*` must not show.
        self.row_number: str | None = None  # The same, added around it.
        self.merged: set[str] = set()  # Columns that USING shows on the join's other side.
        self._outputs = list(outputs)

    @staticmethod
    def of_types(alias: str, columns: Iterable[tuple[str, pa.DataType | None]]) -> Source:
        outputs = []
        for name, type_ in columns:
            node = Typed(column_reference(alias, name), type_)
            outputs.append(Output(name, Document(node) if type_ == VARIANT else Plain(node)))
        return Source(alias, outputs)

    def outputs(self) -> list[Output]:
        return self._outputs

    def find(self, name: str) -> Term | None:
        return next((term for own, term in self._outputs if own.lower() == name.lower()), None)

    def missing(self, name: str) -> InputError | None:
        """A better error than DuckDB's for a name that it does not have."""
        return None


def shown_by_star(sources: list[Source], qualifier: str | None) -> list[Output]:
    return [
        output
        for source in sources
        for output in source.outputs()
        if qualifier or output.name.lower() not in source.merged
    ]


def referring_term(node: Node, term: Term) -> Term:
    """A reference to a column that holds this term's value."""
    return Document(Typed(node, JSON)) if term.is_variant else Plain(Typed(node, term.type))


class TableSource(Source):
    """One use of a stored table. It grows a column for each path that the query reads."""

    def __init__(
        self, name: TableName, alias: str, shape: Shape, facts: Facts, reads_leaves: bool
    ) -> None:
        self.name, self.reads_leaves, self._facts = name, reads_leaves, facts
        self.levels: tuple[Level, ...] = ()  # If its rows are unnested.
        self._documents = next(
            (c for c in shape.columns if shape.is_flex and c.name == DOCUMENT_COLUMN), None
        )
        self.columns = [column for column in shape.columns if column is not self._documents]
        located = (Output(c.name, stored_term(Location(self, c))) for c in self.columns)
        super().__init__(alias, located)
        self._declared = shape.columns
        self._names = {column: column.name for column in self.columns}
        self._taken = {column.name.lower() for column in self.columns}

    @property
    def is_changed(self) -> bool:
        return bool(self.levels) or tuple(self.columns) != self._declared

    def scanned_columns(self) -> tuple[Column, ...]:
        """Never none, since DuckDB counts rows by the first."""
        return tuple(self.columns) or (
            Column(self._declared[0].id, pa.int64(), "_", path=(Mark.LENGTH,)),
        )

    def outputs(self) -> list[Output]:
        """A flex table's declared columns, then its other keys, or else its documents."""
        if (documents := self._documents) is None:
            return self._outputs
        keys = self._facts.keys(self.name, documents)
        if len(keys) > KEY_COLUMNS_MAX:
            raise LimitError(
                f'"{self.name.name}" has {len(keys)} different keys, and * shows at most '
                f"{KEY_COLUMNS_MAX}; name those you want, or select {DOCUMENT_COLUMN}"
            )
        taken = {self._key_of(name) for name, _ in self._outputs}
        terms: list[Term] = [
            flex_term(Location(self, documents, (key,))) for key in keys if key not in taken
        ]
        if not terms and not self._outputs:
            terms = [stored_term(Location(self, documents))]
        added = [Output(term.sql()["column_names"][-1], term) for term in terms]
        shown = dict(added)
        self.hidden = [name for name in self.hidden if name not in shown]
        places = {name: place for place, (name, _) in enumerate([*self._outputs, *added])}
        self.columns.sort(key=lambda column: places.get(column.name, len(places)))
        return [*self._outputs, *added]

    def find(self, name: str) -> Term | None:
        if (declared := super().find(name)) is not None or self._documents is None:
            return declared
        documents = Location(self, self._documents)
        if name.lower() == DOCUMENT_COLUMN:
            return stored_term(documents)
        if not self._facts.spellings(self.name, self._documents, name):
            return None
        return flex_term(documents.below(self.key_named(self._documents, (), name)))

    def missing(self, name: str) -> InputError | None:
        return self._no_key(self._documents, (), name) if self._documents else None

    def provide(self, column: Column, path: Path, type_: pa.DataType) -> Node:
        if not self.reads_leaves:
            is_key = column == self._documents and path and self._is_key(path[0])
            whole = (
                flex_term(Location(self, column, path[:1]))
                if is_key
                else stored_term(Location(self, column))
            )
            if (path, type_) != (whole.location.path, whole.type()):
                return Carried(whole, whole.sql()).provide(column, path, type_)
        wanted = replace(column, type=type_, path=path)
        if wanted not in self._names:
            name = self._names[wanted] = self._free_name(wanted)
            self._taken.add(name.lower())
            self.columns.append(replace(wanted, name=name))
            self.hidden.append(name)
        return column_reference(self.alias, self._names[wanted])

    def profile(self, column: Column, path: Path) -> Profile:
        return self._facts.profile(self.name, replace(column, path=path))

    def key_named(self, column: Column, path: Path, name: str) -> str:
        spellings = self._facts.spellings(self.name, replace(column, path=path), name)
        if name in spellings or len(spellings) == 1:
            return name if name in spellings else spellings[0]
        if not spellings:
            raise self._no_key(column, path, name)
        choices = " or ".join(f'"{spelling}"' for spelling in spellings)
        raise InputError(f'key "{name}" is ambiguous: write {choices}', "42702")

    def _is_key(self, step: object) -> bool:
        """Whether `*` would show it, so that reading it adds no column of another kind."""
        assert self._documents is not None
        found = isinstance(step, str) and self._facts.spellings(self.name, self._documents, step)
        return bool(found and step in found and not super().find(str(step)))

    def _key_of(self, declared: str) -> str:
        assert self._documents is not None
        spellings = self._facts.spellings(self.name, self._documents, declared)
        return spellings[0] if len(spellings) == 1 else declared

    def _no_key(self, column: Column, path: Path, name: str) -> InputError:
        keys = self._facts.keys(self.name, replace(column, path=path))[: 10 * KEY_COLUMNS_MAX]
        hint = suggest_nearest(name, [*keys, *(() if path else dict(self._outputs))])
        place = f" in {path_text(path)}" if path else ""
        message = f'no document in "{self.name.name}" has the key "{name}"{place}{hint}'
        return InputError(message, "42703")

    def _free_name(self, column: Column) -> str:
        """A flex table's key goes by its own name, so that `*` and USING find it."""
        name = f"{column.name}:{path_text(column.path)}" if column.path else column.name
        if self._documents and column.id == self._documents.id and len(column.path) == 1:
            is_own = column.type == flex_term(Location(self, self._documents, column.path)).type()
            name = column.path[0] if is_own and isinstance(column.path[0], str) else name
        name = name.replace("\0", " ") or "_"
        free, numbers = name, itertools.count(1)
        while free.lower() in self._taken or (column.path and free.lower() == DOCUMENT_COLUMN):
            free = f"{name}_{next(numbers)}"
        return free


@dataclass(slots=True)
class LoweredQuery:
    node: Node
    outputs: list[Output]
    is_open: bool = False
    passes_paths: bool = False  # Whether a column may be added to it without changing its rows.
    serial: int = 0  # Sets the names of its added columns apart from other queries'.
    added: list[str] = field(default_factory=list)

    def add_column(self, node: Node) -> str:
        items = self.node["select_list"]
        for item in items[len(items) - len(self.added) :]:
            if named(item, None) == node:
                return str(item["alias"])
        self.added.append(f"__path_{self.serial}_{len(self.added)}__")
        items.append(named(node, self.added[-1]))
        return self.added[-1]


class QuerySource(Source):
    """A subquery, view or CTE. Paths into its stored columns are read inside it."""

    def __init__(self, alias: str, query: LoweredQuery, renames: Iterable[str] = ()) -> None:
        names = iter(renames)
        outputs = []
        forwarders: dict[Provider, _Forwarder] = {}
        for inner_name, term in query.outputs:
            name = next(names, inner_name)
            node, location = column_reference(alias, name), location_of(term)
            if location and location.provider.reads_leaves and query.passes_paths:
                inner = location.provider
                forwarder = forwarders.setdefault(inner, _Forwarder(inner, query, alias))
                forwarder.selected.append((location.column, location.path, term.type(), node))
                outputs.append(Output(name, relocated(term, provider=forwarder, written=None)))
            elif isinstance(term, StoredVariant | StoredValue):
                carried = relocated(term, provider=Carried(term, node), written=None)
                outputs.append(Output(name, carried))
            else:
                outputs.append(Output(name, referring_term(node, term)))
        super().__init__(alias, outputs, query.is_open)
        self.hidden = query.added


@dataclass(eq=False)
class _Forwarder:
    inner: Provider
    query: LoweredQuery
    alias: str
    selected: list[tuple[Column, Path, pa.DataType | None, Node]] = field(default_factory=list)
    reads_leaves = True

    def provide(self, column: Column, path: Path, type_: pa.DataType) -> Node:
        for *selected, node in self.selected:
            if selected == [column, path, type_]:
                return node
        name = self.query.add_column(self.inner.provide(column, path, type_))
        return column_reference(self.alias, name)

    def profile(self, column: Column, path: Path) -> Profile:
        return self.inner.profile(column, path)

    def key_named(self, column: Column, path: Path, name: str) -> str:
        return self.inner.key_named(column, path, name)
