"""The types of parameters, for clients that ask before they send values.

DuckDB does not tell them, so they are read off the tree: `a > $1`, `$1::date`, `LIMIT $1`.
"""

from __future__ import annotations

import datetime
import decimal
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from stylobate.errors import StylobateError
from stylobate.format import types
from stylobate.query.result import Description
from stylobate.query.select.analysis import Node, nodes_of, parse
from stylobate.query.select.binding import Query
from stylobate.query.select.run import output_schema

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_LITERAL_TYPES = {"INTEGER": pa.int64(), "NUMERIC": pa.float64(), "STRING": types.VARCHAR}
_ARITHMETIC = {"+", "-", "*", "/", "//", "%"}


def stand_in(type_: pa.DataType | None) -> object:
    """A value of the type, since DuckDB forgets the type of a NULL parameter."""
    if type_ is None:
        return None
    type_ = types.canonical_type(type_)
    if types.is_list(type_):
        return [stand_in(type_.value_type)]
    if type_ == types.VARCHAR or type_ in (types.JSON, types.VARIANT) or pa.types.is_nested(type_):
        return "1"
    value: object = 1
    if isinstance(type_, pa.UuidType):
        value = uuid.UUID(int=1)
    elif pa.types.is_decimal(type_):
        value = decimal.Decimal(0)
    elif type_ == types.INTERVAL:
        value = datetime.timedelta(days=1)
    elif not isinstance(type_, pa.BaseExtensionType):
        value = pa.array([1], pa.int64()).cast(_integer_of_width(type_)).cast(type_)[0].as_py()
    return duckdb.Value(value, duckdb.sqltype(types.sql_name(type_)))


def _integer_of_width(type_: pa.DataType) -> pa.DataType:
    if type_ == types.BLOB:
        return types.VARCHAR
    return pa.int32() if type_ == pa.date32() else pa.int64()


def describe_query(
    execution: Execution, query: Query, known: Mapping[int, pa.DataType] | None = None
) -> Description:
    """`known` holds types that the rest of the statement implies, by parameter number."""
    inferred = dict(known or {})
    if query.parameters:
        inferred = _Inference(execution, query).run() | inferred
    given = execution.parameters
    found = tuple(inferred.get(index + 1) for index in range(len(given)))
    execution.parameters = [
        stand_in(type_) if value is None else value
        for value, type_ in zip(given, found, strict=True)
    ]
    return Description(found, output_schema(execution, query))


def _operands(node: Node) -> list[Node]:
    """Expressions that should share a type, where this node has such."""
    kind = node.get("class")
    if kind == "COMPARISON":
        return [node["left"], node["right"]]
    if kind == "BETWEEN":
        return [node["input"], node["lower"], node["upper"]]
    if node.get("type") in ("COMPARE_IN", "COMPARE_NOT_IN", "OPERATOR_COALESCE"):
        return list(node["children"])
    if kind == "FUNCTION" and node["function_name"] in _ARITHMETIC:
        return [argument["expression"] for argument in node["arguments"]]
    return []


class _Inference:
    def __init__(self, execution: Execution, query: Query) -> None:
        self._execution = execution
        self._query = query
        self._found: dict[int, pa.DataType] = {}
        self._column_types: dict[str, list[pa.DataType]] = {}
        for relation in query.relations.values():
            for column in relation.columns:
                self._column_types.setdefault(column.name.lower(), []).append(column.type)

    def run(self) -> dict[int, pa.DataType]:
        tree, _ = parse(self._execution.engine.database, self._query.sql)
        for node in nodes_of(tree):
            if node.get("class") == "CAST" and node["child"]["class"] == "PARAMETER":
                self._note(node["child"], self._cast_type(node))
            elif node.get("type") == "LIMIT_MODIFIER":
                for part in ("limit", "offset"):
                    self._note(node.get(part, {}), pa.int64())
            elif node.get("subquery_type") == "ANY":  # `a = ANY($1)` unnests the parameter.
                arguments = node["subquery"]["node"].get("select_list", [{}])[0].get("arguments")
                if arguments and (element := self._type_of(node["child"])):
                    self._note(arguments[0]["expression"], pa.list_(element))
            elif operands := _operands(node):
                shared = next(filter(None, map(self._type_of, operands)), None)
                if node["class"] == "FUNCTION" and shared and pa.types.is_temporal(shared):
                    continue
                for operand in operands:
                    self._note(operand, shared)
        return self._found

    def _note(self, node: Node, type_: pa.DataType | None) -> None:
        if node.get("class") == "PARAMETER" and node["identifier"].isdecimal() and type_:
            self._found.setdefault(int(node["identifier"]), type_)

    def _type_of(self, node: Node) -> pa.DataType | None:
        match node["class"]:
            case "COLUMN_REF":
                first, *others = self._column_types.get(node["column_names"][-1].lower(), [None])
                return first if all(other == first for other in others) else None
            case "CONSTANT":
                return _LITERAL_TYPES.get(node.get("literal", {}).get("kind"))
            case "CAST":
                return self._cast_type(node)
            case "FUNCTION" if node["function_name"] in ("count", "count_star"):
                return pa.int64()
        return next(filter(None, map(self._type_of, _operands(node))), None)

    def _cast_type(self, cast: Node) -> pa.DataType | None:
        """DuckDB's tree has the type as it was spelled, so DuckDB is asked what that is."""
        start = cast["query_location"]
        text = self._query.sql.encode()[start : start + cast["query_location_length"]].decode()
        alone = replace(self._query, sql=f"SELECT {'NULL' if text[:2] == '::' else ''}{text}")
        number = cast["child"].get("identifier")
        alone = replace(alone, parameters=frozenset([number] if f"${number}" in text else []))
        try:
            return output_schema(self._execution, alone).field(0).type
        except StylobateError:
            return None
