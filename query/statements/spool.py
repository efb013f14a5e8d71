"""Batches that a statement sets aside."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from stylobate.runtime.lazy import lazy
from stylobate.runtime.scratch import ScratchFile

if TYPE_CHECKING:
    from stylobate.query.execution import Execution


class Spool:
    """The first batches stay in memory, and the rest go to a temporary file.

    Nothing can be added once one has been read.
    """

    def __init__(self, execution: Execution, schema: pa.Schema) -> None:
        self._execution = execution
        self._schema = schema
        self._held: list[pa.RecordBatch] = []
        self._room_bytes = execution.engine.options.memory.run_bytes // 2
        self._batch_count = 0

    def add(self, batch: pa.RecordBatch) -> int:
        """Gives the batch's index."""
        self._room_bytes -= batch.nbytes
        if self._room_bytes >= 0:
            self._held.append(batch)
        else:
            self._writer.write_batch(batch)
        self._batch_count += 1
        return self._batch_count - 1

    def __getitem__(self, index: int) -> pa.RecordBatch:
        if index < len(self._held):
            return self._held[index]
        return self._reader.get_batch(index - len(self._held))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return map(self.__getitem__, range(self._batch_count))

    @lazy
    def _file(self) -> ScratchFile:
        file = ScratchFile(self._execution.engine.scratch)
        self._execution.on_close(file.close)
        return file

    @lazy
    def _writer(self) -> pa.ipc.RecordBatchFileWriter:
        return pa.ipc.new_file(pa.PythonFile(self._file, mode="w"), self._schema)

    @lazy
    def _reader(self) -> pa.ipc.RecordBatchFileReader:
        self._writer.close()
        stored = self._file.open()
        self._execution.on_close(stored.close)
        return pa.ipc.open_file(stored, options=pa.ipc.IpcReadOptions(use_threads=False))
