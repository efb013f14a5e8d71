"""The smallest summaries that would answer a select, whatever literals it compares with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from stylobate.designer.needs import Grouping
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.runner import Runner
from stylobate.query.rules.terms import COMPARISONS, TRUE, Input, Select, Term
from stylobate.query.summaries import times
from stylobate.query.summaries.defining import Definer, Star
from stylobate.query.summaries.matching import Restater
from stylobate.scan.run import Declined

_TESTS = ("and", "or", "not", "is null", "in", "between", *COMPARISONS)
_SEARCHES = ("~~", "!~~", "~~*", "!~~*", "contains", "starts_with", "regexp_matches")
# What ragged ends cost, as a share of reading the whole range from the table.
RAGGED_SHARES = {"day": 0.2, "hour": 0.1}
_MONTH_RISK_ROWS = 1 << 16


def groupings_of(runner: Runner, select: Select, fact: Input) -> Iterator[Grouping]:
    """Of the table alone, and of it joined to its dimensions."""
    alone, joined = (Star(select, fact, runner.tables, joins) for joins in (False, True))
    for star in [alone, joined] if joined.links else [alone]:
        with suppress(Declined):
            for grouping in _Deriver(select, star, runner.constants).groupings():
                Restater(select, fact, grouping.summary, runner.tables, runner.constants).match()
                yield grouping


class _Deriver:
    def __init__(self, select: Select, star: Star, constants: Constants) -> None:
        self._star, self._constants = star, constants
        self._keys: list[Term] = []
        self._measures: list[Term] = []
        self._bounds: list[times.Bound] = []
        for term in star.where:
            bound = times.as_bound(term, constants)
            if bound and self._is_own(bound.column) and not self._is_date(bound.column):
                self._bounds.append(bound)
            else:
                self._add_tested(term)
        for joined in select.inputs:
            for term in joined.on if joined not in star.tables else ():
                self._add_tested(term)
        for key in select.keys or ():
            self._add_value(key)
        for measure in select.measures:
            self._add_measure(measure)

    def _is_own(self, term: Term) -> bool:
        return term.inputs <= self._star.tables.keys() and not any(term.outermost(_is_moving))

    def _is_date(self, column: Term) -> bool:
        return bool(self._constants.type_of(column) == pa.date32())

    def _add_tested(self, term: Term) -> None:
        """What a condition tests becomes a key, and its literals stay out."""
        if term.is_operator(*_TESTS) or (term.kind == "call" and term.name in _SEARCHES):
            for arg in term.args:
                self._add_tested(arg)
        else:
            self._add_value(term)

    def _add_value(self, term: Term) -> None:
        if term.inputs and self._is_own(term):
            self._keys.append(term)
        else:
            for arg in term.args:
                self._add_value(arg)

    def _add_measure(self, measure: Term) -> None:
        kept, *operands = measure.args
        self._add_tested(kept)
        unfiltered = Term("aggregate", measure.name, TRUE, *operands)
        if self._is_own(unfiltered) and not measure.name[1]:
            self._measures.append(unfiltered)
        else:
            self._add_value(operands[0])

    def groupings(self) -> Iterator[Grouping]:
        if not self._bounds:
            yield self._grouping([])
            return
        column, *others = dict.fromkeys(bound.column for bound in self._bounds)
        bounds = [bound for bound in self._bounds if bound.column == column]
        units = ["day", "month"] if self._is_aligned(bounds, "day") else ["day", "hour"]
        for unit in units:
            is_aligned = self._is_aligned(bounds, unit)
            if is_aligned or unit in RAGGED_SHARES:
                yield self._grouping(
                    [self._bucket(column, unit), *others],
                    0.0 if is_aligned else RAGGED_SHARES[unit],
                    _MONTH_RISK_ROWS * (unit == "month"),
                )

    def _is_aligned(self, bounds: list[times.Bound], unit: str) -> bool:
        key = self._bucket(bounds[0].column, unit)
        try:
            return times.split(bounds, key, unit, self._constants).ragged is None
        except Declined:
            return False

    def _bucket(self, column: Term, unit: str) -> Term:
        truncated = Term("call", "date_trunc", Term("string", unit), column)
        if unit == "day" and truncated not in self._keys:
            return Term("cast", ("CAST", "DATE"), column)
        return truncated

    def _grouping(
        self, keys: list[Term], ragged_share: float = 0.0, risk_rows: int = 0
    ) -> Grouping:
        definer = Definer(self._star, self._constants)
        summary = definer.summary([*keys, *self._keys], self._measures)
        return Grouping(summary, ragged_share, risk_rows)


def _is_moving(term: Term) -> bool:
    return term.kind in ("now", "subquery")
