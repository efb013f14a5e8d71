"""Gives an uncast path the type that its context asks for. Other terms are left as they are."""

from collections.abc import Sequence
from functools import cache

import pyarrow as pa

from stylobate.format.types import HUGEINT, UHUGEINT, VARCHAR, sql_name
from stylobate.format.variant.tokeniser import ARRAY, BIG, BOOLEAN, INTEGER, NULL, OBJECT
from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.semistructured.facts import Facts
from stylobate.query.semistructured.macros import MACROS
from stylobate.query.semistructured.terms import Term, Variant
from stylobate.query.semistructured.tree import ask, expression, function_name, sample_value

_DOUBLE_EXACT_MAX = 2**53
_HUGEINT_MAX = 2**127 - 1
_WIDE_INTEGERS = (pa.int64(), pa.uint64())
_TIMESTAMP = pa.timestamp("us")
# For functions that take any type, but mean little on JSON text.
TAKES_TEXT = {
    "||", "concat", "concat_ws", "format", "group_concat", "listagg", "printf", "quote_ident",
    "string_agg",
}  # fmt: skip
_TAKES_NUMBERS = {
    "approx_percentile", "greatest", "least", "median", "quantile", "quantile_cont",
    "quantile_disc",
}  # fmt: skip


def read_as(term: Term, type_: pa.DataType) -> Node:
    return term.read(type_) if isinstance(term, Variant) else term.sql()


def as_number(variant: Variant, otherwise: pa.DataType | None = None) -> Node:
    """As integers if the stored numbers all are, since then nothing is rounded."""
    if profile := variant.profile():
        kinds = profile.kinds - {NULL, BOOLEAN, OBJECT, ARRAY}
        if kinds <= {INTEGER, BIG} and not profile.past_hugeint:
            return variant.read(HUGEINT if BIG in kinds else pa.int64())
    return variant.read(otherwise or pa.float64())


def value_type(term: Term) -> pa.DataType | None:
    """A scalar type that tells all of a VARIANT's values apart, and gives their JSON back."""
    type_ = term.scalar_type(keeping_nulls=True) if isinstance(term, Variant) else None
    return None if type_ == pa.float64() else type_


def as_value(term: Term) -> Node:
    """For counting and grouping: in its `value_type`, which is cheap to read, if it has one."""
    return term.sql() if (type_ := value_type(term)) is None else read_as(term, type_)


def as_order_key(term: Term) -> Node:
    """Booleans, numbers, strings, objects, arrays, then JSON null; each in its own order."""
    return compared([term])[0] if term.is_variant else term.sql()


def compared(terms: Sequence[Term], keeping_nulls: bool = True) -> list[Node]:
    """VARIANTs alone, in a form in which they compare by value. JSON null may become NULL."""
    variants = [term.as_variant() for term in terms]
    types = [variant.scalar_type(keeping_nulls=keeping_nulls) for variant in variants]
    if types[0] is not None and all(type_ == types[0] for type_ in types):
        return [variant.read(types[0]) for variant in variants]
    value = "$1" if keeping_nulls else "nullif($1::VARCHAR, 'null')::JSON"
    return [expression(f"variant_order({value})", variant.sql()) for variant in variants]


def typed_terms(terms: Sequence[Term]) -> list[Term]:
    """Those that can set the type of a VARIANT beside them."""
    plain = (term for term in terms if not term.is_variant)
    return [term for term in plain if term.sql().get("literal", {}).get("kind") != "NULL_LITERAL"]


def aligned(terms: Sequence[Term], facts: Facts, *, for_equality: bool = False) -> list[Node]:
    """Operands of one comparison or choice, the VARIANTs among them in the others' type."""
    if not any(term.is_variant for term in terms):
        return [term.sql() for term in terms]
    if not (others := typed_terms(terms)):
        return compared(terms, keeping_nulls=for_equality)
    return [
        _read_beside(term, others, facts, for_equality) if isinstance(term, Variant) else term.sql()
        for term in terms
    ]


