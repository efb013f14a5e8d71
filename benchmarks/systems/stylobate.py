"""Stylobate as users run it: a daemon, the command, and the Python client on the socket."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.clients import Method, run_clients, uncached_connection
from benchmarks.systems.base import OURS, System, child_environment, columns_sql, folder_bytes
from benchmarks.tables import Table
from stylobate.client.location import NoDaemonError
from stylobate.client.quoting import quote_text

_COMMAND = (sys.executable, "-m", "stylobate.admin")
_STOP_SECONDS_MAX = 120


class Stylobate(System):
    name = OURS

    def __init__(
        self, folder: Path, memory_bytes: int = 4 << 30, designer: str = "off", **environment: str
    ) -> None:
        super().__init__(folder)
        self.memory_bytes = memory_bytes
        self._flags = ["--metrics", "off", "--designer", designer, "--memory", str(memory_bytes)]
        self._environment = child_environment() | environment

    def open(self) -> None:
        # A socket's path must be short, which a checkout's may not be.
        self._sockets = tempfile.TemporaryDirectory(prefix="stylobate-")
        self.socket_dir = Path(self._sockets.name)
        self.new_client = partial(uncached_connection, self.socket_dir)
        self._environment["STYLOBATE_DATA"] = str(self.folder / "data")
        self._environment["STYLOBATE_SOCKET_DIR"] = self._sockets.name
        log_path = self.folder / "daemon.log"
        with log_path.open("w") as log:
            self._daemon = subprocess.Popen(
                [*_COMMAND, "serve", *self._flags], env=self._environment, stdout=log, stderr=log
            )
        try:
            while self._daemon.poll() is None:
                try:
                    self.connection = self.new_client()
                    self.starting_memory_bytes = self.peak_memory_bytes()
                    return
                except NoDaemonError:
                    time.sleep(0.02)
            raise RuntimeError(f"the daemon did not start:\n{log_path.read_text()}")
        except BaseException:
            self._daemon.kill()
            raise

    def close(self) -> None:
        self.connection.close()
        self._daemon.terminate()
        try:
            if status := self._daemon.wait(_STOP_SECONDS_MAX):
                raise RuntimeError(f"the daemon stopped with status {status}")
        finally:
            self._daemon.kill()
            self._sockets.cleanup()

    def query(self, sql: str) -> pa.Table:
        return self.connection.query(sql)

    def execute(self, sql: str) -> None:
        self.connection.execute(sql)

    def run_clients(
        self, method: Method, scripts: Sequence[Sequence[str]]
    ) -> tuple[float, list[Any]]:
        return run_clients(self.new_client, method, scripts, apart=True)

    def command(self, *arguments: object) -> str:
        return self.output(*arguments).decode()

    def output(self, *arguments: object) -> bytes:
        """Run `stylobate ARGUMENTS` against this daemon, and give what it printed."""
        words = [*_COMMAND, *map(str, arguments), "--no-spawn"]
        done = subprocess.run(words, env=self._environment, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"stylobate {arguments[0]} failed: {done.stderr.decode().strip()}")
        return done.stdout

    def definition(self, table: Table) -> str:
        order = f" ORDER BY {', '.join(table.order)}" if table.order else ""
        return f"CREATE TABLE {table.name} ({columns_sql(table)}){order}"

    def load(self, tables: Sequence[Table]) -> None:
        self.command("load", *(table.path for table in tables))

    def settle(self, tables: Sequence[Table]) -> None:
        for table in tables:
            for task in ("moveout", "mergeout"):
                self.execute(f"SELECT do_tm_task('{task}', {quote_text(table.name)})")

    def stored_bytes(self) -> int:
        return int(self.value("SELECT sum(used_bytes) FROM sys.projections"))

    def directory_bytes(self) -> int:
        return folder_bytes(self.folder / "data")

    def peak_memory_bytes(self) -> int:
        """The daemon's largest resident size since it started, its interpreter included."""
        status = Path(f"/proc/{self._daemon.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) << 10
