"""Sends every token of a tape to its leaf, in two passes over the tape.

The first lists *cells*, each one entry of one leaf, and so learns the leaves' sizes. The second
writes them. A leaf's number is `ROLES` times its node's, plus its role: a kind of token, or one
of those below.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.intrinsics import LANES, append_bytes, natural
from stylobate.format.types import BLOB, VARCHAR
from stylobate.format.variant.buffers import Integers, offsets_of
from stylobate.format.variant.gather import integer_at, recode
from stylobate.format.variant.plan import Plan
from stylobate.format.variant.tape import Tape
from stylobate.format.variant.tokeniser import (
    ARRAY,
    BIG,
    BOOLEAN,
    DOUBLE,
    END,
    ESCAPED,
    INTEGER,
    KEY,
    KIND,
    KIND_BITS,
    LETTER_T,
    NEXT,
    OBJECT,
    START,
    STRING,
)
from stylobate.runtime.kernels import inlined, kernel

SHAPE, LENGTH, REST_COUNT, REST_KEY, REST_VALUE = range(ARRAY + 1, ARRAY + 6)
ROLES = 16
_TEXT_ROLES = sum(1 << role for role in (BIG, DOUBLE, STRING, OBJECT, ARRAY, SHAPE, REST_VALUE))

# The columns of `nodes`: its row in `members` and its elements' node (else -1); 1 + its place
# among its parent's fields; and the node whose entries it shares, the root or an element.
_MEMBERS, _ELEMENT, _SLOT, _COUNTED_BY = range(4)
# The columns of `cells`. Text is a span, ending negated if it has escapes; a number is in `_FROM`.
_LEAF, _ENTRY, _FROM, _TO = range(4)
_REST = -1


class Router:
    """A plan as tables. Its nodes are numbered in the order of `plans`."""

    def __init__(self, plan: Plan) -> None:
        self.plans: list[Plan] = []
        self._rows: list[list[int]] = []
        self._fields: list[dict[str, int]] = []
        self._add(plan, slot=0, counted_by=None)
        self._nodes = np.array(self._rows, np.int32)
        keys = dict.fromkeys(key for fields in self._fields for key in fields)
        places = {key: place for place, key in enumerate(keys)}
        self._keys = pa.array(places, VARCHAR)
        self._members = np.full((len(self._fields), len(places) + 1), _REST, np.int32)
        for row, fields in zip(self._members, self._fields, strict=True):
            row[[places[key] for key in fields]] = list(fields.values())

    def _add(self, plan: Plan, slot: int, counted_by: int | None) -> int:
        node = len(self.plans)
        row = [-1, -1, slot, node if counted_by is None else counted_by]
        self.plans.append(plan)
        self._rows.append(row)
        if plan.element is not None:
            row[_ELEMENT] = self._add(plan.element, slot=0, counted_by=None)
        if plan.fields is not None:
            children = enumerate(plan.fields.items(), start=1)
            fields = {key: self._add(child, at, row[_COUNTED_BY]) for at, (key, child) in children}
            row[_MEMBERS] = len(self._fields)
            self._fields.append(fields)
        return node

    def split(self, tape: Tape) -> tuple[dict[int, pa.Array], Integers]:
        """The leaves that have values, by number, and how many entries each node has.

        Booleans are 0 or 1, doubles are text, and the remainder's keys are places in `tape.keys`.
        """
        places = pc.index_in(tape.keys, self._keys).fill_null(len(self._keys)).to_numpy()
        cells = np.empty((2 * len(tape.tokens), 4), np.int32)
        shapes = np.empty(len(tape.tokens) + LANES, np.uint16)
        targets = np.empty((len(tape.tokens), 2), np.int32)
        counts = np.zeros(len(self._nodes), np.int64)
        tally = np.zeros((len(self._nodes) * ROLES, 2), np.int64)
        cell_count = _list_cells(
            tape.tokens, tape.roots, self._nodes, self._members, places, targets, shapes, cells,
            counts, tally,
        )  # fmt: skip
        counts = counts[self._nodes[:, _COUNTED_BY]]
        return _write(tape, shapes.view(np.uint8), cells[:cell_count], counts, tally), counts


def _write(tape: Tape, shapes: Any, cells: Any, counts: Integers, tally: Any) -> dict[int, Any]:
    """The leaves lie end to end in three buffers: validity, numbers or offsets, and text."""
    used = np.flatnonzero(tally[:, 0])
    roles, (filled, sizes) = used % ROLES, tally[used].T
    lengths = np.where(roles >= REST_KEY, filled, counts[used // ROLES])
    firsts, starts = offsets_of((lengths + 8) // 8 * 8), offsets_of(sizes + 2 * LANES)
    cursors = np.empty_like(tally)
    cursors[used, 0], cursors[used, 1] = firsts[:-1], starts[:-1]
    valid, words = np.zeros(firsts[-1] // 8, np.uint8), np.zeros(firsts[-1], np.int64)
    text = np.empty(starts[-1], np.uint8)
    is_text = _TEXT_ROLES >> roles & 1 > 0
    words[firsts[:-1][is_text]] = starts[:-1][is_text]
    gapped = is_text & (filled < lengths)
    _write_cells(
        tape.text, shapes, cells, cursors, firsts[:-1][gapped], firsts[1:][gapped], valid, words,
        text,
    )  # fmt: skip
    buffers = [pa.py_buffer(buffer) for buffer in (valid, words, text)]
    leaves = {}
    for leaf, length, nulls, first in np.array(
        [used, lengths, lengths - filled, firsts[:-1]]
    ).T.tolist():
        role = leaf % ROLES
        type_ = BLOB if role == SHAPE else VARCHAR if _TEXT_ROLES >> role & 1 else pa.int64()
        own = [buffers[0] if nulls else None, *buffers[1 : type_.num_buffers]]
        leaves[leaf] = pa.Array.from_buffers(type_, length, own, nulls, first)
    return leaves


@inlined
def _add_cell(
    cells: Any, count: int, tally: Any, leaf: int, entry: int, start: int, end: int
) -> int:
    at, leaf = natural(count), natural(leaf)
    cells[at, _LEAF], cells[at, _ENTRY], cells[at, _FROM], cells[at, _TO] = leaf, entry, start, end
    tally[leaf, 0] += 1
    tally[leaf, 1] += (abs(end) - start) * (_TEXT_ROLES >> leaf % ROLES & 1)
    return count + 1


@kernel(
    "int64(int32[:, ::1], ro(int32), int32[:, ::1], int32[:, ::1], ro(int32), int32[:, ::1],"
    " uint16[::1], int32[:, ::1], int64[::1], int64[:, ::1])"
)
def _list_cells(
    tokens: Any,
    roots: Any,
    nodes: Any,
    members: Any,
    places: Any,
    targets: Any,
    shapes: Any,
    cells: Any,
    counts: Any,
    tally: Any,
) -> int:
    """Tallies each leaf's cells and bytes. A container notes its children's node and entry."""
    count = slot_count = 0
    for row in range(len(roots)):
        token = natural(roots[row])
        targets[token, 0], targets[token, 1] = 0, row
        last = tokens[token, NEXT]
        while token < last:
            token = natural(token)
            node, entry, after = targets[token, 0], targets[token, 1], tokens[token, NEXT]
            if node == _REST:
                token = after
                continue
            kind, start, end = tokens[token, KIND], tokens[token, START], tokens[token, END]
            base, child = natural(node) * ROLES, token + 1
            if kind == OBJECT and nodes[node, _MEMBERS] >= 0:
                row_of_members, first_slot, rest_count = nodes[node, _MEMBERS], slot_count, 0
                while child < after:
                    key = natural(tokens[natural(child), KEY])
                    member = members[natural(row_of_members), natural(places[key])]
                    targets[child, 0], targets[child, 1] = member, entry
                    shapes[natural(slot_count)] = 0 if member < 0 else nodes[member, _SLOT]
                    slot_count += 1
                    if member == _REST:
                        at, rest_count = tally[base + REST_KEY, 0], rest_count + 1
                        start, end = tokens[child, START], tokens[child, END]
                        count = _add_cell(cells, count, tally, base + REST_KEY, at, key, 0)
                        count = _add_cell(cells, count, tally, base + REST_VALUE, at, start, end)
                    child = tokens[child, NEXT]
                if rest_count:
                    count = _add_cell(cells, count, tally, base + REST_COUNT, entry, rest_count, 0)
                kind, start, end, after = SHAPE, 2 * first_slot, 2 * slot_count, token + 1
            elif kind == ARRAY and nodes[node, _ELEMENT] >= 0:
                element, length = natural(nodes[node, _ELEMENT]), 0
                while child < after:
                    targets[natural(child), 0] = element
                    targets[child, 1] = counts[element] + length
                    child, length = tokens[child, NEXT], length + 1
                counts[element] += length
                kind, start, after = LENGTH, length, token + 1
            elif kind & KIND_BITS == STRING:
                kind, start, end = STRING, start + 1, 1 - end if kind & ESCAPED else end - 1
            count = _add_cell(cells, count, tally, base + kind, entry, start, end)
            token = after
    counts[0] = len(roots)
    return count


@kernel(
    "void(ro(uint8), ro(uint8), int32[:, ::1], int64[:, ::1], ro(int64), ro(int64), uint8[::1],"
    " int64[::1], uint8[::1])"
)
def _write_cells(
    text: Any,
    shapes: Any,
    cells: Any,
    cursors: Any,
    gap_starts: Any,
    gap_ends: Any,
    valid: Any,
    words: Any,
    out: Any,
) -> None:
    """`cursors` has each leaf's first word and next byte. NULL text repeats the offset before."""
    for cell in range(len(cells)):
        leaf, start, end = natural(cells[cell, _LEAF]), cells[cell, _FROM], cells[cell, _TO]
        word, role = natural(cursors[leaf, 0] + cells[cell, _ENTRY]), leaf % ROLES
        valid[word >> 3] |= 1 << (word & 7)
        if _TEXT_ROLES >> role & 1:
            at = cursors[leaf, 1]
            if end < 0:
                at = recode(text, start, -end, False, out, at)
            elif role == SHAPE:
                at = append_bytes(out, at, shapes, start, end - start)
            else:
                at = append_bytes(out, at, text, start, end - start)
            words[natural(word + 1)] = cursors[leaf, 1] = at
        elif role == INTEGER:
            words[word] = integer_at(text, start, end)
        else:
            words[word] = start if role > BOOLEAN else text[start] == LETTER_T
    for gap in range(len(gap_starts)):
        offset = 0
        for word in range(natural(gap_starts[gap]), gap_ends[gap]):
            words[natural(word)] = offset = max(offset, words[natural(word)])
