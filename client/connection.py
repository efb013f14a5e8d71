"""What `stylobate.connect()` gives."""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from stylobate.client.channel import Bytes
from stylobate.client.link import COMPLETE, DATA, DESCRIPTION, Link, Parameters, Rendering, Replies
from stylobate.client.quoting import quote_name, quote_table
from stylobate.client.reply import Reply
from stylobate.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa


class Connection:
    """A session with the daemon. Each statement commits by itself, outside `transaction()`.

    Threads that share a connection take turns. Failures raise `stylobate.errors` types.
    """

    def __init__(self, socket_dir: Path) -> None:
        self.socket_dir = socket_dir
        self.on_notice: Callable[[str], None] = _log
        this = weakref.proxy(self)  # With no cycle, a dropped connection closes at once.
        self._link = Link(socket_dir, lambda message: this.on_notice(message))
        self._turn = threading.RLock()
        self._unfinished: weakref.ref[Replies] | None = None

    def query(self, sql: str, params: Parameters = None) -> "pa.Table":
        """Run one statement and give all of its rows."""
        from stylobate.client.arrow import allocate, read_table

        with self._turn:
            replies = self._exchange(sql, params, "arrow", allocate=allocate)
            return read_table([body for tag, body in replies if tag == DATA])

    def stream(self, sql: str, params: Parameters = None) -> "pa.RecordBatchReader":
        """Run one statement and read its rows batch by batch, until the next statement."""
        from stylobate.client.arrow import allocate, read_stream

        replies = self._lazy_exchange(sql, params, "arrow", allocate=allocate)
        return read_stream(body for tag, body in replies if tag == DATA)

    def execute(self, sql: str, params: Parameters = None) -> int:
        """Run statements, and give the number of rows that the last one changed or returned."""
        return self._last_reply(sql, params, "none").row_count

    def insert(self, table: str, rows: Any) -> int:
        """Append an Arrow table, batch or stream, a data frame, or dicts, by column name."""
        from stylobate.client.arrow import as_reader, write_stream

        reader = as_reader(rows)
        if not reader.schema.names:
            return 0
        columns = ", ".join(map(quote_name, reader.schema.names))
        sql = f"COPY {quote_table(table)} ({columns}) FROM STDIN (FORMAT arrow)"
        return self.copy_in(sql, write_stream(reader)).row_count

    def records(self, sql: str, params: Parameters = None) -> list[dict[str, Any]]:
        """Give a small result as dicts of Python values, without loading Arrow."""
        return self._last_reply(sql, params, "text").records()

    def copy_in(self, sql: str, chunks: Iterable[Bytes]) -> Reply:
        """Run COPY FROM STDIN on these bytes. If `chunks` raises, nothing is loaded."""
        return self._last_reply(sql, None, "text", chunks)

    def copy_out(self, sql: str, params: Parameters = None) -> Iterator[Bytes]:
        """Run COPY TO STDOUT and yield its bytes."""
        return (body for tag, body in self._lazy_exchange(sql, params, "none") if tag == DATA)

    def script(
        self, sql: str, rendering: Rendering, upload: Iterable[Bytes] | None = None
    ) -> Iterator[Reply | Bytes]:
        """Run any SQL, and yield its output and each statement's reply, which has "text" rows."""
        return _gathered(self._lazy_exchange(sql, None, rendering, upload=upload), rendering)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's statements together, or roll them back if it raises."""
        with self._turn:
            if self.in_transaction:
                raise InputError("a transaction is already open; use SAVEPOINT to nest", "25001")
            self.execute("BEGIN")
            try:
                yield
            except BaseException:
                if not self.closed:
                    self.execute("ROLLBACK")
                raise
            if self._last_reply("COMMIT", None, "none").tag != "COMMIT":
                raise InputError("a statement failed, so the transaction rolled back", "25P02")

    @property
    def in_transaction(self) -> bool:
        return self._link.in_transaction

    @property
    def closed(self) -> bool:
        return self._link.channel.closed

    def cancel(self) -> None:
        """Stop the running statement. Any thread may call this."""
        self._link.cancel()

    def close(self) -> None:
        self._link.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_link"):
            self.close()

    def _exchange(
        self, sql: str, params: Parameters, rendering: Rendering, **options: Any
    ) -> Replies:
        if self._unfinished is not None:
            if (unfinished := self._unfinished()) is not None:
                unfinished.close()
            self._unfinished = None
        return self._link.exchange(sql, params, rendering, **options)

    def _lazy_exchange(
        self, sql: str, params: Parameters, rendering: Rendering, **options: Any
    ) -> Replies:
        """The caller sets the pace, so a later statement may cut this one short."""
        with self._turn:
            replies = self._exchange(sql, params, rendering, **options)
            self._unfinished = mine = weakref.ref(replies)
        while True:
            with self._turn:
                if self._unfinished is not mine:
                    raise InputError(
                        "a later statement on this connection ended the stream; "
                        "use a second connection while reading one"
                    )
                reply = next(replies, None)
            if reply is None:
                return
            yield reply

    def _last_reply(
        self,
        sql: str,
        params: Parameters,
        rendering: Rendering,
        upload: Iterable[Bytes] | None = None,
    ) -> Reply:
        last = None
        with self._turn:
            for part in _gathered(self._exchange(sql, params, rendering, upload=upload), rendering):
                last = part if isinstance(part, Reply) else last
        return last or Reply(b"")


def _gathered(replies: Replies, rendering: Rendering) -> Iterator[Reply | Bytes]:
    description, lines = b"", bytearray()
    for tag, body in replies:
        if tag == DESCRIPTION:
            description = body
        elif tag == COMPLETE:
            yield Reply(body, description, lines)
            description, lines = b"", bytearray()
        elif description and rendering == "text":
            lines += body
        else:
            yield body


def _log(notice: str) -> None:
    import logging

    logging.getLogger("stylobate").info(notice)
