"""The tables of pg_catalog. Those of features that Stylobate lacks exist, and are empty."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stylobate.format.types import TIMESTAMPTZ, VARCHAR
from stylobate.query.access.listings import visible_roles
from stylobate.query.functions import DATABASE_NAME
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.catalog import objects
from stylobate.query.postgres.catalog.objects import OWNER_OID, SCHEMA_OIDS
from stylobate.query.relations import SystemTable, ViewText, always

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

Records = Iterator[dict[str, Any]]

_TEXT, _TEXTS, _INTEGER, _INTEGERS = VARCHAR, pa.list_(VARCHAR), pa.int64(), pa.list_(pa.int64())
_TYPE_OF_DEFAULT = {bool: pa.bool_(), int: _INTEGER, str: _TEXT}
_BTREE_OID = 403
_UTF8 = 6
# The functions that read these types are not named "<type>recv". ADBC knows a type by that name.
_UNDERSCORED = {"json", "jsonb", "uuid", "numeric"}


def _table(
    records: Callable[[Execution], Iterable[dict[str, Any]]] = lambda _: (), /, **columns: Any
) -> SystemTable:
    """Each column is given as its default value, or as a type if that is NULL."""
    defaults = {
        n: None if isinstance(given, pa.DataType) else given for n, given in columns.items()
    }
    types = {name: _TYPE_OF_DEFAULT.get(type(given), given) for name, given in columns.items()}
    lasts = records.is_of_catalog if isinstance(records, objects.ColumnRecords) else always
    return SystemTable(types, records, defaults=defaults, is_of_catalog=lasts)


def _namespaces(_: Execution) -> Records:
    return ({"oid": oid, "nspname": name} for name, oid in SCHEMA_OIDS.items())


def _classes(execution: Execution) -> Records:
    for each in objects.classes(execution):
        table = each.table if each.kind == "r" else None
        yield {
            "oid": each.oid,
            "relname": each.name,
            "relowner": each.owner_oid(execution),
            "relnamespace": SCHEMA_OIDS[each.schema],
            "relkind": each.kind,
            "relam": _BTREE_OID if each.key else 0,
            "relhasindex": bool(table and table.unique_keys),
            "reltuples": execution.view.row_count(table) if table else -1,
        }


def _attributes_of(each: objects.Class, execution: Execution) -> Records:
    for number, column in enumerate(each.columns(execution), 1):
        type_, modifier = objects.column_type(column)
        yield {
            "attrelid": each.oid,
            "attname": column.name,
            "attnum": number,
            "atttypid": type_.oid,
            "atttypmod": modifier,
            "attlen": type_.size_bytes,
            "attndims": int(type_.element is not None),
            "attnotnull": bool(each.table and column.id in each.table.not_null_ids),
            "atthasdef": each.kind == "r" and column.default_sql is not None,
        }


def _defaults(execution: Execution) -> Records:
    for table in execution.view.tables():
        for number, column in enumerate(table.columns, 1):
            if column.default_sql is not None:
                oid = objects.table_oid(table)
                yield {"adrelid": oid, "adnum": number, "adbin": column.default_sql}


def _keys(execution: Execution) -> Iterator[tuple[objects.Class, int, bool, list[int]]]:
    """Each key's index, its table's oid, whether it is primary, and its columns' numbers."""
    for each in objects.classes(execution):
        if each.table and each.key:
            ids = [column.id for column in each.table.columns]
            numbers = [ids.index(id_) + 1 for id_ in each.key.column_ids]
            yield each, objects.table_oid(each.table), each.key.is_primary, numbers


def _indexes(execution: Execution) -> Records:
    for index, table_oid, is_primary, numbers in _keys(execution):
        yield {
            "indexrelid": index.oid,
            "indrelid": table_oid,
            "indisprimary": is_primary,
            "indkey": numbers,
            **dict.fromkeys(("indnatts", "indnkeyatts"), len(numbers)),
            "indclass": [0] * len(numbers),
            "indoption": " ".join("0" * len(numbers)),  # Drivers read an int2vector as text.
        }


