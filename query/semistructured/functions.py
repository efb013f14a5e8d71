"""Snowflake's and Vertica's functions on VARIANTs and collections, as SQL of DuckDB's.

A name that DuckDB has is taken over only when it is given a VARIANT.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.steps import Contains, Mark, Step, parse_path
from stylobate.format.types import JSON, VARCHAR
from stylobate.query.select.analysis import Node
from stylobate.query.semistructured.contexts import read_as
from stylobate.query.semistructured.terms import (
    Document,
    Location,
    Plain,
    StoredValue,
    Term,
    Variant,
    location_of,
)
from stylobate.query.semistructured.tree import Typed, constant, constant_value, expression, list_of

# Gives None to leave the call to DuckDB.
Function: TypeAlias = Callable[[str, Sequence[Term]], Term | None]


@dataclass(frozen=True, slots=True)
class _Mapped:
    """`parameters` has a letter for each: v VARIANT, t text, i integer, b boolean."""

    parameters: str
    template: str
    returns: pa.DataType | None = None  # None for a VARIANT.
    defaults: tuple[str | int, ...] = ()

    def __call__(self, name: str, terms: Sequence[Term]) -> Term:
        count = len(self.parameters)
        check_count(name, terms, count - len(self.defaults), count)
        nodes = [_argument(*pair) for pair in zip(terms, self.parameters, strict=False)]
        nodes += map(constant, self.defaults[len(self.defaults) - (count - len(terms)) :])
        node = expression(self.template, *nodes)
        return document(node) if self.returns is None else Plain(Typed(node, self.returns))


def _argument(term: Term, letter: str) -> Node:
    if letter == "v":
        return term.as_variant().sql()
    type_ = {"t": VARCHAR, "i": pa.int64(), "b": pa.bool_()}[letter]
    return (
        expression("$1::VARCHAR", read_as(term, type_)) if letter == "t" else read_as(term, type_)
    )


def check_count(name: str, terms: Sequence[object], least: int, most: int) -> None:
    if not least <= len(terms) <= most:
        expected = str(least) if least == most else f"{least} to {most}"
        raise InputError(f"{name} takes {expected} arguments, not {len(terms)}", "42883")


def document(node: Node) -> Document:
    return Document(Typed(node, JSON))


def path_operand(term: Term) -> Variant:
    """What a path starts from. Text there is taken for JSON, since a string has no members."""
    is_text = not term.is_variant and term.type() in (None, VARCHAR, JSON)
    if is_text and not (isinstance(term, StoredValue) and term.location.type != term.own_type):
        return document(expression("variant_parse($1::VARCHAR)", term.sql()))
    return term.as_variant()


def get(variant: Variant, step: Term) -> Variant:
    """A member or an element, by a key or an index that may differ from row to row."""
    value = None if step.is_variant else constant_value(step.sql())
    if value is not None and not isinstance(value, bool):
        return variant.step(value)
    nodes = variant.sql(), step.as_variant().sql()
    return document(expression("variant_get($1, variant_step($2))", *nodes))


def steps_of(text: str) -> tuple[str | int, ...]:
    if (steps := parse_path(text)) is None:
        raise InputError(f"'{text}' is not a path such as a.b[0]", "22023")
    return steps


def get_path(variant: Variant, path: Term) -> Variant:
    text = None if path.is_variant else constant_value(path.sql())
    if not isinstance(text, str):
        return document(expression("variant_get($1, $2)", variant.sql(), _argument(path, "t")))
    for step in steps_of(text):
        variant = variant.step(step)
    return variant


def _getter(follow: Callable[[Variant, Term], Variant]) -> Function:
    def lower(name: str, terms: Sequence[Term]) -> Term:
        check_count(name, terms, 2, 2)
        return follow(path_operand(terms[0]), terms[1])

    return lower


def _size(name: str, terms: Sequence[Term]) -> Term | None:
    """ARRAY_SIZE, and DuckDB's lengths of stored collections, which need not read the elements."""
    location = location_of(terms[0]) if len(terms) == 1 else None
    is_array = location and (_is_list(terms[0]) or (terms[0].is_variant and name == "array_size"))
    if location and is_array and location.provider.reads_leaves:
        return Plain(_last_step(location, Mark.LENGTH, pa.int64()))
    if name != "array_size":
        return None
    if len(terms) == 1 and _is_list(terms[0]):
        return Plain(expression("len($1)", terms[0].sql()))
    return _Mapped("v", "len(variant_elements($1))", pa.int64())(name, terms)


