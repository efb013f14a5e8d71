"""One libpq connection, driven directly: psycopg's cursors cost more than a short query does."""

import errno
import os
import select
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from psycopg.types.json import JsonDumper
from psycopg.types.string import StrDumper

from stylobate import errors
from stylobate.client.location import PORT, SOCKET_NAME, NoDaemonError, ShortPath
from stylobate.client.sql_text import number_placeholders

Parameters = Sequence[Any] | Mapping[str, Any] | None
Bytes = bytes | bytearray | memoryview
Replies = Generator[PGresult | memoryview, None, None]

TEXT_FORMAT = 0
# Stylobate's own result format code: the rows come as COPY data that holds an Arrow IPC stream.
ARROW_FORMAT = 2

_COPY_MESSAGE_BYTES = 256 << 10
_ERROR_BY_SQLSTATE_PREFIX: dict[str, type[errors.StylobateError]] = {
    "0A": errors.UnsupportedError,
    "22": errors.InputError,
    "23": errors.InputError,
    "28": errors.DeniedError,
    "40": errors.ConflictError,
    "42501": errors.DeniedError,
    "42": errors.InputError,
    "54": errors.LimitError,
    "57014": errors.CancelledError,
    "58": errors.StorageError,
    "XX001": errors.CorruptionError,
}


