"""The functions of pg_catalog that DuckDB lacks, or answers from its own empty catalog."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from stylobate.catalog.definitions import DEFAULT_SCHEMA
from stylobate.client.quoting import quote_name
from stylobate.errors import InputError
from stylobate.projections import reports
from stylobate.query.access.roles import ROLE_KIND, daemon_user
from stylobate.query.extensions import SessionFunction
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.catalog import objects
from stylobate.query.tokens import Tokens
from stylobate.scan.evaluate import query_table

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")
_TYPE_OIDS = {name: t.oid for t in pg.BY_OID.values() for name in (t.name, t.sql_name)}
_TYPE_OIDS |= {"int": pg.INT4.oid, "decimal": pg.NUMERIC.oid}
_SCHEMA_NAMES = {oid: name for name, oid in objects.SCHEMA_OIDS.items()}


@cache
def _keywords() -> frozenset[str]:
    sql = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
    return frozenset(query_table(sql, None)[0].to_pylist())


def _identifier(name: str) -> str:
    """
    >>> print(*map(_identifier, ["name", "order", "Mixed"]))
    name "order" "Mixed"
    """
    return name if _PLAIN_NAME.fullmatch(name) and name not in _keywords() else quote_name(name)


def _as_oid(text: str | None) -> int:
    return int(text) if text and text.isdecimal() else 0


def _of_class(describe: Callable[..., object], arities: tuple[int, ...] = (1,)) -> SessionFunction:
    """A function of an oid, which gives NULL if nothing has that oid."""

    def call(execution: Execution, oid: str | None, *options: str | None) -> object:
        found = objects.find_class(execution, _as_oid(oid))
        return found and describe(execution, found, *options)

    return SessionFunction(call, arities=arities)


def _key_columns(execution: Execution, index: objects.Class) -> list[str]:
    return [_identifier(column.name) for column in index.columns(execution)]


def _constraint_definition(execution: Execution, index: objects.Class, *_: object) -> str | None:
    if index.key is None:
        return None
    kind = "PRIMARY KEY" if index.key.is_primary else "UNIQUE"
    return f"{kind} ({', '.join(_key_columns(execution, index))})"


def _index_definition(
    execution: Execution, index: objects.Class, column_number: str | None = None, *_: object
) -> str | None:
    if index.key is None or index.table is None:
        return None
    columns = _key_columns(execution, index)
    if number := _as_oid(column_number):
        return "".join(columns[number - 1 : number])
    target = f"{_identifier(index.name)} ON {_identifier(index.table.name)}"
    return f"CREATE UNIQUE INDEX {target} USING btree ({', '.join(columns)})"


def _table_bytes(execution: Execution, name_or_oid: str | None) -> int | None:
    found = objects.find_class(execution, _existing_class_oid(execution, name_or_oid) or 0)
    if found is None:
        return None
    projections = reports.projection_rows(execution.view)
    return sum(record["used_bytes"] for record in projections if record["table_name"] == found.name)


def _database_bytes(execution: Execution, _: object) -> int:
    return sum(record["used_bytes"] for record in reports.projection_rows(execution.view))


def _class_oid(execution: Execution, text: str | None) -> int | None:
    if text is None or text.isdecimal():
        return _as_oid(text) or None
    schema, name = Tokens(text).table_name()
    wanted = (schema or DEFAULT_SCHEMA, name.lower())
    return next(
        (c.oid for c in objects.classes(execution) if (c.schema, c.name.lower()) == wanted), None
    )


def _existing_class_oid(execution: Execution, text: str | None) -> int | None:
    oid = _class_oid(execution, text)
    # The catalogs have no rows in pg_class, so nothing refers to them.
    if oid is None and text and not text.startswith("pg_"):
        raise InputError(f'relation "{text}" does not exist', "42P01")
    return oid


def _role_name(execution: Execution, oid: str | None) -> str:
    names = execution.view.objects(ROLE_KIND)
    return next((name for name in names if objects.role_oid(name) == _as_oid(oid)), daemon_user())


def _format_type(_: Execution, oid: str | None, modifier: str | None = None) -> str | None:
    """
    >>> _format_type(None, "1231", str((12 << 16 | 2) + 4))
    'numeric(12,2)[]'
    """
    type_ = pg.BY_OID.get(_as_oid(oid))
    size = _as_oid(modifier) - pg.MODIFIER_BIAS
    if type_ is None or size < 0:
        return type_.sql_name if type_ else None
    scalar = type_.element or type_
    arguments = f"{size >> 16},{size & 0xFFFF}" if scalar is pg.NUMERIC else size
    return f"{scalar.sql_name}({arguments}){'[]' if type_.element else ''}"


def _lookup(mapping: dict[str, int]) -> SessionFunction:
    def call(_: Execution, name: str | None) -> int | None:
        return _as_oid(name) or mapping.get((name or "").lower().removeprefix("pg_catalog."))

    return SessionFunction(call, "BIGINT", (1,))


FUNCTIONS = {
    "format_type": SessionFunction(_format_type, arities=(2,)),
    "pg_get_constraintdef": _of_class(_constraint_definition, arities=(1, 2)),
    "pg_get_indexdef": _of_class(_index_definition, arities=(1, 3)),
    "pg_get_userbyid": SessionFunction(_role_name, arities=(1,)),
    "pg_view_text": _of_class(lambda _, view, *pretty: view.sql, arities=(1, 2)),
    "pg_database_size": SessionFunction(_database_bytes, "BIGINT", (1,)),
    **dict.fromkeys(
        ("pg_table_size", "pg_relation_size", "pg_total_relation_size"),
        SessionFunction(_table_bytes, "BIGINT", (1,)),
    ),
    "quote_ident": SessionFunction(lambda _, name: name and _identifier(name), arities=(1,)),
    "to_regclass": SessionFunction(_class_oid, "BIGINT", (1,)),
    "to_regtype": _lookup(_TYPE_OIDS),
    # What the dialect makes of a cast to regclass, regtype or regnamespace.
    "regclass_oid": SessionFunction(_existing_class_oid, "BIGINT", (1,)),
    "regclass_name": _of_class(lambda _, found: _identifier(found.name)),
    "regtype_oid": _lookup(_TYPE_OIDS),
    "regtype_name": SessionFunction(_format_type, arities=(1,)),
    "regnamespace_oid": _lookup(objects.SCHEMA_OIDS),
    "regnamespace_name": SessionFunction(
        lambda _, oid: _SCHEMA_NAMES.get(_as_oid(oid)), arities=(1,)
    ),
}


def _json_object_overload(pair_count: int) -> str:
    """A macro takes a fixed number of arguments."""
    names = ", ".join(f"k{index}, v{index}" for index in range(pair_count))
    pairs = ", ".join(f"k{index}::VARCHAR, v{index}" for index in range(pair_count))
    return f"({names}) AS json_object({pairs})"


_JSON_PAIRS_MAX = 16
_NO_TEXT = "AS NULL::VARCHAR"
MACROS = {
    "array_upper": "(items, dimension) AS nullif(len(items), 0)",
    "json_build_object": ", ".join(map(_json_object_overload, range(_JSON_PAIRS_MAX + 1))),
    "pg_advisory_unlock_all": f"() {_NO_TEXT}",  # No session holds any.
    "pg_encoding_to_char": "(encoding) AS 'UTF8'",
    "pg_get_expr": "(tree, relation) AS tree, (tree, relation, pretty) AS tree",
    "pg_get_function_arguments": f"(oid) {_NO_TEXT}",
    "pg_get_function_result": f"(oid) {_NO_TEXT}",
    "pg_get_ruledef": f"(oid, pretty) {_NO_TEXT}",
    "pg_get_serial_sequence": f"(relation, attribute) {_NO_TEXT}",
    "pg_get_statisticsobjdef_columns": f"(oid) {_NO_TEXT}",
    "pg_is_in_recovery": "() AS false",
    "pg_relation_is_publishable": "(oid) AS false",
    "pg_table_is_visible": f"(oid) AS oid >= {objects.FIRST_USER_OID}",
}
