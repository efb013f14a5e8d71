"""Writing from Spark: tasks stage containers, and the driver has the daemon commit them.

Each attempt at a task stages files under names of its own, and Spark passes on the message of
one attempt only. The daemon sees nothing until the commit, which is one transaction.
"""

import json
import os
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage

import stylobate
from stylobate.catalog import records
from stylobate.catalog.definitions import TableDef
from stylobate.catalog.options import StoreOptions
from stylobate.client.arrow import write_stream
from stylobate.cluster.replica import open_replica, statement
from stylobate.cluster.types import from_spark
from stylobate.cluster.worker import start_task
from stylobate.errors import StorageError
from stylobate.projections.secondary import derive
from stylobate.projections.workspace import Workspace
from stylobate.query.cluster.containers import SHIPMENT
from stylobate.query.execution import Execution
from stylobate.query.writing import insert_rows
from stylobate.runtime.folders import Folder


class _Staged(NamedTuple):
    name: str
    version_epoch: int
    projection_id: int
    record: str


@dataclass
class _Message(WriterCommitMessage):
    staged: list[_Staged]


class TableWriter(DataSourceArrowWriter):
    def __init__(
        self,
        source: str | None,
        table: str,
        column_names: Sequence[str],
        overwrite: bool,
        staging: str | None,
    ) -> None:
        """`table` is quoted."""
        self._table, self._column_names, self._overwrite = table, column_names, overwrite
        with stylobate.connect(source) as connection:
            self._socket_dir = os.path.abspath(connection.socket_dir)
            self._catalog = connection.query(f"EXPORT LAYOUT {table}")[0][0].as_py()
        if staging is None:  # A folder that only this user can read.
            staging, self._job = os.path.split(tempfile.mkdtemp(prefix="stylobate-"))
        else:
            self._job = f"stylobate-{secrets.token_hex(8)}"
        self._staging = Folder.at(staging)
        self._staging.make(self._job)

    def write(self, iterator: Iterator[pa.RecordBatch]) -> WriterCommitMessage:
        """Insert into an empty copy of the table, and take the containers in place of a commit."""
        # Spark clears its own scratch folders, even after a worker is killed.
        scratch = os.environ.get("SPARK_LOCAL_DIRS", "").partition(",")[0] or None
        with tempfile.TemporaryDirectory(prefix="stylobate-", dir=scratch) as directory:
            options = StoreOptions(start_task(), Path(directory, "buddy"), direct_rows=1)
            with (
                open_replica(self._catalog, Path(directory), options) as engine,
                statement(engine) as execution,
            ):
                (table,) = execution.view.tables()
                insert_rows(execution, table, map(_plain, iterator), self._column_names)
                execution.refresh_view()
                return _Message(list(self._stage(execution, table)))

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        reader = pa.RecordBatchReader.from_batches(SHIPMENT, self._shipment(messages))
        try:
            with stylobate.connect(self._socket_dir) as connection, connection.transaction():
                if self._overwrite:
                    connection.execute(f"TRUNCATE {self._table}")
                sql = f"IMPORT CONTAINERS INTO {self._table} FROM STDIN"
                connection.copy_in(sql, write_stream(reader))
        finally:
            self.abort(messages)

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        with suppress(StorageError):  # Leftovers must not make a commit look failed.
            self._staging.remove_folder(self._job)

    def _stage(self, execution: Execution, table: TableDef) -> Iterator[_Staged]:
        state = execution.view.snapshot(table).state
        workspace = Workspace(execution.engine.store, execution.cancel)
        for projection in state.projections:
            layout, refs = projection.definition, projection.refs
            if layout.kind == "sorted":
                refs = tuple(derive(workspace, table, layout, state.super.refs))
            for ref in refs:
                self._staging.write(f"{self._job}/{ref.file.name}", b"".join(ref.file.chunks()))
                record = json.dumps(records.ref_record(ref))
                yield _Staged(ref.file.name, state.versions[-1].epoch, layout.id, record)

    def _shipment(self, messages: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        for writer, message in enumerate(messages):
            for name, *facts in message.staged:
                row = [writer, *facts, self._staging.read(f"{self._job}/{name}")]
                yield pa.record_batch([[value] for value in row], schema=SHIPMENT)


def _plain(batch: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch(list(map(from_spark, batch.columns)), batch.schema.names)
