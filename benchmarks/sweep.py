"""Times cases beside DuckDB through each interface: on a tiny input, a usual one and ten times it.

A case is made of steps. A step is SQL, in which `$size` and `$folder` are filled in; or a function
of a `Side`; or a pair of those, for Stylobate and for DuckDB.

    Case("delete half", "DELETE FROM t WHERE i % 2 = 0",
         before="CREATE OR REPLACE TABLE t AS FROM range($size) t(i)", check="SELECT sum(i) FROM t")
"""

import os
import statistics
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.interfaces import USUAL_INTERFACES, Side, answer_difference
from benchmarks.report import progress
from benchmarks.run import Run
from benchmarks.systems import SYSTEMS
from benchmarks.systems.base import OURS
from benchmarks.timing import processor_seconds, wall_seconds

OneStep = str | Callable[[Side], Any] | None
Step = OneStep | tuple[OneStep, OneStep]

PEER = "duckdb"
SIZE_NAMES = ("tiny", "usual", "large")
_SLOWDOWN_MAX = 1.5  # Against DuckDB, and against the growth of the work.
_ENOUGH_SECONDS = 0.25  # A measurement with enough runs stops after this.
_RUNS_MIN, _RUNS_MAX = 3, 25


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    action: Step  # Timed. Its answer, if it gives one, is compared. None: DuckDB lacks it.
    setup: Step = None  # Once for each size, even if several cases have it.
    before: Step = None  # Before each run of the action.
    check: str | None = None  # For an action that gives no rows: a query to compare after it.
    interfaces: Sequence[str] = USUAL_INTERFACES
    tiny: int = 10
    usual: int = 300_000
    work_growth: float = 10  # With ten times the size.
    is_ordered: bool = False
    is_warmed: bool = True  # Whether a first run is made and left out.


def sweep(run: Run, cases: Sequence[Case]) -> None:
    """`--only` names cases by their first words, and may name sizes and interfaces too."""
    interfaces = {interface for case in cases for interface in case.interfaces}
    names = tuple(name for name in run.only if name not in {*SIZE_NAMES, *interfaces})
    cases = [case for case in cases if case.name.lower().startswith(names or "")]
    times: dict[tuple[int, str], dict[str, dict[str, float]]] = defaultdict(dict)
    for size_name in _chosen(run, SIZE_NAMES, SIZE_NAMES):
        with run.scratch() as folder, ExitStack() as stack:
            systems = [stack.enter_context(SYSTEMS[n](folder / n)) for n in run.among(OURS, PEER)]
            set_up: set[tuple[Step, int]] = set()
            for at, case in enumerate(cases):
                usual = run.scaled(case.usual, case.tiny)
                size = {"tiny": case.tiny, "usual": usual, "large": 10 * usual}[size_name]
                sides = [Side(system, "python", size, folder) for system in systems]
                try:
                    if (case.setup, size) not in set_up:
                        set_up.add((case.setup, size))
                        _set_up(case, sides)
                    for interface in _chosen(run, case.interfaces, tuple(interfaces)):
                        progress(f"{case.name}, {interface}, {size_name}")
                        through = [replace(side, interface=interface) for side in sides]
                        times[at, interface][size_name] = _measure(run, case, through)
                except Exception:  # The other cases' figures are still wanted.
                    run.report.fault(f"{case.name}, {size_name}: {traceback.format_exc(-3)}")
    run.report.begin_sizes(SIZE_NAMES)
    for (at, interface), by_size in sorted(times.items(), key=lambda item: item[0][0]):
        name, growth_max = f"{cases[at].name}, {interface}", cases[at].work_growth * _SLOWDOWN_MAX
        run.report.sizes(
            name, [by_size.get(size, {}) for size in SIZE_NAMES], 1 / _SLOWDOWN_MAX, growth_max
        )


def _chosen(run: Run, names: Sequence[str], kind: Sequence[str]) -> list[str]:
    """Those that `--only` names, or all if it names none of their kind."""
    is_narrowed = any(name in run.only for name in kind)
    return [name for name in names if name in run.only or not is_narrowed]


def _set_up(case: Case, sides: Sequence[Side]) -> None:
    if case.setup is not None:
        for side in sides:
            _take(case.setup, side)
        os.sync()


def _measure(run: Run, case: Case, sides: Sequence[Side]) -> dict[str, float]:
    times, answers = {}, []
    for side in sides:
        if _own(case.action, side) is not None:
            times[side.system.name], answer = _repeat(run, case, side)
            answers.append(
                [answer, side.system.query(side.fill(case.check)) if case.check else None]
            )
    for ours, theirs in zip(*answers, strict=True) if len(answers) == 2 else ():
        if found := answer_difference(ours, theirs, case.is_ordered):
            raise AssertionError(f"through {sides[0].interface}, {OURS} differs: {found[:300]}")
    return times


def _repeat(run: Run, case: Case, side: Side) -> tuple[float, Any]:
    """Give the median time and the last answer."""
    clock = processor_seconds if run.clock == "cpu" else wall_seconds
    times: list[float] = []
    started = wall_seconds()
    is_warmed = case.is_warmed or side.size == case.tiny  # Some kernels compile on first use.
    with side.connected():
        while True:
            answer = None  # Freeing the last one is not this run's work.
            _take(case.before, replace(side, interface="python"))
            with side.released():
                start = clock()
                answer = _take(case.action, side, wants_rows=case.check is None)
                times.append(clock() - start)
            counted = times[is_warmed:]
            is_enough = len(counted) >= _RUNS_MIN and wall_seconds() - started > _ENOUGH_SECONDS
            if is_enough or len(counted) >= (run.timed_runs or _RUNS_MAX):
                return statistics.median(counted), answer


def _own(step: Step, side: Side) -> OneStep:
    return step[not side.is_ours] if isinstance(step, tuple) else step


def _take(step: Step, side: Side, wants_rows: bool = False) -> Any:
    own = _own(step, side)
    if isinstance(own, str):
        return side.query(own) if wants_rows else side.execute(own)
    return own and own(side)
