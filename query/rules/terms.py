"""SQL expressions with their names resolved, as immutable trees that are cheap to compare."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from stylobate.client.quoting import quote_name, quote_text
from stylobate.scan.run import Declined

Kind: TypeAlias = Literal[
    "column",  # `name` is (input, position).
    "number",  # `name` is the literal's text, as for the next two.
    "string",
    "literal",  # Any other constant, as SQL.
    "parameter",  # `name` is its number.
    "now",
    "subquery",  # `name` is a select that refers to nothing outside, and gives one value.
    "call",  # `name` is a function.
    "operator",  # `name` is one of `_SYNTAX`, or is written between its operands.
    "cast",  # `name` is (CAST or TRY_CAST, the type as SQL).
    "aggregate",  # `name` is (function, distinct); the arguments are the filter, then operands.
    "grouping",  # GROUPING of its arguments.
    "holds",  # Whether its argument is true: never NULL.
    "member",  # `name` is a relation of keys, among which its argument is.
]
JoinKind: TypeAlias = Literal["inner", "left", "semi", "anti", "not in"]

COMPARISONS = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}  # And mirrored.
DISTINCTIONS = ("IS DISTINCT FROM", "IS NOT DISTINCT FROM")
PREDICATES = ("and", "or", "not", "is null", "in", "= any", "between", *DISTINCTIONS, *COMPARISONS)
_SYNTAX = {
    "not": "(NOT {})",
    "is null": "({} IS NULL)",
    "between": "({} BETWEEN {} AND {})",
    "subscript": "({})[{}]",
    "= any": "({} = ANY({}))",
}
_NO_INPUTS: frozenset[Input] = frozenset()
_VARYING = ("parameter", "now", "subquery")
# Past these DuckDB is quicker. A shared part counts at each use, as it is walked at each.
_DEPTH_MAX, _SIZE_MAX = 100, 20_000
_TIMES_LOWERED = {  # The operands of these are lowered more than once.
    **{("operator", name): 2 for name in ("coalesce", "in", "between", *COMPARISONS)},
    **{("call", name): 3 for name in ("abs", "greatest", "least", "nullif")},
}


class Term:
    __slots__ = (
        "_depth", "_hash", "_size", "args", "has_aggregate", "inputs", "is_constant", "kind",
        "name", "type", "varies",
    )  # fmt: skip

    def __init__(self, kind: Kind, name: Any = None, *args: Term) -> None:
        self.kind, self.name, self.args = kind, name, args
        self.inputs: frozenset[Input] = frozenset([name[0]]) if kind == "column" else _NO_INPUTS
        self.has_aggregate: bool = kind == "aggregate"
        self.varies: bool = kind in _VARYING  # From run to run.
        self.type: pa.DataType | None = None  # Once it is known, unless it varies.
        self._size: int = 1
        self._depth: int = 1
        hashed = hash((kind, name))
        uses = _TIMES_LOWERED.get((kind, name), 1) if args else 1
        for arg in args:
            self.inputs |= arg.inputs
            self.has_aggregate |= arg.has_aggregate
            self.varies |= arg.varies
            self._size += uses * arg._size if arg.args else 0
            self._depth = max(self._depth, arg._depth + 1)
            hashed = hash((hashed, arg._hash))
        self._hash: int = hashed
        self.is_constant: bool = not (self.inputs or self.has_aggregate)
        if self._depth > _DEPTH_MAX or self._size > _SIZE_MAX:
            raise Declined("an expression is too large")

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Term)
            and self._hash == other._hash
            and (self.kind, self.name, self.args) == (other.kind, other.name, other.args)
        )

    def is_operator(self, *names: str) -> bool:
        return self.kind == "operator" and self.name in names

    def outermost(self, wanted: Callable[[Term], bool]) -> Iterator[Term]:
        if wanted(self):
            yield self
        else:
            for arg in self.args:
                yield from arg.outermost(wanted)

    def rewritten(self, replace: Callable[[Term], Term | None]) -> Term:
        if (replacement := replace(self)) is not None:
            return replacement
        if not self.args:
            return self
        return Term(self.kind, self.name, *(arg.rewritten(replace) for arg in self.args))

    def sql(self, spell: Callable[[Term], str | None]) -> str:
        """`spell` gives the text for columns, for what varies, and for any other part it likes."""
        if (spelled := spell(self)) is not None:
            return spelled
        args = [arg.sql(spell) for arg in self.args]
        match self.kind:
            case "column":
                raise Declined("a column is used apart from the key that it is grouped in")
            case "string":
                return quote_text(self.name)
            case "call":
                return f"{quote_name(self.name)}({', '.join(args)})"
            case "cast":
                return f"{self.name[0]}({args[0]} AS {self.name[1]})"
            case "aggregate":
                return f"{self.name[0]}({'DISTINCT ' * self.name[1]}{', '.join(args[1:])})"
            case "holds":
                return f"coalesce(CAST({args[0]} AS BOOLEAN), false)"
            case "operator":
                return _operator_sql(self.name, args)
        return f"({self.name})" if self.name.startswith("-") else str(self.name)


def _operator_sql(name: str, args: list[str]) -> str:
    if name in _SYNTAX:
        return _SYNTAX[name].format(*args)
    if name == "case":  # Each condition and its result, then the result for the rest.
        arms = map("WHEN {} THEN {}".format, args[:-1:2], args[1::2])
        return f"(CASE {' '.join(arms)} ELSE {args[-1]} END)"
    if name == "coalesce":
        return f"coalesce({', '.join(args)})"
    if name == "in":
        return f"({args[0]} IN ({', '.join(args[1:])}))"
    return f"({f' {name} '.join(args)})"


TRUE = Term("literal", "true")
NULL = Term("literal", "NULL")
ZERO = Term("number", "0")


def operator(name: str, *args: Term) -> Term:
    return args[0] if name in ("and", "or") and len(args) == 1 else Term("operator", name, *args)


def as_condition(term: Term) -> Term:
    """Marks a term of which only the truth is needed."""
    return Term("holds", None, term)


def aggregate(function: str, *operand: Term, filter: Term = TRUE) -> Term:
    return Term("aggregate", (function, False), filter, *operand)


def parts_of(measure: Term) -> tuple[Term, ...]:
    """The aggregates that the scan computes for this one."""
    if measure.name[0] != "avg":
        return (measure,)
    kept, operand = measure.args
    return aggregate("sum", operand, filter=kept), aggregate("count", operand, filter=kept)


def flattened(name: str, terms: Iterable[Term]) -> list[Term]:
    """The operands of nested ANDs, or of nested ORs."""
    return [part for term in terms for part in term.outermost(lambda t: not t.is_operator(name))]


def columns_in(terms: Iterable[Term]) -> list[Term]:
    return _outermost_of_kind(terms, "column")


def aggregates_in(terms: Iterable[Term]) -> list[Term]:
    return _outermost_of_kind(terms, "aggregate")


def groupings_in(terms: Iterable[Term]) -> list[Term]:
    return _outermost_of_kind(terms, "grouping")


def _outermost_of_kind(terms: Iterable[Term], kind: Kind) -> list[Term]:
    parts = (part for term in terms for part in term.outermost(lambda t: t.kind == kind))
    return list(dict.fromkeys(parts))


@dataclass(eq=False, slots=True)
class Input:
    """A table or a subquery in FROM, or a subquery of WHERE that has been made into a join."""

    source: str | Select  # A key of `Query.relations`, or a query.
    types: list[pa.DataType] | None = None  # A table's.
    join: JoinKind = "inner"
    on: list[Term] = field(default_factory=list)  # For any but an inner join.
    is_window: bool = False  # Then it has a row for every key, and NULL should match NULL.
    is_scalar: bool = False  # Then a second match is an error.

    @property
    def branches(self) -> list[Select]:
        """Those of a UNION ALL; else none."""
        return [] if isinstance(self.source, str) else self.source.branches

    def column(self, position: int) -> Term:
        return Term("column", (self, position))

    def origins(self, position: int) -> list[Term]:
        """The outputs that a subquery's column is made of."""
        assert isinstance(self.source, Select)
        return [each.outputs[position] for each in self.branches or [self.source]]


