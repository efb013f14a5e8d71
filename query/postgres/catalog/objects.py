"""Tables, views and keys under the object ids (oids) by which PostgreSQL's catalogs know them.

An oid is computed, never stored: a table's from its id, its keys' from the table's, and a view's
from its name.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from stylobate.catalog.definitions import DEFAULT_SCHEMA, ColumnDef, TableDef, UniqueKey
from stylobate.client.quoting import quote_name
from stylobate.errors import StylobateError
from stylobate.query.access.rights import Guarded, access_list
from stylobate.query.access.roles import daemon_user
from stylobate.query.execution import VIEW_KIND
from stylobate.query.postgres import types as pg
from stylobate.query.relations import SystemTable
from stylobate.query.select.binding import bind
from stylobate.query.select.run import output_schema

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

SCHEMA_OIDS = {"pg_catalog": 11, DEFAULT_SCHEMA: 2200, "sys": 2201, "information_schema": 2202}
OWNER_OID = 10
FIRST_USER_OID = 16_384
_FIRST_SYSTEM_OID = 12_000
_FIRST_VIEW_OID = 1 << 30
_OIDS_PER_TABLE = 128

_is_binding = ContextVar("is_binding", default=False)


@dataclass(frozen=True, slots=True)
class Class:
    """Anything with columns. `kind` is r(elation), v(iew), f(oreign) or i(ndex)."""

    oid: int
    name: str
    kind: str
    schema: str = DEFAULT_SCHEMA
    table: TableDef | None = None  # The table itself, or an index's.
    key: UniqueKey | None = None
    sql: str | None = None
    guarded: Guarded | None = None  # For what is no table.

    def owner_oid(self, execution: Execution) -> int:
        target = Guarded.of(self.table) if self.table else self.guarded
        owner = target and access_list(execution.view, target)["owner"]
        return role_oid(owner) if owner else OWNER_OID

    def columns(self, execution: Execution) -> tuple[ColumnDef, ...]:
        if self.table is not None:
            by_id = self.table.columns_by_id
            return (
                tuple(by_id[id_] for id_ in self.key.column_ids) if self.key else self.table.columns
            )
        system = execution.engine.extensions.system_tables.get(f"{self.schema}.{self.name}")
        if isinstance(system, SystemTable):
            return tuple(ColumnDef(0, *pair) for pair in system.columns.items())
        if _is_binding.get():  # A view that reads the catalogs must not start them over.
            return ()
        mark = _is_binding.set(True)
        try:
            sql = f"FROM {quote_name(self.schema)}.{quote_name(self.name)}"
            schema = output_schema(execution, bind(execution, sql))
        except StylobateError:  # One view whose table is gone must not hide all the rest.
            return ()
        finally:
            _is_binding.reset(mark)
        return tuple(ColumnDef(0, field.name, field.type) for field in schema)


def role_oid(name: str) -> int:
    return OWNER_OID if name == daemon_user() else _oid_of_name(name)


def _oid_of_name(name: str) -> int:
    return _FIRST_VIEW_OID + zlib.crc32(name.encode()) % _FIRST_VIEW_OID


def table_oid(table: TableDef) -> int:
    return FIRST_USER_OID + table.id * _OIDS_PER_TABLE


def _table_and_keys(table: TableDef) -> Iterator[Class]:
    yield Class(table_oid(table), table.name, "r", table.schema, table)
    for oid, key in enumerate(table.unique_keys[: _OIDS_PER_TABLE - 1], table_oid(table) + 1):
        yield Class(oid, key.name, "i", table.schema, table, key)


def classes(execution: Execution) -> Iterator[Class]:
    for table in execution.view.tables():
        yield from _table_and_keys(table)
    extensions = execution.engine.extensions
    for kind in extensions.relation_kinds:
        for name, payload in execution.view.objects(kind).items():
            oid = _oid_of_name(name)
            letter = "v" if kind == VIEW_KIND else "f"
            yield Class(
                oid,
                payload.get("name", name),
                letter,
                sql=payload.get("sql"),
                guarded=Guarded(kind, name),
            )
    for oid, full_name in enumerate(extensions.system_tables, _FIRST_SYSTEM_OID):
        schema, _, name = full_name.partition(".")
        if schema == "sys":
            yield Class(oid, name, "v", schema)


class ColumnRecords:
    """Keeps each table's records until its definition changes: drivers ask for them often."""

    def __init__(self, records_of: Callable[[Class, Execution], Iterable[Any]]) -> None:
        self._records_of = records_of
        self._by_oid: dict[int, tuple[TableDef | None, list[Any]]] = {}

    def __call__(self, execution: Execution) -> Iterator[Any]:
        known, listed = self._by_oid, {}
        for each in sorted(classes(execution), key=attrgetter("schema", "name")):
            entry = known.get(each.oid)
            if entry is None or each.table is None or entry[0] is not each.table:
                entry = each.table, list(self._records_of(each, execution))
            listed[each.oid] = entry
            yield from entry[1]
        self._by_oid = listed

    @staticmethod
    def is_of_catalog(execution: Execution) -> bool:
        """A view or an external table may take its columns from files."""
        return not any(map(execution.view.objects, execution.engine.extensions.relation_kinds))


def find_class(execution: Execution, oid: int) -> Class | None:
    candidates = classes(execution)
    if FIRST_USER_OID <= oid < _FIRST_VIEW_OID:
        table = execution.view.find_by_id((oid - FIRST_USER_OID) // _OIDS_PER_TABLE)
        candidates = (
            _table_and_keys(table) if table and execution.allows("ANY", table) else iter(())
        )
    return next((found for found in candidates if found.oid == oid), None)


def column_type(column: ColumnDef) -> tuple[pg.PgType, int]:
    """The type and its modifier."""
    type_ = pg.pg_type_of(column.type)
    if type_ is pg.TEXT:
        return pg.VARCHAR, -1 if column.max_length is None else column.max_length + pg.MODIFIER_BIAS
    return type_, pg.type_modifier(column.type.value_type if type_.element else column.type)
