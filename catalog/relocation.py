"""Where a rewrite put each row, so that deletes which raced with it can follow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from stylobate.catalog.deletes import LATEST, DeleteVector, Positions
from stylobate.catalog.state import ContainerRef, Removals

_NOWHERE = np.iinfo(np.uint32).max


class Relocation:
    """Input rows are numbered end to end; that number is a row's *origin*."""

    def __init__(self, inputs: Mapping[int, range]) -> None:
        """`inputs` are the positions being rewritten, by container reference or WOS."""
        self.epoch = LATEST  # Of the commit that published the rewrite.
        self._inputs = inputs
        self._first_origins = {}
        origin_count = 0
        for owner_id, positions in inputs.items():
            self._first_origins[owner_id] = origin_count
            origin_count += len(positions)
        self._targets = np.full(origin_count, _NOWHERE, np.uint32)
        self._output_ids: list[int] = []
        self._output_starts = [0]

    def origins(self, owner_id: int, positions: Positions) -> Positions:
        return positions.astype(np.int64) + (
            self._first_origins[owner_id] - self._inputs[owner_id].start
        )

    def place(self, origins: Positions, output_id: int) -> None:
        """Record that these rows, in this order, make up an output container."""
        start = self._output_starts[-1]
        self._targets[origins] = np.arange(start, start + len(origins), dtype=np.uint32)
        self._output_ids.append(output_id)
        self._output_starts.append(start + len(origins))

    def carry(
        self, deletes: Mapping[int, DeleteVector], outputs: list[ContainerRef]
    ) -> list[ContainerRef]:
        """The outputs with the inputs' deletes, except those of rows that were left out."""
        carried = defaultdict(list)
        for owner_id, vector in deletes.items():
            span = self._inputs[owner_id]
            positions, epochs = vector.entries(span.start, span.stop)
            for output_id, moved, picks in self._follow(owner_id, positions):
                carried[output_id].append(DeleteVector.of(moved, epochs[picks]))
        # Joined again, so that an epoch has one bitmap however many inputs there were.
        joined = (DeleteVector.join(carried.pop(ref.id, [])).entries() for ref in outputs)
        pairs = zip(outputs, joined, strict=True)
        return [replace(ref, deletes=DeleteVector.of(*entries)) for ref, entries in pairs]

    def forward(self, removals: Removals) -> Removals:
        """The same rows, at their new addresses."""
        forwarded = dict(removals)
        for owner_id in removals.keys() & self._inputs.keys():
            span, positions = self._inputs[owner_id], forwarded.pop(owner_id)
            if positions is None:
                positions = np.arange(span.start, span.stop)
            if len(staying := positions[positions >= span.stop]):
                forwarded[owner_id] = staying
            inside = positions[(positions >= span.start) & (positions < span.stop)]
            for output_id, moved, _ in self._follow(owner_id, inside):
                forwarded = merge_removals(forwarded, {output_id: moved})
        return forwarded

    def _follow(
        self, owner_id: int, positions: Positions
    ) -> Iterator[tuple[int, Positions, Positions]]:
        """For each output: its id, the rows' positions there, and their indices in `positions`."""
        targets = self._targets[self.origins(owner_id, positions)].astype(np.int64)
        order = np.argsort(targets, kind="stable")
        cuts = np.searchsorted(targets[order], self._output_starts)
        for index in np.flatnonzero(np.diff(cuts)):
            picks = order[cuts[index] : cuts[index + 1]]
            yield self._output_ids[index], targets[picks] - self._output_starts[index], picks


def merge_removals(first: Removals, second: Removals) -> dict[int, Positions | None]:
    merged = {**first, **second}
    for owner_id in first.keys() & second.keys():
        some, more = first[owner_id], second[owner_id]
        is_whole = some is None or more is None
        merged[owner_id] = None if is_whole else distinct(np.concatenate([some, more]))
    return merged


def distinct(positions: Positions) -> Positions:
    """Sorted, without repeats. A merge sort is the quickest, as they come in sorted stretches."""
    if len(positions) < 2 or (positions[1:] > positions[:-1]).all():
        return positions
    ordered = np.sort(positions, kind="stable")
    return ordered.compress(np.diff(ordered, prepend=-1) != 0)