def _contains(name: str, terms: Sequence[Term]) -> Term | None:
    if len(terms) != 2:
        return None
    first, second = terms
    if not (first.is_variant or second.is_variant):
        return stored_contains(name, first, second)
    is_scalar = not isinstance(first, Variant) or first.scalar_type() is not None
    if name == "map_contains" or _is_list(first) or (name == "contains" and is_scalar):
        return None
    # Snowflake's ARRAY_CONTAINS has the array second, and DuckDB's has it first.
    is_array_second = second.is_variant and name == "array_contains"
    template = "list_contains([variant_order(e) FOR e IN variant_elements($1)], variant_order($2))"
    if name == "contains":  # And IN: an array has elements, and anything else has text.
        template = f"coalesce({template}, contains(variant_text($1), variant_text($2)))"
    return _Mapped("vv", template, pa.bool_())(name, terms[::-1] if is_array_second else terms)


def stored_contains(name: str, collection: Term, element: Term) -> Term | None:
    """The scan can test a stored collection for a constant."""
    location = location_of(collection)
    if location is None or not location.provider.reads_leaves:
        return None
    type_, value = location.type, constant_value(element.sql())
    if pa.types.is_map(type_) and name in ("contains", "map_contains"):
        held = type_.key_type
    elif pa.types.is_list(type_) and name != "map_contains":
        held = type_.value_type
    else:
        return None
    if value is None or not holds_exactly(held, value):
        return None
    return Plain(expression("$1 = true", _last_step(location, Contains(value), pa.bool_())))


def _last_step(location: Location, step: Step, type_: pa.DataType) -> Node:
    return Typed(location.provider.provide(location.column, (*location.path, step), type_), type_)


def holds_exactly(type_: pa.DataType, value: str | int) -> bool:
    if isinstance(value, str | bool):
        return isinstance(value, str) and bool(type_ == VARCHAR)
    return bool(pa.types.is_signed_integer(type_) and abs(value) < 1 << type_.bit_width - 1)


def _is_list(term: Term) -> bool:
    type_ = term.type()
    return type_ is not None and bool(pa.types.is_list(type_))


def _array_construct(name: str, terms: Sequence[Term]) -> Term:
    elements = expression("$1::JSON[]", list_of([term.as_variant().sql() for term in terms]))
    is_compact = name.endswith("compact")
    template = "variant_array(variant_compact($1))" if is_compact else "variant_array($1)"
    return document(expression(template, elements))


def _array_compact(name: str, terms: Sequence[Term]) -> Term:
    if len(terms) == 1 and _is_list(terms[0]):
        return Plain(expression("list_filter($1, lambda e: e IS NOT NULL)", terms[0].sql()))
    return _Mapped("v", "variant_array(variant_compact(variant_elements($1)))")(name, terms)


def _object_construct(name: str, terms: Sequence[Term]) -> Term:
    if len(terms) % 2:
        raise InputError(f"{name} takes pairs of a key and a value", "42883")
    template = (
        "variant_member($1, coalesce($2, 'null'))" if "keep" in name else "variant_member($1, $2)"
    )
    pairs = zip(terms[::2], terms[1::2], strict=True)
    members = [expression(template, _argument(key, "t"), _argument(v, "v")) for key, v in pairs]
    return document(expression("variant_object($1::VARCHAR[])", list_of(members)))


def _map_size(name: str, terms: Sequence[Term]) -> Term:
    type_ = terms[0].type() if len(terms) == 1 else None
    if type_ is not None and pa.types.is_map(type_):
        return Plain(expression("cardinality($1)::BIGINT", terms[0].sql()))
    return _Mapped("v", "len(variant_members($1))", pa.int64())(name, terms)


def _apply(name: str, terms: Sequence[Term]) -> Term:
    """APPLY_MIN and the like. A VARIANT's elements are numbers, unless all are stored strings."""
    check_count(name, terms, 1, 1)
    aggregate, node = name.removeprefix("apply_"), terms[0].sql()
    if isinstance(terms[0], Variant):
        value = "variant_text(e)"
        is_text = aggregate in ("min", "max") and terms[0].step(Mark.EACH).scalar_type() == VARCHAR
        if aggregate != "count" and not is_text:
            value = f"TRY_CAST({value} AS DOUBLE)"
        node = expression(f"[{value} FOR e IN variant_elements($1)]", node)
    return Plain(expression(f"list_{aggregate}($1)", node))


def _regexp_replace(name: str, terms: Sequence[Term]) -> Term | None:
    """Snowflake's, when the fourth argument is a position and not DuckDB's options."""
    if len(terms) == 2 or (len(terms) > 3 and terms[3].type() not in (None, VARCHAR)):
        template = "regexp_replace_from($1, $2, $3, $4, $5, $6)"
        return _Mapped("tttiit", template, VARCHAR, ("", 1, 0, "c"))(name, terms)
    return None