@dataclass(frozen=True, slots=True)
class Ordering:
    term: Term
    descending: bool
    nulls_first: bool


@dataclass(eq=False, slots=True)
class Origin:
    """A common table expression. The selects that are read from it give the same rows."""

    reference_count: int = 0

    @property
    def is_shared(self) -> bool:
        return self.reference_count > 1


@dataclass(eq=False, slots=True)
class Select:
    inputs: list[Input] = field(default_factory=list)
    where: list[Term] = field(default_factory=list)  # Conjuncts, as in `having`.
    keys: list[Term] | None = None  # None if it does not aggregate.
    having: list[Term] = field(default_factory=list)
    outputs: list[Term] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    order: list[Ordering] = field(default_factory=list)
    limit: Term | None = None
    offset: Term | None = None
    origin: Origin | None = None
    sets: list[list[int]] = field(default_factory=list)  # Grouping sets, as places in `keys`.
    listed: tuple[str, int] | None = None  # The text and row count of VALUES; it has no inputs.
    branches: list[Select] = field(default_factory=list)  # Of UNION ALL, which has no inputs.
    # What a run worked out that holds for every run. A changed copy starts without it.
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_cut(self) -> bool:
        return self.limit is not None or self.offset is not None

    @property
    def results(self) -> list[Term]:
        """What is computed from the groups, or from the rows if there are no groups."""
        return [*self.outputs, *self.having, *(each.term for each in self.order)]

    @property
    def measures(self) -> list[Term]:
        """The aggregates from which the results are computed. Ask once it has been read whole."""
        if "measures" not in self.memo:
            parts = (part for term in aggregates_in(self.results) for part in parts_of(term))
            self.memo["measures"] = list(dict.fromkeys(parts))
        return self.memo["measures"]  # type: ignore[no-any-return]

    @property
    def row_terms(self) -> list[Term]:
        """The conditions and keys, which are computed from each row."""
        conditions = (term for each in self.inputs for term in each.on)
        return [*self.where, *conditions, *(self.keys or ())]

    def outer_inputs(self) -> set[Input]:
        terms = [*self.row_terms, *self.results]
        return {each for term in terms for each in term.inputs}.difference(self.inputs)
