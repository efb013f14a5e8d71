import pytest

for package in ("chdb", "vortex"):
    pytest.importorskip(package, reason="the bench extra is not installed")

from benchmarks.report import Report  # noqa: E402
from benchmarks.run import Run  # noqa: E402
from benchmarks.sweep import Case, sweep  # noqa: E402

NUMBERS = "CREATE TABLE t AS FROM range($size) t(i)"


def test_a_sweep_times_each_interface_and_refuses_a_wrong_answer(tmp_path):
    report = Report(1, 0)
    run = Run(report, 1, 0, ("stylobate", "duckdb"), ("tiny",), timed_runs=1, data_dir=tmp_path)
    cases = [
        Case("right", "SELECT i, i / 4 FROM t", NUMBERS),
        Case("wrong", ("SELECT i + 1 FROM t", "FROM t"), NUMBERS, interfaces=["binary"]),
        Case("lost", ("SELECT 1", "DELETE FROM t"), NUMBERS, check="SELECT count(*) FROM t"),
    ]
    sweep(run, cases)
    assert [line.name for line in report.lines] == [
        f"right, {interface}" for interface in ("python", "psycopg", "command")
    ]
    assert all(set(line.values) == {"stylobate tiny", "duckdb tiny"} for line in report.lines)
    assert ["stylobate differs" in fault for fault in report.faults] == [True, True]


def test_a_line_is_missed_if_slower_at_any_size_or_growing_too_fast():
    report = Report(1, 0)
    report.begin_sizes(["tiny", "usual", "large"])
    for ours in ([1, 2, 20], [4, 2, 20], [1, 1, 20]):
        times = [{"stylobate": a, "duckdb": b} for a, b in zip(ours, [2, 2, 20], strict=True)]
        report.sizes("job", times, 1 / 1.5, 15)
    assert [line.met for line in report.lines] == [True, False, False]
