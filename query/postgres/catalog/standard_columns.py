"""information_schema.columns. As a view it joins five tables, which is slow to plan."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.format.types import VARCHAR
from stylobate.query.functions import DATABASE_NAME
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.catalog.objects import Class, ColumnRecords, column_type
from stylobate.query.relations import SystemTable

if TYPE_CHECKING:
    from stylobate.query.execution import Execution

_INTEGER = pa.int32()
_PRECISIONS_AND_SCALES = {
    pg.INT2: (16, 0), pg.INT4: (32, 0), pg.INT8: (64, 0), pg.FLOAT4: (24, None),
    pg.FLOAT8: (53, None),
}  # fmt: skip


def _rows_of(each: Class, execution: Execution) -> Iterator[tuple[object, ...]]:
    for position, column in enumerate(() if each.key else each.columns(execution), 1):
        type_, modifier = column_type(column)
        size = None if modifier == -1 else modifier - pg.MODIFIER_BIAS
        digits = divmod(size, 1 << 16) if type_ is pg.NUMERIC and size else (None, None)
        yield (
            *(DATABASE_NAME, each.schema, each.name, column.name, position, column.default_sql),
            "NO" if each.table and column.id in each.table.not_null_ids else "YES",
            "ARRAY" if type_.element else type_.sql_name,
            size if type_ is pg.VARCHAR else None,
            *_PRECISIONS_AND_SCALES.get(type_, digits),
            *("pg_catalog", type_.name, "NO", "NEVER"),
        )


COLUMNS = SystemTable(
    {
        "table_catalog": VARCHAR, "table_schema": VARCHAR, "table_name": VARCHAR,
        "column_name": VARCHAR, "ordinal_position": _INTEGER, "column_default": VARCHAR,
        "is_nullable": VARCHAR, "data_type": VARCHAR, "character_maximum_length": _INTEGER,
        "numeric_precision": _INTEGER, "numeric_scale": _INTEGER, "udt_schema": VARCHAR,
        "udt_name": VARCHAR, "is_identity": VARCHAR, "is_generated": VARCHAR,
    },
    ColumnRecords(_rows_of),
    is_of_catalog=ColumnRecords.is_of_catalog,
)  # fmt: skip
