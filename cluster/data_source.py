"""`format("stylobate")`. Spark plans in Python processes of its own, and pickles these objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pyspark.sql.datasource import (
    DataSource,
    DataSourceReader,
    DataSourceWriter,
    Filter,
    InputPartition,
)
from pyspark.sql.types import StructType

from stylobate.client.quoting import quote_table
from stylobate.cluster.snapshots import take
from stylobate.errors import InputError, suggest_nearest

if TYPE_CHECKING:
    from stylobate.cluster.reading import TableRead

_OPTIONS = (
    "path", "source", "table", "columns", "where", "push_filters", "epoch", "tasks",
    "lease_seconds", "staging",
)  # fmt: skip


class StylobateDataSource(DataSource):
    @classmethod
    def name(cls) -> str:
        return "stylobate"

    def schema(self) -> StructType:
        return self._read().schema()

    def reader(self, schema: StructType) -> DataSourceReader:
        if schema != self.schema():
            raise InputError('a table has its own schema; choose columns with the option "columns"')
        pushes = self.options.get("push_filters", "false").lower()
        if pushes not in ("true", "false"):
            raise InputError(f'the option "push_filters" must be true or false, not "{pushes}"')
        return _FilteringReader(self) if pushes == "true" else _Reader(self)

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceWriter:
        from stylobate.cluster.writing import TableWriter

        staging = self.options.get("staging")
        return TableWriter(self._source, self._table, schema.names, overwrite, staging)

    @property
    def _source(self) -> str | None:
        for name in self.options:
            if name.lower() not in _OPTIONS:
                raise InputError(f'there is no option "{name}"{suggest_nearest(name, _OPTIONS)}')
        return self.options.get("source") or self.options.get("path")

    @property
    def _table(self) -> str:
        if "table" not in self.options:
            raise InputError('name a table with the option "table"')
        return quote_table(self.options["table"])

    @property
    def _query(self) -> str:
        epoch = _count(self.options, "epoch")
        moment = "" if epoch is None else f"AT EPOCH {epoch} "
        columns, where = self.options.get("columns", "*"), self.options.get("where")
        condition = "" if where is None else f" WHERE ({where}\n)"
        return f"{moment}SELECT {columns}\nFROM {self._table}{condition}"

    @cached_property
    def _snapshot(self) -> Any:
        """Taken for the schema and pickled with the source, so a DataFrame keeps one snapshot."""
        return take(self._source, self._query, seconds=_count(self.options, "lease_seconds"))

    def _read(self) -> TableRead:
        from stylobate.cluster.reading import TableRead

        return TableRead(self._snapshot, self._query)


class _Reader(DataSourceReader):
    def __init__(self, source: StylobateDataSource) -> None:
        self._source = source
        self._filters: list[Filter] = []

    def partitions(self) -> list[InputPartition]:
        tasks = self._source._read().tasks(self._filters, _count(self._source.options, "tasks"))
        return [InputPartition(task) for task in tasks]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        return iter(()) if partition.value is None else partition.value.run()


class _FilteringReader(_Reader):
    """Only on request: Spark keeps one set of tasks per `load`, made for the last filters it saw.

    So after `rows.where(...).count()`, `rows.count()` would count the filtered rows, and nothing
    in Python can tell that it does.
    """

    def pushFilters(self, filters: list[Filter]) -> Iterable[Filter]:
        self._filters = self._source._read().exact_filters(filters)
        return [each for each in filters if not any(each is own for own in self._filters)]


def _count(options: Mapping[str, str], name: str) -> int | None:
    if (text := options.get(name)) is not None and not text.isdecimal():
        raise InputError(f'the option "{name}" must be a whole number, not "{text}"')
    return None if text is None else int(text)
