"""COPY's text format: a line per row, a delimiter between fields, and backslash escapes."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stylobate.errors import InputError, LimitError
from stylobate.format.ordinals import contiguous
from stylobate.format.types import BLOB, VARCHAR
from stylobate.format.variant.buffers import text_buffers
from stylobate.query.postgres import columns
from stylobate.query.postgres import types as pg
from stylobate.query.postgres.lines import ESCAPED, Field, Quoting, lines
from stylobate.query.postgres.parse_values import duckdb_era, parse_text
from stylobate.query.postgres.rows import Rows
from stylobate.query.postgres.text_values import to_text
from stylobate.query.tokens import ESCAPE, escaped_byte

ROW_BYTES_MAX = 256 << 20
BLOCK_BYTES = 4 << 20

_BAD_FORMAT = "22P04"
_ESCAPES = {"\\": "\\", "\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f", "\v": "v"}
_UNESCAPED = {letter.encode(): character.encode() for character, letter in _ESCAPES.items()}
_END_MARK = re.compile(rb"(?:^|(?<=\n))\\\.\r?\n?\Z")


def encode(batch: pa.RecordBatch, time_zone: str, delimiter: str = "\t", null: str = "\\N") -> Rows:
    letters = {delimiter: delimiter, **_ESCAPES}
    fields: list[Field] = []
    for texts in columns.each_column(lambda column: to_text(column, time_zone), batch):
        before = delimiter if fields else ""
        fields.append(Field(texts, ESCAPED, before, before + null))
    return Rows(lines(fields, Quoting(tuple((c, "\\" + letter) for c, letter in letters.items()))))


def blocks(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Whole lines, which can be decoded side by side, and how many lines come before them."""
    line_count = 0
    for block in _whole_lines(chunks):
        yield line_count, block
        line_count += _count(block, b"\n")


def decode(
    block: bytes, line_count: int, types: Sequence[pa.DataType], delimiter: str, null: str
) -> pa.Table:
    """Columns that DuckDB can cast to `types`: text, but for binary values and arrays."""
    fields = _split(block, len(types), delimiter, null, line_count)
    typed = map(castable, map(_unescaped, map(contiguous, fields.columns)), types)
    return pa.table(list(typed), fields.column_names)


def _count(block: bytes, character: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for chunk in chunks:
        if len(pending) >= BLOCK_BYTES and (end := _last_line_end(pending)):
            yield from _without_end_mark(bytes(memoryview(pending)[:end]))
            del pending[:end]
        if len(pending) > ROW_BYTES_MAX:
            raise LimitError(f"a line of COPY data is longer than {ROW_BYTES_MAX >> 20} MB")
        pending += chunk
    yield from _without_end_mark(bytes(pending))


def _last_line_end(data: bytearray) -> int:
    """Just after a line feed that is surely not escaped, or 0."""
    end = data.rfind(b"\n")
    while end > 0 and _ends_in_escape(data, end):
        end = data.rfind(b"\n", 0, end)
    return end + 1


def _ends_in_escape(data: bytearray, end: int) -> bool:
    start = end
    while start and data[start - 1] == ord("\\"):
        start -= 1
    return (end - start) % 2 == 1


def _without_end_mark(block: bytes) -> Iterator[bytes]:
    mark = _END_MARK.search(block, max(len(block) - 4, 0))
    if block := block[: mark.start()] if mark else block:
        yield block


def _split(block: bytes, column_count: int, delimiter: str, null: str, line_count: int) -> pa.Table:
    separators = [delimiter.encode(), b"\n"]
    data = np.frombuffer(block, np.uint8)
    if np.isin(data[1:][data[:-1] == ord("\\")], list(map(ord, separators))).any():
        block = ESCAPE.sub(lambda m: b"\\%03o" % ord(m[3]) if m[3] in separators else m[0], block)
    if not block.endswith(b"\n"):
        block += b"\n"
    names = [f"f{index}" for index in range(column_count)]
    try:
        fields = pyarrow.csv.read_csv(
            pa.py_buffer(block),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(block), use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, quote_char=False, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, VARCHAR),
                null_values=[null],
                strings_can_be_null=True,
                check_utf8=bool(data.max() > 127),
            ),
        )
    except pa.ArrowInvalid:
        fields = None
    # Arrow takes an empty line for a row of empty fields, which shows in the delimiters.
    if fields is None or _count(block, separators[0]) != fields.num_rows * (column_count - 1):
        raise _first_fault(block, column_count, separators[0], line_count)
    return fields


def _first_fault(block: bytes, column_count: int, delimiter: bytes, line_count: int) -> InputError:
    for number, line in enumerate(block.splitlines(), line_count + 1):
        if (found := line.count(delimiter) + 1) != column_count:
            message = f"line {number} of the COPY data has {found} fields, not {column_count}"
            return InputError(message, _BAD_FORMAT)
        if line.decode(errors="ignore").encode() != line:
            return InputError(f"line {number} of the COPY data is not UTF-8", "22021")
    return InputError("the COPY data is not in the text format", _BAD_FORMAT)


def _unescaped(text: pa.Array) -> pa.Array:
    if not (text_buffers(text)[0] == ord("\\")).any():
        return text
    return columns.patched(text, pc.match_substring(text, "\\"), text, _unescape)


def _unescape(text: str) -> str:
    try:
        return ESCAPE.sub(lambda found: escaped_byte(found, _UNESCAPED), text.encode()).decode()
    except UnicodeDecodeError:
        raise InputError(f'the COPY value "{text[:80]}" is not UTF-8', "22021") from None


def castable(text: pa.Array, type_: pa.DataType) -> pa.Array:
    pg_type = pg.pg_type_of(type_)
    if pg_type in (pg.DATE, pg.TIMESTAMP, pg.TIMESTAMPTZ):
        return columns.patched(text, pc.ends_with(text, " BC"), text, duckdb_era)
    if pg_type is pg.BYTEA:
        parsed_type = BLOB
    elif pg_type.element is pg.BYTEA:
        parsed_type = pa.list_(BLOB)
    elif pg_type.element:
        parsed_type, pg_type = pa.list_(VARCHAR), pg.BY_OID[pg.TEXT.array_oid]
    else:
        return text
    values = [None if item is None else parse_text(item, pg_type) for item in text.to_pylist()]
    try:
        return pa.array(values, parsed_type)
    except pa.ArrowException:
        raise InputError("an array in the COPY data has more than one dimension", "22P02") from None
