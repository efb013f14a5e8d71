"""One conversation with the daemon, in the direct queries that docs/clients.md describes."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from stylobate import errors
from stylobate.client.channel import Bytes, Channel, GoneError, message
from stylobate.client.failures import statement_error

if TYPE_CHECKING:
    from stylobate.client.values import ParameterWriter

Parameters = Sequence[Any] | Mapping[str, Any] | None
Rendering = Literal["arrow", "text", "csv", "json", "none"]
Replies = Generator[tuple[bytes, Any], None, None]

DESCRIPTION, DATA, COMPLETE = b"T", b"d", b"C"

_COPY_MESSAGE_BYTES = 256 << 10
_GREETING = message(b"", b"\0\3\0\0application_name\0stylobate\0\0")
_CANCEL_CODE = (1234).to_bytes(2) + (5678).to_bytes(2)
_NO_PARAMETERS = bytes(6)
_IDLE = b"I"


class Link:
    """Sends SQL and yields its replies. One exchange is under way at a time."""

    def __init__(self, socket_dir: Path, on_notice: Callable[[str], None]) -> None:
        self.channel = Channel(socket_dir)
        self._socket_dir = socket_dir.absolute()  # Cancelling connects again.
        self._on_notice = on_notice
        self._status = _IDLE
        self._cancel_key = b""
        for _ in self._converse(_GREETING):
            pass

    @property
    def in_transaction(self) -> bool:
        return self._status != _IDLE and not self.channel.closed

    def exchange(
        self,
        sql: str,
        parameters: Parameters,
        rendering: Rendering,
        upload: Iterable[Bytes] | None = None,
        allocate: Callable[[int], Any] = bytearray,
    ) -> Replies:
        """Yield each statement's DESCRIPTION, DATA and COMPLETE. `upload` feeds COPY FROM STDIN.

        However this ends, the connection is left ready for the next statement, or closed.
        """
        if "\0" in sql:
            raise errors.InputError("SQL text cannot hold a NUL character")
        values = _NO_PARAMETERS
        if parameters is not None and len(parameters):
            sql, values = self._parameter_writer.write(sql, parameters)
        request = message(b"q", f"{rendering}\0{sql}\0".encode() + values)
        return self._converse(request, sql, upload, allocate)

    def cancel(self) -> None:
        with suppress(errors.StylobateError), closing(Channel(self._socket_dir)) as other:
            other.send(message(b"", _CANCEL_CODE + self._cancel_key))
            other.wait_for_end()  # Or it might stop the next statement instead.

    @cached_property
    def _parameter_writer(self) -> "ParameterWriter":
        from stylobate.client.values import ParameterWriter

        return ParameterWriter()

    def _converse(
        self,
        request: bytes,
        sql: str = "",
        upload: Iterable[Bytes] | None = None,
        allocate: Callable[[int], Any] = bytearray,
    ) -> Replies:
        failure = None
        try:
            self.channel.send(request)
            while True:
                tag, body = self.channel.receive(allocate)
                if tag in (DATA, COMPLETE, DESCRIPTION):
                    yield tag, body
                elif tag == b"Z":
                    self._status = bytes(body)
                    break
                elif tag == b"E":
                    failure = statement_error(_fields(body), sql)
                elif tag == b"G":
                    self._upload(upload)
                elif tag == b"N":
                    self._on_notice(_fields(body)["M"])
                elif tag == b"K":
                    self._cancel_key = bytes(body)
        except GoneError:
            self.channel.close()
            lost = errors.StylobateError("lost the connection to the daemon", "08006")
            raise failure or lost from None
        except BaseException as error:
            self._abandon(is_failure=not isinstance(error, GeneratorExit))
            raise
        if failure is not None:
            raise failure

    def _upload(self, chunks: Iterable[Bytes] | None) -> None:
        if chunks is None:
            raise errors.InputError("COPY FROM STDIN needs data; use insert() or copy_in()")
        for chunk in chunks:
            view = memoryview(chunk).cast("B")
            for start in range(0, len(view), _COPY_MESSAGE_BYTES):
                self.channel.send(message(DATA, view[start : start + _COPY_MESSAGE_BYTES]))
        self.channel.send(message(b"c", b""))

    def _abandon(self, is_failure: bool) -> None:
        """Stop a statement whose caller gave up on it."""
        if self.channel.closed:
            return
        try:
            # Cancelling fails the open transaction, which merely leaving rows unread must not.
            if is_failure or not self.in_transaction:
                self.cancel()
            self._status = self.channel.skip_replies()
        except BaseException as error:
            self.channel.close()  # The next statement reports it.
            if not isinstance(error, GoneError):
                raise


def _fields(report: Bytes) -> dict[str, str]:
    """Of an error or a notice, by their one-letter codes."""
    return {field[0]: field[1:] for field in str(report, "utf-8", "replace").split("\0") if field}
