"""The rows of INSERT ... VALUES, made without DuckDB where the outcome is beyond doubt.

Each cell is cast to its column's type on its own, as in DuckDB. A value that plainly is of that
type goes straight into an array. Other values are cast by DuckDB a column at a time, and only
true expressions are sent to it as SQL.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from stylobate.catalog.definitions import ColumnDef, TableDef
from stylobate.errors import InputError
from stylobate.format import types
from stylobate.query.select.binding import bind
from stylobate.query.select.run import Rows, run_plain, select
from stylobate.query.statements.literals import exact_array, natural_type, spelled_type
from stylobate.query.tokens import Tokens
from stylobate.query.writing import cast_column, cast_sql, check_width

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


@dataclass(slots=True)
class Computed:
    """A cell that is no plain literal. Where it is simple, its parts say what it is."""

    sql: str
    parameter: int | None = None
    literal: str | None = None
    type: pa.DataType | None = None  # To which the parameter or literal is cast.


DEFAULT = Computed("DEFAULT")
_NOW = Computed("now()")
Cell: TypeAlias = int | float | Decimal | str | Computed | None

_CELL = re.compile(
    r"""\s*+(?:(?P<integer>-?\d{1,38}+)|'(?P<string>(?:[^']++|'')*+)'
    |(?P<decimal>-?\d{1,18}+\.\d{1,20}+)|(?P<double>-?\d{1,18}+(?:\.\d++)?e[+-]?\d\d?)
    |(?P<word>[a-z_]++(?:\(\))?)|\$(?P<parameter>[1-9]\d*+))
    \s*+([,)])""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_NEXT_ROW = re.compile(r"\s*+,\s*+\(")
_TYPED = re.compile(
    r"(?P<before>\w+ *)?(?:'(?P<literal>[^'\\]*)'|\$(?P<parameter>[1-9]\d*))"
    r"(?:::(?P<after>[\w ]+))?"
)
_LITERAL = re.compile(r"'(?:[^']++|'')*+'|(?<![\w\x80-\U0010ffff])[0-9]++")
_OTHER_QUOTING = re.compile(r'["$\\]|--|/\*')
_WORDS: dict[str, Cell] = {
    "null": None, "true": True, "false": False, "default": DEFAULT,
    "now()": _NOW, "current_timestamp": _NOW,
}  # fmt: skip


def parse_rows(tokens: Tokens) -> list[list[Cell]]:
    """Starts after VALUES."""
    rows = []
    while True:
        tokens.expect("(")
        position = tokens.previous_end
        while True:
            row, position = _parse_row(tokens.sql, position)
            rows.append(row)
            if (gap := _NEXT_ROW.match(tokens.sql, position)) is None:
                break
            position = gap.end()
        tokens.move_to(position)
        if not (tokens.accept(",") and tokens.at("(")):
            return rows


def _parse_row(sql: str, position: int) -> tuple[list[Cell], int]:
    """Starts after the opening bracket, and gives the position after the closing one."""
    row: list[Cell] = []
    closer = ","
    while closer == ",":
        match = _CELL.match(sql, position)
        if match is None or (match["word"] and match["word"].lower() not in _WORDS):
            tokens = Tokens(sql, position)
            if row and tokens.accept(")"):  # A comma may end the row.
                return row, tokens.previous_end
            row.append(_computed(tokens.text_until({","})))
            closer, position = tokens.choose(",", ")"), tokens.previous_end
            continue
        integer, string, decimal, double, word, parameter, closer = match.groups()
        position = match.end()
        if integer is not None:
            row.append(int(integer))
        elif string is not None:
            row.append(string.replace("''", "'"))
        elif decimal is not None:
            row.append(Decimal(decimal))
        elif double is not None:
            row.append(float(double))
        elif word is not None:
            row.append(_WORDS[word.lower()])
        else:
            row.append(Computed(f"${parameter}", int(parameter)))
    return row, position


def _computed(sql: str) -> Cell:
    if sql.lower() in _WORDS:
        return _WORDS[sql.lower()]
    match = _TYPED.fullmatch(sql)
    if match is None or bool(match["before"]) == bool(match["after"]):
        return Computed(sql)
    if (type_ := spelled_type(match["before"] or match["after"])) is None:
        return Computed(sql)
    parameter = int(match["parameter"]) if match["parameter"] else None
    return Computed(sql, parameter, match["literal"], type_)


def _shape(sql: str) -> str:
    """The expression with its literals blanked, if they can be told from the rest for sure."""
    if _OTHER_QUOTING.search(sql):
        return sql
    return _LITERAL.sub(lambda literal: "''" if literal[0][0] == "'" else "0", sql)


@lru_cache(maxsize=1024)
def _default_cell(sql: str | None) -> Cell:
    return None if sql is None else _parse_row(sql + ")", 0)[0][0]


def is_constant(sql: str) -> bool:
    """Whether an expression is just a literal or a parameter."""
    if (match := _CELL.fullmatch(sql + ")")) is None:
        return False
    return (match["word"] or "null").lower() in ("null", "true", "false")


