"""One table's share of a query, as tasks for the workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from math import ceil, prod

import pyarrow as pa

from stylobate.cluster.places import Place
from stylobate.cluster.types import spark_form
from stylobate.cluster.worker import Piece, StoredFile, Task, Work
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.lowering import Lowering
from stylobate.query.rules.terms import TRUE, Ordering, Term, columns_in, operator
from stylobate.query.select.tables import TableRelation
from stylobate.query.semistructured.unnested import UnnestedRelation
from stylobate.runtime.pool import parallel_map
from stylobate.scan import request as scanning
from stylobate.scan.request import Aggregate, And, Column, Predicate, ScanRequest, Top
from stylobate.scan.run import Declined, Source, can_filter, distinct_bound, estimate_rows
from stylobate.scan.unnesting import Level

_TASK_ROWS_MAX = 1 << 25  # A task costs tens of milliseconds to start, and may be run again.


@dataclass
class TableScan:
    """`terms` of the rows that pass `filters`; with `measures`, grouped by them in each task.

    Column terms count `columns`. With `limit`, rows may be left out once a task has that many,
    by `first` if it is given.
    """

    relation: TableRelation
    columns: Sequence[Column]
    constants: Constants
    terms: Sequence[Term]
    filters: Sequence[Term]
    measures: Sequence[Term] | None = None
    limit: int | None = None
    first: Ordering | None = None

    @cached_property
    def schema(self) -> pa.Schema:
        outputs = enumerate([*self.terms, *(self.measures or ())])
        return pa.schema((f"c{at}", spark_form(self.constants.type_of(t))) for at, t in outputs)

    def tasks(self, place: Place, task_count: int, names: Sequence[str] = ()) -> list[Task]:
        """About that many, each a stretch of the containers in the order of their segments."""
        plain, rest = self._plain
        schema = pa.schema(zip(names, self.schema.types, strict=True)) if names else self.schema
        zone = self.constants.time_zone
        work = Work(self._request(), plain, self._sql(rest), self._levels, zone, schema)
        total = self.row_count
        task_count = max(task_count, ceil(total / _TASK_ROWS_MAX))
        numbered, done = [], 0
        for piece, _, row_count in self._pieces:
            numbered.append(((done + row_count // 2) * task_count // total, piece))
            done += row_count
        stretches = groupby(numbered, lambda pair: pair[0])
        return [Task(place, work, [piece for _, piece in some]) for _, some in stretches]

    @property
    def row_count(self) -> int:
        """The stored rows that pruning leaves."""
        return sum(row_count for _, _, row_count in self._pieces)

    def output_rows(self, task_count: int) -> int:
        """An estimate that errs upwards, for Spark to choose its joins by."""
        if self._levels:
            return _TASK_ROWS_MAX  # Arrays may be of any length.
        keys = [self._column(term) for term in columns_in(self.terms)]
        if self.measures is None or not all(key and _is_stored_flat(key) for key in keys):
            return self.row_count
        sources = [source for _, source, _ in self._pieces]
        groups = prod(distinct_bound(key, sources) for key in keys if key and sources)
        return min(self.row_count, groups * task_count)

    def _column(self, term: Term) -> Column | None:
        return self.columns[term.name[1]] if term.kind == "column" else None

    @cached_property
    def _lowering(self) -> Lowering:
        return Lowering(self._column, self.constants)

    @property
    def _levels(self) -> tuple[Level, ...]:
        return self.relation.levels if isinstance(self.relation, UnnestedRelation) else ()

    def _request(self) -> ScanRequest | None:
        lowering = self._lowering
        try:
            predicate = And(tuple(map(lowering.predicate, self.filters)))
            if self.measures is not None:
                keys = tuple(map(lowering.comparable, self.terms))
                return ScanRequest(keys, predicate, tuple(map(self._aggregate, self.measures)))
            top = None
            if (first := self.first) is not None:
                top = Top(lowering.comparable(first.term), first.descending, first.nulls_first)
            values = tuple(map(lowering.value, self.terms))
            return ScanRequest(values, predicate, limit=self.limit, top=top)
        except Declined:
            return None

    def _aggregate(self, measure: Term) -> Aggregate:
        kept, *operands = measure.args
        operand = self._lowering.comparable(operands[0]) if operands else None
        return Aggregate(measure.name[0], operand, self._lowering.predicate(kept))

    @cached_property
    def _plain(self) -> tuple[ScanRequest, list[Term]]:
        """A request that the scan never declines, and the filters that it leaves out."""
        tests, rest = [], []
        for term in self.filters:
            try:
                predicate = self._lowering.predicate(term)
            except Declined:
                predicate = None
            if predicate is not None and _is_plain(predicate):
                tests.append(predicate)
            else:
                rest.append(term)
        read = columns_in([*self.terms, *rest, *(self.measures or ())])
        columns = tuple(self.columns[term.name[1]] for term in read)
        return ScanRequest(columns, And(tuple(tests))), rest

    def _sql(self, filters: list[Term]) -> str:
        def spell(term: Term) -> str | None:
            column = self._column(term)
            return None if column is None else f"c{self._plain[0].columns.index(column)}"

        def text(term: Term) -> str:
            sql = self.constants.sql(term, spell)
            return f"{sql} FILTER ({text(term.args[0])})" if term.kind == "aggregate" else sql

        outputs = ", ".join(map(text, [*self.terms, *(self.measures or ())]))
        sql = f'SELECT {outputs} FROM "rows" WHERE {text(operator("and", TRUE, *filters))}'
        if self.measures is None or not self.terms:
            return sql
        return f"{sql} GROUP BY {', '.join(str(at + 1) for at in range(len(self.terms)))}"

    @cached_property
    def _pieces(self) -> list[tuple[Piece, Source, int]]:
        """What pruning leaves something of, with how many rows that is."""
        relation, plain = self.relation, self._plain[0]
        # The workers unnest, so the driver knows only the super projection's whole rows.
        route = relation.row_id_route if self._levels else relation.route(plain)
        predicate = scanning.TRUE if self._levels else plain.predicate
        refs = {str(ref.file.path): ref for ref in route.snapshot.state.refs()}
        needed = {column.id for column in scanning.columns_of(plain)}
        needed |= {level.arrays.id for level in self._levels}

        def place(source: Source) -> tuple[object, ...]:
            ref = refs.get(source.container.name)
            return (ref.segment, ref.partition or "", ref.run, ref.place) if ref else ()

        def piece(source: Source) -> Piece:
            container = source.container
            if ref := refs.get(container.name):
                loans = tuple((StoredFile(f.name, f.size_bytes), ids) for f, ids in ref.loans)
                return Piece.of(StoredFile(ref.file.name, ref.file.size_bytes, loans), source)
            ids = needed & container.column_types.keys() or list(container.column_types)[:1]
            return Piece.of({id_: container.read(id_) for id_ in ids}, source)

        sources = sorted(route.sources, key=place)
        counts = parallel_map(lambda s: estimate_rows(predicate, [s], relation.context()), sources)
        return [(piece(s), s, count) for s, count in zip(sources, counts, strict=True) if count]


def _is_stored_flat(column: Column) -> bool:
    return not column.path and can_filter(column.type)


def _is_plain(predicate: Predicate) -> bool:
    match predicate:
        case scanning.And(terms) | scanning.Or(terms):
            return all(map(_is_plain, terms))
        case scanning.Compare(_, Column() as column, scanning.Constant() as constant):
            return bool(constant.type == column.type)
        case scanning.In(Column()) | scanning.IsNull(Column()) | scanning.Like():
            return True
    return False
