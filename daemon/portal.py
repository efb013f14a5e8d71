"""A statement with its values, run and sent to the client whole or some rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from stylobate.daemon import messages
from stylobate.daemon.copy_in import CopyIn
from stylobate.daemon.messages import BINARY, formats_for
from stylobate.daemon.prepared import PreparedStatement
from stylobate.daemon.wire import Wire
from stylobate.format.types import BLOB
from stylobate.query.postgres.binary_values import to_binary
from stylobate.query.postgres.columns import each_column
from stylobate.query.postgres.rows import Rows, data_row_messages, shares, slices
from stylobate.query.postgres.text_values import to_text
from stylobate.query.result import Result
from stylobate.query.session import Session
from stylobate.runtime.pool import parallel_map

_COPY_MESSAGE_BYTES = 512 << 10


class Portal:
    def __init__(
        self,
        wire: Wire,
        session: Session,
        statement: PreparedStatement,
        parameters: Sequence[object] = (),
        format_codes: Sequence[int] = (),
    ) -> None:
        self.statement = statement
        self._wire = wire
        self._session = session
        self._parameters = parameters
        self._format_codes = format_codes
        self._result: Result | None = None
        self._pieces: Iterator[pa.RecordBatch] = iter(())
        self._held: pa.RecordBatch | None = None  # What the last row limit cut off.

    def description(self, schema: pa.Schema | None, no_rows: bytes = messages.NO_DATA) -> bytes:
        if schema is None:
            return no_rows
        return messages.row_description(schema, tuple(self._format_codes))

    def execute(self, row_limit: int = 0, describe: bool = False, no_rows: bytes = b"") -> bytes:
        """Send rows, and give the message that ends them: the caller may want to commit first.

        With `describe`, their description goes first, or `no_rows` if there are none to describe.
        """
        if self.statement.parsed is None:
            return no_rows + messages.EMPTY_QUERY
        try:
            if self._result is None:
                self._result = self._start(describe, no_rows)
            elif describe:
                self._wire.send(self.description(self._result.schema))
            if self._result.schema is not None and not self._send_rows(row_limit):
                return messages.PORTAL_SUSPENDED
        except BaseException:
            self.close()
            raise
        return messages.command_complete(self._result.tag)

    def close(self) -> None:
        self._pieces, self._held = iter(()), None
        if self._result is not None:
            self._result.close()

    def _start(self, describe: bool, no_rows: bytes) -> Result:
        assert self.statement.parsed is not None
        with closing(CopyIn(self._wire, no_rows)) as channel:
            result = self._session.execute(self.statement.parsed, self._parameters, channel)
        self._result = result
        time_zone = self._session.settings.time_zone
        if result.schema is not None and not describe:
            self.statement.hold_to_description(result, time_zone)
        if describe:
            self._wire.send(self.description(result.schema, b"" if channel.was_used else no_rows))
        if copy := result.copy_out:
            self._send_copy(copy.chunks, copy.binary, copy.column_count)
        else:
            self._pieces = (piece for batch in result.batches for piece in slices(batch))
        return result

    def _send_rows(self, row_limit: int) -> bool:
        """Say whether they were the last. A limit of 0 is none."""
        time_zone = self._session.settings.time_zone
        while True:
            piece = next(self._pieces, None) if self._held is None else self._held
            self._held = None
            if piece is None:
                return True
            if 0 < row_limit < piece.num_rows:
                piece, self._held = piece.slice(0, row_limit), piece.slice(row_limit)
            for framed in parallel_map(partial(self._framed, time_zone), shares(piece)):
                self._wire.send(framed)
            if piece.num_rows == row_limit:
                return False
            row_limit = max(row_limit - piece.num_rows, 0)

    def _framed(self, time_zone: str, piece: pa.RecordBatch) -> memoryview:
        return data_row_messages(self._encoded(piece, time_zone))

    def _encoded(self, piece: pa.RecordBatch, time_zone: str) -> list[pa.Array]:
        if len(codes := set(self._format_codes)) <= 1:
            encode = to_binary if BINARY in codes else to_text
            return each_column(lambda column: encode(column, time_zone), piece)
        formats = formats_for(self._format_codes, piece.num_columns)
        return [
            to_binary(column, time_zone)
            if code == BINARY
            else to_text(column, time_zone).view(BLOB)
            for column, code in zip(piece.columns, formats, strict=True)
        ]

    def _send_copy(self, chunks: Iterable[Any], is_binary: bool, column_count: int) -> None:
        self._wire.send(messages.copy_response(b"H", is_binary, column_count))
        for chunk in chunks:
            if isinstance(chunk, Rows):
                self._wire.send(chunk.as_messages())
                continue
            data = memoryview(chunk)
            for start in range(0, len(data), _COPY_MESSAGE_BYTES):
                part = data[start : start + _COPY_MESSAGE_BYTES]
                self._wire.send(messages.header(b"d", len(part)), part)
        self._wire.send(messages.COPY_DONE)
