"""The projections worth considering for a table's needs, with their sizes and costs.

Summaries form a lattice, in which one answers every grouping whose keys it includes. The
candidates are each query's own grouping, and the unions of small ones.
"""

import itertools
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from stylobate.catalog.definitions import Key, KeyExpression, ProjectionDef, SortKey, key_id
from stylobate.catalog.state import Catalog, Table
from stylobate.catalog.summaries import Summary
from stylobate.designer.estimates import Sample, Size, operand_of
from stylobate.designer.needs import Cost, Need
from stylobate.errors import InputError
from stylobate.format.leaves import BLOCK_ROWS
from stylobate.projections.routing import price
from stylobate.runtime.cancel import CancelToken

_ESTIMATING_SECONDS_MAX = 5.0  # Then only the heavier queries' candidates are considered.
_UNITED_ROWS_MAX = 1 << 16
_UNIONS_MAX = 12
_SEGMENTED_SHARE_MAX = 1e-3  # A key with fewer values would give uneven segments.
_SORT_KEYS_MAX = 3


@dataclass(frozen=True, eq=False)
class Candidate:
    """A layout with an id exists already. One of kind `super` is a new order for that."""

    layout: ProjectionDef
    size: Size
    costs: Sequence[Cost | None]  # For each need, if it can answer.


class Candidates:
    """`catalog` must stay pinned while this is used."""

    def __init__(
        self, table: Table, needs: Sequence[Need], catalog: Catalog, cancel: CancelToken
    ) -> None:
        self._table, self._needs, self._cancel = table, needs, cancel
        self._deadline = time.monotonic() + _ESTIMATING_SECONDS_MAX
        operands = [operand_of(key, table) for need in needs for key in need.columns]
        for need in needs:
            operands += (each for way in need.groupings for each in way.summary.operands_of(0))
        self._sample = Sample(table, operands, catalog, cancel)
        self._tried: set[str] = set()

    def all(self, wanting: Sequence[Need]) -> list[Candidate]:
        """For the needs that are not met well enough yet."""
        found: list[Candidate] = []
        small = []
        for need in wanting:
            found += self._sorted(need)
            for way in need.groupings:
                own = list(self._summaries(way.summary, need))
                found += own
                if own and own[0].size.row_count <= _UNITED_ROWS_MAX:
                    small.append((own[0].size.row_count, way.summary, need))
        pairs = sorted(itertools.combinations(small, 2), key=lambda p: p[0][0] * p[1][0])
        unions = (
            (_united(first, [second]), need)
            for (_, first, need), (_, second, other) in pairs
            if other.sql != need.sql and _source(first) == _source(second)
        )
        made = (each for union, need in unions for each in self._summaries(union, need))
        return [*found, *itertools.islice(made, _UNIONS_MAX)]

    def _is_new(self, layout: ProjectionDef) -> bool:
        self._cancel.check()
        is_new = layout.name not in self._tried and time.monotonic() < self._deadline
        self._tried.add(layout.name)
        return is_new

    def _summaries(self, summary: Summary, need: Need) -> Iterator[Candidate]:
        """With its own measures; then with those of every grouping that its keys include."""
        ways = (way.summary for each in self._needs for way in each.groupings)
        included = [other for other in ways if _has_keys(summary, other)]
        for each in summary, _united(summary, included):
            layout = self._summary_layout(each, need)
            if not self._is_new(layout):
                continue
            try:
                rows, group_count = self._sample.groups(each)
            except InputError:
                return
            if group_count * 2 > self._sample.row_count:
                return
            size = self._sample.summary_size(layout, rows, group_count)
            yield Candidate(layout, size, [_summary_cost(layout, size, n) for n in self._needs])

    def _summary_layout(self, summary: Summary, need: Need) -> ProjectionDef:
        """Sorted for the need's filters."""
        outputs = dict(_outputs(summary))
        summary = replace(
            summary,
            keys=tuple(replace(key, label=outputs[key.sql]) for key in summary.keys),
            measures=tuple(replace(each, label=outputs[each.sql]) for each in summary.measures),
            outputs=tuple((name, sql) for sql, name in outputs.items()),
            group_by=tuple(key.sql for key in summary.keys),
        )
        filtered = _filtered_keys(summary)
        first = (filtered[name] for name in need.filters if name in filtered)
        layout = summary.layout("", map(SortKey, first))
        joins = [(each.table_id, each.conditions) for each in summary.dimensions]
        return self._named(layout, "per", [outputs[key.sql] for key in summary.keys], joins)

    def _named(
        self, layout: ProjectionDef, link: str, labels: Iterable[str], identity: object = None
    ) -> ProjectionDef:
        """The same layout always gets the same name, by which its history is known."""
        meaning = self._table.id, sorted(map(key_id, layout.keys)), layout.order, identity
        zone = layout.summary and layout.summary.time_zone
        words = "_".join([self._table.last_definition.name, link, *labels])
        name = f"{_identifier(words)[:48]}_{zlib.crc32(repr((meaning, zone)).encode()):08x}"
        return replace(layout, name=name, origin="designer")

    def _sorted(self, need: Need) -> Iterator[Candidate]:
        order = _order_for(need)
        if not order or _pruned_share(need, need.filters) > 0.5:
            return
        leading = next(iter(need.filters.values()))
        is_spread = leading.is_equality and leading.share <= _SEGMENTED_SHARE_MAX
        alike = (each for each in self._needs if _order_for(each)[:1] == order[:1])
        for columns in need.columns, tuple(dict.fromkeys(k for n in alike for k in n.columns)):
            layout = ProjectionDef(
                "", columns, tuple(map(SortKey, order)), tuple(order[:is_spread])
            )
            layout = self._named(layout, "by", map(self._table.last_definition.label, order))
            if self._is_new(layout):
                size = self._sample.sorted_size(order, columns)
                yield Candidate(layout, size, [self._sorted_cost(layout, n) for n in self._needs])

    def orders(self, wanting: Sequence[Need]) -> Iterator[Candidate]:
        """Other orders for the super projection. Sizes are differences, in the columns read."""
        old = self._table.super.definition
        columns = list(dict.fromkeys(key for need in self._needs for key in need.columns))
        old_keys = [entry.key for entry in old.sort_order]
        old_read = list(itertools.takewhile(columns.__contains__, old_keys))
        for order in dict.fromkeys(tuple(_order_for(need)) for need in wanting):
            if order and all(isinstance(key, int) for key in order):
                layout = replace(
                    old, sort_order=tuple(map(SortKey, dict.fromkeys([*order, *old_keys])))
                )
                before = self._sample.sorted_size(old_read, columns)
                after = self._sample.sorted_size(list(dict.fromkeys([*order, *old_read])), columns)
                size = Size(after.row_count, max(0, after.size_bytes - before.size_bytes))
                yield Candidate(layout, size, [self._sorted_cost(layout, n) for n in self._needs])

    def _sorted_cost(self, layout: ProjectionDef, need: Need) -> Cost | None:
        if layout.kind != "super" and not set(need.columns) <= set(layout.columns):
            return None
        order = (entry.key for entry in layout.sort_order)
        names = {each.key: name for name, each in need.filters.items()}
        return Cost(_price(layout, need, self._sample.row_count, map(names.get, order)))


