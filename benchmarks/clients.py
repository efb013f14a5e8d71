"""Several clients at once. Client processes import this module, so it loads no peer."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from typing import Any, Literal

from stylobate import connect
from stylobate.client.connection import Connection

CLIENT_COUNT = 8
_START_SECONDS_MAX = 120

Method = Literal["query", "execute"]


def uncached_connection(socket_dir: Path) -> Connection:
    connection = connect(socket_dir)
    connection.execute("SET result_cache = off")
    return connection


def run_clients(
    new_client: Callable[[], Any], method: Method, scripts: Sequence[Sequence[str]], *, apart: bool
) -> tuple[float, list[Any]]:
    """Give each script a client, in a process of its own if `apart`, and start them together.

    Gives statements a second, until the last client is done, and every statement's outcome.
    """
    count = len(scripts)
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(count, context) if apart else ThreadPoolExecutor(count)
    with context.Manager() as manager, pool:
        barrier = manager.Barrier(count, timeout=_START_SECONDS_MAX)
        clients = [pool.submit(_play, new_client, method, script, barrier) for script in scripts]
        starts, ends, outcomes = zip(*(client.result() for client in clients), strict=True)
    rate = sum(map(len, scripts)) / (max(ends) - min(starts))
    return rate, [outcome for of_client in outcomes for outcome in of_client]


def _play(
    new_client: Callable[[], Any], method: Method, script: Sequence[str], barrier: Barrier
) -> tuple[float, float, list[Any]]:
    client = new_client()
    client.query("SELECT 1")
    barrier.wait()
    started = time.monotonic()  # One clock for all processes.
    outcomes = list(map(getattr(client, method), script))
    ended = time.monotonic()
    barrier.wait()  # Sending outcomes and exiting would slow the clients still at work.
    client.close()
    return started, ended, outcomes
