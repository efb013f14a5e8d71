import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

for package in ("chdb", "vortex"):
    pytest.importorskip(package, reason="the bench extra is not installed")

from benchmarks.__main__ import main  # noqa: E402
from benchmarks.answers import difference  # noqa: E402
from benchmarks.queries import Query  # noqa: E402
from benchmarks.race import Laps, Targets, judge, report_times  # noqa: E402
from benchmarks.report import Report  # noqa: E402
from benchmarks.systems import SYSTEMS, Stylobate  # noqa: E402


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")

    def run(*arguments):
        figures = folder / "figures.json"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("STYLOBATE_BENCH_DATA", str(folder))
            status = main([*arguments, "--runs", "1", "--seed", "1", "--json", str(figures)])
        return status, json.loads(figures.read_text())

    return run


@pytest.mark.parametrize(
    ("suite", "scale", "query_count"), [("tpch", "0.02", 22), ("web", "0.001", 30)]
)
def test_three_systems_agree_on_every_query(bench, suite, scale, query_count):
    status, figures = bench(suite, "--scale", scale, "--keep")
    assert (status, figures["faults"]) == (0, [])
    assert [line["note"] for line in figures["lines"] if not line["name"]] == []
    lines = {line["name"]: line for line in figures["lines"]}
    assert lines["geometric mean of ratios"]["note"] == f"{query_count} of {query_count} queries"
    assert set(lines["geometric mean of times"]["values"]) == set(SYSTEMS)


def test_a_wrong_answer_fails_the_run_and_gets_no_time(bench, monkeypatch):
    honest = Stylobate.query
    monkeypatch.setattr(
        Stylobate, "query", lambda self, sql: honest(self, sql.replace("< 24", "<= 24"))
    )
    status, figures = bench(
        "tpch", "--scale", "0.02", "--keep", "--only", "q6", "--systems", "stylobate,duckdb"
    )
    assert status == 1
    [fault] = figures["faults"]
    assert "q6: stylobate differs from duckdb: row 1" in fault
    [line] = [line for line in figures["lines"] if line["name"] == "q6"]
    assert (list(line["values"]), line["ratio"]) == (["duckdb"], None)


def test_a_wrong_peer_is_named_and_left_out():
    report = Report(1, 0)
    right, wrong = pa.table({"n": [1]}), pa.table({"n": [2]})
    laps = {
        "stylobate": Laps(2, [right, right]),
        "duckdb": Laps(3, [right, right]),
        "clickhouse": Laps(1, [right, wrong]),
    }
    assert judge(report, Query("q", ""), laps) == {"stylobate": 2, "duckdb": 3}
    assert not report.faults
    assert "clickhouse is left out" in report.lines[0].note


def test_ratios_are_against_the_faster_peer_of_each_query():
    report = Report(1, 0)
    times = {
        "a": {"stylobate": 1, "duckdb": 18, "clickhouse": 20},
        "b": {"stylobate": 2, "duckdb": 9, "clickhouse": 1},
    }
    report_times(report, times, Targets(mean=2, worst=0.9))
    *_, mean, worst = report.lines
    assert (mean.ratio, mean.met) == (pytest.approx(3), True)
    assert (worst.ratio, worst.met, worst.note) == (0.5, False, "b")


@pytest.mark.parametrize(
    ("found", "expected", "is_ordered", "agrees"),
    [
        ([0.1 + 0.2], [Decimal("0.3")], True, True),
        ([0.3001], [0.3], True, False),
        ([Decimal("100000000000.01")], [Decimal("100000000000.02")], True, False),
        ([2**62], [2**62 + 1], True, False),
        ([0.0], [None], True, False),
        ([1, None, 2], [2, 1, None], False, True),
        ([1, 2], [2, 1], True, False),
        ([1, 1, 2], [1, 2, 2], False, False),
        ([], [1], True, False),
        ([date(2026, 3, 1)], [datetime(2026, 3, 1, tzinfo=UTC)], True, True),
        (pa.array([60], pa.uint32()), [datetime(1970, 1, 1, 0, 1)], True, True),
        (pa.array([61], pa.uint32()), [datetime(1970, 1, 1, 0, 1)], True, False),
    ],
)
def test_answers_agree_by_value(found, expected, is_ordered, agrees):
    tables = pa.table({"a": found}), pa.table({"b": expected})
    assert (difference(*tables, is_ordered) is None) == agrees
