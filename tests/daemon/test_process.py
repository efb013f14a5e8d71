"""The daemon as a process: signals, limits, other users and crashes."""

import itertools
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psycopg
import pyarrow as pa
import pytest

import stylobate
from stylobate.errors import StylobateError
from tests.support import wire
from tests.support.daemon import Daemon, run_command, wait_until
from tests.support.wire import RawClient, query, sqlstate


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """As systemd would run it: a settings file, a public socket directory, a notify socket."""
    folder = tmp_path_factory.mktemp("service")
    with (
        tempfile.TemporaryDirectory() as public,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        os.chmod(public, 0o755)
        manager.bind(f"{public}/notify")
        manager.settimeout(30)
        (folder / "settings.toml").write_text("")
        flags = ["--config", folder / "settings.toml", "--socket-dir", public]
        flags += ["--metrics", "127.0.0.1:0"]
        with Daemon(folder, *flags, NOTIFY_SOCKET=f"{public}/notify") as daemon:
            daemon.socket_dir, daemon.manager = Path(public), manager
            daemon.settings = folder / "settings.toml"
            hear(daemon, "READY=1")
            yield daemon


def hear(service, assignment):
    while assignment not in service.manager.recv(4096).decode().split("\n"):
        pass


def reload(service, settings):
    service.settings.write_text(settings)
    service.process.send_signal(signal.SIGHUP)
    hear(service, "RELOADING=1")
    hear(service, "READY=1")


def test_the_data_directory_is_private_and_has_one_daemon(service):
    assert stat.S_IMODE(service.data_dir.stat().st_mode) == 0o700
    second = run_command(service.data_dir, "serve", "--metrics", "off", check=False)
    assert second.returncode == 1
    assert f"in use by another daemon (pid {service.process.pid})" in second.stderr
    service.connect().close()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_uid_gets_nothing(service):
    program = f"""
import os, socket, sys
os.setuid(65534)
with socket.socket(socket.AF_UNIX) as client:
    client.connect(sys.argv[1] + "/.s.PGSQL.5432")
    client.sendall({wire.startup(user="root") + query("SELECT 1")!r})
    print(client.recv(4096))
"""
    reply = subprocess.check_output([sys.executable, "-c", program, service.socket_dir], text=True)
    assert reply.startswith("b'E") and "C28000" in reply and "may not use this daemon" in reply


def test_reload_applies_limits_and_survives_a_bad_file(service):
    reload(service, 'max_connections = 1\nmemory = "1GB"\nstatement_timeout = "50ms"')
    assert "the new value of memory takes effect at the next start" in service.log
    reload(service, '"no\\nsuch" = 1')
    assert "keeping the old configuration" in service.log and 'key "no\\nsuch"' in service.log
    with service.connect() as only:
        with pytest.raises(StylobateError, match="max_connections is 1"):
            service.connect()
        with pytest.raises(stylobate.errors.CancelledError, match="timeout"):
            only.query("SELECT sum(hash(i)) FROM range(1e12::BIGINT) t(i)")


def test_stalled_clients_are_dropped_and_idle_ones_kept(service):
    reload(service, 'stalled_client_timeout = "200ms"\nidle_in_transaction_timeout = "200ms"')
    with service.connect() as idle, service.connect() as witness:
        witness.execute("CREATE TABLE stalls (a INTEGER)")
        clients = [RawClient(service.socket_dir) for _ in range(4)]
        in_transaction, in_message, in_copy, not_reading = clients
        in_transaction.exchange(query("BEGIN; INSERT INTO stalls VALUES (1)"))
        in_message.send(query("SELECT 1")[:-2])
        in_copy.send(query("COPY stalls FROM STDIN"))
        not_reading.send(query("SELECT repeat('x', 1000) FROM range(100000)"))
        assert sqlstate(in_transaction.receive()) == "25P03"
        assert sqlstate(in_message.receive()) == sqlstate(in_copy.receive()) == "57P05"
        wait_until(lambda: len(witness.records("FROM sys.connections")) == 2)
        assert idle.records("FROM stalls") == []
        for client in clients:
            client.close()


def test_sigterm_drains_then_stops_cleanly(service):
    reload(service, 'drain_timeout = "60s"')
    assert service.fetch("/healthz") == (200, "ok\n")
    with (
        RawClient(service.socket_dir) as idle,
        RawClient(service.socket_dir) as endless,
        service.connect() as writer,
    ):
        endless.exchange(query("BEGIN"))
        writer.execute("CREATE TABLE drained (a INTEGER)")
        with writer.transaction():
            service.process.terminate()
            hear(service, "STOPPING=1")
            assert sqlstate(idle.receive()) == "57P01"
            assert service.fetch("/healthz") == (503, "stopping\n")
            writer.execute("INSERT INTO drained VALUES (1)")
        assert service.stop() == 0  # A second signal ends the wait.
        assert sqlstate(endless.receive()) == "57P01"
    assert not (service.socket_dir / ".s.PGSQL.5432").exists()


def test_kill_under_concurrent_writers_loses_no_acknowledged_row(tmp_path):
    batch_rows = [1, 1, 1, 10, 40_000]  # The last is large enough to skip the WOS.
    acknowledged = [0] * len(batch_rows)

    def write(writer):
        with suppress(StylobateError, psycopg.OperationalError), daemon.connect() as connection:
            for batch in itertools.count():
                rows = batch_rows[writer]
                if rows == 1:
                    connection.execute("INSERT INTO events VALUES (?, ?)", [writer, batch])
                else:
                    columns = {"writer": pa.repeat(writer, rows), "batch": pa.repeat(batch, rows)}
                    connection.insert("events", columns)
                acknowledged[writer] = batch + 1

    with Daemon(tmp_path) as daemon, ThreadPoolExecutor(len(batch_rows)) as pool:
        with daemon.connect() as connection:
            connection.execute("CREATE TABLE events (writer INTEGER, batch INTEGER) ORDER BY batch")
        try:
            writers = [pool.submit(write, writer) for writer in range(len(batch_rows))]
            wait_until(lambda: min(acknowledged) >= 4, seconds=120)
        finally:
            daemon.kill()
        for finished in writers:
            finished.result()
        with daemon.start().connect() as connection:
            sql = "SELECT batch, count(*) AS n FROM events WHERE writer = ? GROUP BY 1 ORDER BY 1"
            for writer, rows in enumerate(batch_rows):
                found = connection.records(sql, [writer])
                assert len(found) - acknowledged[writer] in (0, 1)  # One may have been in flight.
                assert found == [{"batch": batch, "n": rows} for batch in range(len(found))]
