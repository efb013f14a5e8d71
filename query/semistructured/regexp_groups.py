"""Where a group of a regular expression matches, which DuckDB cannot say but Arrow's RE2 can."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stylobate.errors import InputError
from stylobate.format.types import BLOB

# Quoted text, an escape and a class hide brackets. The last choice opens a capturing group.
_PIECE = re.compile(
    r"""\\Q.*?(?:\\E|\Z) | \\. | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]])*\]
      | (?P<opening>\((?:\?P?<\w+>|(?!\?)))""",
    re.VERBOSE | re.DOTALL,
)


def group_edges(subjects: pa.Array, patterns: pa.Array, groups: pa.Array) -> pa.Array:
    """How many characters precede the group's start and its end, in the first match."""
    edges: list[list[int] | None] = [None] * len(subjects)
    calls = pa.table({"pattern": patterns, "group": groups, "row": np.arange(len(subjects))})
    alike = calls.drop_null().group_by(["pattern", "group"]).aggregate([("row", "list")])
    for pattern, group, rows in zip(*alike.to_pydict().values(), strict=True):
        some = subjects.take(rows)
        spans = pc.extract_regex_span(some, _capturing_only(pattern, int(group))).flatten()[0]
        for row, text, span in zip(
            rows, some.view(BLOB).to_pylist(), spans.to_pylist(), strict=True
        ):
            if span is not None:
                edges[row] = [len(text[:end].decode()) for end in itertools.accumulate(span)]
    return pa.array(edges, pa.list_(pa.int64()))


def _capturing_only(pattern: str, group: int) -> str:
    """Arrow wants every capturing group to have a name.

    >>> _capturing_only(r"(a)[(](?:b)(?P<n>c)", 2)
    '(?:a)[(](?:b)(?P<wanted>c)'
    """
    numbers = itertools.count(1)

    def respell(piece: re.Match[str]) -> str:
        if piece["opening"] is None:
            return piece[0]
        return "(?P<wanted>" if next(numbers) == group else "(?:"

    respelt = _PIECE.sub(respell, pattern)
    if not 0 < group < next(numbers):
        raise InputError(f"the regular expression has no group {group}", "2201B")
    return respelt
