"""One daemon per data directory, and per socket: a file lock that ends with the process."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from stylobate.errors import StylobateError

DATA_LOCK_NAME = "daemon.lock"

_PRIVATE_MARK = "private"
_PRIVATE_WAIT_SECONDS = 15.0
_PROBE_WAIT_SECONDS = 0.2  # `is_claimed` holds the lock for a moment.
_POLL_SECONDS = 0.02


@contextmanager
def claim(lock_path: Path, is_private: bool = False) -> Iterator[None]:
    """Hold the lock, or raise naming its holder. A private daemon gets some time to finish."""
    with lock_path.open("a+") as lock:
        started = time.monotonic()
        while not _try_lock(lock):
            pid, _, mark = lock_path.read_text().partition(" ")
            patience = _PRIVATE_WAIT_SECONDS if mark == _PRIVATE_MARK else _PROBE_WAIT_SECONDS
            if time.monotonic() - started > patience:
                holder = "a running command's private daemon" if mark else "another daemon"
                message = f"{lock_path.parent} is already in use by {holder} (pid {pid})"
                raise StylobateError(message, "55006")
            time.sleep(_POLL_SECONDS)
        lock.truncate(0)
        lock.write(f"{os.getpid()} {_PRIVATE_MARK if is_private else ''}")
        lock.flush()
        yield


def is_claimed(data_dir: Path) -> bool:
    try:
        with (data_dir / DATA_LOCK_NAME).open() as lock:
            return not _try_lock(lock)
    except FileNotFoundError:
        return False


def _try_lock(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