def _read_beside(variant: Variant, others: list[Term], facts: Facts, for_equality: bool) -> Node:
    node = others[0].sql()
    if node["class"] == "PARAMETER":
        type_ = facts.parameter_type(node["identifier"])
    else:
        type_ = others[0].type()
    type_ = next(t for t in (type_, variant.scalar_type(), VARCHAR) if t is not None)
    if not _is_number(type_):
        return variant.read(type_)
    literals = [sample_value(other.sql()) for other in others]
    sizes = [abs(literal) for literal in literals if isinstance(literal, int)]
    if len(sizes) == len(others):
        is_wide = min(sizes) > _DOUBLE_EXACT_MAX and max(sizes) <= _HUGEINT_MAX
        if is_wide or max(sizes) <= _DOUBLE_EXACT_MAX:
            return as_number(variant, HUGEINT if is_wide else None)
    if for_equality and type_ in (HUGEINT, UHUGEINT):
        return as_number(variant, HUGEINT)
    # A DOUBLE would make neighbouring 64-bit ids equal.
    is_id = for_equality and type_ in _WIDE_INTEGERS
    return as_number(variant, pa.decimal128(38, 18) if is_id else None)


def _is_number(type_: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return type_ in (HUGEINT, UHUGEINT) or any(test(type_) for test in tests)


def as_argument(function: str, terms: Sequence[Term], position: int) -> Node:
    """One argument of a function or operator of DuckDB's, in a type that it takes there."""
    variant = terms[position]
    if not isinstance(variant, Variant):
        return variant.sql()
    if function in TAKES_TEXT or (function in MACROS and position < 2):  # Subject and pattern.
        return variant.read(VARCHAR)
    if function in MACROS:
        return variant.read(variant.scalar_type() or VARCHAR)
    if (function, position) == ("strftime", 0):  # It also takes its format first.
        return variant.read(_TIMESTAMP)
    if function in ("+", "-") and any(_is_temporal(other.type()) for other in typed_terms(terms)):
        return variant.read(_TIMESTAMP)
    taken = _parameter_types().get((function, position), set())
    if "JSON" in taken or "json" in function:
        return variant.sql()
    if "VARIANT" in taken:
        return expression("CAST($1 AS VARIANT)", variant.sql())
    own, profile = variant.scalar_type(), variant.profile()
    if own is not None and (sql_name(own) in taken or function in _TAKES_NUMBERS):
        return variant.read(own)
    if "DOUBLE" in taken or function in _TAKES_NUMBERS:
        return as_number(variant)
    holds_arrays = profile is not None and profile.kinds - {NULL} == {ARRAY}
    if any(name.endswith("[]") for name in taken) and (holds_arrays or "VARCHAR" not in taken):
        return expression("variant_elements($1)", variant.sql())
    for type_ in (VARCHAR, _TIMESTAMP, pa.int64(), pa.int32(), pa.bool_()):
        if sql_name(type_) in taken:
            return variant.read(type_)
    return variant.read(own or VARCHAR) if taken == {""} else variant.sql()


def _is_temporal(type_: pa.DataType | None) -> bool:
    return type_ is not None and bool(pa.types.is_temporal(type_))


def is_aggregate(node: Node) -> bool:
    """Whether an expression has an aggregate or a window in it."""
    return any(
        part.get("class") == "WINDOW" or function_name(part) in _aggregates()
        for part in nodes_of(node)
    )


@cache
def _aggregates() -> frozenset[str]:
    listed = ask("SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'")
    return frozenset(listed[0].to_pylist())


@cache
def _parameter_types() -> dict[tuple[str, int], set[str]]:
    """By function and position, over all overloads. A macro's are empty names."""
    listed = ask("SELECT function_name, parameter_types FROM duckdb_functions()")
    taken: dict[tuple[str, int], set[str]] = {}
    for function, types in zip(*listed.to_pydict().values(), strict=True):
        for position, name in enumerate(types or ()):
            taken.setdefault((function, position), set()).add(name or "")
    return taken
