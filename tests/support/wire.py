"""A bare client of the PostgreSQL protocol, for what no driver would send."""

import socket
import struct

from stylobate.client.location import SOCKET_NAME, ShortPath


def message(tag, body=b""):
    return tag + struct.pack(">I", len(body) + 4) + body


def text(value):
    return (value if isinstance(value, bytes) else value.encode()) + b"\0"


def startup(version=(3, 0), **settings):
    pairs = b"".join(text(k) + text(v) for k, v in {"user": "anyone", **settings}.items())
    return message(b"", struct.pack(">HH", *version) + pairs + b"\0")


def query(sql):
    return message(b"Q", text(sql))


def parse(sql, name="", oids=()):
    return message(b"P", text(name) + text(sql) + _counted("I", oids))


def bind(values=(), statement="", portal="", formats=(), result_formats=()):
    fields = b"".join(
        struct.pack(">i", -1) if value is None else struct.pack(">i", len(value)) + value
        for value in values
    )
    body = text(portal) + text(statement) + _counted("H", formats)
    body += struct.pack(">H", len(values)) + fields + _counted("H", result_formats)
    return message(b"B", body)


def describe(kind, name=""):
    return message(b"D", kind + text(name))


def execute(portal="", row_limit=0):
    return message(b"E", text(portal) + struct.pack(">I", row_limit))


def _counted(code, numbers):
    return struct.pack(f">H{len(numbers)}{code}", len(numbers), *numbers)


SYNC = message(b"S")


def fields_of(report):
    return {part[:1].decode(): part[1:].decode() for part in report.split(b"\0") if part}


class RawClient:
    def __init__(self, socket_dir, greeting=startup()):  # noqa: B008
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        short = ShortPath(socket_dir)
        self.socket.connect(f"{short.name}/{SOCKET_NAME}")
        self._reader = self.socket.makefile("rb")
        self.welcome = self.exchange(greeting) if greeting else []

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def receive(self, until=b"Z"):
        """(tag, body) pairs, up to one with the tag `until` or the end of the connection."""
        replies = []
        try:
            while len(header := self._reader.read(5)) == 5:
                replies.append((header[:1], self._reader.read(int.from_bytes(header[1:]) - 4)))
                if header[:1] == until:
                    break
        except ConnectionResetError:
            pass
        return replies

    def exchange(self, *messages, until=b"Z"):
        self.send(*messages)
        return self.receive(until)

    def close(self):
        self._reader.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def tags(replies):
    return b"".join(tag for tag, _ in replies).decode()


def sqlstate(replies):
    (error,) = (body for tag, body in replies if tag == b"E")
    return fields_of(error)["C"]
