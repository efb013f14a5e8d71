"""The superuser's table functions: `check_store`, `backup_store` and `design_store`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stylobate.client.s3_url import is_url
from stylobate.errors import InputError
from stylobate.format.types import VARCHAR
from stylobate.projections import remote_backup
from stylobate.projections.backup import backup
from stylobate.query.designing.tables import DESIGN_COLUMNS, design_store
from stylobate.query.extensions import Lowered
from stylobate.query.relations import ArrowRelation, Relation, columns_of_schema
from stylobate.query.select.run import select
from stylobate.query.tokens import TableName, Tokens
from stylobate.runtime.folders import Folder
from stylobate.scan.request import Column, Predicate
from stylobate.tuple_mover.check import check

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


def _check(execution: Execution, repair: object = False) -> list[Any]:
    if not isinstance(repair, bool):
        raise InputError("check_store takes true to repair, or nothing", "22023")
    return check(execution.engine.mover, repair=repair, cancel=execution.cancel)


def _backup(execution: Execution, path: object = None) -> list[Any]:
    if isinstance(path, str) and is_url(path):
        return [remote_backup.backup(execution.engine.store, Folder.at(path), execution.cancel)]
    if not isinstance(path, str) or not Path(path).is_absolute():
        raise InputError("backup_store takes a directory's absolute path, or an S3 URL", "22023")
    return [backup(execution.engine.store, Path(path), execution.cancel)]


_FINDING = dict.fromkeys(("table_name", "projection", "path", "problem"), VARCHAR)
_REPORT = dict.fromkeys(("epoch", "files_copied", "files_kept", "bytes_copied"), pa.int64())
_FUNCTIONS: dict[str, tuple[Callable[..., list[Any]], pa.Schema]] = {
    "CHECK_STORE": (_check, pa.schema({**_FINDING, "is_repaired": pa.bool_()})),
    "DESIGN_STORE": (design_store, pa.schema(DESIGN_COLUMNS)),
    "BACKUP_STORE": (_backup, pa.schema(_REPORT)),
}
_MENTION = re.compile("|".join(_FUNCTIONS), re.IGNORECASE)


class _Call(Relation):
    """Runs when it is first read, so that Describe and EXPLAIN do not set it off."""

    def __init__(self, execution: Execution, name: str, argument_sql: str | None) -> None:
        self._execution = execution
        self._function, self._schema = _FUNCTIONS[name]
        self._argument_sql = argument_sql
        self._rows: ArrowRelation | None = None
        self.columns = columns_of_schema(self._schema)

    def read(self, columns: tuple[Column, ...], predicate: Predicate) -> Iterator[pa.RecordBatch]:
        if self._rows is None:
            arguments = []
            if self._argument_sql is not None:
                given = select(self._execution, f"SELECT {self._argument_sql}").read_all()
                arguments = [value for column in given.columns for value in column.to_pylist()[:1]]
            if len(arguments) >= len(inspect.signature(self._function).parameters):
                raise InputError("the function was given too many arguments", "42883")
            records = self._function(self._execution, *arguments)
            rows = {
                field.name: [_plain(getattr(record, field.name)) for record in records]
                for field in self._schema
            }
            self._rows = ArrowRelation(pa.table(rows, self._schema))
        return self._rows.read(columns, predicate)


def _plain(value: object) -> object:
    return str(value) if isinstance(value, Path) else value


def lower_maintenance_call(execution: Execution, sql: str) -> Lowered | None:
    if not _MENTION.search(sql):
        return None
    tokens = Tokens(sql)
    while not tokens.at_end:
        if tokens.take().key == "FROM" and tokens.next.key in _FUNCTIONS:
            function = tokens.take()
            if tokens.accept("("):
                execution.require_superuser(f"call {function.text}")
                argument_sql = None if tokens.at(")") else tokens.text_until()
                tokens.expect(")")
                call = _Call(execution, function.key, argument_sql)
                lowered = sql[: function.end] + " " + sql[tokens.previous_end :]
                return Lowered(lowered, {TableName("", function.text): call})
    return None
