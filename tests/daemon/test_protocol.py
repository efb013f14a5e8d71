"""The protocol's corners, message by message."""

import struct

import pytest

from tests.daemon import fuzz
from tests.support import wire
from tests.support.daemon import wait_until
from tests.support.wire import (
    SYNC,
    RawClient,
    bind,
    describe,
    execute,
    parse,
    query,
    sqlstate,
    tags,
)


@pytest.fixture
def client(daemon):
    with RawClient(daemon.data_dir) as client:
        yield client


def test_encryption_is_declined_and_newer_protocols_are_negotiated_down(daemon):
    with RawClient(daemon.data_dir, greeting=None) as client:
        client.send(wire.message(b"", struct.pack(">HH", 1234, 5679)))
        assert client.socket.recv(1) == b"N"
        replies = client.exchange(wire.startup((3, 2), **{"_pq_.new": "1"}))
    assert replies[0] == (b"v", struct.pack(">HHI", 3, 0, 1) + b"_pq_.new\0")
    assert tags(replies).endswith("Z")


@pytest.mark.parametrize(
    ("greeting", "expected"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "08P01"),
        (wire.startup((2, 0)), "0A000"),
        (wire.startup(client_encoding="LATIN1"), "22023"),
        (wire.startup(options="-x"), "42601"),
    ],
)
def test_a_bad_greeting_is_refused_with_its_reason(daemon, greeting, expected):
    with RawClient(daemon.data_dir, greeting) as client:
        assert (tags(client.welcome), sqlstate(client.welcome)) == ("E", expected)


def test_simple_queries(client):
    assert tags(client.exchange(query(" ; -- nothing"))) == "IZ"
    assert tags(client.exchange(query("SELECT 1; SET jit = off; SELECT 1 LIMIT 0"))) == "TDCCTCZ"
    assert tags(client.exchange(query("SELECT 1; SELEKT"))) == "EZ"


def test_a_portal_gives_its_rows_in_parts(client):
    steps = [parse("FROM range(5)"), bind(), describe(b"P"), *[execute(row_limit=2)] * 3, SYNC]
    assert tags(client.exchange(*steps)) == "12TDDsDDsDCZ"
    assert sqlstate(client.exchange(execute(), SYNC)) == "34000"


def test_a_portal_is_described_without_being_run(client):
    client.exchange(query("CREATE TABLE described (a SMALLINT)"))
    replies = client.exchange(
        parse("INSERT INTO described VALUES ($1)"),
        describe(b"S"),
        bind([b"1"]),
        describe(b"P"),
        SYNC,
    )
    assert tags(replies) == "1tn2nZ"
    assert replies[1][1] == struct.pack(">HI", 1, 21)
    assert tags(client.exchange(query("FROM described"))) == "TCZ"


def test_after_an_error_all_is_skipped_until_sync(client):
    replies = client.exchange(parse("SELECT $1"), bind(), execute(), parse("SELECT 1"), SYNC)
    assert (tags(replies), sqlstate(replies)) == ("1EZ", "08P01")
    assert tags(client.exchange(parse(""), bind(), describe(b"P"), execute(), SYNC)) == "12nIZ"


def test_a_bad_parameter_fails_the_open_transaction(client):
    client.exchange(query("BEGIN"))
    replies = client.exchange(parse("SELECT $1", oids=[23]), bind([b"x"]), SYNC)
    assert (sqlstate(replies), replies[-1]) == ("22P02", (b"Z", b"E"))


def test_limits_and_bad_text_keep_the_connection(client):
    assert sqlstate(client.exchange(query(b"SELECT '\xff'"))) == "22021"
    assert sqlstate(client.exchange(query(" " * (17 << 20)))) == "54000"
    portals = [bind(portal=f"p{number}") for number in range(101)]
    assert sqlstate(client.exchange(parse("SELECT 1"), *portals, SYNC)) == "54000"
    assert tags(client.exchange(query("SELECT 1"))) == "TDCZ"


@pytest.mark.parametrize(
    ("data", "expected"), [(b"Q\x7f\xff\xff\xff", "54000"), (wire.message(b"?"), "08P01")]
)
def test_broken_framing_ends_the_connection_at_once(client, data, expected):
    replies = client.exchange(data)
    assert (tags(replies), sqlstate(replies)) == ("E", expected)


def test_a_cancel_with_the_wrong_secret_does_nothing(daemon, client):
    (key,) = (body for tag, body in client.welcome if tag == b"K")
    client.exchange(query("CREATE TABLE uncancelled (a INTEGER)"))
    client.exchange(query("COPY uncancelled FROM STDIN"), until=b"G")
    wrong = key[:-1] + bytes([key[-1] ^ 1])
    RawClient(daemon.data_dir, wire.message(b"", struct.pack(">HH", 1234, 5678) + wrong)).close()
    assert client.exchange(wire.message(b"d", b"1\n"), wire.message(b"c"))[0] == (b"C", b"COPY 1\0")


@pytest.mark.parametrize(
    "last_words",
    [
        query("SELECT sum(hash(i)) FROM range(1e12::BIGINT) t(i)"),
        query("COPY vanishing FROM STDIN") + wire.message(b"d", b"2\n"),
    ],
    ids=["computing", "copying"],
)
def test_a_vanished_client_leaves_nothing_behind(daemon, last_words):
    listed = "SELECT state FROM sys.connections WHERE application_name = 'vanishing'"
    with daemon.connect() as witness:
        witness.execute("CREATE OR REPLACE TABLE vanishing AS SELECT 1 AS a")
        with RawClient(daemon.data_dir, wire.startup(application_name="vanishing")) as client:
            client.exchange(query("BEGIN; DELETE FROM vanishing"))
            client.send(last_words)
            wait_until(lambda: witness.records(listed) == [{"state": "active"}])
        wait_until(lambda: not witness.records(listed))
        assert witness.execute("DELETE FROM vanishing") == 1


def test_fuzzing_leaves_the_daemon_serving(daemon):
    _, sqlstates = fuzz.run(daemon, range(200))
    assert {"08P01", "22P03", "22P04", "26000"} <= sqlstates


def test_a_failed_parse_does_not_leave_the_last_statement_to_run_again(client):
    client.exchange(query("CREATE TABLE once (a INTEGER)"))
    client.exchange(parse("INSERT INTO once VALUES (1)"), bind(), execute(), SYNC)
    assert sqlstate(client.exchange(parse("SELEKT"), SYNC)) == "42601"
    assert tags(client.exchange(bind(), execute(), SYNC)) == "EZ"
    assert tags(client.exchange(query("FROM once"))) == "TDCZ"