def _constraints(execution: Execution) -> Records:
    for index, table_oid, is_primary, numbers in _keys(execution):
        yield {
            **dict.fromkeys(("oid", "conindid"), index.oid),
            "conname": index.name,
            "conrelid": table_oid,
            "contype": "p" if is_primary else "u",
            "conkey": numbers,
        }


def _types() -> Records:
    for type_ in pg.BY_OID.values():
        stem = "array" if type_.element else type_.name
        is_underscored = type_.element or type_.category in "DT" or stem in _UNDERSCORED
        yield {
            "oid": type_.oid,
            "typname": type_.name,
            "typlen": type_.size_bytes,
            "typcategory": type_.category,
            "typelem": type_.element.oid if type_.element else 0,
            "typarray": type_.array_oid,
            **{
                f"typ{column}": f"{stem}{'_' if is_underscored else ''}{suffix}"
                for column, suffix in (("input", "in"), ("receive", "recv"), ("send", "send"))
            },
        }


def _roles(execution: Execution) -> Records:
    for name, role in visible_roles(execution).items():
        oid = objects.role_oid(name)
        yield {
            "oid": oid,
            "rolname": name,
            "rolsuper": role["is_superuser"],
            "rolcanlogin": role["can_login"],
        }


_TYPES = list(_types())
_IN_SCHEMA = "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind ="

