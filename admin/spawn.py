"""Start a private daemon for a command that finds none. `daemon.private` is its other half."""

import fcntl
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from stylobate.admin.output import say
from stylobate.client import connect
from stylobate.client.connection import Connection
from stylobate.client.location import NoDaemonError
from stylobate.daemon.claim import is_claimed
from stylobate.daemon.private import READY_LINE
from stylobate.errors import StylobateError

_HANDOVER_SECONDS_MAX = 60
_POLL_SECONDS = 0.05


@contextmanager
def private_daemon(data_dir: Path, **settings: Path | None) -> Iterator[Connection]:
    """Connect to a new daemon, or to the one that another command has just started."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        with _spawning_turn(data_dir):
            connection = _connect_to_claimant(data_dir)
            if connection is None:
                say(f"No daemon is running; starting a private one on {data_dir}")
                stack.enter_context(_run_daemon({"data": data_dir, **settings}))
                connection = connect(data_dir)
        with connection:
            yield connection


@contextmanager
def _spawning_turn(data_dir: Path) -> Iterator[None]:
    descriptor = os.open(data_dir, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _connect_to_claimant(data_dir: Path) -> Connection | None:
    """Wait for a daemon that is starting or stopping to do so. None means that there is none."""
    deadline = time.monotonic() + _HANDOVER_SECONDS_MAX
    while is_claimed(data_dir):
        try:
            return connect(data_dir)
        except NoDaemonError:
            if time.monotonic() > deadline:
                raise NoDaemonError(f"a daemon holds {data_dir} but does not answer") from None
            time.sleep(_POLL_SECONDS)
    return None


@contextmanager
def _run_daemon(settings: dict[str, Path | None]) -> Iterator[None]:
    flags = json.dumps(settings, default=str)
    # In a session of its own, so that Ctrl-C here does not stop it under other commands.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "stylobate.daemon.private", flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    assert process.stdin is not None and process.stdout is not None
    if not _relay(process.stdout):
        raise StylobateError(f"the private daemon did not start (exit status {process.wait()})")
    relay = threading.Thread(target=_relay, args=[process.stdout], daemon=True)
    relay.start()
    try:
        yield
    finally:
        process.stdin.close()
        relay.join()


def _relay(output: IO[str]) -> bool:
    """Show the daemon's messages, until it is ready (True) or closes its output (False)."""
    for line in output:
        if line.rstrip() == READY_LINE:
            return True
        say(line.rstrip())
    return False
