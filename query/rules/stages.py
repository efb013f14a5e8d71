"""One scan in the making: what it reads, what filters it, and which terms it can give."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Protocol

from stylobate.query.rules.constants import Constants
from stylobate.query.rules.lowering import Lowering
from stylobate.query.rules.terms import Input, Term, as_condition
from stylobate.scan import run
from stylobate.scan.request import ROW_ID, And, Column, Expression, Predicate, ScanRequest, Top
from stylobate.scan.run import ScanContext
from stylobate.scan.vectors import Relation


class Scannable(Protocol):
    @property
    def columns(self) -> Sequence[Column]: ...

    def estimate_rows(self) -> int: ...

    def estimate_matches(self, predicate: Predicate) -> int: ...

    def collect(self, request: ScanRequest) -> Relation: ...


class Derived:
    """An earlier scan's output, to scan again."""

    def __init__(self, relation: Relation, context: ScanContext) -> None:
        self.relation = relation
        self.columns = [
            Column(position, vector.form.type, f"#{position + 1}")
            for position, vector in enumerate(relation.vectors)
        ]
        self._sources = [relation.as_source()]
        self._context = context.for_another_scan()

    def estimate_rows(self) -> int:
        return self.relation.row_count

    def estimate_matches(self, predicate: Predicate) -> int:
        return run.sample_matches(predicate, self._sources, self._context)

    def collect(self, request: ScanRequest) -> Relation:
        plain = [c.id for c in request.columns if isinstance(c, Column) and c != ROW_ID]
        if len(plain) == len(request.columns) and request == ScanRequest(request.columns):
            return Relation(self.relation.row_count, [self.relation.vectors[i] for i in plain])
        return run.collect(request, self._sources, self._context)


class Stage:
    def __init__(
        self,
        source: Scannable,
        terms: Input | Sequence[Term],
        constants: Constants,
        may_use_tables: bool = True,
    ) -> None:
        """`terms` says what the source's columns are: an input's own, or these, in order."""
        self.source = source
        self.known: dict[Term, Expression] = {}
        if not isinstance(terms, Input):
            self.known.update(zip(terms, source.columns, strict=True))
        # Not a method: a reference cycle would hold the scans' large arrays past the statement.
        self._find = partial(_find, source.columns, terms, self.known)
        self._constants = constants
        self.lowering = Lowering(self._find, constants, may_use_tables, self.known)
        self._filters: list[tuple[float, Predicate]] = []

    def filter(self, predicate: Predicate, rank: float) -> None:
        """Lower ranks are tested first."""
        self._filters.append((rank, predicate))

    @property
    def is_filtered(self) -> bool:
        return bool(self._filters)

    @property
    def predicate(self) -> Predicate:
        return And(tuple(map(itemgetter(1), sorted(self._filters, key=itemgetter(0)))))

    def estimate_matches(self) -> int:
        if not self._filters:
            return self.source.estimate_rows()
        return self.source.estimate_matches(self.predicate)

    def request(
        self, terms: Iterable[Term], limit: int | None = None, top: Top | None = None
    ) -> ScanRequest:
        return ScanRequest(tuple(map(self.lowering.value, terms)), self.predicate, None, limit, top)

    def collect(self, terms: Iterable[Term]) -> Relation:
        return self.source.collect(self.request(terms))

    def set_aside(self, terms: Sequence[Term], context: ScanContext) -> Stage:
        """A stage over these terms of the rows that pass, which are then no longer scanned for."""
        return Stage(Derived(self.collect(terms), context), terms, self._constants)

    def known_parts(self, terms: Iterable[Term]) -> list[Term]:
        """The columns that the terms are computed from, and what is computed already."""
        wanted = [*terms, *self.known]
        parts = (part for term in wanted for part in term.outermost(lambda t: bool(self._find(t))))
        return list(dict.fromkeys(parts))


def _find(
    columns: Sequence[Column], own: object, known: Mapping[Term, Expression], term: Term
) -> Expression | None:
    if term.kind == "column" and term.name[0] is own:
        return columns[term.name[1]]  # type: ignore[no-any-return]
    return known.get(term) if known else None


def parts_within(terms: Iterable[Term], inputs: frozenset[Input]) -> list[Term]:
    """The largest parts of the terms that need only these inputs, to compute once those are in."""
    return list(dict.fromkeys(part for term in terms for part in _parts(term, inputs)))


def _parts(term: Term, inputs: frozenset[Input]) -> Iterator[Term]:
    if inputs.isdisjoint(term.inputs):
        return
    if term.inputs <= inputs and not (term.kind == "holds" and term.args[0].kind == "member"):
        yield term
        return
    args = term.args
    if term.kind == "holds" and args[0].is_operator("and", "or"):
        args = tuple(map(as_condition, args[0].args))
    elif term.is_operator("case"):
        conditions = range(0, len(args) - 1, 2)
        args = tuple(as_condition(arg) if i in conditions else arg for i, arg in enumerate(args))
    elif term.kind == "holds" and args[0].kind == "member":
        args = args[0].args
    for arg in args:
        yield from _parts(arg, inputs)
