"""Answers to direct queries, which our own client sends: see docs/clients.md."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from stylobate.daemon import messages
from stylobate.daemon.copy_in import CopyIn
from stylobate.daemon.wire import Wire
from stylobate.errors import InputError
from stylobate.query.files import text_writers
from stylobate.query.parsing import Prepared
from stylobate.query.postgres import arrow_stream, copy_text
from stylobate.query.postgres.rows import Rows, encoded_slices
from stylobate.query.session import Session

Batches = Iterable[pa.RecordBatch]


def answer(
    wire: Wire, session: Session, parsed: Prepared, parameters: Sequence[object], rendering: str
) -> bytes:
    """Send a statement's output, and give the message that ends it."""
    if rendering not in _RENDERERS:
        raise InputError(f'rows cannot be rendered as "{rendering}"', "08P01")
    with closing(CopyIn(wire)) as channel:
        result = session.execute(parsed, parameters, channel)
    with closing(result):
        if result.copy_out is not None:
            chunks: Iterable[Any] = result.copy_out.chunks
        elif (schema := result.schema) is not None:
            if rendering not in ("arrow", "none"):
                wire.send(messages.row_description(schema, ()))
            chunks = _RENDERERS[rendering](schema, result.batches, session.settings.time_zone)
        else:
            chunks = ()
        for chunk in chunks:
            data = chunk.data if isinstance(chunk, Rows) else chunk
            if isinstance(data, list):
                wire.send(messages.header(b"d", sum(map(len, data))), *data)
            else:
                wire.send(messages.header(b"d", len(data)), data)
    return messages.command_complete(result.tag)


def _none(_: pa.Schema, batches: Batches, __: str) -> Iterable[Any]:
    for _ in batches:
        pass
    return ()


def _text(_: pa.Schema, batches: Batches, time_zone: str) -> Iterator[Rows]:
    return encoded_slices(partial(copy_text.encode, time_zone=time_zone), batches)


def _csv(schema: pa.Schema, batches: Batches, time_zone: str) -> Iterator[Rows]:
    return text_writers.csv_lines(
        schema, batches, {"dialect": "command", "header": True}, time_zone
    )


def _json(_: pa.Schema, batches: Batches, time_zone: str) -> Iterator[Rows]:
    return text_writers.json_lines(batches, "command", time_zone)


_RENDERERS: dict[str, Callable[[pa.Schema, Batches, str], Iterable[Any]]] = {
    "none": _none,
    "arrow": arrow_stream.messages,
    "text": _text,
    "csv": _csv,
    "json": _json,
}
