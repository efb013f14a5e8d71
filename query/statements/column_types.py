"""Column types in DDL: DuckDB's spellings and Vertica's, with no silent loss of data."""

from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from stylobate.errors import InputError, UnsupportedError, suggest_nearest
from stylobate.format import types
from stylobate.query.errors import SqlError
from stylobate.query.tokens import Tokens
from stylobate.scan.evaluate import query_table

_DEPTH_MAX = 60  # Arrow passes at most 64 levels to DuckDB, and a query may add some.
_TEXT_NAMES = {"VARCHAR", "CHAR", "CHARACTER", "NVARCHAR", "NCHAR", "BPCHAR", "TEXT", "STRING"}
# DuckDB's bare FLOAT has 24 bits, and its bare NUMERIC three decimals.
_BARE_TYPES = types.SCALAR_TYPES | {
    "FLOAT": pa.float64(),
    "NUMERIC": pa.decimal128(38, 9),
    "DECIMAL": pa.decimal128(38, 9),
    "DEC": pa.decimal128(38, 9),
    "JSONB": types.JSON,
}
_REFUSED = {
    "ENUM": "use VARCHAR",
    "UNION": "use VARIANT",
    **dict.fromkeys(("SERIAL", "BIGSERIAL", "SMALLSERIAL"), "there are no sequences"),
}


class ColumnType(NamedTuple):
    type: pa.DataType
    max_length: int | None = None
    is_set: bool = False


def parse_column_type(tokens: Tokens, depth: int = 0) -> ColumnType:
    _check_depth(tokens, depth)
    parsed = _parse_base(tokens, depth)
    while tokens.next.key in ("[", "ARRAY"):
        tokens.accept("ARRAY")
        if tokens.accept("[") and not tokens.accept("]"):
            raise tokens.error("arrays of a fixed length are not supported; write []", "0A000")
        parsed = ColumnType(pa.list_(_inner(tokens, parsed)))
        _check_depth(tokens, depth + _depth_of(parsed.type))
    return parsed


def _check_depth(tokens: Tokens, depth: int) -> None:
    if depth > _DEPTH_MAX:
        raise tokens.error(f"a type may nest at most {_DEPTH_MAX} deep", "54001")


def _depth_of(type_: pa.DataType) -> int:
    return max((1 + _depth_of(type_.field(i).type) for i in range(type_.num_fields)), default=0)


def _inner(tokens: Tokens, parsed: ColumnType) -> pa.DataType:
    if parsed.max_length is not None or parsed.is_set:
        what = "SET" if parsed.is_set else "VARCHAR(n)"
        raise tokens.error(f"{what} cannot be enforced inside another type", "0A000")
    return parsed.type


def _parse_base(tokens: Tokens, depth: int) -> ColumnType:
    def inner() -> pa.DataType:
        return _inner(tokens, parse_column_type(tokens, depth + 1))

    if tokens.next.key not in ("ARRAY", "SET", "MAP", "STRUCT", "ROW"):
        return _parse_scalar(tokens)
    if tokens.at("ARRAY", "[") or tokens.at("SET", "["):
        is_set = tokens.take().key == "SET"
        tokens.expect("[")
        element = inner()
        tokens.expect("]")
        return ColumnType(pa.list_(element), is_set=is_set)
    if tokens.accept("MAP"):
        closer = ">" if tokens.choose("(", "<") == "<" else ")"
        key = inner()
        tokens.expect(",")
        value = inner()
        tokens.expect(closer)
        return ColumnType(pa.map_(key, value))
    if tokens.accept("STRUCT") or tokens.accept("ROW"):
        fields = tokens.parenthesized(lambda: (tokens.name(), inner()))
        if not fields or len({name.lower() for name, _ in fields}) < len(fields):
            raise tokens.error("a STRUCT needs one or more fields, with different names")
        return ColumnType(pa.struct(fields))
    return _parse_scalar(tokens)


def _parse_scalar(tokens: Tokens) -> ColumnType:
    start = tokens.next.start
    if tokens.next.kind not in ("word", "quoted"):
        raise tokens.unexpected("a type")
    name = tokens.name().upper()
    if name in _REFUSED:
        message = f"type {name} is not supported; {_REFUSED[name]}"
        raise SqlError(message, "0A000", tokens.sql, start)
    if tokens.next.key in ("PRECISION", "VARYING"):
        tokens.take()
    sizes = tokens.parenthesized(tokens.integer) if tokens.at("(") else ()
    if name in _TEXT_NAMES and len(sizes) < 2 and 0 not in sizes:
        return ColumnType(types.VARCHAR, sizes[0] if sizes else None)
    has_zone = tokens.accept("WITH", "TIME", "ZONE") or tokens.accept("WITHOUT", "TIME", "ZONE")
    if not sizes and not has_zone and (known := _BARE_TYPES.get(name)):
        return ColumnType(known)
    text = tokens.sql[start : tokens.previous_end]
    try:
        return ColumnType(_ask_duckdb(text))
    except UnsupportedError:
        message = f"type {text} cannot be stored; use a supported type"
        raise SqlError(message, "0A000", tokens.sql, start) from None
    except InputError as error:
        message = str(error).partition("\n")[0].partition(" Error: ")[2]
        if "does not exist" in message:
            message = f'type "{text}" does not exist{suggest_nearest(name, types.SCALAR_TYPES)}'
        raise SqlError(message, "42704", tokens.sql, start) from None


@lru_cache(maxsize=256)
def _ask_duckdb(text: str) -> pa.DataType:
    row = query_table(f"SELECT CAST(NULL AS {text}) AS x, typeof(x)", pa.table({"x0": [0]}))
    type_ = row.schema.field(0).type
    if types.sql_name(type_) != row.column(1)[0].as_py():
        raise UnsupportedError(text)  # Arrow shows it as some other type.
    return type_
