"""The types of parameters, for clients that ask before they send values."""

from __future__ import annotations

import datetime
import decimal
import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING

import duckdb
import pyarrow as pa

from stylobate.format import types
from stylobate.query.bridge.types import result_schema
from stylobate.query.result import Description
from stylobate.query.select.analysis import Node, nodes_of, parse
from stylobate.query.select.binding import Query
from stylobate.query.select.connect import connected
from stylobate.query.select.run import output_schema
from stylobate.scan import duckdb_private as private

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_LITERAL_TYPES = {"INTEGER": pa.int64(), "NUMERIC": pa.float64()}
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
        inferred = _guessed_types(execution, query) | _bound_types(execution, query) | inferred
    given = execution.parameters
    found = tuple(inferred.get(index + 1) for index in range(len(given)))
    execution.parameters = [
        stand_in(type_) if value is None else value
        for value, type_ in zip(given, found, strict=True)
    ]
    return Description(found, output_schema(execution, query))


def _bound_types(execution: Execution, query: Query) -> dict[int, pa.DataType]:
    with connected(execution, query) as connection:
        found = private.bind(connection.cursor, query.sql, None).parameters
        typed = {name: t for name, t in found if name.isdecimal() and str(t) != "UNKNOWN"}
        schema = private.arrow_schema(connection.cursor, list(typed), list(typed.values()))
    return {int(field.name): field.type for field in result_schema(schema)}


def _guessed_types(execution: Execution, query: Query) -> dict[int, pa.DataType]:
    """For the places that DuckDB leaves open and PostgreSQL does not: `a + $1`, `a = ANY($1)`."""
    columns = (column for relation in query.relations.values() for column in relation.columns)
    column_types = {column.name.lower(): column.type for column in columns}

    def type_of(node: Node) -> pa.DataType | None:
        if node["class"] == "COLUMN_REF":
            return column_types.get(node["column_names"][-1].lower())
        return _LITERAL_TYPES.get(node.get("literal", {}).get("kind"))

    guesses: list[tuple[Node, pa.DataType]] = []
    for node in nodes_of(parse(execution.engine.database, query.sql)[0]):
        if node.get("function_name") in _ARITHMETIC:
            operands = [argument["expression"] for argument in node["arguments"]]
            type_ = next(filter(None, map(type_of, operands)), None)
            if type_ is not None and not pa.types.is_temporal(type_):
                guesses += [(operand, type_) for operand in operands]
        elif node.get("subquery_type") == "ANY" and (element := type_of(node["child"])):
            unnested = node["subquery"]["node"].get("select_list", [{}])[0].get("arguments", ())
            guesses += [(argument["expression"], pa.list_(element)) for argument in unnested]
    return {
        int(node["identifier"]): type_
        for node, type_ in guesses
        if node["class"] == "PARAMETER" and node["identifier"].isdecimal()
    }
