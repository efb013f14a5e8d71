"""Chooses, from a sample of a container's documents, which paths get leaves of their own."""

from __future__ import annotations

import heapq
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from stylobate.format.variant.reordering import Documents
from stylobate.format.variant.tape import Tape, Tokens, parse
from stylobate.format.variant.tokeniser import ARRAY, OBJECT

_SAMPLE_DOCUMENTS = 2048
_SAMPLE_BYTES = 4 << 20


@dataclass(frozen=True, slots=True)
class Limits:
    """A path's leaves have an entry for every row, or every element, whether it is there or not."""

    paths_max: int = 2000
    depth_max: int = 16
    occurrences_min: int = 4  # In the sample.
    rarity_max: int = 500  # Entries for each occurrence.
    text_bytes_per_entry: int = 3  # Keeps the leaves' memory in proportion to the text's.


@dataclass(slots=True)
class Plan:
    """Objects here are shredded if it has `fields`, and arrays if it has an `element`."""

    fields: dict[str, Plan] | None = None
    element: Plan | None = None


def plan_shredding(documents: Documents, limits: Limits) -> Plan:
    sample = _sample(documents)
    planner = _Planner(parse(sample.text()), limits)
    return planner.plan(entries_max=sample.nbytes // limits.text_bytes_per_entry)


def _sample(documents: Documents) -> Documents:
    """Half drawn by row and half by byte, so that a few large documents are not missed."""
    sizes = documents.sizes
    if len(sizes) <= _SAMPLE_DOCUMENTS and sizes.sum() <= _SAMPLE_BYTES:
        return documents
    draws = np.random.default_rng(0).random(_SAMPLE_DOCUMENTS)
    ends = np.cumsum(sizes)
    rows = (draws * len(sizes)).astype(np.int64)
    rows[::2] = np.searchsorted(ends, draws[::2] * ends[-1])
    rows = pc.unique(rows).to_numpy()
    return documents[np.sort(rows[: np.searchsorted(np.cumsum(sizes[rows]), _SAMPLE_BYTES) + 1])]


class _Planner:
    """Takes the densest paths first, until the budget is spent."""

    def __init__(self, tape: Tape, limits: Limits) -> None:
        self._tape, self._limits = tape, limits
        # Rarity, arrival, depth, the parent's entry count and fields, the key, its values.
        self._candidates: list[tuple[float, int, int, int, dict[str, Plan], str, Tokens]] = []
        self._arrivals = itertools.count()

    def plan(self, entries_max: int) -> Plan:
        root = self._open(self._tape.roots, len(self._tape.roots), depth=0)
        chosen: list[tuple[int, dict[str, Plan], str, Plan]] = []
        while self._candidates and len(chosen) < self._limits.paths_max:
            _, arrival, depth, entries, fields, key, values = heapq.heappop(self._candidates)
            if entries <= entries_max:
                entries_max -= entries
                chosen.append((arrival, fields, key, self._open(values, entries, depth)))
        # In the documents' own order, which is how a flex table shows its columns.
        for _, fields, key, plan in sorted(chosen, key=lambda choice: choice[0]):
            fields[key] = plan
        return root

    def _open(self, values: Tokens, entries: int, depth: int) -> Plan:
        plan = Plan()
        if depth >= self._limits.depth_max:
            return plan
        kinds = self._tape.kinds(values)
        if self._is_common(np.count_nonzero(kinds == ARRAY), entries):
            elements = self._tape.children(values, ARRAY).tokens.copy()
            plan.element = self._open(elements, len(elements), depth + 1)
        if self._is_common(np.count_nonzero(kinds == OBJECT), entries):
            plan.fields = {}
            self._offer_members(values, entries, depth + 1, plan.fields)
        return plan

    def _offer_members(
        self, values: Tokens, entries: int, depth: int, fields: dict[str, Plan]
    ) -> None:
        _, members, key_numbers = self._tape.children(values, OBJECT)
        order = np.argsort(key_numbers, kind="stable")
        numbers, firsts, counts = np.unique(
            key_numbers[order], return_index=True, return_counts=True
        )
        common = np.flatnonzero(self._is_common(counts, entries))
        for index in common[np.argsort(order[firsts[common]])]:
            key = self._tape.keys[numbers[index]].as_py()
            found = members[order[firsts[index] : firsts[index] + counts[index]]]
            rank = (entries / counts[index], next(self._arrivals))
            heapq.heappush(self._candidates, (*rank, depth, entries, fields, key, found))

    def _is_common(self, occurrences: Any, entries: int) -> Any:
        enough = occurrences >= self._limits.occurrences_min
        return enough & (occurrences * self._limits.rarity_max >= entries)
