"""The PostgreSQL type under which clients see each of ours."""

from dataclasses import dataclass

import pyarrow as pa

from stylobate.format.types import SCALAR_TYPES, is_list


@dataclass(frozen=True, slots=True, eq=False)
class PgType:
    oid: int
    name: str  # In pg_type.
    sql_name: str  # As format_type gives it.
    size_bytes: int  # -1 if it varies.
    category: str
    array_oid: int = 0
    element: "PgType | None" = None


BY_OID: dict[int, PgType] = {}


def _scalar(oid: int, array_oid: int, name: str, sql_name: str, size: int, category: str) -> PgType:
    scalar = BY_OID[oid] = PgType(oid, name, sql_name, size, category, array_oid)
    BY_OID[array_oid] = PgType(array_oid, f"_{name}", f"{sql_name}[]", -1, "A", element=scalar)
    return scalar


BOOL = _scalar(16, 1000, "bool", "boolean", 1, "B")
BYTEA = _scalar(17, 1001, "bytea", "bytea", -1, "U")
CHAR = _scalar(18, 1002, "char", '"char"', 1, "Z")
NAME = _scalar(19, 1003, "name", "name", 64, "S")
INT8 = _scalar(20, 1016, "int8", "bigint", 8, "N")
INT2 = _scalar(21, 1005, "int2", "smallint", 2, "N")
INT4 = _scalar(23, 1007, "int4", "integer", 4, "N")
TEXT = _scalar(25, 1009, "text", "text", -1, "S")
OID = _scalar(26, 1028, "oid", "oid", 4, "N")
JSON = _scalar(114, 199, "json", "json", -1, "U")
FLOAT4 = _scalar(700, 1021, "float4", "real", 4, "N")
FLOAT8 = _scalar(701, 1022, "float8", "double precision", 8, "N")
BPCHAR = _scalar(1042, 1014, "bpchar", "character", -1, "S")
VARCHAR = _scalar(1043, 1015, "varchar", "character varying", -1, "S")
DATE = _scalar(1082, 1182, "date", "date", 4, "D")
TIME = _scalar(1083, 1183, "time", "time without time zone", 8, "D")
TIMESTAMP = _scalar(1114, 1115, "timestamp", "timestamp without time zone", 8, "D")
TIMESTAMPTZ = _scalar(1184, 1185, "timestamptz", "timestamp with time zone", 8, "D")
INTERVAL = _scalar(1186, 1187, "interval", "interval", 16, "T")
TIMETZ = _scalar(1266, 1270, "timetz", "time with time zone", 12, "D")
NUMERIC = _scalar(1700, 1231, "numeric", "numeric", -1, "N")
UUID = _scalar(2950, 2951, "uuid", "uuid", 16, "U")
JSONB = _scalar(3802, 3807, "jsonb", "jsonb", -1, "U")

# PostgreSQL counts from 2000-01-01.
EPOCH_DAYS = 10_957
EPOCH_MICROSECONDS = EPOCH_DAYS * 86_400_000_000
# A type modifier includes the size of PostgreSQL's length word.
MODIFIER_BIAS = 4

_BY_TYPE_ID = {
    type_.id: pg_type
    for pg_type, types in {
        BOOL: [pa.bool_()],
        INT2: [pa.int8(), pa.uint8(), pa.int16()],
        INT4: [pa.uint16(), pa.int32()],
        INT8: [pa.uint32(), pa.int64()],
        NUMERIC: [pa.uint64(), pa.decimal32(1), pa.decimal64(1), pa.decimal128(1)],
        FLOAT4: [pa.float32()],
        FLOAT8: [pa.float64()],
        TEXT: [pa.null(), pa.string(), pa.large_string(), pa.string_view()],
        BYTEA: [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)],
        DATE: [pa.date32()],
        TIME: [pa.time64("us")],
        TIMESTAMP: [pa.timestamp("us")],
        INTERVAL: [pa.month_day_nano_interval()],
    }.items()
    for type_ in types
}
_BY_EXTENSION = {
    "arrow.bool8": BOOL,
    "arrow.uuid": UUID,
    "arrow.json": JSON,
    "variant": JSON,
    "hugeint": NUMERIC,
    "uhugeint": NUMERIC,
    "bignum": NUMERIC,
    "time_tz": TIMETZ,
}
# Where DuckDB does not know a type by the name that format_type gives it.
_DUCKDB_NAMES = {
    OID: "UINTEGER",
    FLOAT4: "FLOAT",
    FLOAT8: "DOUBLE",
    BYTEA: "BLOB",
    TIME: "TIME",
    TIMESTAMP: "TIMESTAMP",
}


def extension_name(type_: pa.DataType) -> str:
    """Empty for a type that is no extension."""
    return str(getattr(type_, "type_name", None) or getattr(type_, "extension_name", ""))


def pg_type_of(type_: pa.DataType) -> PgType:
    """Lists of scalars are arrays; what PostgreSQL cannot nest is JSON.

    >>> pg_type_of(pa.list_(pa.uint8())).name, pg_type_of(pa.list_(pa.list_(pa.uint8()))).name
    ('_int2', 'json')
    """
    if found := _BY_TYPE_ID.get(type_.id):
        return TIMESTAMPTZ if found is TIMESTAMP and type_.tz else found
    if name := extension_name(type_):
        return _BY_EXTENSION.get(name, TEXT)
    if pa.types.is_dictionary(type_):
        return pg_type_of(type_.value_type)
    if is_list(type_) and not pa.types.is_nested(type_.value_type):
        return BY_OID[pg_type_of(type_.value_type).array_oid]
    return JSON


def type_modifier(type_: pa.DataType) -> int:
    if isinstance(type_, pa.Decimal128Type):
        return int(type_.precision << 16 | type_.scale) + MODIFIER_BIAS
    return -1


def arrow_type_of(pg_type: PgType) -> pa.DataType:
    """The canonical type that holds a client's values of this type."""
    if pg_type.element:
        return pa.list_(arrow_type_of(pg_type.element))
    if pg_type is NUMERIC:
        return pa.decimal128(38, 9)
    name = _DUCKDB_NAMES.get(pg_type, pg_type.sql_name.upper())
    return SCALAR_TYPES.get(name, SCALAR_TYPES["VARCHAR"])
