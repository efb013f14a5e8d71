"""Logging in, on a daemon that listens on loopback only."""

import asyncio
import datetime
import ipaddress
import os
import re
import socket
import struct
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import asyncpg
import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stylobate.daemon.config import load_config
from stylobate.errors import InputError
from tests.support.daemon import Daemon, wait_until

HOST = "127.0.0.1"
PASSWORD = "pä ss'word"


def write_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(names, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, unencrypted = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, unencrypted)
    path.write_bytes(certificate.public_bytes(pem) + private)


class TcpDaemon(Daemon):
    @property
    def port(self):
        return int(re.findall(r"listening on \S+:(\d+)", self.log)[-1])

    def tcp(self, user="ann", password=PASSWORD, **options):
        return psycopg.connect(
            host=HOST, port=self.port, user=user, password=password, autocommit=True, **options
        )


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    write_certificate(folder / "server.pem")
    with tempfile.TemporaryDirectory() as socket_dir:
        os.chmod(socket_dir, 0o755)
        flags = ("--listen", f"{HOST}:0", "--tls-cert", folder / "server.pem")
        with TcpDaemon(folder, *flags, "--socket-dir", socket_dir) as daemon:
            daemon.certificate, daemon.socket_dir = folder / "server.pem", Path(socket_dir)
            with daemon.connect() as owner:
                owner.execute("CREATE USER ann PASSWORD 'pä ss''word'")
                owner.execute("CREATE ROLE staff PASSWORD 'x'")
                owner.execute("GRANT CREATE ON SCHEMA public TO ann")
            yield daemon


def test_tcp_is_off_by_default_and_needs_tls_off_loopback(tmp_path):
    """Only the settings are read here: nothing is bound."""
    assert load_config({"data": tmp_path}).listen is None
    for address in ("0.0.0.0:5432", "[::]:5432", "db.example:5432"):
        with pytest.raises(InputError, match="requires TLS"):
            load_config({"data": tmp_path, "listen": address})
        load_config({"data": tmp_path, "listen": address, "tls_cert": "server.pem"})


def test_a_password_opens_a_session_over_verified_tls(secure):
    with secure.tcp(sslmode="verify-full", sslrootcert=str(secure.certificate)) as ann:
        assert ann.pgconn.ssl_in_use
        assert ann.execute("SELECT current_user").fetchone() == ("ann",)
        ann.execute("CREATE TABLE wide (a VARCHAR)")
        text = os.urandom(1 << 20).hex()
        with ann.cursor().copy("COPY wide FROM STDIN") as copy:
            copy.write_row([text])
        assert ann.execute("FROM wide").fetchone() == (text,)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            ann.execute("CREATE USER eve")
        threading.Timer(0.3, ann.cancel_safe).start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            ann.execute("SELECT sum(hash(i)) FROM range(1e12::BIGINT) t(i)")

    async def through_asyncpg():
        connection = await asyncpg.connect(
            host=HOST, port=secure.port, user="ann", password=PASSWORD, ssl="require"
        )
        try:
            return await connection.fetchval("SELECT current_user")
        finally:
            await connection.close()

    assert asyncio.run(through_asyncpg()) == "ann"


def test_every_failed_login_looks_the_same(secure):
    with secure.connect() as owner:
        [own] = owner.records("SELECT current_user AS name")
    for user, password in (
        ("ann", "x"),
        ("staff", "x"),
        ("who\nerror: x", "x"),
        (own["name"], "x"),
    ):
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            secure.tcp(user, password, sslmode="require")
    assert not re.search("^error: x", secure.log, re.MULTILINE)
    with pytest.raises(psycopg.OperationalError, match="requires TLS"):
        secure.tcp(sslmode="disable")


def test_plain_text_behind_a_tls_request_is_refused(secure):
    with socket.create_connection((HOST, secure.port), 30) as client:
        client.sendall(struct.pack(">IHH", 8, 1234, 5679) + b"early")
        assert b"unencrypted data" in client.recv(1000)


def test_a_tcp_client_that_vanishes_loses_its_statement(secure):
    def states():
        with secure.connect() as owner:
            return owner.records("SELECT state FROM sys.connections WHERE user_name = 'ann'")

    ann = secure.tcp()
    ann.pgconn.send_query(b"SELECT sum(hash(i)) FROM range(1e12::BIGINT) t(i)")
    wait_until(lambda: states() == [{"state": "active"}])
    ann.close()
    wait_until(lambda: not states())


def test_loopback_needs_no_tls_but_still_a_password(tmp_path):
    with TcpDaemon(tmp_path, "--listen", f"{HOST}:0") as daemon:
        with daemon.psycopg() as owner:
            verifier = owner.pgconn.encrypt_password(b"first", b"ann", b"scram-sha-256").decode()
            owner.execute(f"CREATE USER ann PASSWORD '{verifier}'")
        with daemon.tcp(password="first") as ann:
            ann.execute("ALTER USER ann PASSWORD 'second'")
        daemon.tcp(password="second").close()
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            daemon.tcp(password="first")


@contextmanager
def acting_as(uid):
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_on_the_socket_a_uid_gets_in_only_as_its_own_user(secure):
    def current_user():
        with acting_as(54321), psycopg.connect(host=str(secure.socket_dir), user="root") as peer:
            return peer.execute("SELECT current_user").fetchone()[0]

    with pytest.raises(psycopg.OperationalError, match="may not use this daemon"):
        current_user()
    with secure.connect() as owner:
        owner.execute('CREATE USER "54321"')
    assert current_user() == "54321"
    assert secure.data_dir.stat().st_mode & 0o077 == 0
