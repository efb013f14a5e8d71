"""The scan request: plain, picklable data, and the one currency of the system.

Expressions have DuckDB's meaning. A predicate keeps the rows for which it is true, so there is
no NOT node: `negate` pushes it to the leaves. Nodes are never changed; they are not declared
frozen only because that makes them three times as slow to build.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Literal, TypeAlias, assert_never

import pyarrow as pa

from stylobate.format.steps import Path
from stylobate.format.types import HUGEINT
from stylobate.scan.context import Declined
from stylobate.scan.vectors import Relation

Comparison: TypeAlias = Literal["=", "<>", "<", "<=", ">", ">="]


@dataclass(slots=True, unsafe_hash=True)
class Column:
    """A column, or with `path` one part of a nested or VARIANT column, read as `type`."""

    id: int
    type: pa.DataType = field(hash=False)
    name: str = field(default="", compare=False)  # For messages and EXPLAIN only.
    # Where a container lacks it. After a rollback, another column may take the same id.
    fill: pa.Scalar | None = field(default=None, hash=False)
    path: Path = ()


# A row's address in one scan: the index of its source << 32 | its position there.
ROW_ID = Column(-1, pa.int64(), "rowid")


def is_row_id(expression: object) -> bool:
    return isinstance(expression, Column) and expression.id == ROW_ID.id


@dataclass(slots=True, unsafe_hash=True)
class Constant:
    value: pa.Scalar = field(hash=False)

    @property
    def type(self) -> pa.DataType:
        return self.value.type


@dataclass(slots=True, unsafe_hash=True)
class Arithmetic:
    """On integers and decimals, or with a DOUBLE result on any numbers; only that has `/`.

    `//`, `%` and `floor /`, which rounds down, take an integer and a positive constant.
    """

    operator: Literal["+", "-", "*", "/", "//", "%", "floor /"]
    left: Expression
    right: Expression
    type: pa.DataType = field(hash=False)


@dataclass(slots=True, unsafe_hash=True)
class Unary:
    """Of a DOUBLE: floor, ceil, trunc, round, abs, sqrt, or `integer` for the cast.

    `ticks` gives the number that a DATE or TIMESTAMP is stored as, and `time` goes back.
    """

    function: str
    operand: Expression
    type: pa.DataType = field(hash=False)


@dataclass(slots=True, unsafe_hash=True)
class Case:
    when: Predicate
    then: Expression
    otherwise: Expression
    type: pa.DataType = field(hash=False)


@dataclass(slots=True, unsafe_hash=True)
class Apply:
    """Deterministic SQL of one value, which it calls `x`; run once per distinct value.

    `others` are called `x1`, `x2` and so on, and it is then run for every combination.

    A `grain` promises that the result is the same from one multiple of that many stored units up
    to the next, as the hour of a timestamp is. In a time zone, it is checked at both ends.
    """

    sql: str
    operand: Expression
    type: pa.DataType = field(hash=False)
    grain: int = 1
    others: tuple[Expression, ...] = ()

    @property
    def is_truncation(self) -> bool:
        """Whether the result is the start of the grain."""
        return self.grain > 1 and self.sql == "x"


@dataclass(slots=True, eq=False)
class Lookup:
    """An equi-join to a relation whose first columns are its keys. NULL matches nothing."""

    keys: tuple[Expression, ...]
    relation: Relation


@dataclass(slots=True, unsafe_hash=True)
class Attribute:
    """A column of the one row that a lookup finds, or NULL. Repeated keys are declined."""

    lookup: Lookup
    position: int

    @property
    def type(self) -> pa.DataType:
        return self.lookup.relation.vectors[self.position].form.type


Expression: TypeAlias = Column | Constant | Arithmetic | Unary | Case | Apply | Attribute


@dataclass(slots=True, unsafe_hash=True)
class Compare:
    """A constant compared with a column stands on the right, in the column's type."""

    operator: Comparison
    left: Expression
    right: Expression


@dataclass(slots=True, eq=False)
class In:
    """`values` are in the operand's type and hold no NULL."""

    operand: Expression
    values: pa.Array
    negated: bool = False


@dataclass(slots=True, unsafe_hash=True)
class Like:
    """Text that is `parts` joined by any characters: LIKE with only `%` as a wildcard."""

    operand: Column
    parts: tuple[str, ...]
    negated: bool = False
    is_lowered: bool = False  # Then the test is of the text in lower case, and `parts` are ASCII.


@dataclass(slots=True, unsafe_hash=True)
class Matches:
    """Whether a lookup finds a row. It is never unknown."""

    lookup: Lookup
    negated: bool = False


@dataclass(slots=True, unsafe_hash=True)
class IsNull:
    operand: Expression
    negated: bool = False


