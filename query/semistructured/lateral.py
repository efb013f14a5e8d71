"""FLATTEN and UNNEST in a FROM clause.

Over an array in the first table of the clause they vanish from the query: that table is scanned
with a row for each element, and only the leaves that the query names are read. Any other input is
expanded in DuckDB.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import pyarrow as pa

from stylobate.errors import InputError, suggest_nearest
from stylobate.format.steps import Mark
from stylobate.format.types import VARCHAR, VARIANT
from stylobate.format.variant.tokeniser import OBJECT
from stylobate.query.select.analysis import Node, nodes_of
from stylobate.query.select.tables import TARGET_SCHEMA
from stylobate.query.semistructured import tree
from stylobate.query.semistructured.expressions import Expressions
from stylobate.query.semistructured.functions import get_path, path_operand
from stylobate.query.semistructured.sources import Output, Source, TableSource
from stylobate.query.semistructured.terms import (
    Location,
    Plain,
    StoredVariant,
    Term,
    Variant,
    location_of,
    stored_term,
)
from stylobate.query.semistructured.tree import Typed, constant, constant_value, expression
from stylobate.scan.unnesting import Level

Option = TypeVar("Option", str, bool)

_PARAMETERS = ("input", "path", "outer", "recursive", "mode")
_MODES = {"both": "object array", "object": "object", "array": "array"}
_COLUMNS = {
    "seq": pa.int64(), "key": VARCHAR, "path": VARCHAR, "index": pa.int64(), "value": VARIANT,
    "this": VARIANT,
}  # fmt: skip
_ROW_NUMBER = "__row_number__"
# $1 input, $2 options, $3 the input's path, $4 SEQ, $5 OUTER
_FLATTEN = """
    SELECT __seq__ AS seq, __row__['key'] AS "key",
        regexp_replace($3 || coalesce(__row__['path'], ''), '^\\.', '') AS path,
        __row__['index'] AS "index", __row__['value'] AS "value",
        coalesce(__row__['this'], __input__) AS this
    FROM (
        SELECT __seq__, __input__,
            unnest(CASE WHEN $5 AND len(__rows__) = 0 THEN [NULL] ELSE __rows__ END) AS __row__
        FROM (SELECT $4::BIGINT AS __seq__, $1 AS __input__, variant_flatten($1, $2) AS __rows__))
