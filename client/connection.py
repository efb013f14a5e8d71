"""What `stylobate.connect()` gives."""

import logging
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from psycopg import postgres
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult

from stylobate.client.link import ARROW_FORMAT, Bytes, Link, Parameters, Replies
from stylobate.client.quoting import quote_name, quote_table
from stylobate.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

_TEXT = postgres.types["text"]
_CHUNK_ROWS = 4096


@dataclass(slots=True)
class Reply:
    """A statement's answer or, while `tag` is None, a part of its rows."""

    tag: str | None
    names: list[str] = field(default_factory=list)
    types: list[str] = field(default_factory=list)  # PostgreSQL's names, such as int4 and text[].
    rows: list[tuple[Any, ...]] = field(default_factory=list)

    @property
    def row_count(self) -> int:
        """Rows that the statement returned or changed."""
        count = (self.tag or "").rpartition(" ")[2]
        return int(count) if count.isdigit() else 0


class Connection:
    """A session with the daemon. Each statement commits by itself, outside `transaction()`.

    Threads that share a connection take turns. Failures raise `stylobate.errors` types.
    """

    def __init__(self, socket_dir: Path) -> None:
        self.socket_dir = socket_dir
        self.on_notice: Callable[[str], None] = logging.getLogger("stylobate").info
        this = weakref.proxy(self)  # With no cycle, a dropped connection closes at once.
        self._link = Link(socket_dir, lambda message: this.on_notice(message))
        self._turn = threading.RLock()
        self._unfinished: weakref.ref[Replies] | None = None

    def query(self, sql: str, params: Parameters = None) -> "pa.Table":
        """Run one statement and give all of its rows."""
        import pyarrow as pa

        stream = bytearray()
        with self._turn:
            for reply in self._exchange(sql, params, result_format=ARROW_FORMAT):
                if isinstance(reply, memoryview):
                    stream += reply
        return pa.ipc.open_stream(pa.py_buffer(stream)).read_all() if stream else pa.table({})

    def stream(self, sql: str, params: Parameters = None) -> "pa.RecordBatchReader":
        """Run one statement and read its rows batch by batch, until the next statement."""
        from stylobate.client.arrow import read_stream

        replies = self._lazy_exchange(sql, params, result_format=ARROW_FORMAT)
        return read_stream(reply for reply in replies if isinstance(reply, memoryview))

    def execute(self, sql: str, params: Parameters = None) -> int:
        """Run statements, and give the number of rows that the last one changed or returned."""
        return self._last_reply(sql, params).row_count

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
        reply = self._last_reply(sql, params, with_rows=True)
        return [dict(zip(reply.names, row, strict=True)) for row in reply.rows]

    def copy_in(self, sql: str, chunks: Iterable[Bytes]) -> Reply:
        """Run COPY FROM STDIN on these bytes. If `chunks` raises, nothing is loaded."""
        return self._last_reply(sql, None, with_rows=True, upload=chunks)

    def copy_out(self, sql: str, params: Parameters = None) -> Iterator[memoryview]:
        """Run COPY TO STDOUT and yield its bytes."""
        return (part for part in self._lazy_exchange(sql, params) if isinstance(part, memoryview))

    def script(
        self, sql: str, upload: Iterable[Bytes] | None = None, split_arrays: bool = False
    ) -> Iterator[Reply | Bytes]:
        """Run any SQL, yielding rows as text in bounded parts, and COPY's output as bytes."""
        status = b""
        for part in self._lazy_exchange(sql, None, upload=upload, chunk_rows=_CHUNK_ROWS):
            if isinstance(part, memoryview):
                yield part
                continue
            is_array = (name.endswith("[]") for name in _type_names(part))
            oids = [_TEXT.array_oid if split_arrays and yes else _TEXT.oid for yes in is_array]
            reply = self._read(part, oids)
            # libpq gives the tag with the last rows, which may be before the final result.
            status = part.command_status or status
            reply.tag = None if part.status == ExecStatus.TUPLES_CHUNK else status.decode()
            status = status if reply.tag is None else b""
            yield reply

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
            if self._last_reply("COMMIT", None).tag != "COMMIT":
                raise InputError("a statement failed, so the transaction rolled back", "25P02")

    @property
    def in_transaction(self) -> bool:
        status = self._link.psycopg.info.transaction_status
        return status in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    @property
    def closed(self) -> bool:
        return self._link.psycopg.closed

    def cancel(self) -> None:
        """Stop the running statement. Any thread may call this."""
        self._link.psycopg.cancel_safe()

    def close(self) -> None:
        self._link.psycopg.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_link"):
            self.close()

    def _exchange(self, sql: str, params: Parameters, **options: Any) -> Replies:
        if self._unfinished is not None:
            if (unfinished := self._unfinished()) is not None:
                unfinished.close()
            self._unfinished = None
        return self._link.exchange(sql, params, **options)

    def _lazy_exchange(self, sql: str, params: Parameters, **options: Any) -> Replies:
        """The caller sets the pace, so a later statement may cut this one short."""
        with self._turn:
            replies = self._exchange(sql, params, **options)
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
        self, sql: str, params: Parameters, with_rows: bool = False, **options: Any
    ) -> Reply:
        with self._turn:
            replies = self._exchange(sql, params, **options)
            *_, last = (reply for reply in replies if not isinstance(reply, memoryview))
        if with_rows:
            return self._read(last)
        return Reply((last.command_status or b"").decode())

    def _read(self, result: PGresult, as_oids: list[int] | None = None) -> Reply:
        loader = Transformer(self._link.psycopg)
        loader.set_pgresult(result)
        if as_oids is not None:
            loader.set_loader_types(as_oids, Format.TEXT)
        return Reply(
            (result.command_status or b"").decode(),
            [(result.fname(column) or b"").decode() for column in range(result.nfields)],
            _type_names(result),
            loader.load_rows(0, result.ntuples, tuple),
        )


def _type_names(result: PGresult) -> list[str]:
    oids = map(result.ftype, range(result.nfields))
    return [(info := postgres.types[oid]).name + "[]" * (oid != info.oid) for oid in oids]
