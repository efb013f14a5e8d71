"""Splits a column of JSON text into typed leaves.

The layout is a tree with a node for each shredded path. All of a node's leaves have one entry for
each row, or for each element of the nearest array above, and NULL where they do not apply:

    null, boolean, integer, string    the value
    big                               the digits of an integer past 64 bits
    double, spelling                  the number, and its text unless `print_doubles` gives that
    object, array                     the text of a container that is not shredded
    length                            of a shredded array, whose elements are the node `element`
    shape                             a shredded object's members in order, 16 bits for each:
                                      1 + its place in `fields`, or 0 for the next in the remainder
    rest_count                        how many of its members are in the remainder

The remainder is `rest_key` and `rest_value` (JSON text), with an entry for each such member.
A leaf with no values is left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.extents import checkpoints
from stylobate.format.types import BLOB
from stylobate.format.variant.buffers import Mask, from_buffers, offsets_of
from stylobate.format.variant.parsed import Parsed
from stylobate.format.variant.plan import Limits, Plan, plan_shredding
from stylobate.format.variant.tape import Tape, Tokens, batches, parse
from stylobate.format.variant.tokeniser import ARRAY, BIG, DOUBLE, INTEGER, OBJECT
from stylobate.format.variant.values import KIND_NAMES, Profile
from stylobate.format.variant.writer import print_doubles
from stylobate.runtime.pool import parallel_map

LIMITS = Limits()


@dataclass(slots=True)
class _Piece:
    """One batch's share of a node."""

    count: int
    leaves: dict[str, pa.Array] = field(default_factory=dict)
    fields: list[_Piece] = field(default_factory=list)
    element: _Piece | None = None


def shred_variant(documents: pa.Array | pa.ChunkedArray, leaves: list[Any]) -> dict[str, Any]:
    """Append the documents' leaves to `leaves`, as chunked arrays, and give their layout."""
    pieces = batches(documents)
    plan = plan_shredding(pieces, LIMITS)

    def shred_batch(batch: pa.Array) -> _Piece:
        tape = parse(batch)
        return _shred(tape, tape.roots, plan)

    return _lay_out(plan, parallel_map(shred_batch, pieces), leaves)


def _shred(tape: Tape, tokens: Tokens, plan: Plan) -> _Piece:
    values = Parsed(tape, tokens)
    piece = _Piece(len(tokens))
    for kind in values.kinds:
        if kind == OBJECT and plan.fields is not None:
            _shred_objects(tape, tokens, values.kind_of_entry == OBJECT, plan.fields, piece)
        elif kind == ARRAY and plan.element is not None:
            offsets, elements, _ = tape.children(tokens, ARRAY)
            is_array = values.kind_of_entry == ARRAY
            piece.leaves["length"] = from_buffers(pa.int64(), is_array, np.diff(offsets))
            piece.element = _shred(tape, elements, plan.element)
        elif kind == DOUBLE:
            text = values.part(DOUBLE)
            doubles = piece.leaves["double"] = text.cast(pa.float64())
            unusual = pc.not_equal(print_doubles(doubles), text)
            if pc.any(unusual).as_py():
                piece.leaves["spelling"] = pc.if_else(unusual, text, None)
        else:
            piece.leaves[KIND_NAMES[kind]] = values.part(kind)
    return piece


def _shred_objects(
    tape: Tape, tokens: Tokens, is_object: Mask, fields: dict[str, Plan], piece: _Piece
) -> None:
    members = tape.children(tokens, OBJECT)
    slots, columns = tape.fields(members, list(fields))
    piece.leaves["shape"] = from_buffers(BLOB, is_object, 2 * members.offsets, slots)
    piece.fields = [
        _shred(tape, column, plan) for column, plan in zip(columns, fields.values(), strict=True)
    ]
    if not slots.all():
        rest = np.flatnonzero(slots == 0)
        counts = np.diff(np.searchsorted(rest, members.offsets))
        piece.leaves["rest_count"] = from_buffers(pa.int64(), counts > 0, counts)
        piece.leaves["rest_key"] = tape.keys.take(members.key_numbers[rest])
        piece.leaves["rest_value"] = Parsed(tape, members.tokens[rest]).json()


def _lay_out(plan: Plan, pieces: Sequence[_Piece], leaves: list[Any]) -> dict[str, Any]:
    """Join the batches' pieces of one node, and of the nodes below it."""
    joined = {name: _join(name, pieces) for name in sorted({n for p in pieces for n in p.leaves})}
    node: dict[str, Any] = {"leaves": {name: len(leaves) + i for i, name in enumerate(joined)}}
    leaves.extend(joined.values())
    integer_kinds = frozenset(kind for kind in (INTEGER, BIG) if KIND_NAMES[kind] in joined)
    profile = Profile.of(integer_kinds, lambda kind: joined[KIND_NAMES[kind]])
    if profile.past_double:
        node["past"] = "hugeint" if profile.past_hugeint else "double"
    for name in joined.keys() & {"length", "rest_count"}:
        offsets = offsets_of(joined[name].fill_null(0).to_numpy())
        node[f"{name}_extent"] = checkpoints(offsets)
    if plan.element is not None and "length" in joined:
        elements = [piece.element for piece in pieces if piece.element]
        node["element"] = _lay_out(plan.element, elements, leaves)
    if plan.fields is not None and "shape" in joined:
        node["fields"] = []
        for index, (key, child) in enumerate(plan.fields.items()):
            shares = [p.fields[index] if p.fields else _Piece(p.count) for p in pieces]
            node["fields"].append([key, _lay_out(child, shares, leaves)])
    return node


def _join(name: str, pieces: Sequence[_Piece]) -> pa.ChunkedArray:
    present = [piece.leaves[name] for piece in pieces if name in piece.leaves]
    if name in ("rest_key", "rest_value") or len(present) == len(pieces):
        return pa.chunked_array(present)
    nulls = pa.nulls(max(piece.count for piece in pieces), present[0].type)
    return pa.chunked_array([piece.leaves.get(name, nulls[: piece.count]) for piece in pieces])
