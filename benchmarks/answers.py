"""Whether two systems gave the same answer, whatever types each chose for it."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any

import pyarrow as pa

Row = tuple[Any, ...]

# Sums of floats depend on the order of addition. Integers and decimals must be equal.
_FLOAT_TOLERANCE = 1e-9


def difference(found: pa.Table, expected: pa.Table, is_ordered: bool = True) -> str | None:
    """Describe the first difference, or give None."""
    if found.num_rows == expected.num_rows == 0:
        return None  # ClickHouse sends no columns with an empty result.
    if found.shape != expected.shape:
        return f"(rows, columns) are {found.shape}, not {expected.shape}"
    if _are_identical(found, expected, is_ordered):
        return None
    found, expected = _with_times(found, expected), _with_times(expected, found)
    pairs = zip(_rows(found, is_ordered), _rows(expected, is_ordered), strict=True)
    for number, (row, expected_row) in enumerate(pairs, start=1):
        if not all(map(_equal, row, expected_row)):
            return f"row {number} is {row}, not {expected_row}"
    return None


def _are_identical(found: pa.Table, expected: pa.Table, is_ordered: bool) -> bool:
    """A short cut for large answers, which are slow to compare as Python values."""
    names = [str(at) for at in range(found.num_columns)]
    found, expected = found.rename_columns(names), expected.rename_columns(names)
    with suppress(pa.ArrowException):
        if not is_ordered:
            found, expected = found.sort_by("0"), expected.sort_by("0")
        return all(map(pa.ChunkedArray.equals, found.columns, expected.columns))
    return False


def _with_times(table: pa.Table, other: pa.Table) -> pa.Table:
    """ClickHouse exports a DateTime as its number of seconds."""
    for at, (column, beside) in enumerate(zip(table.columns, other.columns, strict=True)):
        if column.type == pa.uint32() and pa.types.is_timestamp(beside.type):
            table = table.set_column(at, "time", column.cast(pa.int64()).cast(pa.timestamp("s")))
    return table


def _rows(table: pa.Table, is_ordered: bool) -> list[Row]:
    rows = list(zip(*(map(_plain, column.to_pylist()) for column in table.columns), strict=True))
    if not is_ordered:
        rows.sort(key=lambda row: [(value is None, value) for value in row])
    return rows


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    return datetime.combine(value, time()) if isinstance(value, date) else value


def _equal(left: Any, right: Any) -> bool:
    if left is None or right is None or float not in (type(left), type(right)):
        return bool(left == right)
    return math.isclose(left, right, rel_tol=_FLOAT_TOLERANCE)
