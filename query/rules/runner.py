"""Runs a plan's selects for one statement."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping, Sequence

import pyarrow as pa

from stylobate.format.types import VARCHAR
from stylobate.query.rules.aggregates import Grouping
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.eager_grouping import group_below_joins
from stylobate.query.rules.finish import Finish
from stylobate.query.rules.grouping_sets import run_grouping_sets
from stylobate.query.rules.join_tree import JoinNode, arrange
from stylobate.query.rules.joins import NodeRun
from stylobate.query.rules.listed_rows import listed_rows
from stylobate.query.rules.stages import Derived, Scannable, Stage
from stylobate.query.rules.terms import Input, Origin, Select, Term, columns_in
from stylobate.query.rules.unions import run_in_branches, runs_in_branches, whole_union
from stylobate.query.select.tables import TableRelation
from stylobate.query.summaries.rewrite import from_summary
from stylobate.scan.request import Column, Top
from stylobate.scan.run import Declined, ScanContext, can_filter
from stylobate.scan.vectors import Relation

MANY_ROWS = 100_000
_ROWS_PER_VALUE_MAX = 4
_UNGROUPED_VALUES_MAX = 1 << 24  # DuckDB streams a larger result, and can spill its sort.
_ENTRIES_MIN = 1 << 18
_SET_ASIDE_SHARE = 20  # Coding a row's text costs about this many times more than an entry's id.
_SMALL_TABLE_ROWS = 1000  # A filter may leave unique keys in a table; a small one is tried.


class Runner:
    def __init__(
        self,
        tables: Mapping[str, TableRelation],
        parameters: Sequence[object],
        context: ScanContext,
    ) -> None:
        self.context = context
        this = weakref.proxy(self)  # With no cycle, the statement's arrays go as soon as it ends.
        self.constants = Constants(parameters, context.time_zone, lambda inner: this._scalar(inner))
        self.tables = dict(tables)
        self._shared: dict[Origin, Relation] = {}

    def run(self, select: Select, filters: Sequence[Term] = ()) -> Relation:
        """The select's outputs, for the rows that also pass `filters`."""
        if filters or select.origin is None:
            return self._run(select, filters)
        if select.origin not in self._shared:
            self._shared[select.origin] = self._run(select, ())
        return self._shared[select.origin]

    def open(self, source: Input, conditions: list[Term]) -> Scannable:
        """A subquery takes the key filters out of `conditions`, and applies them inside."""
        if isinstance(source.source, str):
            return self.tables[source.source]
        outputs = source.source.outputs
        if source.branches:
            return Derived(self.run(whole_union(source, len(outputs))), self.context)
        passed = [
            t
            for t in conditions
            if t.kind == "member" and t.inputs == {source} and self.takes_keys(t.args[0])
        ]
        conditions[:] = [term for term in conditions if term not in passed]
        filters = [Term("member", term.name, outputs[term.args[0].name[1]]) for term in passed]
        return Derived(self.run(source.source, filters), self.context)

    def takes_keys(self, key: Term) -> bool:
        """Whether a filter on this join key would cut the work of reading its input."""
        (source,) = key.inputs
        if isinstance(inner := source.source, str):
            return True
        is_shared = inner.origin is not None and inner.origin.is_shared
        if key.kind != "column" or inner.is_cut or inner.sets or is_shared or source.is_window:
            return False
        output = inner.outputs[key.name[1]]
        return bool(output.inputs) and (inner.keys is None or output in inner.keys)

    def size(self, source: Input) -> int:
        """The rows of the largest table that is read for it."""
        if isinstance(source.source, str):
            return self.tables[source.source].estimate_rows()
        listed = source.source.listed
        inputs = (each for select in source.branches or [source.source] for each in select.inputs)
        return listed[1] if listed else max(map(self.size, inputs), default=1)

    def distinct_bound(self, key: Term) -> int:
        """No fewer than the values that a term of one input has."""
        if key.kind != "column":
            return max(map(self.size, key.inputs), default=1)
        source, position = key.name
        if isinstance(source.source, Select):
            return sum(map(self.distinct_bound, source.origins(position)))
        table = self.tables[source.source]
        is_flat = can_filter((column := table.columns[position]).type)
        return (table.distinct_bound(column) if is_flat else 0) or table.estimate_rows()

    def is_unique_text(self, column: Term) -> bool:
        """Whether it is large and seldom repeats, so that numbering it would be slow."""
        row_count = self.size(column.name[0])
        is_large_text = row_count >= MANY_ROWS and self.constants.type_of(column) == VARCHAR
        return is_large_text and self.distinct_bound(column) * _ROWS_PER_VALUE_MAX > row_count

    def tree_size(self, node: JoinNode) -> int:
        return max(self.size(each.input) for each in node.walk())

    def is_unique(self, source: Input, keys: Sequence[Term]) -> bool:
        """Whether grouping or a constraint rules out two rows with the same keys."""
        positions = [key.name[1] for key in keys if key.kind == "column"]
        if isinstance(inner := source.source, Select):
            outputs = {inner.outputs[position] for position in positions}
            return inner.keys is not None and not inner.sets and outputs.issuperset(inner.keys)
        table = self.tables[inner]
        return table.is_unique([table.columns[position] for position in positions])

    def _may_be_unique(self, source: Input, keys: list[Term]) -> bool:
        if self.is_unique(source, keys):
            return True
        if isinstance(source.source, Select):
            return source.source.keys is None or source.source.is_cut
        table, rows = self.tables[source.source], self.size(source)
        columns = [table.columns[column.name[1]] for column in columns_in(keys)]
        is_plain = all(can_filter(column.type) for column in columns)
        return is_plain and math.prod(map(table.distinct_bound, columns)) >= rows

    def tree(self, select: Select, filters: Sequence[Term]) -> JoinNode:
        where = [*select.where, *filters]
        if len(select.inputs) == 1:
            return JoinNode(select.inputs[0], conditions=where)
        try:
            return arrange(select, where, self.size, self._may_be_unique)
        except Declined:
            return arrange(
                select,
                where,
                self.size,
                lambda each, keys: (
                    self.size(each) <= _SMALL_TABLE_ROWS or self._may_be_unique(each, keys)
                ),
            )

    def _run(self, select: Select, filters: Sequence[Term]) -> Relation:
        if select.listed:
            return listed_rows(select.listed[0], self.context.time_zone)
        if not select.inputs:
            if filters:
                raise Declined("the scan filters only tables")
            return Finish(Relation(1, []), [], self.constants, self.context).run(select)
        if select.sets:
            return run_grouping_sets(self, select)
        if runs_in_branches(select):
            return run_in_branches(self, select, filters)
        return from_summary(self, select, filters) or self.run_as_is(select, filters)

    def run_as_is(self, select: Select, filters: Sequence[Term] = ()) -> Relation:
        """From the very tables that it names."""
        if select.keys is None:
            if (terms := select.memo.get("columns")) is None:
                terms = select.memo["columns"] = columns_in(select.results)
            relation = self._rows(select, self.tree(select, filters), terms)
        else:
            select = group_below_joins(select)
            tree = self.tree(select, filters)
            grouping = Grouping.of(select, tree, self.constants)
            relation = self._groups(grouping, NodeRun(self, tree, grouping.needed).stage())
            terms = grouping.terms
        return Finish(relation, terms, self.constants, self.context).run(select)

    def _groups(self, grouping: Grouping, stage: Stage) -> Relation:
        """Where the filter leaves little of a large text column, only that is numbered."""
        source, needed = stage.source, grouping.needed
        if (
            grouping.reads_text
            and isinstance(source, TableRelation)
            and stage.is_filtered
            and source.estimate_rows() > _ENTRIES_MIN
        ):
            parts = stage.known_parts(needed)
            texts = [
                c
                for c in map(stage.lowering.value, parts)
                if isinstance(c, Column) and c.type == VARCHAR
            ]
            if sum(map(source.distinct_bound, texts)) > _ENTRIES_MIN:
                entries = source.dictionary_entries(texts, stage.predicate)
                if entries > _ENTRIES_MIN and stage.estimate_matches() * _SET_ASIDE_SHARE < entries:
                    stage = stage.set_aside(parts, self.context)
        return grouping.run(stage, self.constants)

    def _rows(self, select: Select, tree: JoinNode, terms: list[Term]) -> Relation:
        stage = NodeRun(self, tree, terms).stage()
        limit, top = self.constants.count(select.limit), None
        offset = self.constants.count(select.offset) or 0
        count = None if limit is None else limit + offset
        if count is not None and select.order and not (first := select.order[0]).term.is_constant:
            key = stage.lowering.comparable(first.term)
            top = Top(key, first.descending, first.nulls_first, offset)
        request = stage.request(terms, count if top or not select.order else None, top)
        # Of the rows that OFFSET skips, only the keys are read.
        width = len(terms) if limit is None else len(select.order) + 1
        if (count := request.limit) is None:
            count = stage.source.estimate_rows()
            if count * width > _UNGROUPED_VALUES_MAX:
                count = stage.estimate_matches()
        count = min(count, stage.source.estimate_rows())
        if max(count * width, min(count, limit or 0) * len(terms)) > _UNGROUPED_VALUES_MAX:
            raise Declined("the result is too large to hold whole")
        return stage.source.collect(request)

    def _scalar(self, select: Select) -> pa.Scalar:
        relation = self.run(select)
        if relation.row_count > 1:
            raise Declined("a scalar subquery gives several rows")
        values = relation.vectors[0].to_arrow()
        return values[0] if len(values) else pa.nulls(1, values.type)[0]
