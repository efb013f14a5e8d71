"""The share of a scan that falls in one container, and the pages that it must load."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from stylobate.format.container import Container
from stylobate.format.leaves import (
    BLOCK_ROWS,
    CodedLeaf,
    Codes,
    Leaf,
    PlainLeaf,
    Strings,
    pages_holding,
)
from stylobate.format.ordinals import Mask, Ordinals
from stylobate.runtime.pool import parallel_map
from stylobate.scan.context import ScanContext
from stylobate.scan.paths import flat_leaf
from stylobate.scan.request import Column

CodeRanges = list[tuple[int, int]]  # Half-open.


@dataclass(slots=True, eq=False)
class Part:
    source_index: int
    container: Container
    hidden: Mask | None
    blocks: list[int]
    certain: int = 0  # As bits, the blocks in which every row is known to match.
    ranges: dict[object, CodeRanges] = field(default_factory=dict)  # By test.
    _leaves: dict[Column, Leaf] = field(default_factory=dict)
    _coded: dict[Column, CodedLeaf] = field(default_factory=dict)

    def leaf(self, column: Column) -> Leaf:
        leaf = None if column.path else self.container.flat_leaves.get(column.id)
        if leaf is None and (leaf := self._leaves.get(column)) is None:
            leaf = self._leaves[column] = flat_leaf(self.container, column)
        return leaf

    def coded_leaf(self, column: Column) -> CodedLeaf:
        leaf = self.leaf(column)
        if isinstance(leaf, CodedLeaf):
            return leaf
        if column not in self._coded:  # Held, since one rebuilt after eviction is another leaf.
            self._coded[column] = leaf.coded()
        return self._coded[column]

    def span(self, block: int) -> tuple[int, int]:
        return block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, self.container.row_count)

    @property
    def row_count(self) -> int:
        if not self.blocks:
            return 0
        start, stop = self.span(self.blocks[-1])
        return (len(self.blocks) - 1) * BLOCK_ROWS + stop - start


class Loader:
    """Collects the pages that are needed, loads them on all cores, and keeps them alive."""

    def __init__(self, context: ScanContext) -> None:
        self.context = context
        self._held: dict[int, Any] = {}
        self._loads: dict[tuple[int, int], Callable[[], object]] = {}
        self._jobs: list[Callable[[], object]] = []
        self.held_bytes = 0

    def codes(
        self, leaf: CodedLeaf, blocks: list[int], tested: tuple[int, int] | None = None
    ) -> Codes:
        """If they are only `tested` for a range, blocks that their bounds decide are not read."""
        codes = self._held.get(id(leaf))
        if codes is None:
            codes = self._held[id(leaf)] = leaf.codes()
            self._count(leaf, codes, len(blocks))
        if codes.missing:
            for block in codes.missing.intersection(blocks):
                if tested is None or leaf.straddles(block, *tested):
                    self._loads[id(leaf), block] = partial(leaf.load, codes, block)
        return codes

    def strings(
        self, leaf: PlainLeaf, blocks: list[int], rows: slice | Ordinals | None = None
    ) -> Strings:
        """If only some `rows` of the blocks are wanted, other pages are not read."""
        strings = self._held.get(id(leaf))
        if strings is None:
            strings = self._held[id(leaf)] = leaf.strings()
            self._count(leaf, strings, len(blocks))
        if strings.missing:
            per_block = BLOCK_ROWS // leaf.layout.page_rows
            pages = (block * per_block + page for block in blocks for page in range(per_block))
            wanted = pages if rows is None else pages_holding(rows, leaf.layout.page_rows)
            for page in strings.missing.intersection(wanted):
                self._loads[id(leaf), page] = partial(leaf.load, strings, page)
        return strings

    def pages(self, leaf: Leaf, blocks: list[int], rows: slice | Ordinals) -> Any:
        """Its codes or its strings."""
        if isinstance(leaf, CodedLeaf):
            return self.codes(leaf, blocks)
        return self.strings(leaf, blocks, rows)

    def hold(self, array: Any) -> int:
        """Keep a numpy array alive, and give its address."""
        self._held[id(array)] = array
        return array.ctypes.data  # type: ignore[no-any-return]

    def after_loading(self, job: Callable[[], object]) -> None:
        self._jobs.append(job)

    def load(self) -> None:
        for jobs in filter(None, (list(self._loads.values()), self._jobs)):
            parallel_map(self._run, jobs)
        self._loads, self._jobs = {}, []

    def _run(self, job: Callable[[], object]) -> None:
        self.context.cancel.check()
        job()

    def _count(self, leaf: Leaf, loaded: Codes | Strings, block_count: int) -> None:
        self._held[id(loaded)] = leaf  # Its id is a key, so it must not be reused.
        self.held_bytes += loaded.nbytes
        share = min(1.0, block_count * BLOCK_ROWS / max(1, leaf.row_count))
        self.context.stats.bytes_read += int(loaded.nbytes * share)
