"""Time Stylobate, DuckDB and ClickHouse in turn, check their answers, and print the ratios."""

import argparse
import importlib
import random
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from benchmarks.report import Report
from benchmarks.run import Run
from benchmarks.systems import SYSTEMS

SUITES = (
    "tpch",
    "storage",
    "startup",
    "web",
    "trips",
    "holdout",
    "concurrency",
    "writes",
    "json",
    "loading",
    "dashboard",
    "encryption",
    "memory",
    "reads",
    "constructs",
    "changes",
)
ON_REQUEST = ("spark",)  # It needs Java.


def main(arguments: Sequence[str] | None = None) -> int:
    """Give 1 if Stylobate failed or answered wrongly. A missed target is only reported."""
    options = _parse(arguments)
    report = Report(options.scale, options.seed)
    run = Run(
        report,
        scale=options.scale,
        seed=options.seed,
        systems=options.systems,
        only=options.only,
        keep=options.keep,
        timed_runs=options.runs,
        clock=options.clock,
    )
    for suite in options.suites or SUITES:
        module = importlib.import_module(f"benchmarks.suites.{suite}")
        report.begin(suite, str(module.__doc__).splitlines()[0])
        try:
            module.measure(run)
        except Exception:  # The other suites' figures are still wanted.
            report.fault(traceback.format_exc())
    report.finish()
    if options.json:
        options.json.write_text(report.as_json())
    return 1 if report.faults else 0


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"by default {', '.join(SUITES)}; or spark")
    add("--scale", type=float, default=1.0, help="multiplies every size; targets are for 1")
    add("--only", type=_names, default=(), metavar="QUERY,...", help="queries or parts to run")
    add("--systems", type=_names, default=tuple(SYSTEMS), metavar=",".join(SYSTEMS))
    add("--keep", action="store_true", help="reuse loaded databases, and time no loads of them")
    add("--runs", type=int, help="timed runs of each query, instead of the suite's number")
    add(
        "--clock", choices=("wall", "cpu"), default="wall", help="for reads, constructs and changes"
    )
    add("--seed", type=int, default=random.randrange(10**6), help="repeats a run's literals")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args(arguments)
    for given, known in ((options.suites, SUITES + ON_REQUEST), (options.systems, SYSTEMS)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"unknown name {unknown[0]}; choose from {', '.join(known)}")
    return options


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.lower().split(","))


if __name__ == "__main__":
    sys.exit(main())
