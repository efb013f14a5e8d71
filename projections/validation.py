"""Checks that a table's or projection's definition can be honoured."""

import time
from collections import Counter
from collections.abc import Iterable

from stylobate.catalog.definitions import Key, ProjectionDef, TableDef, key_inputs
from stylobate.errors import InputError, LimitError, UnsupportedError, suggest_nearest
from stylobate.format.types import sql_name
from stylobate.format.writer import ENCODING_HINTS
from stylobate.projections.retention import expired
from stylobate.projections.rows import is_flat
from stylobate.scan.run import can_filter

COLUMN_COUNT_MAX = 10_000
ROW_ID_NAME = "__row_id__"  # By which a writing statement's query names the rows to change.


def validate_table(table: TableDef) -> None:
    if not table.columns:
        raise InputError(f'table "{table.name}" must have at least one column', "42P16")
    if len(table.columns) > COLUMN_COUNT_MAX:
        raise LimitError(f"a table has at most {COLUMN_COUNT_MAX} columns", "54011")
    ((name, count),) = Counter(column.name.lower() for column in table.columns).most_common(1)
    if count > 1:
        raise InputError(f'table "{table.name}" already has a column "{name}"', "42701")
    if table.find_column(ROW_ID_NAME):
        raise InputError(f"the column name {ROW_ID_NAME} is reserved", "42939")
    if table.ksafe not in (0, 1):
        raise UnsupportedError(f"KSAFE {table.ksafe} is not supported; use 0 or 1")
    if sum(key.is_primary for key in table.unique_keys) > 1:
        raise InputError(f'table "{table.name}" can have only one primary key', "42P16")
    for key in table.unique_keys:
        _require_flat(table, key.column_ids, "part of a unique key", must_filter=True)
    if table.partition_by is not None:
        _require_flat(table, [table.partition_by], "a partition key")
    if table.retention is not None:
        expired(table, table.retention, time.time())


def column_users(table: TableDef) -> dict[int, str]:
    """By column id, a part of the table's definition that depends on the column."""
    users = {id_: f'constraint "{key.name}"' for key in table.unique_keys for id_ in key.column_ids}
    if table.partition_by is not None:
        users |= dict.fromkeys(key_inputs(table.partition_by), "the partition key")
    if table.retention is not None:
        users[table.retention.column_id] = "the retention rule"
    return users


def validate_change(old: TableDef, new: TableDef) -> None:
    if (old.partition_by, old.ksafe) != (new.partition_by, new.ksafe):
        raise UnsupportedError("a table's PARTITION BY and KSAFE cannot be changed")
    users = column_users(new)
    for column in old.columns:
        kept = new.columns_by_id.get(column.id)
        if kept is None and column.id in users:
            raise InputError(f'cannot drop "{column.name}": {users[column.id]} uses it', "2BP01")
        if kept is not None and not kept.holds_all_of(column):
            raise UnsupportedError(f'the type of "{column.name}" cannot be changed; add a column')
    validate_table(new)


def validate_layout(table: TableDef, layout: ProjectionDef) -> None:
    _require_flat(table, (entry.key for entry in layout.sort_order), "a sort key")
    _require_flat(table, layout.segment_by, "a segmentation key")
    for name in layout.encodings.values():
        if name not in ENCODING_HINTS:
            hint = suggest_nearest(name, ENCODING_HINTS) or f"; use {', '.join(ENCODING_HINTS)}"
            raise InputError(f"there is no encoding {name}{hint}", "42704")


def _require_flat(
    table: TableDef, keys: Iterable[Key], role: str, must_filter: bool = False
) -> None:
    for key in keys:
        type_ = table.key_type(key)
        if not is_flat(type_) or (must_filter and not can_filter(type_)):
            raise UnsupportedError(
                f'"{table.label(key)}" is {sql_name(type_)}, which cannot be {role}'
            )
