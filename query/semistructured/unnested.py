"""A stored table, read with a row for each element of an array in it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from stylobate.format.steps import Mark
from stylobate.projections.view import Route
from stylobate.query.select.tables import TableRelation
from stylobate.scan.request import And, Column, ScanRequest, columns_of, conjuncts
from stylobate.scan.unnesting import Level, unnest


class UnnestedRelation(TableRelation):
    """Only `route` knows these rows, not the table's snapshot."""

    def __init__(
        self, stored: TableRelation, columns: tuple[Column, ...], levels: tuple[Level, ...]
    ) -> None:
        super().__init__(stored.execution, stored.table, columns)
        self.levels = levels

    @property
    def version(self) -> Hashable | None:
        return (stored := super().version) and (stored, self.levels)

    def is_unique(self, columns: Sequence[Column]) -> bool:
        return False

    def route(self, request: ScanRequest) -> Route:
        def is_of_rows(node: object) -> bool:
            return all(Mark.EACH not in column.path for column in columns_of(node))

        whole = replace(self.levels[0].arrays, path=())
        columns = (whole, *filter(is_of_rows, columns_of(request)))
        predicate = And(tuple(filter(is_of_rows, conjuncts(request.predicate))))
        route = super().route(ScanRequest(columns, predicate))
        return replace(route, sources=[unnest(source, self.levels) for source in route.sources])
