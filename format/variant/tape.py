"""A batch of tokenised documents, and vectorised walks over it.

A column of JSON values is a vector of token numbers, with 0 where there is no value.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stylobate.errors import InputError, LimitError
from stylobate.format.ordinals import from_buffers
from stylobate.format.steps import Path, Step
from stylobate.format.types import VARCHAR, conform
from stylobate.format.variant import gather, tokeniser
from stylobate.format.variant.buffers import (
    Bytes,
    Integers,
    Mask,
    strings_from,
    text_buffers,
    valid_mask,
)
from stylobate.format.variant.tokeniser import ARRAY
from stylobate.runtime.lazy import lazy

Tokens: TypeAlias = NDArray[np.int32]

# Small enough that a batch's text and tokens stay in the processor's cache.
BATCH_BYTES = 4 << 20
_KEYS_INITIAL = 1 << 10
_USUAL_TOKEN_BYTES = 10
_FOUND_BYTES = 24
_WORD = re.compile(r"\w+|[/`]+|.")

_in_use: WeakValueDictionary[tuple[int, ...], Tape] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Fault:
    """Why one document is not JSON; `position` counts bytes from the start of the batch's text."""

    document: int
    position: int
    code: int
    found: bytes = b""  # The text from there on.

    @property
    def reason(self) -> str:
        reason = tokeniser.FAULTS[self.code]
        word = _WORD.match(self.found.decode(errors="replace"))
        return f"{reason}, found {word[0]!r}" if word and reason.startswith("expected") else reason

    def error(self, place: str) -> InputError:
        if self.code in (tokeniser.TOO_DEEP, tokeniser.TOO_LARGE):
            return LimitError(f"{place}: {self.reason}")
        return InputError(f"{place}: invalid JSON: {self.reason}", "22P02")


class Children(NamedTuple):
    """The members or elements of value `i` are `tokens[offsets[i] : offsets[i + 1]]`."""

    offsets: Integers
    tokens: Tokens
    key_numbers: Tokens