"""


@dataclass(frozen=True, slots=True)
class _Flatten:
    input: Variant
    path: str
    outer: bool
    recursive: bool
    mode: str


class Laterals:
    """Those of one SELECT."""

    def __init__(self, select: Node, expressions: Expressions) -> None:
        self._select, self._expressions, self._scope = select, expressions, expressions.scope
        joins = list(_references(select["from_table"]))
        self._keeps_first = all(
            part.get("join_type", "INNER") in ("INNER", "LEFT", "SEMI", "ANTI")
            and part.get("ref_type") != "POSITIONAL"
            and "sample" not in part
            for part in joins
        )
        self._flattens = [part for part in joins if _function(part) == "flatten"]
        self._flattens_left = len(self._flattens)
        self._needs_seq = bool(self._flattens) and self._may_read("seq")
        self._row_numbers: list[Node] = []

    def numbered(self, node: Node) -> Node:
        """The reference just put in scope, with its rows numbered if a FLATTEN's SEQ needs that."""
        if not (self._needs_seq and self._flattens_left):
            return node
        source = self._scope.sources[-1]
        name = f"{_ROW_NUMBER}{len(self._scope.sources)}"
        source.row_number = name
        self._row_numbers.append(tree.column_reference(source.alias, name))
        numbering = tree.parse_select(f"SELECT *, row_number() OVER () AS {name} FROM t")
        return tree.subquery_reference(numbering | {"from_table": node}, source.alias, [])

    def unnest_in_scan(self, join: Node) -> bool:
        """Try to make the join's right side a part of the table on its left."""
        node, table = join["right"], next(iter(self._scope.sources), None)
        is_cross = join["ref_type"] == "CROSS" or (
            join["join_type"] == "INNER" and constant_value(join.get("condition", {})) is True
        )
        if not (isinstance(table, TableSource) and table.reads_leaves and self._keeps_first):
            return False
        if (
            not is_cross
            or self._needs_seq
            or self._has_star()
            or table.name.schema == TARGET_SCHEMA
        ):
            return False
        outputs = None
        if _function(node) == "flatten":
            outputs = self._flatten_in_scan(table, self._flatten(node))
        elif _function(node) == "unnest" and len(operands := tree.arguments(node["function"])) == 1:
            outputs = self._unnest_in_scan(table, self._expressions.term(operands[0]), node)
        if outputs is not None:
            names = iter(node.get("column_name_alias", ()))
            renamed = [Output(next(names, name), term) for name, term in outputs]
            self._scope.sources.append(Source(node.get("alias", _function(node)), renamed))
        return outputs is not None

    def lower(self, node: Node) -> Node:
        """Any table function, left to DuckDB."""
        name = _function(node)
        alias, renames = node.get("alias", name), node.get("column_name_alias", [])
        if name == "flatten":
            query, columns = self._flatten_in_duckdb(self._flatten(node)), list(_COLUMNS.items())
            node = tree.subquery_reference(query, alias, renames)
            self._flattens_left -= 1
        elif name == "unnest" and len(tree.arguments(node["function"])) == 1:
            node, columns = self._unnest_in_duckdb(node)
        else:
            node = node | {"function": self._expressions.sql(node["function"])}
            columns = [(name, _series_type(node["function"]))]
        names = iter(renames)
        source = Source.of_types(alias, [(next(names, own), type_) for own, type_ in columns])
        source.is_open = any(type_ is None or pa.types.is_struct(type_) for _, type_ in columns)
        self._scope.sources.append(source)
        return self.numbered(node)

    def _flatten(self, node: Node) -> _Flatten:
        given: dict[str, Node] = {}
        for position, argument in enumerate(node["function"].get("arguments", ())):
            name = argument.get("name", "".join(_PARAMETERS[position:][:1])).lower()
            if name not in _PARAMETERS or name in given:
                hint = suggest_nearest(name, set(_PARAMETERS) - given.keys())
                raise InputError(
                    f"FLATTEN takes {', '.join(_PARAMETERS)}, once each{hint}", "42883"
                )
            given[name] = tree.named(argument["expression"], None)
        if "input" not in given:
            raise InputError("FLATTEN needs an input", "42883")
        path, mode = _option(given, "path", ""), _option(given, "mode", "both").lower()
        if mode not in _MODES:
            raise InputError("the mode of FLATTEN is 'OBJECT', 'ARRAY' or 'BOTH'", "22023")
        whole = path_operand(self._expressions.term(given["input"]))
        flags = _option(given, "outer", False), _option(given, "recursive", False)
        return _Flatten(get_path(whole, Plain(constant(path))), path, *flags, mode)

    def _flatten_in_duckdb(self, flatten: _Flatten) -> Node:
        options = [_MODES[flatten.mode], *["recursive"] * flatten.recursive]
        texts = ["key", "path", "value", *["this"] * flatten.recursive]
        options += filter(self._may_read, texts)
        numbers = self._row_numbers or [constant(1)]
        seq = (
            numbers[0] if len(numbers) == 1 else expression("hash($1) >> 1", tree.list_of(numbers))
        )
        operands = [
            constant(" ".join(options)),
            constant(flatten.path),
            seq,
            constant(flatten.outer),
        ]
        query: Node = tree.fill(tree.parse_select(_FLATTEN), flatten.input.sql(), *operands)
        return query

    def _flatten_in_scan(self, table: TableSource, flatten: _Flatten) -> list[Output] | None:
        arrays = flatten.input
        if not isinstance(arrays, StoredVariant) or flatten.recursive or flatten.mode == "object":
            return None
        if flatten.mode == "both" and OBJECT in arrays.profile().kinds:
            return None
        if not _add_level(table, arrays.location, flatten.outer):
            return None
        index = _index(arrays.location)
        path = expression("$1 || coalesce('[' || $2 || ']', '')", constant(flatten.path), index)
        terms = [
            *(Plain(expression(f"NULL::{name}")) for name in ("BIGINT", "VARCHAR")),
            Plain(path),
            Plain(index),
            StoredVariant(arrays.location.below(Mark.EACH)),
            arrays,
        ]
        return list(map(Output, _COLUMNS, terms))

    def _unnest_in_scan(self, table: TableSource, arrays: Term, node: Node) -> list[Output] | None:
        location = location_of(arrays)
        if location is None or not (arrays.is_variant or pa.types.is_list(location.type)):
            return None
        element = stored_term(location.below(Mark.EACH))
        if not _add_level(table, location, keeps_empty=False):
            return None
        outputs = [Output("unnest", element)]
        if _has_ordinality(node):
            outputs.append(Output("ordinality", Plain(expression("$1 + 1", _index(location)))))
        return outputs

    def _unnest_in_duckdb(self, node: Node) -> tuple[Node, list[tuple[str, pa.DataType | None]]]:
        operand = self._expressions.term(tree.arguments(node["function"])[0])
        type_, elements = operand.type(), operand.sql()
        ordinality = [("ordinality", pa.int64())] * _has_ordinality(node)
        if type_ is not None and pa.types.is_map(type_):
            template = f"""SELECT __entry__['key'] AS "key", __entry__['value'] AS "value"
                {", ordinality" * len(ordinality)}
                FROM unnest(map_entries($1)) WITH ORDINALITY entries(__entry__, ordinality)"""
            query = tree.fill(tree.parse_select(template), elements)
            alias, renames = node.get("alias", "unnest"), node.get("column_name_alias", [])
            columns = [("key", type_.key_type), ("value", type_.item_type), *ordinality]
            return tree.subquery_reference(query, alias, renames), columns
        if operand.is_variant:
            elements, type_ = expression("variant_elements($1)", elements), pa.list_(VARIANT)
        node = node | {"function": tree.with_arguments(node["function"], [elements])}
        return node, [("unnest", getattr(type_, "value_type", None)), *ordinality]

    def _has_star(self) -> bool:
        return any(item["class"] == "STAR" for item in self._select["select_list"])

    def _may_read(self, column: str) -> bool:
        """Whether the query names this column of a FLATTEN, or may reach it without its name."""
        if any("column_name_alias" in node for node in self._flattens):
            return True
        own = tree.outside_subqueries(self._select | {"from_table": {}, "cte_map": {}})
        if any(part.get("class") in ("STAR", "POSITIONAL_REFERENCE") for part in own):
            return True
        aliases = {node.get("alias", "flatten").lower() for node in self._flattens}
        for part in nodes_of(self._select):
            written = part.get("column_names") or part.get("using_columns") or ()
            names = [name.lower() for name in written]
            whole = names[0] if len(names) == 1 else part.get("relation_name", "").lower()
            if part.get("ref_type") == "NATURAL" or whole in aliases or column in names:
                return True
        return False


