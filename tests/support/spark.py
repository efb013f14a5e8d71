"""Compares Spark's answers with a daemon's, and finds the processes of a test's own cluster."""

from contextlib import suppress
from pathlib import Path

from tests.support.engine import rows_of


def _settled(rows, is_ordered):
    """The order of a sum of floats is not fixed, so its last digits are not either."""
    texts = [
        tuple(f"{cell:.12g}" if isinstance(cell, float) else cell for cell in row) for row in rows
    ]
    return texts if is_ordered else sorted(texts, key=lambda row: list(map(str, row)))


def assert_same(frame, expected, is_ordered=False):
    """`expected` is an Arrow table."""
    found = frame.toArrow()
    assert found.column_names == expected.column_names
    assert _settled(rows_of(found), is_ordered) == _settled(rows_of(expected), is_ordered)


def descendants(process_id):
    children = []
    for listing in Path(f"/proc/{process_id}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):
            children += map(int, listing.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


def driver_id(spark):
    return spark.sparkContext._gateway.proc.pid


def listening_addresses(process_ids):
    """In the kernel's hexadecimal."""
    sockets = set()
    for process_id in process_ids:
        for descriptor in Path(f"/proc/{process_id}/fd").glob("*"):
            with suppress(FileNotFoundError):
                sockets.add(str(descriptor.readlink()))
    tables = (path for path in map(Path("/proc/net").joinpath, ("tcp", "tcp6")) if path.exists())
    entries = (line.split() for path in tables for line in path.read_text().splitlines()[1:])
    listening = (entry for entry in entries if entry[3] == "0A")
    return {entry[1].split(":")[0] for entry in listening if f"socket:[{entry[9]}]" in sockets}


LOOPBACK = {"0100007F", "0000000000000000FFFF00000100007F"}
