"""PostgreSQL's own COPY formats, as readers. Fields are the table's columns, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from stylobate.format.ordinals import contiguous
from stylobate.format.types import VARCHAR
from stylobate.ingest.csv_reader import CsvReader
from stylobate.ingest.names import name_key
from stylobate.ingest.reader import Chunk, Piece, Reader, ready, untyped_field
from stylobate.ingest.source import Source
from stylobate.query.postgres import copy_binary, copy_text
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import TRUE, Predicate

_READ_BYTES = 1 << 20
_END_MARKS = (b"\n\\.\n", b"\n\\.\r\n")


def without_end_mark(source: Source) -> Source:
    """Before version 18, psql sends the `\\.` that ends data typed into a script."""
    size_bytes = min(source.size_bytes, max(map(len, _END_MARKS)))
    with source.stored() as file:
        ending = b"\n" + file.read_at(size_bytes, source.size_bytes - size_bytes)
    mark = next((mark for mark in _END_MARKS if ending.endswith(mark)), b"\n")
    return replace(source, size_bytes=source.size_bytes - len(mark) + 1)


class _RowReader(Reader):
    @property
    def names_columns(self) -> bool:
        return False

    @property
    def _types(self) -> list[pa.DataType]:
        assert self.request.table is not None
        return list(self.request.table.types)

    @property
    def _skipped_lines(self) -> int:
        return (self.options.skip or 0) + bool(self.options.header)

    def _bytes(self) -> Iterator[bytes]:
        with self.source.open(encoding=self.options.encoding) as stream:
            left = self._skipped_lines
            while content := stream.read(_READ_BYTES):
                *skipped, content = content.split(b"\n", left)
                if not (left := left - len(skipped)):
                    yield content


class PostgresTextReader(_RowReader):
    @lazy
    def schema(self) -> pa.Schema:
        decoded = (copy_text.castable(pa.array([], VARCHAR), type_).type for type_ in self._types)
        return pa.schema(_field(pa.field(f"f{at}", type_)) for at, type_ in enumerate(decoded))

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        options = self.options
        delimiter, null = options.delimiter or "\t", "\\N" if options.null is None else options.null

        def read(line_count: int, block: bytes) -> Chunk:
            rows = copy_text.decode(block, line_count, self._types, delimiter, null)
            first_line = line_count + 1 + self._skipped_lines
            return Chunk(rows.select(columns), np.arange(first_line, first_line + len(rows)))

        return (partial(read, *numbered) for numbered in copy_text.blocks(self._bytes()))


class PostgresBinaryReader(_RowReader):
    @lazy
    def schema(self) -> pa.Schema:
        """The decoder shows its types with the first batch."""
        first = next(copy_binary.decode(self._bytes(), self._types), None)
        return pa.schema(() if first is None else map(_field, first.schema))

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        line = 1
        for batch in copy_binary.decode(self._bytes(), self._types):
            lines = np.arange(line, line := line + len(batch))
            yield ready(Chunk(pa.Table.from_batches([batch]).select(columns), lines))


class PostgresCsvReader(CsvReader):
    """Like any CSV, but for arrays, which are written {1,2}."""

    @lazy
    def _array_types(self) -> dict[int, pa.DataType]:
        assert self.request.table is not None
        by_name = {name_key(field.name): field.type for field in self.request.table}
        names = self._layout.names if self.names_columns else self.request.table.names
        types = enumerate(by_name.get(name_key(name), VARCHAR) for name in names)
        return {position: type_ for position, type_ in types if pa.types.is_list(type_)}

    @lazy
    def schema(self) -> pa.Schema:
        rows = pa.schema(map(untyped_field, self._layout.names)).empty_table()
        return pa.schema(map(_field, self._with_arrays(rows, range(rows.num_columns)).schema))

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        def read(piece: Piece) -> Chunk:
            chunk = piece()
            return replace(chunk, rows=self._with_arrays(chunk.rows, columns))

        return (partial(read, piece) for piece in super().pieces(columns, predicate))

    def _with_arrays(self, rows: pa.Table, columns: Sequence[int]) -> pa.Table:
        for index, position in enumerate(columns):
            if (type_ := self._array_types.get(position)) is not None:
                arrays = copy_text.castable(contiguous(rows.column(index)), type_)
                rows = rows.set_column(index, rows.column_names[index], arrays)
        return rows


def _field(field: pa.Field) -> pa.Field:
    return untyped_field(field.name) if field.type == VARCHAR else field
