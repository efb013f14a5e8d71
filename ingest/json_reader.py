"""Reads JSON Lines, a top-level array, or one or more documents of any layout.

Each document is a row: whole, for a flex table, or else with a column for each of its keys.
"""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from stylobate.errors import InputError, LimitError
from stylobate.format.ordinals import contiguous
from stylobate.format.steps import Path, parse_path, path_text
from stylobate.format.types import JSON, VARCHAR, VARIANT, conform
from stylobate.format.variant.buffers import valid_mask
from stylobate.format.variant.parsed import Parsed
from stylobate.format.variant.tape import Tape, Tokens, parse
from stylobate.format.variant.tokeniser import ARRAY, OBJECT
from stylobate.format.variant.values import Profile
from stylobate.ingest.json_spans import Spans, Splitter, is_whole_container
from stylobate.ingest.reader import DOCUMENT_COLUMN, Chunk, Fault, Piece, Reader, untyped_field
from stylobate.scan.request import TRUE, Predicate
from stylobate.scan.variant_casts import cast_values, natural_type

KEY_COLUMNS_MAX = 1600
_HEAD_BYTES = 1 << 20
_RECORD_BYTES_MAX = 1 << 16  # Of a bad line, kept for the table of rejects.


@dataclass(frozen=True, slots=True)
class _Parsed(Chunk):
    """While the chunk is held, `parse` finds its tape, so keys are read with no second pass."""

    tape: Tape | None = None


class JsonReader(Reader):
    @cached_property
    def resumes(self) -> bool:
        """Whether each line is a document. The second line decides if the first is damaged."""
        if self.request.start.offset:
            return True
        head = self.source.head(_HEAD_BYTES, self._encoding).removeprefix(codecs.BOM_UTF8)
        first, _, rest = head.lstrip().partition(b"\n")
        if first.startswith(b"["):
            return bool(rest.strip()) and _is_whole(first)
        is_started = self.request.growing and b"\n" not in head and len(head) < _HEAD_BYTES - 3
        second = rest.partition(b"\n")[0]
        is_unindented = second.startswith(b"{") and not first.rstrip().endswith((b"[", b":"))
        return is_started or _is_whole(first) or (is_unindented and _is_whole(second))

    @cached_property
    def schema(self) -> pa.Schema:
        if self._document_column is not None:
            return pa.schema([(self._document_column, VARIANT)])
        known = {field.name.lower(): field.type for field in self.request.table or ()}
        return pa.schema(
            _key_field(key, profile, known.get(key.lower())) for key, profile in self._keys.items()
        )

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        fields = pa.schema([self.schema.field(position) for position in columns])
        for read in self._document_pieces():
            yield read if self._document_column else partial(_key_columns, read, fields)

    @cached_property
    def _encoding(self) -> str | None:
        return self.source.text_encoding(self.options.encoding)

    @cached_property
    def _records(self) -> Path:
        path = parse_path((self.options.records or "").removeprefix("$"))
        if path is None:
            raise InputError(f'records "{self.options.records}" is not a path such as a.b[0].c')
        return path

    @cached_property
    def _document_column(self) -> str | None:
        """A table's only column takes whole documents too, unless that is their only key."""
        table = self.request.table
        if table is None or DOCUMENT_COLUMN in table.names:
            return DOCUMENT_COLUMN
        if len(table) != 1 or table.types[0] not in (VARIANT, JSON):
            return None
        keys = next((Parsed(tape, tape.roots).keys() for tape in self._tapes()), [])
        name: str = table.names[0]
        return None if [key.lower() for key in keys] == [name.lower()] else name

    @cached_property
    def _keys(self) -> dict[str, Profile]:
        """Every top-level key, from a first pass over the whole file."""
        profiles: dict[str, Profile] = {}
        for tape in self._tapes():
            keys = Parsed(tape, tape.roots).keys()
            if len(profiles.keys() | keys) > KEY_COLUMNS_MAX:
                raise LimitError(
                    f"{self.source.name} has more than {KEY_COLUMNS_MAX} different top-level keys; "
                    "load it into a flex table"
                )
            for key, values in zip(keys, _members(tape, keys), strict=True):
                profiles[key] = profiles.get(key, Profile()) | Parsed(tape, values).profile()
        return profiles

    def _tapes(self) -> Iterator[Tape]:
        for read in self._document_pieces(DOCUMENT_COLUMN):
            yield _tape_of(read())

    def _document_pieces(self, name: str | None = None) -> Iterator[Piece]:
        name = name or self._document_column or DOCUMENT_COLUMN
        start = self.request.start
        with self.source.open(start.offset, self._encoding) as stream:
            try:
                splitter = Splitter(stream, self.source.name, start)
                if self.resumes:
                    for spans in splitter.lines(self.request.growing):
                        yield partial(self._read_lines, spans, name)
                else:
                    for spans in splitter.values(self._records):
                        yield partial(self._read_values, spans, name)
            except InputError as error:
                # In its turn, since it may be only the echo of a fault in an earlier piece.
                yield partial(_fail, error)

    def _read_values(self, spans: Spans, name: str) -> Chunk:
        """Here a fault is fatal, as the documents after it cannot be told apart."""
        tape = spans.valid_tape(self.source.name)
        rows = _documents_table(name, tape.canonical_text())
        return _Parsed(
            rows, spans.block.lines_at(spans.starts), (), None, self._progress(spans), tape
        )

    def _read_lines(self, spans: Spans, name: str) -> Chunk:
        (tape, invalid), faults = spans.tokenise(), []
        for fault in invalid:
            record = spans.block.text[spans.starts[fault.document] : spans.ends[fault.document]]
            if (record > ord(" ")).any():
                line, column = spans.block.locate(fault.position)
                text = record[:_RECORD_BYTES_MAX].tobytes().decode(errors="replace")
                faults.append(Fault(line, str(fault.error(f"column {column}")), record=text))
        documents, lines = tape.canonical_text(), spans.block.lines_at(spans.starts)
        if documents.null_count:
            documents, lines = documents.drop_null(), lines[valid_mask(documents)]
        if self._records:
            tape = parse(documents)
            arrays = tape.follow(tape.roots, self._records)
            reason = f"there is no array at {path_text(self._records)}"
            faults += [Fault(int(line), reason) for line in lines[tape.kinds(arrays) != ARRAY]]
            offsets, elements, _ = tape.children(arrays, ARRAY)
            documents, lines = Parsed(tape, elements).json(), np.repeat(lines, np.diff(offsets))
        rows = _documents_table(name, documents)
        return _Parsed(rows, lines, faults, spans.end, self._progress(spans), tape)

    def _progress(self, spans: Spans) -> float:
        """Too high for a compressed file, whose full size is not known."""
        return min(1.0, (spans.block.offset + len(spans.block.text)) / self.source.size_bytes)


