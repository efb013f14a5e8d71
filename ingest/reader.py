"""The one interface between file formats and everything that reads them.

A reader cuts its file into pieces, cheaply and in order. Pieces are then parsed on all cores,
each into one chunk of rows. A reader knows nothing of tables: it neither casts nor stops at a
bad record, but says what it found and where.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stylobate.ingest.options import LoadOptions
from stylobate.ingest.source import Source
from stylobate.ingest.spelling import Spelling, possible_spellings
from stylobate.runtime.lazy import lazy
from stylobate.runtime.scratch import ScratchSpace
from stylobate.scan.request import TRUE, Predicate

CODED_TEXT = pa.dictionary(pa.int32(), pa.large_string())
DOCUMENT_COLUMN = "__raw__"  # A schema with this VARIANT column asks for a flex table.
_UNTYPED = {b"stylobate": b"untyped"}


def untyped_field(name: str) -> pa.Field:
    """A column of strings whose type is to be inferred, or taken from the table."""
    return pa.field(name, pa.large_string(), metadata=_UNTYPED)


def is_untyped(field: pa.Field) -> bool:
    return bool(field.metadata == _UNTYPED)


@dataclass(frozen=True, slots=True)
class Position:
    """A place between two records: the bytes (as `Source.open` counts them) and lines before it."""

    offset: int = 0
    line: int = 0


FILE_START = Position()


@dataclass(frozen=True, slots=True)
class Fault:
    """A record that cannot be loaded. `line` counts from 1; in a binary file it is the row."""

    line: int
    reason: str
    column: str | None = None
    value: str | None = None
    record: str | None = None


@dataclass(frozen=True, slots=True)
class Chunk:
    rows: pa.Table  # The wanted columns of the reader's schema, in its order.
    lines: NDArray[np.int64] | None = None  # The line of each row, if the format has lines.
    faults: Sequence[Fault] = ()  # Records that are left out of `rows`.
    end: Position | None = None  # Where to go on from, if the reader `resumes`.
    progress: float = 0.0  # The share of the file that is read with this chunk, from 0 to 1.
    empty_rows: int = 0  # Lines of bare delimiters, which are left out too.

    def keeping(self, mask: NDArray[np.bool_]) -> "Chunk":
        lines = None if self.lines is None else self.lines[mask]
        return replace(self, rows=self.rows.filter(mask), lines=lines)


Piece: TypeAlias = Callable[[], Chunk]  # Runs once, on any thread, while its reader is open.


def ready(chunk: Chunk) -> Piece:
    """A piece for a format that can only be parsed in order."""
    return lambda: chunk


@dataclass(frozen=True, slots=True)
class ReadRequest:
    options: LoadOptions
    memory_bytes: int = 64 << 20  # About the most that one chunk should hold.
    scratch: ScratchSpace = field(default_factory=ScratchSpace)
    table: pa.Schema | None = None  # The columns of the table being loaded, if it exists.
    # These two concern a reader that `resumes`. With `growing`, a last record that may be
    # incomplete is left for next time, and is no fault.
    start: Position = FILE_START
    growing: bool = False
    keeps_codes: bool = False  # Text may then come as `CODED_TEXT`, which saves a query hashing it.


class Reader(ABC):
    """One file in one format. A file that cannot be read at all raises `InputError`."""

    def __init__(self, source: Source, request: ReadRequest) -> None:
        self.source = source
        self.request = request
        self.options = request.options

    @lazy
    def _encoding(self) -> str | None:
        return self.source.text_encoding(self.options.encoding)

    @property
    def resumes(self) -> bool:
        """Whether records are lines, so that `start`, `growing` and `Chunk.end` apply."""
        return False

    @property
    def names_columns(self) -> bool:
        """False if the schema's names are made up, so that columns go by position."""
        return True

    @property
    def spellings(self) -> tuple[Spelling, ...]:
        """The ways in which this file might write numbers and dates, the likeliest first."""
        return possible_spellings(self.options)

    @property
    def notes(self) -> Sequence[str]:
        """What the user should be told about how the file was read."""
        return ()

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """Any Arrow types. Empty if the file has no content yet."""

    def fields_at(self, columns: Sequence[int]) -> pa.Schema:
        return pa.schema([self.schema.field(position) for position in columns])

    @abstractmethod
    def pieces(self, columns: Sequence[int], predicate: Predicate = TRUE) -> Iterator[Piece]:
        """The file in order, with the `columns` at these ascending positions of the schema.

        `predicate` is a hint whose column ids are positions too: rows that fail it may be left out.
        """


class SeekingReader(Reader):
    """For a format that is not read in order. It holds its file until closed or dropped."""

    def __init__(self, source: Source, request: ReadRequest) -> None:
        super().__init__(source, request)
        self.file = source.seekable(request.scratch)

    def close(self) -> None:
        self.file.close()