def _for_variants(function: Function) -> Function:
    """For a name of DuckDB's."""
    return lambda name, terms: function(name, terms) if terms and terms[0].is_variant else None


def _to_json(name: str, terms: Sequence[Term]) -> Term | None:
    """DuckDB's would respell numbers, and a VARIANT is JSON already."""
    return Plain(terms[0].sql()) if len(terms) == 1 else None


_NUMBERS = "'INTEGER', 'DECIMAL', 'DOUBLE'"
_TYPES = {
    "array": ("'ARRAY'", None),
    "object": ("'OBJECT'", None),
    "boolean": ("'BOOLEAN'", pa.bool_()),
    "integer": ("'INTEGER'", pa.int64()),
    **dict.fromkeys(("decimal", "number"), ("'INTEGER', 'DECIMAL'", pa.decimal128(38, 9))),
    **dict.fromkeys(("double", "real"), (_NUMBERS, pa.float64())),
    **dict.fromkeys(("varchar", "char"), ("'VARCHAR'", VARCHAR)),
}


def _as_type(name: str, terms: Sequence[Term]) -> Term:
    """The value if it is of that very type, else NULL."""
    check_count(name, terms, 1, 1)
    labels, type_ = _TYPES[name.removeprefix("as_")]
    variant = terms[0].as_variant()
    value = variant.sql() if type_ is None else variant.read(type_)
    node = expression(f"CASE WHEN variant_kind($1) IN ({labels}) THEN $2 END", variant.sql(), value)
    return document(node) if type_ is None else Plain(Typed(node, type_))


_ELEMENTS = "variant_elements($1)"
# DuckDB has these names.
SHARED_FUNCTIONS: dict[str, Function] = {
    **dict.fromkeys(("len", "length", "array_length"), _size),
    **dict.fromkeys(
        ("contains", "list_contains", "list_has", "array_contains", "array_has", "map_contains"),
        _contains,
    ),
    "regexp_replace": _regexp_replace,
    "to_json": _for_variants(_to_json),
    "typeof": _for_variants(_Mapped("v", "variant_kind($1)", VARCHAR)),
    "unnest": _for_variants(_Mapped("v", f"unnest({_ELEMENTS})")),
    "array_append": _for_variants(_Mapped("vv", f"variant_insert({_ELEMENTS}, NULL, $2)")),
    "array_prepend": _for_variants(_Mapped("vv", f"variant_insert({_ELEMENTS}, 0, $2)")),
    "array_cat": _for_variants(
        _Mapped("vv", f"variant_array({_ELEMENTS} || variant_elements($2))")
    ),
    "array_slice": _for_variants(_Mapped("vii", f"variant_slice({_ELEMENTS}, $2, $3)")),
    "array_to_string": _for_variants(_Mapped("vt", f"variant_join({_ELEMENTS}, $2)", VARCHAR)),
}
CONSTRUCTORS: dict[str, Function] = {
    **dict.fromkeys(("object_construct", "object_construct_keep_null"), _object_construct),
    **dict.fromkeys(("array_construct", "array_construct_compact"), _array_construct),
}
OWN_FUNCTIONS: dict[str, Function] = {
    "parse_json": _Mapped("t", "variant_parse($1)"),
    "try_parse_json": _Mapped("t", "variant_canonical($1)"),
    "check_json": _Mapped("t", "variant_fault($1)", VARCHAR),
    "to_variant": _Mapped("v", "$1"),
    "get": _getter(get),
    "get_path": _getter(get_path),
    "is_null_value": _Mapped("v", "variant_kind($1) = 'NULL_VALUE'", pa.bool_()),
    **{
        f"is_{name}": _Mapped("v", f"variant_kind($1) IN ({labels})", pa.bool_())
        for name, (labels, _) in _TYPES.items()
    },
    **{f"as_{name}": _as_type for name in _TYPES},
    **CONSTRUCTORS,
    "object_insert": _Mapped(
        "vtvb", "variant_put(variant_members($1), $2, $3, $4)", None, (False,)
    ),
    "object_keys": _Mapped("v", "variant_array([to_json(m.key) FOR m IN variant_members($1)])"),
    "array_size": _size,
    "array_compact": _array_compact,
    "array_insert": _Mapped(
        "viv", f"CASE WHEN $2 IS NOT NULL THEN variant_insert({_ELEMENTS}, $2, $3) END"
    ),
    "mapsize": _map_size,
    **{f"apply_{name}": _apply for name in ("min", "max", "sum", "avg", "count")},
}
FUNCTIONS = SHARED_FUNCTIONS | OWN_FUNCTIONS
