"""The messages of PostgreSQL's protocol, version 3.0."""

import struct
from collections.abc import Sequence

import pyarrow as pa

from stylobate.errors import InputError, LimitError
from stylobate.query.postgres.schema_cache import cached_by_schema
from stylobate.query.postgres.types import pg_type_of, type_modifier

SQL_BYTES_MAX = 16 << 20
TEXT, BINARY = 0, 1
_COLUMNS_MAX = 32_767
_HEADER = struct.Struct(">cI")
_FIELD = struct.Struct(">xIHIhiH")  # After the name's terminator.


def header(tag: bytes, body_bytes: int) -> bytes:
    return _HEADER.pack(tag, body_bytes + 4)


def message(tag: bytes, body: bytes = b"") -> bytes:
    return _HEADER.pack(tag, len(body) + 4) + body


def _text(text: str) -> bytes:
    return text.replace("\0", "\\0").encode(errors="backslashreplace") + b"\0"


AUTHENTICATION_OK = message(b"R", bytes(4))
PARSE_COMPLETE = message(b"1")
BIND_COMPLETE = message(b"2")
CLOSE_COMPLETE = message(b"3")
NO_DATA = message(b"n")
PORTAL_SUSPENDED = message(b"s")
EMPTY_QUERY = message(b"I")
COPY_DONE = message(b"c")
SYNC = message(b"S")
READY_FOR_QUERY = {status: message(b"Z", status.encode()) for status in "ITE"}


def authentication(code: int, text: str) -> bytes:
    return message(b"R", code.to_bytes(4) + text.encode())


def negotiate_version(unknown_options: Sequence[str]) -> bytes:
    """Say that we speak 3.0, without these protocol options."""
    counts = struct.pack(">HHI", 3, 0, len(unknown_options))
    return message(b"v", counts + b"".join(map(_text, unknown_options)))


def backend_key(pid: int, secret: bytes) -> bytes:
    return message(b"K", pid.to_bytes(4) + secret)


def parameter_status(name: str, value: str) -> bytes:
    return message(b"S", _text(name) + _text(value))


def command_complete(tag: str) -> bytes:
    return message(b"C", tag.encode() + b"\0")


def report(severity: str, sqlstate: str, text: str, **extra_fields: str) -> bytes:
    """An ErrorResponse or a NoticeResponse. Extra fields go by their one-letter codes."""
    fields = {"S": severity, "V": severity, "C": sqlstate, "M": text, **extra_fields}
    body = b"".join(code.encode() + _text(value) for code, value in fields.items())
    return message(b"N" if severity == "NOTICE" else b"E", body + b"\0")


def parameter_description(oids: Sequence[int]) -> bytes:
    return message(b"t", struct.pack(f">H{len(oids)}I", len(oids), *oids))


@cached_by_schema
def row_description(schema: pa.Schema, format_codes: tuple[int, ...]) -> bytes:
    if len(schema) > _COLUMNS_MAX:
        raise LimitError(f"a result has at most {_COLUMNS_MAX} columns", "54011")
    parts = [len(schema).to_bytes(2)]
    for field, format_ in zip(schema, formats_for(format_codes, len(schema)), strict=True):
        type_ = field.type
        pg_type = pg_type_of(type_)
        parts.append(field.name.replace("\0", "\\0").encode())
        parts.append(
            _FIELD.pack(0, 0, pg_type.oid, pg_type.size_bytes, type_modifier(type_), format_)
        )
    return message(b"T", b"".join(parts))


def copy_response(tag: bytes, is_binary: bool, column_count: int) -> bytes:
    formats = int(is_binary).to_bytes(2) * column_count
    return message(tag, struct.pack(">BH", is_binary, column_count) + formats)


class Body:
    """A cursor over a client's message."""

    __slots__ = ("_data", "_position")

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    def take(self, size_bytes: int) -> bytes:
        start, self._position = self._position, self._position + size_bytes
        if self._position > len(self._data):
            raise InputError("a message ends too soon", "08P01")
        return self._data[start : self._position]

    def text(self) -> str:
        start, end = self._position, self._data.find(0, self._position)
        if end < 0:
            raise InputError("a string in a message has no end", "08P01")
        if end - start > SQL_BYTES_MAX:
            limit = f"{SQL_BYTES_MAX >> 20} MB"
            raise LimitError(f"SQL text takes at most {limit}; send data by COPY or as parameters")
        self._position = end + 1
        return decode_text(self._data[start:end])

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._position)

    def integer(self, size_bytes: int) -> int:
        return int.from_bytes(self.take(size_bytes))

    def integers(self, size_bytes: int) -> list[int]:
        """A 16-bit count, and that many integers."""
        count = int.from_bytes(self.take(2))
        return [int.from_bytes(self.take(size_bytes)) for _ in range(count)] if count else []

    def value(self) -> bytes | None:
        size_bytes = self.integer(4)
        return None if size_bytes == 0xFFFFFFFF else self.take(size_bytes)

    def values(self) -> list[bytes | None]:
        return [self.value() for _ in range(self.integer(2))]


def decode_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        found = data[error.start : error.end].hex()
        raise InputError(f'invalid byte sequence for encoding "UTF8": 0x{found}', "22021") from None


def formats_for(codes: Sequence[int], count: int) -> Sequence[int]:
    """A format for each of `count` values: Bind gives none (text), one for all, or one each."""
    if not set(codes) <= {TEXT, BINARY}:
        raise InputError(f"unsupported format code: {max(codes)}", "22023")
    if len(codes) <= 1:
        return [codes[0] if codes else TEXT] * count
    if len(codes) != count:
        raise InputError(f"Bind has {len(codes)} formats for {count} values", "08P01")
    return codes
