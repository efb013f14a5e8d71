"""Shows a relation to DuckDB, which offers it columns and predicates on every run."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, cast

import pyarrow as pa

from stylobate.format.types import engine_type
from stylobate.query.bridge.types import conform_batch, with_compact_layouts
from stylobate.query.relations import Relation
from stylobate.scan import request
from stylobate.scan.duckdb_private import ArrowScanSource, nodes
from stylobate.scan.request import Column, Predicate

_COMPARISONS = {"=": "=", "!=": "<>", "<": "<", "<=": "<=", ">": ">", ">=": ">="}


class RelationSource(ArrowScanSource):
    """Stays registered, which is slow to do, and serves one statement's relation at a time."""

    schema_is_stable = True

    def __init__(self, columns: tuple[Column, ...], failures: list[BaseException]) -> None:
        super().__init__(None)
        self._schema = pa.schema([(column.name, engine_type(column.type)) for column in columns])
        self._columns = columns
        self._failures = failures  # DuckDB keeps only the text of what a source raises.
        self._relation: Relation | None = None
        self._pushdown = True
        self._estimate: int | None = None
        self.accepted: dict[str, Predicate] = {}  # By the text that DuckDB's plan shows.

    def fits(self, columns: tuple[Column, ...]) -> bool:
        return columns is self._columns or _shape(columns) == _shape(self._columns)

    def attach(
        self, relation: Relation | None, pushdown: bool = True, estimate: int | None = None
    ) -> None:
        self.accepted = {}
        self._estimate = estimate
        self._relation = relation
        self._pushdown = pushdown

    @property
    def relation(self) -> Relation:
        assert self._relation is not None, "DuckDB read a table that the analysis did not see"
        return self._relation

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.stream(None, ())[0]

    def rows(self) -> int | None:
        return self._estimate or self.relation.estimate_rows()

    def accepts(self, predicate: nodes.Node) -> bool:
        if not self._pushdown:
            return False
        try:
            translated = self._predicate(predicate)
            if not self.relation.accepts(translated):
                return False
        except (nodes.Untranslatable, RecursionError):
            return False
        self.accepted[predicate.fragment()] = translated
        return True

    def stream(
        self, columns: Sequence[int] | None, filters: Sequence[nodes.Node]
    ) -> tuple[object, bool]:
        positions = range(len(self._schema)) if columns is None else columns
        schema = pa.schema([self._schema.field(position) for position in positions])
        wanted = tuple(self.relation.columns[position] for position in positions)
        predicate = request.And(tuple(map(self._predicate, filters)))
        batches = self._read(self.relation, wanted, predicate, schema)
        reader = pa.RecordBatchReader.from_batches(next(batches), batches)
        return reader.__arrow_c_stream__(), True

    def _read(
        self,
        relation: Relation,
        columns: tuple[Column, ...],
        predicate: Predicate,
        schema: pa.Schema,
    ) -> Iterator[Any]:
        """The stream's schema, which has the compact layouts of the first batch; then batches."""
        try:
            batches = relation.read_compact(columns, predicate)
            first = list(islice(batches, 1))
            yield (schema := with_compact_layouts(schema, first[0].schema) if first else schema)
            for batch in chain(first, batches):
                # DuckDB silently misreads a batch whose types differ from the stream's.
                yield conform_batch(batch, schema)
        except Exception as failure:
            self._failures.append(failure)
            raise

    def _predicate(self, node: nodes.Node) -> Predicate:
        match node:
            case nodes.Binary("AND", left, right):
                return request.And((self._predicate(left), self._predicate(right)))
            case nodes.Binary("OR", left, right):
                return request.Or((self._predicate(left), self._predicate(right)))
            case nodes.Binary(operator, left, right) if operator in _COMPARISONS:
                column = self._column(left)
                constant = request.Constant(pa.scalar(_exact_value(right), column.type))
                comparison = cast(request.Comparison, _COMPARISONS[operator])
                return request.Compare(comparison, column, constant)
            case nodes.Unary("NOT", operand):
                return request.negate(self._predicate(operand))
            case nodes.Postfix("IS NULL" | "IS NOT NULL" as test, operand):
                return request.IsNull(self._column(operand), negated=test != "IS NULL")
            case nodes.In(operand, values):
                column = self._column(operand)
                return request.In(column, pa.array(map(_exact_value, values), column.type))
        raise nodes.Untranslatable(type(node).__name__)

    def _column(self, node: nodes.Node) -> Column:
        if not isinstance(node, nodes.Col) or len(node.parts) != 1:
            raise nodes.Untranslatable("not a whole column")
        column: Column = self.relation.columns[self._schema.get_field_index(node.parts[0])]
        if isinstance(column.type, pa.BaseExtensionType):
            raise nodes.Untranslatable("its constants come in another form")
        return column


def _shape(columns: tuple[Column, ...]) -> list[tuple[str, pa.DataType]]:
    return [(column.name, column.type) for column in columns]


def _exact_value(node: nodes.Node) -> object:
    if not isinstance(node, nodes.Lit) or not nodes.exact_value(node):
        raise nodes.Untranslatable("not a constant that Python holds exactly")
    return node.value
