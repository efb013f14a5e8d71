"""Cuts a stream of JSON into blocks of whole documents, without parsing them.

It only tracks lines, or strings and brackets. Whatever is wrong inside a span is for the tokeniser
to find, on another thread.
"""

import codecs
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from stylobate.errors import InputError, suggest_nearest
from stylobate.format.intrinsics import LANES, count_plain, count_unmarked
from stylobate.format.steps import Path, Step, path_text
from stylobate.format.variant import tokeniser
from stylobate.format.variant.buffers import Bytes, Integers
from stylobate.format.variant.tape import BATCH_BYTES, Fault, Tape, copy_spans, try_parse
from stylobate.format.variant.tokeniser import (
    BACKSLASH,
    CLOSE_BRACE,
    CLOSE_BRACKET,
    COLON,
    COMMA,
    DEPTH_MAX,
    OPEN_BRACE,
    OPEN_BRACKET,
    QUOTE,
)
from stylobate.ingest.reader import Position
from stylobate.runtime.kernels import inlined, kernel
from stylobate.runtime.lazy import lazy

_NEWLINE, _RETURN = b"\n\r"
_BLANKS = tuple(b" \n\r\t")
_PUNCTUATION = tuple(b'{}[],:"')
_SPANS_MAX = 1 << 17
_USUAL_LINE_BYTES = 32


