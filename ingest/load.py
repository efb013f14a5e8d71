"""Files in, typed rows out: the one path of `load`, COPY, watched folders and external tables.

Types must suit all of the text, yet the usual file should be parsed only once. So a load infers
from the first chunk, and checks every later value as it converts it. At the first that needs
another type it surveys the rest and raises `Replanned`; the caller undoes its work and starts over.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from heapq import merge

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.catalog.definitions import TableDef
from stylobate.errors import InputError, StylobateError
from stylobate.format.ordinals import contiguous
from stylobate.format.types import VARCHAR
from stylobate.ingest.columns import ColumnMatcher, LoadColumn
from stylobate.ingest.conversion import Misfit, convert_chunk, faults_of, refused_rows
from stylobate.ingest.formats import open_reader
from stylobate.ingest.pipeline import run_jobs
from stylobate.ingest.reader import (
    FILE_START,
    Chunk,
    Fault,
    Piece,
    Position,
    Reader,
    ReadRequest,
    SeekingReader,
    is_untyped,
)
from stylobate.ingest.source import Source, UnreadableError
from stylobate.ingest.text_values import Reading, TextRules
from stylobate.runtime.cancel import CancelToken
from stylobate.scan.request import TRUE, Predicate

_OPEN_READERS_MAX = 64


class Replanned(Exception):
    """The rows given so far have the wrong types; `Load.schema` now has better ones."""


@dataclass(eq=False)
class LoadFile:
    """A file, the part of it to load, and how far the load has come."""

    source: Source
    start: Position = FILE_START
    growing: bool = False
    skipped_rows: int = 0  # Loaded before, from a file whose reader cannot start in the middle.
    open_reader: Callable[[Source, ReadRequest], Reader] = open_reader
    width: int = 0
    resumes: bool = True
    end: Position | None = None
    read_rows: int = 0
    loaded_rows: int = 0
    fault_count: int = 0
    empty_rows: int = 0
    notes: Sequence[str] = ()
    columns: Mapping[int, LoadColumn] = field(default_factory=dict)  # By position in the file.


@dataclass(frozen=True, slots=True)
class Loaded:
    file: LoadFile
    rows: pa.Table  # The columns that this file has, named and typed as in `Load.schema`.
    faults: Iterator[Fault]
    progress: float  # Through the file.
    has_lines: bool  # If not, a fault gives the number of its row.


@dataclass(frozen=True, slots=True)
class _Parsed:
    file: LoadFile
    reader: Reader
    columns: Sequence[LoadColumn]
    untyped: Sequence[bool]
    chunk: Chunk
    rows: pa.Table | None = None
    misfits: Sequence[Misfit] = ()
    confirmed: Mapping[int, list[Reading] | None] = field(default_factory=dict)  # In a survey.


Selection = Callable[[LoadFile], tuple[Mapping[int, LoadColumn], Predicate]]


def _everything(file: LoadFile) -> tuple[Mapping[int, LoadColumn], Predicate]:
    return file.columns, TRUE


class Load:
    """Making one reads the files' headers. `table` gives the constraints that rows must meet."""

    def __init__(
        self,
        files: Sequence[LoadFile],
        request: ReadRequest,
        types: Mapping[str, pa.DataType],
        rules: TextRules,
        table: TableDef | None = None,
    ) -> None:
        self.files = files
        self._request, self._rules, self._table = request, rules, table
        self._readers: dict[LoadFile, Reader] = {}
        matcher = ColumnMatcher(request.table, types, request.options)
        for file in files:
            with _naming(file.source):
                reader = self._open(file)
                file.columns, file.notes = matcher.match(reader), reader.notes
                file.width, file.resumes = len(reader.schema), reader.resumes
            if len(files) <= _OPEN_READERS_MAX or not isinstance(reader, SeekingReader):
                self._readers[file] = reader
        self.columns = matcher.finish(rules)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.final_type) for column in self.columns])

    def close(self) -> None:
        """The other readers hold no file, and stay: their schemas may have cost a pass over it."""
        for file, reader in list(self._readers.items()):
            if isinstance(reader, SeekingReader):
                del self._readers[file]
                reader.close()

    def survey(self, cancel: CancelToken, whole: bool) -> None:
        """Choose types from the `whole` text, or else from as little as leaves no doubt."""
        if any(column.text and column.type != VARCHAR for column in self.columns):
            with closing(self._parse(_everything, converts=False, ahead=whole)) as chunks:
                for parsed in chunks:
                    cancel.check()
                    self._observe(parsed, range(len(parsed.columns)))
                    if not whole and len(parsed.chunk.rows) and not self._in_doubt():
                        break
        self._settle()

    def read(
        self, cancel: CancelToken, select: Selection = _everything
    ) -> Generator[Loaded, None, None]:
        """The rows of all files in order, after a `survey`."""
        for file in self.files:
            file.end = None
            file.read_rows = file.loaded_rows = file.fault_count = file.empty_rows = 0
        with closing(self._parse(select, converts=True, ahead=True)) as chunks:
            for parsed in chunks:
                cancel.check()
                wrong = [misfit.index for misfit in parsed.misfits if misfit.reason is None]
                if self._observe(parsed, wrong):
                    break
                yield _accepted(parsed)
            else:
                return
        self.survey(cancel, whole=True)
        raise Replanned

    def _observe(self, parsed: _Parsed, indices: Sequence[int]) -> bool:
        """Whether these columns of the chunk call for another reading."""
        changed = False
        for index in indices:
            column = parsed.columns[index]
            if parsed.untyped[index] and column.text is not None:
                if parsed.confirmed.get(index) == column.text.readings:
                    continue
                texts = contiguous(parsed.chunk.rows.column(index))
                if column.text.observe(texts, parsed.reader.spellings):
                    changed = changed or column.text.readings != [column.reading]
        return changed

    def _in_doubt(self) -> bool:
        return any(column.text and column.text.in_doubt for column in self.columns)

    def _settle(self) -> None:
        texts = [(column, column.text) for column in self.columns if column.text]
        proven = [text.proven for _, text in texts if text.proven]
        for column, text in texts:
            with _naming(self.files[0].source if len(self.files) == 1 else None):
                column.reading = text.settle(proven)

    def _open(self, file: LoadFile) -> Reader:
        request = replace(self._request, start=file.start, growing=file.growing)
        return self._readers.get(file) or file.open_reader(file.source, request)

    def _parse(
        self, select: Selection, converts: bool, ahead: bool
    ) -> Generator[_Parsed, None, None]:
        total_bytes = sum(file.source.size_bytes for file in self.files)
        with closing(self._jobs(select, converts)) as jobs:
            yield from run_jobs(jobs, total_bytes // max(1, len(self.files)) if ahead else 0)

    def _jobs(
        self, select: Selection, converts: bool
    ) -> Generator[Callable[[], _Parsed], None, None]:
        """A reader that is not kept closes with its last chunk, when nothing refers to it."""
        for file in self.files:
            if not file.width:
                continue
            wanted, predicate = select(file)
            with _naming(file.source):
                reader = self._open(file)
                untyped = [is_untyped(reader.schema.field(position)) for position in wanted]
                parsed = partial(_Parsed, file, reader, list(wanted.values()), untyped)
                for piece in reader.pieces(list(wanted), predicate):
                    yield partial(self._run, file, piece, parsed, converts)

    def _run(
        self, file: LoadFile, piece: Piece, make: Callable[[Chunk], _Parsed], converts: bool
    ) -> _Parsed:
        with _naming(file.source):
            parsed = make(piece())
            if not converts:
                return replace(parsed, confirmed=dict(_confirmations(parsed)))
            rows, misfits = convert_chunk(
                parsed.chunk,
                parsed.columns,
                parsed.untyped,
                self._rules,
                self._table,
                self._request.keeps_codes,
            )
            return replace(parsed, rows=rows, misfits=misfits)


def _confirmations(parsed: _Parsed) -> Iterator[tuple[int, list[Reading] | None]]:
    """Most of a survey's work, which unlike the rest can be done in any order."""
    for index, column in enumerate(parsed.columns):
        if parsed.untyped[index] and column.text is not None:
            yield index, column.text.confirmed_by(contiguous(parsed.chunk.rows.column(index)))


def _accepted(parsed: _Parsed) -> Loaded:
    file, chunk, rows = parsed.file, parsed.chunk, parsed.rows
    assert rows is not None
    rows_before = file.read_rows
    file.read_rows += len(rows)
    file.empty_rows += chunk.empty_rows
    file.end = chunk.end
    skipped = min(max(file.skipped_rows - rows_before, 0), len(rows))
    misfits = parsed.misfits
    if skipped:
        chunk = replace(chunk, rows=chunk.rows.slice(skipped), faults=())
        chunk = replace(chunk, lines=None if chunk.lines is None else chunk.lines[skipped:])
        misfits = [replace(misfit, rows=misfit.rows.slice(skipped)) for misfit in misfits]
        rows = rows.slice(skipped)
    if misfits:
        rows = rows.filter(pc.invert(refused_rows(misfits)))
    file.loaded_rows += len(rows)
    file.fault_count += len(chunk.faults) + len(chunk.rows) - len(rows)
    faults = merge(
        sorted(chunk.faults, key=_line),
        faults_of(chunk, parsed.columns, misfits, rows_before + skipped),
        key=_line,
    )
    return Loaded(file, rows, iter(faults), chunk.progress, chunk.lines is not None)


def _line(fault: Fault) -> int:
    return fault.line


@contextmanager
def _naming(source: Source | None) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except (UnreadableError, MemoryError):
        raise
    except (StylobateError, pa.ArrowException, OSError, UnicodeError) as error:
        if source is None or str(error).startswith(source.name):
            raise
        if isinstance(error, StylobateError):
            raise type(error)(f"{source.name}: {error}", error.sqlstate) from error
        raise InputError(f"{source.name} cannot be read: {error}", "22P04") from error
