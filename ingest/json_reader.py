"""Reads JSON Lines, a top-level array, or one or more documents of any layout.

Each document is a row: whole, for a flex table, or else with a column for each of its keys.
"""

import codecs
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NoReturn, TypeVar

import numpy as np
import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.steps import Path, parse_path, path_text
from stylobate.format.types import JSON, VARCHAR, VARIANT, conform
from stylobate.format.variant.buffers import Integers, valid_mask
from stylobate.format.variant.parsed import Parsed
from stylobate.format.variant.tape import Tape, parse
from stylobate.format.variant.tokeniser import ARRAY, OBJECT
from stylobate.format.variant.values import Profile
from stylobate.ingest.json_keys import check_key_count, key_columns, key_profiles
from stylobate.ingest.json_spans import Spans, Splitter, is_whole_container
from stylobate.ingest.pipeline import run_jobs
from stylobate.ingest.reader import DOCUMENT_COLUMN, Chunk, Fault, Piece, Reader, untyped_field
from stylobate.runtime.lazy import lazy
from stylobate.scan.request import TRUE, Predicate
from stylobate.scan.variant_casts import natural_type

Outcome = TypeVar("Outcome")

_HEAD_BYTES = 1 << 20
_RECORD_BYTES_MAX = 1 << 16  # Of a bad line, kept for the table of rejects.


@dataclass(frozen=True, slots=True)
class _Parsed(Chunk):
    """While the chunk is held, `parse` finds its tape, so keys are read with no second pass."""

    tape: Tape | None = None


@dataclass(frozen=True, slots=True)
class _Documents:
    """One for each root of the tape. A root of 0 stands for a line that is blank or has a fault."""

    spans: Spans
    tape: Tape
    lines: Integers
    faults: Sequence[Fault] = ()

    def canonical(self) -> Tape:
        return self.tape if self.tape.is_canonical else parse(self.tape.canonical_text())