class Link:
    """Sends a statement and yields its replies. One statement is under way at a time."""

    def __init__(self, socket_dir: Path, on_notice: Callable[[str], None]) -> None:
        try:
            self._socket_dir = ShortPath(socket_dir)  # Cancelling connects again, so keep it.
            self.psycopg = psycopg.connect(
                host=self._socket_dir.name,
                port=PORT,
                dbname="stylobate",
                application_name="stylobate",
                client_encoding="UTF8",
                autocommit=True,
            )
        except (FileNotFoundError, psycopg.OperationalError) as error:
            raise _connection_error(socket_dir, error) from None
        self.psycopg.add_notice_handler(lambda notice: on_notice(notice.message_primary or ""))
        self.psycopg.adapters.register_dumper(dict, JsonDumper)
        self.psycopg.adapters.register_dumper(str, StrDumper)  # So that a list of them has a type.
        self._libpq = self.psycopg.pgconn
        self._dumper = Transformer(self.psycopg)
        self._readable = select.poll()
        self._readable.register(self._libpq.socket, select.POLLIN)
        self._in_transaction = False

    def exchange(
        self,
        sql: str,
        parameters: Parameters = None,
        result_format: int = TEXT_FORMAT,
        upload: Iterable[Bytes] | None = None,
        chunk_rows: int = 0,
    ) -> Replies:
        """Yield each result, and each piece of COPY data. `upload` feeds COPY FROM STDIN.

        However this ends, the connection is left ready for the next statement.
        """
        try:
            self._in_transaction = self._libpq.transaction_status != TransactionStatus.IDLE
            self._send(sql, parameters, result_format)
            if chunk_rows:
                self._libpq.set_chunked_rows_mode(chunk_rows)
            self._flush()
            while (result := self._next_result()) is not None:
                status = result.status
                if status == ExecStatus.FATAL_ERROR:
                    self._discard_replies()
                    raise _statement_error(result)
                if status == ExecStatus.COPY_OUT:
                    yield from self._download()
                elif status == ExecStatus.COPY_IN:
                    self._upload(upload)
                else:
                    yield result
        except psycopg.OperationalError as error:
            message = f"lost the connection to the daemon: {str(error).splitlines()[0]}"
            raise errors.StylobateError(message, "08006") from None
        except BaseException as error:
            self._abandon(is_failure=not isinstance(error, GeneratorExit))
            raise

    def _send(self, sql: str, parameters: Parameters, result_format: int) -> None:
        if "\0" in sql:
            raise errors.InputError("SQL text cannot hold a NUL character")
        if parameters is None or len(parameters) == 0:
            if result_format == TEXT_FORMAT:
                self._libpq.send_query(sql.encode())
            else:
                self._libpq.send_query_params(sql.encode(), None, None, None, result_format)
            return
        sql, names = number_placeholders(sql)
        try:
            if isinstance(parameters, Mapping):
                parameters = [parameters[name] for name in names]
            values = self._dumper.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        except KeyError as missing:
            raise errors.InputError(f"no value was given for parameter {missing}") from None
        except (psycopg.ProgrammingError, psycopg.DataError) as error:
            raise errors.InputError(str(error)) from None
        types, formats = self._dumper.types, self._dumper.formats
        self._libpq.send_query_params(sql.encode(), values, types, formats, result_format)

    def _flush(self) -> None:
        while self._libpq.flush():
            # Read as well: a daemon that is blocked sending notices would never read.
            either = select.poll()
            either.register(self._libpq.socket, select.POLLIN | select.POLLOUT)
            either.poll()
            self._libpq.consume_input()

    def _receive(self) -> None:
        self._readable.poll()
        self._libpq.consume_input()

    def _next_result(self) -> PGresult | None:
        while self._libpq.is_busy():
            self._receive()
        return self._libpq.get_result()

    def _download(self) -> Generator[memoryview, None, None]:
        while True:
            size, data = self._libpq.get_copy_data(1)
            if size > 0:
                yield data
            elif size == 0:
                self._receive()
            else:
                return

    def _upload(self, chunks: Iterable[Bytes] | None) -> None:
        if chunks is None:
            raise errors.InputError("COPY FROM STDIN needs data; use insert() or copy_in()")
        for chunk in chunks:
            view = memoryview(chunk).cast("B")
            for start in range(0, len(view), _COPY_MESSAGE_BYTES):
                while not self._libpq.put_copy_data(view[start : start + _COPY_MESSAGE_BYTES]):
                    self._flush()
                self._flush()
        self._libpq.put_copy_end()
        self._flush()

    def _abandon(self, is_failure: bool) -> None:
        """Stop a statement whose caller gave up on it."""
        if self.psycopg.closed or self._libpq.transaction_status != TransactionStatus.ACTIVE:
            return
        with suppress(psycopg.OperationalError):  # The next statement reports a lost daemon.
            # Cancelling fails the open transaction, which merely leaving rows unread must not.
            if is_failure or not self._in_transaction:
                self.psycopg.cancel_safe()
            self._discard_replies()

    def _discard_replies(self) -> None:
        with suppress(psycopg.OperationalError):
            while (result := self._next_result()) is not None:
                if result.status == ExecStatus.COPY_OUT:
                    for _ in self._download():
                        pass
                elif result.status == ExecStatus.COPY_IN:
                    self._libpq.put_copy_end(b"the client gave up")
                    self._flush()


def _statement_error(result: PGresult) -> errors.StylobateError:
    sqlstate = (result.error_field(DiagnosticField.SQLSTATE) or b"08006").decode()
    message = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    if result.error_field(DiagnosticField.STATEMENT_POSITION):  # libpq draws the place.
        message += b"".join(result.error_message.rpartition(b"\nLINE ")[1:])
    kinds = (
        kind for start, kind in _ERROR_BY_SQLSTATE_PREFIX.items() if sqlstate.startswith(start)
    )
    return next(kinds, errors.StylobateError)(message.decode(errors="replace").strip(), sqlstate)


def _connection_error(socket_dir: Path, error: Exception) -> errors.StylobateError:
    """libpq gives only text for a failure to connect."""
    _, refused, reason = str(error).partition("FATAL:")
    if refused:
        return errors.StylobateError(reason.strip(), "08004")
    if os.strerror(errno.EACCES) in str(error):
        return errors.DeniedError(f"no permission to use the socket {socket_dir / SOCKET_NAME}")
    return NoDaemonError(
        f"no daemon is listening in {socket_dir}; start one with `stylobate serve`"
    )
