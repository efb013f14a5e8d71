"""SQL's constructs one at a time, whether the scans answer them or DuckDB does, at three sizes."""

from benchmarks.queries import read_queries
from benchmarks.run import Run
from benchmarks.suites.reads import load_orders
from benchmarks.sweep import Case, sweep


def measure(run: Run) -> None:
    cases = [
        Case(
            query.name.replace("_", " "),
            query.sql,
            load_orders,
            interfaces=["python"],
            is_ordered=query.is_ordered,
        )
        for query in read_queries(__file__)
    ]
    sweep(run, cases)
