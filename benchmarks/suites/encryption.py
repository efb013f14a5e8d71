"""TPC-H's queries, hot, with encryption at rest and without."""

import os
import statistics

from benchmarks.databases import timed_load
from benchmarks.race import time_queries
from benchmarks.run import Run
from benchmarks.suites import tpch
from benchmarks.systems.base import OURS
from benchmarks.systems.stylobate import Stylobate

_ROUNDS = 3  # The two stores take turns, so that the machine's drift falls on both.


def measure(run: Run) -> None:
    with run.scratch() as folder:
        key_path = folder / "key"
        key_path.write_bytes(os.urandom(32))
        key_path.chmod(0o600)
        daemons = [
            Stylobate(folder / "plain"),
            Stylobate(folder / "sealed", STYLOBATE_KEY_FILE=str(key_path)),
        ]
        loads = []
        for daemon in daemons:
            with daemon:
                loads.append(timed_load(run, daemon, [*tpch.tables(run).values()]).seconds)
        rounds = [[_mean_seconds(run, daemon) for daemon in daemons] for _ in range(_ROUNDS)]
    slowdown = statistics.median(sealed / plain for plain, sealed in rounds)
    run.report.figure("hot queries, encrypted / not", slowdown, "x", 1.1)
    run.report.figure("load, encrypted / not", loads[1] / loads[0], "x")


def _mean_seconds(run: Run, daemon: Stylobate) -> float:
    times = time_queries(run, [daemon], tpch.QUERIES, lambda _: tpch.literals(run), 5)
    return statistics.geometric_mean(by_system[OURS] for by_system in times.values())
