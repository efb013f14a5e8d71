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

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from stylobate.format.extents import checkpoints
from stylobate.format.variant import routing
from stylobate.format.variant.buffers import offsets_of
from stylobate.format.variant.plan import Limits, Plan, plan_shredding
from stylobate.format.variant.reordering import Documents
from stylobate.format.variant.routing import ROLES, Router
from stylobate.format.variant.tape import parse
from stylobate.format.variant.tokeniser import BIG, BOOLEAN, DOUBLE, INTEGER, NULL
from stylobate.format.variant.values import KIND_NAMES, Profile
from stylobate.format.variant.writer import print_doubles
from stylobate.runtime.pool import parallel_map

LIMITS = Limits()

_LEAF_NAMES = KIND_NAMES | {
    routing.SHAPE: "shape", routing.LENGTH: "length", routing.REST_COUNT: "rest_count",
    routing.REST_KEY: "rest_key", routing.REST_VALUE: "rest_value",
}  # fmt: skip

_Share = tuple[int, dict[str, pa.Array]]  # One batch's entry count and leaves at one node.


def shred_variant(
    column: pa.Array | pa.ChunkedArray | Documents, leaves: list[Any]
) -> dict[str, Any]:
    """Append the documents' leaves to `leaves`, as chunked arrays, and give their layout."""
    documents = Documents.of(column)
    plan = plan_shredding(documents, LIMITS)
    router = Router(plan)
    shares = parallel_map(lambda batch: _shred(batch, router), documents.batches())
    by_node = dict(zip(map(id, router.plans), zip(*shares, strict=True), strict=True))
    return _lay_out(plan, by_node, leaves)


def _shred(batch: Documents, router: Router) -> list[_Share]:
    tape = parse(batch.text())
    found, counts = router.split(tape)
    shares: list[_Share] = [(count, {}) for count in counts.tolist()]
    for number, leaf in found.items():
        node, role = divmod(number, ROLES)
        if role == DOUBLE:
            shares[node][1].update(_double_leaves(leaf))
        elif role == routing.REST_KEY:
            shares[node][1]["rest_key"] = tape.keys.take(leaf)
        else:
            is_flag = role in (NULL, BOOLEAN)
            shares[node][1][_LEAF_NAMES[role]] = leaf.cast(pa.bool_()) if is_flag else leaf
    return shares


def _double_leaves(text: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    doubles = text.cast(pa.float64())
    yield "double", doubles
    unusual = pc.not_equal(print_doubles(doubles), text)
    if unusual.true_count:
        yield "spelling", pc.if_else(unusual, text, None)


def _lay_out(
    plan: Plan, by_node: dict[int, tuple[_Share, ...]], leaves: list[Any]
) -> dict[str, Any]:
    """Join the batches' shares of one node, and of the nodes below it."""
    shares = by_node[id(plan)]
    names = sorted({name for _, found in shares for name in found})
    joined = {name: _join(name, shares) for name in names}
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
        node["element"] = _lay_out(plan.element, by_node, leaves)
    if plan.fields is not None and "shape" in joined:
        fields = plan.fields.items()
        node["fields"] = [[key, _lay_out(child, by_node, leaves)] for key, child in fields]
    return node


def _join(name: str, shares: Sequence[_Share]) -> pa.ChunkedArray:
    present = [found[name] for _, found in shares if name in found]
    if name in ("rest_key", "rest_value") or len(present) == len(shares):
        return pa.chunked_array(present)
    nulls = pa.nulls(max(count for count, _ in shares), present[0].type)
    return pa.chunked_array([found.get(name, nulls[:count]) for count, found in shares])