def constant_value(execution: Execution, column: ColumnDef, sql: str) -> pa.Array:
    """The one value of an expression that `is_constant`, in the column's type."""
    builder = _Builder(execution, "")
    builder.add(column, _parse_row(sql + ")", 0)[0])
    return builder.finish()[0]


def cells_by_column(
    table: TableDef, columns: Sequence[ColumnDef], rows: Sequence[Sequence[Cell]]
) -> dict[int, Sequence[Cell]]:
    for width in set(map(len, rows)):
        check_width(table, columns, width)
    transposed = zip(*rows, strict=True)
    return {column.id: cells for column, cells in zip(columns, transposed, strict=True)}


def values_batch(
    execution: Execution,
    table: TableDef,
    columns: Sequence[ColumnDef],
    rows: Sequence[Sequence[Cell]],
    ctes: str = "",
) -> pa.RecordBatch:
    """All of the table's columns, with defaults for those that `columns` leaves out."""
    given = cells_by_column(table, columns, rows)
    builder = _Builder(execution, ctes)
    omitted = [DEFAULT] * len(rows)
    for column in table.columns:
        builder.add(column, given.get(column.id, omitted))
    return pa.RecordBatch.from_arrays(builder.finish(), schema=table.arrow_schema)


class _Builder:
    def __init__(self, execution: Execution, ctes: str) -> None:
        self._execution = execution
        self._ctes = ctes
        self._is_utc = execution.settings.time_zone == "UTC"
        self._columns: list[tuple[ColumnDef, Sequence[Any]]] = []
        self._expressions: list[tuple[ColumnDef, list[Any], list[int]]] = []

    def add(self, column: ColumnDef, cells: Sequence[Cell]) -> None:
        if Computed not in set(map(type, cells)):
            self._columns.append((column, cells))
            return
        default = _default_cell(column.default_sql)
        values = [self._value(default if cell is DEFAULT else cell, column) for cell in cells]
        self._columns.append((column, values))
        if pending := [index for index, value in enumerate(values) if type(value) is Computed]:
            self._expressions.append((column, values, pending))

    def _value(self, cell: Cell, column: ColumnDef) -> object:
        """A Python value for the cell, or the cell if DuckDB must work it out."""
        if not isinstance(cell, Computed) or (cell.type is not None and cell.type != column.type):
            return cell
        if cell.parameter is None:
            return cell if cell.literal is None else cell.literal
        value = self._execution.parameters[cell.parameter - 1]
        if value is None or natural_type(value) is not None:
            return value
        return cell if exact_array([value], column.type, self._is_utc) is None else value

    def finish(self) -> list[pa.Array]:
        computed = {} if self._fill_in_now() else self._evaluate()
        return [
            self._array(column, values, computed.get(column.id)) for column, values in self._columns
        ]

    def _fill_in_now(self) -> bool:
        """If all that is left to work out is the time, read it from the clock."""
        now = datetime.now(UTC)
        moments = []
        for column, values, pending in self._expressions:
            is_local = self._is_utc and column.type == pa.timestamp("us")
            is_timestamp = is_local or column.type == types.TIMESTAMPTZ
            if not is_timestamp or any(values[index] is not _NOW for index in pending):
                return False
            moments.append(now.replace(tzinfo=None) if is_local else now)
        for (_, values, pending), moment in zip(self._expressions, moments, strict=True):
            for index in pending:
                values[index] = moment
        return True

    def _evaluate(self) -> dict[int, pa.Array]:
        """One query, which gives a list for each column that has expressions."""
        lists = [
            [cast_sql(values[index].sql, column.type) for index in pending]
            for column, values, pending in self._expressions
        ]
        row = self._select(lists).read_all()
        if len(row) != 1:
            raise InputError("each expression in VALUES must give one value", "42601")
        return {
            column.id: types.conform(values.chunk(0).flatten(), column.type)
            for (column, _, _), values in zip(self._expressions, row.columns, strict=True)
        }

    def _select(self, lists: Sequence[Sequence[str]]) -> Rows:
        """Checking a long text costs more than running it, so check one cell of each shape."""

        def text(lists: Iterable[Iterable[str]]) -> str:
            return f"{self._ctes}SELECT " + ", ".join(f"[{', '.join(cells)}]" for cells in lists)

        whole = text(lists)
        sample = text({_shape(cell): cell for cell in cells}.values() for cells in lists)
        if len(sample) * 2 < len(whole):
            query = bind(self._execution, sample)
            if query.sql == sample and not query.relations:
                return run_plain(self._execution, replace(query, sql=whole))
        return select(self._execution, whole)

    def _array(
        self, column: ColumnDef, values: Sequence[Any], computed: pa.Array | None
    ) -> pa.Array:
        if (array := exact_array(values, column.type, self._is_utc)) is not None:
            return array
        groups: dict[object, list[int]] = {}
        for index, value in enumerate(values):
            groups.setdefault(natural_type(value) or type(value), []).append(index)
        parts = []
        for kind, indices in groups.items():
            group = [values[index] for index in indices]
            part = computed if kind is Computed else exact_array(group, column.type, self._is_utc)
            if part is None:
                part = cast_column(self._execution, pa.array(group, kind), column)
            parts.append(part)
        return pa.concat_arrays(parts).take(np.argsort(np.concatenate(list(groups.values()))))
