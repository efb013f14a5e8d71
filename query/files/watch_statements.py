"""CREATE, ALTER and DROP WATCH, and sys.watches. Each statement commits by itself."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import pyarrow as pa

from stylobate.errors import InputError, UnsupportedError
from stylobate.format.types import VARCHAR
from stylobate.query.execution import Execution
from stylobate.query.files.loading import parse_type
from stylobate.query.files.options import LOAD_OPTIONS, POSTGRES_FORMATS, Options, parse_options
from stylobate.query.files.sources import server_path
from stylobate.query.files.watch_catalog import MARK_KIND, WATCH_KIND, Watch, stored_watches
from stylobate.query.files.watcher import Watchers
from stylobate.query.relations import SystemTable
from stylobate.query.result import Result
from stylobate.query.statement import Statement, StatementParser
from stylobate.query.tokens import TableName, Tokens


def _watchers(execution: Execution) -> Watchers:
    service = execution.engine.services["watchers"]
    assert isinstance(service, Watchers)
    return service


def _begin(execution: Execution, action: str) -> None:
    execution.require_superuser("manage watched folders")
    execution.session.block.step_outside(action)


def _commit(execution: Execution) -> None:
    execution.session.block.commit()
    _watchers(execution).follow_catalog()


@dataclass(frozen=True)
class CreateWatch(Statement):
    folder: str
    table: TableName
    options: Options
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        _begin(execution, "CREATE WATCH")
        folder = self._checked_folder(execution)
        for text in self.options.get("types", {}).values():
            parse_type(text)
        session, time_zone = execution.session, execution.settings.time_zone
        watch = Watch(folder, self.table.name, self.options, session.user, time_zone)
        for other in stored_watches(execution.view):
            overlaps = os.path.commonpath([folder, other.folder]) in (folder, other.folder)
            if overlaps and other.table.lower() == watch.table.lower():
                raise InputError(f'{other.folder} is already watched for "{other.table}"', "42710")
        if self._starts_afresh(execution, watch):
            for mark in watch.marks(execution.view):  # The rows that they stand for are gone.
                execution.transaction.remove_object(MARK_KIND, mark.id)
        execution.transaction.put_object(WATCH_KIND, watch.key, asdict(watch))
        _commit(execution)
        return Result("CREATE WATCH")

    def _starts_afresh(self, execution: Execution, watch: Watch) -> bool:
        """Whether the table is missing, or is an empty one that has taken the name since."""
        if not execution.is_name_taken(self.table):
            execution.check_new_name(self.table)
            return True
        table, view = execution.table(self.table), execution.view
        return not view.row_count(table) and not watch.has_filled(view, table)

    def _checked_folder(self, execution: Execution) -> str:
        folder = os.path.realpath(server_path(self.folder))
        try:
            os.scandir(folder).close()
        except OSError as error:
            raise InputError(
                f"the daemon cannot read {folder}: {error.strerror}", "58P01"
            ) from error
        if execution.engine.data_dir.resolve().is_relative_to(folder):
            raise InputError(f"{folder} holds the data directory; watch a folder beside it")
        return folder


@dataclass(frozen=True)
class ChangeWatch(Statement):
    is_drop: bool  # Or else a retry.
    folder: str | None
    table: TableName | None
    kind = "ddl"

    def run(self, execution: Execution) -> Result:
        command = "DROP WATCH" if self.is_drop else "ALTER WATCH"
        _begin(execution, command)
        watches = [watch for watch in stored_watches(execution.view) if self._names(watch)]
        if not watches and self.folder is not None:
            raise InputError(f"{self.folder} is not watched; see `stylobate watch list`", "42704")
        for watch in watches:
            if self.is_drop:
                execution.transaction.remove_object(WATCH_KIND, watch.key)
            elif watcher := _watchers(execution).running.get(watch.key):
                watcher.retry()
        _commit(execution)
        return Result(command)

    def _names(self, watch: Watch) -> bool:
        if self.table is not None and self.table.name.lower() != watch.table.lower():
            return False
        return self.folder is None or watch.folder == os.path.realpath(server_path(self.folder))


def _parse_create(tokens: Tokens) -> CreateWatch:
    """CREATE WATCH 'folder' INTO table [(options)]"""
    tokens.expect("CREATE", "WATCH")
    folder = tokens.string()
    tokens.expect("INTO")
    table, options = tokens.table_name(), parse_options(tokens, LOAD_OPTIONS | {"pattern"})
    if options.get("format") in POSTGRES_FORMATS:
        raise UnsupportedError(f"files in FORMAT {options['format']} cannot be watched")
    return CreateWatch(folder, table, options)


def _parse_change(tokens: Tokens) -> ChangeWatch:
    """DROP WATCH 'folder' [INTO table], or ALTER WATCH 'folder' | ALL [INTO table] RETRY"""
    is_drop = tokens.choose("DROP", "ALTER") == "DROP"
    tokens.expect("WATCH")
    folder = None if not is_drop and tokens.accept("ALL") else tokens.string()
    table = tokens.table_name() if tokens.accept("INTO") else None
    if not is_drop:
        tokens.expect("RETRY")
    return ChangeWatch(is_drop, folder, table)


def _watch_rows(execution: Execution) -> Iterator[tuple[object, ...]]:
    for watch in stored_watches(execution.view) if execution.session.is_superuser else ():
        marks = watch.marks(execution.view)
        states = Counter(mark.state for mark in marks)
        watcher = _watchers(execution).running.get(watch.key)
        counts = states["loaded"], states["failed"], sum(mark.row_count for mark in marks)
        yield (
            watch.folder,
            watch.table,
            watch.options.get("pattern"),
            *counts,
            watcher and watcher.trouble,
        )


SYS_WATCHES = SystemTable(
    {
        "folder": VARCHAR,
        "table_name": VARCHAR,
        "pattern": VARCHAR,
        "loaded_files": pa.int64(),
        "failed_files": pa.int64(),
        "row_count": pa.int64(),
        "error": VARCHAR,
    },
    _watch_rows,
)
STATEMENTS: dict[tuple[str, ...], StatementParser] = {
    ("CREATE", "WATCH"): _parse_create,
    ("DROP", "WATCH"): _parse_change,
    ("ALTER", "WATCH"): _parse_change,
}