class JsonReader(Reader):
    @lazy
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

    @lazy
    def schema(self) -> pa.Schema:
        if self._document_column is not None:
            return pa.schema([(self._document_column, VARIANT)])
        known = {field.name.lower(): field.type for field in self.request.table or ()}
        return pa.schema(
            _key_field(key, profile, known.get(key.lower())) for key, profile in self._keys.items()
        )

    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        name = self._document_column
        if name is None:
            return self._jobs(partial(self._as_columns, self.fields_at(columns)))
        return self._jobs(partial(self._as_documents, name), packed=True)

    @lazy
    def _records(self) -> Path:
        path = parse_path((self.options.records or "").removeprefix("$"))
        if path is None:
            raise InputError(f'records "{self.options.records}" is not a path such as a.b[0].c')
        return path

    @lazy
    def _document_column(self) -> str | None:
        """A table's only column takes whole documents too, unless that is their only key."""
        table = self.request.table
        if table is None or DOCUMENT_COLUMN in table.names:
            return DOCUMENT_COLUMN
        if len(table) != 1 or table.types[0] not in (VARIANT, JSON):
            return None
        tapes = (job() for job in self._jobs(_Documents.canonical))
        keys = next((Parsed(tape, tape.roots).keys() for tape in tapes), [])
        name: str = table.names[0]
        return None if [key.lower() for key in keys] == [name.lower()] else name

    @lazy
    def _keys(self) -> dict[str, Profile]:
        """Every top-level key, from a first pass over the whole file."""
        profiles: dict[str, Profile] = {}
        jobs = self._jobs(lambda documents: key_profiles(documents.canonical()))
        with closing(jobs), closing(run_jobs(jobs, self.source.size_bytes)) as outcomes:
            for found in outcomes:
                for key, profile in found.items():
                    profiles[key] = profiles.get(key, Profile()) | profile
                check_key_count(len(profiles))
        return profiles

    def _jobs(
        self, use: Callable[[_Documents], Outcome], packed: bool = False
    ) -> Generator[Callable[[], Outcome], None, None]:
        start = self.request.start
        read = self._read_lines if self.resumes else self._read_values

        def run(spans: Spans) -> Outcome:
            return use(read(spans, packed))

        with self.source.open(start.offset, self._encoding) as stream:
            try:
                splitter = Splitter(stream, self.source.name, start)
                if self.resumes:
                    found = splitter.lines(self.request.growing)
                else:
                    found = splitter.values(self._records)
                yield from (partial(run, spans) for spans in found)
            except InputError as error:
                # In its turn, since it may be only the echo of a fault in an earlier piece.
                yield partial(_fail, error)

    def _read_values(self, spans: Spans, packed: bool) -> _Documents:
        """Here a fault is fatal, as the documents after it cannot be told apart."""
        return _Documents(spans, spans.valid_tape(self.source.name, packed), spans.lines)

    def _read_lines(self, spans: Spans, packed: bool) -> _Documents:
        (tape, invalid), faults = spans.tokenise(packed), []
        for fault in invalid:
            record = spans.block.text[spans.starts[fault.document] : spans.ends[fault.document]]
            if (record > ord(" ")).any():
                line, column = spans.block.locate(fault.position)
                text = record[:_RECORD_BYTES_MAX].tobytes().decode(errors="replace")
                faults.append(Fault(line, str(fault.error(f"column {column}")), record=text))
        documents = _Documents(spans, tape, spans.lines, faults)
        return self._records_in(documents) if self._records else documents

    def _records_in(self, documents: _Documents) -> _Documents:
        tape, lines = documents.canonical(), documents.lines
        arrays = tape.follow(tape.roots, self._records)
        lacking = lines[(tape.kinds(arrays) != ARRAY) & (tape.roots > 0)]
        faults = _with_faults(
            documents, lacking, f"there is no array at {path_text(self._records)}"
        )
        offsets, elements, _ = tape.children(arrays, ARRAY)
        records = parse(Parsed(tape, elements).json())
        return _Documents(documents.spans, records, np.repeat(lines, np.diff(offsets)), faults)

    def _as_documents(self, name: str, documents: _Documents) -> Chunk:
        spans, tape, lines = documents.spans, documents.tape, documents.lines
        texts = tape.canonical_text()
        if texts.null_count:
            texts, lines = texts.drop_null(), lines[valid_mask(texts)]
        rows = pa.table({name: conform(texts, VARIANT)})
        return _Parsed(rows, lines, documents.faults, spans.end, self._progress(spans), tape=tape)

    def _as_columns(self, fields: pa.Schema, documents: _Documents) -> Chunk:
        spans, tape, lines = documents.spans, documents.canonical(), documents.lines
        is_object = tape.kinds(tape.roots) == OBJECT
        reason = "the document is not an object, so it has no keys to match with columns"
        faults = _with_faults(documents, lines[~is_object & (tape.roots > 0)], reason)
        rows = key_columns(tape, tape.roots[is_object], fields)
        return Chunk(rows, lines[is_object], faults, spans.end, self._progress(spans))

    def _progress(self, spans: Spans) -> float:
        """Too high for a compressed file, whose full size is not known."""
        return min(1.0, (spans.block.offset + len(spans.block.text)) / self.source.size_bytes)


def _is_whole(line: bytes) -> bool:
    return is_whole_container(np.frombuffer(line, np.uint8))


def _fail(error: InputError) -> NoReturn:
    raise error


def _with_faults(documents: _Documents, lines: Integers, reason: str) -> list[Fault]:
    added = (Fault(line, reason) for line in lines.tolist())
    return sorted([*documents.faults, *added], key=attrgetter("line"))


def _key_field(key: str, profile: Profile, column_type: pa.DataType | None) -> pa.Field:
    if column_type is None:
        return pa.field(key, natural_type(profile))
    if column_type in (VARIANT, JSON) or pa.types.is_nested(column_type):
        return pa.field(key, VARIANT)
    is_exact = natural_type(profile) == column_type != VARCHAR
    return pa.field(key, column_type) if is_exact else untyped_field(key)