def _order_for(need: Need) -> list[Key]:
    """Its equalities, then one range."""
    order = []
    for each in list(need.filters.values())[:_SORT_KEYS_MAX]:
        order.append(each.key)
        if not each.is_equality:
            break
    return order


def _pruned_share(need: Need, order: Iterable[str | None]) -> float:
    """Of the rows, those left when they are sorted by the operands of these names."""
    share = 1.0
    for name in order:
        if (found := need.filters.get(name or "")) is None:
            break
        share *= found.share
        if not found.is_equality:
            break
    return share


def _price(layout: ProjectionDef, need: Need, row_count: int, order: Iterable[str | None]) -> int:
    """Pruning keeps whole blocks."""
    left = round(row_count * _pruned_share(need, order)) + BLOCK_ROWS
    return price(layout, need.request, min(row_count, left)).row_count


def _filtered_keys(summary: Summary) -> dict[str, KeyExpression]:
    """By an operand's name, the key that a filter on it becomes a filter on."""
    buckets = {bucket.operand.name: bucket.key for bucket in reversed(summary.buckets)}
    return buckets | {key.sql: key for key in summary.keys}


def _summary_cost(layout: ProjectionDef, size: Size, need: Need) -> Cost | None:
    summary = layout.summary
    assert summary is not None
    ways = [
        way
        for way in need.groupings
        if _has_keys(summary, way.summary)
        and _texts(way.summary.measures) <= _texts(summary.measures)
    ]
    if not ways:
        return None
    way = min(ways, key=lambda way: (way.ragged_share, way.risk_rows))
    names: dict[Key, str] = {}
    for name, key in _filtered_keys(summary).items():
        names.setdefault(key, name)
    order = (names.get(each.key) for each in layout.sort_order)
    return Cost(_price(layout, need, size.row_count, order) + way.risk_rows, way.ragged_share)


def _texts(columns: Iterable[KeyExpression]) -> set[str]:
    return {column.sql for column in columns}


def _source(summary: Summary) -> object:
    return summary.dimensions, summary.time_zone


def _has_keys(summary: Summary, other: Summary) -> bool:
    is_alike = summary.dimensions == other.dimensions and other.time_zone in (
        None,
        summary.time_zone,
    )
    return is_alike and _texts(other.keys) <= _texts(summary.keys)


def _united(summary: Summary, others: Sequence[Summary]) -> Summary:
    every = [summary, *others]
    return replace(
        summary,
        operands=tuple(dict.fromkeys(part for each in every for part in each.operands)),
        keys=tuple({part.sql: part for each in every for part in each.keys}.values()),
        measures=tuple({part.sql: part for each in every for part in each.measures}.values()),
    )


def _outputs(summary: Summary) -> Iterator[tuple[str, str]]:
    """Each column's SQL, and a name for it."""
    units, taken = {bucket.key.sql: bucket.unit for bucket in summary.buckets}, set()
    for position, column in enumerate(summary.columns, start=1):
        name = units.get(column.sql) or _identifier(column.label)[:32]
        name = f"{name}_{position}" if name in taken or not name else name
        taken.add(name)
        yield column.sql, name


def _identifier(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_").lower()
