"""Timing a list of queries on each system in turn, and judging the answers."""

import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from benchmarks.answers import difference
from benchmarks.queries import Query
from benchmarks.report import Report, progress
from benchmarks.run import Run
from benchmarks.systems.base import OURS, System
from benchmarks.timing import timed

Literals = Mapping[str, object]
DrawLiterals = Callable[[random.Random], Literals]

_MOST_TRUSTED_FIRST = ("duckdb", "clickhouse")


@dataclass(frozen=True, slots=True)
class Targets:
    """Least ratios to the faster peer."""

    mean: float | None = 2
    worst: float | None = 0.9
    by_query: Mapping[str, float] = field(default_factory=dict)


NO_TARGETS = Targets(None, None)


@dataclass(frozen=True, slots=True)
class Laps:
    """One system's runs of one query."""

    figure: float = 0  # The median time or, of concurrent clients, the rate.
    answers: Sequence[pa.Table] = ()
    error: str | None = None


def race(
    run: Run,
    systems: Sequence[System],
    queries: Sequence[Query],
    targets: Targets,
    draw: DrawLiterals = lambda _: {},
    timed_runs: int = 5,
) -> None:
    report_times(run.report, time_queries(run, systems, queries, draw, timed_runs), targets)


def time_queries(
    run: Run,
    systems: Sequence[System],
    queries: Sequence[Query],
    draw: DrawLiterals,
    timed_runs: int,
) -> dict[str, dict[str, float]]:
    """Give the median times of right answers, by query and system.

    Only one system is open at a time, so none works in the background of another.
    """
    queries = [query for query in queries if run.wants(query.name)]
    if not queries:
        return {}
    if len(systems) == 1:
        run.report.note("With one system, no answer is checked.")
    rounds = draw_rounds(run, draw, 1 + (run.timed_runs or timed_runs))
    laps: dict[str, dict[str, Laps]] = {query.name: {} for query in queries}
    for system in systems:
        with system:
            for query in queries:
                laps[query.name][system.name] = _time_query(system, query, rounds)
    return {query.name: judge(run.report, query, laps[query.name]) for query in queries}


def draw_rounds(run: Run, draw: DrawLiterals, count: int) -> list[Literals]:
    rng = random.Random(run.seed)
    return [draw(rng) for _ in range(count)]


def _time_query(system: System, query: Query, rounds: Sequence[Literals]) -> Laps:
    """The first round warms the caches: its answer counts, but not its time."""
    progress(f"{system.name}: {query.name}")
    texts = [query.text(system.name, literals) for literals in rounds]
    try:
        times, answers = zip(*(timed(system.query, text) for text in texts), strict=True)
    except Exception as error:  # Each system has its own types.
        return Laps(error=str(error).partition("\n")[0][:300])
    return Laps(statistics.median(times[1:]), answers)


def judge(report: Report, query: Query, laps: Mapping[str, Laps]) -> dict[str, float]:
    """Give the figures of the systems that answered rightly, and say what the others did."""
    reference = next((n for n in _MOST_TRUSTED_FIRST if n in laps and not laps[n].error), None)
    times = {}
    for name, lap in laps.items():
        problem = lap.error and f"failed: {lap.error}"
        if not problem and reference not in (None, name):
            pairs = zip(lap.answers, laps[reference].answers, strict=True)
            found = next(
                filter(None, (difference(*pair, query.is_ordered) for pair in pairs)), None
            )
            problem = found and f"differs from {reference}: {found}"
        if not problem:
            times[name] = lap.figure
        elif name == OURS:
            report.fault(f"{query.name}: {name} {problem}")
        else:
            report.note(f"{query.name}: {name} is left out, as it {problem}")
    return times


def report_times(
    report: Report, times: Mapping[str, Mapping[str, float]], targets: Targets
) -> None:
    ratios = {}
    for name, by_system in times.items():
        if ratio := report.compare(name, by_system, "s", targets.by_query.get(name)):
            ratios[name] = ratio
    if len(times) < 2:
        return
    # A system that missed a query has no mean that compares with the others'.
    complete = set.intersection(*map(set, times.values()))
    means = {
        system: statistics.geometric_mean(by_system[system] for by_system in times.values())
        for system in sorted(complete)
    }
    if means:
        report.compare("geometric mean of times", means)
    if ratios:
        counted = f"{len(ratios)} of {len(times)} queries"
        mean = statistics.geometric_mean(ratios.values())
        report.ratio("geometric mean of ratios", mean, targets.mean, counted)
        worst = min(ratios, key=ratios.__getitem__)
        report.ratio("worst ratio", ratios[worst], targets.worst, worst)
