"""A real daemon for tests: `with Daemon(folder) as daemon`, or conftest's `daemon` fixture."""

import http.client
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

import stylobate
from stylobate.client.location import NoDaemonError
from tests.support.files import eventually

COMMAND = [sys.executable, "-m", "stylobate.admin"]


def clean_environment(**extra):
    """Nothing in the developer's shell may point a test at a daemon that it did not start."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("STYLOBATE_", "PG", "NOTIFY_SOCKET", "JOURNAL_STREAM"))
    }
    return kept | {name: str(value) for name, value in extra.items()}


def run_command(data_dir, *arguments, check=True, stdin=None, cwd=None, **environment):
    """Run `stylobate ARGUMENTS` on a data directory, with or without a daemon there."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=clean_environment(STYLOBATE_DATA=data_dir, **environment),
        input=stdin or "",
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def require_program(name):
    if shutil.which(name) is None:
        pytest.skip(f"{name} is not installed")


class Daemon:
    """`stylobate serve` on `folder/data`. Keywords become environment variables."""

    def __init__(self, folder, *flags, **environment):
        self.data_dir = Path(folder) / "data"
        self._log_path = Path(folder) / "daemon.log"
        self._flags = [str(flag) for flag in flags]
        self._environment = {"STYLOBATE_METRICS": "off", **environment}

    def start(self):
        with self._log_path.open("a") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "--data", self.data_dir, *self._flags],
                env=clean_environment(**self._environment),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        while self.process.poll() is None:
            try:
                self.connect().close()
                return self
            except NoDaemonError:
                time.sleep(0.05)
        raise AssertionError(f"the daemon did not start:\n{self.log}")

    def stop(self, signal_number=signal.SIGTERM):
        """Give the exit status."""
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log_path.read_text()

    def fetch(self, path):
        """The status and text of a page of the metrics endpoint."""
        endpoint = http.client.HTTPConnection(self.metrics_address, timeout=30)
        with closing(endpoint):
            endpoint.request("GET", path)
            response = endpoint.getresponse()
            return response.status, response.read().decode()

    @property
    def metrics_address(self):
        return re.findall(r"metrics are at http://(\S+)/metrics", self.log)[-1]

    def connect(self):
        return stylobate.connect(self.data_dir)

    def psycopg(self, autocommit=True, **options):
        return psycopg.connect(host=str(self.data_dir), port=5432, autocommit=autocommit, **options)

    def run(self, *arguments, **options):
        """Run `stylobate ARGUMENTS` against this daemon."""
        return run_command(self.data_dir, *arguments, "--no-spawn", **options)

    def psql(self, *arguments, stdin=""):
        require_program("psql")
        return subprocess.run(
            ["psql", "-X", "-h", self.data_dir, "-v", "ON_ERROR_STOP=1", *arguments],
            env=clean_environment(),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )


def wait_until(condition, seconds=30):
    eventually(lambda: bool(condition()), True, seconds)
