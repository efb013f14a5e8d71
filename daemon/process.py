"""Gets the process ready to be a daemon. Heavy imports wait until the directories are ours."""

import ctypes
import logging
import os
import resource
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from stylobate.client.location import SOCKET_NAME
from stylobate.daemon import systemd
from stylobate.daemon.claim import DATA_LOCK_NAME, claim
from stylobate.daemon.config import Flags, load_config

if TYPE_CHECKING:
    from stylobate.daemon.private import Lease

# A kernel's thread that wants the GIL back waits this long behind a busy Python thread.
_SWITCH_INTERVAL_SECONDS = 0.0002
_OPEN_FILES_WANTED = 1 << 20
# From malloc.h: M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX. All threads share one heap.
_MALLOC_OPTIONS = {-1: 1 << 30, -4: 0, -8: 1}


def serve(flags: Flags, lease: "Lease | None" = None) -> None:
    """Run the daemon until it is told to stop or, given a lease, until no one needs it."""
    config = load_config(flags)
    systemd.start_logging()
    logging.getLogger("stylobate").setLevel(config.log_level.upper())
    # Until the store is open there is nothing to put away.
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, lambda *_: os._exit(0))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)

    socket_dir = config.socket_dir or config.data_dir
    config.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    socket_dir.mkdir(parents=True, exist_ok=True)
    os.umask(0o077)
    with ExitStack() as claims:
        for lock in (config.data_dir / DATA_LOCK_NAME, socket_dir / f"{SOCKET_NAME}.lock"):
            claims.enter_context(claim(lock, is_private=lease is not None))
        _tune_process()
        _find_kernel_cache(config.data_dir)

        from stylobate.daemon.service import run_service

        run_service(config, flags, lease)


def _tune_process() -> None:
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, _OPEN_FILES_WANTED), hard_limit))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Nothing here multiplies matrices.
    # A huge page is cleared whole on first touch, which costs loads more than it saves scans.
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    # One heap for Arrow and numpy. Arrow's own allocators keep too much, or give it back too soon.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _keep_freed_memory()
    sys.meta_path.insert(0, _WithoutPandas())


def _keep_freed_memory() -> None:
    """A query's arrays then reuse the last one's pages. Fresh ones cost more than its kernels do.

    The memory guard hands them back when the process nears its limit, or rests.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # Only glibc has it.
        for option, value in _MALLOC_OPTIONS.items():
            mallopt(option, value)


class _WithoutPandas:
    """Arrow would load pandas, where it is installed, only to ask whether a list is a Series."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the daemon does without pandas", name=name)


def _find_kernel_cache(data_dir: Path) -> None:
    """numba writes beside the source, or else in the user's cache; without either it fails."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    nearest = user_cache if os.path.exists(user_cache) else user_cache.parent
    if not any(os.access(folder, os.W_OK) for folder in (Path(__file__).parent, nearest)):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(data_dir / "kernels"))