def _is_whole(line: bytes) -> bool:
    return is_whole_container(np.frombuffer(line, np.uint8))


def _fail(error: InputError) -> Chunk:
    raise error


def _documents_table(name: str, documents: pa.Array) -> pa.Table:
    return pa.table({name: conform(documents, VARIANT)})


def _tape_of(chunk: Chunk) -> Tape:
    return parse(contiguous(chunk.rows.column(0)).storage)


def _members(tape: Tape, keys: list[str]) -> Sequence[Tokens]:
    return list(tape.fields(tape.children(tape.roots, OBJECT), keys)[1])


def _key_field(key: str, profile: Profile, column_type: pa.DataType | None) -> pa.Field:
    if column_type is None:
        return pa.field(key, natural_type(profile))
    if column_type in (VARIANT, JSON) or pa.types.is_nested(column_type):
        return pa.field(key, VARIANT)
    is_exact = natural_type(profile) == column_type != VARCHAR
    return pa.field(key, column_type) if is_exact else untyped_field(key)


def _key_columns(read: Piece, fields: pa.Schema) -> Chunk:
    chunk = read()
    assert chunk.lines is not None
    tape = _tape_of(chunk)
    is_object = tape.kinds(tape.roots) == OBJECT
    reason = "the document is not an object, so it has no keys to match with columns"
    faults = [*chunk.faults, *(Fault(int(line), reason) for line in chunk.lines[~is_object])]
    columns = [
        cast_values(Parsed(tape, values[is_object]), type_)
        for values, type_ in zip(_members(tape, fields.names), fields.types, strict=True)
    ]
    lines = chunk.lines[is_object]
    # A table with no columns keeps its length only by having had one.
    rows = pa.table(columns, schema=fields) if columns else pa.table({"": lines}).select([])
    return Chunk(rows, lines, sorted(faults, key=lambda f: f.line), chunk.end, chunk.progress)
