"""Divides one SELECT between the workers' scans and Spark.

Workers compute all that depends on one table, with the scan or else with DuckDB, so only joins,
the merging of groups, sorting, and expressions above those are left to Spark.
"""

from collections.abc import Iterable, Mapping

from stylobate.cluster.table_scan import TableScan
from stylobate.format.types import sql_name
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import NULL, TRUE, Input, Select, Term
from stylobate.query.select.tables import TableRelation
from stylobate.scan.run import Declined


class Division:
    """`scans` has one entry for each table. `where` and `on` are the conditions left to Spark."""

    def __init__(
        self, select: Select, tables: Mapping[str, TableRelation], constants: Constants
    ) -> None:
        self._select, self._constants = select, constants
        self.measures = select.measures
        self.where = list(select.where)
        self.on = {each: list(each.on) for each in select.inputs}
        stored = {
            each: tables[each.source] for each in select.inputs if isinstance(each.source, str)
        }
        filters = {each: self._take_filters(each) for each in stored}
        fact, partials = self._partial_aggregates(stored)
        needed = self._needed(partials)
        self.scans = {
            each: TableScan(
                table, table.columns, constants, self._parts(needed, each), filters[each]
            )
            for each, table in stored.items()
        }
        for each, scan in self.scans.items():
            if each is fact:
                scan.measures = partials
            elif not scan.terms:
                scan.terms = [TRUE]
        self._push_limit()

    def _take_filters(self, table: Input) -> list[Term]:
        conditions = self.where if table.join == "inner" else self.on[table]
        own = [term for term in conditions if term.inputs == {table}]
        conditions[:] = [term for term in conditions if term not in own]
        return own

    def _needed(self, partials: list[Term]) -> list[Term]:
        """What Spark computes from each row."""
        select = self._select
        conditions = [*self.where, *(term for terms in self.on.values() for term in terms)]
        if select.keys is None:
            return [*conditions, *select.results]
        operands = (arg for each in self.measures if each not in partials for arg in each.args)
        return [*conditions, *select.keys, *operands]

    def _partial_aggregates(
        self, stored: Mapping[Input, TableRelation]
    ) -> tuple[Input | None, list[Term]]:
        """The table that each task groups first, by all that is needed of it, and what it measures.

        A join repeats a group as often as it would each of its rows, so sums and counts still add
        up, provided that they are all of this table.
        """
        if self._select.keys is None:
            return None, []
        plain = [measure for measure in self.measures if not measure.name[1]]
        additive = {each for m in plain if m.name[0] in ("sum", "count") for each in m.inputs}
        able = [each for each in stored if each.join == "inner" and additive <= {each}]
        if not able:
            return None, []
        fact = max(able, key=lambda each: stored[each].estimate_rows())
        partials = [measure for measure in plain if measure.inputs <= {fact}]
        # Without keys a task gives a row even if none matched, which must not make a group.
        is_total = partials and partials == self.measures and not self._select.keys
        return (
            (fact, partials)
            if is_total or self._parts(self._needed(partials), fact)
            else (None, [])
        )

    def _parts(self, terms: Iterable[Term], table: Input) -> list[Term]:
        def is_own(term: Term) -> bool:
            return term.inputs == {table} and (table.join != "left" or self._keeps_null(term))

        return list(dict.fromkeys(part for term in terms for part in term.outermost(is_own)))

    def _keeps_null(self, term: Term) -> bool:
        """Whether it is NULL for a row that a left join finds no match for."""
        constants = self._constants

        def null(part: Term) -> Term | None:
            if part.kind != "column":
                return None
            return Term("cast", ("CAST", sql_name(constants.type_of(part))), NULL)

        try:
            return term.kind == "column" or not constants.value(term.rewritten(null)).is_valid
        except Declined:
            return False

    def _push_limit(self) -> None:
        select, count = self._select, self._constants.count
        first = select.order[0] if select.order else None
        is_filter = select.keys is None and len(select.inputs) == len(self.scans) == 1
        if is_filter and select.limit is not None and (first is None or first.term.inputs):
            (scan,) = self.scans.values()
            scan.limit = (count(select.limit) or 0) + (count(select.offset) or 0)
            scan.first = first
