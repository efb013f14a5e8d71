"""The string kernels agree with Arrow."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from stylobate.format.string_kernels import (
    bounding_candidates,
    number_strings,
    order_strings,
    take_strings,
    without_nulls,
)
from stylobate.format.types import BLOB


def similar_strings(longest):
    """They differ only in their last byte, or in trailing zeros."""
    tails = [b"", b"\0", b"\0\0", b"a", b"\xff"]
    return pa.array(sorted({b"x" * n + t for n in range(longest - 1) for t in tails}), BLOB)


@pytest.mark.parametrize("longest", [2, 32, 33, 500])
def test_take_and_number(longest):
    entries = similar_strings(longest)
    codes = np.random.default_rng(longest).integers(0, len(entries), 20_000)
    strings = take_strings(entries, codes, None)
    assert strings.equals(entries.take(codes))
    numbers, distinct = number_strings(strings[3:])
    assert distinct.equals(strings[3:].unique())
    assert distinct.take(numbers).equals(strings[3:])
    assert pc.min_max(bounding_candidates(strings)) == pc.min_max(strings)


@pytest.mark.parametrize("shared", [0, 1, 7, 8, 30, 70])
def test_order_and_bounds_past_a_shared_prefix(shared):
    rng = np.random.default_rng(shared)
    tails = similar_strings(40).to_pylist() + [rng.bytes(n % 12) for n in range(3000)]
    strings = pa.array([b"p" * shared + tail for tail in tails], BLOB)[1:]
    assert strings.take(order_strings(strings)).equals(strings.sort())
    hidden = pc.if_else(rng.random(len(strings)) < 0.5, strings, None)
    for some in (hidden, pa.array(hidden.to_pylist(), BLOB)[5:]):
        assert without_nulls(some).equals(some.drop_null())
        assert pc.min_max(bounding_candidates(some)) == pc.min_max(some)


@pytest.mark.parametrize("pieces", [[b"a", b"b"], [b"", b"\0", b"ab", b"\xff", b"q" * 40]])
def test_many_strings_that_part_late(pieces):
    picks = np.random.default_rng(1).integers(0, len(pieces), (100_000, 19)).tolist()
    strings = pa.array([b"".join(pieces[at] for at in row) for row in picks], BLOB)
    assert strings.take(order_strings(strings)).equals(strings.sort())
    hidden = pc.if_else(np.arange(len(strings)) % 9 > 0, strings, None)
    numbers, distinct = number_strings(pa.concat_arrays([hidden, hidden]))
    assert distinct.equals(hidden.drop_null().unique())
    assert distinct.take(pa.array(numbers, mask=numbers < 0)[len(hidden) :]).equals(hidden)
