"""What follows a select's scan: HAVING, ORDER BY, LIMIT and the outputs.

Each step computes only what it needs, for the rows that are left, so that wide columns are
decoded last. DuckDB evaluates what the scan cannot.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa

from stylobate.errors import InputError
from stylobate.format.ordinals import contiguous, floats_to_ordinals, ordinals_to_floats, to_keys
from stylobate.format.types import VARCHAR
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.stages import Derived, Stage
from stylobate.query.rules.terms import (
    Ordering,
    Select,
    Term,
    aggregates_in,
    as_condition,
    operator,
    parts_of,
)
from stylobate.runtime.pool import parallel_map
from stylobate.scan import ordering
from stylobate.scan.evaluate import evaluate
from stylobate.scan.numbers import scale_of
from stylobate.scan.ordering import SortKey, sorted_rows, top_rows
from stylobate.scan.request import ROW_ID, ScanRequest
from stylobate.scan.run import Declined, ScanContext, can_filter
from stylobate.scan.vectors import Relation, Rows, Vector

_CHUNK_ROWS = 1 << 16
_LOOKUP_TABLE_ROWS_MIN = 100_000  # For fewer, one call to DuckDB is quicker than a table each.


class Finish:
    def __init__(
        self, relation: Relation, terms: Sequence[Term], constants: Constants, context: ScanContext
    ) -> None:
        self._row_count, self._skipped = relation.row_count, relation.skipped
        self._vectors = dict(zip(terms, relation.vectors, strict=True))
        self._constants, self._context = constants, context

    def run(self, select: Select) -> Relation:
        if select.having:
            self._keep(self._passing(operator("and", *select.having)))
        offset = (self._constants.count(select.offset) or 0) - self._skipped
        limit = self._constants.count(select.limit)
        end = self._row_count if limit is None else min(self._row_count, offset + limit)
        if select.order and self._row_count > 1:
            if self._row_count > max(end, ordering.FEW_ROWS):
                self._keep(top_rows(partial(self._sort_key, select), len(select.order), end))
            self._keep(sorted_rows(self._sort_keys(select.order))[offset:end])
        elif offset or end < self._row_count:
            self._keep(np.arange(offset, end))
        return Relation(self._row_count, self._compute(select.outputs))

    def _keep(self, rows: Rows) -> None:
        self._row_count = len(rows)
        self._vectors = {term: vector.take(rows) for term, vector in self._vectors.items()}

    def _sort_key(self, select: Select, level: int, rows: Rows | None) -> SortKey:
        some = copy.copy(self)
        if rows is not None:
            some._keep(rows)
        return some._sort_keys(select.order[level : level + 1])[0]

    def _sort_keys(self, order: Sequence[Ordering]) -> list[SortKey]:
        vectors = self._compute([each.term for each in order])
        if not all(can_filter(vector.form.type) for vector in vectors):
            raise Declined("the scan does not sort intervals or nested values")
        return [
            SortKey(vector, each.descending, each.nulls_first)
            for vector, each in zip(vectors, order, strict=True)
        ]

    def _passing(self, condition: Term) -> Rows:
        self._compute(aggregates_in([condition]))
        try:
            stage = self._stage([condition])
            request = ScanRequest((ROW_ID,), stage.lowering.predicate(condition))
            return stage.source.collect(request).to_arrow()[0].to_numpy()  # type: ignore[no-any-return]
        except Declined:
            return np.flatnonzero(self._evaluate([as_condition(condition)])[0].to_arrow())

    def _compute(self, terms: Sequence[Term]) -> list[Vector]:
        with suppress(KeyError):
            return [self._vectors[term] for term in terms]
        for measure in aggregates_in(terms):
            if measure not in self._vectors:
                self._vectors[measure] = self._average(measure)
        if missing := [term for term in dict.fromkeys(terms) if term not in self._vectors]:
            try:
                vectors = self._stage(missing).collect(missing).vectors
            except Declined:
                vectors = self._evaluate(missing)
            self._vectors.update(zip(missing, vectors, strict=True))
        return [self._vectors[term] for term in terms]

    def _operands(self, terms: Sequence[Term]) -> list[Term]:
        parts = (part for term in terms for part in term.outermost(self._vectors.__contains__))
        return list(dict.fromkeys(parts))

    def _stage(self, terms: Sequence[Term]) -> Stage:
        operands = self._operands(terms)
        relation = Relation(self._row_count, [self._vectors[term] for term in operands])
        forms = [vector.form for vector in relation.vectors]
        is_large = self._row_count >= _LOOKUP_TABLE_ROWS_MIN
        if is_large and any(form.fetch and form.type == VARCHAR for form in forms):
            raise Declined("the text would first have to be sorted into a dictionary")
        may_use_tables = is_large and all(
            form.entries is None or len(form.entries) * 2 <= self._row_count for form in forms
        )
        return Stage(Derived(relation, self._context), operands, self._constants, may_use_tables)

    def _evaluate(self, terms: Sequence[Term]) -> list[Vector]:
        names = {term: f"c{position}" for position, term in enumerate(self._operands(terms))}
        expressions = [self._constants.sql(term, names.get) for term in terms]

        def run(start: int) -> list[pa.ChunkedArray]:
            self._context.cancel.check()
            some = slice(start, min(start + _CHUNK_ROWS, self._row_count))
            columns = {name: self._vectors[t].take(some).to_arrow() for t, name in names.items()}
            rows = pa.table(columns or {"none": pa.nulls(some.stop - start)})
            return evaluate(expressions, rows, self._context.time_zone)

        try:
            chunks = parallel_map(run, range(0, self._row_count or 1, _CHUNK_ROWS))
        except InputError as error:
            raise Declined("an expression fails, which DuckDB will report") from error
        pieces = [list(map(contiguous, chunk)) for chunk in chunks]
        return list(Relation.of_pieces(self._row_count, pieces).vectors)

    def _average(self, measure: Term) -> Vector:
        """DuckDB divides exact sums in long doubles, so the same bits come out here."""
        sums, counts = (self._vectors[part].comparable() for part in parts_of(measure))
        divisors = np.maximum(counts.values, 1)
        averages: np.ndarray
        if pa.types.is_floating(sums.form.type):
            averages = ordinals_to_floats(sums.values) / divisors
        else:
            totals = sums.values.astype(np.longdouble)
            if not sums.form.is_ordinal:
                wide = np.array(to_keys(sums.to_arrow().drop_null()), np.longdouble)
                totals[slice(None) if sums.valid is None else sums.valid] = wide
            averages = totals / (divisors * np.longdouble(10 ** scale_of(sums.form.type)))
        ordinals = floats_to_ordinals(averages.astype(np.float64))
        return Vector.of_ordinals(pa.float64(), ordinals, sums.valid)
