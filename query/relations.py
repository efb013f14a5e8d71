"""What a name in FROM can stand for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from stylobate.query.select.request_text import describe_request
from stylobate.scan.request import Column, Predicate, ScanRequest

if TYPE_CHECKING:
    from stylobate.catalog.state import Catalog
    from stylobate.query.execution import Execution

_STREAMED_ROWS = 8192


class Relation(ABC):
    """Rows that one statement may read any number of times, from any thread."""

    columns: tuple[Column, ...]  # With distinct names and canonical types.
    is_stored = False

    @property
    def shape(self) -> Hashable:
        """Equal for relations against which a query binds and is planned alike."""
        return type(self), *((column.name, column) for column in self.columns)

    @property
    def version(self) -> Hashable | None:
        """Equal only for relations with the same columns and rows. None if that is not known."""
        return None

    def estimate_rows(self) -> int | None:
        return None

    def estimate_matches(self, predicate: Predicate) -> int | None:
        """For an accepted predicate. It may read a little."""
        return self.estimate_rows()

    def accepts(self, predicate: Predicate) -> bool:
        """Whether `read` would give all the matches and only them. If not, DuckDB filters."""
        return False

    def explain(self, request: ScanRequest, has_run: bool) -> dict[str, str]:
        """The lines that EXPLAIN shows for one read, by their labels."""
        return describe_request(request)

    @abstractmethod
    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        """These columns, by position, of the rows that match all that was accepted."""

    def read_compact(
        self, columns: tuple[Column, ...], predicate: Predicate
    ) -> Iterator[pa.RecordBatch]:
        """`read` for DuckDB, which also takes dictionaries and narrow decimals."""
        return self.read(columns, predicate)


def columns_of_schema(schema: pa.Schema) -> tuple[Column, ...]:
    """Columns whose ids are their positions."""
    return tuple(Column(index, field.type, field.name) for index, field in enumerate(schema))


class ArrowRelation(Relation):
    """Rows in memory."""

    def __init__(self, rows: pa.Table) -> None:
        self.columns = columns_of_schema(rows.schema)
        self._rows = rows

    def estimate_rows(self) -> int:
        return len(self._rows)

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        yield from self._rows.select([column.id for column in columns]).to_batches()


@dataclass(frozen=True, slots=True)
class ViewText:
    """A name that stands for a query."""

    sql: str
    column_names: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class SystemTable:
    """`rows` hides what the user may not see. It gives tuples in the order of `columns`; or, if
    there are `defaults` for what they leave out, mappings that all have the same keys."""

    columns: dict[str, pa.DataType]
    rows: Callable[[Execution], Iterable[Any]]
    is_streamed: bool = False  # For a large one whose `rows` are the same on every call.
    defaults: Mapping[str, object] | None = None
    # Whether the committed catalog and the user settle the rows, so that they can be kept.
    is_of_catalog: Callable[[Execution], bool] = lambda _: False
    _kept: WeakKeyDictionary[Catalog, dict[Hashable, _Listing]] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    def open(self, execution: Execution) -> Relation:
        if self.is_streamed:
            return _StreamedRelation(self, execution.frozen())
        if not self.is_of_catalog(execution) or not execution.sees_committed_catalog:
            return _Listing(self, list(self.rows(execution)))
        kept = self._kept.setdefault(execution.view.catalog, {})
        if (reader := (execution.user, execution.is_superuser)) not in kept:
            kept[reader] = _Listing(self, list(self.rows(execution)))
        return kept[reader]


def always(_: Execution) -> bool:
    return True


class _Listing(Relation):
    """A system table's rows. Only the columns that are read are made, once each."""

    def __init__(self, table: SystemTable, rows: list[Any]) -> None:
        self.columns = columns_of_schema(pa.schema(table.columns))
        self._defaults, self._rows = table.defaults, rows
        self._arrays: dict[int, pa.Array] = {}

    def estimate_rows(self) -> int:
        return len(self._rows)

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        if self._rows:
            made = columns or self.columns[:1]  # A batch of no columns would have no rows.
            for column in made:
                if column.id not in self._arrays:
                    self._arrays[column.id] = self._array(column)
            batch = pa.record_batch([self._arrays[c.id] for c in made], [c.name for c in made])
            yield batch.select(range(len(columns)))

    def _array(self, column: Column) -> pa.Array:
        defaults, rows = self._defaults, self._rows
        if defaults is not None and column.name not in rows[0]:
            return pa.repeat(pa.scalar(defaults[column.name], column.type), len(rows))
        value_of = itemgetter(column.id if defaults is None else column.name)
        return pa.array(list(map(value_of, rows)), column.type)


class _StreamedRelation(Relation):
    def __init__(self, table: SystemTable, execution: Execution) -> None:
        self.columns = columns_of_schema(pa.schema(table.columns))
        self._table, self._execution = table, execution

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        rows = iter(self._table.rows(self._execution))
        while some := list(islice(rows, _STREAMED_ROWS)):
            self._execution.cancel.check()
            yield from _Listing(self._table, some).read(columns, predicate)
