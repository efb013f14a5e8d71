"""Reads delimited text, as untyped columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from stylobate.ingest.arrays import only_where
from stylobate.ingest.csv_blocks import Block, cut_blocks
from stylobate.ingest.csv_layout import NOT_UTF8, Layout, find_layout
from stylobate.ingest.file_names import options_in_name
from stylobate.ingest.reader import Chunk, Fault, Piece, Reader, untyped_field
from stylobate.ingest.spelling import Spelling, possible_spellings
from stylobate.scan.request import TRUE, Predicate

_HEAD_BYTES = 64 << 10
_HEAD_BYTES_MAX = 16 << 20
_HEAD_LINES = 20
_BLOCK_BYTES = 4 << 20
_ASCII_MAX = 127
_MISQUOTED = "text follows a closing quote; if quotes are just text in this file, give --quote ''"


class CsvReader(Reader):
    @cached_property
    def _encoding(self) -> str | None:
        return self.source.text_encoding(self.options.encoding)

    @cached_property
    def _layout(self) -> Layout:
        size = _HEAD_BYTES
        lines_wanted = _HEAD_LINES + (self.options.skip or 0)
        while len(head := self.source.head(size, self._encoding)) == size < _HEAD_BYTES_MAX:
            if head.count(b"\n") + head.count(b"\r") > lines_wanted * 2:
                break
            size *= 4
        is_whole = len(head) < size and not self.request.growing
        if not is_whole:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        table, options = self.request.table, self.options
        if options.delimiter is None:
            options = replace(options, delimiter=_named_delimiter(self.source.name, head))
        return find_layout(head, is_whole, options, None if table is None else table.names)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(map(untyped_field, self._layout.names))

    @property
    def resumes(self) -> bool:
        return True

    @property
    def names_columns(self) -> bool:
        return self._layout.named

    @property
    def spellings(self) -> tuple[Spelling, ...]:
        return possible_spellings(self.options, decimal_commas=self._layout.delimiter == ";")

    @property
    def notes(self) -> Sequence[str]:
        if not (title_lines := self._layout.title_lines):
            return ()
        return [f"took what stands above line {title_lines + 1} for a title; --skip 0 loads it"]

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        start = max(self.request.start, self._layout.body, key=lambda position: position.offset)
        size = self.source.size_estimate()
        block_bytes = min(_BLOCK_BYTES, self.request.memory_bytes // 4, max(size + 1, _HEAD_BYTES))
        with self.source.open(start.offset, self._encoding) as stream:
            for block in cut_blocks(stream, start, self._layout, block_bytes, self.request.growing):
                yield partial(self._parse, block, columns, min(1.0, block.end.offset / size))

    def _parse(self, block: Block, columns: Sequence[int], progress: float) -> Chunk:
        chunk = self._parse_some(block, columns) or self._parse_all(block, columns)
        rows = chunk.rows
        if columns:
            rows = rows.rename_columns([self._layout.names[column] for column in columns])
        return replace(chunk, rows=rows, end=block.end, progress=progress)

    def _parse_some(self, block: Block, columns: Sequence[int]) -> Chunk | None:
        """Skip the other columns, unless they might hold a fault or show a row to be empty."""
        layout = self._layout
        if not 0 < len(columns) < len(layout.names) == layout.width or layout.is_spaced:
            return None
        if block.misquoted.any() or block.text.max() > _ASCII_MAX:
            return None
        with suppress(pa.ArrowInvalid):
            rows = self._split(pa.py_buffer(block.text), only=columns)
            if not all(column.null_count for column in rows.columns):
                return Chunk(rows, block.lines)
        return None

    def _parse_all(self, block: Block, columns: Sequence[int]) -> Chunk:
        chunk = None
        if self.options.literal or not block.misquoted.any():
            with suppress(pa.ArrowInvalid):
                chunk = Chunk(self._split(pa.py_buffer(block.text)), block.lines)
        chunk = chunk or self._parse_around_faults(block)
        if self._layout.is_spaced:
            first, *others = chunk.rows.columns
            unspaced = [first, *map(self._without_space, others)]
            chunk = replace(chunk, rows=pa.table(unspaced, chunk.rows.column_names))
        chunk = self._without_overflow(chunk)
        if self._layout.width > 1 and not self.options.literal:
            chunk = _without_empty_rows(chunk)
        return replace(chunk, rows=chunk.rows.select(columns))

    def _split(
        self, text: pa.Buffer, misfits: list[csv.InvalidRow] | None = None, only: Sequence[int] = ()
    ) -> pa.Table:
        def note_misfit(row: csv.InvalidRow) -> str:
            assert misfits is not None
            misfits.append(row)
            return "skip"

        layout = self._layout
        names = [str(position) for position in range(layout.width)]
        if not text.size:
            return pa.schema(map(untyped_field, names)).empty_table()
        return csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(use_threads=False, block_size=text.size + 1, column_names=names),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                quote_char=layout.quote or False,
                escape_char=layout.escape or False,
                newlines_in_values=True,
                ignore_empty_lines=layout.width > 1,
                invalid_row_handler=None if misfits is None else note_misfit,
            ),
            csv.ConvertOptions(
                check_utf8=bool(np.frombuffer(text, np.uint8).max() > _ASCII_MAX),
                include_columns=list(map(str, only)),
                default_column_type=pa.large_string(),
                null_values=[self.options.null or ""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=layout.quotes_all,
            ),
        )

    def _parse_around_faults(self, block: Block) -> Chunk:
        faults = []
        records, lines = [], []
        found = zip(block.records(), block.lines.tolist(), block.misquoted.tolist(), strict=True)
        for record, line, is_misquoted in found:
            text = record.decode(errors="backslashreplace")
            if text.encode() != record:
                faults.append(Fault(line, NOT_UTF8, record=text.rstrip("\r\n")))
            elif is_misquoted and not self.options.literal:
                faults.append(Fault(line, _MISQUOTED, record=text.rstrip("\r\n")))
            else:
                records.append(record)
                lines.append(line)
        misfits: list[csv.InvalidRow] = []
        rows = self._split(pa.py_buffer(b"".join(records)), misfits)
        for row in misfits:
            if self.options.literal or row.text.strip(self._layout.delimiter + " \t"):
                reason = f"expected {row.expected_columns} fields, found {row.actual_columns}"
                faults.append(Fault(lines[row.number - 1], reason, record=row.text))
        kept = np.delete(np.array(lines, np.int64), [row.number - 1 for row in misfits])
        return Chunk(rows, kept, faults)

    def _without_space(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        """The space hid the field's start from Arrow, and so its quotes and its being NULL."""
        quote = self._layout.quote
        bare = pc.replace_substring_regex(texts, "^ ", "", max_replacements=1)
        bare = only_where(pc.not_equal(bare, self.options.null or ""), bare)
        if not quote:
            return bare
        inner = pc.replace_substring(pc.utf8_slice_codeunits(bare, 1, -1), quote * 2, quote)
        is_quoted = pc.and_(pc.starts_with(texts, f" {quote}"), pc.ends_with(texts, quote))
        return pc.if_else(is_quoted, inner, bare)

    def _without_overflow(self, chunk: Chunk) -> Chunk:
        """Set aside rows with a value where the first lines had only trailing delimiters."""
        count = len(self._layout.names)
        for position in range(count, self._layout.width):
            trimmed = pc.utf8_trim_whitespace(chunk.rows.column(position))
            filled = pc.not_equal(trimmed, "").fill_null(False).to_numpy()
            assert chunk.lines is not None
            reason = f"expected {count} fields, found more"
            faults = [Fault(line, reason) for line in chunk.lines[filled].tolist()]
            if faults:
                chunk = replace(chunk.keeping(~filled), faults=[*chunk.faults, *faults])
        return chunk


def _named_delimiter(file_name: str, head: bytes) -> str | None:
    """The one that an extension such as .tsv promises, unless the first line belies it."""
    named = options_in_name(file_name).get("delimiter")
    is_belied = named and named.encode() not in head and re.match(rb"[^\r\n]*[,;|\t]", head)
    return None if is_belied else named


def _without_empty_rows(chunk: Chunk) -> Chunk:
    """Spreadsheets save an empty row as a line of delimiters."""
    if not all(column.null_count for column in chunk.rows.columns):
        return chunk
    return chunk.keeping(reduce(pc.or_, map(pc.is_valid, chunk.rows.columns)).to_numpy())
