"""Sends a daemon of its own mangled conversations: `python -m tests.daemon.fuzz [SECONDS [SEED]]`.

Every conversation must end, with no internal error, and leave the daemon serving.
"""

import random
import socket
import sys
import tempfile
import time
from contextlib import suppress

from stylobate.query.postgres.types import BY_OID
from tests.support import wire
from tests.support.daemon import Daemon

_SETUP = "CREATE OR REPLACE TABLE fuzzed (a INTEGER, b VARCHAR, c DECIMAL(5,2)[], d INTERVAL)"
_STATEMENTS = [
    *("", ";", "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT s", "SHOW TimeZone", "DEALLOCATE ALL"),
    *("SELECT 1; SELECT 'a'", "SELECT * FROM range(9)", "FROM fuzzed", "SELECT 1::regclass"),
    *("SELECT $1", "SELECT $1 FROM fuzzed WHERE a = $1", "INSERT INTO fuzzed (b) VALUES ($1)"),
    *("DECLARE n CURSOR FOR SELECT 1", "FETCH n", "COPY fuzzed TO STDOUT (FORMAT binary)"),
]
_TEXTS = [b"", b"1", b"NaN", b"t", b"{1,NULL}", b"{{1},{2}}", b"\\x00", b"2026-01-01", b"1e999"]
_COPY_DATA = {
    "text": b"1\ta\\tb\t{1.5,NULL}\t1 day\n\\N\t\\N\t\\N\t\\N\n",
    "csv": b'1,"a",{1.5},1 day\n',
    "binary": b"PGCOPY\n\xff\r\n\0" + bytes(8) + b"\0\4\0\0\0\4\0\0\0\1\0\0\0\1a"
    + b"\0\0\0\x0c" + bytes(10) + b"\x06\xa4\0\0\0\x10" + bytes(16) + b"\xff\xff",
}  # fmt: skip
_EDGES = [0, 1, 2, 0x7F, 0x80, 0xFF]


def _value(generator):
    size_bytes = generator.choice([1, 2, 4, 8, 12, 16, 24])
    edgy = bytes(generator.choices(_EDGES, [9, 3, 1, 1, 1, 2], k=size_bytes))
    return generator.choice([None, generator.choice(_TEXTS), edgy, edgy])


def _exchange(generator):
    choose = generator.choice
    sql, name, portal = choose(_STATEMENTS), choose(["", "n"]), choose(["", "n"])
    kind = generator.random()
    if kind < 0.1:
        rendering = choose(["arrow", "text", "csv", "json", "none", "other"])
        values = b"\0\1\0\0\0\x17\0\0\0\1\0\0\0\0017" if "$1" in sql else bytes(6)
        direct = wire.message(b"q", wire.text(rendering) + wire.text(sql) + values)
        return [direct, wire.message(b"e", b"mark")]
    if kind < 0.2:
        return [wire.query(sql)]
    if kind < 0.4:
        format_ = choose(list(_COPY_DATA))
        return [
            wire.query(f"COPY fuzzed FROM STDIN (FORMAT {format_})"),
            wire.message(b"d", _mangled(generator, _COPY_DATA[format_])),
            choose([wire.message(b"c")] * 3 + [wire.message(b"f", b"no\0")]),
        ]
    sql = "SELECT $1" if kind < 0.6 else sql
    values = [_value(generator)] if "$1" in sql else []
    steps = [
        wire.parse(sql, name, [choose([0, *BY_OID]) for _ in values]),
        wire.describe(b"S", name),
        wire.bind(values, name, portal, [choose([0, 1])], [choose([0, 1, 2])]),
        wire.describe(b"P", portal),
        wire.execute(portal, choose([0, 0, 2])),
        wire.execute(portal),
        wire.message(b"C", b"S" + wire.text(name)),
        wire.SYNC,
    ]
    return [step for step in steps if generator.random() < 0.9]


def _mangled(generator, data):
    data = bytearray(data)
    for _ in range(generator.randrange(3)):
        at, length = generator.randrange(len(data) + 1), generator.choice([0, 1, 1, 1, 4])
        edge = bytes(generator.choices(_EDGES, k=length))
        data[at : at + length] = generator.choice([b"", edge, generator.randbytes(length or 1)])
    return bytes(data)


def conversation(seed):
    generator = random.Random(seed)
    parts = [wire.startup(application_name="fuzz")]
    for _ in range(generator.randint(1, 4)):
        parts += _exchange(generator)
    index = generator.randrange(len(parts))
    if generator.random() < 0.3:
        parts[index] = _mangled(generator, parts[index])
    elif index:  # Well framed, so that the damage reaches what reads the body.
        parts[index] = wire.message(parts[index][:1], _mangled(generator, parts[index][5:]))
    return b"".join(parts)


def run(daemon, seeds):
    """Give the number of conversations, and the SQLSTATEs that they drew."""
    count, sqlstates = 0, set()
    with daemon.connect() as witness:
        witness.execute(_SETUP)
        for seed in seeds:
            with wire.RawClient(daemon.data_dir, greeting=None) as client:
                with suppress(ConnectionError):
                    client.send(conversation(seed))
                    client.socket.shutdown(socket.SHUT_WR)
                errors = [wire.fields_of(body) for tag, body in client.receive(None) if tag == b"E"]
            internal = [error["M"] for error in errors if error["C"] == "XX000"]
            assert not internal, f"seed {seed}: {internal}"
            sqlstates |= {error["C"] for error in errors}
            count += 1
        assert witness.records("SELECT 1 AS one") == [{"one": 1}]
    assert "internal error on a connection" not in daemon.log, daemon.log
    return count, sqlstates


def main(seconds=60, first_seed=None):
    first_seed = random.randrange(1 << 32) if first_seed is None else first_seed
    print(f"fuzzing for {seconds} s from seed {first_seed}", flush=True)
    with tempfile.TemporaryDirectory() as folder, Daemon(folder) as daemon:
        deadline = time.monotonic() + seconds

        def seeds():
            seed = first_seed
            while time.monotonic() < deadline:
                yield seed
                seed += 1

        count, sqlstates = run(daemon, seeds())
    print(f"{count} conversations drew {len(sqlstates)} kinds of error, and none was internal")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