def _references(node: Node) -> Iterator[Node]:
    yield node
    if node["type"] == "JOIN":
        yield from _references(node["left"])
        yield from _references(node["right"])


def _function(node: Node) -> str:
    return tree.function_name(node["function"]) if node.get("type") == "TABLE_FUNCTION" else ""


def _has_ordinality(node: Node) -> bool:
    return bool(node["with_ordinality"] == "WITH_ORDINALITY")


def _option(given: dict[str, Node], name: str, default: Option) -> Option:
    value = constant_value(given[name]) if name in given else default
    if not isinstance(value, type(default)):
        expected = "true or false" if isinstance(default, bool) else "a string in quotes"
        raise InputError(f"{name} in FLATTEN must be {expected}", "22023")
    return value


def _add_level(table: TableSource, arrays: Location, keeps_empty: bool) -> bool:
    """Unnest the table once more, if the arrays are in the rows that it has so far."""
    if arrays.provider is not table or arrays.path.count(Mark.EACH) != len(table.levels):
        return False
    table.levels += (Level(replace(arrays.column, path=arrays.path), keeps_empty),)
    return True


def _index(arrays: Location) -> Node:
    path = (*arrays.path, Mark.EACH, Mark.INDEX)
    return Typed(arrays.provider.provide(arrays.column, path, pa.int64()), pa.int64())


def _series_type(call: Node) -> pa.DataType | None:
    """The one column of `range` or `generate_series`; None for any other table function."""
    operands = tree.arguments(call)
    if tree.function_name(call) not in ("range", "generate_series") or not operands:
        return None
    type_ = tree.type_of(operands[0])
    return pa.timestamp("us") if type_ is not None and pa.types.is_temporal(type_) else pa.int64()