@dataclass(slots=True, unsafe_hash=True)
class And:
    terms: tuple[Predicate, ...]


@dataclass(slots=True, unsafe_hash=True)
class Or:
    terms: tuple[Predicate, ...]


Predicate: TypeAlias = Compare | In | Like | Matches | IsNull | And | Or

TRUE = And(())
FALSE = Or(())
VARIANCES = ("var_samp", "var_pop", "stddev_samp", "stddev_pop")
COVARIANCES = ("covar_samp", "covar_pop", "corr", "regr_slope")
MOMENTS = (*VARIANCES, *COVARIANCES)
DISTRIBUTIONS = ("quantile_cont", "quantile_disc", "mode", *MOMENTS)
PICKING = ("quantile_disc", "mode")  # They give one of the values.
# Aggregates whose results for the parts of a group do not give the group's.
UNMERGEABLE = (*DISTRIBUTIONS, "arg_min", "arg_max", "arg_min_null", "arg_max_null", "any_value")


@dataclass(slots=True, unsafe_hash=True)
class Aggregate:
    """`operand` is None for count(*). `any` is for an operand that the group's keys determine."""

    function: str  # count, count_distinct, sum_of_counts, sum, min, max, any, or in UNMERGEABLE.
    operand: Expression | None = None
    filter: Predicate = TRUE
    fraction: Fraction = Fraction(0)  # A quantile's.
    by: Expression | None = None  # What arg_min and arg_max compare, or a covariance's other side.

    @property
    def type(self) -> pa.DataType:
        if self.operand is None or "count" in self.function:
            return pa.int64()
        if self.function in DISTRIBUTIONS and self.function not in PICKING:
            is_kept = self.function == "quantile_cont" and pa.types.is_decimal(self.operand.type)
            return self.operand.type if is_kept else pa.float64()
        if self.function != "sum":
            return self.operand.type
        if pa.types.is_floating(self.operand.type):
            return pa.float64()
        if pa.types.is_decimal(self.operand.type):
            return pa.decimal128(38, self.operand.type.scale)
        return HUGEINT


def rolled_up(function: str, partials: Expression) -> Aggregate:
    """What gives a group's aggregate from those of its parts."""
    if function in UNMERGEABLE:
        raise Declined(f"{function} of a group does not follow from its parts")
    return Aggregate("sum_of_counts" if function == "count" else function, partials)


@dataclass(slots=True, unsafe_hash=True)
class Top:
    key: Expression
    descending: bool = False
    nulls_first: bool = False
    offset: int = 0  # Up to this many of the first rows may be left out: see `Relation.skipped`.


@dataclass(slots=True, unsafe_hash=True)
class ScanRequest:
    """Give `columns` of the rows that match; with `aggregates`, group by `columns` first.

    The output has one column per entry of `columns`, then one per aggregate. `limit` is a hint:
    at least that many rows come back if that many match, and with `top` they include the first
    by that key and all that tie with them. `group_order` says the same of groups.
    """

    columns: tuple[Expression, ...]
    predicate: Predicate = TRUE
    aggregates: tuple[Aggregate, ...] | None = None
    limit: int | None = None
    top: Top | None = None
    group_order: tuple[tuple[int, bool, bool], ...] = ()  # Output, descending, NULLs first.
    is_compact: bool = False  # Streamed text may come as dictionaries, and decimals narrower.


_NODES = ScanRequest | Top | Aggregate | Lookup | Expression | Predicate
_OPPOSITE: dict[Comparison, Comparison] = {
    "=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">",
}  # fmt: skip


def negate(predicate: Predicate) -> Predicate:
    """The predicate that is true where this one is false. Both stay unknown on the same rows."""
    match predicate:
        case Compare():
            return replace(predicate, operator=_OPPOSITE[predicate.operator])
        case In() | Like() | Matches() | IsNull():
            return replace(predicate, negated=not predicate.negated)
        case And(terms):
            return Or(tuple(map(negate, terms)))
        case Or(terms):
            return And(tuple(map(negate, terms)))
        case _:
            assert_never(predicate)


def conjuncts(predicate: Predicate) -> Iterator[Predicate]:
    if isinstance(predicate, And):
        for term in predicate.terms:
            yield from conjuncts(term)
    else:
        yield predicate


def columns_of(node: object) -> Iterator[Column]:
    """Every column that a request, predicate or expression reads, repeats included."""
    if isinstance(node, Column):
        yield node
    elif isinstance(node, tuple):
        for part in node:
            yield from columns_of(part)
    elif isinstance(node, _NODES):
        for part in fields(node):
            yield from columns_of(getattr(node, part.name))
