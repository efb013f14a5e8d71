"""Intervals on their way out of DuckDB, which lets more than 292 years of hours wrap in Arrow."""

import pyarrow as pa

from stylobate.client.quoting import quote_name, quote_text
from stylobate.format.types import INTERVAL, is_list

_HOURS_MAX = (1 << 63) // (3600 * 10**9)


def holds_interval(type_: pa.DataType) -> bool:
    inner = (type_.field(at).type for at in range(type_.num_fields))
    return type_ == INTERVAL or any(map(holds_interval, inner))


def fitted(sql: str, type_: pa.DataType) -> str:
    """An equal value that Arrow can hold: each long interval in it has days for its hours."""
    if not holds_interval(type_):
        return sql
    if type_ == INTERVAL:
        days = f"(hour({sql}) // 24)"
        moved = f"{sql} - to_hours({days} * 24) + to_days({days}::INTEGER)"
        return f"CASE WHEN abs(hour({sql})) < {_HOURS_MAX} THEN {sql} ELSE {moved} END"
    if pa.types.is_map(type_):
        return f"map_from_entries({fitted(f'map_entries({sql})', pa.list_(type_.field(0)))})"
    if is_list(type_):
        return f"list_transform({sql}, lambda element: {fitted('element', type_.value_type)})"
    if pa.types.is_struct(type_):
        members = (
            f"{quote_name(field.name)} := {fitted(f'struct_extract_at({sql}, {at})', field.type)}"
            for at, field in enumerate(type_, 1)
        )
        return f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({', '.join(members)}) END"
    choices = (
        f"WHEN union_tag({sql})::VARCHAR = {quote_text(field.name)} THEN union_value("
        f"{quote_name(field.name)} := "
        f"{fitted(f'union_extract({sql}, {quote_text(field.name)})', field.type)})"
        for field in type_
    )
    return f"CASE {' '.join(choices)} ELSE {sql} END"
