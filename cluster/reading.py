"""Plans the data source's read of one table, with Spark's filters as terms."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, NoReturn

import pyarrow as pa
from pyspark.sql import datasource
from pyspark.sql.datasource import Filter
from pyspark.sql.types import StructType

from stylobate.cluster.replica import planning, read_query
from stylobate.cluster.snapshots import Snapshot
from stylobate.cluster.table_scan import TableScan
from stylobate.cluster.types import spark_schema
from stylobate.cluster.worker import Task
from stylobate.query.rules.constants import Constants
from stylobate.query.rules.terms import Select, Term, operator
from stylobate.query.select.run import output_schema
from stylobate.query.select.tables import TableRelation
from stylobate.scan.run import Declined

_TASK_ROWS = 1 << 20
_OPERATORS = {
    datasource.EqualTo: "=",
    datasource.EqualNullSafe: "IS NOT DISTINCT FROM",
    datasource.GreaterThan: ">",
    datasource.GreaterThanOrEqual: ">=",
    datasource.LessThan: "<",
    datasource.LessThanOrEqual: "<=",
}
_CALLS = {
    datasource.StringStartsWith: "starts_with",
    datasource.StringEndsWith: "ends_with",
    datasource.StringContains: "contains",
}


@dataclass(frozen=True, slots=True)
class TableRead:
    snapshot: Snapshot
    query: str

    def schema(self) -> StructType:
        with self._planned() as plan:
            named = zip(plan.names, plan.scan.schema.types, strict=True)
            schema: StructType = spark_schema(pa.schema(named))
        return schema

    def exact_filters(self, filters: Sequence[Filter]) -> list[Filter]:
        """Those that the workers can apply with Spark's meaning."""
        with self._planned() as plan:
            return [each for each in filters if plan.push(each)]

    def tasks(self, filters: Sequence[Filter], task_count: int | None) -> list[Task]:
        with self._planned() as plan:
            for each in filters:
                plan.push(each)
            task_count = task_count or ceil(plan.scan.row_count / _TASK_ROWS)
            return plan.scan.tasks(self.snapshot.place, task_count, plan.names)

    @contextmanager
    def _planned(self) -> Iterator["_Plan"]:
        with planning(self.snapshot) as execution:
            query, select = read_query(execution, self.query)
            source = select.inputs[0].source
            if len(select.inputs) > 1 or select.keys is not None or not isinstance(source, str):
                _refuse()
            relation = query.relations[source]
            assert isinstance(relation, TableRelation)
            yield _Plan(relation, select, output_schema(execution, query).names)


def _refuse(*_: object) -> NoReturn:
    raise Declined("the data source reads one table's rows; use stylobate.cluster.sql for more")


class _Plan:
    def __init__(self, relation: TableRelation, select: Select, names: list[str]) -> None:
        self.names = names
        self._select = select
        self._values: list[object] = []  # The filters' constants, as parameters.
        self._columns, self._filters = list(relation.columns), list(select.where)
        self._constants = constants = Constants(self._values, "UTC", _refuse)
        self.scan = TableScan(relation, self._columns, constants, select.outputs, self._filters)

    def push(self, spark_filter: Filter) -> bool:
        try:
            self._filters.append(self._condition(spark_filter))
        except Declined:
            return False
        return True

    def _condition(self, test: Any) -> Term:
        kind = type(test)
        if kind is datasource.Not:
            return operator("not", self._condition(test.child))
        operand = self._operand(*test.attribute)
        if kind in (datasource.IsNull, datasource.IsNotNull):
            is_null = operator("is null", operand)
            return is_null if kind is datasource.IsNull else operator("not", is_null)
        if kind is datasource.In:
            return operator("in", operand, *map(self._constant, test.value))
        if kind in _OPERATORS:
            return operator(_OPERATORS[kind], operand, self._constant(test.value))
        if kind in _CALLS:
            return Term("call", _CALLS[kind], operand, self._constant(test.value))
        raise Declined("the filter is of an unknown kind")

    def _operand(self, name: str, *fields: str) -> Term:
        if self.names.count(name) != 1:
            raise Declined("the name is not one column's")
        term = self._select.outputs[self.names.index(name)]
        if fields:
            term = self._field(term, fields)
        type_ = self._constants.type_of(term)
        if pa.types.is_nested(type_) or isinstance(type_, pa.BaseExtensionType):
            raise Declined("Spark sees the column in another type")
        return term

    def _field(self, term: Term, fields: tuple[str, ...]) -> Term:
        """A struct's field as one more column, read from its own leaf."""
        if term.kind != "column":
            raise Declined("the struct is computed")
        table, position = term.name
        column = self._columns[position]
        for name in fields:
            column = replace(column, type=column.type.field(name).type, path=(*column.path, name))
        self._columns.append(column)
        table.types.append(column.type)
        return Term("column", (table, len(self._columns) - 1))

    def _constant(self, value: object) -> Term:
        self._values.append(value)
        return self._constants.settled(Term("parameter", len(self._values)))