class Tape:
    """The documents in spans of `text`. One that is not JSON has a fault, and the root 0.

    Unless `is_canonical`, only `faults` and `canonical_text` may be used: see `parse`.
    """

    def __init__(self, text: Bytes, starts: Integers, ends: Integers) -> None:
        self.text, self._starts, self._ends = text, starts, ends
        self._outcomes = np.empty(len(starts), np.int64)
        self._source: pa.Array | None = None
        state = np.zeros(tokeniser.STATE_FIELDS, np.int64)
        state[tokeniser.TOKEN_COUNT] = 1
        keys = np.zeros((_KEYS_INITIAL, tokeniser.KEY_FIELDS), np.int32)
        tokens = np.empty((len(text) // _USUAL_TOKEN_BYTES + 1, tokeniser.TOKEN_FIELDS), np.int32)
        tokens[0] = 0
        while True:
            slots = np.zeros(tokeniser.GUESSES + 2 * len(keys), np.int32)
            room = tokeniser.tokenise(
                text, starts, ends, tokens, keys, slots, state, self._outcomes
            )
            self.tokens = tokens[: state[tokeniser.TOKEN_COUNT]]
            if not room:
                break
            if room == tokeniser.KEYS_FULL:
                keys = np.pad(keys, ((0, 7 * len(keys)), (0, 0)))
            else:
                tokens = np.empty((2 * len(self.tokens) + room, tokeniser.TOKEN_FIELDS), np.int32)
                tokens[: len(self.tokens)] = self.tokens
        self._key_table = keys[: state[tokeniser.KEY_COUNT]]
        self._has_repeats = bool(state[tokeniser.REPEATS])
        self.is_canonical = not state[tokeniser.IRREGULAR]
        self.roots: Tokens = np.maximum(self._outcomes, 0).astype(np.int32)

    def faults(self, among: Mask | bool = True) -> list[Fault]:
        faults = []
        for document in np.flatnonzero((self._outcomes < 0) & among).tolist():
            position, code = divmod(-int(self._outcomes[document]), 16)
            found = self.text[position : self._ends[document]][:_FOUND_BYTES]
            faults.append(Fault(document, position, code, found.tobytes()))
        return faults

    def canonical_text(self) -> pa.Array:
        """Each document with no white space, needless escape or repeated key.

        The tape then describes that text, unless a key was repeated or spelt in two ways: in
        that case it is spent.
        """
        if self._source is not None:
            return self._source
        valid = self.roots > 0
        if self.is_canonical:
            return copy_spans(self.text, self._starts, self._ends, valid)
        out = np.empty(int((self._ends - self._starts)[valid].sum()), np.uint8)
        offsets, stack = np.empty(len(valid) + 1, np.int64), np.empty(tokeniser.DEPTH_MAX, np.int32)
        gather.write_canonical(
            self.text, self.tokens, self.roots, *self._key_spans(), stack, out, offsets
        )
        documents = strings_from(out, offsets, valid)
        if not self._has_repeats and self._spells_keys_one_way():
            self.text, self.is_canonical = out, True
            self.stand_for(documents)
        return documents

    def stand_for(self, documents: pa.Array) -> None:
        """Let `parse` find this canonical tape of them, for as long as anyone holds it."""
        self._source = documents
        _in_use[_identity(documents)] = self

    @lazy
    def keys(self) -> pa.Array:
        """Every different key, by number."""
        return copy_spans(self.text, *self._key_spans(), quoted=True, decode=True)

    @lazy
    def _key_numbers(self) -> dict[str, int]:
        return {key: number for number, key in enumerate(self.keys.to_pylist())}

    def children(self, values: Tokens, kind: int) -> Children:
        """The members of the values that are an OBJECT, or the elements of each ARRAY."""
        offsets = np.empty(len(values) + 1, np.int64)
        tokens, keys = np.empty(len(self.tokens), np.int32), np.empty(len(self.tokens), np.int32)
        count = gather.list_children(self.tokens, values, kind, offsets, tokens, keys)
        return Children(offsets, tokens[:count], keys[:count])

    def fields(
        self, members: Children, keys: list[str]
    ) -> tuple[NDArray[np.uint16], NDArray[np.int32]]:
        """Each member's slot (1 + its place in `keys`, or 0), and each key's column of values."""
        places = pc.index_in(self.keys, pa.array(keys, VARCHAR)).fill_null(-1).to_numpy()
        slots = np.empty(len(members.tokens), np.uint16)
        placed = np.zeros((len(keys) + 1, len(members.offsets) - 1), np.int32)
        gather.place_members(*members, (places + 1).astype(np.uint16), slots, placed)
        return slots, placed[1:]

    def members(self, values: Tokens, paths: Sequence[Sequence[str]]) -> list[Tokens]:
        """What lies at each path of keys below each value."""
        absent = len(self._key_table)
        numbers = np.full((len(paths), max(map(len, paths)) + 1), gather.END_OF_PATH, np.int32)
        for row, keys in zip(numbers, paths, strict=True):
            row[: len(keys)] = [self._key_numbers.get(key, absent) for key in keys]
        found = np.empty((len(paths), len(values)), np.int32)
        gather.find_members(self.text, self.tokens, values, numbers, found)
        return list(found)

    def step(self, values: Tokens, step: Step) -> Tokens:
        """Each value's member of that key, or its element at that index."""
        assert isinstance(step, str | int)
        if isinstance(step, str):
            return self.members(values, [(step,)])[0]
        found = np.zeros(len(values), np.int32)
        offsets, elements, _ = self.children(values, ARRAY)
        positions, exists = element_positions(offsets, step)
        found[exists] = elements[positions[exists]]
        return found

    def follow(self, values: Tokens, path: Path) -> Tokens:
        return reduce(self.step, path, values)

    def kinds(self, values: Tokens) -> Bytes:
        return self.describe(values)[1]

    def integers(self, kinds: Bytes, starts: Integers, ends: Integers) -> Integers:
        integers = np.empty(len(kinds), np.int64)
        gather.read_integers(self.text, kinds, starts, ends, integers)
        return integers

    def describe(self, values: Tokens) -> tuple[int, Bytes, Integers, Integers]:
        """A bit for each kind seen; then each value's kind, start and end."""
        kinds = np.empty(len(values), np.uint8)
        starts, ends = np.empty((2, len(values)), np.int64)
        return gather.describe(self.tokens, values, kinds, starts, ends), kinds, starts, ends

    def _spells_keys_one_way(self) -> bool:
        starts, ends = self._key_spans()
        is_escaped = np.diff(text_buffers(self.keys)[1]) < ends - starts - 2
        return not is_escaped.any() or len(self.keys.unique()) == len(self.keys)

    def _key_spans(self) -> tuple[Integers, Integers]:
        starts, ends = self._key_table[:, [tokeniser.KEY_START, tokeniser.KEY_END]].T
        return starts.astype(np.int64), ends.astype(np.int64)


def copy_spans(
    text: Bytes,
    starts: Integers,
    ends: Integers,
    valid: Mask | None = None,
    quoted: bool = False,
    decode: bool = False,
) -> pa.Array:
    """The valid spans, less their quotes if `quoted`; `decode` undoes escapes."""
    valid = np.ones(len(starts), np.bool_) if valid is None else valid
    offsets = np.empty(len(valid) + 1, np.int64)
    out, count = gather.copy_spans(text, valid, starts, ends, int(quoted), decode, offsets)
    return from_buffers(VARCHAR, len(valid), valid if count < len(valid) else None, offsets, out)


def element_positions(offsets: Integers, index: int) -> tuple[Integers, Mask]:
    """Where each array's element `index` is, and whether it has one; -1 is the last."""
    positions = (offsets[:-1] if index >= 0 else offsets[1:]) + max(-(2**40), min(index, 2**40))
    return positions, (positions >= offsets[:-1]) & (positions < offsets[1:])


def try_parse(documents: pa.Array) -> tuple[Tape, list[Fault]]:
    """Tokenise a large string array as it stands. A fault's position counts from its document."""
    text, offsets = text_buffers(documents)
    valid = valid_mask(documents)
    tape = Tape(text, offsets[:-1], np.where(valid, offsets[1:], offsets[:-1]))
    faults = [
        replace(fault, position=fault.position - int(offsets[fault.document]))
        for fault in tape.faults(valid)
    ]
    if tape.is_canonical and not faults:
        tape.stand_for(documents)
    return tape, faults


def _identity(documents: pa.Array) -> tuple[int, ...]:
    """Arrays never change, so two that share their memory are equal."""
    addresses = (buffer.address if buffer else 0 for buffer in documents.buffers())
    return documents.offset, len(documents), *addresses


def parse(documents: pa.Array) -> Tape:
    """Tokenise a large string array into a canonical tape, or raise on its first fault.

    While a tape is held anywhere, its array is not tokenised again.
    """
    # At most thrice: keys spelt in two ways show as repeats only once respelt.
    while (tape := _in_use.get(_identity(documents))) is None:
        tape, faults = try_parse(documents)
        if faults:
            beginning = pc.utf8_slice_codeunits(documents[faults[0].document], 0, 40)
            raise faults[0].error(f"byte {faults[0].position + 1} of {beginning.as_py()!r}")
        if tape.is_canonical:
            break
        documents = tape.canonical_text()
    return tape


def batches(documents: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    """Cut a column of JSON text into large string arrays of about `BATCH_BYTES`; at least one."""
    chunks = conform(pa.chunked_array(documents), VARCHAR).chunks or [pa.array([], VARCHAR)]
    if len(chunks) > 1 and documents.nbytes < len(chunks) * BATCH_BYTES // 8:
        chunks = [pa.concat_arrays(chunks)]
    return [chunk[rows] for chunk in chunks for rows in batch_bounds(text_buffers(chunk)[1])]


def batch_bounds(offsets: Integers) -> list[slice]:
    """Rows that start at `offsets`, in like shares of about `BATCH_BYTES`."""
    if (count := round(offsets[-1] / BATCH_BYTES)) <= 1:
        return [slice(0, len(offsets) - 1)]
    cuts = np.unique(np.searchsorted(offsets, np.arange(count) * offsets[-1] // count)).tolist()
    return list(map(slice, cuts, [*cuts[1:], len(offsets) - 1]))
