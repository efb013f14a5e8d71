"""A MERGE's join keys. A small source's narrow the target, since DuckDB's joins prune no scan."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.catalog.definitions import TableDef
from stylobate.client.quoting import quote_name
from stylobate.projections.identity import among
from stylobate.query.select.binding import Query, bind
from stylobate.query.select.result_cache import calls_changing_function
from stylobate.query.select.run import run
from stylobate.query.tokens import TableName
from stylobate.scan.request import TRUE, And

if TYPE_CHECKING:
    from stylobate.query.execution import Execution
    from stylobate.query.statements.merge import Merge

_NAME = r'[a-z_]\w*|"[^"]+"'
_COLUMN = rf"\s*({_NAME})\.({_NAME})\s*"
_EQUALITY = re.compile(f"{_COLUMN}={_COLUMN}", re.IGNORECASE)
_PLAIN_TABLE = re.compile(rf"({_NAME})(?:\s+AS)?(?:\s+(?:{_NAME}))?", re.IGNORECASE)
_UNSAFE = re.compile("SAMPLE|COLLATE", re.IGNORECASE)
_TARGET_ROWS_MIN = 1 << 18  # Reading fewer costs less than another query.
_KEYS_MAX = 1 << 14


def matchable_rows(execution: Execution, merge: Merge, table: TableDef) -> And:
    """A filter that keeps at least the target's rows that the clauses need."""
    is_whole = any(clause.rows == "target only" for clause in merge.clauses)
    if is_whole or merge.ctes or execution.view.row_count(table) < _TARGET_ROWS_MIN:
        return TRUE
    pairs = {column: name for own, name in key_pairs(merge) if (column := table.find_column(own))}
    if not pairs:
        return TRUE
    names = ", ".join(map(quote_name, pairs.values()))
    query = bind(execution, f"SELECT {names} FROM {merge.source} LIMIT {_KEYS_MAX}")
    if not (is_stored_source(execution, merge) or _is_constant(execution, merge.source, query)):
        return TRUE
    keys = run(execution, query).read_all()
    schema = pa.schema(zip(keys.column_names, (column.type for column in pairs), strict=True))
    if len(keys) == _KEYS_MAX or not all(map(_compare_alike, keys.schema.types, schema.types)):
        return TRUE
    try:
        keys = pa.table(keys.columns, schema=schema)
    except pa.ArrowInvalid:  # An integer is out of the column's range.
        return TRUE
    return And((among([column.scan_column for column in pairs], keys.drop_null()),))


def key_pairs(merge: Merge) -> list[tuple[str, str]]:
    """Names in the target and in the source, if the join is only their equalities."""
    pairs = [(name, name) for name in merge.using]
    aliases = merge.target.alias.lower(), merge.source_alias.lower()
    for part in re.split(r"\bAND\b", merge.on, flags=re.IGNORECASE) if merge.on else ():
        if (match := _EQUALITY.fullmatch(part)) is None:
            return []
        left, left_name, right, right_name = (name.strip('"') for name in match.groups())
        if (left.lower(), right.lower()) == aliases:
            pairs.append((left_name, right_name))
        elif (right.lower(), left.lower()) == aliases:
            pairs.append((right_name, left_name))
        else:
            return []
    return pairs if aliases[0] != aliases[1] else []


def is_stored_source(execution: Execution, merge: Merge) -> bool:
    """If so, it gives the same rows each time that it is read."""
    if merge.ctes or (plain := _PLAIN_TABLE.fullmatch(merge.source)) is None:
        return False
    return execution.find_table(TableName("", plain[1].strip('"'))) is not None


def _is_constant(execution: Execution, source: str, query: Query) -> bool:
    may_vary = calls_changing_function(query.functions) or _UNSAFE.search(source)
    is_own = query.functions & execution.engine.extensions.functions.keys()
    return not (query.relations or may_vary or is_own)


def _compare_alike(first: pa.DataType, second: pa.DataType) -> bool:
    return bool(first == second or all(map(pa.types.is_signed_integer, (first, second))))