@dataclass(frozen=True)
class Block:
    """Bytes of the file, and what comes before them: bytes, lines, and characters in their line."""

    text: Bytes
    offset: int = 0
    line: int = 0
    column: int = 0

    @lazy
    def newlines(self) -> Integers:
        found = np.empty(len(self.text) // _USUAL_LINE_BYTES + 1, np.int64)
        while (count := _find_newlines(self.text, found)) == len(found):
            found = np.empty(8 * count, np.int64)
        return found[:count]

    def lines_at(self, positions: Any) -> Any:
        return self.line + 1 + np.searchsorted(self.newlines, positions)

    def locate(self, position: int) -> tuple[int, int]:
        """A byte's line and column, both from 1."""
        passed = int(np.searchsorted(self.newlines, position))
        before = self.text[self.newlines[passed - 1] + 1 if passed else 0 : position]
        characters = int(np.count_nonzero(before & 0xC0 != 0x80))
        return self.line + passed + 1, characters + (0 if passed else self.column) + 1

    def place(self, file_name: str, position: int) -> str:
        return "{}, line {}, column {}".format(file_name, *self.locate(position))


@dataclass(frozen=True, slots=True)
class Spans:
    block: Block
    starts: Integers
    ends: Integers
    lines: Integers
    end: Position | None = None  # Given when the spans are lines.

    def tokenise(self, packed: bool = True) -> tuple[Tape, list[Fault]]:
        """A tape, and faults whose positions are in the block.

        The spans are first `packed` end to end, for the tape to serve for an array of them.
        """
        if not packed:
            tape = Tape(self.block.text, self.starts, self.ends)
            return tape, tape.faults()
        tape, faults = try_parse(copy_spans(self.block.text, self.starts, self.ends))
        return tape, [
            replace(fault, position=fault.position + int(self.starts[fault.document]))
            for fault in faults
        ]

    def valid_tape(self, file_name: str, packed: bool = True) -> Tape:
        """Or an error that places the first fault."""
        tape, faults = self.tokenise(packed)
        for fault in faults:
            raise fault.error(self.block.place(file_name, fault.position))
        return tape


class Splitter:
    def __init__(self, stream: pa.NativeFile, file_name: str, start: Position) -> None:
        self._stream, self._file_name = stream, file_name
        self._block = Block(np.empty(0, np.uint8), start.offset, start.line)
        self._position = 0
        self._ended = False
        self._read_on()
        if self._block.text[:3].tobytes() == codecs.BOM_UTF8:
            self._block = Block(self._block.text[3:], start.offset + 3, start.line)

    def lines(self, growing: bool) -> Iterator[Spans]:
        """Each line that is not empty. While the file grows, a last line must be whole."""
        while True:
            block = self._block
            ends = block.newlines
            tail = int(ends[-1]) + 1 if len(ends) else 0
            if self._ended and (not growing or is_whole_container(block.text[tail:])):
                ends, tail = np.append(ends, len(block.text)), len(block.text)
            if tail:
                starts = np.append(0, ends[:-1] + 1)
                ends = ends - (block.text[np.maximum(ends, 1) - 1] == _RETURN)
                after = Position(block.offset + tail, block.line + len(block.newlines))
                kept = np.flatnonzero(ends > starts)
                yield Spans(block, starts[kept], ends[kept], block.line + 1 + kept, after)
            if self._ended:
                return
            self._position = tail
            self._read_on()

    def values(self, records: Path) -> Iterator[Spans]:
        """The elements of the array at `records` or at the top, else each value in the file."""
        if records:
            while self._peek() is not None:
                yield from self._descend(records, 0)
        elif self._peek() == OPEN_BRACKET:
            yield from self._elements()
            if self._peek() is not None:
                raise self._error("invalid JSON: unexpected text after the array")
        else:
            while self._peek() is not None:
                yield self._values(_SPANS_MAX, in_array=False)[0]

    def _elements(self) -> Iterator[Spans]:
        self._expect(OPEN_BRACKET)
        more = self._peek() != CLOSE_BRACKET
        while more:
            spans, more = self._values(_SPANS_MAX, in_array=True)
            yield spans
        self._expect(CLOSE_BRACKET, "',' or ']'")

    def _descend(self, path: Path, depth: int) -> Iterator[Spans]:
        """Walk over one value, giving the elements of the array at `path[depth:]` in it."""
        opening = self._peek()
        wanted = OPEN_BRACE if isinstance([*path, 0][depth], str) else OPEN_BRACKET
        if opening != wanted:
            raise self._error(f"there is no array at {path_text(path)}")
        if depth == len(path):
            yield from self._elements()
            return
        self._position += 1
        seen: list[Step] = []
        while self._peek() != wanted + 2:  # Its closing bracket.
            if seen:
                self._expect(COMMA, f"',' or '{chr(wanted + 2)}'")
            seen.append(self._key() if wanted == OPEN_BRACE else len(seen))
            if seen[-1] == path[depth]:
                yield from self._descend(path, depth + 1)
            else:
                self._value()
        if (count := seen.count(path[depth])) != 1:
            hint = suggest_nearest(str(path[depth]), map(str, seen))
            missing = f"there is no array at {path_text(path)}{hint}"
            raise self._error(f'the key "{path[depth]}" is repeated' if count else missing)
        self._position += 1

    def _key(self) -> str:
        if self._peek() != QUOTE:
            raise self._error("invalid JSON: expected a key in double quotes")
        key: str = json.loads(self._value().as_py())
        self._expect(COLON)
        return key

    def _values(self, count_max: int, in_array: bool) -> tuple[Spans, bool]:
        """At least one more value, and whether a comma follows the last."""
        starts, ends = np.empty((2, count_max), np.int64)
        while True:
            count, self._position, comma = _split(
                self._block.text, self._position, self._ended, in_array, starts, ends
            )
            if count:
                lines = self._block.lines_at(starts[:count])
                return Spans(self._block, starts[:count], ends[:count], lines), comma
            self._read_on()

    def _value(self) -> pa.Scalar:
        return self._values(1, in_array=False)[0].valid_tape(self._file_name).canonical_text()[0]

    def _peek(self) -> int | None:
        """Skip white space, and give the next byte unless the file ends."""
        while True:
            self._position = _skip_blanks(self._block.text, self._position)
            if self._position < len(self._block.text):
                return int(self._block.text[self._position])
            if self._ended:
                return None
            self._read_on()

    def _expect(self, byte: int, choices: str = "") -> None:
        if self._peek() != byte:
            raise self._error(f"invalid JSON: expected {choices or repr(chr(byte))}")
        self._position += 1

    def _error(self, reason: str) -> InputError:
        place = self._block.place(self._file_name, self._position)
        return InputError(f"{place}: {reason}", "22P02")

    def _read_on(self) -> None:
        """Drop what is before the position. What is kept at least doubles, for linear time."""
        kept = self._block.text[self._position :]
        if len(kept) > tokeniser.DOCUMENT_BYTES_MAX:
            raise self._too_large()
        wanted = min(max(BATCH_BYTES, len(kept)), tokeniser.DOCUMENT_BYTES_MAX + 3 - len(kept))
        text = np.empty(len(kept) + wanted, np.uint8)
        text[: len(kept)] = kept
        size = len(kept)
        while size < len(text) and not self._ended:
            count = self._stream.readinto(text[size:])
            size, self._ended = size + count, count == 0
        line, column = self._block.locate(self._position)
        self._block = Block(text[:size], self._block.offset + self._position, line - 1, column - 1)
        self._position = 0

    def _too_large(self) -> InputError:
        """An unclosed bracket makes a document seem endless, so look for a fault at its start."""
        start = np.array([self._position])
        tape = Tape(self._block.text, start, start + min(BATCH_BYTES, tokeniser.DOCUMENT_BYTES_MAX))
        cut = self._position + BATCH_BYTES - 16
        found = [fault for fault in tape.faults() if fault.position < cut]
        fault = found[0] if found else Fault(0, self._position, tokeniser.TOO_LARGE)
        return fault.error(self._block.place(self._file_name, fault.position))


def is_whole_container(text: Bytes) -> bool:
    """Whether the text is exactly one object or array."""
    tape = Tape(text, np.array([0]), np.array([len(text)]))
    return bool(tape.kinds(tape.roots)[0] in (tokeniser.OBJECT, tokeniser.ARRAY))


@kernel("int64(ro(uint8), int64[::1])")
def _find_newlines(text: Any, found: Any) -> int:
    count = position = 0
    while position < len(text) and count < len(found):
        other = count_unmarked(text, position, (_NEWLINE,)) if position + LANES <= len(text) else 0
        if other == LANES:
            position += LANES
            continue
        found[count] = position + other
        count += text[position + other] == _NEWLINE
        position += other + 1
    return count


@inlined
def _after_blanks(text: Any, position: int) -> int:
    while position < len(text) and text[position] in _BLANKS:
        position += 1
    return position


@kernel("int64(ro(uint8), int64)")
def _skip_blanks(text: Any, position: int) -> int:
    return _after_blanks(text, position)


@inlined
def _after_string(text: Any, position: int) -> int:
    while position < len(text):
        plain = count_plain(text, position) if position + LANES <= len(text) else 0
        if plain == 0 and text[position] in (QUOTE, _NEWLINE):
            return position + 1
        position += plain if plain else 2 if text[position] == BACKSLASH else 1
    return len(text)


@inlined
def _after_value(text: Any, start: int) -> int:
    depth, position = 0, start
    while position < len(text) and depth <= DEPTH_MAX:
        byte = text[position]
        if depth == 0 and position > start and (byte in _BLANKS or byte in _PUNCTUATION):
            break
        position = _after_string(text, position + 1) if byte == QUOTE else position + 1
        depth += (byte in (OPEN_BRACE, OPEN_BRACKET)) - (byte in (CLOSE_BRACE, CLOSE_BRACKET))
        if depth <= 0 and byte in _PUNCTUATION:
            break
    return position


@kernel(
    "Tuple((int64, int64, boolean))(ro(uint8), int64, boolean, boolean, int64[::1], int64[::1])"
)
def _split(
    text: Any, position: int, ended: bool, in_array: bool, starts: Any, ends: Any
) -> tuple[int, int, bool]:
    """Find values that surely end within the text: their count, the position after, any comma."""
    count, comma = 0, False
    while count < len(starts):
        start = _after_blanks(text, position)
        end = _after_value(text, start)
        after = _after_blanks(text, end)
        if (after == len(text) and not ended) or (start == len(text) and count):
            break
        starts[count], ends[count] = start, end
        count += 1
        comma = in_array and after < len(text) and text[after] == COMMA
        position = after + comma
        if in_array and not comma:
            break
    return count, position, comma
