"""Reads delimited text, as untyped columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.errors import LimitError
from stylobate.format.ordinals import Mask, from_buffers
from stylobate.format.types import VARCHAR
from stylobate.ingest.arrays import only_where
from stylobate.ingest.csv_blocks import RECORD_BYTES_MAX, Block, cut_blocks
from stylobate.ingest.csv_fields import split_fields
from stylobate.ingest.csv_layout import NOT_UTF8, Layout, find_layout
from stylobate.ingest.file_names import options_in_name
from stylobate.ingest.reader import Chunk, Fault, Piece, Reader, untyped_field
from stylobate.ingest.spelling import Spelling, possible_spellings
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import TRUE, Predicate

_HEAD_BYTES = 64 << 10
_HEAD_LINES = 20
_SAMPLE_BYTES_MAX = 16 << 20
_EMPTY_LINES_MAX = 100_000
_BLOCK_BYTES = 4 << 20
_ASCII_MAX = 127
_MISQUOTED = "text follows a closing quote; if quotes are just text in this file, give --quote ''"


class CsvReader(Reader):
    @lazy
    def _layout(self) -> Layout:
        """From a head that grows until it has a sample of lines, and a whole record among them."""
        size, skip = _HEAD_BYTES, self.options.skip or 0
        while len(head := self.source.head(size, self._encoding)) == size:
            line_count = (head.count(b"\n") + head.count(b"\r")) // 2 - skip  # At the least.
            has_sample = line_count > _HEAD_LINES or size >= _SAMPLE_BYTES_MAX
            if has_sample and (layout := self._layout_of(head, is_whole=False)).width:
                return layout
            if line_count > _EMPTY_LINES_MAX:
                raise LimitError(f"it starts with more than {_EMPTY_LINES_MAX:,} empty rows")
            if size >= RECORD_BYTES_MAX:
                raise LimitError(f"its first record does not end within {size >> 20} MB")
            size *= 4
        return self._layout_of(head, is_whole=not self.request.growing)

    def _layout_of(self, head: bytes, is_whole: bool) -> Layout:
        if not is_whole:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        table, options = self.request.table, self.options
        if options.delimiter is None:
            options = replace(options, delimiter=_named_delimiter(self.source.name, head))
        return find_layout(head, is_whole, options, None if table is None else table.names)

    @lazy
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
        if not len(columns) < len(layout.names) == layout.width or layout.is_spaced:
            return None
        positions = sorted({0, *columns})  # The first is the likeliest to show that none is empty.
        chunk = self._split(block, positions)
        if _filled_rows(chunk.rows) is not None:
            return None
        return replace(chunk, rows=chunk.rows.select(list(map(str, columns))))

    def _parse_all(self, block: Block, columns: Sequence[int]) -> Chunk:
        chunk = self._split(block, range(self._layout.width))
        if self._layout.is_spaced:
            first, *others = chunk.rows.columns
            unspaced = [first, *map(self._without_space, others)]
            chunk = replace(chunk, rows=pa.table(unspaced, chunk.rows.column_names))
        chunk = self._without_overflow(chunk)
        # Where NULL has a mark, bare delimiters are empty texts, and a row of marks is meant.
        skips_empty = self._layout.width > 1 and not (self.options.literal or self.options.null)
        if skips_empty and (filled := _filled_rows(chunk.rows)) is not None:
            chunk = replace(chunk.keeping(filled), empty_rows=int((~filled).sum()))
        return replace(chunk, rows=chunk.rows.select(columns))

    def _split(self, block: Block, positions: Sequence[int]) -> Chunk:
        layout, is_literal = self._layout, self.options.literal
        misquoted = [] if is_literal else np.flatnonzero(block.misquoted).tolist()
        reasons = dict.fromkeys(misquoted, _MISQUOTED)
        reasons |= dict.fromkeys(_not_utf8(block), NOT_UTF8)
        records = np.delete(np.arange(len(block.starts)), list(reasons)) if reasons else slice(None)
        null = self.options.null or ""
        fields = split_fields(block.text, block.starts[records], layout, positions, null)
        lines, fits = block.lines[records], fields.counts == layout.width
        if not fits.all():
            misfits = np.arange(len(block.starts))[records][~fits].tolist()
            for index, count in zip(misfits, fields.counts[~fits], strict=True):
                if is_literal or block.record(index).strip(f"{layout.delimiter} \t".encode()):
                    reasons[index] = f"expected {layout.width} fields, found {count}"
            lines = lines[fits]
        faults = [
            Fault(int(block.lines[index]), reason, record=_shown(block.record(index)))
            for index, reason in reasons.items()
        ]
        return Chunk(pa.table(fields.columns, list(map(str, positions))), lines, faults)

    def _without_space(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        """The space hid the field's start, and so its quotes and its being NULL."""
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


def _not_utf8(block: Block) -> list[int]:
    """The indexes of such records."""
    if block.text.max() <= _ASCII_MAX:
        return []
    with suppress(pa.ArrowInvalid):
        from_buffers(VARCHAR, 1, None, np.array([0, len(block.text)]), block.text).validate(
            full=True
        )
        return []
    records = map(block.record, range(len(block.starts)))
    return [index for index, record in enumerate(records) if _shown(record).encode() != record]


def _shown(record: bytes) -> str:
    return record.decode(errors="backslashreplace")


def _filled_rows(rows: pa.Table) -> Mask | None:
    """None if every row has a value. Spreadsheets save an empty row as a line of delimiters."""
    if not all(column.null_count for column in rows.columns):
        return None
    filled: Mask = reduce(pc.or_, map(pc.is_valid, rows.columns)).to_numpy()
    return None if filled.all() else filled
