"""JSON values read from their text."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.steps import Mark, Path
from stylobate.format.variant.buffers import from_buffers, lists_from
from stylobate.format.variant.tape import Tape, Tokens, batches, copy_spans, parse
from stylobate.format.variant.tokeniser import (
    ARRAY,
    BOOLEAN,
    ESCAPED,
    INTEGER,
    LETTER_T,
    NULL,
    OBJECT,
    STRING,
)
from stylobate.format.variant.values import KIND_NAMES, Convert, Values
from stylobate.runtime.pool import parallel_map


class Parsed(Values):
    def __init__(self, tape: Tape, tokens: Tokens) -> None:
        self._tape, self._tokens = tape, tokens
        seen, self.kind_of_entry, self._starts, self._ends = tape.describe(tokens)
        self._escaped = bool(seen >> STRING + ESCAPED)
        seen |= self._escaped << STRING
        self.count = len(tokens)
        self.kinds = frozenset(kind for kind in KIND_NAMES if seen >> kind & 1)

    def part(self, kind: int) -> pa.Array:
        valid = self.kind_of_entry == kind
        if kind == INTEGER:
            integers = self._tape.integers(self.kind_of_entry, self._starts, self._ends)
            return from_buffers(pa.int64(), valid, integers)
        if kind in (NULL, BOOLEAN):
            truths = self._tape.text[self._starts] == LETTER_T
            return from_buffers(pa.bool_(), valid, np.packbits(truths, bitorder="little"))
        is_string = kind == STRING
        decode = is_string and self._escaped
        return copy_spans(self._tape.text, self._starts, self._ends, valid, is_string, decode)

    def json(self) -> pa.Array:
        return copy_spans(self._tape.text, self._starts, self._ends, self._tokens > 0)

    def lengths(self) -> pa.Array:
        lengths = np.diff(self._tape.children(self._tokens, ARRAY).offsets)
        return from_buffers(pa.int64(), self.kind_of_entry == ARRAY, lengths)

    def keys(self) -> list[str]:
        numbers = pc.unique(self._tape.children(self._tokens, OBJECT).key_numbers)
        keys: list[str] = self._tape.keys.take(numbers).to_pylist()
        return keys

    def select(self, path: Path, convert: Convert) -> pa.Array:
        return select_tokens(self._tape, self._tokens, path, convert)


def select_tokens(tape: Tape, tokens: Tokens, path: Path, convert: Convert) -> pa.Array:
    for depth, step in enumerate(path):
        if step is Mark.LENGTH:
            return Parsed(tape, tokens).lengths()
        if step is Mark.EACH:
            offsets, elements, _ = tape.children(tokens, ARRAY)
            selected = select_tokens(tape, elements, path[depth + 1 :], convert)
            return lists_from(offsets, selected, tape.kinds(tokens) == ARRAY)
        tokens = tape.step(tokens, step)
    return convert(Parsed(tape, tokens))


def _is_key(step: object) -> bool:
    return type(step) is str


def select_text(
    documents: pa.Array | pa.ChunkedArray, wanted: Sequence[tuple[Path, Convert]]
) -> list[pa.Array]:
    """Several paths from a column of JSON text, which is tokenised once, on all cores."""

    def select_batch(batch: pa.Array) -> list[pa.Array]:
        tape = parse(batch)
        pairs = zip(tape.members(tape.roots, heads), heads, wanted, strict=True)
        return [select_tokens(tape, at, path[len(head) :], to) for at, head, (path, to) in pairs]

    heads = [list(map(str, takewhile(_is_key, path))) for path, _ in wanted]
    selected = parallel_map(select_batch, batches(documents))
    return [
        pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)
        for pieces in zip(*selected, strict=True)
    ]
