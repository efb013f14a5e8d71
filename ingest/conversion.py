"""Turns one chunk of a file into typed rows, and the rows that do not fit into faults."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.catalog.definitions import TableDef
from stylobate.format.ordinals import contiguous
from stylobate.format.types import VARCHAR, sql_name
from stylobate.ingest.casting import cast_exactly
from stylobate.ingest.columns import LoadColumn
from stylobate.ingest.reader import CODED_TEXT, Chunk, Fault
from stylobate.ingest.text_numbers import is_number
from stylobate.ingest.text_values import TextRules, present, read_text

_DAY_AND_MONTH = re.compile(r"\s*\d\d?[/-]\d\d?[/-]\d\d.*")
_NANOSECONDS = re.compile(r":\d\d\.\d{7}")
_WITH_COMMAS = re.compile(r"\s*[+-]?[\d.]+,[\d.,]+\s*")


@dataclass(frozen=True, slots=True)
class Misfit:
    """The rows of a chunk whose value in one column is refused."""

    index: int  # Of the column, in the chunk.
    rows: pa.Array
    reason: str | None = None  # None: the value is not of the column's type.


def convert_chunk(
    chunk: Chunk,
    columns: Sequence[LoadColumn],
    untyped: Sequence[bool],
    rules: TextRules,
    table: TableDef | None,
    keeps_codes: bool,
) -> tuple[pa.Table, list[Misfit]]:
    """All of the chunk's rows. One that is among the misfits holds no meaningful value."""
    arrays, misfits = [], []
    for index, (column, given) in enumerate(zip(columns, chunk.rows.columns, strict=True)):
        values = contiguous(given)
        if keeps_codes and values.type == CODED_TEXT and column.final_type == VARCHAR:
            bad = None
        elif not untyped[index]:
            converted = cast_exactly(values, column.final_type, rules)
            values, bad = converted.values, converted.bad
        elif column.reading.type == pa.null():
            bad = present(values, rules).is_valid()
        else:
            converted = read_text(values, column.reading, rules)
            values, bad = converted.values, converted.bad
        arrays.append(values)
        if bad is not None and bad.true_count:
            misfits.append(Misfit(index, bad))
        if table is not None:
            misfits += _violations(index, column, values, table)
    if not columns:
        return chunk.rows, []
    return pa.table(arrays, [column.name for column in columns]), misfits


def _violations(
    index: int, column: LoadColumn, values: pa.Array, table: TableDef
) -> Iterator[Misfit]:
    """The store checks these too, but it cannot name a line or set a row aside."""
    if (defined := table.find_column(column.name)) is None:
        return
    if values.null_count and defined.id in table.not_null_ids:
        yield Misfit(index, values.is_null(), "is missing, but the column is NOT NULL")
    if defined.max_length is not None:
        too_long = pc.greater(pc.utf8_length(values), defined.max_length).fill_null(False)
        if too_long.true_count:
            yield Misfit(index, too_long, f"is longer than VARCHAR({defined.max_length})")


def refused_rows(misfits: Sequence[Misfit]) -> pa.Array:
    return reduce(pc.or_, (misfit.rows for misfit in misfits))


def faults_of(
    chunk: Chunk, columns: Sequence[LoadColumn], misfits: Sequence[Misfit], rows_before: int
) -> Iterator[Fault]:
    """One fault for each refused row, in order."""
    for row in pc.indices_nonzero(refused_rows(misfits)).to_pylist() if misfits else ():
        misfit = next(misfit for misfit in misfits if misfit.rows[row].as_py())
        column = columns[misfit.index]
        texts = [_as_text(values[row]) for values in chunk.rows.columns]
        value = texts[misfit.index]
        record = {other.name: text for other, text in zip(columns, texts, strict=True)}
        yield Fault(
            rows_before + row + 1 if chunk.lines is None else int(chunk.lines[row]),
            misfit.reason or _wrong_type(value or "", column.final_type),
            column.name,
            value,
            json.dumps(record, ensure_ascii=False),
        )


def _as_text(value: pa.Scalar) -> str | None:
    if not value.is_valid:
        return None
    return str(value.cast(VARCHAR) if pa.types.is_timestamp(value.type) else value)


def _wrong_type(value: str, type_: pa.DataType) -> str:
    reason = f"does not fit {sql_name(type_)}"
    if pa.types.is_temporal(type_) and _DAY_AND_MONTH.fullmatch(value):
        return f"{reason}; if it is a date, give --date-order dmy or mdy"
    if pa.types.is_timestamp(type_) and _NANOSECONDS.search(value):
        return f"{reason}; a TIMESTAMP_NS column keeps nanoseconds"
    if is_number(type_) and _WITH_COMMAS.fullmatch(value):
        return f"{reason}; if it is a number, give --decimal , or --decimal ."
    return reason
