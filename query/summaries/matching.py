"""Restates a select over a summary, or says why that would change its meaning.

    SELECT date_trunc('month', ts), avg(amount) FROM sales WHERE shop = 'a' GROUP BY 1

over a summary by shop and day filters on the first key, groups by the month of the second, and
adds up the stored sums and counts. Tables that the summary does not cover stay joined to it.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import pyarrow as pa

from stylobate.catalog.summaries import Bucket, Dimension, Summary
from stylobate.format.types import TIMESTAMPTZ, sql_name
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.grain import UTC_ZONES, unit_of
from stylobate.query.rules.terms import (
    COMPARISONS,
    TRUE,
    Input,
    Select,
    Term,
    aggregate,
    operator,
)
from stylobate.query.select.tables import TableRelation
from stylobate.query.summaries import times
from stylobate.query.summaries.spelling import UNKNOWN, Speller, is_plain
from stylobate.scan.request import UNMERGEABLE
from stylobate.scan.run import Declined

# These cannot tell 0.0 from -0.0, which a summary keeps in one group.
_BLIND_TO_SIGN = ("in", "between", "is null", *COMPARISONS)
_numbers = itertools.count()  # Each match's input has a name of its own.


@dataclass(frozen=True, slots=True, eq=False)
class Match:
    """It keeps nothing of one run, so it can be cached."""

    input: Input  # The summary.
    inputs: list[Input]  # It, and the tables that it does not cover.
    where: list[Term]
    bounds: list[times.Bound]  # On a time of which it keeps only whole units,
    bucket: tuple[Term, str] | None  # in this key and of this length.
    keys: list[Term]
    measures: list[Term]
    groups: Select  # Gives the keys and measures,
    terms: list[Term]  # which stand for these of the select's.
    rows: Select | None  # The whole select, if it does not aggregate.
    assumed: dict[Term, Term]  # The values of parameters that it depends on.

    def holds(self, constants: Constants) -> bool:
        return all(constants.settled(term) == value for term, value in self.assumed.items())


class Miss(Declined):
    """No match, for any values of the parameters unless `is_final` is false."""

    def __init__(self, reason: str, is_final: bool) -> None:
        super().__init__(reason)
        self.is_final = is_final


class Restater:
    def __init__(
        self,
        select: Select,
        fact: Input,
        summary: Summary,
        tables: Mapping[str, TableRelation],
        constants: Constants,
    ) -> None:
        self._select, self._summary = select, summary
        self._tables, self._constants = tables, constants
        self._where = list(select.where)
        self._covered = {fact: tables[str(fact.source)]}
        self._speller = Speller(self._covered, constants)
        for dimension in summary.dimensions:
            self._cover(dimension)
        self._input = Input(f"\0summary {next(_numbers)}", [each.type for each in summary.columns])
        columns = {each.sql: self._input.column(i) for i, each in enumerate(summary.columns)}
        self._keys = {key.sql: columns[key.sql] for key in summary.keys}
        self._measures = {measure.sql: columns[measure.sql] for measure in summary.measures}
        others = (each for each in select.inputs if each not in self._covered)
        self._others = {each: replace(each, on=[]) for each in others}

    def match(self) -> Match:
        """Like the constructor, it raises `Declined` if there is none."""
        select, inputs, rows = self._select, self._inputs(), None
        where, bounds = self._conditions()
        bucket = self._bucket_of(bounds[0].column) if bounds else None
        own_keys = list(dict.fromkeys(select.keys or ()))
        keys, measures = list(map(self._term, own_keys)), list(map(self._measure, select.measures))
        if select.keys is None:
            order = [replace(each, term=self._term(each.term)) for each in select.order]
            outputs = list(map(self._term, select.outputs))
            rows = replace(select, outputs=outputs, order=order, origin=None)
        groups = Select(inputs, where, keys, [], [*keys, *measures])
        terms, assumed = [*own_keys, *select.measures], self._speller.assumed
        return Match(
            self._input, inputs, where, bounds, bucket, keys, measures, groups, terms, rows, assumed
        )

    def _miss(self, reason: str) -> Miss:
        return Miss(reason, is_final=not self._speller.assumed)

    def _cover(self, dimension: Dimension) -> None:
        """Find the input that is joined as the dimension is."""
        for each in self._select.inputs:
            table = self._tables[each.source] if isinstance(each.source, str) else None
            if not (table and table.table.id == dimension.table_id and is_plain(table)):
                continue
            if each in self._covered or each.join != ("left" if dimension.is_left else "inner"):
                continue
            speller = Speller({**self._covered, each: table}, self._constants)
            terms = each.on if dimension.is_left else self._where
            texts = {term: speller.text(term, with_parameters=False) for term in terms}
            given, wanted = set(texts.values()), set(dimension.conditions)
            if given == wanted or (given > wanted and not dimension.is_left):
                self._covered[each], self._speller = table, speller
                if not dimension.is_left:
                    self._where = [term for term in terms if texts[term] not in wanted]
                return
        raise self._miss("the query does not join the same tables in the same way")

    def _inputs(self) -> list[Input]:
        for old, new in self._others.items():
            new.on = [self._term(term) for term in old.on]
        return [self._input, *self._others.values()]

    def _conditions(self) -> tuple[list[Term], list[times.Bound]]:
        """What is left to filter, and the bounds on a time of which it keeps only whole units."""
        own = {sql: sql for sql in self._summary.conditions}
        met = {term: self._speller.find(term, own) for term in self._where} if own else {}
        if missing := own.keys() - met.values():
            raise self._miss(f"it holds only the rows where {self._labelled(min(missing))}")
        where: list[Term] = []
        bounds: list[times.Bound] = []
        for term in (term for term in self._where if not met.get(term)):
            if (bound := self._as_bound(term)) and (not bounds or bounds[0].column == bound.column):
                bounds.append(bound)
            else:
                where.append(self._term(term))
        return where, bounds

    def _as_bound(self, term: Term) -> times.Bound | None:
        bound = times.as_bound(term, self._constants)
        if bound is None or not self._summary.measures or self._key(bound.column):
            return None
        return bound if self._bucket_of(bound.column) else None

    def _buckets(self, column: Term) -> list[Bucket]:
        operand = self._speller.operand(column)
        return [bucket for bucket in self._summary.buckets if bucket.operand == operand]

    def _bucket_of(self, column: Term) -> tuple[Term, str] | None:
        """The key that cuts a column most finely, and its unit."""
        return next(((self._keys[b.key.sql], b.unit) for b in self._buckets(column)), None)

    def _key(self, term: Term) -> Term | None:
        return self._speller.find(term, self._keys)

    def _term(self, term: Term) -> Term:
        if (restated := self._restated(term, tells_zeros=False)) is None:
            raise self._miss(f"its keys do not give {self._describe(term)}")
        return restated

    def _restated(self, term: Term, tells_zeros: bool) -> Term | None:
        if term.kind == "column" and (other := self._others.get(term.name[0])):
            return other.column(term.name[1])
        if not term.inputs:
            return term
        if not term.varies and (key := self._usable_key(term, tells_zeros)):
            return key
        if term.kind == "column":
            return None
        if from_bucket := self._from_bucket(term):
            return from_bucket
        args = [self._restated(arg, not term.is_operator(*_BLIND_TO_SIGN)) for arg in term.args]
        if None not in args:
            return Term(term.kind, term.name, *filter(None, args))
        return self._usable_key(term, tells_zeros) if term.varies else None

    def _usable_key(self, term: Term, tells_zeros: bool) -> Term | None:
        key = self._key(term)
        if key is None or not (tells_zeros and self._summary.measures):
            return key
        return None if pa.types.is_floating(self._constants.type_of(key)) else key

    def _from_bucket(self, term: Term) -> Term | None:
        """The start of a time's bucket stands in for it, where the term cannot tell them apart."""
        if (found := unit_of(term)) is None or term.args[found[0]].kind != "column":
            return None
        place, unit = found
        for bucket in reversed(self._buckets(term.args[place])):
            type_ = bucket.operand.type
            is_local = type_ == TIMESTAMPTZ and self._summary.time_zone not in UTC_ZONES
            if times.divides(bucket.unit, unit, is_local):
                args, start = list(term.args), self._keys[bucket.key.sql]
                is_same = bucket.key.type == type_
                args[place] = start if is_same else Term("cast", ("CAST", sql_name(type_)), start)
                return Term(term.kind, term.name, *args)
        return None

    def _measure(self, term: Term) -> Term:
        """An aggregate of the summary's rows."""
        (function, is_distinct), (kept, *operands) = term.name, term.args
        if not self._measures:
            return Term("aggregate", term.name, *map(self._term, term.args))
        if function in UNMERGEABLE:
            raise self._miss(f"{function} needs the rows themselves")
        rollup = "sum_of_counts" if function == "count" else function
        if stored := self._speller.find(term, self._measures):
            return aggregate(rollup, stored)
        unfiltered = Term("aggregate", term.name, TRUE, *operands)
        if kept != TRUE and (stored := self._speller.find(unfiltered, self._measures)):
            return aggregate(rollup, stored, filter=self._term(kept))
        if (operand := self._restated(operands[0], tells_zeros=False)) is None:
            raise self._miss(f"it does not hold {self._describe(term)}")
        kept, row_count = self._term(kept), next(iter(self._measures.values()))
        if is_distinct or function in ("min", "max"):
            return Term("aggregate", term.name, kept, operand)
        if function == "count":
            is_present = operator("not", operator("is null", operand))
            return aggregate(rollup, row_count, filter=operator("and", kept, is_present))
        if pa.types.is_floating(self._constants.type_of(operand)):
            operand = Term("cast", ("CAST", "DOUBLE"), operand)
        return aggregate("sum", Term("call", "*", operand, row_count), filter=kept)

    def _describe(self, term: Term) -> str:
        text = self._speller.text(term, with_parameters=False).replace(UNKNOWN, "?")
        return self._labelled(text)

    def _labelled(self, sql: str) -> str:
        operands = (*self._summary.operands, *self._speller.operands.values())
        tables = [relation.table for relation in self._covered.values()]
        return Summary(operands, ()).labeller(tables)(sql)
