"""The first half of every scan: prune the sources, and compile the filter."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa

from stylobate.format.ordinals import has_ordinals
from stylobate.format.types import INTERVAL, JSON, SCALAR_TYPES, VARIANT
from stylobate.scan import columns, numbers
from stylobate.scan.compiler import Compiler
from stylobate.scan.context import ScanContext, Source
from stylobate.scan.fetching import fetch
from stylobate.scan.parts import Part
from stylobate.scan.program import Value
from stylobate.scan.pruning import prune
from stylobate.scan.ranges import RangeFinder
from stylobate.scan.request import ROW_ID, Attribute, Column, Expression, Predicate, is_row_id
from stylobate.scan.vectors import Form, RelationContainer

_MERGED_ENTRIES_MAX = 1 << 18
_PLAIN_IDS = {type_.id for type_ in SCALAR_TYPES.values()} - {INTERVAL.id, JSON.id}


def can_filter(type_: pa.DataType) -> bool:
    """Whether the scan orders and equates values of this type as SQL does."""
    if type_.id in _PLAIN_IDS:
        return True
    return not pa.types.is_nested(type_) and type_ not in (INTERVAL, JSON, VARIANT)


class PreparedScan:
    def __init__(
        self,
        predicate: Predicate,
        sources: Sequence[Source],
        context: ScanContext,
        choose: Callable[[list[Part]], list[Part]] = list,
    ) -> None:
        """`choose` may leave out some of what pruning has kept."""
        finder = RangeFinder()
        self.sources, self.context = sources, context
        parts, terms, blocks_total = prune(predicate, sources, finder)
        self.parts = choose(parts)
        self.compiler = Compiler(self.parts, finder, context)
        self.program, self.row_count = self.compiler.program, self.compiler.row_count
        if context.admit is not None:
            context.memory_bytes = context.admit(self.row_count)
        self.keeps_all = not terms and all(part.hidden is None for part in self.parts)
        context.stats.rows_total += sum(source.container.row_count for source in sources)
        context.stats.rows_scanned += self.row_count
        context.stats.blocks_total += blocks_total
        context.stats.blocks_pruned += blocks_total - sum(len(part.blocks) for part in self.parts)
        if self.parts:
            self.compiler.filter(terms)

    def carry(self, expression: Expression, *, late: bool = False) -> Value:
        """A value to pass on. A column that is dear to number travels as its row's id instead.

        With `late` every column does, since few rows will be wanted in the end.
        """
        if isinstance(expression, Attribute):
            return self.compiler.attribute(expression, comparable=False)
        if (
            isinstance(expression, Column)
            and not is_row_id(expression)
            and (late or not self._is_cheap(expression))
        ):
            row_id = self.compiler.value(ROW_ID)
            fetcher = partial(fetch, expression, self.sources, self.context)
            form = Form(expression.type, 0, row_id.form.high, fetch=fetcher)
            return Value(form, row_id.register)
        return numbers.as_ordinal(self.program, self.compiler.value(expression))

    def distinct_bound(self, expression: Expression) -> int:
        """No fewer than its distinct values."""
        size = self.compiler.ids(expression).size
        if isinstance(expression, Column) and not is_row_id(expression):
            return min(size, columns.entry_count(expression, self.parts))
        return size

    def _is_cheap(self, column: Column) -> bool:
        container = self.parts[0].container
        if isinstance(container, RelationContainer):
            return container.vectors[column.id].form.fetch is None
        if not can_filter(column.type):
            return False
        if has_ordinals(column.type):
            return columns.holds_ordinals(column, self.parts)
        if columns.is_mostly_plain(column, self.parts):
            return False
        # A merged dictionary is kept, but rows in memory make it stale with each commit.
        is_kept = self.keeps_all or all(part.container.shelf.cache for part in self.parts)
        entries_max = _MERGED_ENTRIES_MAX if is_kept else _MERGED_ENTRIES_MAX // 64
        return len(self.parts) == 1 or columns.entry_count(column, self.parts) <= entries_max