# fmt: off
_TABLES: dict[str, SystemTable | ViewText] = {
    "pg_namespace": _table(_namespaces, oid=0, nspname="", nspowner=OWNER_OID, nspacl=_TEXTS),
    "pg_class": _table(
        _classes, oid=0, relname="", relnamespace=0, reltype=0, reloftype=0, relowner=OWNER_OID,
        relam=0, reltablespace=0, relpages=0, reltuples=0, reltoastrelid=0, relhasindex=False,
        relisshared=False, relpersistence="p", relkind="", relchecks=0, relhasrules=False,
        relhastriggers=False, relhassubclass=False, relrowsecurity=False,
        relforcerowsecurity=False, relispopulated=True, relreplident="d", relispartition=False,
        relacl=_TEXTS, reloptions=_TEXTS, relpartbound=_TEXT,
    ),
    "pg_attribute": _table(
        objects.ColumnRecords(_attributes_of),
        attrelid=0, attname="", atttypid=0, attlen=0, attnum=0, attndims=0,
        atttypmod=0, attstorage="p", attcompression="", attnotnull=False, atthasdef=False,
        attidentity="", attgenerated="", attisdropped=False, attislocal=True, attstattarget=-1,
        attcollation=0, attacl=_TEXTS, attoptions=_TEXTS, attfdwoptions=_TEXTS,
    ),
    "pg_attrdef": _table(_defaults, oid=0, adrelid=0, adnum=0, adbin=""),
    "pg_index": _table(
        _indexes, indexrelid=0, indrelid=0, indnatts=0, indnkeyatts=0, indisunique=True,
        indnullsnotdistinct=False, indisprimary=False, indisexclusion=False, indimmediate=True,
        indisclustered=False, indisvalid=True, indisready=True, indisreplident=False,
        indkey=_INTEGERS, indclass=_INTEGERS, indoption="", indexprs=_TEXT, indpred=_TEXT,
    ),
    "pg_constraint": _table(
        _constraints, oid=0, conname="", connamespace=SCHEMA_OIDS["public"], contype="",
        condeferrable=False, condeferred=False, convalidated=True, conrelid=0, contypid=0,
        conindid=0, conparentid=0, confrelid=0, confupdtype=" ", confdeltype=" ",
        conkey=_INTEGERS, confkey=_INTEGERS, conbin=_TEXT,
    ),
    "pg_type": _table(
        lambda _: _TYPES, oid=0, typname="", typnamespace=SCHEMA_OIDS["pg_catalog"], typlen=0,
        typowner=OWNER_OID, typtype="b", typcategory="", typdelim=",", typrelid=0, typelem=0,
        typarray=0, typinput="", typreceive="", typsend="", typnotnull=False, typbasetype=0,
        typtypmod=-1, typndims=0, typcollation=0, typdefault=_TEXT, typacl=_TEXTS,
    ),
    "pg_database": _table(
        lambda _: [{}], oid=1, datname=DATABASE_NAME, datdba=OWNER_OID, encoding=_UTF8,
        datlocprovider="c", datistemplate=False, datallowconn=True, datconnlimit=-1,
        dattablespace=0, datcollate="C", datctype="C.UTF-8", daticulocale=_TEXT,
        daticurules=_TEXT, datacl=_TEXTS,
    ),
    "pg_roles": _table(
        _roles, oid=OWNER_OID, rolname="", rolsuper=False, rolinherit=True, rolcreaterole=False,
        rolcreatedb=False, rolcanlogin=True, rolreplication=False, rolconnlimit=-1,
        rolvaliduntil=TIMESTAMPTZ, rolbypassrls=False,
    ),
    "pg_am": _table(lambda _: [{}], oid=_BTREE_OID, amname="btree", amtype="i"),
    "pg_tablespace": _table(lambda _: [{}], oid=0, spcname=_TEXT, spcowner=OWNER_OID),
    "pg_settings": ViewText("SELECT name, setting FROM sys.settings"),
    "pg_tables": ViewText(
        "SELECT nspname AS schemaname, relname AS tablename,"
        f" pg_get_userbyid(relowner) AS tableowner, relhasindex AS hasindexes {_IN_SCHEMA} 'r'"
    ),
    "pg_views": ViewText(
        "SELECT nspname AS schemaname, relname AS viewname, pg_get_userbyid(relowner) AS viewowner,"
        f" pg_view_text(c.oid) AS definition {_IN_SCHEMA} 'v'"
    ),
    "pg_auth_members": _table(roleid=0, member=0, grantor=0, admin_option=False),
    "pg_collation": _table(oid=0, collname="", collnamespace=0),
    "pg_description": _table(objoid=0, classoid=0, objsubid=0, description=""),
    "pg_enum": _table(oid=0, enumtypid=0, enumsortorder=0, enumlabel=""),
    "pg_extension": _table(oid=0, extname="", extnamespace=0, extversion=""),
    "pg_foreign_server": _table(oid=0, srvname=""),
    "pg_foreign_table": _table(ftrelid=0, ftserver=0, ftoptions=_TEXTS),
    "pg_inherits": _table(inhrelid=0, inhparent=0, inhseqno=0, inhdetachpending=False),
    "pg_opclass": _table(oid=0, opcname="", opcdefault=False),
    "pg_policy": _table(
        oid=0, polname="", polrelid=0, polcmd="", polpermissive=False, polroles=_INTEGERS,
        polqual=_TEXT, polwithcheck=_TEXT,
    ),
    "pg_proc": _table(oid=0, proname="", pronamespace=0, proowner=0, prokind="", prorettype=0),
    "pg_publication": _table(oid=0, pubname="", puballtables=False),
    "pg_publication_namespace": _table(oid=0, pnpubid=0, pnnspid=0),
    "pg_publication_rel": _table(oid=0, prpubid=0, prrelid=0, prqual=_TEXT, prattrs=_INTEGERS),
    "pg_range": _table(rngtypid=0, rngsubtype=0, rngmultitypid=0),
    "pg_rewrite": _table(oid=0, rulename="", ev_class=0, ev_enabled=""),
    "pg_sequence": _table(
        seqrelid=0, seqstart=0, seqincrement=0, seqmax=0, seqmin=0, seqcache=0, seqcycle=False,
    ),
    "pg_statistic_ext": _table(
        oid=0, stxrelid=0, stxname="", stxnamespace=0, stxstattarget=0, stxkind=_TEXTS,
    ),
}
# fmt: on

SYSTEM_TABLES = {f"pg_catalog.{name}": table for name, table in _TABLES.items()}
